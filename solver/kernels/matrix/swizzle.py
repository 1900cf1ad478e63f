"""Where LDS is not padded, CK *swizzles* the tile: each row's K1s are permuted by an XOR of the
row's number, which avoids bank conflicts at no cost in space. For an operand that is transposed on
its way to LDS, the permutation also depends on the cluster that copies the operand.
"""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix.block_transfer import Copy, Route, Way
from cktune.solver.kernels.matrix.blockwise_pipeline import VERSION
from cktune.solver.model.parameter import Lengths, show
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

_BANK_BYTES = 128  # of one row of LDS banks


def route(extra: int, version: str) -> Route:
    return Route(Way.PLAIN, extra) if extra or version == "v4" else Route(Way.SWIZZLED)


def usual_route(copy: Copy) -> Derived:
    return derived(copy.extra, VERSION.name)(route)


def multi_d_route(copy: Copy) -> Derived:
    """In the V3 gridwise GEMM with D tensors, gfx950 pads LDS whatever the parameters say."""

    @derived(copy.extra, VERSION.name, "target")
    def padded(extra: int, version: str, target: Target) -> Route:
        return route(1 if target.matrix == "gfx950" else extra, version)

    return padded


def _xor_stays_within(rows: int, length: int) -> bool:
    return min(rows, length) <= length & -length


@rule_set
def along_k_rules(rules: RuleBook, copy: Copy, source: str) -> None:
    """For an operand that runs along K."""
    along_k = rules.where(["signature"], lambda signature: signature.runs_along_k(copy.operand))
    along_k.include(joined_rules(copy, source))


@rule_set
def joined_rules(rules: RuleBook, copy: Copy, source: str) -> None:
    name = f"{copy.prefix}-swizzle"

    @copy.by(rules, Way.SWIZZLED).template(name, [copy.tile, "signature"], source)
    def _(tile: Lengths, signature: Signature) -> Complaint:
        """The swizzle joins as many rows as fill 128 bytes. That number divides the rows, and the
        K1s of the joined rows are a power of two, or the XOR leaves the row. CK checks neither, and
        computes garbage. Padding LDS avoids the swizzle."""
        k0, rows, k1 = tile
        joined = max(_BANK_BYTES // (k0 * k1) // copy.size(signature), 1)
        if rows % joined:
            return f"the swizzle joins {joined} rows, which do not divide {copy.rows}={rows}"
        return not _xor_stays_within(rows // joined, k0 * joined) and (
            f"the swizzle permutes {k0 * joined} K1s, not a power of two; set {copy.extra}=1"
        )


@rule_set
def unjoined_rules(rules: RuleBook, copy: Copy, source: str) -> None:
    """In place of `along_k_rules`, for the ops with block scales or a preshuffled B."""

    @rules.template(f"{copy.prefix}-unpadded", [copy.extra], source)
    def _(extra: int) -> Complaint:
        """LDS is not padded. This op would pad each row by one element, which misaligns the
        vectors of most rows."""
        return extra != 0 and f"{copy.extra} is {extra}, not 0"

    along_k = rules.where(["signature"], lambda signature: signature.runs_along_k(copy.operand))

    @along_k.template(f"{copy.prefix}-row-swizzle", [copy.tile], source)
    def _(tile: Lengths) -> Complaint:
        """A row's K1s are a power of two, or the XOR leaves the row. CK does not check this, and
        computes garbage."""
        k0, rows, _ = tile
        return not _xor_stays_within(rows, k0) and (
            f"the swizzle permutes {k0} K1s, not a power of two"
        )


@rule_set
def transposed_rules(rules: RuleBook, copy: Copy, readers: Derived, source: str) -> None:
    """`readers` holds the instruction's length along the rows, and then how many lanes read one
    row. There is one such count for each wave size that CK compiles the layout for, the GPU's own
    first."""
    across = rules.where(["signature"], lambda signature: not signature.runs_along_k(copy.operand))
    name = f"{copy.prefix}-transposed-swizzle"
    takes = (copy.cluster, copy.tile, readers, "signature")

    @copy.by(across, Way.SWIZZLED).template(name, takes, source)
    def _(cluster: Lengths, tile: Lengths, reading: Lengths, signature: Signature) -> Complaint:
        """The transposing swizzle folds the cluster's threads along K0 until their stores fill 128
        bytes, and splits those threads among the lanes that read a row. None of the swizzle's
        divisions leaves a remainder. Otherwise the kernel does not compile, or computes garbage.
        Padding LDS avoids the swizzle."""
        (k0, rows, k1), (k_threads, row_threads, _), (size, *lanes) = tile, cluster, reading
        if k0 % k_threads or rows % row_threads:
            return False
        fold = max(_BANK_BYTES // (k1 * row_threads * copy.size(signature)), 1)
        pair = min(max(_BANK_BYTES // (k1 * size * copy.size(signature)), 1), row_threads)
        splits = []
        for count in lanes:
            if not 0 < count <= k0:
                return f"the swizzle shares K0={k0} among {count} lanes; set {copy.extra}=1"
            splits.append(count // max(fold * (k0 // k_threads) // (k0 // count), 1))
        is_even = (
            all(splits)
            and k_threads % (fold * splits[0]) == 0
            and row_threads % pair == 0
            and _xor_stays_within(splits[0] * rows // row_threads, fold * row_threads // pair)
        )
        return not is_even and (
            f"the swizzle folds {fold} and splits {splits[0]} of the threads along K0 of "
            f"{copy.cluster}={show(cluster)}, which does not come out even; set {copy.extra}=1"
        )
