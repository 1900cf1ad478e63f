"""The lines of PyTorch's TunableOp files, tuned or untuned."""

import re

from cktune.solver.errors import InputError, quoted
from cktune.solver.readers.parsed import ParsedLine, column_major, gemm_reading
from cktune.solver.readers.tokens import TORCH_TYPES

_TYPE = r"(?:float[48]_[a-z0-9]+(?:_x2)?|[^_]+)"
_OP = re.compile(
    rf"(gemm|gemmandbias|gemmstridedbatched|scaledgemm)tunableop_({_TYPE})"
    rf"(?:_({_TYPE})_({_TYPE}))?_([nt]{{2}})"
)
_N = "_([0-9]{1,18})"
_SIGNATURE = re.compile(
    rf"([nt]{{2}}){_N}{_N}{_N}(?:_b{_N})?(?:_ld{_N}{_N}{_N})?(?:_rw_[0-9]+)?(?:_bias_(\w+))?"
)


def read(words: list[str]) -> list[ParsedLine]:
    """`words` are the first two columns."""
    name, text = (word.lower() for word in [*words, ""][:2])
    op, signature = _OP.fullmatch(name), _SIGNATURE.fullmatch(text)
    if not op:
        raise InputError(f"{quoted(words[0])} is none of TunableOp's GEMMs")
    if not signature:
        raise InputError(f"{quoted(text)} is not like tn_768_1024_768_ld_768_768_768")
    kind, a, b, out, transposes = op.groups()
    own_transposes, *numbers, bias = signature.groups()
    if own_transposes != transposes:
        raise InputError(f"the op says {transposes}, and its signature {own_transposes}")
    m, n, k, batch, *leading = (int(each) if each else None for each in numbers)
    lengths, layout, strides = column_major(transposes, (m or 0, n or 0, k or 0), tuple(leading))
    a, b, out = (TORCH_TYPES.get(each, each) for each in (a, b or a, out or a))
    unsupported: dict[str, object] = {"scaled": True} if kind == "scaledgemm" else {}
    if a != b:
        unsupported["b_dtype"] = a
    reading = gemm_reading(
        lengths,
        layout,
        b,
        out,
        strides=strides,
        batch=1 if batch is None else batch,
        epilogue="bias" if kind == "gemmandbias" or bias not in (None, "none") else "none",
        unsupported=unsupported,
    )
    return [reading]
