"""The arguments and options that several commands share."""

import sys
from enum import StrEnum
from typing import Annotated, TextIO

from typer import Argument, Option

from cktune.solver.readers.short import EXAMPLE


class Format(StrEnum):
    TABLE = "table"
    ROW = "row"
    HEADER = "header"


class BackendChoice(StrEnum):
    AUTO = "auto"
    ROCM = "rocm"
    CUDA = "cuda"
    CPU = "cpu"

    @property
    def named(self) -> str | None:
        return None if self is BackendChoice.AUTO else self.value


PROBLEM_HELP = (
    f'A line of MIOpenDriver, ckProfiler or another known tool, or the short form: "{EXAMPLE}".'
)
ARCH_HELP = "The AMD target, such as gfx1030 or MI300X."

ProblemArgument = Annotated[str, Argument(help=PROBLEM_HELP, show_default=False)]
Arch = Annotated[str, Option(help=ARCH_HELP, show_default=False)]
FamilyName = Annotated[str | None, Option("--family", help="Only this kernel family: dl.")]
Epilogue = Annotated[str | None, Option(help="none, bias, bias_relu or residual_relu.")]
Dtype = Annotated[str | None, Option(help="The type, where the file does not say: fp16.")]
Layout = Annotated[str | None, Option(help="A GEMM's layout, where the file does not say: rcr.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUES", help="Pin a parameter: NPerBlock=64, K1=2,4."),
]
Json = Annotated[bool, Option("--json", help="Print JSON Lines.")]
FormatOption = Annotated[Format, Option("--format", help="`row` prints instance lines.")]
Db = Annotated[
    str | None,
    Option(
        envvar="CKTUNE_DB",
        help="An SQLAlchemy URL or an SQLite file. Default: in your data folder.",
    ),
]
BackendOption = Annotated[
    BackendChoice, Option("--backend", help="`auto` takes the first of the others that works.")
]
Flags = Annotated[
    list[str] | None, Option("--flag", help="A further compiler flag, as --flag=-ffast-math.")
]


def open_text(file: str) -> TextIO:
    """A file argument, where - is standard input. A stray byte in a log spoils only its line."""
    source = sys.stdin.fileno() if file == "-" else file
    return open(source, encoding="utf-8-sig", errors="replace", closefd=file != "-")
