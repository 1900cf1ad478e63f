"""The child process in which candidates run: `child_main RUNNER FOLDER`. See `child_pool`.

A kernel that crashes or hangs takes only this process with it.
"""

import ctypes
import os
import pickle
import resource
import select
import signal
import sys
from pathlib import Path

GO, DONE = b"g", b"d"
# It then ends, which frees its GPU memory and the kernels that it has loaded.
_IDLE_SECONDS, _MOST_TASKS = 90, 2000


def main(runner: str, folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Otherwise NumPy's idle threads spin, on the cores that the compilers need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Global, because builds take their HIP functions from it. Loaded before NumPy, so that the HIP
    # runtime gets the C++ library that it came with.
    library = ctypes.CDLL(runner, ctypes.RTLD_GLOBAL)
    from cktune.hip.run.hip_api import Session, serve

    session = Session(library)
    with (folder / "to").open("r+b", 0) as requests, (folder / "from").open("r+b", 0) as replies:
        for _ in range(_MOST_TASKS):
            if not select.select([requests], [], [], _IDLE_SECONDS)[0] or requests.read(1) != GO:
                return
            pose_as, task, seconds = pickle.loads((folder / "task").read_bytes())
            signal.alarm(seconds)
            (folder / "result").write_bytes(pickle.dumps(serve(session, pose_as, task)))
            signal.alarm(0)
            replies.write(DONE)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
