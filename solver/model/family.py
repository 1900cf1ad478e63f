"""A family is one of CK's device ops, as data: its parameters and its rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter

from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.model.estimate import Estimate, estimate
from cktune.solver.model.parameter import Parameter, Value, Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Rule
from cktune.solver.model.signature import Signature
from cktune.solver.model.work import Work

_TABLE_TYPES = {"fp16": "F16", "bf16": "BF16", "fp32": "F32", "int8": "int8_t"}
_TABLE_TYPES |= {"fp8": "F8", "bf8": "BF8"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    """`tile`, `mode` and `parts` share out the parameters, and are solved in that order. Given the
    tile and the mode, the parts are independent: no rule reads two parts.

    The template's arguments are `fixed`, then the tuning arguments, then `optional`. The signature
    fills each argument that is no parameter."""

    name: str
    op: str
    device_op: str
    namespace: str = "ck::tensor_operation::device"
    introduction: str  # to its reference page
    header: str  # where CK defines the device op
    library: str = "ck"  # the namespace of the types and layouts that it takes
    # Where CK has only its pieces, the files in codegen that join them.
    definition: tuple[str, ...] = ()
    # Further template arguments, for a build that runs with these values alone.
    harness_arguments: Callable[[Values], tuple[str, ...]] = lambda _: ()
    truncates: bool = False  # a bf16 output, where the others round it
    rounds_shares: bool = True  # of a split K, each to the output's type; or else adds them in fp32
    # Whether a vector can start at an odd address although the problem's tensors are packed.
    is_unaligned: Callable[[Values, Problem], bool] = lambda *_: False
    bears_inlining: bool = True  # whether CK's inlining options leave its compile time bounded
    stock: tuple[str, ...]  # patterns for the files of CK's tree that list its shipped instances
    # Where those files leave a parameter open, whether the library builds these values.
    is_shipped: Callable[[Values], bool] = lambda _: True
    fixed: tuple[str, ...]
    optional: tuple[str, ...] = ()
    # The argument that an omitted compute type of A equals. B's then follows A's.
    compute_default: str = ""
    parameters: tuple[Parameter, ...]  # in CK's order
    tile: tuple[str, ...]
    mode: tuple[str, ...] = ()
    parts: tuple[tuple[str, ...], ...]
    summary: tuple[str, ...]  # the parameters that a table has room for
    rules: tuple[Rule, ...] = field(repr=False)
    is_fallback: bool = False  # proposed only by name, or where no other family serves
    # Whether the family is proposed for a problem, and its stock instances tried, unless named.
    is_meant_for: Callable[[Problem], bool] = lambda _: True
    short_form: Signature  # what `DeviceOp: arguments` means
    # The signature for a problem, with all the padding that the op has.
    signature: Callable[[Problem], Signature] = attrgetter("signature")
    # The padding that a problem needs. By default, an instance keeps its signature's.
    least_padding: Callable[[Values, Problem], str] | None = None
    # The parameters that must change for an instance to have another signature.
    refit: Callable[[Values, Signature], Values] = lambda *_: {}
    # The piece of the GEMM that a block computes in one step.
    tile_lengths: Callable[[Values], Mnk]
    # How many steps the loop over K has under way. The values include the facts.
    stages: Callable[[Values], int]
    # What one block does. A missing mode or part counts as ideal.
    work: Callable[[Values, Problem, Chip], Work]
    # The thread that computes the output at a row and a column of the tile.
    thread_at: Callable[[Values, Target, int, int], int]
    # What a problem must offer: each a length's name, and what it must be a multiple of.
    multiples: Callable[["Instance"], Iterable[tuple[str, int]]]

    @cached_property
    def by_name(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.parameters}

    @cached_property
    def tuning(self) -> tuple[str, ...]:
        """The arguments between the fixed and the optional ones."""
        others = {*self.fixed, *self.optional}
        return tuple(p.name for p in self.parameters if not p.is_runtime and p.name not in others)

    def __repr__(self) -> str:
        return f"<Family {self.op} {self.name}>"


@dataclass(frozen=True)
class Instance:
    """One choice of every parameter of a device op, legal or not."""

    family: Family
    signature: Signature
    values: tuple[Value, ...]

    @classmethod
    def of(cls, family: Family, signature: Signature, params: Values) -> "Instance":
        return cls(family, signature, tuple(params[name] for name in family.by_name))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """A job of many layers looks each instance up many times."""
        return hash((self.family, self.signature, self.values))

    @cached_property
    def params(self) -> Values:
        return dict(zip(self.family.by_name, self.values, strict=True))

    @cached_property
    def unusual(self) -> Values:
        """The parameters outside the tuning arguments that do not have their default."""
        return {
            parameter.name: value
            for parameter, value in zip(self.family.parameters, self.values, strict=True)
            if parameter.name not in self.family.tuning and value != parameter.usual[0]
        }

    @property
    def malformed(self) -> dict[str, str]:
        """What is wrong with each parameter whose value could be in no instance."""
        pairs = zip(self.family.parameters, self.values, strict=True)
        return {p.name: message for p, value in pairs if (message := p.malformed(value))}

    @property
    def row_names(self) -> tuple[str, ...]:
        """The arguments after the fixed ones, without the trailing arguments that have CK's
        defaults."""
        optional, stated, signature = self.family.optional, set(self.unusual), self.signature
        a, b = signature.computes
        stated |= {"ComputeTypeA"} if {signature.dtype, signature.output} != {a} else set()
        stated |= {"ComputeTypeB"} if b != a else set()
        usual_names = (signature.synonyms.get(name, name) for name in optional)
        last = max((i + 1 for i, name in enumerate(usual_names) if name in stated), default=0)
        return (*self.family.tuning, *optional[:last])

    @property
    def row(self) -> str:
        """The arguments of `row_names`, to paste into a table of instances."""

        def argument(name: str) -> str:
            if name not in self.params:  # a compute type
                is_b = self.signature.synonyms.get(name, name).endswith("B")
                return _TABLE_TYPES[self.signature.computes[is_b]]
            return self.family.by_name[name].written(self.params[name])

        return ", ".join(map(argument, self.row_names))

    @property
    def runtime(self) -> Values:
        """The parameters that go to MakeArgument."""
        return {p.name: self.params[p.name] for p in self.family.parameters if p.is_runtime}

    @cached_property
    def tile(self) -> Mnk:
        return self.family.tile_lengths(self.params)

    @property
    def split(self) -> int:
        """The number of shares that K is split into."""
        return int(self.params.get("KBatch", 1))

    @property
    def rounded_shares(self) -> int:
        """How many sums are rounded to the output's type before they are added up."""
        return self.split if self.family.rounds_shares else 1

    def work(self, problem: Problem, target: Target, chip: Chip) -> Work:
        facts = {"signature": self.signature, "target": target, "problem": problem}
        return self.family.work({**self.params, **facts}, problem, chip)

    def estimate(self, problem: Problem, target: Target) -> Estimate:
        return estimate(self.work(problem, target, target.chip), problem, target.chip)

    def stages(self, target: Target) -> int:
        return self.family.stages({**self.params, "signature": self.signature, "target": target})

    @property
    def needs(self) -> str:
        """What a problem must offer, in words."""
        multiples = dict.fromkeys(self.family.multiples(self))
        kept = [
            f"{what} % {n} == 0"
            for what, n in multiples
            if n > 1 and not any(w == what and m > n and m % n == 0 for w, m in multiples)
        ]
        return ", ".join(kept) or "nothing"

    def with_params(self, **changes: Value) -> "Instance":
        return Instance.of(self.family, self.signature, {**self.params, **changes})

    def fitted(self, problem: Problem) -> "Instance":
        """The same parameters, with the types and specialisations of `problem`."""
        signature, least_padding = self.family.signature(problem), self.family.least_padding
        if least_padding:
            signature = replace(signature, padding=least_padding(self.params, problem))
        changes = self.family.refit(self.params, signature)
        return replace(self.with_params(**changes) if changes else self, signature=signature)
