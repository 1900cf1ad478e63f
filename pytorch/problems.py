"""A call as a problem. Where there is none, `InputError` says why."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from math import prod

import torch

from cktune.solver import Conv, Gemm, InputError, Problem
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, CHANNELS_LAST, layout_name
from cktune.torch.calls import DTYPES, Call, Form


def arranged(call: Call) -> Call:
    """With a packed copy in the place of each operand that CK cannot read where it lies. PyTorch
    makes such copies too: of an image in another memory format, or of attention's heads."""
    forms = product(*((each, _packed_like(call, each)) for each in (call.weight, call.input)))
    *some_copied, all_copied = (replace(call, input=x, weight=weight) for weight, x in forms)
    for each in some_copied:
        with suppress(InputError):
            problem_of(each)
            return each
    return all_copied


def _packed_like(call: Call, operand: Form) -> Form:
    shape, order = operand.shape, list(range(len(operand.shape)))
    if call.options:
        if len(shape) == len(call.weight.shape) and not _is_packed(call.output):
            order.append(order.pop(1))
    elif len(call.weight.shape) > 2 and len(call.input.shape) > 1:  # a batch, which is broadcast
        shape = (*call.output.shape[:-2], *shape[-2:])
        order = list(range(len(shape)))
        if operand.strides[-2] == 1:
            order.append(order.pop(-2))
    return Form(shape, _strides(shape, order), operand.dtype)


def problem_of(call: Call) -> Problem:
    """On the very same memory."""
    forms = [each for each in (call.input, call.weight, call.bias, call.output) if each]
    dtypes = list(dict.fromkeys(each.dtype for each in forms))
    if dtypes[1:] or dtypes[0] not in DTYPES.values():
        raise InputError(f"the type is {' with '.join(dtypes)}, not fp16, bf16 or fp32")
    if not all(prod(each.shape) for each in forms):
        raise InputError("a tensor is empty")
    if call.activation and not call.bias:
        raise InputError("CK fuses an activation only with a bias")
    if len(call.weight.shape) < 2:
        raise InputError("the second operand is a vector")
    if call.bias and not (call.bias.shape == (call.channels,) and _is_packed(call.bias)):
        raise InputError("the bias is not a contiguous vector with a value for each output")
    return (_conv if call.function.startswith("conv") else _gemm)(call)


def _is_packed(form: Form, *, channels_last: bool = False) -> bool:
    order = list(range(len(form.shape)))
    if channels_last:
        order.append(order.pop(1))
    return form.has_strides(_strides(form.shape, order))


def _strides(shape: tuple[int, ...], order: list[int]) -> tuple[int, ...]:
    """Of a packed tensor whose dimensions lie in `order`, the slowest first."""
    return tuple(prod(shape[x] for x in order[order.index(i) + 1 :]) for i in sorted(order))


def _conv(call: Call) -> Conv:
    weight, ndim = call.weight, len(call.weight.shape) - 2
    image, output = (
        x if len(x.shape) == ndim + 2 else Form((1, *x.shape), (0, *x.strides), x.dtype)
        for x in (call.input, call.output)
    )
    if all(_is_packed(each, channels_last=True) for each in (image, weight, output)):
        layout = CHANNELS_LAST
    elif all(map(_is_packed, (image, weight, output))):
        layout = CHANNELS_FIRST
    else:
        raise InputError(
            "input, weight and output are neither all contiguous nor all channels last"
        )

    def each_dimension(value: object) -> tuple[int, ...]:
        values = value if isinstance(value, tuple) else (value,)
        return values * ndim if len(values) == 1 else values

    if call.is_transposed:  # which is the backward data of the convolution from output to input
        stride, padding, _, groups, dilation = call.options
        image, output = output, image
    else:
        stride, padding, dilation, groups = call.options
    assert isinstance(groups, int)
    filter, dilations = weight.shape[2:], each_dimension(dilation)
    if padding == "same":
        totals = [step * (taps - 1) for step, taps in zip(dilations, filter, strict=True)]
        left, right = tuple(x // 2 for x in totals), tuple(x - x // 2 for x in totals)
    else:
        left = right = each_dimension(0 if padding == "valid" else padding)
    # CK has channels first, and backward data, from two dimensions on.
    extra = int(ndim == 1 and (layout == CHANNELS_FIRST or call.is_transposed))
    one, zero = (1,) * extra, (0,) * extra
    problem = Conv(
        direction="bwd_data" if call.is_transposed else "fwd",
        dtype=image.dtype,
        layout=layout_name(layout, ndim + extra),
        epilogue=call.epilogue,
        G=groups,
        N=image.shape[0],
        K=weight.shape[0] // groups,
        C=weight.shape[1],
        filter=one + filter,
        input=one + image.shape[2:],
        strides=one + each_dimension(stride),
        dilations=one + dilations,
        left_pads=zero + left,
        right_pads=zero + right,
    )
    if problem.output != one + output.shape[2:]:
        raise InputError("output_padding is not less than the stride")
    return problem


def _gemm(call: Call) -> Gemm:
    a, b = (
        torch.empty_strided(x.shape, x.strides, device="meta") for x in (call.input, call.weight)
    )
    b = b.mT if call.function == "linear" else b
    (k, n), batch = b.shape[-2:], prod(b.shape[:-2])
    if batch > 1 and (a.shape[:-2] != b.shape[:-2]):
        raise InputError("the matmul broadcasts a batch")
    try:
        a, b = (
            a.view(batch, -1, k) if batch == 1 else a.view(batch, *a.shape[-2:]),
            b.view(-1, k, n),
        )
    except RuntimeError:
        raise InputError("the leading dimensions of an operand have uneven strides") from None
    if not _is_packed(call.output):
        raise InputError("the output is not contiguous")
    (a_major, a_stride), (b_major, b_stride) = _matrices(a, "rc"), _matrices(b, "cr")
    return Gemm(
        dtype=call.input.dtype,
        out_dtype=call.input.dtype,
        layout=f"{a_major}{b_major}r",
        epilogue=call.epilogue,
        M=a.shape[1],
        N=n,
        K=k,
        strides=(a_stride, b_stride, n),
        batch=batch,
    )


def _matrices(batch: torch.Tensor, majors: str) -> tuple[str, int]:
    """The first of `majors` that a batch of matrices has, and its leading dimension."""
    for major in majors:
        form = Form.of(batch if major == "r" else batch.mT)
        count, runs, length = form.shape
        stride = form.strides[1] if runs > 1 else form.strides[0] if count > 1 else length
        if stride >= length and form.has_strides((runs * stride, stride, 1)):
            return major, stride
    raise InputError("an operand's matrices overlap, are interleaved, or have no contiguous side")
