"""List a model's versions, and point aliases at them."""

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.http.guards import Access
from gda_service.api.http.replies import Reply
from gda_service.api.publishing import Write, writes
from gda_service.schemas.base import NoOptions
from gda_service.schemas.summary import AliasRequest, NumberedPageOptions, Summary, SummaryPage
from gda_service.store.versions import Ref, alias_name, bare_name

routes = Routes()


@routes.add(
    "GET",
    "/models/{name}/versions",
    Section.LEARN,
    "List versions",
    options=NumberedPageOptions,
    reply=SummaryPage,
)
async def list_versions(call: Call) -> Reply:
    """A model's versions, oldest first."""
    name, page = bare_name(call.path["name"]), call.options(NumberedPageOptions)
    return Reply(await call.read(lambda reader: reader.version_page(name, page.after, page.limit)))


@routes.add(
    "PUT",
    "/models/{name}/aliases/{alias}",
    Section.LEARN,
    "Point an alias at a version",
    access=Access.WRITE,
    body=AliasRequest,
    example={"version": 1},
    reply=Summary,
)
@writes()
async def set_alias(write: Write) -> Reply:
    """Make or move an alias, to release a version or to roll one back.

    `If-Match` and `If-None-Match` apply to the version that the alias points at now.
    """
    call, ref = write.call, _alias_ref(write.call)
    request = await call.body_options(write.payload, AliasRequest)
    return await write.commit(call.services.publisher.set_alias, ref, request.version)


@routes.add(
    "DELETE",
    "/models/{name}/aliases/{alias}",
    Section.LEARN,
    "Remove an alias",
    access=Access.WRITE,
    statuses=(204,),
)
@writes(body=False)
async def remove_alias(write: Write) -> Reply:
    """The version that it pointed at stays."""
    write.call.options(NoOptions)
    return await write.commit(write.call.services.publisher.set_alias, _alias_ref(write.call), None)


def _alias_ref(call: Call) -> Ref:
    return Ref(bare_name(call.path["name"]), alias=alias_name(call.path["alias"]))
