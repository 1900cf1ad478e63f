"""The signature of a convolution's instances."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import eq
from typing import ClassVar, Self

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.cpp_names import DEVICE, ELEMENTWISE, LAYOUT, TYPES, Arguments, bare
from cktune.solver.model.element_types import FLOAT8
from cktune.solver.model.parameter import FLAGS
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.signature import Signature
from cktune.solver.ops.conv.layouts import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    GROUPS_FIRST,
    as_operands,
    layout_name,
)

CONV_EPILOGUES = ("none", "bias", "bias_relu", "residual_relu")
_SPECIALIZATIONS = ("Default", "Filter1x1Stride1Pad0", "Filter1x1Pad0", "OddC", "Filter3x3")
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
    **{f"{x}Compute{data}Type": f"ComputeType{x}" for x in "AB" for data in ("", "Data")},
    **{f"{t}{kind}": x + kind for t, x in _TENSORS.items() for kind in ("Layout", "DataType")},
    **{
        f"{t}ElementwiseOperation": f"{x}ElementwiseOperation"
        for t, x in zip(_TENSORS, "ABC", strict=True)
    },
    **{f"ConvBackward{x}Specialization": "ConvForwardSpecialization" for x in ("Data", "Weight")},
}
_PASSES = {"fwd": "Forward", "bwd_data": "BackwardData", "bwd_weight": "BackwardWeight"}
_LENGTH_NAMES = {
    "fwd": ("output pixels", "K", "filter taps x C"),
    "bwd_data": ("the pixels of a phase", "C", "filter taps x K"),
    "bwd_weight": ("K", "filter taps x C", "output pixels"),
}


@dataclass(frozen=True, kw_only=True)
class ConvSignature(Signature):
    """The defaults are what the short form of a forward instance's line means."""

    synonyms: ClassVar[Mapping[str, str]] = _SYNONYMS

    ndim: int = 2
    layout: str = CHANNELS_LAST

    @cached_property
    def direction(self) -> str:
        """The order of the layouts tells the directions apart."""
        a, b, _ = self.layout.split("_")
        return "fwd" if "C" in a else "bwd_weight" if "N" in b else "bwd_data"

    @property
    def problem_layout(self) -> str:
        """Of the input, the weight and the output."""
        names = dict(zip(as_operands(self.direction, 0, 1, 2), self.layout.split("_"), strict=True))
        return "_".join(name for _, name in sorted(names.items()))

    @property
    def problem_types(self) -> dict[str, str]:
        """The types as the fields of a problem."""
        names = as_operands(self.direction, "dtype", "weight_dtype", "out_dtype")
        types = dict(zip(names, (*self.inputs, self.output), strict=True))
        return types | {"compute_dtype": self.compute_dtype}

    @property
    def is_channels_first(self) -> bool:
        return self.layout.startswith(("NGC", "NGK"))

    @property
    def length_names(self) -> tuple[str, str, str]:
        return _LENGTH_NAMES[self.direction]

    @property
    def stock_table(self) -> object:
        return self.inputs, self.computes, self.output

    def arguments(self) -> dict[str, str]:
        """An epilogue's one extra tensor has the output's type and layout: a bias is that tensor
        with zero strides. With channels first it can only be a bias, which CK then calls G_K."""
        a, b, e = (f"{LAYOUT}convolution::{name}" for name in self.layout.split("_"))
        d = f"{LAYOUT}convolution::G_K" if self.is_channels_first else e
        has_d = self.elementwise != "PassThrough"
        return super().arguments() | {
            "NDimSpatial": str(self.ndim),
            "DsDataType": f"ck::Tuple<{TYPES[self.output][0] if has_d else ''}>",
            "ALayout": a,
            "BLayout": b,
            "DsLayout": f"ck::Tuple<{d if has_d else ''}>",
            "ELayout": e,
            "CDEElementwiseOperation": ELEMENTWISE + self.elementwise,
            "ConvForwardSpecialization": (
                f"{DEVICE}Convolution{_PASSES[self.direction]}Specialization::{self.specialization}"
            ),
            **{f"DoPadGemm{x}": str(x in self.padding).lower() for x in "MN"},
        }

    def read(self, given: Arguments) -> Self:
        alike = _STRIDED | (_forward_layouts(given) if self.direction == "fwd" else {})
        for name in (name for name in given.values if name.endswith("Layout")):
            given.values[name] = re.sub(r"\w+", lambda x: alike.get(x[0], x[0]), given.values[name])
        signature = super().read(given)
        named = (given.values.get(f"{x}Layout", "") for x in "ABE")
        spatial = max(len(re.findall("[DHWZYX]", name)) for name in named) or self.ndim
        ndim = int(given.choice("NDimSpatial", {n: n for n in "123"}, str(min(spatial, 3))))
        stated = [given.values.get(f"{x}Layout") for x in "ABE"]
        whole = (self._in_order(x, ndim) for x in (CHANNELS_LAST, GROUPS_FIRST, CHANNELS_FIRST))
        most_alike = max(whole, key=lambda names: sum(map(eq, names, stated)))
        layouts = [own or name for own, name in zip(stated, most_alike, strict=True)]
        if not all(name.isalpha() and name.isupper() for name in layouts):
            raise InputError(f"cannot read the layouts {', '.join(layouts)}")
        known = {name: name for name in _SPECIALIZATIONS[: None if self.direction == "fwd" else 2]}
        signature = replace(
            signature,
            ndim=ndim,
            layout="_".join(layouts),
            specialization=given.choice("ConvForwardSpecialization", known, "Default"),
            padding="".join(x for x in signature.padding if _is_padded(given, x)),
        )
        if signature.direction != self.direction:
            raise InputError(f"the layouts of A, B and the result are not like {self.layout}")
        return replace(signature, elementwise=_read_epilogue(given, signature))

    def other_layouts(self) -> tuple[Self, ...]:
        """Some of CK's tables leave the layout open, and yet are for 1x1 with channels first."""
        layout = "_".join(self._in_order(CHANNELS_FIRST, self.ndim))
        return (replace(self, layout=layout, specialization="Filter1x1Stride1Pad0"),)

    def _in_order(self, layout: str, ndim: int) -> tuple[str, str, str]:
        return as_operands(self.direction, *layout_name(layout, ndim).split("_"))

    @property
    def has_windows(self) -> bool:
        return self.specialization != "Filter1x1Stride1Pad0"

    def is_image(self, operand: int) -> bool:
        return operand == (self.direction == "bwd_weight")

    def runs_along_k(self, operand: int) -> bool:
        return self.direction == "fwd" or (self.direction, operand) == ("bwd_data", 0)

    def contiguous_name(self, operand: int) -> str:
        return ("CCK" if self.direction == "fwd" else "KCC")[operand]


