"""The template arguments that a signature fills, by CK's names for them, in both directions."""

import re
from collections.abc import Mapping
from dataclasses import replace

from cktune.solver import Family, InputError, Instance, Signature
from cktune.solver.errors import quoted, unknown
from cktune.solver.kernels.matrix.shuffle import NARROW, TYPE, WIDE
from cktune.solver.model.parameter import FLAGS, Value
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.signature import PADDINGS
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, as_operands, layout_name
from cktune.solver.ops.conv.signature import ConvSignature
from cktune.solver.ops.gemm.signature import MAJORS

_DEVICE = "ck::tensor_operation::device::"
_ELEMENTWISE = "ck::tensor_operation::element_wise::"
_LAYOUT = "ck::tensor_layout::"
# Each type, with its accumulator.
_TYPES = {
    "fp16": ("ck::half_t", "float"),
    "bf16": ("ck::bhalf_t", "float"),
    "fp32": ("float", "float"),
    "int8": ("int8_t", "int32_t"),
    "fp8": ("ck_tile::fp8_t", "float"),
}
_SPECIALIZATIONS = ("Default", "Filter1x1Stride1Pad0", "Filter1x1Pad0", "OddC", "Filter3x3")
_PADDINGS = {f"{padding}Padding" if padding else "Default": padding for padding in PADDINGS}
# CK's names for "any strides, channels fastest", which the rules treat as channels last.
_STRIDED = {
    layout_name(strided, ndim): layout_name(packed, ndim)
    for strided, packed in (("G_NHW_C", "NHWGC"), ("G_K_YX_C", "GKYXC"), ("G_NHW_K", "NHWGK"))
    for ndim in (1, 2, 3)
}
_TENSORS = dict(zip(("Out", "In", "Wei"), "ABE", strict=True))
# What the backward convolutions call the arguments that the forward one has.
_SYNONYMS = {
    **{f"{x}ElementwiseOp": f"{x}ElementwiseOperation" for x in ("A", "B", "CDE")},
    **{f"{x}ComputeType": f"{x}ComputeDataType" for x in "AB"},
    **{f"{t}{kind}": x + kind for t, x in _TENSORS.items() for kind in ("Layout", "DataType")},
    **{
        f"{t}ElementwiseOperation": f"{x}ElementwiseOperation"
        for t, x in zip(_TENSORS, "ABC", strict=True)
    },
    **{f"ConvBackward{x}Specialization": "ConvForwardSpecialization" for x in ("Data", "Weight")},
}
_PASSES = {"fwd": "Forward", "bwd_data": "BackwardData", "bwd_weight": "BackwardWeight"}
_EPILOGUE_ARGUMENTS = ("CDEElementwiseOperation", "CElementwiseOperation", "DsDataType", "DsLayout")


def template_arguments(instance: Instance) -> dict[str, str]:
    """Fully qualified C++, in CK's order. Optional ones are left out as in the instance's row."""
    family, filled = instance.family, _filled(instance.signature)
    if TYPE in instance.params:
        filled[TYPE] = filled["AccDataType" if instance.params[TYPE] == WIDE else "ADataType"]

    def argument(name: str) -> str:
        if text := filled.get(_SYNONYMS.get(name, name)):
            return _in_ck_tile(text) if family.library == "ck_tile" else text
        parameter = family.by_name[name]
        text = parameter.written(instance.params[name]).replace("S<", "ck::Sequence<")
        return f"ck::{text}" if parameter.enum.isidentifier() else text

    return {name: argument(name) for name in (*family.fixed, *instance.row_names)}


def _in_ck_tile(name: str) -> str:
    return name.replace("ck::", "ck_tile::").replace("bhalf_t", "bf16_t")


def _filled(signature: Signature) -> dict[str, str]:
    data, accumulator = _TYPES[signature.dtype]
    padding = next(name for name, axes in _PADDINGS.items() if axes == signature.padding)
    same_type = "ADataType BDataType CDataType EDataType AComputeDataType BComputeDataType"
    return {
        **dict.fromkeys([*same_type.split(), "ComputeTypeA", "ComputeTypeB"], data),
        **dict.fromkeys(["AccDataType", "GemmAccDataType"], accumulator),
        **dict.fromkeys(["PermuteA", "PermuteB"], "false"),
        **{f"{x}ElementwiseOperation": _ELEMENTWISE + "PassThrough" for x in "ABC"},
        "GemmSpec": f"{_DEVICE}GemmSpecialization::{padding}",
        **(_convolution(signature, data) if signature.ndim else _gemm(signature)),
    }


def _gemm(signature: Signature) -> dict[str, str]:
    letters = zip("ABC", signature.layout, strict=True)
    return {f"{x}Layout": f"{_LAYOUT}gemm::{MAJORS[letter]}" for x, letter in letters}


