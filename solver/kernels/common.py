"""What CK's kernels have in common: limits, the names of a copy's parameters, and general rules."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import gcd, prod

from cktune.solver.hardware.targets import Chip
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Lengths, Parameter, Values, is_power_of_two, show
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
_A_DTYPE = derived("signature")(lambda signature: signature.dtype)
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
        threads = "How thread ids run through the cluster, slowest dimension first."
        walk = "The order in which a thread walks its slice, slowest dimension first."
        for name, meaning in ((self.arrange_order, threads), (self.access_order, walk)):
            yield Parameter(name, meaning, usual, is_order=True, affects_cost=False)


def contiguous_run(operand: int) -> Derived:
    def run(problem: Problem) -> Run:
        return problem.contiguous[operand], problem.signature.contiguous_name(operand)

    return derived("problem")(run)


def alignment(operand: int) -> Derived:
    return derived("problem")(lambda problem: problem.alignment[operand])


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(text.strip() for text in texts if text)


def rounded_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def widest(size: int, *lengths: int) -> int:
    """The longest vector of elements of `size` bytes that one instruction moves, of those that
    divide all of `lengths`."""
    return gcd(WIDEST_ACCESS // size, *lengths)


def widest_vector(operand: int, run: int, problem: Problem) -> int:
    """As `widest`, for the vectors of A (0), B (1) or C (2) that the problem keeps aligned."""
    return widest(DTYPE_BYTES[problem.operands[operand].dtype], run, problem.alignment[operand])


def load_cost(operand: int, problem: Problem) -> int:
    """The instructions that one load takes. A load of an image also finds its pixel and filter tap,
    and tests the padding."""
    return 24 if problem.signature.is_image(operand) else 6


def unpadded_multiples(instance: Instance, excused: str = "") -> Iterator[tuple[str, int]]:
    names = instance.signature.length_names
    for letter, name, tile in zip("MNK", names, instance.tile, strict=True):
        if letter not in instance.signature.padding + excused:
            yield name, tile


def _elements(name: str, vector: int | Lengths) -> tuple[int, str]:
    """How many elements a vector has, and a clause that says so."""
    if isinstance(vector, int):
        return vector, f"{name} is {vector}"
    return prod(vector), f"{name}={show(vector)} has {prod(vector)} elements"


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
        """The cluster has at most BlockSize threads. Fewer is legal: the block's other threads
        wait."""
        return prod(cluster) > block and (
            f"{name}={show(cluster)} takes {prod(cluster)} threads, but BlockSize is {block}"
        )


@rule_set
def buffer_vector(rules: RuleBook, rule: str, name: str) -> None:
    @rules.template(rule, [name], "amd_buffer_addressing.hpp")
    def _(vector: int | Lengths) -> Complaint:
        """A load or a store of global memory has 1, 2, 4, 8 or 16 elements, whatever their size.
        CK splits a vector of more than 16 bytes into several buffer instructions."""
        count, clause = _elements(name, vector)
        return count not in VECTOR_LENGTHS and f"{clause}, not 1, 2, 4, 8 or 16"


@rule_set
def lds_vector(rules: RuleBook, rule: str, name: str, dtype: Derived = _A_DTYPE) -> None:
    @rules.template(rule, [name, dtype], "dynamic_buffer.hpp")
    def _(vector: int | Lengths, in_lds: str) -> Complaint:
        """A store to LDS is a power of two long, up to 256: CK aligns other lengths as if they were
        the next power of two. For int8, CK spells out the instructions' widths, which end at 16."""
        (count, clause), longest = _elements(name, vector), 16 if in_lds == "int8" else 256
        is_legal = is_power_of_two(count) and count <= longest
        return not is_legal and f"{clause}, not a power of two up to {longest}"


@rule_set
def aligned(rules: RuleBook, rule: str, name: str, run: Derived, source: str) -> None:
    @rules.problem(rule, [name, run], source)
    def _(vector: int | Lengths, along: Run) -> Complaint:
        """A vector's length divides the length that the vector runs along in memory, such as a row
        of the output or a convolution's C. Padding does not excuse this, because a vector is valid
        or padding as a whole."""
        count = vector if isinstance(vector, int) else prod(vector)
        return (
            along[0] % count != 0 and f"{name}={show(vector)} does not divide {along[1]}={along[0]}"
        )


@rule_set
def no_epilogue(rules: RuleBook, source: str) -> None:
    @rules.template("no-epilogue", ["signature"], source)
    def _(signature: Signature) -> Complaint:
        """The device op has no place for a bias or a residual."""
        return signature.elementwise != "PassThrough" and "this op has no bias and no residual"


@rule_set
def same_signature(rules: RuleBook) -> None:
    @rules.problem("signature", ["signature", "problem"], "")
    def _(signature: Signature, problem: Problem) -> Complaint:
        """The instance has the problem's types, dimensions, layout, scales and epilogue."""
        wanted = problem.signature
        differences = [
            f"its {name} is {getattr(signature, name)}, the problem's is {getattr(wanted, name)}"
            for name in wanted.identity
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
