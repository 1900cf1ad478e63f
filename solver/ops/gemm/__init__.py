"""The GEMM."""

from cktune.solver.model.family import Instance
from cktune.solver.model.op import Op
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import (
    batched,
    block_scale,
    block_scale_preshuffle,
    dl,
    preshuffle,
    problem,
    small_shapes,
    tile,
    wmma,
    wmma_v3,
    wmma_v3_multi_d,
    xdl,
    xdl_multi_d,
    xdl_v3,
    xdl_v3_multi_d,
)
from cktune.solver.ops.gemm.signature import GemmSignature

_MODULES = (
    *(dl, wmma, wmma_v3, xdl, xdl_v3, tile),
    *(wmma_v3_multi_d, xdl_multi_d, xdl_v3_multi_d, batched),
    *(preshuffle, block_scale, block_scale_preshuffle),
)


def _nominal(signature: Signature) -> str:
    """Only 8-bit types have scales, or a preshuffled B."""
    assert isinstance(signature, GemmSignature)
    kind = f" scale={signature.scale} preshuffle={signature.preshuffle:d} out={signature.output}"
    return "M=12288 N=12288 K=4096" + kind * (signature.size == 1)


def _launch(instance: Instance) -> tuple[str, str]:
    has_ds = "DsLayout" in instance.family.fixed
    return "Gemm", "prepare_multi_d<{}>" if has_ds else "prepare_gemm<{}>"


OPS = (
    Op(
        name="gemm",
        package=__name__,
        families=tuple(each.FAMILY for each in _MODULES),
        read=problem.read_gemm,
        nominal=_nominal,
        usual_layout="rcr",
        probe=small_shapes.probe,
        smaller=small_shapes.smaller,
        launch=_launch,
        options=(("-mllvm", "-greedy-reverse-local-assignment=1"),),
    ),
)
