"""The errors that reach a user as one message, with no traceback."""

from collections.abc import Collection
from difflib import get_close_matches


class CktuneError(Exception):
    """Something that the user can act on."""


class InputError(CktuneError, ValueError):
    """Input that cannot be read, or that contradicts itself."""


class NotFoundError(CktuneError):
    """A well-formed question whose answer is "none"."""


def quoted(text: str) -> str:
    """A user's text, short and printable, for use in a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def unknown(what: str, name: str, known: Collection[str]) -> InputError:
    """The error for a name that is not in `known`, with the nearest name that is."""
    spellings = {each.lower(): each for each in known}
    near = get_close_matches(name.lower()[:100], spellings, n=1)
    hint = f"did you mean {spellings[near[0]]}?" if near else "known: " + ", ".join(known)
    return InputError(f"unknown {what} {quoted(name)}; {hint}")
