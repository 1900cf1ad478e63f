"""The arguments and options that several commands share."""

import os
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

from typer import Argument, Option

from cktune.service.cli.output import say
from cktune.service.request import MOST_TRIALS, read_budget
from cktune.solver import InputError, Problem, find_target
from cktune.solver.engine.pins import Pins, split_pins
from cktune.solver.errors import quoted
from cktune.solver.readers.short import EXAMPLE
from cktune.solver.readers.tile_space import TileSpace, read_tile_space
from cktune.solver.readers.tools.tile_engine import LONGEST_TEXT

INTERRUPTED = 130


class BackendChoice(StrEnum):
    AUTO = "auto"
    ROCM = "rocm"
    CUDA = "cuda"
    CPU = "cpu"

    @property
    def named(self) -> Any:
        """A back end's name, or None for `auto`."""
        return None if self is BackendChoice.AUTO else self.value


PROBLEM_HELP = (
    f'A line of MIOpenDriver, ckProfiler or another known tool, or the short form: "{EXAMPLE}".'
)
ARCH_HELP = "The AMD target, such as gfx1030 or MI300X."

ProblemArgument = Annotated[str, Argument(help=PROBLEM_HELP, show_default=False)]
Arch = Annotated[str, Option(help=ARCH_HELP, show_default=False)]
FamilyName = Annotated[
    str | None, Option("--family", help="Only this kernel family, such as dl or xdl.")
]
Epilogue = Annotated[str | None, Option(help="none, bias, bias_relu or residual_relu.")]
Dtype = Annotated[str | None, Option(help="The type, where the file does not say: fp16.")]
Layout = Annotated[str | None, Option(help="A GEMM's layout, where the file does not say: rcr.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUES", help="Pin a parameter: NPerBlock=64, K1=2,4."),
]
Json = Annotated[bool, Option("--json", help="Print JSON Lines.")]
SpaceFile = Annotated[
    str | None, Option("--space", metavar="FILE", help="Search this Tile Engine config.")
]
Db = Annotated[
    str | None,
    Option(
        envvar="CKTUNE_DB",
        help="An SQLAlchemy URL or an SQLite file. Default: in your data folder.",
    ),
]
BackendOption = Annotated[
    BackendChoice,
    Option("--backend", help="`auto` takes the first that works, and no NVIDIA times."),
]
Flags = Annotated[
    list[str] | None, Option("--flag", help="A further compiler flag, as --flag=-ffast-math.")
]
OwnArch = Annotated[str | None, Option("--arch", help=f"{ARCH_HELP} Default: this machine's.")]
Trials = Annotated[
    int | None,
    Option(
        min=0,
        max=MOST_TRIALS,
        help="New rows to try. Default: 48, or 16 for several layers; without times, 3 or 2.",
    ),
]
Budget = Annotated[str | None, Option(help="A time limit, such as 10m.")]
Stock = Annotated[
    str | None,
    Option(
        metavar="N|all",
        help="CK's own instances to try. Default: all that could win; without times, 1.",
    ),
]
MaxError = Annotated[
    float | None,
    Option(
        metavar="X", help="The most rms error, as a multiple of the unsplit kernel's. Default: 2."
    ),
]


def job_options(
    arch: str | None,
    family: str | None,
    pins: Pins,
    backend: BackendChoice,
    trials: int | None,
    budget: str | None,
    stock: str | None,
    max_error: float | None,
    flags: list[str] | None,
) -> dict[str, Any]:
    """The fields of a request that `tune` and `profile` share."""
    return {
        "target": None if arch is None else find_target(arch),
        "family": family,
        "pins": pins,
        "backend": backend.named,
        "trials": trials,
        "budget_seconds": None if budget is None else read_budget(budget),
        "stock": None if stock is None else _read_stock(stock),
        "max_error": max_error,
        "flags": tuple(flags or ()),
    }


def read_space(file: str | None, pins: list[str] | None) -> TileSpace:
    """`--space`, where `--set` replaces a parameter's values."""
    space = TileSpace({})
    if file is not None:
        with open_text(file) as stream:
            space = read_tile_space(stream.read(LONGEST_TEXT + 1))
    return replace(space, pins=space.pins | split_pins(pins or []))


def remark_on(space: TileSpace, problem: Problem) -> None:
    if space.dtype not in (None, problem.dtype) or space.layout not in (None, problem.layout):
        own = " ".join(filter(None, (space.dtype, space.layout)))
        say(f"The config is for {own}. Its values are tried on {problem.dtype} {problem.layout}.")


def _read_stock(text: str) -> int | Literal["all"]:
    if text.lower() == "all":
        return "all"
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    raise InputError(f"--stock takes a count or `all`, not {quoted(text)}")


def open_text(file: str) -> TextIO:
    """A file argument, where - is standard input. A stray byte in a log spoils only its line."""
    source = sys.stdin.fileno() if file == "-" else file
    return open(source, encoding="utf-8-sig", errors="replace", closefd=file != "-")


def check_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write to {path}")
