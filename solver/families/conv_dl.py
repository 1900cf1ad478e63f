"""The DL forward convolution: a GEMM on the ordinary vector ALU, for GPUs with no matrix cores.

A block computes an MPerBlock x NPerBlock tile of the output. It walks along K in steps of
K0PerBlock x K1. A is the image, and B the weights.

The tile is cut in 2 x 2 quadrants. A thread owns an M1PerThread x N1PerThread patch at the same
place in each quadrant, and the two thread clusters say how the patches fill it:

    MPerBlock = 2 x (threads along M) x M1PerThread
    NPerBlock = 2 x (threads along N) x N1PerThread
    BlockSize = (threads along M) x (threads along N)
"""

from math import ceil, gcd, prod, sqrt

from cktune.solver.estimate import Work
from cktune.solver.families import dl_copy
from cktune.solver.families.conv import add_problem_rules
from cktune.solver.families.dl_copy import (
    VECTOR_LENGTHS,
    WIDEST_ACCESS,
    Copy,
    is_power_of_two,
    widest_vector,
)
from cktune.solver.family import Family, Lengths, Parameter, Signature, Values, show
from cktune.solver.problem import (
    CHANNELS_LAST,
    DTYPE_BYTES,
    GROUPS_FIRST,
    Conv,
    Mnk,
    layout_name,
)
from cktune.solver.rules import Complaint, Kind, RuleBook
from cktune.solver.targets import Chip, Target

DEVICE_OP = "device_grouped_conv_fwd_dl_multiple_d_nhwc_kyxc_nhwk.hpp"
GRIDWISE = "gridwise_gemm_dl_multiple_d.hpp"
BLOCKWISE = "blockwise_gemm_dl_v2r3.hpp"

CLUSTER_M, CLUSTER_N = "M1N1ThreadClusterM1Xs", "M1N1ThreadClusterN1Xs"
OUT_DIM, OUT_VECTOR = "CThreadTransferSrcDstVectorDim", "CThreadTransferDstScalarPerVector"
A, B = Copy("A", "M"), Copy("B", "N")

_CLUSTERS = ((1, 1), (3, 1), *((outer, 2) for outer in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)))
TILE = (
    Parameter("BlockSize", "Threads in a block.", (32, 64, 96, 128, 192, 256), limit=1024),
    Parameter("MPerBlock", "Output pixels in a block's tile.", (16, 32, 64, 128, 256, 512), 1024),
    Parameter(
        "NPerBlock", "Output channels in the tile.", (2, 4, 8, 16, 32, 48, 64, 96, 128, 256), 1024
    ),
    Parameter("K0PerBlock", "Groups of K1 in one step along K.", (1, 2, 4, 8, 16, 32), limit=64),
    Parameter("K1", "Elements of K that lie together in LDS: one dot product.", VECTOR_LENGTHS),
)
THREADS = (
    Parameter("M1PerThread", "Rows of a thread's patch.", (1, 2, 4, 8), limit=64),
    Parameter("N1PerThread", "Columns of a thread's patch.", (1, 2, 4, 8), limit=64),
    Parameter("KPerThread", "Groups of K1 that a thread reads from LDS at a time.", (1,)),
    Parameter(CLUSTER_M, "Threads along M, as outer x inner.", _CLUSTERS, limit=(512, 2)),
    Parameter(CLUSTER_N, "Threads along N, as outer x inner.", _CLUSTERS, limit=(512, 2)),
)
OUTPUT = (
    Parameter(
        "CThreadTransferSrcDstAccessOrder",
        "The order in which a thread writes its outputs, over [M0, M10, M11, N0, N10, N11].",
        ((0, 1, 2, 3, 4, 5),),
        is_order=True,
    ),
    Parameter(OUT_DIM, "Which of those dimensions a store runs along.", (5,), is_index=True),
    Parameter(OUT_VECTOR, "Output channels in one store.", VECTOR_LENGTHS),
)

