"""Changes to a copy of the pinned CK's headers, which make the headers quicker to compile.

The macros are in `native/fast_descriptors.hpp` and `native/fast_calls.hpp`.
"""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

Change = Callable[[str], str]


def _code(pattern: str, new: str | Callable[[re.Match[str]], str], *, once: bool = False) -> Change:
    def change(text: str) -> str:
        text, found = re.subn(pattern, new, text, flags=re.S)
        assert found == 1 if once else found, pattern
        return text

    return change


def _body(declaration: str, new: str) -> Change:
    """A new body for a function. `{}` stands for CK's own."""
    definition = rf"(\s{re.escape(declaration)}\n( *){{\n)(.*?)(\n\2}})"
    return _code(definition, r"\1" + new.format(r"\3") + r"\4", once=True)


def _with_loops(constant: re.Match[str]) -> str:
    """The definition of a constant, with loops in place of a lambda for each index."""
    text = re.sub(
        r"static_for<([^,]+), (\w+), 1>\{\}\(\s*\[&\]\(auto (\w+)\) \{",
        r"for(index_t \3 = \1; \3 < \2; ++\3) {",
        constant[0],
    )
    text = text.replace("});", "}").replace("StaticallyIndexedArray<", "Array<")
    text = text.replace("Index ordered_idx;", "Array<index_t, nDim> ordered_idx;")
    return text.replace("old2new(ordered_idx", "old2new(to_multi_index(ordered_idx)")


_CASTS = _code(r"ck::forward<(\w+)>\(", r"static_cast<\1&&>(")
_SWEEPS = _code(
    r"constexpr auto (forward_sweep|move_on_dim|(src|dst)_data_idx) = \[&\].*?\}\(\);", _with_loops
)
_ACCESSORS = (
    *("At(Number<I>) const", "At(Number<I>)"),
    *("operator[](Number<I> i) const", "operator()(Number<I> i)"),
)
# These yield only types and constants, so no kernel can change.
_FOR_ALL: dict[str, list[Change]] = {
    "tensor_description/tensor_descriptor.hpp": [
        _body("GetNumOfHiddenDimension()", "CKTUNE_COUNT_DIMENSIONS"),
        _body("GetTransformAndItsUpperDimension(Number<IDim>)", "CKTUNE_FIND_DIMENSION"),
        _body("CalculateOffset(const Idx& idx) const", "CKTUNE_CONSTANT_OFFSET {}"),
    ],
    "tensor_description/tensor_space_filling_curve.hpp": [
        _body("GetIndex(Number<AccessIdx1d>)", "CKTUNE_CURVE_INDEX"),
    ],
}
# These do the same work in fewer functions. With CK's inlining options, that would change the
# machine code.
_FOR_DRAFTS: dict[str, list[Change]] = {
    "utility/container_helper.hpp": [
        _code(r"static_for<0, sizeof\.\.\.\(Is\), 1>[^;]*y\(picks\[i\]\).*?\}\);", "CKTUNE_SCATTER")
    ],
    "utility/functional3.hpp": [
        _code(r"detail::static_ford_impl<decltype\(ordered_lengths\).*?;", "CKTUNE_EVERY_INDEX")
    ],
    "utility/functional4.hpp": [_CASTS],
    "utility/tuple.hpp": [_CASTS, *(_body(each, "CKTUNE_ELEMENT") for each in _ACCESSORS)],
    "utility/tuple_helper.hpp": [_body("generate_tie(F&& f, Number<N>)", "CKTUNE_TIE")],
    "tensor_operation/gpu/grid/gridwise_gemm_dl_multiple_d.hpp": [
        _code(r"static_for<0, \w+\[I3\], 1>.*?unpack2.*?\}\);", "CKTUNE_DL_EPILOGUE")
    ],
    "tensor_operation/gpu/thread/threadwise_contraction_dl.hpp": [
        _code(r"static_for<0, TK1, 1>.*?\}\);", "CKTUNE_DL_OPERANDS")
    ],
    "tensor_operation/gpu/thread/threadwise_tensor_slice_transfer_v3r1.hpp": [_SWEEPS],
    "tensor_operation/gpu/thread/threadwise_tensor_slice_transfer_v5r1.hpp": [_SWEEPS],
}


def write_headers(ck: Path, folder: Path, *, draft: bool) -> None:
    """The copy is whole, since CK's headers include their neighbours by relative paths."""
    shutil.copytree(ck / "include/ck", folder / "ck", copy_function=shutil.copyfile)
    for name, changes in (_FOR_ALL | _FOR_DRAFTS if draft else _FOR_ALL).items():
        text = (folder / "ck" / name).read_text(encoding="utf-8")
        for change in changes:
            text = change(text)
        (folder / "ck" / name).write_text(text, encoding="utf-8")
