"""What a job would do, before it starts: the problems of a file, and which can be tuned."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from cktune.service.jobs.wording import default_title, in_rest_words, left_out
from cktune.service.replies import ListedLayer, Preview, PreviewLayer, Problems
from cktune.service.request import Request
from cktune.service.schemas import MOST_LISTED_LINES, JobRequest
from cktune.service.tuning.fitter import Fitters
from cktune.solver import CktuneError, NotFoundError, find_target
from cktune.solver.readers import EXAMPLE
from cktune.solver.readers.files import Given, Line, read_lines
from cktune.solver.readers.workload import Layer, gather

PREVIEW_SECONDS = 5


def read_problems(file: Path, given: Given) -> Problems:
    numbers: dict[str, list[int]] = defaultdict(list)  # of the lines left out, by reason

    def noting(lines: Iterable[Line]) -> Iterator[Line]:
        room = MOST_LISTED_LINES
        for line in lines:
            for reason in (line.error, *(each.obstacle for each in line.readings)):
                if reason and room:
                    numbers[reason].append(line.number)
                    room -= 1
            yield line

    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        workload = gather(noting(read_lines(stream, given)))
    if not (workload.layers or workload.refusals):
        raise NotFoundError(
            "no line holds a problem: give lines of MIOpenDriver, ckProfiler, hipblaslt-bench, "
            f'rocblas-bench or TunableOp, a table with M, N and K, or the short form ("{EXAMPLE}")'
        )
    Request(workload=workload)  # refuses more layers than a job takes
    return Problems(
        layers=list(map(_listed, workload.layers)),
        left_out=left_out(workload.refusals, numbers),
        notes=[in_rest_words(str(note)) for note in workload.notes],
        ignored=workload.ignored,
    )


def checked_title(body: JobRequest) -> str:
    """Raises what the job would raise at its start."""
    body.check()
    return body.title or default_title(body.to_workload().layers)


def preview(body: JobRequest) -> Preview:
    """Raises what submitting the job would raise."""
    title, request, target = checked_title(body), body.to_request(), find_target(body.arch)
    deadline = time.monotonic() + PREVIEW_SECONDS

    def checkpoint() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    open_space = partial(request.space, target=target, checkpoint=checkpoint)
    fitters = Fitters(request.workload.problems, open_space)

    def judge(layer: Layer) -> PreviewLayer:
        families, error = None, None
        try:
            checkpoint()
            families = [family.name for family in fitters.open(layer.problem).space.families]
        except CktuneError as cause:
            families, error = [], in_rest_words(str(cause))
        except TimeoutError:
            pass
        return PreviewLayer(**_listed(layer).model_dump(), families=families, error=error)

    layers = list(map(judge, request.workload.layers))
    refusals = left_out(request.workload.refusals, body.left_out_lines)
    return Preview(title=title, layers=layers, left_out=refusals)


def _listed(layer: Layer) -> ListedLayer:
    problem = str(layer.problem)
    return ListedLayer(problem=problem, weight=layer.weight, line=layer.line, names=layer.names)
