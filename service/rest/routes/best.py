"""The routes that read winners, and withdraw them."""

import logging
import time
from collections import OrderedDict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from cktune.codegen.formats import FORMATS
from cktune.service.answer import best_selection, predicted_json
from cktune.service.replies import Batch, Best, Forgotten, WinnerPage
from cktune.service.rest.cache import AnswerCache
from cktune.service.rest.metrics import LOOKUPS
from cktune.service.rest.routes import OR_TEXT, text_response
from cktune.service.rest.solver_pool import SolverPool, SolverTimeoutError
from cktune.service.schemas import LARGEST_PAGE, Asker, BatchRequest, BestQuery, ForgetRequest
from cktune.service.store.database import Database, DatabaseError
from cktune.service.store.forget import forget
from cktune.service.store.lookup import Setup, corrected, prediction_key, stored_json
from cktune.service.store.store import Store
from cktune.solver import CktuneError, Problem, find_target, read_problem

log = logging.getLogger(__name__)

BATCH_SECONDS = 60
_MOST_PREDICTIONS = 5000


def lookup_routes(database: Database, cache: AnswerCache, solvers: SolverPool) -> APIRouter:
    router, store = APIRouter(), Store(database)
    predictions: OrderedDict[object, dict[str, Any]] = OrderedDict()

    async def look_up(line: str, asker: Asker, may_solve: bool = True) -> dict[str, Any]:
        problem, setup = read_problem(line, epilogue=asker.epilogue), Setup.of(asker)
        mark = cache.mark
        if not (found := cache.find((str(problem), setup))):
            found = await run_in_threadpool(stored_json, store, problem, setup, cache.compilers)
            found = found or await predict(problem, setup, may_solve)
            cache.put(found, setup, mark)
        LOOKUPS.labels(found["match"]).inc()
        return found

    async def predict(problem: Problem, setup: Setup, may_solve: bool) -> dict[str, Any]:
        key = await run_in_threadpool(prediction_key, store, problem, setup)
        if not (found := predictions.get(key)):
            if not may_solve:
                raise SolverTimeoutError(
                    f"a batch has {BATCH_SECONDS} s; send it again for the rest"
                )
            found = predictions[key] = await solvers.ask(predicted_json, *key)
            if len(predictions) > _MOST_PREDICTIONS:
                predictions.popitem(last=False)
        return await run_in_threadpool(corrected, store, problem, setup, found)

    @router.get("/v1/best", response_model=Best, responses=OR_TEXT)
    async def best(query: Annotated[BestQuery, Query()]) -> Response:
        """The problem's winner; else a near shape's, if it is legal here; else the model's best."""
        await run_in_threadpool(cache.refresh)
        found = await look_up(query.problem, query)
        if query.format:
            form, selection = FORMATS[query.format], best_selection(Best(**found))
            return text_response(await run_in_threadpool(form.write, selection))
        return JSONResponse(found)

    @router.post("/v1/best", response_model=Batch)
    async def batch(body: BatchRequest) -> Response:
        """An answer for each problem, in order. A problem with no answer gets an error instead."""
        find_target(body.arch)
        await run_in_threadpool(cache.refresh)
        deadline = time.monotonic() + BATCH_SECONDS
        answers = {}
        for line in dict.fromkeys(body.problems):
            try:
                answers[line] = await look_up(line, body, time.monotonic() < deadline)
            except DatabaseError:
                raise
            except CktuneError as error:
                answers[line] = {"problem": line, "error": str(error)}
        return JSONResponse({"answers": [answers[line] for line in body.problems]})

    @router.get("/v1/winners", response_model=WinnerPage)
    def winners(
        arch: str | None = None,
        search: Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")] = "",
        before: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
        limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 50,
    ) -> Response:
        """The winner of each problem in each environment, the last stored first."""
        name = find_target(arch).name if arch else None
        answers, following = store.browse(name, search.split(), before, limit)
        return JSONResponse({"winners": [each.to_json() for each in answers], "next": following})

    @router.post("/v1/forget")
    def withdraw(body: ForgetRequest) -> Forgotten:
        """Withdraw a problem's results, and list them. With `dry_run`, only list them."""
        reply = forget(database, body)
        if not body.dry_run and (count := sum(each.measurements for each in reply.withdrawn)):
            log.info(
                "Withdrew %d measurements of %s on %s", count, reply.problem["text"], reply.arch
            )
            cache.refresh()
        return reply

    return router
