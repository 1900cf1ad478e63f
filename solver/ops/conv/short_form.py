"""A convolution from its short form."""

from cktune.solver.errors import unknown
from cktune.solver.model.short_form import read_fields, whole_number
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, CHANNELS_LAST, GROUPS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv

EXAMPLE = "conv-fwd fp16 N=1 C=64 K=64 input=544x960 filter=3x3 pad=1"
_DEFAULTS = {"G": "1", "N": "1", "pad": "0", "stride": "1", "dilation": "1", "epilogue": "none"}
_LAYOUTS = (CHANNELS_LAST, GROUPS_FIRST, CHANNELS_FIRST)


def read_conv(words: list[str]) -> Conv:
    optional = (*_DEFAULTS, "right_pad", "layout", "weight", "compute", "out")
    given = read_fields(words, ("C", "K", "input", "filter"), optional, EXAMPLE)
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
        weight_dtype=given.get("weight", ""),
        out_dtype=given.get("out", ""),
        compute_dtype=given.get("compute", ""),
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
