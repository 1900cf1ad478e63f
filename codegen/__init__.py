"""Instances to C++ and back."""

from cktune.codegen.cpp import cpp_type, entry_point, harness, header, instance_json, instance_line
from cktune.codegen.flags import compile_flags
from cktune.codegen.formats.ck_builder import builder_header
from cktune.codegen.formats.tile_engine import tile_config
from cktune.codegen.parse.entry import Entry
from cktune.codegen.parse.source import read_instance, read_instances
from cktune.codegen.parse.type_strings import type_string, with_type_string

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
    "type_string",
    "with_type_string",
]
