"""hipblaslt-bench and rocblas-bench command lines, typed or as the two libraries log them."""

import re

from cktune.solver.errors import InputError
from cktune.solver.readers.parsed import ParsedLine
from cktune.solver.readers.tools.blas import GEMM, Arguments, read_call

_FLAG = re.compile(r"--?([a-z]\w*)(?:=(.*))?")


def read(words: list[str]) -> list[ParsedLine]:
    """`words` start with the tool's name."""
    flags: dict[str, list[str]] = {}
    values: list[str] = []
    for word in map(str.lower, words[1:]):
        if flag := _FLAG.fullmatch(word):
            values = flags[flag[1]] = [flag[2]] if flag[2] else []
        else:
            values.append(word)
    arguments = Arguments(flags, dashes="--")
    if "yaml" in arguments or "data" in arguments:
        raise InputError("the line takes its problems from another file; give that file")
    is_lt = words[0].lower().startswith("hipblaslt")
    reading = read_call(arguments, *(("matmul", "fp16") if is_lt else ("", "fp32")), log="bench")
    if missing := _cut_before(list(flags), arguments, is_lt):
        raise InputError(f"the line is cut short: it ends before {missing}")
    return [reading]


def _cut_before(flags: list[str], arguments: Arguments, is_lt: bool) -> str | None:
    """What a whole line would have. The bench's defaults would make up another problem."""
    if flags[-1:] in (["m"], ["n"]) and "k" not in arguments:
        return "-k"
    if is_lt:  # hipBLASLt's log starts with --api_method, and has no -r
        is_logged = flags[:1] == ["api_method"] and "r" not in arguments
        return "--compute_type" if is_logged and "compute_type" not in arguments else None
    parts = GEMM.fullmatch(arguments.text("f", ""))
    assert parts
    order = _logged_flags(batching=parts[2] or "", is_typed=bool(parts[3]))
    # People who type a command often stop after the lengths.
    is_prefix = " ".join(order).startswith(" ".join(flags)) and flags[-1] not in ("k", order[-1])
    return f"--{order[-1]}" if is_prefix else None


def _logged_flags(batching: str, is_typed: bool) -> list[str]:
    """In the order of rocBLAS's log, up to the last that shapes the problem."""

    def matrix(x: str) -> list[str]:
        return [f"{x}_type"] * is_typed + [f"ld{x}"] + [f"stride_{x}"] * ("strided" in batching)

    start = ["f", *([] if is_typed else ["r"]), "transposea", "transposeb", *"mnk", "alpha"]
    matrices = [*matrix("a"), *matrix("b"), "beta", *matrix("c"), *matrix("d") * is_typed]
    return start + matrices + ["batch_count"] * bool(batching) + ["compute_type"] * is_typed
