"""The GEMM families."""
