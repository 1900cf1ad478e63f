"""Other searches on a table, for `replay.py`. Each returns the distinct points that it tried."""

import json
import random
import warnings
from functools import partial
from math import dist
from tempfile import NamedTemporaryFile

import kernel_tuner
import numpy as np
import optuna
from constraint import FunctionConstraint

Point = tuple[int, ...]
Table = dict[Point, float | None]
STRATEGIES = (
    *("bayes_opt", "genetic_algorithm", "dual_annealing", "diff_evo", "greedy_ils"),
    *("simulated_annealing", "pso", "hybrid_vndx", "adaptive_tabu_greywolf"),
)


def _domains(table: Table) -> dict[str, list[int]]:
    return {f"p{i}": sorted(set(column)) for i, column in enumerate(zip(*table, strict=True))}


def at_random(table: Table, trials: int, seed: int) -> list[Point]:
    return random.Random(seed).sample(sorted(table), trials)


def plain_tpe(table: Table, trials: int, seed: int) -> list[Point]:
    """For a point that is not in the table, or was tried before, it gets the nearest new one."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    domains, tried = _domains(table), []
    left = {tuple(map(list.index, domains.values(), point)): point for point in table}
    for _ in range(trials):
        trial = study.ask()
        asked = [trial.suggest_int(name, 0, len(own) - 1) for name, own in domains.items()]
        tried.append(left.pop(min(left, key=partial(dist, asked))))
        study.tell(trial, table[tried[-1]] or np.inf)
    return tried


def by_kernel_tuner(strategy: str, table: Table, trials: int, seed: int) -> list[Point]:
    """Some strategies count a repeated point against their budget, so those get a larger one."""
    for factor in (1, 2, 4):
        if len(tried := _simulate(strategy, table, factor * trials, seed)) >= trials:
            break
    return tried


def _simulate(strategy: str, table: Table, trials: int, seed: int) -> list[Point]:
    """In its simulation mode, with its default settings. It knows which points are legal."""
    random.seed(seed)
    np.random.seed(seed)
    domains = _domains(table)
    costs = dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0)
    cache = {
        ",".join(map(str, point)): dict(zip(domains, point, strict=True))
        | costs
        | {"time": ms or "RuntimeFailedConfig"}
        for point, ms in table.items()
    }
    head = {"device_name": "table", "kernel_name": "table", "problem_size": 1, "objective": "time"}
    head |= {"tune_params_keys": list(domains), "tune_params": domains}
    with NamedTemporaryFile("w", suffix=".json") as file, warnings.catch_warnings(action="ignore"):
        print(json.dumps(head | {"cache": cache}), file=file, flush=True)
        results, _ = kernel_tuner.tune_kernel(
            *("table", "__global__ void table() {}", 1, [], domains),
            restrictions=[FunctionConstraint(lambda *point: point in table)],
            strategy=strategy,
            strategy_options={"max_fevals": trials},
            cache=file.name,
            simulation_mode=True,
            quiet=True,
        )
    return list(dict.fromkeys(tuple(result[name] for name in domains) for result in results))


SEARCHES = {
    "random choice": at_random,
    "plain TPE": plain_tpe,
    **{f"Kernel Tuner, {name}": partial(by_kernel_tuner, name) for name in STRATEGIES},
}
