"""`optimize`: capture, tune, check, race, replace."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from typing import Literal, TypeVar, cast

import torch
from torch import nn

from cktune.codegen import instance_line
from cktune.hip.results import Backend, SetupError
from cktune.hip.run.recording import TENSORS
from cktune.service.request import BACKEND_NAMES, MOST_TRIALS, Request, read_budget
from cktune.solver import CktuneError, InputError, Problem, find_target
from cktune.solver.engine.pins import Pins
from cktune.solver.errors import unknown
from cktune.solver.readers.workload import Layer, Workload
from cktune.torch.calls import Call
from cktune.torch.capturing import Capture, Operands, Use, merge_layers
from cktune.torch.copying import plain_copy
from cktune.torch.examples import inference
from cktune.torch.ops import Kernel, arch_of, backend_of, load_kernel
from cktune.torch.optimized import Replacements, Report, Row
from cktune.torch.problems import arranged

M = TypeVar("M", bound=nn.Module)

_USUAL_ARCH = "gfx942"  # where the model is on no AMD GPU


def optimize(
    model: M,
    example_inputs: object,
    *,
    force: bool = False,
    arch: str | None = None,
    backend: str | None = None,
    trials: int | None = None,
    stock: int | Literal["all"] | None = None,
    budget: str | float | None = None,
    db: str | PathLike[str] | None = None,
    server: str | None = None,
    family: str | None = None,
    pins: Pins | None = None,
    max_error: float | None = None,
    pick: int | None = None,
    sampler: str | None = None,
    study: str | None = None,
    flags: Sequence[str] = (),
    verbose: bool = True,
) -> M:
    """A model with the parameters and buffers of `model`, whose layers run tuned CK kernels.

    A layer is replaced if its kernel matches PyTorch and is measurably faster. `force` skips the
    race, and never the check. Other shapes, and calls that need gradients, go to PyTorch. The other
    keywords are the options of `cktune tune`. `verbose` prints the progress, and then the report.
    """
    _check_counts(trials=trials, stock=None if stock == "all" else stock, pick=pick)
    backend = None if backend == "auto" else backend
    if backend not in (None, *BACKEND_NAMES):
        raise unknown("back end", str(backend), BACKEND_NAMES)
    if server and study:
        raise InputError("a server keeps its own studies; leave out `study` or `server`")
    request = Request(
        workload=Workload(()),
        family=family,
        pins=pins or {},
        backend=backend,
        trials=trials,
        budget_seconds=None if budget is None else read_budget(str(budget)),
        stock=stock,
        max_error=max_error,
        flags=tuple(flags),
        pick=pick,
        sampler=sampler,
    )
    job = _Job(Capture(model, example_inputs), request, arch, is_local=not server)
    job.tune(None if db is None else fspath(db), study, server, verbose)
    job.check(force)
    if not force:
        job.race_model()
    replacements = job.replacements()
    if verbose:
        print(replacements.report, file=sys.stderr)
    return cast(M, replacements.applied_to(model, job.code, job.device))


def _check_counts(**counts: object) -> None:
    for name, count in counts.items():
        least = int(name == "pick")
        if count is not None and not (type(count) is int and least <= count <= MOST_TRIALS):
            raise InputError(f"{name} is a count from {least} to {MOST_TRIALS}, not {count!r}")


class _Job:
    """Each step takes some calls out of the running, and gives their rows a reason."""

    def __init__(
        self, capture: Capture, request: Request, arch: str | None, is_local: bool
    ) -> None:
        devices = [use.device for use in capture.uses] or [torch.device("cpu")]
        self.device = max(devices, key=lambda device: device.type != "cpu")
        self._capture, self._backend = capture, backend_of(self.device)
        own = arch_of(self.device)
        self._target = find_target(arch or own or _USUAL_ARCH)
        if own not in (None, self._target.name):
            raise InputError(f"the model is on a {own}, which cannot run code for {arch}")
        if is_local and request.backend not in (None, self._backend):
            raise InputError(
                f"the model is on {self.device}, where kernels run on the {self._backend} back end "
                f"and not on {request.backend}"
            )
        if is_local and self._backend is not Backend.CUDA:  # to name cuda is to rank by its times
            request = replace(request, backend=self._backend.value)
        self._request = replace(request, target=self._target)
        self._rows = {use: Row(use.name, "-", n, False) for use, n in capture.uses.items()}
        self._kernels: dict[Call | None, Kernel] = {}
        self.code: dict[str, bytes] = {}

    def _note(self, use: Use, **fields: object) -> None:
        self._rows[use] = replace(self._rows[use], **fields)  # type: ignore[arg-type]

    def _in_the_running(self) -> list[Use]:
        return [use for use, row in self._rows.items() if not row.reason]

    def tune(self, db: str | None, study: str | None, server: str | None, verbose: bool) -> None:
        from cktune.torch import tuning  # with Optuna and the store, which `load` does without

        problems: dict[Use, Problem] = {}
        mistakes: list[CktuneError] = []
        for use in self._rows:
            try:
                self._note(use, problem=str(problem := use.problem()))
                if use.obstacle or use.device != self.device:
                    raise InputError(use.obstacle or f"it is on {use.device}, not {self.device}")
            except InputError as error:
                self._note(use, reason=str(error))
                continue
            try:
                problems[use] = tuning.tunable(problem, self._request)
            except CktuneError as error:
                self._note(use, reason=" ".join(str(error).split()))
                mistakes += [error] * isinstance(error, InputError)
        if mistakes and not problems:  # such as a misspelt pin, and not a pin of one op alone
            raise mistakes[0]
        if not problems:
            return
        layers = [
            Layer(problem, self._rows[use].calls, line, (use.name,))
            for line, (use, problem) in enumerate(problems.items(), 1)
        ]
        request = replace(self._request, workload=Workload(merge_layers(layers)))
        where = tuning.Where(db, study, server, verbose)
        winners, self.code = tuning.tune(request, self._backend, where)
        for use, problem in problems.items():
            if isinstance(winner := winners[problem], str):
                self._note(use, reason=" ".join(winner.split()) or "it was not tuned")
                continue
            assert use.call
            named = {TENSORS[x.tensor] for step in winner.steps for x in step.addresses}
            workspace = problem.workspace_bytes if "workspace" in named else 0
            own, split = arranged(use.call), winner.instance.split
            copies = (
                None if own.input == use.call.input else own.input,
                None if own.weight == use.call.weight else own.weight,
            )
            line = instance_line(winner.instance)
            self._note(use, problem=str(problem), instance=line, copies=any(copies))
            self._kernels[use.call] = Kernel(
                use.call, problem.epilogue, winner.steps, workspace, split, copies
            )

    def check(self, force: bool) -> None:
        """Each kernel meets the tensors of its first call, as the model runs once more."""
        from cktune.torch.checking import mismatch, race_kernel

        def judge(kernel: Kernel, operands: Operands) -> Mapping[str, object]:
            try:
                name = load_kernel(kernel, self.code, self._target.name, self.device)
                reason = mismatch(kernel, name, operands)
            except SetupError as error:
                reason = str(error)
            if reason or force:
                return {"reason": reason or ""}
            race, pace = race_kernel(kernel, name, operands)
            if not race.is_won:
                reason = "PyTorch is faster" if race.is_lost else "PyTorch is as fast"
            elif pace.is_lost:
                reason = f"its launch takes the host {pace.ours_us:.0f} us, so PyTorch is faster"
            return {"reason": reason or "", "ours_us": race.ours_us, "pytorch_us": race.theirs_us}

        def observer(use: Use, operands: Operands) -> None:
            if use in uses and use.call not in verdicts:
                verdicts[use.call] = judge(self._kernels[use.call], operands)

        uses, verdicts = set(self._in_the_running()), dict[Call | None, Mapping[str, object]]()
        if uses:
            self._capture.observe(observer)
        for use in uses:
            self._note(use, **verdicts.get(use.call, {"reason": "the next run did not call it"}))

    def race_model(self) -> None:
        """Where the host is what limits a model, faster kernels may still make a slower model."""
        from cktune.torch.checking import race

        if not (uses := self._in_the_running()):
            return
        model = self._capture.model
        ours = self.replacements().applied_to(model, self.code, self.device, own_buffers=True)
        theirs = plain_copy(model, own_buffers=True)
        with inference():
            args, kwargs = self._capture.example.fresh()
            runs = lambda: ours(*args, **kwargs), lambda: theirs(*args, **kwargs)
            result = race(runs, self.device)
        for use in uses if result.ours_us > result.theirs_us else ():
            times = f"{result.ours_us:.0f} us, against {result.theirs_us:.0f} us"
            self._note(use, reason=f"with the winners, the whole model takes {times}")

    def replacements(self) -> Replacements:
        uses = self._in_the_running()
        places = {call: i for i, call in enumerate(dict.fromkeys(use.call for use in uses))}
        sites: dict[str, list[int]] = {}
        for use in uses:
            sites.setdefault(use.name, []).append(places[use.call])
        rows = tuple(replace(row, replaced=not row.reason) for row in self._rows.values())
        name = "the CPU" if self.device.type == "cpu" else torch.cuda.get_device_name(self.device)
        report = Report(rows, self._target.name, self._backend, name)
        kernels = tuple(self._kernels[call] for call in places)
        return Replacements(report, self._capture.traced if uses else {}, kernels, sites)
