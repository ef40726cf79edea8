"""Models that keep learning: updates, merges, versions and aliases."""

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution import placement as costs
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.guards import Access
from gda_service.api.http.negotiation import tagged, unmodified
from gda_service.api.http.replies import Reply
from gda_service.api.publishing import write
from gda_service.errors import ConflictError, InvalidError, LimitError
from gda_service.learning.fit import read_addition, read_base
from gda_service.learning.merge import read_merge
from gda_service.operations.exports import render_statistics
from gda_service.schemas.base import NoOptions
from gda_service.schemas.fitting import UpdateOptions, UpdateRequest
from gda_service.schemas.merging import MergeOptions, MergeRequest, StatisticsDocument
from gda_service.schemas.summary import AliasRequest, NumberedPageOptions, Summary, SummaryPage
from gda_service.store.catalogue import require_statistics
from gda_service.store.conditions import Conditions
from gda_service.store.reader import Outcome
from gda_service.store.versions import Ref, Version, alias_name, bare_name
from gda_service.tables.payload import Payload

routes = Routes()


@routes.add(
    "POST",
    "/models/{name}/update",
    Section.LEARN,
    "Add rows",
    access=Access.WRITE,
    options=UpdateOptions,
    body=UpdateRequest,
    example={"rows": [[8, 13], [12, 10]], "labels": ["oak", "maple"]},
    reply=Summary,
    hot=True,
)
async def update(call: Call) -> Reply:
    """Store the model of all the rows so far and these, exactly as one fit would give it.

    The cost does not depend on the rows already seen. New classes are welcome; if the model has
    explicit `priors` or `classes`, restate them.
    """
    name, payload = bare_name(call.path["name"]), await read_payload(call, files=True)
    workers, publisher = call.services.workers, call.services.publisher

    async def change(conditions: Conditions) -> Outcome:
        given = await workers.compute(costs.options(payload), read_base, payload)
        base = Ref.parse(name if given is None else f"{name}@{given}")
        known = call.services.catalogue.last_seen(str(base)) or await call.version(str(base))
        try:
            return await add_rows(base, known, conditions)
        except (ConflictError, InvalidError, LimitError):
            # Not asking the store first saves a query; but then a refit may be the real cause.
            if (present := await call.version(str(base))).stamp == known.stamp:
                raise
        return await add_rows(base, present, conditions)

    async def add_rows(base: Ref, version: Version, conditions: Conditions) -> Outcome:
        model = require_statistics(version).model
        call.reserve(model.nbytes)
        shape = model.variant, version.level, model.features, model.classes
        addition = await workers.compute(costs.training(payload), read_addition, payload, *shape)
        call.n_rows = addition.gaps.n_rows
        return await workers.write(name, publisher.update, base, addition, conditions)

    return await write(call, payload, change)


@routes.add(
    "GET",
    "/models/{ref}/statistics",
    Section.LEARN,
    "Export the statistics",
    reply=StatisticsDocument,
    statuses=(200, 304),
)
async def get_statistics(call: Call) -> Reply:
    """Counts, means and scatter, with the fit options. Any server's `merge` accepts them."""
    call.options(NoOptions)
    version = require_statistics(await call.version(call.path["ref"]))
    if reply := unmodified(call, Ref.parse(call.path["ref"]), version.stamp):
        return reply
    n_classes, n_features = len(version.model.classes), len(version.model.features)
    cells = n_features * (2 * n_classes + version.level.matrices(n_classes) * n_features)
    call.reserve(8 * cells)
    statistics = await call.read(lambda reader: reader.statistics(version))
    remedy = "Raise the limit to export a model of this size."
    reply = await call.render(cells, remedy, render_statistics, statistics, version.description)
    return tagged(reply, version.stamp)


@routes.add(
    "POST",
    "/models/{name}/merge",
    Section.LEARN,
    "Merge, copy, import or refit",
    access=Access.WRITE,
    options=MergeOptions,
    body=MergeRequest,
    example={"sources": ["leaves"], "variant": "lda", "replace": True},
    examples={"name": "linear-leaves"},
    reply=Summary,
    statuses=(200, 201),
)
async def merge(call: Call) -> Reply:
    """Store the model of all the sources' rows together, exactly as one fit would give it.

    With one source this copies a model, imports a document, or refits under other options without
    the rows.
    """
    name, payload = bare_name(call.path["name"]), await read_payload(call)
    workers, publisher = call.services.workers, call.services.publisher

    async def change(conditions: Conditions) -> Outcome:
        request = await workers.compute(costs.training(payload), read_merge, payload)
        if isinstance(first := request.sources[0], Ref):
            call.reserve((await call.version(str(first))).model.nbytes)
        return await workers.write(name, publisher.merge, name, request, conditions)

    return await write(call, payload, change)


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
async def set_alias(call: Call) -> Reply:
    """Make or move an alias, to release a version or to roll one back.

    `If-Match` and `If-None-Match` apply to the version that the alias points at now.
    """
    ref, payload = _alias_ref(call), await read_payload(call)
    workers, publisher = call.services.workers, call.services.publisher
    request = await workers.compute(costs.reading(payload), Payload.options, payload, AliasRequest)
    return await write(
        call,
        payload,
        lambda given: workers.repoint(ref.name, publisher.set_alias, ref, request.version, given),
    )


@routes.add(
    "DELETE",
    "/models/{name}/aliases/{alias}",
    Section.LEARN,
    "Remove an alias",
    access=Access.WRITE,
    statuses=(204,),
)
async def remove_alias(call: Call) -> Reply:
    """The version that it pointed at stays."""
    call.options(NoOptions)
    ref, workers, publisher = _alias_ref(call), call.services.workers, call.services.publisher
    return await write(
        call, None, lambda given: workers.repoint(ref.name, publisher.set_alias, ref, None, given)
    )


def _alias_ref(call: Call) -> Ref:
    return Ref(bare_name(call.path["name"]), alias=alias_name(call.path["alias"]))
