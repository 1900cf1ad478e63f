"""Answering from the store: the problem's own winner, a near shape's, or the model's best."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import itemgetter
from typing import Any

from cktune.codegen import instance_line
from cktune.codegen.flags import user_flags
from cktune.hip.results import Backend, Environment, Measurement
from cktune.hip.toolchain.find import PINNED_CK
from cktune.service.answer import Answer, nearest_json, predicted_json
from cktune.service.ranking import choose, is_accurate, score
from cktune.service.replies import Difference
from cktune.service.schemas import Asker
from cktune.service.store.corrections import correction
from cktune.service.store.store import Store
from cktune.solver import InputError, Instance, Problem, Target, find_target
from cktune.solver.consumers import find_wrapper
from cktune.solver.engine.checking import is_legal
from cktune.solver.hardware.targets import named_target, product_of
from cktune.solver.model.accuracy import DEFAULT_MAX_ERROR, checked_max_error

_NEAR = 4.0  # the furthest that a shape can be and still say more than the estimate
# So many of the nearest shapes are read whether or not their stored winners fit, since another of
# their results may be the one that is served.
_ALWAYS_READ = 8

# The compiler in use for each target and back end. An asker that names none is taken to have it.
Compilers = Mapping[tuple[str, str], str]


@dataclass(frozen=True)
class Setup:
    """What the asker has, and asks for. A `None` is unknown."""

    target: Target
    compute_units: int | None = None
    compiler: str | None = None  # a part of the compiler's version text
    ck: str = PINNED_CK
    backend: str | None = None
    max_error: float = DEFAULT_MAX_ERROR
    consumer: str | None = None

    @classmethod
    def of(cls, asker: Asker) -> "Setup":
        target, units = find_target(asker.arch), asker.compute_units
        if units:
            target = product_of(target, target.product or "", units)
        elif target.product:
            units = target.chip.compute_units
        max_error = checked_max_error(asker.max_error)
        ck = asker.ck or PINNED_CK
        return cls(target, units, asker.compiler, ck, asker.backend, max_error, asker.consumer)

    def admits(self, environment: Environment) -> bool:
        return Backend(environment.backend).serves(self.backend)

    def heeds_times(self, answer: Answer) -> bool:
        """An NVIDIA time counts only for an asker that names its back end."""
        backend = answer.environment.backend
        return backend == Backend.ROCM or (backend == self.backend and bool(answer.best.time_ms))

    def differences(self, environment: Environment) -> tuple[Difference, ...]:
        is_amd, asked = environment.backend == Backend.ROCM, self.target.product
        named = named_target(environment.device) if asked else None
        has_other_units = self.compute_units not in (None, environment.compute_units)
        differs: dict[Difference, bool] = {
            "compute_units": is_amd and has_other_units,
            "device": is_amd and not has_other_units and bool(named and named.product != asked),
            "ck": self.ck != environment.ck,
            "compiler": (self.compiler or "") not in environment.compiler,
        }
        return tuple(name for name, is_other in differs.items() if is_other)

    def preference(self, answer: Answer) -> tuple[bool, ...]:
        """The asker's setup; then no flags of a user's, a current verdict, and CK's options."""
        differs = self.differences(answer.environment)
        own = user_flags(flags := shlex.split(answer.environment.flags))
        others = (name in differs for name in ("compute_units", "device", "ck", "compiler"))
        return *others, bool(own), answer.is_expired, own == flags


def faulty_instances(store: Store, problem: Problem, target: Target) -> frozenset[Instance]:
    return frozenset(fault.measurement.instance for fault in store.faults(problem, target.name))


def stored_answers(
    store: Store, problem: Problem, setup: Setup, winners: Sequence[Answer], faulty: Set[Instance]
) -> Iterator[Answer]:
    """One answer for each environment that has a usable instance, the best first. `winners` come
    newest first, which decides a tie."""

    def is_usable(result: Measurement) -> bool:
        if wrapper and not wrapper.builds(result.instance, setup.target, problem):
            return False
        return result.ok and result.instance not in faulty and is_accurate(result, setup.max_error)

    def usable_results(winner: Answer) -> list[Measurement]:
        return list(filter(is_usable, store.latest(problem, winner.environment).values()))

    wrapper = find_wrapper(setup.consumer, problem)
    key = partial(score, problem=problem, target=setup.target)
    admitted = [winner for winner in winners if setup.admits(winner.environment)]
    for winner in sorted(filter(setup.heeds_times, admitted), key=setup.preference):
        if winner.stock and not is_usable(winner.stock):
            winner = replace(winner, stock=None)
        if is_usable(winner.best) and setup.max_error <= DEFAULT_MAX_ERROR:
            yield winner
        elif results := usable_results(winner):
            best = choose(results, [winner.stock, winner.best], key)
            # Any other instance was not timed beside CK's, so no gain is known.
            yield winner if best == winner.best else replace(winner, best=best, stock=None)
    untimed = [
        _by_estimate(winner, results, key)
        for winner in admitted
        if not setup.heeds_times(winner) and (results := usable_results(winner))
    ]
    backends = list(map(str, Backend))
    yield from sorted(
        untimed,
        key=lambda a: (*setup.preference(a), key(a.best), backends.index(a.environment.backend)),
    )


