"""A cache of look-ups. An exact match lasts until its problem gets a new winner, a fault or a
withdrawal. Any other match lasts until any problem does, and so does an estimate that other
problems' results correct."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from pydantic_core import from_json, to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cktune.service.rest.metrics import LOOKUPS
from cktune.service.schemas import BestQuery
from cktune.service.store.database import DatabaseError
from cktune.service.store.lookup import Setup, exact_json, stored_answers
from cktune.service.store.store import Mark, Store
from cktune.solver import CktuneError, find_target, read_problem

REFRESH_SECONDS = 0.2  # how late another process's winner can show
_MOST_REPLIES = 20_000  # of about 7 kB
_LONGEST_QUERY = 1000

Key = tuple[str, Setup]  # the problem's short form, and the caller's setup


class AnswerCache:
    """Replies as JSON. `mark` is the store's version, which each such change advances."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._replies: OrderedDict[Key, bytes] = OrderedDict()
        self._guesses: OrderedDict[Key, bytes] = OrderedDict()
        self._open_to_correction: set[Key] = set()
        self._lock, self._refreshing = threading.Lock(), threading.Lock()
        self.mark = store.mark()
        self.compilers = store.compilers()

    def get(self, key: Key) -> bytes | None:
        """An exact match."""
        return self._replies.get(key)

    def find(self, key: Key) -> dict[str, Any] | None:
        """Any match. Call `refresh` first, so that no guess hides a winner that was just stored."""
        reply = self.get(key) or self._guesses.get(key)
        return from_json(reply) if reply else None

    def put(self, found: dict[str, Any], setup: Setup, mark: Mark) -> None:
        """`mark` is from before `found` was read. If the store has changed, `found` is dropped."""
        reply, replies = (
            to_json(found),
            self._replies if found["match"] == "exact" else self._guesses,
        )
        with self._lock:
            if mark == self.mark:
                replies[found["problem"]["text"], setup] = reply
                best = found["best"]
                is_timed = best.get("verified_on") == "rocm" and best["time_ms"]
                if replies is self._replies and best["estimate_us"] and not is_timed:
                    self._open_to_correction.add((found["problem"]["text"], setup))
                if len(replies) > _MOST_REPLIES:
                    replies.popitem(last=False)

    def refresh(self) -> None:
        with self._refreshing:
            mark, changed = self._store.changes(self.mark)
            if not changed:
                return
            compilers = self._store.compilers()
            with self._lock:
                moved = {arch for (arch, _), _ in compilers.items() ^ self.compilers.items()}
                for key in list(self._replies):
                    if key[0] in changed or key[1].target.name in moved:
                        del self._replies[key]
                while self._open_to_correction:
                    self._replies.pop(self._open_to_correction.pop(), None)
                self._guesses.clear()
                self.compilers, self.mark = compilers, mark

    def _preload(self) -> None:
        """Loads only winners with AMD times, on problems with no fault. Any other answer needs all
        of its problem's measurements, so it is read at its first look-up."""
        mark, with_faults = self.mark, self._store.problems_with_faults()
        for winners in self._store.recent_winners(_MOST_REPLIES):
            problem, setup = winners[0].problem, Setup(find_target(winners[0].environment.arch))
            if any(map(setup.heeds_times, winners)) and str(problem) not in with_faults:
                answers = stored_answers(self._store, problem, setup, winners, set())
                if answer := next(answers, None):
                    self.put(exact_json(answer, setup, self.compilers), setup, mark)

    @contextmanager
    def kept_fresh(self) -> Iterator[None]:
        """Loads the recent winners, and then watches for new ones."""
        self._preload()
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


class CacheMiddleware:
    """ASGI middleware that serves cached answers before any routing."""

    def __init__(self, app: ASGIApp, cache: AnswerCache) -> None:
        self._app, self._cache = app, cache
        self._count = LOOKUPS.labels("exact")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        is_lookup = (scope.get("method"), scope.get("path")) == ("GET", "/v1/best")
        query = scope["query_string"] if is_lookup else b""
        key = _key(query) if 0 < len(query) <= _LONGEST_QUERY else None
        if key and (reply := self._cache.get(key)):
            self._count.inc()
            scope["route_path"] = scope["path"]
            app = Response(reply, media_type="application/json")
        await app(scope, receive, send)


@lru_cache(_MOST_REPLIES)
def _key(query_string: bytes) -> Key | None:
    try:
        pairs = parse_qsl(query_string.decode("latin-1"), keep_blank_values=True)
        query = BestQuery.model_validate(dict(pairs))
        problem = read_problem(query.problem, epilogue=query.epilogue)
        is_plain = len(pairs) == len(query.model_fields_set) and not query.format
        return (str(problem), Setup.of(query)) if is_plain else None
    except (ValueError, CktuneError):  # the route will say why
        return None
