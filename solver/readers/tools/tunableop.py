"""The lines of PyTorch's TunableOp: its files, tuned or untuned, and its verbose log."""

import re
from dataclasses import replace

from cktune.solver.errors import InputError, quoted
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ONE_SCALE, ParsedLine, column_major, gemm_reading
from cktune.solver.readers.tokens import TORCH_TYPES

_TYPE = r"(?:float[48]_[a-z0-9]+(?:_x2)?|[^_]+)"
_OP = re.compile(
    rf"(gemm|gemmandbias|gemmstridedbatched|scaledgemm)tunableop_({_TYPE})"
    rf"(?:_({_TYPE})_({_TYPE}))?_([nt]{{2}})"
)
_N = "_([0-9]{1,18})"
_SIGNATURE = re.compile(
    rf"([nt]{{2}}){_N}{_N}{_N}(?:_b{_N})?(?:_ld{_N}{_N}{_N})?(?:_rw_([01])_bias_(\w+)|_rw_([01]))?"
)


def read(text: str, _: Given) -> list[ParsedLine]:
    """`Op,signature` is a line of a file, or a call's look-up in the log. The log writes
    `Op(signature)` while it tunes, which is no call."""
    words = re.findall(r"\w+", text)
    name, shape = (word.lower() for word in [*words, ""][:2])
    op, signature = _OP.fullmatch(name), _SIGNATURE.fullmatch(shape)
    if not op:
        raise InputError(f"{quoted(words[0])} is none of TunableOp's GEMMs")
    if not signature:
        raise InputError(f"{quoted(shape)} is not like tn_768_1024_768_ld_768_768_768")
    kind, a, b, out, transposes = op.groups()
    own_transposes, *numbers, rowwise, bias, old_rowwise = signature.groups()
    if own_transposes != transposes:
        raise InputError(f"the op says {transposes}, and its signature {own_transposes}")
    m, n, k, batch, *leading = (int(each) if each else None for each in numbers)
    is_tuning = "(" in text.partition(",")[0]
    if (kind == "gemmstridedbatched" and batch is None) or (is_tuning and ")" not in text):
        raise InputError(f"the line is cut short in the signature {quoted(shape)}")
    lengths, layout, strides = column_major(transposes, (m or 0, n or 0, k or 0), tuple(leading))
    a, b, out, bias = (TORCH_TYPES.get(x, x) for x in (a, b or a, out or a, bias or "none"))
    unsupported: dict[str, object] = {}
    if bias not in ("none", out):
        unsupported["bias_dtype"] = bias
    epilogue = "bias" if kind == "gemmandbias" or bias != "none" else "none"
    # The signature leaves the activation out. PYTORCH_TUNABLEOP_BLAS_LOG=1 adds a column with it.
    if kind == "gemmandbias" and (activation := re.search("activation: (relu|gelu)", text.lower())):
        epilogue = f"bias_{activation[1]}"
    reading = gemm_reading(
        lengths,
        layout,
        b,
        out,
        strides=strides,
        batch=1 if batch is None else batch,
        epilogue=epilogue,
        scale="rowwise" if kind == "scaledgemm" else "none",
        b_dtype=a,
        unsupported=unsupported,
    )
    has_one_scale = kind == "scaledgemm" and "1" not in (rowwise, old_rowwise)
    reading = reading.noting(ONE_SCALE if has_one_scale else "")
    return [replace(reading, calls=int(not is_tuning), log="tunableop")]
