"""A result as Tile Engine's `benchmark_gemm` reports it: as JSON, and as a row of its CSV file."""

import csv
import json
from pathlib import Path
from typing import Any

from cktune.codegen.formats.tile_engine import kernel_name
from cktune.service.answer import Answer
from cktune.service.reports.ckprofiler import LAYOUT_NAMES
from cktune.solver.readers.tools.benchmark_gemm import Benchmark


def benchmark_report(benchmark: Benchmark, answer: Answer) -> str:
    """Appends to the CSV file, if there is one, and returns the text to print."""
    result, environment = _result(answer), answer.environment
    device = environment.arch
    if answer.evidence != "measured":
        device = result["device"] = f"{environment.device}: not an AMD time"
    if benchmark.csv_file:
        row = {"rocm_version": "Unknown", "device_name": device, **result["problem"]}
        row |= {"structured_sparsity": 0, "name": result["name"]}
        row |= {name: f"{value:.4f}" for name, value in result["perf_result"].items()}
        with Path(benchmark.csv_file).open("a", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, [*row, "metric"], lineterminator="\n")
            if file.tell() == 0:
                writer.writeheader()
            writer.writerow(row | {"metric": benchmark.metric})
    text = json.dumps(result, indent=1)
    if benchmark.is_json_only:
        return text
    return f"According to given metrics: {benchmark.metric}\nCurrent kernel performance is: {text}"


def _result(answer: Answer) -> dict[str, Any]:
    problem, instance, ms = answer.problem, answer.best.instance, answer.best.time_ms or 0
    fields, layouts = problem.to_json(), map(LAYOUT_NAMES.get, problem.layout)
    types = (problem.dtype, problem.dtype, "fp32", fields["out_dtype"])
    return {
        "name": kernel_name(instance),
        "problem": {
            "split_k": instance.split,
            **dict(zip("mnk", problem.gemm, strict=True)),
            **{f"stride_{x}": fields[f"stride_{x}"] for x in "abc"},
            **{f"dtype_{x}": name for x, name in zip(("a", "b", "acc", "c"), types, strict=True)},
            **{f"layout_{x}": name for x, name in zip("abc", layouts, strict=True)},
            "structured_sparsity": False,
        },
        "perf_result": {
            "latency(ms)": ms,
            "tflops(TFlops)": answer.tflops(answer.best),
            "bandwidth(GB/s)": problem.gb_s(ms),
        },
    }
