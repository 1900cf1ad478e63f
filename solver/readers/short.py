"""cktune's own short form of a problem, which `str(problem)` prints."""

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.problem import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    DTYPE_BYTES,
    GROUPS_FIRST,
    OPS,
    Problem,
    layout_name,
)
from cktune.solver.readers.words import whole_number

EXAMPLE = "conv-fwd fp16 N=1 C=64 K=64 input=544x960 filter=3x3 pad=1"
_REQUIRED = ("C", "K", "input", "filter")
_DEFAULTS = {"G": "1", "N": "1", "pad": "0", "stride": "1", "dilation": "1", "epilogue": "none"}
_KEYS = {key.lower(): key for key in (*_REQUIRED, *_DEFAULTS, "right_pad", "layout")}
_LAYOUTS = (CHANNELS_LAST, GROUPS_FIRST, CHANNELS_FIRST)


def recognises(words: list[str]) -> bool:
    return bool(words) and words[0].lower() in OPS and words[0].lower().startswith("conv-")


def read(words: list[str]) -> Problem:
    given: dict[str, str] = {}
    for word in words[1:]:
        name, equals, value = word.lower().partition("=")
        if not equals:
            if name not in DTYPE_BYTES:
                raise InputError(
                    f"{quoted(word)} is neither NAME=VALUE nor a type ({', '.join(DTYPE_BYTES)})"
                )
            key, value = "the type", name
        elif name in _KEYS:
            key = _KEYS[name]
        else:
            raise unknown("field", word.partition("=")[0], _KEYS.values())
        if key in given:
            raise InputError(f"{key} is given twice")
        given[key] = value
    if missing := [key for key in ("the type", *_REQUIRED) if key not in given]:
        raise InputError(f'the problem lacks {", ".join(missing)}; for example "{EXAMPLE}"')
    given = _DEFAULTS | {"right_pad": given.get("pad", "0")} | given
    ndim = given["input"].count("x") + 1

    def lengths(key: str) -> tuple[int, ...]:
        numbers = tuple(whole_number(key, part) for part in given[key].split("x"))
        return numbers * ndim if len(numbers) == 1 else numbers

    G, N, K, C = (whole_number(key, given[key]) for key in "GNKC")
    return Problem(
        G=G,
        N=N,
        K=K,
        C=C,
        filter=lengths("filter"),
        input=lengths("input"),
        strides=lengths("stride"),
        dilations=lengths("dilation"),
        left_pads=lengths("pad"),
        right_pads=lengths("right_pad"),
        dtype=given["the type"],
        layout=_layout(given.get("layout"), ndim),
        direction=words[0].lower().removeprefix("conv-").replace("-", "_"),
        epilogue=given["epilogue"],
    )


def _layout(text: str | None, ndim: int) -> str:
    """CK's three names, from all three or from the input's alone."""
    triples = [layout_name(layout, ndim).split("_") for layout in _LAYOUTS]
    if text is None:
        return "_".join(triples[0])
    names = text.upper().split("_")
    if len(names) == 3 and all(name in {t[i] for t in triples} for i, name in enumerate(names)):
        return "_".join(names)
    by_input = {name: t for t in triples for name in (t[0], t[0].replace("G", ""))}
    by_input[triples[0][0].replace("G", "")] = triples[0]
    if text.upper() not in by_input:
        raise unknown("layout", text, by_input)
    return "_".join(by_input[text.upper()])
