"""The page, Swagger UI and the OpenAPI documents. Links are relative, to suit a proxy's prefix."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from string import Template

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes
from gda_service.api.http.guards import Access
from gda_service.api.http.replies import Reply
from gda_service.api.openapi.document import OpenApi
from gda_service.api.openapi.model_document import model_openapi
from gda_service.errors import NotFoundError, quote
from gda_service.schemas.base import NoOptions
from gda_service.store.versions import Ref

_OURS = files("gda_service.api") / "static"
_SWAGGER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
_MEDIA_TYPES = {
    "html": b"text/html; charset=utf-8",
    "css": b"text/css; charset=utf-8",
    "js": b"text/javascript; charset=utf-8",
    "svg": b"image/svg+xml",
}
_POLICY = (
    b"default-src 'none'; script-src 'self'; connect-src 'self'; base-uri 'none'; "
    b"form-action 'none'; frame-ancestors 'none'; "
)
# With trusted types required and none defined, no string can become markup.
_PAGE_POLICY = _POLICY + (
    b"img-src 'self' blob:; style-src 'self'; require-trusted-types-for 'script'; "
    b"trusted-types 'none'"
)
# Swagger UI sets styles inline, and shows images from data and blob URLs.
_SWAGGER_POLICY = _POLICY + b"img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'"
# The modules of two releases must not be mixed.
_UNCACHED = (b"cache-control", b"no-cache")


def routes(openapi: OpenApi) -> Routes:
    declared = Routes()

    @declared.add("GET", "/openapi.json", access=Access.OPEN)
    async def schema(call: Call) -> Reply:
        return Reply(await call.run(lambda _: openapi.text()))

    @declared.add("GET", "/models/{ref}/openapi.json")
    async def model_schema(call: Call) -> Reply:
        call.options(NoOptions)
        ref = str(Ref.parse(call.path["ref"]))
        version = await call.version(ref)
        return Reply(await call.run(lambda _: model_openapi(openapi, ref, version)))

    declared.add("GET", "/", access=Access.OPEN)(page)
    declared.add("GET", "/docs", access=Access.OPEN)(swagger_ui)
    declared.add("GET", "/models/{ref}/docs", access=Access.OPEN)(model_swagger_ui)
    declared.add("GET", "/static/{file}", access=Access.OPEN)(static_file)
    return declared


async def page(call: Call) -> Reply:
    return _html("index.html", _PAGE_POLICY, asks_for_key=call.services.settings.needs_key)


async def swagger_ui(call: Call) -> Reply:
    return _html("docs.html", _SWAGGER_POLICY, asks_for_key=False)


async def model_swagger_ui(call: Call) -> Reply:
    """A browser sends no key for a page, so this is the same for every name, stored or not."""
    needs_key = call.services.settings.needs_key
    return _html("docs.html", _SWAGGER_POLICY, asks_for_key=needs_key, root="../../")


def _html(name: str, policy: bytes, *, asks_for_key: bool, root: str = "") -> Reply:
    template = Template((_OURS / name).read_text(encoding="utf-8"))
    text = template.substitute(root=root, key="needed" if asks_for_key else "optional")
    headers = [(b"content-security-policy", policy), _UNCACHED]
    return Reply(text.encode(), 200, _MEDIA_TYPES["html"], headers)


async def static_file(call: Call) -> Reply:
    name = call.path["file"]
    if (file := _static_files().get(name)) is None:
        raise NotFoundError("no_such_route", f"There is no file {quote(name)}.")
    content = await call.run(lambda _: file.read_bytes())
    return Reply(content, media_type=_MEDIA_TYPES[name.rpartition(".")[2]], headers=[_UNCACHED])


def _static_files() -> dict[str, Traversable]:
    swagger = files("fastapi_offline") / "static"
    ours = {
        file.name: file for file in _OURS.iterdir() if file.name.endswith((".js", ".css", ".svg"))
    }
    return ours | {name: swagger / name for name in _SWAGGER_FILES}
