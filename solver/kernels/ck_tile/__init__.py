"""The parts of CK Tile's GEMM."""
