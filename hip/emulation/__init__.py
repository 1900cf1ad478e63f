"""Turning a kernel's AMD IR into code for the `cpu` and `cuda` back ends."""
