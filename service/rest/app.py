"""The REST application: its middleware, its routes and its error replies."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST

from cktune.service.jobs.queue import JobQueue
from cktune.service.jobs.scheduler import JobRunner
from cktune.service.replies import Refusal, Workers
from cktune.service.rest.auth import AccessMiddleware
from cktune.service.rest.cache import AnswerCache, CacheMiddleware
from cktune.service.rest.metrics import Gauges, MetricsMiddleware
from cktune.service.rest.parameters import check_query
from cktune.service.rest.refusals import handle_errors
from cktune.service.rest.routes.best import lookup_routes
from cktune.service.rest.routes.describe import describe_routes
from cktune.service.rest.routes.jobs import job_routes
from cktune.service.rest.routes.model import model_routes
from cktune.service.rest.routes.solve import solver_routes
from cktune.service.rest.solver_pool import SolverPool
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.store.study_storage import StudyStorage
from cktune.service.tuning.executors import ExecutorPool

_PAGE = Path(__file__).parent / "static"


def create_app(
    database: Database,
    executors: ExecutorPool,
    *,
    token: str | None = None,
    studies: StudyStorage | None = None,
) -> FastAPI:
    queue, solvers = JobQueue(database), SolverPool()
    cache, gauges = AnswerCache(Store(database)), Gauges(queue, executors)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with cache.kept_fresh(), JobRunner(database, executors, cache.refresh, studies):
            yield

    app = FastAPI(
        title="cktune",
        version=version("cktune"),
        lifespan=lifespan,
        dependencies=[Depends(check_query)],
        responses={"4XX": {"model": Refusal}},
        docs_url=None,  # FastAPI's documentation pages load scripts from the internet
        redoc_url=None,
    )
    app.add_middleware(CacheMiddleware, cache)
    app.add_middleware(AccessMiddleware, token)
    app.add_middleware(MetricsMiddleware)  # the last added is the first to see a request
    handle_errors(app)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        return Response(gauges.exposition(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/workers")
    def workers() -> Workers:
        """The cluster's live workers. Without a broker there are none."""
        return Workers(workers=executors.workers())

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    app.include_router(model_routes())
    app.include_router(solver_routes(Store(database), solvers))
    app.include_router(describe_routes())
    app.include_router(lookup_routes(database, cache, solvers))
    app.include_router(job_routes(queue, solvers))
    # An editable install may be a tree of links.
    app.mount("/page", StaticFiles(directory=_PAGE, follow_symlink=True))
    return app
