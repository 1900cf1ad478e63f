"""The arguments and options that several commands share."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Annotated, Any, Literal, TextIO

from typer import Argument, BadParameter, Option

from cktune.codegen import formats
from cktune.service.cli.output import say
from cktune.service.outputs import OutputFile, check_outputs, check_unused
from cktune.service.request import BACKEND_NAMES, MOST_TRIALS, SAMPLERS, Request, read_budget
from cktune.solver import InputError, Problem, find_target
from cktune.solver.consumers import CONSUMERS
from cktune.solver.engine.pins import split_pins
from cktune.solver.errors import quoted, unknown
from cktune.solver.readers import EXAMPLE
from cktune.solver.readers.tools.tile_config import TileSpace, read_tile_space
from cktune.solver.readers.tools.tile_engine import LONGEST_TEXT
from cktune.solver.readers.workload import Workload

INTERRUPTED = 130
PROBLEM_HELP = (
    f'A line of MIOpenDriver, ckProfiler or another known tool, or the short form: "{EXAMPLE}".'
)
ARCH_HELP = "The AMD target, such as gfx1030 or MI300X."


def _choice(name: str, default: str, choices: Mapping[str, object], text: str) -> Any:
    """An option whose value is looked up in `choices`. The word `default` gives None."""
    words = [default, *choices]

    def parse(word: str) -> object:
        if word not in words:
            raise BadParameter(str(unknown(name, word, words)))
        return choices.get(word)

    text = f"{text} Default: {default}."
    return Option(f"--{name}", parser=parse, metavar="|".join(words), help=text)


def backend_option(text: str) -> Any:
    return _choice("backend", "auto", {name: name for name in BACKEND_NAMES}, text)


_FORMAT_HELP = "; ".join(f"`{x.name}` prints {x.summary}" for x in formats.FORMATS.values()) + "."

Format = Annotated[formats.Format | None, _choice("format", "table", formats.FORMATS, _FORMAT_HELP)]
Backend = Annotated[
    str | None, backend_option("`auto` takes the first back end that works, and no NVIDIA times.")
]
Consumer = Annotated[
    str | None,
    _choice("for", "any", {x: x for x in CONSUMERS}, "Only what this program can build."),
]
ProblemArgument = Annotated[str, Argument(help=PROBLEM_HELP)]
Arch = Annotated[str, Option(help=ARCH_HELP)]
Family = Annotated[str | None, Option(help="Only this kernel family, such as dl or xdl.")]
Epilogue = Annotated[str | None, Option(help="none, bias, bias_relu, bias_gelu or residual_relu.")]
Dtype = Annotated[str | None, Option(help="The type, where the file does not say: fp16.")]
_LAYOUT_HELP = "A GEMM's, such as rcr, where the file does not say. NHWC overrules a convolution's."
Layout = Annotated[str | None, Option(help=_LAYOUT_HELP)]
Scale = Annotated[
    str | None, Option(help="A GEMM's scales, where the file does not say: none, rowwise or block.")
]
Preshuffle = Annotated[
    bool, Option("--preshuffle", help="A GEMM's B is preshuffled, where the file does not say.")
]
Pins = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUES", help="Pin a parameter: NPerBlock=64, K1=2,4."),
]
Json = Annotated[bool, Option("--json", help="Print JSON Lines.")]
SpaceFile = Annotated[
    str | None, Option("--space", metavar="FILE", help="Search this Tile Engine config.")
]
Flags = Annotated[
    list[str] | None, Option("--flag", help="A further compiler flag, as --flag=-ffast-math.")
]
Server = Annotated[
    str | None,
    Option(metavar="URL", help="Ask this `cktune serve` instead. Its token is CKTUNE_TOKEN."),
]
BROKER = Option(envvar="CKTUNE_BROKER", help="The cluster's Redis, as redis://host:6379/0.")

_DB_HELP = "An SQLAlchemy URL or an SQLite file. Default: in your data folder."
_STUDY_HELP = "Keep the trials in this Optuna storage: an SQLAlchemy URL or an SQLite file."
_SAMPLER_HELP = "What chooses the rows. `tpe` and `random` are Optuna's own."
_ERROR_HELP = "The most rms error, as a multiple of the unsplit kernel's. Default: 2."
_TRIALS_HELP = "New rows to try. Default: 48, or 16 for several layers; without times, 3 or 2."
_STOCK_HELP = "Stock instances to try. Default: all that could win; without times, 1."

Db = Annotated[str | None, Option(envvar="CKTUNE_DB", help=_DB_HELP)]
Study = Annotated[str | None, Option(envvar="CKTUNE_STUDY", metavar="URL", help=_STUDY_HELP)]
Sampler = Annotated[
    str | None, _choice("sampler", SAMPLERS[0], {x: x for x in SAMPLERS[1:]}, _SAMPLER_HELP)
]
MaxError = Annotated[float | None, Option(metavar="X", help=_ERROR_HELP)]


@dataclass(frozen=True)
class Search:
    """The options that `tune` and `profile` share. A field here is an option of both."""

    arch: Annotated[str | None, Option(help=f"{ARCH_HELP} Default: this machine's.")] = None
    family: Family = None
    pins: Pins = None
    space_file: SpaceFile = None
    backend: Backend = None
    trials: Annotated[int | None, Option(min=0, max=MOST_TRIALS, help=_TRIALS_HELP)] = None
    sampler: Sampler = None
    budget: Annotated[str | None, Option(help="A time limit, such as 10m.")] = None
    stock: Annotated[str | None, Option(metavar="N|all", help=_STOCK_HELP)] = None
    max_error: MaxError = None
    flags: Flags = None
    db: Db = None

    @cached_property
    def config(self) -> TileSpace:
        return read_space(self.space_file, self.pins)

    def request(self, workload: Workload) -> Request:
        return Request(
            workload=workload,
            target=None if self.arch is None else find_target(self.arch),
            family=self.family,
            pins=self.config.pins,
            backend=self.backend,
            trials=self.trials,
            sampler=self.sampler,
            budget_seconds=None if self.budget is None else read_budget(self.budget),
            stock=None if self.stock is None else _read_stock(self.stock),
            max_error=self.max_error,
            flags=tuple(self.flags or ()),
        )


def with_search(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so this turns the parameter `search` into its fields."""
    shared, own = (inspect.signature(each).parameters for each in (Search, command))

    @wraps(command)
    def run(**values: Any) -> None:
        command(Search(**{name: values.pop(name) for name in shared}), **values)

    parameters = [each for name, each in {**shared, **own}.items() if name != "search"]
    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    return run


