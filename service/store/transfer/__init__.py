"""`cktune export` and `cktune import`: moving results between databases. Jobs are not moved."""
