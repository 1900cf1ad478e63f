"""Reaching other machines: a service with `--server`, and a cluster with `--broker`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from typer import Exit

from cktune.service.cli.options import INTERRUPTED
from cktune.service.cli.output import say
from cktune.service.request import Request
from cktune.solver import InputError, NotFoundError

if TYPE_CHECKING:
    from cktune.service.cluster.broker import Broker
    from cktune.service.replies import Job
    from cktune.service.tuning.report import Report


def tune_on_server(url: str, request: Request) -> "Report":
    """Shows the job's progress until it ends. Ctrl-C leaves the job running."""
    from cktune.service.client import Client, JobRequest, State
    from cktune.service.tuning.report import Report

    if request.target is None:
        raise InputError("--server needs --arch")
    if request.flags:
        raise InputError("a server takes no compiler flags; leave out --flag or --server")
    said: list[str] = []

    def watch(job: "Job") -> None:
        if job.state.is_open and said[-1:] != [line := _status(job)]:
            said[:] = [line]
            say(line)

    with Client(url) as client:
        job = client.submit(JobRequest.of(request))
        say(f"Job {job.id}: {client.url}/#jobs/{job.id}")
        try:
            job = client.wait(job.id, watch)
        except KeyboardInterrupt:
            say("The job goes on. The same command follows it again, and its page cancels it.")
            raise Exit(INTERRUPTED) from None
    if job.state is not State.SUCCEEDED or job.result is None:
        raise NotFoundError(
            f"the job failed: {job.error}" if job.error else "the job was cancelled"
        )
    # The server gets the layers alone, so the lines that could not be read are added here.
    report = Report.from_json(job.result)
    return replace(report, refusals=tuple(sorted(request.workload.refusals + report.refusals)))


def _status(job: "Job") -> str:
    if job.waiting_for:
        return f"Waiting for {job.waiting_for}"
    if not (progress := job.progress):
        return job.state.capitalize()
    if progress.phase != "searching":
        return progress.phase.capitalize()
    best = f", best {progress.best_ms:.4g} ms on {progress.timed_on}" if progress.best_ms else ""
    return f"{progress.done}/{progress.total}{best}"


def open_broker(url: str) -> "Broker":
    from cktune.service.tuning.executors import UnavailableError

    try:
        from cktune.service.cluster.broker import Broker
    except ImportError as error:
        raise InputError(
            f"a cluster needs the Python package {error.name}; install cktune's extra `cluster`"
        ) from None
    try:
        return Broker(url)
    except UnavailableError as error:
        raise InputError(f"cannot use {error}") from None
