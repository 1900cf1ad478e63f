"""The DL GEMM. It is the only GEMM of RDNA2 and gfx906, and refuses the GPUs with MFMA."""

from dataclasses import replace

from cktune.solver.hardware.matrix_cores import WMMA_GENERATIONS
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.dl import kernel
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Kind, RuleBook
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_dl.hpp"
GRIDWISE = "gridwise_gemm_dl_v1r3.hpp"

rules = RuleBook()


@rules.add(Kind.TARGET, "target", ["target"], DEVICE_OP)
def _(target: Target) -> Complaint:
    """The GPU is gfx906 or an RDNA one."""
    return target.matrix not in ("", *WMMA_GENERATIONS) and f"DeviceGemmDl refuses {target.name}"


kernel.add_plain_rules(rules, GRIDWISE)
shared.add_rules(rules, DEVICE_OP)


@rules.add(
    Kind.PROBLEM, "whole-tiles", ["MPerBlock", "NPerBlock", "signature", "problem"], DEVICE_OP
)
def _(m: int, n: int, signature: Signature, problem: Problem) -> Complaint:
    """M and N are whole numbers of tiles, unless the GemmSpecialization is MNPadding. This op
    takes every other one, MNKPadding too, for Default."""
    rows, columns, _ = problem.gemm
    return (signature.padding != "MN" and (rows % m, columns % n) != (0, 0)) and (
        f"M={rows} by N={columns} is no whole number of {m} x {n} tiles, which takes MNPadding"
    )


@rules.add(Kind.PROBLEM, "whole-steps", ["K0PerBlock", "K1", "problem"], GRIDWISE)
def _(k0: int, k1: int, problem: Problem) -> Complaint:
    """K is a whole number of steps of K0PerBlock x K1. This op never pads K."""
    return problem.gemm.k % (k0 * k1) != 0 and (
        f"K={problem.gemm.k} is no multiple of K0PerBlock={k0} x K1={k1}"
    )


def _least_padding(values: Values, problem: Problem) -> str:
    m, n, _ = problem.gemm
    return "MN" if m % values["MPerBlock"] or n % values["NPerBlock"] else ""


FAMILY = kernel.family(
    rules,
    "gemm",
    DEVICE_OP,
    GRIDWISE,
    str(__doc__),
    device_op="DeviceGemmDl",
    stock=(shared.STOCK + "gemm/device_gemm_dl_*.cpp",),
    fixed=(
        *("ADataType", "BDataType", "CDataType", "AccDataType"),
        *("ALayout", "BLayout", "CLayout", *shared.OPERATIONS),
    ),
    short_form=replace(shared.SHORT_FORM, padding="MN"),
    signature=lambda problem: replace(problem.signature, padding="MN"),
    least_padding=_least_padding,
)
