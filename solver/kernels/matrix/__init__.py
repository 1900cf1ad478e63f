"""The parts of CK's WMMA and XDL kernels."""