rules = RuleBook()

# What the template needs.

# For each type: the values of K1 that CK has an inner product for, and the element-wise
# operations that it has for that type's accumulator.
_TYPES = {
    "fp16": ((1, 2, 4, 8), ("PassThrough", "Add", "AddRelu")),
    "bf16": ((1,), ("PassThrough", "Add")),
    "fp32": ((1, 2, 4), ("PassThrough", "Add", "AddRelu")),
    "int8": ((1, 2, 4, 8, 16), ("PassThrough", "AddRelu")),
}


@rules.add(Kind.TEMPLATE, "layout", ["signature"], DEVICE_OP)
def _(signature: Signature) -> Complaint:
    """Channels are the fastest dimension of input, weight and output."""
    known = [layout_name(layout, signature.ndim) for layout in (CHANNELS_LAST, GROUPS_FIRST)]
    last = layout_name("NHWC", signature.ndim)
    return signature.layout not in known and (
        f"the layout is {signature.layout}, but the DL convolution needs channels last "
        f"(in a MIOpenDriver line: -I {last} -f {last} -O {last})"
    )


@rules.add(Kind.TEMPLATE, "types", ["signature"], "binary_element_wise_operation.hpp")
def _(signature: Signature) -> Complaint:
    """The type is fp16, bf16, fp32 or int8. CK has no AddRelu for bf16 and no Add for int8."""
    if signature.dtype not in _TYPES:
        return f"the DL convolution has no {signature.dtype}"
    return signature.elementwise not in _TYPES[signature.dtype][1] and (
        f"CK has no {signature.elementwise} for the accumulator of {signature.dtype}"
    )


@rules.add(Kind.TEMPLATE, "inner-product", ["K1", "signature"], "inner_product.hpp")
def _(k1: int, signature: Signature) -> Complaint:
    """CK has inner products of 1, 2, 4 or 8 fp16; 1, 2 or 4 fp32; 1 to 16 int8; and 1 bf16."""
    known = _TYPES[signature.dtype][0] if signature.dtype in _TYPES else (k1,)
    return k1 not in known and f"K1 is {k1}, but for {signature.dtype} it is one of {known}"


@rules.add(Kind.TEMPLATE, "block-size", ["BlockSize", CLUSTER_M, CLUSTER_N], BLOCKWISE)
def _(block: int, along_m: Lengths, along_n: Lengths) -> Complaint:
    """BlockSize equals the threads along M times the threads along N."""
    return block != prod(along_m) * prod(along_n) and (
        f"BlockSize is {block}, but the clusters {show(along_m)} and {show(along_n)} "
        f"hold {prod(along_m) * prod(along_n)} threads"
    )


def _add_axis_rules(axis: str, cluster_name: str) -> None:
    tile_name, patch_name = f"{axis}PerBlock", f"{axis}1PerThread"
    x = axis.lower()

    @rules.add(Kind.TEMPLATE, f"tile-{x}", [tile_name, cluster_name, patch_name], BLOCKWISE)
    def _(tile: int, cluster: Lengths, patch: int) -> Complaint:
        """The tile's length is exactly 2 x the threads along it x a thread's patch."""
        return tile != 2 * prod(cluster) * patch and (
            f"{tile_name} is {tile}, but 2 x {prod(cluster)} threads ({cluster_name}="
            f"{show(cluster)}) x {patch_name}={patch} is {2 * prod(cluster) * patch}"
        )

    @rules.add(Kind.TEMPLATE, f"lds-read-{x}", [patch_name, "K1"], "dtype_vector.hpp")
    def _(patch: int, k1: int) -> Complaint:
        """A thread reads patch x K1 elements from LDS as one vector, whose length is a power of
        two up to 256. CK aligns other lengths as if they were the next power of two."""
        return not (is_power_of_two(patch * k1) and patch * k1 <= 256) and (
            f"{patch_name}={patch} x K1={k1} is {patch * k1}, not a power of two up to 256"
        )


