"""The application factory."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import compile_path
from starlette.types import ASGIApp

from gda_service.api.call import Call
from gda_service.api.counters import SharedCounters
from gda_service.api.endpoint import Endpoint
from gda_service.api.http.gateway import Gateway, Shortcut
from gda_service.api.http.guards import Access
from gda_service.api.http.problems import problem
from gda_service.api.http.replies import Reply
from gda_service.api.kserve import routes as kserve
from gda_service.api.openapi.document import OpenApi
from gda_service.api.routes import (
    analysis,
    docs,
    learning,
    models,
    plots,
    scoring,
    service,
    statistics,
    transfer,
    versions,
)
from gda_service.api.services import Services
from gda_service.errors import GdaError, MethodError, NotFoundError, quote, suggestion
from gda_service.settings import Settings

ENDPOINTS = [
    *models.routes,
    *scoring.routes,
    *analysis.routes,
    *statistics.routes,
    *plots.routes,
    *learning.routes,
    *versions.routes,
    *transfer.routes,
    *kserve.routes,
    *service.routes,
]


def create_app(settings: Settings | None = None, counters: SharedCounters | None = None) -> ASGIApp:
    """Opens the database now, and closes it when the application's lifespan ends."""
    services = Services(settings or Settings.load(), counters)
    gateway = Gateway(services)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await services.close()

    def through_gateway(endpoint: Endpoint) -> Callable[[Request], Awaitable[Response]]:
        async def route(request: Request) -> Response:
            return await gateway.answer(
                endpoint, request.scope, request.receive, request.path_params
            )

        return route

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    endpoints = [*ENDPOINTS, *docs.routes(OpenApi(ENDPOINTS))]
    for endpoint in endpoints:
        app.add_api_route(endpoint.path, through_gateway(endpoint), methods=[endpoint.method])
    unrouted = through_gateway(_unrouted(endpoints, problem))
    unrouted_in_protocol = through_gateway(_unrouted(endpoints, kserve.protocol_error))

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, _: HTTPException) -> Response:
        in_protocol = f"{request.scope['path']}/".startswith(f"{kserve.PREFIX}/")
        return await (unrouted_in_protocol if in_protocol else unrouted)(request)

    return Shortcut(app, gateway, endpoints)


def _unrouted(endpoints: list[Endpoint], on_error: Callable[[GdaError], Reply]) -> Endpoint:
    async def refuse(call: Call) -> Reply:
        path = call.scope["path"]
        methods = sorted({e.method for e in endpoints if compile_path(e.path)[0].match(path)})
        if not methods:
            hint = suggestion(path, (endpoint.path for endpoint in endpoints))
            raise NotFoundError("no_such_route", f"No route is at {quote(path)}; see /docs.{hint}")
        reply = on_error(MethodError("wrong_method", f"This route takes {' or '.join(methods)}."))
        reply.raw_headers.append((b"allow", ", ".join(methods).encode()))
        return reply

    return Endpoint("other", "unmatched", refuse, access=Access.OPEN, on_error=on_error)
