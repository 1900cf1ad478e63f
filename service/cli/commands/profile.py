"""`cktune profile`: `tune`, with the arguments and the last lines of CK's own profilers."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from cktune.codegen import instance_line
from cktune.service.cli.formats import Format
from cktune.service.cli.options import (
    INTERRUPTED,
    BackendChoice,
    BackendOption,
    Budget,
    Db,
    FamilyName,
    Flags,
    MaxError,
    OwnArch,
    Set,
    SpaceFile,
    Stock,
    Trials,
    check_writable,
    job_options,
    read_space,
    remark_on,
)
from cktune.service.cli.output import say
from cktune.service.reports.benchmark_gemm import report
from cktune.service.request import Request
from cktune.solver import Gemm, InputError
from cktune.solver.ops.gemm.signature import MAJORS
from cktune.solver.readers.tools import benchmark_gemm
from cktune.solver.readers.tools.ckprofiler import Command, read_command

if TYPE_CHECKING:
    from cktune.service.answer import Answer

_CK_TYPES = {"fp32": "f32", "fp16": "f16"}


def profile(
    arguments: Annotated[
        list[str],
        Argument(
            help="As for ckProfiler: gemm 1 1 1 1 0 5 3840 4096 4096 -1 -1 -1", show_default=False
        ),
    ],
    arch: OwnArch = None,
    family: FamilyName = None,
    pins: Set = None,
    space_file: SpaceFile = None,
    backend: BackendOption = BackendChoice.AUTO,
    trials: Trials = None,
    budget: Budget = None,
    stock: Stock = None,
    max_error: MaxError = None,
    flags: Flags = None,
    db: Db = None,
) -> None:
    """Tune, called as ckProfiler or benchmark_gemm is, and end with a `Best Perf` line."""
    config, benchmark = read_space(space_file, pins), None
    words = arguments if arguments[1:] else " ".join(arguments).split()
    if words and benchmark_gemm.recognises(words[0]):
        benchmark = benchmark_gemm.read_benchmark(words, config)
        command, family = benchmark.command, family or "tile"
        config = replace(config, pins=config.pins | benchmark.pins)
        if family.lower() != "tile":
            raise InputError("benchmark_gemm is for the family tile")
        if benchmark.csv_file:
            check_writable(Path(benchmark.csv_file))
        for flag in benchmark.unheeded:
            say(f"{flag} has no effect: cktune times by device events, with cold caches.")
    else:
        command = _read_ckprofiler(" ".join(words).split())
    options = job_options(
        arch, family, config.pins, backend, trials, budget, stock, max_error, flags
    )
    request = Request.of(command.reading.problem, **options)
    remark_on(config, command.reading.problem)

    from cktune.hip.settings import load_settings
    from cktune.service.cli.progress import showing_progress
    from cktune.service.cli.report import print_answer
    from cktune.service.store.database import Database
    from cktune.service.store.store import Store
    from cktune.service.tuning import profiler

    store = Store(Database(db))
    with showing_progress(each=True) as listener:
        result = profiler.profile(command, request, store, load_settings(), listener)
    if result is None:
        raise Exit(INTERRUPTED)
    best = replace(result.answer.best, samples_ms=(result.time_ms or 0,))
    timed = replace(result.answer, best=best)
    with redirect_stdout(sys.stderr if benchmark and benchmark.is_json_only else sys.stdout):
        print_answer(result.answer, Format.TABLE, as_json=False)
        if command.verify:
            print(f"\nVerification: the best is right; {result.wrong} other instances were wrong.")
        no_time = "There is no AMD GPU to time on here, so there is no time to report."
        print(f"\n{no_time if result.time_ms is None else result.method}")
    if result.time_ms is not None:
        print(report(benchmark, timed) if benchmark else _own_lines(command, timed))
        if not (benchmark and benchmark.is_json_only):
            where = f", on {timed.environment.device}: not an AMD time"
            print(f"Best Perf: {_figures(timed)}{where * (timed.evidence != 'measured')}")
    raise Exit(1 if command.verify and result.wrong else 0)


def _read_ckprofiler(words: list[str]) -> Command:
    words = words[1:] if words and "ckprofiler" in words[0].lower() else words
    if not words:
        raise InputError("give ckProfiler's operation and its numbers")
    command = read_command(words)
    if command.log:
        say("cktune does not print tensors, so the log argument has no effect.")
    return command


def _figures(answer: "Answer") -> str:
    ms, tflops = answer.best.time_ms or 0, answer.tflops(answer.best)
    return f"{ms:.6g} ms, {tflops:.6g} TFlops, {answer.problem.gb_s(ms):.6g} GB/s"


def _own_lines(command: Command, answer: "Answer") -> str:
    """Scripts find the figures by their place in these lines, which differ by operation."""
    problem, instance, ms = answer.problem, answer.best.instance, answer.best.time_ms or 0
    tflops, gb_s = answer.tflops(answer.best), problem.gb_s(ms)
    if isinstance(problem, Gemm):
        a, b = (MAJORS[letter] for letter in problem.layout[:2])
        names = ("M", "N", "K", "StrideA", "StrideB", "StrideC")
        sizes = dict(zip(names, (*problem.gemm, *problem.strides), strict=True))
        if command.operation == "gemm_universal":
            sizes["KBatch"] = instance.split
        own = [
            f"Best Perf for datatype = {_CK_TYPES.get(problem.out_dtype, problem.out_dtype)} "
            f"ALayout =  {a} BLayout =  {b} "
            f"{' '.join(f'{name} = {size}' for name, size in sizes.items())} : "
            f"{_figures(answer)}, " + instance_line(instance)
        ]
    else:
        own = ["Best configuration parameters:", f"name: {instance_line(instance)}"]
        own += [f"avg_time: {ms:.6g}", f"tflops: {tflops:.6g}", f"GB/s: {gb_s:.6g}"]
        if command.operation.startswith("grouped_conv_bwd"):
            own[-1] += f", SplitK {instance.split}"
    return "\n".join(own)
