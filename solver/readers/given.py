"""What is known of a file from outside its lines."""

from dataclasses import dataclass

from cktune.solver.errors import unknown
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import SCALES, Gemm


@dataclass(frozen=True, kw_only=True)
class Given:
    """`dtype`, `layout`, `scale` and `preshuffle` serve only where the file does not say."""

    dtype: str | None = None
    layout: str | None = None
    epilogue: str | None = None
    scale: str | None = None
    preshuffle: bool = False
    file_name: str = ""

    def __post_init__(self) -> None:
        for what, name, known in (
            ("type", self.dtype, DTYPE_BYTES),
            ("epilogue", self.epilogue, EPILOGUES),
            ("scale", self.scale, SCALES),
        ):
            if name is not None and name not in known:
                raise unknown(what, name, known)
        if self.layout is not None:
            Gemm.packed_strides(self.layout, 1, 1, 1)
