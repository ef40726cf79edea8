"""Fit, list, describe and delete models."""

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution import placement as costs
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.guards import Access
from gda_service.api.http.negotiation import tagged, unmodified
from gda_service.api.http.replies import Reply
from gda_service.api.publishing import write
from gda_service.api.routes.examples import LEAVES, TYPED_IN
from gda_service.learning.fit import read_training
from gda_service.learning.parameters import read_parameters
from gda_service.operations.exports import render_parameters
from gda_service.schemas.base import NoOptions
from gda_service.schemas.fitting import FitOptions, FitRequest, WriteOptions
from gda_service.schemas.parameters import ParameterOptions, Parameters
from gda_service.schemas.summary import DeleteOptions, ModelPageOptions, Summary, SummaryPage
from gda_service.store.conditions import Conditions
from gda_service.store.reader import Outcome, Reader
from gda_service.store.versions import Ref, bare_name

routes = Routes()


@routes.add(
    "PUT",
    "/models/{ref}",
    Section.FIT,
    "Fit a model",
    access=Access.WRITE,
    options=FitOptions,
    body=FitRequest,
    example=LEAVES | {"classes": ["oak", "maple"]},
    reply=Summary,
    statuses=(200, 201),
    hot=True,
)
async def fit(call: Call) -> Reply:
    """Fit a model to labelled rows, and store it as this name's newest version.

    The bare name answers from it at once, so production callers should use an alias. If the fit
    fails, the version before it keeps serving.
    """
    name, payload = bare_name(call.path["ref"]), await read_payload(call, files=True)
    workers, publisher = call.services.workers, call.services.publisher

    async def change(conditions: Conditions) -> Outcome:
        training = await workers.compute(costs.training(payload), read_training, payload)
        call.n_rows = training.gaps.n_rows
        call.reserve(2 * training.statistics.nbytes)
        return await workers.write(
            name, lambda: publisher.put(name, training.draft(), training.keep_versions, conditions)
        )

    return await write(call, payload, change)


@routes.add(
    "PUT",
    "/models/{ref}/parameters",
    Section.FIT,
    "Store a model given by its parameters",
    access=Access.WRITE,
    options=WriteOptions,
    body=Parameters,
    example=TYPED_IN,
    examples={"ref": "typed-leaves"},
    reply=Summary,
    statuses=(200, 201),
)
async def put_parameters(call: Call) -> Reply:
    """Store priors, means and covariances that were typed in, or taken from another tool.

    Whatever `GET` gives here is accepted. Such a model has no statistics, so it cannot be updated.
    """
    name, payload = bare_name(call.path["ref"]), await read_payload(call)
    workers, publisher = call.services.workers, call.services.publisher

    async def change(conditions: Conditions) -> Outcome:
        given = await workers.compute(costs.training(payload), read_parameters, payload)
        return await workers.write(
            name, lambda: publisher.put(name, given.draft(), given.keep_versions, conditions)
        )

    return await write(call, payload, change)


@routes.add(
    "GET", "/models", Section.INSPECT, "List models", options=ModelPageOptions, reply=SummaryPage
)
async def list_models(call: Call) -> Reply:
    """The newest version of each model, by name."""
    page = call.options(ModelPageOptions)
    return Reply(await call.read(lambda reader: reader.model_page(page.after, page.limit)))


@routes.add(
    "GET", "/models/{ref}", Section.INSPECT, "Describe a model", reply=Summary, statuses=(200, 304)
)
async def describe(call: Call) -> Reply:
    """One version's summary. Its `ETag` header is what `If-Match` takes."""
    call.options(NoOptions)
    ref = Ref.parse(call.path["ref"])

    def summary(reader: Reader) -> Reply:
        stamp = reader.require(ref)
        return unmodified(call, ref, stamp) or tagged(Reply(reader.summary(ref.name, stamp)), stamp)

    return await call.read(summary)


@routes.add(
    "GET",
    "/models/{ref}/parameters",
    Section.INSPECT,
    "Get the parameters",
    options=ParameterOptions,
    reply=Parameters,
    statuses=(200, 304),
)
async def get_parameters(call: Call) -> Reply:
    """The exact priors, means and covariances that scoring uses."""
    include = call.options(ParameterOptions).include or []
    version = await call.version(call.path["ref"])
    if reply := unmodified(call, Ref.parse(call.path["ref"]), version.stamp):
        return reply
    model = version.model
    cells = model.means.size + model.covariance.size * (1 + ("precision" in include))
    flops = model.covariance.size * len(model.used) * ("precision" in include)
    remedy = "Raise the limit to export a model of this size."
    reply = await call.render(cells, remedy, render_parameters, model, include, flops=flops)
    return tagged(reply, version.stamp)


@routes.add(
    "DELETE",
    "/models/{ref}",
    Section.DELETE,
    "Delete a model or a version",
    access=Access.WRITE,
    options=DeleteOptions,
    statuses=(204,),
)
async def delete(call: Call) -> Reply:
    """`name` deletes every version, and `name@3` one. Their numbers are never used again."""
    ref, force = Ref.parse(call.path["ref"]), call.options(DeleteOptions).force
    workers, publisher = call.services.workers, call.services.publisher
    return await write(
        call, None, lambda given: workers.repoint(ref.name, publisher.delete, ref, force, given)
    )
