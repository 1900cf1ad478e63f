"""Compiling instances for their AMD target, and reading the code objects."""
