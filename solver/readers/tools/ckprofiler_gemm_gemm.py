"""The numbers of ckProfiler's batched GEMM + add + ReLU + GEMM + add."""

from cktune.solver.errors import InputError
from cktune.solver.ops.gemm_gemm.problem import MATRICES, GemmGemm
from cktune.solver.ops.gemm_gemm.signature import LAYOUTS
from cktune.solver.readers.parsed import ParsedLine

OPERATION = "batched_gemm_add_relu_gemm_add"
_TYPES = ("fp32", "fp16")
_USUAL_LENGTHS = (1024, 1024, 64, 128, 4)


def read_numbers(numbers: list[int]) -> ParsedLine:
    """A negative stride means packed. ckProfiler takes a stride of 0 as it stands."""
    if len(numbers) not in (6, 11, 23):
        usage = "type layout verify init log time [M N K O Batch [6 strides, 6 batch strides]]"
        raise InputError(f"{OPERATION} takes `{usage}`, which these {len(numbers)} numbers are not")
    for what, number in zip(("type", "layout"), numbers, strict=False):
        if number not in (0, 1):
            raise InputError(f"the {what} is {number}, but must be 0 or 1")
    lengths, given = tuple(numbers[6:11]) or _USUAL_LENGTHS, numbers[11:] or [-1] * 12
    strides = tuple(stride if stride > 0 else None for stride in given[:6])
    problem = GemmGemm.of(_TYPES[numbers[0]], LAYOUTS[numbers[1]], lengths, strides)
    unsupported = {f"stride_{x}": 0 for x, own in zip(MATRICES, given, strict=False) if own == 0}
    for tensor, stride in zip(problem.tensors, given[6:], strict=True):
        _, runs, run = tensor.stored_lengths
        if problem.batch > 1 and stride >= 0 and stride != runs * run:
            unsupported[f"batch_stride_{tensor.name}"] = stride
    return ParsedLine(problem, unsupported)
