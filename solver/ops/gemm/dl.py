"""The DL GEMM. No other GEMM runs on RDNA2 and gfx906. The op refuses the GPUs with MFMA."""

from collections.abc import Iterator
from dataclasses import replace

from cktune.solver.hardware.matrix_cores import WMMA_GENERATIONS
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.dl.kernel import Kernel, plain_output_rules
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_dl.hpp"
GRIDWISE = "gridwise_gemm_dl_v1r3.hpp"

kernel = Kernel(header=DEVICE_OP, gridwise=GRIDWISE, any_layout=True)
rules = RuleBook(plain_output_rules(GRIDWISE), shared.plain_rules(DEVICE_OP))


@rules.target("target", ["target"], DEVICE_OP)
def _(target: Target) -> Complaint:
    """The GPU is gfx906 or an RDNA one."""
    return target.matrix not in ("", *WMMA_GENERATIONS) and f"DeviceGemmDl refuses {target.name}"


@rules.problem("whole-tiles", ["MPerBlock", "NPerBlock", "signature", "problem"], DEVICE_OP)
def _(m: int, n: int, signature: Signature, problem: Problem) -> Complaint:
    """M and N are whole numbers of tiles, unless the GemmSpecialization is MNPadding. This op
    treats every other specialisation, MNKPadding too, as Default."""
    rows, columns, _ = problem.gemm
    return (signature.padding != "MN" and (rows % m, columns % n) != (0, 0)) and (
        f"M={rows} by N={columns} is no whole number of {m} x {n} tiles, which takes MNPadding"
    )


@rules.problem("whole-steps", ["K0PerBlock", "K1", "problem"], GRIDWISE)
def _(k0: int, k1: int, problem: Problem) -> Complaint:
    """K is a whole number of steps of K0PerBlock x K1. This op never pads K."""
    return problem.gemm.k % (k0 * k1) != 0 and (
        f"K={problem.gemm.k} is no multiple of K0PerBlock={k0} x K1={k1}"
    )


def _least_padding(values: Values, problem: Problem) -> str:
    m, n, _ = problem.gemm
    return "MN" if m % values["MPerBlock"] or n % values["NPerBlock"] else ""


def _multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    m, n, k = instance.tile
    return zip("MNK", (1, 1, k) if instance.signature.padding == "MN" else (m, n, k), strict=True)


FAMILY = kernel.family(
    rules,
    op="gemm",
    device_op="DeviceGemmDl",
    introduction=__doc__,
    stock=(shared.STOCK + "gemm/device_gemm_dl_*.cpp",),
    fixed=(
        *("ADataType", "BDataType", "CDataType", "AccDataType"),
        *("ALayout", "BLayout", "CLayout", *shared.OPERATIONS),
    ),
    is_meant_for=shared.meant_for("plain"),
    short_form=replace(shared.SHORT_FORM, padding="MN"),
    signature=lambda problem: replace(problem.signature, padding="MN"),
    least_padding=_least_padding,
    multiples=_multiples,
)
