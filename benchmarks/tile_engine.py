"""Tile Engine's own filter beside the model, on Tile Engine's default config.

    python benchmarks/tile_engine.py [--arch gfx942] [--sample 8]

It counts the configurations that the filter passes and a rule refuses, and builds and runs a sample
of them. It fails if one of those is right.
"""

import argparse
import contextlib
import io
import random
import runpy
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from cktune.codegen.formats.tile_engine import kernel_name
from cktune.hip.executor import LocalExecutor
from cktune.hip.settings import load_settings
from cktune.service.tuning.verify import prove
from cktune.solver import Instance, Target, find_target
from cktune.solver.engine.checking import violations
from cktune.solver.ops.gemm.tile import FAMILY
from cktune.solver.readers.tools.tile_config import TILE_KEYS, read_tile_space

KINDS = list(product(("fp16", "bf16", "fp8"), ("rcr", "rrr", "crr", "ccr")))


def passed(ck: Path, target: Target) -> Iterator[Instance]:
    theirs = runpy.run_path(str(ck / "tile_engine/ops/commons/validation_utils.py"))
    pins = read_tile_space(
        (ck / "tile_engine/ops/gemm/configs/default_config.json").read_text()
    ).pins
    rest = {name: values for name, values in pins.items() if name not in TILE_KEYS}
    traits = [dict(zip(rest, values, strict=True)) for values in product(*rest.values())]
    for (dtype, layout), tile in product(KINDS, product(*map(pins.get, TILE_KEYS))):
        types = dtype, dtype, "fp16" if dtype == "fp8" else dtype
        signature = replace(FAMILY.short_form, dtype=dtype, layout=layout)
        for pipeline in rest["pipeline"]:
            if theirs["is_tile_config_valid"](*tile, *types, pipeline, layout, target.name):
                for own in (each for each in traits if each["pipeline"] == pipeline):
                    if theirs["is_trait_combination_valid"](
                        pipeline, own["epilogue"], own["scheduler"]
                    ):
                        params = dict(zip(TILE_KEYS, tile, strict=True)) | own | {"KBatch": 1}
                        yield Instance.of(FAMILY, signature, params)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="gfx942")
    parser.add_argument("--sample", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    target = find_target(options.arch)
    with LocalExecutor.open(target, "cpu") as executor:
        with contextlib.redirect_stdout(io.StringIO()):  # the filter prints
            faults = {
                each: violations(each, target) for each in passed(executor.toolchain.ck, target)
            }
        refused = [each for each in faults if faults[each]]
        print(
            f"The filter passes {len(faults):,}, and the model refuses {len(refused):,} of those:"
        )
        print(dict(Counter(faults[each][0].rule for each in refused)), flush=True)
        sample = random.Random(options.seed).sample(refused, min(options.sample, len(refused)))
        outcomes = Counter()
        for result in prove(executor, sample, None, load_settings().compilers):
            outcomes[str(result.outcome)] += 1
            rule = faults[result.instance][0].rule
            print(
                kernel_name(result.instance), rule, result.outcome, result.message[:150], flush=True
            )
    print(dict(outcomes))
    raise SystemExit(outcomes["ok"] > 0)


if __name__ == "__main__":
    main()