def read_space(file: str | None, pins: list[str] | None) -> TileSpace:
    """`--space`, where `--set` replaces a parameter's values."""
    space = TileSpace({}) if file is None else read_tile_space(read_text(file, LONGEST_TEXT))
    return replace(space, pins=space.pins | split_pins(pins or []))


def warn_of_mismatch(space: TileSpace, problem: Problem) -> None:
    if space.dtype not in (None, problem.dtype) or space.layout not in (None, problem.layout):
        own = " ".join(filter(None, (space.dtype, space.layout)))
        say(f"The config is for {own}. Its values are tried on {problem.dtype} {problem.layout}.")


def _read_stock(text: str) -> int | Literal["all"]:
    if text.lower() == "all":
        return "all"
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    raise InputError(f"--stock takes a count or `all`, not {quoted(text)}")


def open_text(file: str, errors: str = "replace") -> TextIO:
    """A file argument, where - is standard input. By default, a stray byte spoils only its line."""
    source = sys.stdin.fileno() if file == "-" else file
    try:
        return open(source, encoding="utf-8-sig", errors=errors, closefd=file != "-")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def read_text(file: str, limit: int) -> str:
    """Reads one character past `limit`, so that the parser can refuse a text that is too long."""
    with open_text(file) as stream:
        return stream.read(limit + 1)


def check_files(
    outputs: Iterable[OutputFile], db: str | None, *inputs: str | None, study: str | None = None
) -> None:
    from cktune.service.store.database import database_file

    used = [database_file(db), *inputs]
    if study is not None:
        from cktune.service.store.study_storage import study_file

        check_unused(file := study_file(study), used)
        used.append(file)
    check_outputs(outputs, used)
