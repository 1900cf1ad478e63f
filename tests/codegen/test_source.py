"""C++ as people write it: aliases, templates, constants, the preprocessor, undefined names."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cktune.codegen import read_instance, read_instances
from cktune.service import queries
from cktune.solver import InputError, read_problem
from samples import CONV_XDL, HALF_COPY, HALF_COPY_ROW, OP, matrix_row, signed

XDL = CONV_XDL.family.device_op
FIXED = (
    "2, NHWGC, GKYXC, Tuple<>, NHWGK, F16, F16, F32, F16, Tuple<>, F16, "
    "PassThrough, PassThrough, PassThrough, ConvFwdDefault, GemmMNKPadding"
)
TYPE = f"{XDL}<{FIXED}, {CONV_XDL.row}>"
# B is copied along N, in pieces that are too short for its loads if B is column-major.
ROW_MAJOR_B = (
    "DeviceGemm_Xdl_CShuffle<ALayout, BLayout, CLayout, ADataType, BDataType, CDataType, "
    "AccDataType, CShuffleDataType, AElementOp, BElementOp, CElementOp, GemmDefault, "
    "1, 256, 128, 128, 32, 8, 2, 32, 32, 2, 2, S<4,64,1>, S<1,0,2>, S<1,0,2>, 2, 8, 8, 1, "
    "S<8,32,1>, S<0,2,1>, S<0,2,1>, 1, 4, 2, 0, 1, 1, S<1,32,1,8>, 8>"
)


def with_block(value):
    return TYPE.replace("1, 256,", f"1, {value},")


def verdicts(text, arch="gfx942", problem=None):
    return [x.to_json() for x in queries.check(text, arch=arch, problem=problem, epilogue=None)]


@pytest.mark.parametrize(
    ("before", "value"),
    [
        ("", "4096 / (sizeof(F16) * CHAR_BIT)"),
        ("", "1 << 8"),
        ("", "0x100u"),
        ("", "std::max(-7 / 2 + 259, 3 % 2)"),
        ("constexpr int N = 32;", "N < 64 ? 256 : 1"),
        ("static const unsigned N{64}, M = N * 4;", "(M > 2 && !false ? M : 0)"),
        ("#define WAVES (2 + 2) // four\n", "static_cast<ck::index_t>(WAVES * 64)"),
        ("enum { kBlock = 256 };", "kBlock"),
        ("constexpr auto B = ck::Number<256>{};", "B.value"),
        ("template <int N, int W = 64> constexpr int threads = N * W;", "threads<4>"),
        ("struct A { static constexpr int n = 256; }; struct B final : public A {};", "B::n"),
        (
            "template <class> struct T { enum {n = 1}; }; "
            "template <> struct T<F16> { enum {n = 256}; };",
            "T<ck::half_t>::n",
        ),
        (
            "constexpr int n = 256; namespace b { constexpr int n = 1; } "
            "void f() { const int n = 2; }",
            "n",
        ),
        ("namespace a::b { constexpr int n = 256; } namespace c = a::b;", "c::n"),
        ("namespace a { constexpr int n = 256; } using namespace a;", "n"),
        ("typedef float T;", "std::is_same_v<T, F32> ? 256 : 1"),
        ("#ifndef BIG\n#define N 256\n#else\n#define N 512\n#endif\n", "N"),
        ("", "\n#if defined(SMALL)\n64\n#else\n256\n#endif\n"),
        ("MY_NAMESPACE_BEGIN\ntemplate <int N> constexpr int twice = 2 * N;", "twice<128>"),
    ],
)
def test_a_constant_is_worked_out(before, value):
    assert read_instance(f"{before}\nusing X = {with_block(value)};") == CONV_XDL


@given(st.integers(-99, 99), st.integers(-99, 99).filter(bool))
def test_division_rounds_towards_zero(a, b):
    value = f"256 + ({a}) / ({b}) - ({int(a / b)}) + ({a}) % ({b}) - ({a - b * int(a / b)})"
    assert read_instance(with_block(value)) == CONV_XDL


def test_types_are_picked_from_tuples_packs_and_conditions():
    source = """template <int... Is> using Lengths = ck::Sequence<Is...>;
        template <int N> using In = ck::tuple_element_t<N - 1, ck::Tuple<NWGC, NHWGC>>;
        using Op = typename std::conditional<sizeof(F16) == 2, AddRelu, Add>::type;
        using X = """ + TYPE.replace("S<", "Lengths<").replace("NHWGC", "In<2>")
    source = source.replace("GKYXC, Tuple<>", "GKYXC, GK_Tuple").replace("Tuple<>", "F16_Tuple")
    source = source.replace("PassThrough, ConvFwd", "Op, ConvFwd")
    assert read_instance(source + ";") == signed(CONV_XDL, elementwise="AddRelu")


WRAPPER = f"""APP_NAMESPACE_BEGIN
Ref<Base> make(); template <typename T> struct Data {{ using Type = T; }};
template <> struct Data<my_half> {{ using Type = ck::half_t; }};
template <typename T, bool relu, {", ".join(f"auto P{i}" for i in range(27))}>
class Layer final : public Base {{
    using D = typename Data<T>::Type;
    using Op = std::conditional_t<relu, AddRelu, Add>;
    using Kernel = {OP}<2, D, D, Tuple<D>, D, float, NHWGC, GKYXC, Tuple<NHWGK>, NHWGK, PassThrough,
        PassThrough, Op, ConvFwdDefault, GemmMNKPadding, {", ".join(f"P{i}" for i in range(27))}>;
}};
template <bool relu> List layers() {{
    return {{
        Layer<my_half, relu, {HALF_COPY_ROW}>::make(),
        Layer<my_half, relu, {HALF_COPY_ROW.replace("256", "384 /* mine */")}>::make(),
    }};
}}
List all() {{ return layers<true>() + layers<false>(); }}
"""


def test_a_class_template_has_a_verdict_for_each_row_that_uses_it():
    first, _ = read_instances(WRAPPER)
    assert first.instances == tuple(signed(HALF_COPY, elementwise=x) for x in ("AddRelu", "Add"))
    legal, illegal = verdicts(WRAPPER, "gfx1030")
    assert (legal["line"], legal["valid"], illegal["line"]) == (13, True, 14)
    row = HALF_COPY_ROW.replace("256", "256 /* mine */")
    assert illegal["repaired"] == f"Layer<my_half, relu, {row}>"
    with_relu = "conv-fwd fp16 N=1 C=64 K=64 input=8x8 filter=3 epilogue=bias_relu"
    assert [x["valid"] for x in verdicts(WRAPPER, "gfx1030", with_relu)] == [True, False]


def test_a_row_is_illegal_if_one_of_its_uses_is():
    source = f"template <int B> using DeviceConvMine = {with_block('B')};\nDeviceConvMine<256> a;"
    assert [(x["line"], x["valid"]) for x in verdicts(source)] == [(1, True)]
    (verdict,) = verdicts(source + " DeviceConvMine<384> b;")
    assert verdict["changes"] == [{"name": "BlockSize", "old": "384", "new": "256"}]


def test_includes_are_followed_only_from_a_named_file(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/sizes.h").write_bytes(b"\xef\xbb\xbf// \xa9\r\n#define B 256\r\n")
    kernel = tmp_path / "kernel.inc"
    kernel.write_text(
        f'#include "main.cpp"\n#include "sub/sizes.h"\nusing X = {with_block("B * N")};'
    )
    text = f'constexpr int N = 1;\n#include "absent.h"\n#include "{kernel}"\nusing Y = {TYPE};'
    (tmp_path / "main.cpp").write_text(text)
    entries = read_instances(text, path=tmp_path / "main.cpp")
    found = [(each.file, each.line, each.instance) for each in entries]
    assert found == [(str(kernel), 3, CONV_XDL), ("", 4, CONV_XDL)]
    assert [each["line"] for each in verdicts(text)] == [4]
    (tmp_path / "sub/sizes.h").write_text("#define B 256", "utf-16")
    with pytest.raises(InputError, match=r"sizes\.h has NUL bytes"):
        read_instances(text, path=tmp_path / "main.cpp")


def test_a_branch_is_read_unless_it_is_surely_off():
    branches = ("#ifdef THEIRS", "#elif MINE == 2", "#elif MINE", "#else")
    text = "#define MINE 1\n" + "".join(f"{x}\nusing X = {TYPE};\n" for x in branches) + "#endif"
    assert [each.line for each in read_instances(text)] == [3, 7]


def test_an_undefined_alias_is_the_problems():
    problem = read_problem("gemm bf16 M=1024 N=768 K=512 layout=rrr")
    (entry,) = read_instances(ROW_MAJOR_B, problem=problem)
    assert (entry.instance.signature.dtype, entry.instance.signature.layout) == ("bf16", "rrr")
    assert verdicts(ROW_MAJOR_B, problem=str(problem))[0]["valid"]
    assert not verdicts(ROW_MAJOR_B, problem=str(problem).replace("rrr", "rcr"))[0]["valid"]
    assert "ADataType has no value here" in verdicts(ROW_MAJOR_B)[0]["error"]


def test_without_a_problem_no_layout_is_guessed():
    (verdict,) = verdicts(f"using ADataType = F16; using X = {ROW_MAJOR_B};")
    assert verdict["valid"] and "BLayout=RowMajor" in verdict["note"]
    for layouts in ("GNDHWC, W, Tuple<>, Out", "NHWGC, KYXGC, Tuple<>, GNHWK"):
        text = TYPE.replace("2, NHWGC, GKYXC, Tuple<>, NHWGK", f"Dims, {layouts}")
        assert verdicts(text)[0]["valid"]


def test_an_unknown_epilogue_breaks_no_rule_of_its_stand_in():
    fixed = FIXED.replace("GKYXC, Tuple<>", "GKYXC, GK_Tuple").replace(
        "PassThrough, Conv", "Mine, Conv"
    )
    wide = fixed.replace("F16, F16, F32, F16, Tuple<>, F16", "I8, I8, I32, I32, I32_Tuple, I8")
    row = matrix_row("1, 256, 128, 128, 64, 16, 16, 32, 32, 2, 2", "4,64,1")
    for problem in (None, "conv-fwd int8 N=2 C=64 K=64 input=8x8 filter=3 epilogue=bias_relu"):
        (verdict,) = verdicts(f"{XDL}<{wide}, {row}>", problem=problem)
        assert verdict["valid"] and "'Mine'" in verdict["note"]
    narrow = f"{XDL}<{fixed.replace('Tuple<>', 'F32_Tuple')}, {CONV_XDL.row}>"
    assert verdicts(narrow, problem="conv-fwd fp16 N=2 C=64 K=64 input=8x8 filter=3")[0]["valid"]


def test_types_that_the_model_lacks_get_no_verdict():
    narrowed = TYPE.replace("F16", "F32").removesuffix(">") + ", F16>"
    assert "no verdict on these types" in verdicts(narrowed)[0]["error"]
    assert verdicts(narrowed, "gfx1030")[0]["violations"][0]["rule"] == "target"


def test_a_gemms_own_epilogue_need_not_take_its_sums_as_row_wise_scales_do():
    tile = "256, 128, 128, 128, 16, 16, 32, 32, 2, 2"
    row = matrix_row(tile, "8,32,1", output="1, 1, S<1,32,1,8>")
    text = (
        "DeviceGemmMultiD_Xdl_CShuffle_V3<Row, Col, Row_Col_Tuple, Row, I8, I8, F16_F16_Tuple, "
        "F16, I32, F16, PassThrough, PassThrough, Mine, GemmDefault, "
        f"{row}, S<8,8,1>, Intrawave, v1, I8>"
    )
    assert verdicts(text)[0]["valid"]
    assert verdicts(text.replace("S<8,8,1>", "S<3,3,1>"))[0]["changes"][0]["new"] == "S<4,4,1>"


def _doubling(first, step):
    return first + "".join(step.format(i + 1, i) for i in range(45))


@pytest.mark.parametrize(
    ("before", "value", "cause"),
    [
        ("", "Threads", "'Threads', which is not defined here"),
        ("", "Waves * 64", "Waves is not defined here"),
        ("", "1 / 0", "has no value"),
        ("", "1 << 100", "overflows"),
        ("#define A (A + 1)\n", "A", "nests over 50 deep"),
        (_doubling("const int a0 = 0;", "const int a{0} = a{1} + a{1};"), "a20", "10,000 steps"),
        ("template <class T> using D = Tuple<T, T>;", "D<" * 12 + "F16" + ">" * 12, "grows past"),
    ],
    ids=range(7),
)
def test_a_value_that_cannot_be_worked_out_names_its_cause(before, value, cause):
    (entry,) = read_instances(f"{before}\nusing X = {with_block(value)};")
    assert cause in entry.error


def test_an_instance_in_a_macro_is_refused_and_an_interface_is_passed_over():
    source = f"#define ROW(B) \\\n {with_block('B')}\nvector<DeviceGemm<Row, Col, Row, F16>> all;"
    (entry,) = read_instances(source)
    assert "the macro ROW holds an instance" in entry.error


def test_templates_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr("cktune.codegen.parse.instantiation.MOST_STEPS", 20_000)
    first = f"template <int B> using T0 = {with_block('B')};"
    text = first + "".join(
        f"template <int B> using T{i + 1} = Tuple<T{i}<B>, T{i}<B + 1>>;" for i in range(15)
    )
    with pytest.raises(InputError, match="limit of 20,000 steps"):
        read_instances(text)


@given(st.integers(0, len(WRAPPER)), st.integers(0, 30), st.text('<>(){};:,#"/*\n aé1', max_size=6))
def test_damaged_source_is_read_or_refused(at, cut, junk):
    for entry in read_instances(WRAPPER[:at] + junk + WRAPPER[at + cut :]):
        assert entry.error or set(entry.instance.row) <= set("0123456789S<>, -")


def test_solve_does_not_import_the_parser():
    code = "import sys, cktune.service.cli.commands.solve; print('tree_sitter' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
