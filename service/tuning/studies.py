"""Keeping a job's trials in an Optuna storage, for Optuna's plots and its dashboard.

Times compare only within one problem and one environment, so each such pair has its own study.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from cktune.codegen import instance_line
from cktune.hip.cache import digest
from cktune.hip.results import Environment, Measurement
from cktune.service.search.parameters import distributions, point_of
from cktune.service.store.database import DatabaseError
from cktune.service.store.study_storage import StudyStorage
from cktune.service.tuning.history import ProblemHistory

log = logging.getLogger(__name__)

MOST_STUDIES = 32  # of a workload's layers, the heaviest
_LONGEST_PROBLEM = 300  # in a study's name, of which Optuna stores 512 characters

AddTrial = Callable[[ProblemHistory, Measurement], None]


@contextmanager
def keeping_studies(
    storage: StudyStorage | None, layers: Sequence[ProblemHistory], environment: Environment
) -> Iterator[AddTrial]:
    """Each study first gets the stored results that it lacks. Optuna takes several statements for
    each parameter of a trial, so a thread writes while the job goes on."""
    if storage is None:
        yield lambda *_: None
        return
    if layers[MOST_STUDIES:]:
        log.warning("Only the %d heaviest layers get a study.", MOST_STUDIES)
    writer, kept = _Writer(storage, environment), set(layers[:MOST_STUDIES])
    with ThreadPoolExecutor(1) as thread:
        tasks = [
            thread.submit(writer.write, layer, list(layer.results.values()))
            for layer in layers[:MOST_STUDIES]
        ]

        def add(layer: ProblemHistory, result: Measurement) -> None:
            if layer in kept:
                tasks.append(thread.submit(writer.write, layer, [result]))

        yield add
    for task in tasks:
        task.result()


class _Writer:
    def __init__(self, storage: StudyStorage, environment: Environment) -> None:
        self._storage, self._environment = storage, environment
        self._studies: dict[ProblemHistory, optuna.Study] = {}
        self._has_failed = False

    def write(self, layer: ProblemHistory, results: list[Measurement]) -> None:
        """A storage that fails ends no job, since the store has every result."""
        if self._has_failed:
            return
        try:
            with self._storage.naming_errors():
                if layer not in self._studies:
                    study = self._studies[layer] = self._open(layer)
                    attributes = (each.user_attrs for each in study.get_trials(deepcopy=False))
                    known = {(each.get("instance"), each.get("outcome")) for each in attributes}
                    results = [
                        x for x in results if (instance_line(x.instance), x.outcome) not in known
                    ]
                self._studies[layer].add_trials(_trial(layer, each) for each in results)
        except DatabaseError as error:
            self._has_failed = True
            log.warning("The study is left incomplete until the next job: %s", error)

    def _open(self, layer: ProblemHistory) -> optuna.Study:
        where, problem = self._environment, str(layer.problem)
        # Optuna refuses a study's name for other choices than it first had, as of a new family.
        shared = distributions(layer.problem.op).items()
        kinds = sorted((k, getattr(x, "choices", None), getattr(x, "log", None)) for k, x in shared)
        key = digest([], problem, repr(where), repr(layer.space.chip), repr(kinds))[:8]
        is_timed = where.method != "untimed"
        how = f"timed on {where.device}" if is_timed else "estimated"
        name = f"{problem[:_LONGEST_PROBLEM]}, for {where.arch}, {how} ({key})"
        study = optuna.create_study(
            storage=self._storage.optuna, study_name=name, direction="minimize", load_if_exists=True
        )
        study.set_user_attr("problem", problem)
        study.set_user_attr("environment", asdict(where))
        study.set_user_attr("value", f"ms on {where.device}" if is_timed else "the cost estimate")
        return study


def _trial(layer: ProblemHistory, result: Measurement) -> FrozenTrial:
    instance, point = result.instance, point_of(result.instance)
    attributes = {"instance": instance_line(instance), "outcome": result.outcome.value}
    details = {"stock": instance in layer.stock, "error": result.error, "message": result.message}
    return create_trial(
        state=TrialState.COMPLETE if result.ok else TrialState.FAIL,
        value=layer.score(result) if result.ok else None,
        params={name: each.value for name, each in point.items()},
        distributions={name: each.distribution for name, each in point.items()},
        user_attrs=attributes | details,
    )
