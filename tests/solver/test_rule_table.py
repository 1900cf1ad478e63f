"""Each legality rule against its row in rules.toml: a small change that breaks that rule alone."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from cktune.codegen import read_instance
from cktune.solver import read_problem
from cktune.solver.model.rules import Kind
from cktune.solver.ops import FAMILIES
from samples import broken

TABLE = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
ROWS = [(base, rule) for base in TABLE for rule in TABLE[base]["breaks"]]


def legality_rules(family):
    """By name. A rule in several parts is stated by its first part."""
    return {rule.name: rule for rule in reversed(family.rules) if rule.kind is not Kind.ADVICE}


def rules_of(base):
    return legality_rules(read_instance(TABLE[base]["instance"]).family)


def value_of(text):
    if text.startswith("S<"):
        return tuple(map(int, text[2:-1].split(",")))
    return int(text) if text.isdigit() else text


def changed(base, change=""):
    """The instance, the problem and the target of a base, after a row's change."""
    op, dtype, *words = TABLE[base]["problem"].split()
    problem = {"dtype": dtype} | dict(word.split("=") for word in words)
    own, signature = {"arch": TABLE[base]["arch"]}, {}
    for word in change.split():
        name, value = word.split("=")
        owner, _, name = name.rpartition(".")
        {"": own, "problem": problem, "signature": signature}[owner][name] = value
    text = " ".join([op, problem.pop("dtype"), *map("=".join, problem.items())])
    instance, arch = read_instance(TABLE[base]["instance"]), own.pop("arch")
    assert own.keys() <= instance.params.keys()
    instance = instance.with_params(**{name: value_of(value) for name, value in own.items()})
    fitting = instance.family.signature(read_problem(text))
    return replace(instance, signature=replace(fitting, **signature)), text, arch


@pytest.mark.parametrize("base", TABLE)
def test_a_base_is_legal(base):
    assert not broken(*changed(base))


@pytest.mark.parametrize(("base", "rule"), ROWS)
def test_a_change_breaks_just_its_rule(base, rule):
    row = TABLE[base]["breaks"][rule]
    instance, problem, arch = changed(base, row["change"])
    reads_problem = rules_of(base)[rule].kind is Kind.PROBLEM
    assert broken(instance, problem if reads_problem else None, arch) == {rule: row["message"]}


def test_every_rule_has_a_row():
    """Families that give one name to different rules need a row for each statement."""
    rules = {(r.name, r.statement) for each in FAMILIES for r in legality_rules(each).values()}
    assert rules == {(name, rules_of(base)[name].statement) for base, name in ROWS}
