"""About the service itself: variants, health and metrics."""

from contextlib import suppress

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.http.guards import Access
from gda_service.api.http.replies import Reply
from gda_service.api.routes.variant_guide import describe_variants
from gda_service.errors import UnavailableError
from gda_service.schemas.base import NoOptions
from gda_service.schemas.service import Health, VariantList

routes = Routes()


@routes.add(
    "GET", "/variants", Section.SERVICE, "List the variants", Access.OPEN, reply=VariantList
)
async def list_variants(call: Call) -> Reply:
    """What each variant assumes, what it costs, and when to choose it."""
    call.options(NoOptions)
    return Reply(describe_variants().model_dump_json().encode())


@routes.add("GET", "/health/live", Section.SERVICE, "Is it running?", Access.OPEN, reply=Health)
async def live(call: Call) -> Reply:
    """Answers as long as the process does."""
    call.options(NoOptions)
    return Reply(b'{"status":"ok"}')


@routes.add("GET", "/health/ready", Section.SERVICE, "Can it answer?", Access.OPEN, reply=Health)
async def ready(call: Call) -> Reply:
    """The store is open and migrated.

    While it is out of reach, read-only or damaged, the status is `degraded`. The reply is still
    200: cached models keep answering, and taking every replica out of service would stop them.
    """
    call.options(NoOptions)
    health = Health(status="ok" if call.services.database.is_healthy() else "degraded")
    return Reply(health.model_dump_json().encode())


@routes.add("GET", "/metrics", Section.SERVICE, "Prometheus metrics", other_replies=("text/plain",))
async def metrics(call: Call) -> Reply:
    """Totals over all workers. They name models and classes, so a key is needed if one is set."""
    call.options(NoOptions)
    services = call.services

    def exposition() -> bytes:
        size = None
        with suppress(UnavailableError):
            size = services.database.size() if services.database.reachable else None
        return services.metrics.exposition(size)

    text = await services.executor.read(exposition)
    return Reply(text, media_type=CONTENT_TYPE_PLAIN_0_0_4.encode())
