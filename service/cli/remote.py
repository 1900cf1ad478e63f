"""`--server URL`: asking a service, where the command would otherwise work on this machine."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from cktune.service.cli.output import say
from cktune.service.request import Request
from cktune.solver import InputError, NotFoundError

if TYPE_CHECKING:
    from cktune.service.replies import Job

Server = Annotated[
    str | None,
    Option(metavar="URL", help="Ask this `cktune serve` instead. Its token is CKTUNE_TOKEN."),
]


def tune_on_server(url: str, request: Request) -> dict[str, Any]:
    """The result of the job, whose progress is shown meanwhile. Ctrl-C leaves it running."""
    from cktune.service.client import Client, JobRequest, State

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
            raise Exit(130) from None
    if job.state is not State.SUCCEEDED or job.result is None:
        raise NotFoundError(
            f"the job failed: {job.error}" if job.error else "the job was cancelled"
        )
    return job.result


def _status(job: "Job") -> str:
    if job.waiting_for:
        return f"Waiting for {job.waiting_for}"
    if not (progress := job.progress):
        return job.state.capitalize()
    if progress.phase != "searching":
        return progress.phase.capitalize()
    best = f", best {progress.best_ms:.4g} ms on {progress.timed_on}" if progress.best_ms else ""
    return f"{progress.done}/{progress.total}{best}"
