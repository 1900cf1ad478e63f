"""What is known of a file from outside its lines."""

from dataclasses import dataclass

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import SCALES, Gemm


@dataclass(frozen=True, kw_only=True)
class Given:
    """`dtype`, `layout`, `scale` and `preshuffle` serve only where the file does not say.
    The layout NHWC is the exception: it makes every convolution channels last."""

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
        if self.gemm_layout is not None:
            if self.gemm_layout.upper().startswith("N"):
                raise InputError(
                    f"the layout is {quoted(self.gemm_layout)}, but a file's convolutions can "
                    "only be changed to NHWC"
                )
            Gemm.packed_strides(self.gemm_layout, 1, 1, 1)

    @property
    def is_channels_last(self) -> bool:
        return (self.layout or "").upper() in ("NHWC", "NDHWC")

    @property
    def gemm_layout(self) -> str | None:
        return None if self.is_channels_last else self.layout
