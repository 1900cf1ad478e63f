"""Instances to C++ and back."""

from cktune.codegen.builder import builder_header
from cktune.codegen.flags import compile_flags
from cktune.codegen.reader import Entry, read_instance, read_instances
from cktune.codegen.tile_engine import tile_config
from cktune.codegen.writer import (
    cpp_type,
    entry_point,
    harness,
    header,
    instance_json,
    instance_line,
)

__all__ = [
    "Entry",
    "builder_header",
    "compile_flags",
    "cpp_type",
    "entry_point",
    "harness",
    "header",
    "instance_json",
    "instance_line",
    "read_instance",
    "read_instances",
    "tile_config",
]