_add_axis_rules("M", CLUSTER_M)
_add_axis_rules("N", CLUSTER_N)


@rules.add(Kind.TEMPLATE, "outputs-per-thread", ["BlockSize", "MPerBlock", "NPerBlock"], BLOCKWISE)
def _(block: int, m: int, n: int) -> Complaint:
    """Each thread owns four equal patches, so MPerBlock x NPerBlock / BlockSize is a power of two
    from 4 up. CK unrolls over them in one fold expression, which clang ends at 256."""
    return (m * n % block != 0 or m * n // block not in (4, 8, 16, 32, 64, 128, 256)) and (
        f"MPerBlock={m} x NPerBlock={n} / BlockSize={block} is {m * n / block:g} outputs for each "
        "thread, not a power of two from 4 to 256"
    )


@rules.add(Kind.TEMPLATE, "k-per-thread", ["K0PerBlock", "KPerThread"], BLOCKWISE)
def _(k0: int, at_a_time: int) -> Complaint:
    """KPerThread divides K0PerBlock."""
    return k0 % at_a_time != 0 and f"KPerThread={at_a_time} does not divide K0PerBlock={k0}"


A.add_rules(rules, DEVICE_OP)
B.add_rules(rules, DEVICE_OP)


@rules.add(Kind.TEMPLATE, "output-dimension", [OUT_DIM], DEVICE_OP)
def _(dim: int) -> Complaint:
    """Stores run along the output channels, which are dimension 5."""
    return dim != 5 and f"{OUT_DIM} is {dim}, not 5"


@rules.add(Kind.TEMPLATE, "output-vector", [OUT_VECTOR, "N1PerThread"], GRIDWISE)
def _(vector: int, patch: int) -> Complaint:
    """A store has 1, 2, 4, 8 or 16 elements, and that number divides N1PerThread."""
    return (vector not in VECTOR_LENGTHS or patch % vector != 0) and (
        f"{OUT_VECTOR} is {vector}, but must be 1, 2, 4, 8 or 16 and divide N1PerThread={patch}"
    )


@rules.add(Kind.TEMPLATE, "epilogue-vector", [OUT_VECTOR, "N1PerThread", "signature"], GRIDWISE)
def _(vector: int, patch: int, signature: Signature) -> Complaint:
    """With a bias or a residual, one store covers a patch's whole row. Otherwise CK rewinds its
    place in that tensor twice at the end of each row, and adds the wrong elements."""
    return (signature.elementwise != "PassThrough" and vector < patch) and (
        f"with the epilogue {signature.elementwise}, {OUT_VECTOR}={vector} must equal "
        f"N1PerThread={patch}"
    )


# What the GPU needs. Every target that cktune knows runs this device op.


def lds_bytes(m: int, n: int, k0: int, k1: int, dtype: str) -> int:
    return 2 * (m + n) * k0 * k1 * DTYPE_BYTES[dtype]


@rules.add(Kind.TARGET, "launch-bound", ["BlockSize"], "ck.hpp")
def _(block: int) -> Complaint:
    """CK compiles the kernel with a launch bound of 256 threads. A larger block compiles, and
    then fails to launch."""
    return block > 256 and f"BlockSize is {block}, above CK's launch bound of 256 threads"


@rules.add(
    Kind.TARGET,
    "lds-size",
    ["MPerBlock", "NPerBlock", "K0PerBlock", "K1", "signature", "target"],
    GRIDWISE,
)
def _(m: int, n: int, k0: int, k1: int, signature: Signature, target: Target) -> Complaint:
    """Two A tiles and two B tiles, of K0PerBlock x K1 elements a row, fit in LDS."""
    size = lds_bytes(m, n, k0, k1, signature.dtype)
    return size > target.lds_bytes and (
        f"2 x ({m} + {n}) rows of {k0} x {k1} {signature.dtype} take {size} bytes of LDS, "
        f"but {target.name} has {target.lds_bytes}"
    )


