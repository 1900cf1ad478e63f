"""Instances to C++ and JSON."""

import shlex
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from cktune.codegen.flags import compile_flags, default_flags, draft_flags
from cktune.solver import Instance, Problem, Target
from cktune.solver.kernels.matrix.shuffle import TYPE, WIDE
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops import OPS

if TYPE_CHECKING:
    from jinja2 import Environment

PINNED = "the pinned CK, which amd-aiter 0.1.7.post2.dev18 holds: between ROCm 7.1 and 7.2"
NOT_VERIFIED = f"verified on none. The rules describe {PINNED}"


def stated_flags(instances: Iterable[Instance], target: Target, flags: Sequence[str] | None) -> str:
    """For a header's comment. `flags` default to CK's options for these instances."""
    families = [instance.family for instance in instances]
    if flags is None:
        flags = default_flags({family.op for family in families})
    if not all(family.bears_inlining for family in families):
        flags = draft_flags(flags)
    return shlex.join(compile_flags(target, flags))


def template_arguments(instance: Instance, optional: Sequence[str] = ()) -> dict[str, str]:
    """Fully qualified C++, in CK's order. But for `optional`, the optional ones are left out as in
    the instance's row."""
    family, filled = instance.family, instance.signature.arguments()
    if TYPE in instance.params:
        filled[TYPE] = filled["AccDataType" if instance.params[TYPE] == WIDE else "CDataType"]

    def argument(name: str) -> str:
        if text := filled.get(instance.signature.synonyms.get(name, name)):
            return _in_ck_tile(text) if family.library == "ck_tile" else text
        parameter = family.by_name[name]
        text = parameter.written(instance.params[name]).replace("S<", "ck::Sequence<")
        return f"ck::{text}" if parameter.enum.isidentifier() else text

    return {name: argument(name) for name in (*family.fixed, *instance.row_names, *optional)}


def _in_ck_tile(name: str) -> str:
    return name.replace("ck::", "ck_tile::").replace("bhalf_t", "bf16_t").replace(":f8_t", ":fp8_t")


def _template_name(instance: Instance) -> str:
    return f"{instance.family.namespace}::{instance.family.device_op}"


def cpp_type(instance: Instance, *further: str) -> str:
    """The whole type, needing no alias."""
    arguments = [*template_arguments(instance).values(), *further]
    return f"{_template_name(instance)}<{', '.join(arguments)}>"


def instance_line(instance: Instance, evidence: str = "") -> str:
    """`DeviceOp: arguments` where that means this very kernel, and otherwise the whole type.

    A comment holds the run-time parameters that differ from their default, and any `evidence`.
    """
    family, unusual = instance.family, instance.unusual
    is_short = instance.signature == family.short_form and unusual.keys().isdisjoint(family.fixed)
    line = f"{family.device_op}: {instance.row}" if is_short else cpp_type(instance)
    comments = [f"{name}={unusual[name]}" for name in instance.runtime if name in unusual]
    return " // ".join([line, *comments, *[f"Evidence: {evidence}"] * bool(evidence)])


def instance_json(instance: Instance, evidence: str = "model") -> dict[str, Any]:
    return {
        "device_op": instance.family.device_op,
        "family": instance.family.name,
        "params": dict(instance.params),
        "row": instance.row,
        "cpp": cpp_type(instance),
        "evidence": evidence,
    }


def header(
    instances: Sequence[Instance],
    target: Target,
    *,
    problem: Problem | None = None,
    evidence: str = "model",
    flags: Sequence[str] | None = None,
    ck: str = NOT_VERIFIED,
) -> str:
    """A header that needs CK alone. `cktune::Instance` is the first instance."""
    return render(
        "header.hpp.j2",
        instances=instances,
        problem=problem,
        evidence=evidence,
        ck=ck,
        flags=stated_flags(instances, target, flags),
    )


def harness(instances: Sequence[Instance]) -> str:
    """One translation unit that exports `entry_point(i)` for each instance."""
    return render("harness.hip.j2", instances=instances, entry_point=entry_point)


def entry_point(index: int) -> str:
    return f"cktune_prepare_{index}"


def launch(instance: Instance) -> tuple[str, str]:
    """The instance's struct in its op's launch.hpp, and its function there."""
    return OPS[instance.family.op].launch(instance)


def _definitions(instances: Iterable[Instance]) -> list[str]:
    """The files that define what the instances need beyond CK."""
    names = (name for x in instances for name in (*x.family.definition, x.signature.definition))
    return list(dict.fromkeys(filter(None, names)))


def _launch_source(instance: Instance) -> str:
    return _source("launch.hpp", OPS[instance.family.op].package)


@cache
def _source(name: str, package: str = "cktune.codegen.templates") -> str:
    return (files(package) / name).read_text(encoding="utf-8")


@cache
def _environment() -> "Environment":
    # Most answers of `solve` need no template, and it is to start quickly.
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_source),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        cpp_type=cpp_type, template_name=_template_name, arguments=template_arguments
    )
    environment.filters.update(
        launch=launch, launch_source=_launch_source, definitions=_definitions
    )
    environment.globals.update(verbatim=_source, dtypes=DTYPE_BYTES, epilogues=EPILOGUES)
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
