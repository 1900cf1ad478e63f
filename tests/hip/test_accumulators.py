from cktune.hip.emulation.tensor_cores import keep_on_tensor_cores

SUMS = "<4 x float>"


def mfma(result, sums, name="16x16x16f16"):
    operands = f"<4 x half> %a, <4 x half> %b, {SUMS} {sums}, i32 0, i32 0, i32 0"
    return f"  {result} = tail call {SUMS} @llvm.amdgcn.mfma.f32.{name}({operands})"


def loop(start, name="16x16x16f16"):
    return f"""  br label %loop

loop:
  %sums = phi {SUMS} [ {start}, %0 ], [ %second, %loop ]
{mfma("%first", "%sums", name)}
{mfma("%second", "%first", name)}
  br i1 %more, label %loop, label %end

end:
  %x = extractelement {SUMS} %second, i64 0
  %y = extractelement {SUMS} %second, i64 1
  ret void
"""


def test_sums_are_converted_once_after_the_loop():
    _, body, end = keep_on_tensor_cores(loop("zeroinitializer")).split("\n\n")
    assert body == loop("zeroinitializer").split("\n\n")[1]
    assert end.count(f"from.mfma_16x16x16_f16({SUMS} %second)") == end.count("%second") == 1
    assert end.count("%converted.0") == 3


def test_a_start_from_other_code_is_converted_before_the_loop():
    entry, body, _ = keep_on_tensor_cores(loop("%bias")).split("\n\n")
    assert f"into.mfma_16x16x16_f16({SUMS} %bias)" in entry.splitlines()[0]
    assert "%bias" not in body


def test_an_instruction_that_runs_in_scalar_arithmetic_is_left_alone():
    assert keep_on_tensor_cores(loop("%bias", "16x16x4f32")) == loop("%bias", "16x16x4f32")


def test_a_sum_that_only_some_lanes_read_is_converted_before_they_part():
    guarded = f"""{mfma("%last", "%second")}
  br i1 %in_range, label %store, label %done

store:
  %z = extractelement {SUMS} %last, i64 0
  br label %done

done:
  ret void
"""
    text = loop("zeroinitializer").partition("  %x")[0] + guarded
    _, body, end, store, _ = keep_on_tensor_cores(text).split("\n\n")
    assert "from." not in body + store and "%converted.0" in store
    assert "from.mfma_16x16x16_f16" in end.splitlines()[-2]
