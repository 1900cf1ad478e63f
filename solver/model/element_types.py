"""The types of a problem's elements: in memory, and as the multiplication takes them."""

from typing import NamedTuple

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.tensor import DTYPE_BYTES

FLOAT8 = ("fp8", "bf8")


class Pair(NamedTuple):
    """A type for A, and one for B."""

    a: str
    b: str

    @classmethod
    def read(cls, text: str) -> "Pair":
        """The inverse of `str`."""
        names = text.split("_")
        if len(names) > 2:
            raise InputError(f"compute is a type, or A's and B's as in bf8_fp8, not {quoted(text)}")
        return cls(*(known_type("compute type", name) for name in (names[0], names[-1])))

    def __str__(self) -> str:
        return self.a if self.a == self.b else f"{self.a}_{self.b}"

    @property
    def sizes(self) -> tuple[int, int]:
        return DTYPE_BYTES[self.a], DTYPE_BYTES[self.b]

    @property
    def usual_compute(self) -> "Pair":
        """Of inputs with these types. The narrower input is widened to the other's type."""
        size_a, size_b = self.sizes
        wider = self.a if size_a > size_b else self.b
        return self if size_a == size_b else Pair(wider, wider)

    def unusual_compute(self, compute: str) -> str:
        """The one spelling of `compute` for inputs with these types: empty if it is the usual."""
        pair = Pair.read(compute) if compute else self.usual_compute
        return "" if pair == self.usual_compute else str(pair)


def known_type(what: str, name: str) -> str:
    if name not in DTYPE_BYTES:
        raise unknown(what, name, DTYPE_BYTES)
    return name


def unusual_type(what: str, name: str, usual: str) -> str:
    """Empty if `name` is the usual type, so that equal problems have equal fields."""
    return "" if name in ("", usual) else known_type(what, name)
