"""A result in ckProfiler's words. Scripts find each figure by its place in these lines."""

from cktune.codegen import instance_line
from cktune.service.answer import Answer

LAYOUT_NAMES = {"r": "RowMajor", "c": "ColumnMajor"}
_TYPE_NAMES = {"fp32": "f32", "fp16": "f16"}


def figures(answer: Answer) -> str:
    ms, tflops = answer.best.time_ms or 0, answer.tflops(answer.best)
    return f"{ms:.6g} ms, {tflops:.6g} TFlops, {answer.problem.gb_s(ms):.6g} GB/s"


def ckprofiler_report(operation: str, answer: Answer) -> str:
    """`operation` is ckProfiler's first argument, which decides the wording."""
    problem, instance, ms = answer.problem, answer.best.instance, answer.best.time_ms or 0
    if problem.op == "gemm":
        fields, (a, b, _) = problem.to_json(), map(LAYOUT_NAMES.get, problem.layout)
        sizes = dict(zip("MNK", problem.gemm, strict=True))
        sizes |= {f"Stride{x.upper()}": fields[f"stride_{x}"] for x in "abc"}
        sizes |= {"KBatch": instance.split} if operation == "gemm_universal" else {}
        return (
            f"Best Perf for datatype = {_TYPE_NAMES.get(fields['out_dtype'], fields['out_dtype'])} "
            f"ALayout =  {a} BLayout =  {b} "
            f"{' '.join(f'{name} = {size}' for name, size in sizes.items())} : "
            f"{figures(answer)}, {instance_line(instance)}"
        )
    if operation.startswith("batched_gemm"):
        return f"Best Perf: {figures(answer)}, {instance_line(instance)}"
    split = f", SplitK {instance.split}" if operation.startswith("grouped_conv_bwd") else ""
    return (
        f"Best configuration parameters:\nname: {instance_line(instance)}\navg_time: {ms:.6g}\n"
        f"tflops: {answer.tflops(answer.best):.6g}\nGB/s: {problem.gb_s(ms):.6g}{split}"
    )
