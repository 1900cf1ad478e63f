"""Choosing a device, and running and timing kernels in child processes."""
