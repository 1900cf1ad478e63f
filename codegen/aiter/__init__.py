"""AITER's files: each module's table of instances, and its tuned CSV."""