# What the problem needs.

add_problem_rules(rules, ("MPerBlock", "NPerBlock"), GRIDWISE)


@rules.add(Kind.PROBLEM, "whole-steps", ["K0PerBlock", "K1", "signature", "problem"], DEVICE_OP)
def _(k0: int, k1: int, signature: Signature, problem: Conv) -> Complaint:
    """The GEMM's K is a whole number of steps of K0PerBlock x K1. Padding helps little, because
    CK pads K to a multiple of K0PerBlock alone. It then refuses most such problems, and on the
    others drops the end of K."""
    k = problem.gemm.k
    padded = -(-k // k0) * k0 if "K" in signature.padding else k
    return padded % (k0 * k1) != 0 and (
        f"the GEMM's K (filter taps x C) is {k}, {padded} after padding, which is no multiple of "
        f"K0PerBlock={k0} x K1={k1}"
    )


@rules.add(Kind.PROBLEM, "output-aligned", [OUT_VECTOR, "problem"], DEVICE_OP)
def _(vector: int, problem: Conv) -> Complaint:
    """A store stays within one pixel, so its length divides the output channels."""
    return problem.K % vector != 0 and f"{OUT_VECTOR}={vector} does not divide K={problem.K}"


# What is worth proposing.


@rules.add(Kind.ADVICE, "whole-waves", ["BlockSize", "target"])
def _(block: int, target: Target) -> Complaint:
    """A block is a whole number of waves."""
    return block % target.wave != 0 and "idle lanes"


@rules.add(Kind.ADVICE, "thread-load", ["BlockSize", "MPerBlock", "NPerBlock"])
def _(block: int, m: int, n: int) -> Complaint:
    """A thread has 16 to 128 outputs: fewer are bound by LDS, and more spill."""
    return not 16 <= m * n / block <= 128 and "too few or too many outputs"


@rules.add(Kind.ADVICE, "step-length", [parameter.name for parameter in TILE])
def _(block: int, m: int, n: int, k0: int, k1: int) -> Complaint:
    """A step is at least 8 deep, to pay for its barrier. It unrolls to at most 2048 multiplies a
    thread, as in CK's own instance: more take minutes to compile."""
    return (k0 * k1 < 8 or k0 * k1 * m * n > 2048 * block) and "too short or too long a step"


@rules.add(Kind.ADVICE, "tile-width", ["NPerBlock", "problem"])
def _(n: int, problem: Conv) -> Complaint:
    """The tile is under twice as wide as the output, and under 16 wide only for a narrow one."""
    return (n >= max(2 * problem.K, 5) or n < min(problem.K // 4, 16)) and "a poor width"


@rules.add(Kind.ADVICE, "dot-products", ["K1", "problem"])
def _(k1: int, problem: Conv) -> Complaint:
    """Where C is a multiple of 8, K1 fills the dot instruction."""
    return (problem.C % 8 == 0 and k1 < _dot_length(problem.dtype)) and "no dot instruction"


@rules.add(Kind.ADVICE, "wide-output", [OUT_VECTOR, "N1PerThread", "problem"])
def _(vector: int, patch: int, problem: Conv) -> Complaint:
    """Stores are as wide as the patch and the problem allow."""
    return vector != widest_vector(gcd(patch, problem.K), problem) and "narrow stores"


# What it costs.


def _dot_length(dtype: str) -> int:
    return {"fp16": 2, "int8": 4}.get(dtype, 1)


def tile_lengths(values: Values) -> Mnk:
    return Mnk(values["MPerBlock"], values["NPerBlock"], values["K0PerBlock"] * values["K1"])


def work(values: Values, problem: Conv, chip: Chip) -> Work:
    tile, size = tile_lengths(values), DTYPE_BYTES[problem.dtype]
    block, k0, k1 = values["BlockSize"], values["K0PerBlock"], values["K1"]
    waves = ceil(block / chip.wave)
    outputs = tile.m * tile.n / block
    patch_m, patch_n = (values.get(f"{axis}1PerThread", sqrt(outputs) / 2) for axis in "MN")
    operands = 2 * (patch_m + patch_n)
    reads = 2 * k0 * sum(max(patch * k1 * size / WIDEST_ACCESS, 1) for patch in (patch_m, patch_n))

    dot = _dot_length(problem.dtype)
    if chip.has_dot and k1 >= dot > 1:
        arithmetic = outputs * tile.k / dot
    else:  # narrow operands are widened first
        arithmetic = (outputs + (operands if size < 4 else 0)) * tile.k
    instructions = waves * (arithmetic + reads + 10)
    lds = block * operands * tile.k * size
    registers = 24 + outputs + operands * max(k1 * size / 4, 1) * 1.5

    # A load of the image also finds its pixel and filter tap, and tests the padding.
    copies = [(A.traffic(values, problem), 24), (B.traffic(values, problem), 6)]
    for traffic, per_load in copies:
        instructions += traffic.threads / chip.wave * (traffic.loads * per_load + traffic.stores)
        lds += traffic.threads * traffic.stores * max(k1 * size, 4) * traffic.bank_conflicts
        registers += traffic.elements * size / 4
    # A copy that leaves threads out puts branches in the loop. clang then moves the arithmetic of
    # the last three steps below them, and keeps all of their operands in registers.
    if any(traffic.threads < block for traffic, _ in copies):
        registers += 3 * operands * tile.k * size / 4
    stores = outputs / values.get(OUT_VECTOR, widest_vector(problem.K, problem))
    return Work(
        tile=tile,
        threads=block,
        registers=registers,
        lds_bytes=lds_bytes(tile.m, tile.n, k0, k1, problem.dtype),
        step_instructions=instructions,
        step_lds_bytes=lds,
        # The cache serves whole sectors of 32 bytes.
        step_cache_bytes=(tile.m + tile.n) * max(tile.k * size, 32),
        other_instructions=waves * (200 + 2 * outputs + 8 * stores),
    )


def needs(values: Values) -> str:
    channels = max(prod(values[A.source]), prod(values[B.source]))
    multiples = [("C", channels), ("K", values[OUT_VECTOR])]
    if values["K1"] > 1:
        multiples.append(("filter taps x C", tile_lengths(values).k))
    return ", ".join(f"{what} % {n} == 0" for what, n in multiples if n > 1) or "nothing"


FAMILY = Family(
    name="dl",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK",
    introduction=f"{__doc__}\n{dl_copy.__doc__}",
    header=f"ck/tensor_operation/gpu/device/impl/{DEVICE_OP}",
    stock=(
        "library/include/ck/library/tensor_operation_instance/gpu/grouped_conv_fwd/"
        "device_grouped_conv_fwd_dl_instance.hpp",
    ),
    fixed=(
        *("NDimSpatial", "ADataType", "BDataType", "DsDataType", "EDataType", "AccDataType"),
        *("ALayout", "BLayout", "DsLayout", "ELayout"),
        *("AElementwiseOperation", "BElementwiseOperation", "CDEElementwiseOperation"),
        *("ConvForwardSpecialization", "GemmSpec"),
    ),
    parameters=(*TILE, *THREADS, *A.parameters, *B.parameters, *OUTPUT),
    tile=tuple(parameter.name for parameter in TILE),
    parts=(tuple(parameter.name for parameter in (*THREADS, *OUTPUT)), A.names, B.names),
    summary=tuple(parameter.name for parameter in (*TILE, *THREADS[:2])),
    rules=tuple(rules),
    tile_lengths=tile_lengths,
    work=work,
    needs=needs,
)
