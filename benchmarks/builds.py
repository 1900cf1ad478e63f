"""The CPU time of cktune's builds, beside one plain host-and-device compile for each instance.

    python benchmarks/builds.py [--each 8] [--final]

It builds the first instances that `solve` proposes for a convolution, in four families, into an
empty cache. It fails if the machine code of any kernel differs from the plain compile's. The
builds are drafts, or with `--final` full builds of the kernels that the convolution launches.
"""

import argparse
import resource
import shlex
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from machine_code import machine_code

from cktune.codegen import compile_flags, harness
from cktune.codegen.flags import draft_flags
from cktune.hip.builds.builder import LARGEST_BATCH
from cktune.hip.executor import LocalExecutor
from cktune.hip.settings import load_settings
from cktune.service.tuning.verify import prove
from cktune.solver import Instance, find_target, read_problem, solve

PROBLEM = read_problem("conv-fwd fp16 N=8 C=64 K=64 input=56x56 filter=3 pad=1")
FAMILIES = {"dl": "gfx1030", "wmma": "gfx1100", "xdl": "gfx942", "xdl-v3": "gfx942"}
SETTINGS = load_settings()


def cpu_seconds() -> float:
    """Of this process, and of the children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def spend(work: Callable[[Any], Any], items: Iterable[Any]) -> tuple[float, list[Any]]:
    started = cpu_seconds()
    with ThreadPoolExecutor(SETTINGS.compilers) as pool:
        results = list(pool.map(work, items))
    return cpu_seconds() - started, results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=8, help="instances of each family")
    parser.add_argument("--final", action="store_true", help="with CK's inlining options")
    options = parser.parse_args()
    each, is_draft = options.each, not options.final
    instances = {f: solve(PROBLEM, arch=arch, family=f, limit=each) for f, arch in FAMILIES.items()}
    starts = range(0, each, LARGEST_BATCH)
    batches = [own[at : at + LARGEST_BATCH] for own in instances.values() for at in starts]
    everything = [instance for batch in batches for instance in batch]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "toolchain").symlink_to(SETTINGS.cache.absolute() / "toolchain")

        def on_executor(instance: Instance) -> Any:
            target = find_target(FAMILIES[instance.family.name])
            return LocalExecutor.open(
                target, "cpu", settings=SETTINGS.model_copy(update={"cache": folder})
            )

        def build(batch: list[Instance]) -> list[dict[str, bytes]]:
            with on_executor(batch[0]) as executor:
                builds = executor.build(batch, draft=is_draft, problems=[PROBLEM] * len(batch))
                return [machine_code(built.code_object) for built in builds]

        def launched(instance: Instance) -> frozenset[str]:
            with on_executor(instance) as executor:
                return executor.kernels(instance, PROBLEM)

        def verify(batch: list[Instance]) -> bool:
            with on_executor(batch[0]) as executor:
                return all(result.ok for result in prove(executor, batch, PROBLEM, 1))

        def compile_plainly(instance: Instance) -> dict[str, bytes]:
            with on_executor(instance) as executor, TemporaryDirectory() as own:
                Path(own, "user.hip").write_text(harness([instance]))
                own_flags = shlex.split(executor.environment.flags)
                own_flags = draft_flags(own_flags) if is_draft else own_flags
                flags = compile_flags(executor.device.target, own_flags)
                flags += executor.toolchain.search_flags
                command = [executor.toolchain.clang, *flags, "-w", "-c", "user.hip"]
                # The driver's two halves, since not every clang has the bundler that joins them.
                device = ["--cuda-device-only", "--no-gpu-bundle-output", "-ouser.co"]
                subprocess.run([*command, *device], cwd=own, check=True)
                subprocess.run([*command, "--cuda-host-only"], cwd=own, check=True)
                return machine_code(Path(own, "user.co"))

        plain, theirs = spend(compile_plainly, everything)
        if options.final:  # a job has its drafts by then
            names = map(launched, everything)
            theirs = [{x: code[x] for x in own} for code, own in zip(theirs, names, strict=True)]
        building, ours = spend(build, batches)
        verifying, right = spend(verify, batches)
    pairs = zip(theirs, (code for batch in ours for code in batch), strict=True)
    same = [plainly.items() <= code.items() for plainly, code in pairs]
    for what, seconds in ("plain", plain), ("built", building), ("verified", building + verifying):
        print(f"{what}: {seconds / len(same):.1f} s for each instance, {plain / seconds:.2f}x")
    print(f"{sum(same)} of {len(same)} instances have the same kernels; all right: {all(right)}")
    for instance in (each for each, is_same in zip(everything, same, strict=True) if not is_same):
        print("  differs:", instance.family.name, instance.row)
    raise SystemExit(not (all(same) and all(right)))


if __name__ == "__main__":
    main()
