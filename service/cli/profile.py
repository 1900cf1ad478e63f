"""`cktune profile`: `tune`, with ckProfiler's arguments and its last lines."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from cktune.codegen import instance_line
from cktune.service.cli.options import (
    INTERRUPTED,
    BackendChoice,
    BackendOption,
    Budget,
    Db,
    FamilyName,
    Flags,
    Format,
    OwnArch,
    Set,
    Stock,
    Trials,
    job_options,
)
from cktune.service.cli.output import say
from cktune.service.request import Request
from cktune.solver import Gemm, InputError
from cktune.solver.readers.ckprofiler import Command, read_command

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
    backend: BackendOption = BackendChoice.AUTO,
    trials: Trials = None,
    budget: Budget = None,
    stock: Stock = None,
    flags: Flags = None,
    db: Db = None,
) -> None:
    """Tune, called with ckProfiler's arguments, and end with its `Best Perf` line."""
    words = " ".join(arguments).split()
    words = words[1:] if words and "ckprofiler" in words[0].lower() else words
    if not words:
        raise InputError("give ckProfiler's operation and its numbers")
    command = read_command(words)
    options = job_options(arch, family, pins, backend, trials, budget, stock, flags)
    request = Request(problem=command.reading.problem, **options)
    if command.log:
        say("cktune does not print tensors, so the log argument has no effect.")

    from cktune.hip.settings import load_settings
    from cktune.service import profiler
    from cktune.service.cli.progress import showing_progress
    from cktune.service.cli.report import print_answer
    from cktune.service.database import Database
    from cktune.service.store import Store

    store = Store(Database(db))
    with showing_progress(each=True) as listener:
        result = profiler.profile(command, request, store, load_settings(), listener)
    if result is None:
        raise Exit(INTERRUPTED)
    print_answer(result.answer, Format.TABLE, as_json=False)
    if command.verify:
        print(f"\nVerification: the best is right; {result.wrong} other instances were wrong.")
    if result.time_ms is None:
        print("\nThere is no GPU to time on here, so there is no time to report.")
    else:
        print(f"\n{result.method}")
        best = replace(result.answer.best, samples_ms=(result.time_ms,))
        print(*_last_lines(command, replace(result.answer, best=best)), sep="\n")
    raise Exit(1 if command.verify and result.wrong else 0)


def _last_lines(command: Command, answer: "Answer") -> list[str]:
    """Scripts find the figures by their place in these lines, which differ by operation."""
    problem, instance, ms = answer.problem, answer.best.instance, answer.best.time_ms or 0
    tflops, gb_s = answer.tflops(answer.best), sum(problem.tensor_bytes) / ms / 1e6
    figures = f"{ms:.6g} ms, {tflops:.6g} TFlops, {gb_s:.6g} GB/s"
    if isinstance(problem, Gemm):
        a, b = ("RowMajor" if letter == "r" else "ColumnMajor" for letter in problem.layout[:2])
        names = ("M", "N", "K", "StrideA", "StrideB", "StrideC")
        sizes = dict(zip(names, (*problem.gemm, *problem.strides), strict=True))
        if command.operation == "gemm_universal":
            sizes["KBatch"] = instance.split
        own = [
            f"Best Perf for datatype = {_CK_TYPES.get(problem.out_dtype, problem.out_dtype)} "
            f"ALayout =  {a} BLayout =  {b} "
            f"{' '.join(f'{name} = {size}' for name, size in sizes.items())} : {figures}, "
            + instance_line(instance)
        ]
    else:
        own = ["Best configuration parameters:", f"name: {instance_line(instance)}"]
        own += [f"avg_time: {ms:.6g}", f"tflops: {tflops:.6g}", f"GB/s: {gb_s:.6g}"]
        if command.operation.startswith("grouped_conv_bwd"):
            own[-1] += f", SplitK {instance.split}"
    if answer.evidence != "measured":
        figures += f", on {answer.environment.device}: not an AMD time"
    return [*own, f"Best Perf: {figures}"]
