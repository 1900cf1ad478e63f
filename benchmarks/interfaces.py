"""Every command, route and Python call that needs no compiler, on a small and a large input.

    python benchmarks/interfaces.py [--only PATTERN] [--folder DIR]

Times are CPU seconds, child processes included. A command is a whole process. A route's time is
that of a server which has started, with the client's. The stores hold invented results: the small
one of a job on 4 GEMMs, the large one of a job on 2,000. `--folder` keeps the inputs.
"""

import argparse
import gc
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil
from anyio.from_thread import start_blocking_portal
from planning import IdleExecutor, table
from sqlalchemy import insert

from cktune import codegen, solver
from cktune.hip.settings import load_settings
from cktune.service.rest.app import create_app
from cktune.service.schemas import JobRequest
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.store.tables import jobs
from cktune.service.tuning.executors import LocalPool
from cktune.service.tuning.tuner import Tuner

ARCH, JOB = "gfx942", f"{0:032x}"
PLAIN = "gemm bf16 M=1000 N=3072 K=768 layout=rcr"
CONV = "conv-fwd fp16 N=8 C=96 K=192 input=28x28 filter=3 pad=1"
NEAR = "gemm fp8 M=77 N=1280 K=6656 layout=rcr scale=block out=bf16"
FORMATS = ("row", "header", "builder", "library")
Case = tuple[str, Callable[[], object]]


@dataclass(frozen=True)
class Inputs:
    folder: Path
    layers: int  # of the workload; the log has 100 lines for each
    instances: int  # to list, to check and to write
    jobs: int

    @property
    def problems(self) -> list[str]:
        return list(map(str, table("block", self.layers, 4).problems))

    @property
    def rows(self) -> list[str]:
        return (self.folder / "rows.txt").read_text().splitlines()

    def make(self) -> None:
        self.folder.mkdir()
        workload = "\n".join(self.problems) + "\n"
        (self.folder / "log.txt").write_text(workload * 100)
        found = solver.Space(PLAIN, arch=ARCH).sample(self.instances, 0)
        (self.folder / "rows.txt").write_text("\n".join(map(codegen.instance_line, found)))
        body = JobRequest(workload=workload, arch=ARCH, consumer="aiter", pick=4)
        executor: Any = IdleExecutor(solver.find_target(ARCH), is_timed=True)
        database = Database(str(self.folder / "results.db"))
        report = Tuner(body.to_request(), Store(database), executor, 2, lambda *_: None).run()
        request = JobRequest.of(body.to_request()).model_dump(mode="json", by_alias=True)
        row = {"state": "succeeded", "request": request, "alive_at": 0, "result": None}
        rows = [row | {"id": f"{i:032x}", "created_at": i} for i in range(self.jobs)]
        with database.transaction() as connection:
            connection.execute(insert(jobs), [rows[0] | {"result": report.to_json()}, *rows[1:]])
        database.close()


def commands(inputs: Inputs) -> Iterator[Case]:
    def run(line: str) -> None:
        command = [Path(sys.executable).with_name("cktune"), *shlex.split(line)]
        variables = os.environ | {"CKTUNE_DB": "results.db"}
        done = subprocess.run(command, cwd=inputs.folder, env=variables, capture_output=True)
        if done.returncode:
            sys.exit(f"{line}: {done.stderr.decode()}")

    limit, known = f"--arch {ARCH} --limit {10 * inputs.instances}", inputs.problems[-1]
    (inputs.folder / "copy.db").unlink(missing_ok=True)
    for name, line in {
        "solve": f"solve '{PLAIN}' {limit}",
        "solve --json": f"solve '{PLAIN}' {limit} --json",
        **{f"solve --format {x}": f"solve '{CONV}' {limit} --format {x}" for x in FORMATS},
        "solve --format aiter": f"solve '{NEAR}' {limit} --format aiter",
        "solve --format config": f"solve '{PLAIN}' --arch {ARCH} --family tile --format config",
        "solve --sample": f"solve '{PLAIN}' --arch {ARCH} --sample {inputs.instances}",
        "solve --stock, GEMM": f"solve '{PLAIN}' {limit} --stock",
        "solve --stock, convolution": f"solve '{CONV}' {limit} --stock",
        "check": f"check rows.txt --arch {ARCH} --problem '{PLAIN}'",
        "problems": "problems log.txt",
        "problems --json": "problems log.txt --json",
        "best": f"best '{known}' --arch {ARCH}",
        "best --fallback": f"best '{NEAR}' --arch {ARCH} --fallback",
        "forget --dry-run": f"forget '{known}' --arch {ARCH} --dry-run",
        "export": "export all.jsonl",
        "import": "import all.jsonl --db copy.db",
        "import, again": "import all.jsonl --db copy.db",
        "doctor": "doctor",
    }.items():
        yield f"cktune {name}", partial(run, line)


