"""The child process in which candidates run: `child RUNNER SECONDS TASK RESULT`.

A kernel that crashes or hangs takes only this process with it.
"""

import ctypes
import pickle
import resource
import signal
import sys
from pathlib import Path


def main(runner: str, seconds: str, task: str, result: str) -> None:
    signal.alarm(int(seconds))  # holds even if the parent is gone
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Global, because builds take their HIP functions from it. Loaded before NumPy, so that the HIP
    # runtime gets the C++ library that it came with.
    library = ctypes.CDLL(runner, ctypes.RTLD_GLOBAL)
    from cktune.hip.session import serve

    Path(result).write_bytes(pickle.dumps(serve(library, *pickle.loads(Path(task).read_bytes()))))


if __name__ == "__main__":
    main(*sys.argv[1:])
