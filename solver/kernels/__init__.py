"""The pieces that CK builds its device ops from, each with its parameters and rules."""
