"""Exact look-ups are answered from memory, until their problem gets a new winner."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cktune.service.database import DatabaseError
from cktune.service.rest.metrics import LOOKUPS
from cktune.service.store import Store

REFRESH_SECONDS = 0.2  # how late another process's winner can show
_MOST_REPLIES = 20_000  # of about 7 kB
_LONGEST_QUERY = 2000


class Memory:
    """Replies by their query string. `mark` moves on whenever the store gets a winner."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._replies: OrderedDict[bytes, tuple[str, bytes]] = OrderedDict()
        self._lock, self._refreshing = threading.Lock(), threading.Lock()
        self.mark, _ = store.changes(None)
        self.compilers = store.compilers()

    def recall(self, query: bytes) -> bytes | None:
        found = self._replies.get(query)
        return found[1] if found else None

    def keep(self, query: bytes, problem: str, reply: bytes, mark: int) -> None:
        """`mark` is from before the reply was read. If it has moved, the reply may be outdated."""
        with self._lock:
            if mark == self.mark and len(query) <= _LONGEST_QUERY:
                self._replies[query] = problem, reply
                if len(self._replies) > _MOST_REPLIES:
                    self._replies.popitem(last=False)

    def refresh(self) -> None:
        with self._refreshing:
            mark, changed = self._store.changes(self.mark)
            if not changed:
                return
            compilers = self._store.compilers()
            with self._lock:
                for query, (problem, _) in list(self._replies.items()):
                    if problem in changed or compilers != self.compilers:
                        del self._replies[query]
                self.compilers, self.mark = compilers, mark

    @contextmanager
    def kept_fresh(self) -> Iterator[None]:
        closing = threading.Event()

        def watch() -> None:
            while not closing.wait(REFRESH_SECONDS):
                with suppress(DatabaseError):  # the job runner logs it
                    self.refresh()

        thread = threading.Thread(target=watch, name="winners")
        thread.start()
        try:
            yield
        finally:
            closing.set()
            thread.join()


class Recall:
    """ASGI middleware that answers a repeated look-up without parsing it again."""

    def __init__(self, app: ASGIApp, memory: Memory) -> None:
        self._app, self._memory = app, memory
        self._count = LOOKUPS.labels("exact")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        is_lookup = (scope.get("method"), scope.get("path")) == ("GET", "/v1/best")
        if is_lookup and (reply := self._memory.recall(scope["query_string"])):
            self._count.inc()
            scope["route_path"] = scope["path"]
            app = Response(reply, media_type="application/json")
        await app(scope, receive, send)