def _by_estimate(
    winner: Answer, results: list[Measurement], key: Callable[[Measurement], float]
) -> Answer:
    """The winner's environment with any times left out, and ranked again for the asker's GPU."""
    untimed = {each.instance: replace(each, samples_ms=()) for each in results}
    stock = untimed.get(winner.stock.instance) if winner.stock else None
    incumbent = None if winner.best.time_ms else untimed.get(winner.best.instance)
    return replace(winner, best=choose([*untimed.values()], [stock, incumbent], key), stock=stock)


def _answers(store: Store, problem: Problem, setup: Setup) -> Iterator[Answer]:
    winners = store.winners(problem, setup.target.name)
    faulty = faulty_instances(store, problem, setup.target) if winners else frozenset()
    return stored_answers(store, problem, setup, winners, faulty)


def exact_answer(store: Store, problem: Problem, setup: Setup) -> Answer | None:
    return next(_answers(store, problem, setup), None)


def near_winners(store: Store, problem: Problem, setup: Setup) -> Iterator[tuple[Answer, Instance]]:
    """The winners of near shapes, nearest first, each as a legal instance for `problem` that has
    not failed on `problem`."""

    faulty, (m, n, k, gemms) = faulty_instances(store, problem, setup.target), problem.log_lengths
    wrapper = find_wrapper(setup.consumer, problem)

    def distance(other: Problem) -> float:
        # The best tile depends most on N, and little on M or K once they are large.
        a, b, c, d = other.log_lengths
        return abs(m - a) / 2 + 4 * abs(n - b) + abs(k - c) + abs(gemms - d) / 2

    @cache
    def fitted(instance: Instance) -> Instance | None:
        if instance.family.op != problem.op or (wrapper and wrapper.family is not instance.family):
            return None
        instance = wrapper.fitted(instance, problem) if wrapper else instance.fitted(problem)
        is_usable = instance not in faulty and is_legal(instance, setup.target, problem)
        return instance if is_usable else None

    backends = [each.value for each in Backend if each.serves(setup.backend)]
    relatives = store.relatives(problem, setup.target.name, backends)
    near = [(far, *each) for each in relatives.items() if (far := distance(each[0])) <= _NEAR]
    for rank, (_, other, instances) in enumerate(sorted(near, key=itemgetter(0))):
        if rank < _ALWAYS_READ or any(map(fitted, instances)):
            with suppress(InputError):  # the consumer may not run the other problem
                for answer in _answers(store, other, setup):
                    if instance := fitted(answer.best.instance):
                        yield answer, instance
                        break


def exact_json(answer: Answer, setup: Setup, compilers: Compilers) -> dict[str, Any]:
    return _marked(answer, setup, compilers).to_json() | {"match": "exact"}


def _marked(answer: Answer, setup: Setup, compilers: Compilers) -> Answer:
    environment = answer.environment
    compiler = setup.compiler or compilers.get((environment.arch, environment.backend))
    return replace(answer, differs=replace(setup, compiler=compiler).differences(environment))


def stored_json(
    store: Store, problem: Problem, setup: Setup, compilers: Compilers
) -> dict[str, Any] | None:
    """An exact or a nearest match."""
    if exact := exact_answer(store, problem, setup):
        own = None if exact.has_amd_time else correction(store, problem, setup.target)
        return exact_json(exact.estimated(setup.target, own), setup, compilers)
    for answer, instance in near_winners(store, problem, setup):
        found = nearest_json(instance, problem, setup.target, _marked(answer, setup, compilers))
        return corrected(store, problem, setup, found)
    return None


def corrected(
    store: Store, problem: Problem, setup: Setup, guess: dict[str, Any]
) -> dict[str, Any]:
    return guess | {"best": correction(store, problem, setup.target).applied(guess["best"])}


def prediction_key(
    store: Store, problem: Problem, setup: Setup
) -> tuple[Problem, Target, float, frozenset[str], str | None]:
    """The arguments of `predicted_json`, in a form that can go to another process."""
    faulty = faulty_instances(store, problem, setup.target)
    lines = frozenset(map(instance_line, faulty))
    return problem, setup.target, setup.max_error, lines, setup.consumer


def best_json(store: Store, problem: Problem, setup: Setup) -> dict[str, Any]:
    """What `GET /v1/best` says. Only an exact match has been run on this problem."""
    return stored_json(store, problem, setup, store.compilers()) or corrected(
        store, problem, setup, predicted_json(*prediction_key(store, problem, setup))
    )
