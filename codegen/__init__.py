"""Instances to C++ and back."""

from cktune.codegen.reader import Entry, read_instance, read_instances
from cktune.codegen.writer import (
    compile_flags,
    cpp_type,
    entry_point,
    harness,
    header,
    instance_json,
    instance_line,
)

__all__ = [
    "Entry",
    "compile_flags",
    "cpp_type",
    "entry_point",
    "harness",
    "header",
    "instance_json",
    "instance_line",
    "read_instance",
    "read_instances",
]
