"""cktune's own short form of a problem, which `str(problem)` prints."""

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, CHANNELS_LAST, GROUPS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.gemm.problem import Gemm, usual_output
from cktune.solver.readers.reading import Reading
from cktune.solver.readers.words import whole_number

EXAMPLE = "conv-fwd fp16 N=1 C=64 K=64 input=544x960 filter=3x3 pad=1"
GEMM_EXAMPLE = "gemm fp16 M=3840 N=4096 K=4096 layout=rcr"
_DEFAULTS = {"G": "1", "N": "1", "pad": "0", "stride": "1", "dilation": "1", "epilogue": "none"}
_LAYOUTS = (CHANNELS_LAST, GROUPS_FIRST, CHANNELS_FIRST)


def read(words: list[str]) -> list[Reading]:
    return [Reading(_read_gemm(words) if words[0].lower() == "gemm" else _read_conv(words))]


def _fields(
    words: list[str], required: tuple[str, ...], optional: tuple[str, ...], example: str
) -> dict[str, str]:
    keys = {key.lower(): key for key in (*required, *optional)}
    given: dict[str, str] = {}
    for word in words[1:]:
        name, equals, value = word.lower().partition("=")
        if not equals:
            if name not in DTYPE_BYTES:
                raise InputError(
                    f"{quoted(word)} is neither NAME=VALUE nor a type ({', '.join(DTYPE_BYTES)})"
                )
            key, value = "the type", name
        elif name in keys:
            key = keys[name]
        else:
            raise unknown("field", word.partition("=")[0], keys.values())
        if key in given:
            raise InputError(f"{key} is given twice")
        given[key] = value
    if missing := [key for key in ("the type", *required) if key not in given]:
        raise InputError(f'the problem lacks {", ".join(missing)}; for example "{example}"')
    return given


def _read_gemm(words: list[str]) -> Gemm:
    strides = ("stride_a", "stride_b", "stride_c")
    optional = ("layout", *strides, "batch", "out", "epilogue")
    given = _fields(words, ("M", "N", "K"), optional, GEMM_EXAMPLE)
    M, N, K = (whole_number(key, given[key]) for key in "MNK")
    layout = given.get("layout", "rrr")
    a, b, c = (
        whole_number(key, given[key]) if key in given else packed
        for key, packed in zip(strides, Gemm.packed_strides(layout, M, N, K), strict=True)
    )
    return Gemm(
        M=M,
        N=N,
        K=K,
        strides=(a, b, c),
        batch=whole_number("batch", given.get("batch", "1")),
        dtype=given["the type"],
        out_dtype=given.get("out", usual_output(given["the type"])),
        layout=layout,
        epilogue=given.get("epilogue", "none"),
    )


def _read_conv(words: list[str]) -> Conv:
    optional = (*_DEFAULTS, "right_pad", "layout")
    given = _fields(words, ("C", "K", "input", "filter"), optional, EXAMPLE)
    given = _DEFAULTS | {"right_pad": given.get("pad", "0")} | given
    ndim = given["input"].count("x") + 1

    def lengths(key: str) -> tuple[int, ...]:
        numbers = tuple(whole_number(key, part) for part in given[key].split("x"))
        return numbers * ndim if len(numbers) == 1 else numbers

    G, N, K, C = (whole_number(key, given[key]) for key in "GNKC")
    return Conv(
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
