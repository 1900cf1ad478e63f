"""The output formats. An entry in `FORMATS` reaches every command's `--format`, and REST."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cktune.codegen.aiter.tables import Tables, new_lines
from cktune.codegen.cpp import NOT_VERIFIED, header, instance_line
from cktune.codegen.formats.ck_builder import builder_header
from cktune.codegen.formats.dispatch import dispatch_header
from cktune.codegen.formats.library import library_rows
from cktune.codegen.formats.tile_engine import tile_config
from cktune.codegen.parse.completion import Stock
from cktune.solver import InputError, Instance, Problem, Target
from cktune.solver.readers.workload import Layer


@dataclass(frozen=True)
class Selection:
    """The instances to write. For a workload, each instance serves the layer at its index."""

    instances: Sequence[Instance]
    target: Target
    problem: Problem | None = None
    basis: str = ""  # what the instances rest on; the solver's own proposals have none
    flags: Sequence[str] | None = None  # None stands for the options of CK's own build
    layers: Sequence[Layer] = ()
    omissions: Sequence[str] = ()  # the workload's layers that have no instance, and the reasons
    ck: str = NOT_VERIFIED  # which CK the instances were verified on
    stock: Stock = lambda _: None  # the rows that CK ships
    tables: Tables | None = None  # gives the table of one of AITER's modules, for new lines

    @property
    def evidence(self) -> str:
        return self.basis or "model"


class Output(NamedTuple):
    text: str
    warning: str = ""  # what the user must know, and the format has no place for


@dataclass(frozen=True)
class Format:
    """`render` raises `InputError`, with the reason, for an instance that it cannot express."""

    name: str
    summary: str
    render: Callable[[Selection], Output]
    is_list: bool = False  # whether `solve` should give many instances by default, or one
    takes_workloads: bool = True
    suffix: str = ".txt"  # of a downloaded file
    consumer: str | None = None  # the program that the format is for, as `--for` names it

    def check_workload(self) -> None:
        if not self.takes_workloads:
            raise InputError(
                f"the format {self.name} cannot say which instance serves which layer of a "
                "workload; `best` gives it for each layer's problem"
            )

    def write(self, selection: Selection) -> Output:
        if selection.layers:
            self.check_workload()
        return self.render(selection)


def _rows(selection: Selection) -> Output:
    lines = dict.fromkeys(instance_line(each, selection.basis) for each in selection.instances)
    return Output("".join(f"{line}\n" for line in lines))


def _header(selection: Selection) -> Output:
    instances, target, stated = selection.instances, selection.target, _stated(selection)
    if selection.layers:
        choices = dict(zip(selection.layers, instances, strict=True))
        return Output(dispatch_header(choices, target, omissions=selection.omissions, **stated))
    return Output(header(instances, target, problem=selection.problem, **stated))


def _builder(selection: Selection) -> Output:
    return Output(builder_header(selection.instances, selection.target, **_stated(selection)))


def _stated(selection: Selection) -> dict[str, Any]:
    """What a header's first comment says."""
    return {"evidence": selection.evidence, "flags": selection.flags, "ck": selection.ck}


def _config(selection: Selection) -> Output:
    instance, *others = selection.instances
    if others:
        raise InputError("a config holds one instance; give --limit 1")
    warning = f"A config has no split-K. Run it with -split_k={instance.split}."
    return Output(tile_config(instance, selection.evidence), warning if instance.split > 1 else "")


def _library(selection: Selection) -> Output:
    rows, notes = library_rows(selection.instances, selection.stock)
    evidence = [f"Evidence: {selection.basis}."] * bool(selection.basis)
    return Output("".join(f"{row},\n" for row in rows), " ".join([*evidence, *notes]))


def _aiter(selection: Selection) -> Output:
    if not (tables := selection.tables):
        raise InputError("the selection needs AITER's `tables`, such as `queries.aiter_table`")
    return Output(*new_lines(selection.instances, selection.target, tables, selection.evidence))


def consumer_for(consumer: str | None, form: Format | None) -> str | None:
    """A format that is for one program implies `--for` that program."""
    return consumer or (form.consumer if form else None)


FORMATS = {
    each.name: each
    for each in (
        Format("row", "instance lines", _rows, is_list=True),
        Format("header", "a C++ header", _header, suffix=".hpp"),
        Format(
            "builder", "a header for CK Builder", _builder, takes_workloads=False, suffix=".hpp"
        ),
        Format("config", "a Tile Engine config", _config, takes_workloads=False, suffix=".json"),
        Format("library", "rows for the instance files of CK's library", _library, is_list=True),
        Format("aiter", "new lines for AITER's table", _aiter, is_list=True, consumer="aiter"),
    )
}
