"""`cktune profile`: `tune`, with the arguments and the last lines of CK's own profilers."""

import sys
from dataclasses import replace
from typing import Annotated

from typer import Argument, Exit

from cktune.service.cli import options
from cktune.service.cli.output import say
from cktune.service.outputs import BENCHMARK_CSV, OutputFile
from cktune.solver import InputError
from cktune.solver.readers.tools import benchmark_gemm
from cktune.solver.readers.tools.ckprofiler import Command, read_command
from cktune.solver.readers.workload import Workload


@options.with_search
def profile(
    search: options.Search,
    arguments: Annotated[
        list[str], Argument(help="As for ckProfiler: gemm 1 1 1 1 0 5 3840 4096 4096 -1 -1 -1")
    ],
) -> None:
    """Tune, called as ckProfiler or benchmark_gemm is, and end with a `Best Perf` line."""
    words = arguments if arguments[1:] else " ".join(arguments).split()
    is_benchmark = words and benchmark_gemm.recognises(words[0])
    benchmark = _read_benchmark(words, search) if is_benchmark else None
    command = benchmark.command if benchmark else _read_ckprofiler(" ".join(words).split())
    request = search.request(Workload.of_line([command.reading.problem]))
    if benchmark:
        pins = search.config.pins | benchmark.pins
        request = replace(request, family=search.config.family, pins=pins)
    options.warn_of_mismatch(search.config, command.reading.problem)

    from cktune.hip.settings import load_settings
    from cktune.service.cli.progress import showing_progress
    from cktune.service.reports.benchmark_gemm import benchmark_report
    from cktune.service.reports.ckprofiler import ckprofiler_report, figures
    from cktune.service.reports.terminal import answer_text
    from cktune.service.store.database import Database
    from cktune.service.store.store import Store
    from cktune.service.tuning import profiler

    store = Store(Database(search.db))
    with showing_progress(each=True) as listener:
        result = profiler.profile(command, request, store, load_settings(), listener)
    if result is None:
        raise Exit(options.INTERRUPTED)
    is_json_only = benchmark and benchmark.is_json_only
    parts = [answer_text(result.answer)]
    if command.verify:
        parts.append(f"Verification: the best is right; {result.wrong} other instances were wrong.")
    no_time = "There is no AMD GPU to time on here, so there is no time to report."
    parts.append(no_time if result.time_ms is None else result.method)
    print(*parts, sep="\n\n", file=sys.stderr if is_json_only else sys.stdout)
    if result.time_ms is not None:
        best = replace(result.answer.best, samples_ms=(result.time_ms,))
        timed, operation = replace(result.answer, best=best), command.operation
        print(
            benchmark_report(benchmark, timed) if benchmark else ckprofiler_report(operation, timed)
        )
        if not is_json_only:
            where = f", on {timed.environment.device}: not an AMD time"
            print(f"Best Perf: {figures(timed)}{'' if timed.evidence == 'measured' else where}")
    raise Exit(1 if command.verify and result.wrong else 0)


def _read_benchmark(words: list[str], search: options.Search) -> benchmark_gemm.Benchmark:
    benchmark = benchmark_gemm.read_benchmark(words, search.config)
    if search.family and search.family.lower() != search.config.family:
        raise InputError(f"benchmark_gemm is for the family {search.config.family}")
    if benchmark.csv_file:
        table = OutputFile(benchmark.csv_file, BENCHMARK_CSV)
        options.check_files([table], search.db, search.space_file)
    for flag in benchmark.unheeded:
        say(f"{flag} has no effect: cktune times by device events, with cold caches.")
    return benchmark


def _read_ckprofiler(words: list[str]) -> Command:
    words = words[1:] if words and "ckprofiler" in words[0].lower() else words
    if not words:
        raise InputError("give ckProfiler's operation and its numbers")
    command = read_command(words)
    if command.log:
        say("cktune does not print tensors, so the log argument has no effect.")
    return command