def _forward_layouts(given: Arguments) -> dict[str, str]:
    """The forward ops take any strides with channels last: the groups may lie inside the weights,
    and lie otherwise in the input than in the output."""
    pairs = [("KYXGC", "GKYXC")]
    if not all(given.values.get(f"{x}Layout", "GN").startswith("GN") for x in "AE"):
        pairs += [("GNHWC", "NHWGC"), ("GNHWK", "NHWGK")]
    return {layout_name(a, ndim): layout_name(b, ndim) for a, b in pairs for ndim in (1, 2, 3)}


def _is_padded(given: Arguments, letter: str) -> bool:
    if (flag := given.values.pop(f"DoPadGemm{letter}", "true")) not in FLAGS:
        raise unknown(f"DoPadGemm{letter}", flag, FLAGS)
    return bool(FLAGS[flag])


def _read_epilogue(given: Arguments, signature: ConvSignature) -> str:
    """The tuning rules do not depend on what an epilogue computes, only on whether it reads further
    tensors. So an epilogue that cktune does not know gives way to one that it does."""
    own = given.values.get("CDEElementwiseOperation", "")
    types, layouts = (given.values.get(name, "") for name in ("DsDataType", "DsLayout"))
    has_d = (types or layouts or "Tuple<>") != "Tuple<>"
    output = signature.layout.rpartition("_")[2]
    is_bias = layouts in ("Tuple<G_K>", "Tuple<G_C>")
    if own in ("", "PassThrough") and not (has_d and (types or own)):
        given.explained |= {"DsLayout"} if layouts and not own else set()
        return "PassThrough"
    # A part with a question mark is open, and may be anything.
    same_type = re.fullmatch(rf"(Tuple<(\?\w*|{bare(TYPES[signature.output][0])})>)?", types)
    same_layout = is_bias or re.fullmatch(rf"(Tuple<(\?\w*|{output})>)?", layouts)
    if (
        own in map(EPILOGUES.get, CONV_EPILOGUES)
        and own != "PassThrough"
        and same_type
        and same_layout
    ):
        given.explained |= {"DsLayout"} if is_bias else set()
        if is_bias or not signature.is_channels_first or output not in layouts:
            return own
    # No rule that is about the stand-in alone may apply: CK has no Add for int8, and neither Add
    # nor AddRelu from an int32 in LDS. With channels first, a forward Add is a bias. An 8-bit
    # float has neither.
    has_neither = given.values.get("CShuffleDataType") == "int32_t" or signature.output in FLOAT8
    is_no_bias = signature.direction == "fwd" and signature.is_channels_first and not is_bias
    with_d = "AddRelu" if signature.dtype == "int8" else "Add"
    ours = with_d if has_d and not (has_neither or is_no_bias) else "PassThrough"
    given.explained |= {"CDEElementwiseOperation", "DsDataType", "DsLayout"}
    theirs = quoted(own) if own else "one that has no value here"
    given.note = f"judged with the epilogue {ours} in place of {theirs}"
    given.note += " with these D tensors" * (own == ours)
    return ours
