"""What CK's kernels have in common: limits, the names of a copy's parameters, and general rules."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import gcd, prod

from cktune.solver.hardware.targets import Chip
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Lengths, Parameter, Values, show
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import (
    Complain,
    Complaint,
    Derived,
    RuleBook,
    Rules,
    always,
    derived,
    rule_set,
)
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES

TWO_GIB = 2**31
LAUNCH_BOUND = 256
VECTOR_LENGTHS = (1, 2, 4, 8, 16)  # that CK's buffer loads and stores are written for
WIDEST_ACCESS = 16  # bytes, in one instruction
CLUSTER_THREADS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
IMPLEMENTATIONS = "ck/tensor_operation/gpu/device/impl/"  # the folder of the device ops
ZERO, ONE = always(0), always(1)
Multiples = Callable[[Instance], Iterable[tuple[str, int]]]  # as in `Family.multiples`
Run = tuple[int, str]  # a length that vectors run along, and its name


@derived("problem")
def lengths(problem: Problem) -> Mnk:
    return problem.gemm


@dataclass(frozen=True)
class Grid:
    """How a problem is shared out among blocks, beyond cutting the output into tiles."""

    gemm: Derived = lengths  # what the blocks of one layer of the grid compute
    parameters: tuple[Parameter, ...] = ()  # those that `gemm` reads
    # For the estimate: a good choice of the parameters, and the memory traffic that they add.
    ideal: Callable[[Values, Problem, Chip], Values] = lambda *_: {}
    other_bytes: Derived = ZERO
    rules: Rules = ()
    introduction: str | None = None


PLAIN_GRID = Grid()


def named(pattern: str) -> cached_property[str]:
    """An attribute that holds one of CK's names, in which {0} stands for the object."""
    return cached_property(pattern.format)


@dataclass(frozen=True)
class Transfer:
    """A block's copy of A (operand 0) or B (1) from global memory, which CK calls a transfer."""

    operand: int

    matrix = property(lambda self: "AB"[self.operand])
    axis = property(lambda self: "MN"[self.operand])
    prefix = property(lambda self: "ab"[self.operand])  # of the names of its rules
    rows = named("{0.axis}PerBlock")
    arrange_order = named("{0.matrix}BlockTransferThreadClusterArrangeOrder")
    access_order = named("{0.matrix}BlockTransferSrcAccessOrder")

    def order_parameters(self, usual: tuple[Lengths, ...]) -> Iterator[Parameter]:
        for name, meaning in (
            (self.arrange_order, "How thread ids run through the cluster"),
            (self.access_order, "The order in which a thread walks its slice"),
        ):
            yield Parameter(name, f"{meaning}, slowest dimension first.", usual, is_order=True)


def contiguous_run(operand: int) -> Derived:
    return derived("problem")(
        lambda p: (p.contiguous[operand], p.signature.contiguous_name(operand))
    )


def alignment(operand: int) -> Derived:
    return derived("problem")(lambda problem: problem.alignment[operand])


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(text.strip() for text in texts if text)


def rounded_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def widest(signature: Signature, *lengths: int) -> int:
    """The longest vector that one instruction moves, of those that divide all of `lengths`."""
    return gcd(WIDEST_ACCESS // signature.size, *lengths)


def widest_vector(operand: int, run: int, problem: Problem) -> int:
    """As `widest`, for the vectors of A (0), B (1) or C (2) that the problem keeps aligned."""
    return gcd(run, problem.alignment[operand], WIDEST_ACCESS // DTYPE_BYTES[problem.dtype])


def load_cost(operand: int, problem: Problem) -> int:
    """In instructions. A load of an image also finds its pixel and filter tap, and tests the
    padding."""
    return 24 if problem.signature.is_image(operand) else 6


def unpadded_multiples(instance: Instance, excused: str = "") -> Iterator[tuple[str, int]]:
    names = instance.signature.length_names
    for letter, name, tile in zip("MNK", names, instance.tile, strict=True):
        if letter not in instance.signature.padding + excused:
            yield name, tile


def must_divide(name: str, vector: int, run: Run) -> Complaint:
    return run[0] % vector != 0 and f"{name}={vector} does not divide {run[1]}={run[0]}"


@rule_set
def launch_bound(rules: RuleBook) -> None:
    @rules.target("launch-bound", ["BlockSize"], "ck.hpp")
    def _(block: int) -> Complaint:
        """CK compiles the kernel with a launch bound of 256 threads. A larger block compiles, and
        then fails to launch."""
        return block > LAUNCH_BOUND and (
            f"BlockSize is {block}, above CK's launch bound of {LAUNCH_BOUND} threads"
        )


@rule_set
def cluster_fits(rules: RuleBook, prefix: str, name: str, source: str) -> None:
    @rules.template(f"{prefix}-cluster-fits", [name, "BlockSize"], source)
    def _(cluster: Lengths, block: int) -> Complaint:
        """The cluster has at most BlockSize threads. Fewer is legal: the other threads wait."""
        return prod(cluster) > block and (
            f"{name}={show(cluster)} takes {prod(cluster)} threads, but BlockSize is {block}"
        )


@rule_set
def store_aligned(rules: RuleBook, rule: str, name: str, run: Derived, source: str) -> None:
    @rules.problem(rule, [name, run], source)
    def _(vector: int, row: Run) -> Complaint:
        """A store stays within one row of the output, so the store's length divides the row's."""
        return must_divide(name, vector, row)


@rule_set
def same_signature(rules: RuleBook) -> None:
    @rules.problem("signature", ["signature", "problem"], "")
    def _(signature: Signature, problem: Problem) -> Complaint:
        """The instance has the problem's type, dimensions, layout and epilogue."""
        wanted = problem.signature
        differences = [
            f"its {name} is {getattr(signature, name)}, the problem's is {getattr(wanted, name)}"
            for name in ("dtype", "ndim", "layout", "elementwise")
            if getattr(signature, name) != getattr(wanted, name)
        ]
        return bool(differences) and "the instance is for other problems: " + "; ".join(differences)


@rule_set
def whole_tiles(rules: RuleBook, letters: str, source: str, gemm: Derived = lengths) -> None:
    for letter in letters:
        takes = (f"{letter}PerBlock", "signature", gemm)

        @rules.problem(f"whole-tiles-{letter.lower()}", takes, source)
        def _(tile: int, signature: Signature, whole: Mnk, letter: str = letter) -> Complaint:
            """A dimension that the GemmSpecialization does not pad is a whole number of tiles."""
            length = whole["MNK".index(letter)]
            return (letter not in signature.padding and length % tile != 0) and (
                f"{letter} is not padded, and the GEMM's {letter}={length} "
                f"is no multiple of {letter}PerBlock={tile}"
            )


@rule_set
def offsets_fit(rules: RuleBook, fits: Complain, source: str, rows: str = "MPerBlock") -> None:
    """`fits` takes the tile's rows and the problem. With one row, it judges the problem alone."""
    rules.problem("offsets-fit-32-bits", [rows, "problem"], source)(fits)
    rules.problem("offsets-fit-32-bits", ["problem"], source)(partial(fits, 1))
