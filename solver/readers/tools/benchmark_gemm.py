"""The command line of Tile Engine's `benchmark_gemm`. Its name may end in a type and a layout."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.short_form import whole_number
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.signature import usual_output
from cktune.solver.readers.parsed import gemm_reading
from cktune.solver.readers.tools.ckprofiler import Command
from cktune.solver.readers.tools.tile_config import TileSpace

NAME = "benchmark_gemm"
METRICS = ("latency", "tflops", "bandwidth")

_NUMBERS = {"m": 3840, "n": 4096, "k": 2048, "stride_a": 0, "stride_b": 0, "stride_c": 0}
_NUMBERS |= {"split_k": 1, "verify": 2, "warmup": 50, "repeat": 100, "init": 0, "metric": 0}
_NUMBERS |= {"rotating_count": 0}
_SWITCHES = {"log": False, "timer": True, "flush_cache": True, "json_output": False}
_SWITCHES |= {"structured_sparsity": False}
_PINS = ("pipeline", "scheduler", "epilogue", "pad_m", "pad_n", "pad_k")
_FLAGS = (*_NUMBERS, *_SWITCHES, *_PINS, "csv_filename")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Benchmark:
    command: Command  # the same request in ckProfiler's terms
    pins: dict[str, str]
    metric: str
    csv_file: str
    is_json_only: bool
    unheeded: tuple[str, ...]


def recognises(word: str) -> bool:
    return word.rpartition("/")[2].lower().startswith(NAME)


def read_benchmark(words: Sequence[str], space: TileSpace) -> Benchmark:
    """Where the program's name has no type and layout, they are the config's, or fp16 and rcr."""
    name = words[0].rpartition("/")[2].lower()
    if not (named := re.fullmatch(rf"{NAME}(?:_([a-z]+\d+)(?:_([rc]{{3}}))?)?", name)):
        raise InputError(f"the program is {NAME}, or as {NAME}_bf16_rcr; not {quoted(words[0])}")
    dtype, layout = named[1] or space.dtype or "fp16", named[2] or space.layout or "rcr"
    if dtype not in DTYPE_BYTES:
        raise unknown("type", dtype, DTYPE_BYTES)
    given = _flags(words[1:])
    numbers = {x: whole_number(f"-{x}", given.get(x, str(n))) for x, n in _NUMBERS.items()}
    on = {x: _truth(x, given[x]) if x in given else usual for x, usual in _SWITCHES.items()}
    if on["structured_sparsity"]:
        raise InputError("cktune has no kernel for -structured_sparsity=true")
    for flag in ("verify", "init", "metric"):
        if numbers[flag] not in (0, 1, 2):
            raise InputError(f"-{flag} is 0, 1 or 2, not {numbers[flag]}")
    if numbers["split_k"] < 1:
        raise InputError(f"-split_k is at least 1, not {numbers['split_k']}")
    reading = gemm_reading(
        (numbers["m"], numbers["n"], numbers["k"]),
        layout,
        dtype,
        usual_output(dtype),
        strides=tuple(numbers[f"stride_{x}"] or None for x in "abc"),
    )
    command = Command(
        NAME,
        replace(reading, split_k=numbers["split_k"]),
        verify=numbers["verify"],
        init=2 - numbers["init"],  # random, linear and constant, the other way round
        log=on["log"],
        time=1,
        warmup=numbers["warmup"],
        iterations=numbers["repeat"],
    )
    return Benchmark(
        command,
        {x: given[x].lower() for x in _PINS if x in given},
        METRICS[numbers["metric"]],
        given.get("csv_filename", "") and f"{given['csv_filename']}.csv",
        on["json_output"],
        tuple(f"-{x}=false" for x in ("timer", "flush_cache") if not on[x]),
    )


def _flags(words: Sequence[str]) -> dict[str, str]:
    given = {}
    for word in words:
        if not (flag := re.fullmatch(r"-(\w+)=(.*)", word, re.DOTALL)):
            raise InputError(f"{NAME} takes flags such as -m=3840, not {quoted(word)}")
        name = "verify" if flag[1] == "v" else flag[1]
        if name not in _FLAGS:
            raise unknown(f"flag of {NAME}", name, _FLAGS)
        given[name] = flag[2]
    return given


def _truth(name: str, text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise InputError(f"-{name} is true or false, not {quoted(text)}")
    return _TRUTHS[text.lower()]