def routes(inputs: Inputs) -> Iterator[Case]:
    def ask(method: str, path: str, **content: Any) -> None:
        reply = portal.call(partial(client.request, method, path, **content))
        if reply.is_error:
            sys.exit(f"{path}: {reply.text}")

    # With no lifespan, the server runs no job, and reads no winner ahead.
    database, arch = Database(str(inputs.folder / "results.db")), {"arch": ARCH}
    app = create_app(database, LocalPool(load_settings(), "cpu"))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    problems, limit = inputs.problems, {"limit": min(inputs.instances, 200)}
    job = arch | {"workload": "\n".join(problems)}
    bodies = {
        "/v1/solve": arch | limit | {"problem": PLAIN},
        "/v1/solve stock": arch | limit | {"problem": CONV, "stock": True},
        "/v1/check": arch | {"instances": inputs.rows},
        "/v1/best stored": arch | {"problems": problems[:1000]},
        "/v1/best near": arch | {"problems": [x.replace("K=", "K=1") for x in problems[:1000]]},
        "/v1/forget": arch | {"problem": problems[0], "dry_run": True},
        "/v1/preview": job,
        "/v1/jobs": job,
    }
    paths = ["/v1/model", "/metrics", "/v1/winners?limit=200", "/v1/winners?search=M%3D1+K%3D7168"]
    paths += ["/v1/jobs", "/v1/jobs?brief=true", f"/v1/best?arch={ARCH}&problem={NEAR}"]
    ends = ("", "?format=header", "/report", "/report?format=html", "/report?format=csv")
    with start_blocking_portal() as portal:
        ask("POST", "/v1/solve", json=arch)
        for path in [*paths, *(f"/v1/jobs/{JOB}{end}" for end in ends)]:
            yield f"GET {path.replace(JOB, 'ID')[:40]}", partial(ask, "GET", path)
        log = (inputs.folder / "log.txt").read_bytes()
        yield "POST /v1/problems", partial(ask, "POST", "/v1/problems", content=log)
        for name, body in bodies.items():
            yield f"POST {name}", partial(ask, "POST", name.split()[0], json=body)


def calls(inputs: Inputs) -> Iterator[Case]:
    text, target = "\n".join(inputs.rows), solver.find_target(ARCH)
    found = [entry.instances[0] for entry in codegen.read_instances(text)]
    source, problem = codegen.header(found, target), solver.read_problem(PLAIN)
    yield "solve", partial(solver.solve, CONV, arch=ARCH, limit=inputs.instances)
    yield "check", lambda: [solver.check(each, arch=ARCH, problem=PLAIN) for each in found]
    yield "estimate", lambda: [each.estimate(problem, target) for each in found]
    yield "read_instances, of C++", partial(codegen.read_instances, source)
    yield "header", partial(codegen.header, found, target)
    yield "instance_json", lambda: json.dumps(list(map(codegen.instance_json, found)))
    named = [each for each in found if each.family.name == "xdl-v3"]
    yield "with_type_string", lambda: codegen.with_type_string(codegen.type_string(named[0]), found)


def cpu_seconds() -> float:
    own = psutil.Process()
    running = (sum(child.cpu_times()[:2]) for child in own.children(recursive=True))
    return time.process_time() + sum(own.cpu_times()[2:4]) + sum(running)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        sizes = Inputs(folder / "small", 4, 4, 4), Inputs(folder / "large", 2000, 1000, 50)
        for inputs in sizes:
            if not inputs.folder.exists():
                inputs.make()
        print("| | small | large |\n|---|---|---|")
        for cases in (commands, routes, calls):
            for pair in zip(*map(cases, sizes), strict=True):
                if re.search(options.only, name := pair[0][0]):
                    gc.freeze()  # or a call would pay for collecting the others' objects
                    marks = [cpu_seconds(), *((call(), cpu_seconds())[1] for _, call in pair)]
                    small, large = marks[1] - marks[0], marks[2] - marks[1]
                    print(f"| {name} | {small:.2f} | {large:.2f} |", flush=True)


if __name__ == "__main__":
    main()
