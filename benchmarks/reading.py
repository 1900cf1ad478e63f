"""Time `cktune problems` on logs of a million lines, and show its peak memory.

Every line has its own process id, time or pointer, and one in ten is not a command.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

COMMAND = [sys.executable, "-c", "from cktune.service.cli import main; main()", "problems"]
FORMS = {
    "MIOpen": (
        "{line} MIOpen(HIP) {line}.25: Command [LogCmdConvolution] ./bin/MIOpenDriver convfp16 "
        "-n 8 -c {size} -H 56 -W 56 -k 64 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 --in_layout NHWC "
        "--fil_layout NHWC --out_layout NHWC -m conv -g 1 -F 1 -t 1\n"
    ),
    "hipBLASLt": (
        "[{line}] hipblaslt-bench --api_method c -m {size} -n 512 -k 1024 --lda 1024 --ldb 1024 "
        "--alpha 1.000000 --beta 0.000000 --transA T --transB N --batch_count 1 --a_type f16_r "
        "--b_type f16_r --c_type f16_r --d_type f16_r --compute_type f32_r --solution_index 7\n"
    ),
    "hipBLASLt's trace": (
        "[{line}][Trace][rocblaslt_matmul] A=0x{line:x} Adesc=[type=R_16F rows=64 cols={size} "
        "ld=64] Bdesc=[type=R_16F rows=64 cols=8 ld=64] Cdesc=[type=R_16F rows={size} cols=8 "
        "ld={size}] Ddesc=[type=R_16F rows={size} cols=8 ld={size}] computeDesc=[computeType="
        "COMPUTE_32F transA=OP_T transB=OP_N epilogue=EPILOGUE_DEFAULT] alpha=1 beta=0\n"
    ),
}
OTHER = "MIOpen(HIP) {line}.5: Info [FindSolutionImpl] ConvHipImplicitGemmGroupFwdXdlops\n"


def write_log(path: Path, form: str, lines: int, problems: int) -> None:
    rng = random.Random(0)
    with path.open("w") as log:
        for line in range(lines):
            size = 8 * rng.randint(1, problems)
            log.write((form if line % 10 else OTHER).format(line=line, size=size))


def main() -> None:
    with TemporaryDirectory() as folder:
        log = Path(folder) / "model.log"
        for name, form in FORMS.items():
            for lines in (100_000, 1_000_000):
                write_log(log, form, lines, problems=500)
                started = time.monotonic()
                with subprocess.Popen([*COMMAND, log], stdout=subprocess.DEVNULL) as process:
                    _, status, usage = os.wait4(process.pid, 0)
                if status:
                    sys.exit("cktune problems failed")
                print(
                    f"{name}, {lines:,} lines, {log.stat().st_size / 1e6:.0f} MB: "
                    f"{time.monotonic() - started:.1f} s, {usage.ru_utime:.1f} s of CPU, "
                    f"{usage.ru_maxrss / 1024:.0f} MiB"
                )


if __name__ == "__main__":
    main()
