"""The `cktune` command. Each command imports what only it needs, so that `solve` starts quickly."""

import atexit
import gc
import io
import logging
import signal
import sys
from typing import Any


def __getattr__(name: str) -> Any:
    """`app` has all the commands, and so imports them all."""
    if name != "app":
        raise AttributeError(name)
    from cktune.service.cli.application import make_app

    return make_app()


def main() -> None:
    asked = "".join(sys.argv[1:2])
    gc.disable()  # imports and the solver make many objects, and next to no garbage
    from cktune.service.cli.application import make_app
    from cktune.service.cli.output import MessageHandler, say
    from cktune.solver import CktuneError, NotFoundError

    app = make_app(asked)
    gc.freeze()
    if asked == "solve":
        atexit.register(gc.freeze)  # or Python's exit would go through all that the solver cached
    else:
        gc.set_threshold(50_000)
        gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a verdict may quote any character
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("cktune")
    logger.handlers, logger.propagate = [MessageHandler()], False
    logger.setLevel(logging.INFO)
    # Being terminated, or losing the terminal, is like Ctrl-C: no child is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        app()
    except (CktuneError, OSError) as error:
        say(f"cktune: {error}")
        sys.exit(1 if isinstance(error, NotFoundError) else 2)
