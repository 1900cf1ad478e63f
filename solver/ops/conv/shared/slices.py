"""CK's backward convolutions end at 2 GiB, so a header defines this op from CK's. The op cuts the
problem into slices of about 1 GiB: some whole images, or some rows of one image, where a row is a
step in the first spatial dimension. The last image is always cut. CK's op runs once for each slice,
and **the rules below judge each slice, with channels last**.

With channels first, `DeviceElementwiseImpl` transposes the tensors to and from a workspace, element
by element. Channels last saves that work.

cktune proposes this family only when asked for by name, or where no other family can take the
problem.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, wraps
from typing import Any

from cktune.solver.kernels.common import paragraphs
from cktune.solver.model.aliases import constant, with_aliases
from cktune.solver.model.family import Family
from cktune.solver.model.rules import Complaint, Kind, Rule, RuleBook, Rules, rule_set
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, CHANNELS_LAST, as_operands, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared.backward_transposes import Cap
from cktune.solver.ops.conv.signature import ConvSignature

_ROOM = 2**30  # bytes, as in sliced_conv.hpp
_UNUSED = (  # the rules about CK's own layouts and transposes
    *("layout", "groups-inside", "epilogue-layout", "exchanged-instruction"),
    *("transpose-vector", "transpose-aligned", "transposed-channels", "wide-transposes"),
)
_WHOLE = ("signature", "channels-first-types", "dimensions")  # these judge the whole problem


def _reach(problem: Conv) -> int:
    return (problem.filter[0] - 1) * problem.dilations[0] + 1


def _is_sliceable(problem: Conv) -> bool:
    return max(problem.left_pads[0], problem.right_pads[0]) < _reach(problem)


def _bounds(problem: Conv) -> Iterator[tuple[int, int, int, int, int]]:
    """As `each_slice` in sliced_conv.hpp: the images, and where the rows begin and end in the input
    and in the output."""
    inputs, outputs = problem.input[0], problem.output[0]
    stride, pad, reach = problem.strides[0], problem.left_pads[0], _reach(problem)
    cuts_input, (gradient, other, result) = problem.direction == "bwd_data", problem.tensor_bytes
    rows, image = (inputs, result) if cuts_input else (outputs, other)
    size = max(image, gradient) // problem.N
    if batch := _ROOM // size:
        for images in filter(None, (min(batch, problem.N - 1), (problem.N - 1) % batch)):
            yield images, 0, inputs, 0, outputs
    parts = max(-(-rows // max(rows * _ROOM // size - reach + 1, 1)), 2)
    step = -(-rows // parts)
    for begin in range(0, rows, step):
        end = min(begin + step, rows)
        if cuts_input:
            earliest = -(-max(begin + pad - reach + 1, 0) // stride)
            first = min(earliest, (begin + pad) // stride, outputs - 1)
            yield 1, begin, end, first, min((end - 1 + pad) // stride + 1, outputs)
        else:
            last = min((end - 1) * stride - pad + reach, inputs)
            yield 1, max(begin * stride - pad, 0), last, begin, end


@lru_cache(maxsize=64)
def slices(problem: Conv) -> tuple[Conv, ...]:
    """Those that differ, with channels last and the largest first."""
    if not _is_sliceable(problem):
        return ()
    shapes, stride = set(), problem.strides[0]
    for images, begin, end, first, last in _bounds(problem):
        left = problem.left_pads[0] + begin - first * stride
        right = max((last - first - 1) * stride + _reach(problem) - left - (end - begin), 0)
        shapes.add((images, end - begin, left, right))
    return tuple(
        replace(
            problem,
            layout=layout_name(CHANNELS_LAST, problem.ndim),
            N=images,
            input=(rows, *problem.input[1:]),
            left_pads=(left, *problem.left_pads[1:]),
            right_pads=(right, *problem.right_pads[1:]),
        )
        for images, rows, left, right in sorted(shapes, reverse=True)
    )


@cache
def _with_channels_last(signature: ConvSignature) -> ConvSignature:
    names = layout_name(CHANNELS_LAST, signature.ndim).split("_")
    return replace(signature, layout="_".join(as_operands(signature.direction, *names)))


def _for_each_slice(rule: Rule) -> Rule:
    """Advice heeds the largest slice alone."""

    @wraps(rule.complain)
    def complain(*given: Any) -> Complaint:
        values = dict(zip(rule.over, given, strict=True))
        if "signature" in values:
            values["signature"] = _with_channels_last(values["signature"])
        if "problem" not in values:
            return rule.complaint(values)
        for each in slices(values["problem"])[: 1 if rule.kind is Kind.ADVICE else None]:
            if complaint := rule.complaint(values | {"problem": each}):
                return f"in a slice, {complaint}"
        return False

    if rule.name in _WHOLE or {"signature", "problem"}.isdisjoint(rule.over):
        return rule
    return Rule(rule.name, rule.kind, rule.over, complain, rule.source)


@rule_set
def _own_rules(rules: RuleBook, source: str) -> None:
    @rules.template("sliced-layout", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """The layout is NHWGC, or has channels first in input, weight and output."""
        known = [layout_name(each, signature.ndim) for each in (CHANNELS_LAST, CHANNELS_FIRST)]
        return signature.problem_layout not in known and (
            f"the layout is {signature.problem_layout}, not {' or '.join(known)}"
        )

    @rules.problem("sliced-padding", ["problem"], source)
    def _(problem: Conv) -> Complaint:
        """In the first spatial dimension, the padding is shorter than the dilated filter, so that
        no slice lies in the padding alone."""
        return not _is_sliceable(problem) and (
            f"the padding is at least the filter's {_reach(problem)} rows"
        )


def sliced(
    whole: Family, caps: Iterable[Cap], own: Rules, *, introduction: str, file: str, device_op: str
) -> Family:
    """The family that runs the op of `whole` on slices. `file` defines it."""
    ones = {cap.parameter.name: constant(1) for cap in caps}
    inner = with_aliases(whole, ones, without=_UNUSED)
    source = whole.header.rpartition("/")[2]
    return replace(
        inner,
        name="xdl-large",
        device_op=device_op,
        namespace="cktune",
        definition=("transposition.hpp", "sliced_conv.hpp", file),
        introduction=paragraphs(introduction, __doc__),
        optional=tuple(name for name in whole.optional if name not in ones),
        rules=(*_own_rules(source), *own, *map(_for_each_slice, inner.rules)),
        stock=(),
        work=lambda *given: replace(inner.work(*given), is_calibrated=False),
        is_fallback=True,
    )
