"""The GEMM."""

from cktune.solver.model.op import Op
from cktune.solver.ops.gemm import dl, problem, small_shapes, tile, wmma, wmma_v3, xdl, xdl_v3

OPS = (
    Op(
        name="gemm",
        package=__name__,
        families=tuple(each.FAMILY for each in (dl, wmma, wmma_v3, xdl, xdl_v3, tile)),
        read=problem.read_gemm,
        nominal=lambda _: "M=12288 N=12288 K=4096",
        usual_layout="rcr",
        probe=small_shapes.probe,
        smaller=small_shapes.smaller,
        launch=lambda _: ("Gemm", "prepare_gemm<{}>"),
        options=(("-mllvm", "-greedy-reverse-local-assignment=1"),),
    ),
)
