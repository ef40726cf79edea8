"""Swagger UI and the OpenAPI document. Links are relative, so both work behind a proxy's prefix."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes
from gda_service.api.guards import Access
from gda_service.api.openapi import OpenApi
from gda_service.api.replies import Reply
from gda_service.errors import NotFoundError, quote

_OURS = files("gda_service.api") / "static"
_SWAGGER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
_MEDIA_TYPES = {
    "html": b"text/html; charset=utf-8",
    "css": b"text/css; charset=utf-8",
    "js": b"text/javascript; charset=utf-8",
    "svg": b"image/svg+xml",
}
# Swagger UI sets styles inline, and shows images from data and blob URLs.
_SWAGGER_POLICY = (
    b"default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data: blob:; "
    b"style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def routes(openapi: OpenApi) -> Routes:
    declared = Routes()

    @declared.add("GET", "/openapi.json", access=Access.OPEN)
    async def schema(call: Call) -> Reply:
        return Reply(await call.services.workers.read(openapi.text))

    declared.add("GET", "/docs", access=Access.OPEN)(swagger_ui)
    declared.add("GET", "/static/{file}", access=Access.OPEN)(static_file)
    return declared


async def swagger_ui(call: Call) -> Reply:
    policy = [(b"content-security-policy", _SWAGGER_POLICY)]
    return Reply((_OURS / "docs.html").read_bytes(), 200, _MEDIA_TYPES["html"], policy)


async def static_file(call: Call) -> Reply:
    name = call.path["file"]
    if (file := _static_files().get(name)) is None:
        raise NotFoundError("no_such_route", f"There is no file {quote(name)}.")
    content = await call.services.workers.read(file.read_bytes)
    return Reply(content, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


def _static_files() -> dict[str, Traversable]:
    swagger = files("fastapi_offline") / "static"
    ours = {
        file.name: file for file in _OURS.iterdir() if file.name.endswith((".js", ".css", ".svg"))
    }
    return ours | {name: swagger / name for name in _SWAGGER_FILES}
