"""On gfx950, DirectLoad copies from global memory straight into LDS. The hardware puts each lane's
vector right after its neighbour's, so a wave must cover whole rows of the tile, in order. The
access order, the store's length and the padding then have no effect.
"""

from math import prod

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix.block_transfer import K_FASTEST, Copy, Way
from cktune.solver.kernels.matrix.blockwise_pipeline import SCHEDULER, VERSION
from cktune.solver.model.parameter import Lengths, Parameter, is_power_of_two, show
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

_GROUP = "thread_group_tensor_slice_transfer_direct_load.hpp"
_WAVE = 64
DIRECT_LOAD = Parameter(
    "DirectLoad", "Whether loads go straight to LDS.", (0, 1), cuda="cp.async", is_flag=True
)


def load_length(copy: Copy) -> Derived:
    """CK halves a direct load of 8 bytes, for which there is no instruction."""

    @derived(copy.load, DIRECT_LOAD.name, "signature")
    def length(vector: int, is_direct: int, signature: Signature) -> int:
        return vector // 2 if is_direct and vector * signature.size == 8 else vector

    return length


@rule_set
def kernel_rules(book: RuleBook, source: str) -> None:
    rules = book.where([DIRECT_LOAD.name])
    selector = "blockwise_gemm_pipeline_xdlops_selector.hpp"

    @rules.target("direct-load", ["target"], source)
    def _(target: Target) -> Complaint:
        """DirectLoad needs gfx950."""
        return target.matrix != "gfx950" and f"DirectLoad needs gfx950, not {target.name}"

    @rules.template("direct-pipeline", [VERSION.name, SCHEDULER.name], selector)
    def _(version: str, scheduler: str) -> Complaint:
        """DirectLoad has the pipelines v1 and v4, both Intrawave."""
        return (version not in ("v1", "v4") or scheduler != "Intrawave") and (
            f"DirectLoad has no {scheduler} {version}"
        )


@rule_set
def copy_rules(book: RuleBook, copy: Copy, gridwise: str) -> None:
    rules, x, length = copy.by(book, Way.DIRECT), copy.prefix, load_length(copy)

    @rules.target(f"{x}-direct-length", [length, "signature"], "amd_buffer_addressing.hpp")
    def _(vector: int, signature: Signature) -> Complaint:
        """A direct load is 4 or 16 bytes. CK turns a load of 8 bytes into two of 4."""
        return vector * signature.size not in (4, 16) and (
            f"{copy.load} makes a load of {vector * signature.size} bytes, not 4, 8 or 16"
        )

    @rules.template(f"{x}-direct-swizzle", [copy.tile], gridwise)
    def _(tile: Lengths) -> Complaint:
        """Direct loads swizzle each row with the row's number modulo K0. The write counts rows in
        the tensor, and the read counts rows in the tile. So K0 is a power of two that divides the
        tile's rows."""
        return not (is_power_of_two(tile[0]) and tile[1] % tile[0] == 0) and (
            f"K0={tile[0]} is not a power of two that divides {copy.rows}={tile[1]}"
        )

    @rules.template(f"{x}-direct-cluster", (copy.cluster, length, copy.tile, "BlockSize"), _GROUP)
    def _(cluster: Lengths, vector: int, tile: Lengths, block: int) -> Complaint:
        """The cluster holds every thread of the block, and covers all of K0 and K1 with one load
        each. A wave holds whole rows, and the cluster's rows divide the tile's rows."""
        k0, rows, k1 = tile
        across = cluster[0] * cluster[2]
        fits = (cluster[0], cluster[2] * vector, prod(cluster)) == (k0, k1, block)
        return not (fits and _WAVE % across == 0 and rows % cluster[1] == 0) and (
            f"{copy.cluster}={show(cluster)} with loads of {vector} does not give each of "
            f"{block} threads its own place in whole rows of the tile {show(tile)}"
        )

    @rules.template(f"{x}-direct-order", [copy.arrange_order, copy.cluster], _GROUP)
    def _(order: Lengths, cluster: Lengths) -> Complaint:
        """Thread ids run along K1, then K0, then the rows."""
        is_same = order == (1, 2, 0) and cluster[2] == 1
        return (order != K_FASTEST and not is_same) and (
            f"{copy.arrange_order} is {show(order)}, not {show(K_FASTEST)}"
        )

    @rules.advice(f"{x}-direct-plain", [copy.load, copy.extra, "signature"])
    def _(vector: int, extra: int, signature: Signature) -> Complaint:
        """Direct loads are 16 bytes, and leave the padding, which has no effect, at 0."""
        return (vector * signature.size != 16 or extra != 0) and "narrow loads, or a duplicate"
