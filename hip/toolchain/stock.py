"""The stock instances: those of CK's own instance library, and the candidates of AITER's tuners."""

import logging
from functools import cache, lru_cache
from pathlib import Path

from cktune.codegen import read_instances
from cktune.codegen.aiter.tables import Table, read_table
from cktune.hip.results import SetupError
from cktune.hip.settings import load_settings
from cktune.hip.toolchain.download import AITER, CK
from cktune.solver import Family, InputError, Instance, Problem, Space
from cktune.solver.consumers.aiter import Module, module_for
from cktune.solver.engine.checking import is_legal
from cktune.solver.model.wrapper import Wrapper

log = logging.getLogger(__name__)


def stock_instances(ck: Path, family: Family, problem: Problem) -> list[Instance]:
    """The rows of CK's table for the problem and of AITER's, with the problem's specialisations.
    Not all of them will support the problem."""
    if not family.is_meant_for(problem):
        return []
    table = problem.signature.stock_table
    rows = (each for each in _rows(ck, family) if each.signature.stock_table == table)
    # ckProfiler tries each with several splits of K.
    k_batch = family.by_name.get("KBatch")
    splits = [{"KBatch": n} for n in k_batch.usual] if k_batch else [{}]
    # Some rows differ only in the transposes, which a problem with its channels last does not run.
    is_transposed = problem.layout.startswith("NGC")
    unused = [] if is_transposed else [name for name in family.by_name if "MaxTranspose" in name]
    fitting = dict.fromkeys(each.with_params(**dict.fromkeys(unused, 1)) for each in rows)
    own = (each.with_params(**split) for each in fitting for split in splits)
    return list(dict.fromkeys(x.fitted(problem) for x in (*own, *_aiters(family, problem))))


def _aiters(family: Family, problem: Problem) -> list[Instance]:
    try:
        module = module_for(problem)
    except InputError:
        return []
    is_own = module.family is family and set_up_aiter()
    return [module.fitted(x, problem) for x in consumer_stock(module)] if is_own else []


def set_up_aiter() -> bool:
    """False if the tables cannot be had. A machine with no network can tune without them."""
    settings = load_settings()
    return bool(settings.aiter) or _try_download(settings.cache)


@cache
def _try_download(folder: Path) -> bool:
    try:
        AITER.install(folder)
    except SetupError as error:
        log.warning("The stock instances lack AITER's candidates: %s", error)
        return False
    return True


def consumer_stock(wrapper: Wrapper) -> list[Instance]:
    """The instances that a consumer has already."""
    assert isinstance(wrapper, Module)
    return aiter_table(wrapper).instances


def aiter_table(module: Module) -> Table:
    """From the user's AITER, or else from the pinned one, which this downloads if need be."""
    settings = load_settings()
    if settings.aiter and not (settings.aiter / "csrc").is_dir():
        raise SetupError(f"CKTUNE_AITER is {settings.aiter}, which has no folder csrc")
    csrc = settings.aiter / "csrc" if settings.aiter else AITER.install(settings.cache)
    return read_table(csrc, module)


def supporting(space: Space) -> list[Instance]:
    """The stock instances that support the space's problem and have its pins, the best first. This
    downloads CK if need be."""
    settings, problem = load_settings(), space.problem
    if space.wrapper:
        found = [space.fitted(each) for each in consumer_stock(space.wrapper)]
    else:
        ck = settings.ck or CK.install(settings.cache)
        if not (ck / "library").is_dir():
            raise SetupError(f"CKTUNE_CK is {ck}, which has no folder library")
        found = [x for family in space.asked_families for x in stock_instances(ck, family, problem)]
    wanted = (
        x
        for x in dict.fromkeys(found)
        if space.honours_pins(x) and space.allows_split(x.rounded_shares)
    )
    return sorted((x for x in wanted if is_legal(x, space.target, problem)), key=space.cost)


def installed_rows(family: Family) -> tuple[Instance, ...] | None:
    """Every row of the family's tables. None if CK is not set up: this downloads nothing."""
    settings = load_settings()
    ck = settings.ck or CK.folder(settings.cache)
    return _rows(ck, family) if (ck / "library").is_dir() else None


@lru_cache(maxsize=32)
def _rows(ck: Path, family: Family) -> tuple[Instance, ...]:
    files = sorted(file for pattern in family.stock for file in ck.glob(pattern))
    entries = (entry for file in files for entry in read_instances(file.read_text("utf-8")))
    rows = (each for entry in entries for each in entry.instances if each.family is family)
    return tuple(each for each in rows if family.is_shipped(each.params))
