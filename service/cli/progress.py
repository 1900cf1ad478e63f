"""A job's progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from cktune.hip.results import Measurement
from cktune.service.cli.output import say
from cktune.service.request import Progress
from cktune.solver.model.parameter import show

_QUIET_SECONDS = 15


@contextmanager
def showing_progress(*, each: bool) -> Iterator[Callable[[Progress, Measurement | None], None]]:
    """Yields a listener, which prints a line for `each` result, or else the totals now and then."""
    phase = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.SpinnerColumn(), phase, bars.BarColumn(), bars.MofNCompleteColumn())
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    bar = bars.Progress(*columns, bars.TimeElapsedColumn(), console=console, transient=True)
    last_said = 0.0

    def listener(progress: Progress, measurement: Measurement | None) -> None:
        nonlocal last_said
        if not bar.task_ids:
            bar.add_task("")
            bar.start()
        bar.update(
            bar.task_ids[0],
            completed=progress.done,
            total=progress.total or None,
            description=progress.phase,
        )
        count = f"{progress.done}/{progress.total}"
        if measurement is None:
            is_due = progress.seconds > last_said + _QUIET_SECONDS or progress.phase == "final"
            if is_due and progress.phase != "searching":
                last_said = progress.seconds
                say(f"After {progress.seconds:.0f} s: {progress.phase}")
        elif each:
            say(f"{count} {_describe(measurement)}")
        elif progress.seconds > last_said + _QUIET_SECONDS or progress.done == progress.total:
            last_said = progress.seconds
            best = f": {progress.best_ms:.4g} ms for all calls" if progress.best_ms else ""
            say(f"{count} after {progress.seconds:.0f} s{best}")

    try:
        yield listener
    finally:
        if bar.task_ids:
            bar.stop()


def _describe(result: Measurement) -> str:
    instance = result.instance
    tile = " ".join(f"{name}={show(instance.params[name])}" for name in instance.family.summary)
    if not result.ok:
        return f"{tile}: {result.outcome}: {result.message}"
    return f"{tile}: {result.time_ms:.4g} ms" if result.time_ms else f"{tile}: verified"
