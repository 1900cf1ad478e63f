"""Keeping the search's linear algebra on one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()  # the limit is the whole process's, and a server runs several jobs


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The matrices are small, and compilers keep every core busy. BLAS's threads would spin while
    they wait for the one among them that has no core. The caller's own limit comes back after."""
    with _lock, _controller().limit(limits=1, user_api="blas"):
        yield
