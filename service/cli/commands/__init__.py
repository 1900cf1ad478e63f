"""The commands of `cktune`."""