def _convolution(signature: Signature, data: str) -> dict[str, str]:
    """An epilogue's one extra tensor has the output's type and layout: a bias is that tensor with
    zero strides. With channels first it can only be a bias, which CK then calls G_K."""
    a, b, e = (f"{_LAYOUT}convolution::{name}" for name in signature.layout.split("_"))
    d = f"{_LAYOUT}convolution::G_K" if signature.is_channels_first else e
    has_d = signature.elementwise != "PassThrough"
    return {
        "NDimSpatial": str(signature.ndim),
        "DsDataType": f"ck::Tuple<{data if has_d else ''}>",
        "ALayout": a,
        "BLayout": b,
        "DsLayout": f"ck::Tuple<{d if has_d else ''}>",
        "ELayout": e,
        "CDEElementwiseOperation": _ELEMENTWISE + signature.elementwise,
        "ConvForwardSpecialization": (
            f"{_DEVICE}Convolution{_PASSES[signature.direction]}Specialization::"
            + signature.specialization
        ),
        **{f"DoPadGemm{x}": str(x in signature.padding).lower() for x in "MN"},
    }


def read_signature(family: Family, given: Mapping[str, str]) -> tuple[Signature, str]:
    """The inverse, from names without their namespaces. Those left out take their defaults.

    The tuning rules do not depend on what an epilogue computes, so one that cktune does not know
    gives way to one that it does. The second result then says so.
    """
    spelled = {_SYNONYMS.get(name, name): name for name in given}
    given = {name: re.sub(r"\w+", _packed, given[own]) for name, own in spelled.items()}
    pads = {x: given.pop(f"DoPadGemm{x}") for x in "MN" if f"DoPadGemm{x}" in given}
    usual = family.short_form

    def choice(name: str, known: Mapping[str, str], default: str) -> str:
        if name in given and given[name] not in known:
            raise unknown(spelled[name], given[name], known)
        return known[given[name]] if name in given else default

    if "ADataType" not in given:
        raise InputError("ADataType is a template parameter here; put a type in its place")
    dtype = choice("ADataType", {_bare(cpp): name for name, (cpp, _) in _TYPES.items()}, "")
    ndim = int(choice("NDimSpatial", {n: n for n in "123"}, str(usual.ndim)))
    if ndim:
        last = layout_name(CHANNELS_LAST, ndim).split("_")
        defaults = as_operands(usual.direction, *last)
        layouts = [given.get(f"{x}Layout", name) for x, name in zip("ABE", defaults, strict=True)]
        if not all(name.isalpha() and name.isupper() for name in layouts):
            raise InputError(f"cannot read the layouts {', '.join(layouts)}")
        layout = "_".join(layouts)
        if ConvSignature(layout=layout).direction != usual.direction:
            raise InputError(f"the layouts of A, B and the result are not like {usual.layout}")
    else:
        majors = {name: letter for letter, name in MAJORS.items()}
        pairs = zip("ABC", usual.layout, strict=True)
        layout = "".join(choice(f"{x}Layout", majors, letter) for x, letter in pairs)

    def is_padded(letter: str) -> bool:
        if (flag := pads.get(letter, "true")) not in FLAGS:
            raise unknown(f"DoPadGemm{letter}", flag, FLAGS)
        return bool(FLAGS[flag])

    elementwise, note = _read_epilogue(given, dtype)
    specializations = _SPECIALIZATIONS[: None if family.op == "conv-fwd" else 2]
    signature = replace(
        usual,
        dtype=dtype,
        ndim=ndim,
        layout=layout,
        elementwise=elementwise,
        specialization=choice(
            "ConvForwardSpecialization", {name: name for name in specializations}, "Default"
        ),
        padding="".join(x for x in choice("GemmSpec", _PADDINGS, usual.padding) if is_padded(x)),
    )
    for name, cpp in _filled(signature).items():
        is_bias = (name, given.get(name)) == ("DsLayout", "Tuple<G_K>") and "<>" not in cpp
        is_replaced = note and name in _EPILOGUE_ARGUMENTS
        if given.get(name, _bare(cpp)) != _bare(cpp) and not (is_bias or is_replaced):
            raise InputError(
                f"{spelled[name]} is {given[name]}; with the other arguments, cktune knows "
                f"{_bare(cpp)} only"
            )
    return signature, note


def _read_epilogue(given: Mapping[str, str], dtype: str) -> tuple[str, str]:
    if (name := given.get("CElementwiseOperation", "PassThrough")) != "PassThrough":
        ours = "PassThrough"
    elif (name := given.get("CDEElementwiseOperation", "PassThrough")) in EPILOGUES.values():
        return name, ""
    elif given.get("DsDataType", "Tuple<>") == "Tuple<>":
        ours = "PassThrough"
    else:
        ours = "AddRelu" if dtype == "int8" else "Add"
    return ours, f"judged with the epilogue {ours} in place of {quoted(name)}"


def read_shuffle_type(text: str, signature: Signature) -> Value:
    data, accumulator = map(_bare, _TYPES[signature.dtype])
    known = {accumulator: WIDE, data: NARROW}
    if text not in known:
        raise unknown(TYPE, text, known)
    return known[text]


def _packed(word: re.Match[str]) -> str:
    return _STRIDED.get(word[0], word[0])


def _bare(cpp: str) -> str:
    return re.sub(r"\w+::", "", cpp)
