"""The template arguments that a signature fills, by CK's names for them, in both directions."""

import re
from collections.abc import Mapping

from cktune.solver import InputError, Signature
from cktune.solver.errors import unknown
from cktune.solver.problem import CHANNELS_LAST, EPILOGUES, layout_name

_DEVICE = "ck::tensor_operation::device::"
_ELEMENTWISE = "ck::tensor_operation::element_wise::"
_LAYOUT = "ck::tensor_layout::convolution::"
# Each type, with its accumulator.
_TYPES = {
    "fp16": ("ck::half_t", "float"),
    "bf16": ("ck::bhalf_t", "float"),
    "fp32": ("float", "float"),
    "int8": ("int8_t", "int32_t"),
}
_SPECIALIZATIONS = ("Default", "Filter1x1Pad0", "Filter1x1Stride1Pad0", "OddC", "Filter3x3")
_PADDINGS = {"Default": ""} | {f"{p}Padding": p for p in ("M", "N", "K", "MN", "MK", "NK", "MNK")}
# CK's names for "any strides, channels fastest", which the rules treat as channels last.
_STRIDED = {
    layout_name(strided, ndim): layout_name(packed, ndim)
    for strided, packed in (("G_NHW_C", "NHWGC"), ("G_K_YX_C", "GKYXC"), ("G_NHW_K", "NHWGK"))
    for ndim in (1, 2, 3)
}


def fixed_arguments(signature: Signature) -> dict[str, str]:
    """Fully qualified C++. An epilogue's one extra tensor has the output's type and layout: a
    bias is that tensor with zero strides."""
    data, accumulator = _TYPES[signature.dtype]
    a, b, e = (_LAYOUT + name for name in signature.layout.split("_"))
    has_d = signature.elementwise != "PassThrough"
    padding = f"{signature.padding}Padding" if signature.padding else "Default"
    return {
        "NDimSpatial": str(signature.ndim),
        "ADataType": data,
        "BDataType": data,
        "DsDataType": f"ck::Tuple<{data if has_d else ''}>",
        "EDataType": data,
        "AccDataType": accumulator,
        "ALayout": a,
        "BLayout": b,
        "DsLayout": f"ck::Tuple<{e if has_d else ''}>",
        "ELayout": e,
        "AElementwiseOperation": _ELEMENTWISE + "PassThrough",
        "BElementwiseOperation": _ELEMENTWISE + "PassThrough",
        "CDEElementwiseOperation": _ELEMENTWISE + signature.elementwise,
        "ConvForwardSpecialization": (
            f"{_DEVICE}ConvolutionForwardSpecialization::{signature.specialization}"
        ),
        "GemmSpec": f"{_DEVICE}GemmSpecialization::{padding}",
    }


def read_signature(given: Mapping[str, str]) -> Signature:
    """The inverse, from names without their namespaces. Those left out take their defaults."""
    given = {name: re.sub(r"\w+", _packed, text) for name, text in given.items()}

    def choice(name: str, known: Mapping[str, str], default: str | None) -> str:
        if name not in given:
            if default is None:
                raise InputError(f"{name} is a template parameter here; put a type in its place")
            return default
        if given[name] not in known:
            raise unknown(name, given[name], known)
        return known[given[name]]

    ndim = int(choice("NDimSpatial", {n: n for n in "123"}, "2"))
    defaults = layout_name(CHANNELS_LAST, ndim).split("_")
    layouts = [given.get(f"{x}Layout", name) for x, name in zip("ABE", defaults, strict=True)]
    if not all(name.isalpha() and name.isupper() for name in layouts):
        raise InputError(f"cannot read the layouts {', '.join(layouts)}")
    signature = Signature(
        dtype=choice("ADataType", {_bare(cpp): name for name, (cpp, _) in _TYPES.items()}, None),
        ndim=ndim,
        layout="_".join(layouts),
        elementwise=choice(
            "CDEElementwiseOperation", {op: op for op in EPILOGUES.values()}, "PassThrough"
        ),
        specialization=choice(
            "ConvForwardSpecialization", {name: name for name in _SPECIALIZATIONS}, "Default"
        ),
        padding=choice("GemmSpec", _PADDINGS, "MNK"),
    )
    for name, cpp in fixed_arguments(signature).items():
        is_bias = (name, given.get(name)) == ("DsLayout", "Tuple<G_K>") and "<>" not in cpp
        if given.get(name, _bare(cpp)) != _bare(cpp) and not is_bias:
            raise InputError(
                f"{name} is {given[name]}; with the other arguments, cktune knows {_bare(cpp)} only"
            )
    return signature


def _packed(word: re.Match[str]) -> str:
    return _STRIDED.get(word[0], word[0])


def _bare(cpp: str) -> str:
    return re.sub(r"\w+::", "", cpp)
