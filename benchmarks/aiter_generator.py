"""Does AITER's own generator, given one of our lines, write an instance with our machine code?

    python benchmarks/aiter_generator.py [--arch gfx942] [MODULE ...]

Unlike cktune itself, this runs AITER's code: the pinned generator, in a temporary copy. Both
instances are compiled by cktune's toolchain with the options of CK's build, and ours is verified
on the CPU. A module takes one to three minutes of one core.
"""

import argparse
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import MagicMock, patch

from machine_code import machine_code

from cktune.codegen import compile_flags
from cktune.codegen.aiter.tables import Entry, Table, new_lines, read_table
from cktune.hip.builds.builder import CODE_OBJECT, Build
from cktune.hip.executor import LocalExecutor, Plan
from cktune.hip.toolchain.download import AITER
from cktune.solver import Instance, Problem, Space, find_target, read_problem
from cktune.solver.consumers.aiter import MODULES, Module

# The end of the name of the generator's file for a bf16 output and fp32 scales.
FILES = {"ck_gemm_a8w8": "_abI8_dF32_eB16.cpp", "ck_batched_gemm_bf16": ".cpp"}
USUAL_FILE = "_dFP32_eBF16.cpp"
TORCH = ("torch/extension.h", "ATen/ATen.h", "ATen/hip/HIPContext.h")
TORCH += tuple(f"ATen/hip/impl/HIP{x}MasqueradingAsCUDA.h" for x in ("GuardImpl", "Stream"))


# s_getpc_b64 and s_add_u32, whose operand is the distance to a constant. The linker sets that.
DISTANCE = re.compile(rb"(?s)(\x00\x1c.\xbe.\xff.\x80)....")


def functions(code_object: Path) -> list[bytes]:
    return [DISTANCE.sub(rb"\1", code) for code in machine_code(code_object).values()]


def problem_for(module: Module) -> Problem:
    kind = f"scale={module.scale} preshuffle={'preshuffled' in module.kind:d}"
    batch = 1 + (module.kind == "batched")
    shape = f"M=24 N=7168 K=2048 batch={batch} layout=rcr out=bf16"
    return read_problem(f"gemm {module.dtypes[0]} {shape} {kind}")


def choose(space: Space, table: Table) -> list[Instance]:
    """The new proposals up to the first whose name was taken, or else the first alone."""
    entries = table.entries(islice(space.ranked(), 200))
    new = [instance for instance, entry in entries.items() if entry.id not in table.lines]
    renamed = [each for each in new if entries[each].line != entries[each].line.usual()]
    return new[: new.index((renamed or new)[0]) + 1]


def generate(copy: Path, table: Table, lines: str, entry: Entry) -> Path:
    """Adds the lines to the copy's table, and gives the generator's source file for `entry`."""
    file, start = copy / Path(table.file).name, f"\n{table.variable} = {{\n"
    file.write_text(file.read_text().replace(start, start + lines))
    unused = dict.fromkeys(["torch", "pandas"], MagicMock())
    with patch.dict(sys.modules, unused), patch.object(sys, "path", [str(copy), *sys.path]):
        names = runpy.run_path(str(copy / "gen_instances.py"))
    kernels = names[table.variable]
    assert sorted(kernels) == list(range(len(kernels))), "AITER's tuner counts the ids off"
    assert [id_ for id_, each in kernels.items() if each.name == entry.name] == [entry.id]
    (generator,) = (value for name, value in names.items() if name.endswith("codegen"))
    generator(str(copy)).gen_instances({entry.id: kernels[entry.id]})
    return copy / "instances" / (entry.name + FILES.get(table.module.name, USUAL_FILE))


def compile_theirs(executor: LocalExecutor, copy: Path, source: Path) -> list[bytes]:
    for name in TORCH:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_text(f'#include "{Path(__file__).absolute().parent}/torch_stub.hpp"')
    toolchain, options = executor.toolchain, shlex.split(executor.environment.flags)
    flags = [*compile_flags(executor.device.target, options), *toolchain.search_flags, CODE_OBJECT]
    flags += [f"-I{x}" for x in (copy, copy / "impl", copy / "include")]
    flags += [f"-I{toolchain.ck}/library/include", "-DUSE_ROCM", "-w"]
    device = ["--cuda-device-only", "--no-gpu-bundle-output", "-c", "-otheirs.co"]
    subprocess.run([toolchain.clang, *flags, *device, source], cwd=copy, check=True)
    return functions(copy / "theirs.co")


def compare(executor: LocalExecutor, module: Module) -> bool:
    target, csrc = executor.device.target, AITER.install(executor.toolchain.cache)
    space, table = (
        Space(problem_for(module), arch=target, consumer="aiter"),
        read_table(csrc, module),
    )
    instances = choose(space, table)
    lines, _ = new_lines(instances, target, lambda _: table, "model")
    entry = table.entries(instances)[instances[-1]]
    with TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(csrc / module.name, Path(folder, module.name)))
        theirs = compile_theirs(executor, copy, generate(copy, table, lines, entry))
    (build,) = executor.build(instances[-1:])
    assert isinstance(build, Build), build
    plan = executor.plan(build, space.problem)
    outcome = executor.measure(plan).outcome if isinstance(plan, Plan) else plan.outcome
    ours = functions(build.code_object)
    same = sum(code in theirs for code in ours)
    print(f"{entry.name}: {outcome}; {same} of our {len(ours)} kernels are AITER's")
    return outcome == "ok" and same == len(ours) > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=[each.name for each in MODULES])
    parser.add_argument("--arch", default="gfx942")
    options, by_name = parser.parse_args(), {each.name: each for each in MODULES}
    with LocalExecutor.open(find_target(options.arch), "cpu", ops=["gemm"]) as executor:
        results = [compare(executor, by_name[name]) for name in options.modules]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
