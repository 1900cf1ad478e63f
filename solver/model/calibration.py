"""The constants of the cost estimate. benchmarks/estimate.py fits them to AMD's published results,
and writes calibration.json, which credits those."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cktune.solver.model.residual import Residual

FILE = Path(__file__).with_suffix(".json")
PIPELINES = ("gridwise", "v1", "v2", "v3", "v4", "v5")


class Constants(NamedTuple):
    """The defaults are from data sheets, and serve every GPU and op that has no calibration."""

    # Times as long as at the data sheet's rate.
    matrix: float = 1
    small_matrix: float = 0  # more, for the 16 x 16 instruction
    instruction: float = 1
    lds: float = 1
    cache: float = 1
    unused: float = 0
    evicted: float = 0  # more, like the next
    colliding: float = 0
    memory: float = 1
    miss: float = 0  # of L2
    atomic: float = 1
    transpose: float = 1
    # Cycles of a compute unit, for one of these in a wave.
    load: float = 0
    image_load: float = 0  # more
    lds_store: float = 0
    scaling: float = 0
    scale_line: float = 0
    burst: float = 0
    wave: float = 0  # outside the loop, like the next two
    output: float = 0
    store: float = 0
    # Cycles that a block waits.
    load_latency: float = 500
    step_latency: float = 0  # at the barriers
    start: float = 1000
    # Shares.
    stalling: float = 0  # of the other instructions, that hold the matrix cores up
    idle_loop: float = 0.5  # of the loop, that a SIMD with one wave idles
    idle_ends: float = 0  # the same outside the loop
    evening: float = 0  # of an uneven load, that the idle compute units make up for
    tail: float = 0  # of the empty part of the last round, that takes time all the same
    throttling: float = 0  # how much slower an MI300X runs under load than at its boost clock
    hiding: float = 0  # by this power of their number, a SIMD's waves further shorten its idling
    # The exponents of the norms: 1 is a sum, and a large one a maximum.
    loop_norm: float = 2
    unit_norm: float = 2
    kernel_norm: float = 2
    # Microseconds.
    launch_us: float = 0
    clearing_us: float = 0  # of the output, before atomic adds
    transposes_us: float = 0


class Pipeline(NamedTuple):
    """The factors by which one loop over K differs from what the `Constants` say."""

    loop: float = 1
    stalling: float = 1
    lds: float = 1
    idle: float = 1
    latency: float = 1
    start: float = 1


@dataclass(frozen=True)
class Calibration:
    """For one architecture and one kind of kernel."""

    constants: Constants
    pipelines: Mapping[str, Pipeline]
    residual: Residual | None
    errors: Mapping[str, float]  # by `error_class`: the median, on shapes that the fit never saw

    @classmethod
    def of(cls, fitted: Mapping[str, Any]) -> "Calibration":
        """From an entry of the file. The ideal pipeline has the best of each numbered one."""
        pipelines = {name: Pipeline(**own) for name, own in fitted["pipelines"].items()}
        pipelines["ideal"] = Pipeline(*map(min, *(pipelines[name] for name in PIPELINES[1:])))
        residual = Residual(**fitted["residual"]) if "residual" in fitted else None
        return cls(Constants(**fitted["constants"]), pipelines, residual, fitted["errors"])

    @cached_property
    def without_matrix_cores(self) -> Constants:
        """For ranking the DL kernels beside the others. The fit saw none, and they count all of
        their work as instructions and traffic."""
        return self.constants._replace(instruction=1, lds=1, cache=1)


def error_class(dtype_bytes: int, is_transposed: bool) -> str:
    return "transposed" if is_transposed else "8 bits" if dtype_bytes == 1 else "wider"


CALIBRATIONS = {
    (arch, kind): Calibration.of(fitted)
    for arch, kinds in json.loads(FILE.read_text("utf-8"))["architectures"].items()
    for kind, fitted in kinds.items()
}
