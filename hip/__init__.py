"""The toolchain, the build cache and the three back ends.

It exports nothing, because the child process must load its runtime before anything else.
Start at `executor.LocalExecutor`.
"""
