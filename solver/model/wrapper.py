"""A consumer is a program that builds CK's instances itself, through a wrapper of a device op."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Kind, Rule


@dataclass(frozen=True, eq=False, kw_only=True)
class Wrapper:
    """Which instances of `family` a consumer can build, and how the consumer builds them."""

    consumer: str  # as a sentence names it
    family: Family
    rules: tuple[Rule, ...] = field(repr=False)  # besides the family's
    waived: frozenset[str] = frozenset()  # the family's advice that `rules` contradict
    # In place of `Instance.fitted`: what the consumer builds from these parameters for a problem.
    fitted: Callable[[Instance, Problem], Instance]

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        return *self.rules, *(rule for rule in self.family.rules if rule.name not in self.waived)

    def builds(self, instance: Instance, target: Target, problem: Problem) -> bool:
        """Whether the consumer can build this very instance for the problem."""
        is_own = instance.family is self.family and not obstacle(self, instance, target)
        return is_own and self.fitted(instance, problem) == instance


@lru_cache(maxsize=2**14)
def obstacle(wrapper: Wrapper, instance: Instance, target: Target) -> str:
    """Why the wrapper cannot express an instance of its family, or nothing."""
    values = {**instance.params, "signature": instance.signature, "target": target}
    rules = (rule for rule in wrapper.rules if rule.kind is not Kind.PROBLEM)
    return next((complaint for rule in rules if (complaint := rule.complaint(values))), "")
