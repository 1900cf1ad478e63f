"""Two batched GEMMs in one kernel: E1 = relu(A0 x B0 + D0) x B1 + D1."""

from cktune.solver.model.op import Op
from cktune.solver.ops.gemm_gemm import problem, signature, small_shapes, xdl

OPS = (
    Op(
        name="gemm-gemm",
        package=__name__,
        families=(xdl.FAMILY,),
        read=problem.read_gemm_gemm,
        nominal=lambda _: "M=3072 N=3072 K=256 O=384 batch=32",
        usual_layout=signature.LAYOUTS[0],
        probe=small_shapes.probe,
        smaller=small_shapes.smaller,
        launch=lambda _: ("GemmGemm", "prepare_gemm_gemm<{}>"),
    ),
)
