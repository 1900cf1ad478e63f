"""How many exact look-ups a second `cktune serve` answers, beside /healthz, idle and in a job.

    python benchmarks/lookup.py [--db URL] [--problems 10000] [--each 100] [--seconds 5]
    python benchmarks/lookup.py --misses --problems 5000

It fills an empty database with invented measurements, and needs `wrk` to make the load. The job
is a real one: it compiles CK kernels into an empty cache, and verifies them on the CPU.
With `--misses` there is no load and no job: it times look-ups that no stored winner fits.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import psutil
from sqlalchemy import func, insert, select

from cktune.hip.results import Environment, Resources
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain.find import PINNED_CK
from cktune.service.client import Client, JobRequest
from cktune.service.store import tables
from cktune.service.store.database import Database
from cktune.service.store.records import InstanceRecord
from cktune.service.store.store import kind_of, row_id
from cktune.solver import Problem, read_problem, solve

ARCH = "gfx1030"
ROUNDS = 3
# Asks for the paths in a file, one after the other, round and round.
SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request() at = at % #requests + 1; return requests[at] end
"""


def fill(url: str, problems: list[Problem], each: int) -> None:
    environment = Environment(ARCH, "rocm", "invented", 1, PINNED_CK, "invented", "", "invented")
    rows = solve(problems[0], arch=ARCH, family="dl", limit=each)
    records = [InstanceRecord.of(one) for one in rows]
    result = {"outcome": "ok", "message": "", "samples_ms": [1.0] * 10, "created_at": 0}
    result["resources"] = asdict(Resources(100, 50, 4096, 0, 0, 0))
    measurements = tables.measurements
    with Database(url).transaction() as connection:
        if connection.scalar(select(func.count()).select_from(tables.problems)):
            sys.exit("the database must be empty, since it gets invented results")
        keys = {"environment_id": row_id(connection, tables.environments, asdict(environment))}
        instances = [
            row_id(connection, tables.instances, {"digest": one.digest}, **one.model_dump())
            for one in records
        ]
        for problem in problems:
            key = {"text": str(problem)}
            keys["problem_id"] = row_id(connection, tables.problems, key, kind=kind_of(problem))
            own = [keys | result | {"instance_id": id_} for id_ in instances]
            ids = connection.scalars(insert(measurements).returning(measurements.c.id), own).all()
            winner = {"best_id": ids[0], "stock_id": ids[-1], "stock_tried": 1, "stock_shipped": 1}
            connection.execute(insert(tables.winners), keys | winner | {"created_at": 0})
        print(f"{connection.scalar(select(func.count(measurements.c.id))):,} measurements")


def rate(url: str, paths: list[str], seconds: int, folder: Path) -> float:
    (folder / "paths").write_text("\n".join(paths))
    (folder / "load.lua").write_text(SCRIPT)
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "--timeout=30s", "-sload.lua", url, "paths"]
    report = subprocess.check_output(command, cwd=folder, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(report)
    return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])


def compare(
    label: str, url: str, paths: list[str], seconds: int, folder: Path, rounds: int
) -> None:
    pairs = [[rate(url, p, seconds, folder) for p in (["/healthz"], paths)] for _ in range(rounds)]
    health, lookups = map(median, zip(*pairs, strict=True))
    print(
        f"{label:<14} /healthz {health:6.0f}/s  look-up {lookups:6.0f}/s  {lookups / health:.2f}x"
    )


def measure(client: Client, problems: list[Problem], seconds: int, folder: Path) -> None:
    paths = [f"/v1/best?{urlencode({'problem': each, 'arch': ARCH})}" for each in problems]
    compare("just started", client.url, paths, seconds, folder, 1)
    if {client.best(each, arch=ARCH).match for each in problems[::10]} != {"exact"}:
        sys.exit("a look-up was not exact")
    compare("idle", client.url, paths, seconds, folder, ROUNDS)
    job = client.submit(JobRequest(problem=str(problems[0]), arch=ARCH, family="dl", trials=200))
    while client.job(job.id).state == "queued":
        time.sleep(0.1)
    compare("in a job", client.url, paths, seconds, folder, ROUNDS)
    if client.job(job.id).state != "running":
        sys.exit(f"the job did not run all the while: {client.job(job.id)}")
    client.cancel(job.id)


def measure_misses(client: Client, problem: Problem, server: psutil.Process) -> None:
    """No winner's vectors fit an odd number of channels. The solver's time is not the server's."""
    for label, channels in (("the first miss", 63), ("another miss", 61), ("the same again", 61)):
        cpu, wall = sum(server.cpu_times()[:2]), time.monotonic()
        match = client.best(replace(problem, C=channels), arch=ARCH).match
        cpu, wall = sum(server.cpu_times()[:2]) - cpu, time.monotonic() - wall
        print(f"{label:<14} {match}  {cpu:.2f} CPU s in the server  {wall:.3f} s with the solver")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="an empty database; default: a temporary SQLite file")
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--each", type=int, default=100, help="measurements of each problem")
    parser.add_argument("--seconds", type=int, default=5, help="of each run of wrk")
    parser.add_argument("--misses", action="store_true")
    options = parser.parse_args()
    problems = [
        read_problem(f"conv-fwd fp16 C=64 K=64 input={32 + i % 100}x{32 + i // 100} filter=3 pad=1")
        for i in range(options.problems)
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        url = options.db or str(folder / "results.db")
        fill(url, problems, options.each)
        (toolchain := BuildSettings().cache.absolute() / "toolchain").mkdir(
            parents=True, exist_ok=True
        )
        (folder / "toolchain").symlink_to(toolchain)
        variables = os.environ | {"CKTUNE_DB": url, "CKTUNE_CACHE": name, "CKTUNE_BROKER": ""}
        command = [Path(sys.executable).with_name("cktune"), "serve", "--port=0", "--backend=cpu"]
        variables["CKTUNE_TOKEN"] = ""
        with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as server:
            try:
                address = re.findall(r"http://\S+", server.stderr.readline())[-1]
                client = Client(address)
                started = time.monotonic()
                client.workers()
                print(f"the first answer came after {time.monotonic() - started:.1f} s")
                if options.misses:
                    measure_misses(client, problems[len(problems) // 2], psutil.Process(server.pid))
                else:
                    measure(client, problems, options.seconds, folder)
            finally:
                server.terminate()
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
