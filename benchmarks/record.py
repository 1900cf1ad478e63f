"""What a sweep has run so far, so that it can stop, and go on later or on another machine."""

import json
from pathlib import Path

from cktune.codegen import instance_line
from cktune.hip.results import Measurement, Outcome
from cktune.solver import Instance, Target
from cktune.solver.engine.small_shapes import probes


def _key(target: Target, instance: Instance) -> str:
    return " | ".join([target.name, instance_line(instance), *map(str, probes(instance, target))])


class Record:
    """JSON Lines. A result holds for one instance on one target and one set of problems."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        lines = file.read_text().splitlines() if file and file.exists() else []
        self._runs = {run["case"]: run for run in map(json.loads, lines)}

    def find(self, target: Target, instance: Instance) -> tuple[str, Measurement] | None:
        """The back end, and what came of it there."""
        run = self._runs.get(_key(target, instance))
        return run and (run["backend"], Measurement(instance, Outcome(run["outcome"]), run["why"]))

    def add(self, target: Target, backend: str, result: Measurement) -> None:
        run = {"backend": backend, "outcome": result.outcome, "why": result.message}
        if self._file:
            with self._file.open("a") as file:
                print(json.dumps({**run, "case": _key(target, result.instance)}), file=file)
