"""A repair is the user's own text, with the listed values replaced."""

from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.codegen import cpp_type, instance_line, read_instance
from cktune.service import queries
from samples import CONV_XDL, GEMM_XDL_V3, MATRIX_INSTANCES, broken

XDL = CONV_XDL.family.device_op
MINE = f"""dev::{XDL}<
    2, G_NHW_C, GKYXC, ck::Tuple<G_K>, G_NHW_K, F16, F16, F32, F32, ck::Tuple<F32>, F16,  // types
    Relu, PassThrough, Bilinear, ConvFwdDefault, GemmDefault,
    {CONV_XDL.row}>"""


def check(text, problem=None, arch="gfx942"):
    (found,) = queries.check(text, arch=arch, problem=problem, epilogue=None)
    return found


def changes(verdict):
    return [tuple(each.values()) for each in verdict["changes"]]


def test_the_epilogue_the_layouts_and_the_comments_stay():
    verdict = check(f"using X = {MINE.replace('S<1,32,1,8>', 'S< 1, 31, 1, 8 >')};").to_json()
    assert [change[1:] for change in changes(verdict)] == [("S<1,31,1,8>", "S<1,32,1,8>")]
    assert verdict["repaired"] == MINE.replace("S<1,32,1,8>", "S<1, 32, 1, 8>")
    for own in ("G_NHW_C", "ck::Tuple<G_K>", "ck::Tuple<F32>", "Relu", "Bilinear"):
        assert f" {own}," in verdict["nearest"]["cpp"]


def test_a_problem_changes_only_what_it_needs():
    verdict = check(MINE, "conv-fwd fp16 N=1 C=64 K=128 input=9x9 filter=3").to_json()
    assert changes(verdict) == [("GemmSpec", "Default", "MNKPadding")]
    padded = "ck::tensor_operation::device::GemmSpecialization::MNKPadding"
    assert verdict["repaired"] == MINE.replace("GemmDefault", padded)


def test_a_row_becomes_a_whole_type_where_its_type_must_change():
    found = check(instance_line(GEMM_XDL_V3), "gemm bf16 M=512 N=512 K=512 layout=rcr")
    assert ("ADataType", "half_t", "bhalf_t") in changes(found.to_json())
    assert read_instance(found.repaired) == found.verdict.nearest


def test_a_value_that_two_arguments_share_is_not_changed_in_the_row():
    names = [f"P{i}" for i in range(len(CONV_XDL.family.tuning))]
    body = (
        cpp_type(CONV_XDL).partition("MNKPadding")[0] + f"MNKPadding, {', '.join(names[:-1])}, P3>"
    )
    row = CONV_XDL.row.rpartition(",")[0]
    found = check(f"template <auto {', auto '.join(names[:-1])}> using W = {body};\nW<{row}> w;")
    assert [each.old for each in found.changes] == ["128"]
    assert read_instance(found.repaired) == CONV_XDL


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(MATRIX_INSTANCES), st.sampled_from([instance_line, cpp_type]), st.data())
def test_the_repaired_text_is_the_nearest_instance(instance, write, data):
    slips = data.draw(st.lists(st.sampled_from(instance.family.parameters), max_size=2))
    text = write(
        instance.with_params(**{x.name: data.draw(st.sampled_from(x.usual)) for x in slips})
    )
    found = check(text, arch="gfx1201")
    if not found.valid:
        old, new = read_instance(text), read_instance(found.repaired)
        assert new == found.verdict.nearest and not broken(new, arch="gfx1201")
        assert set(found.changed) == {x for x in old.params if old.params[x] != new.params[x]}
