"""A workload's report as HTML or CSV."""
