"""Fit, list, describe and delete models."""

from collections.abc import Collection

from gda_service.analysis.checks import refuse_flexible
from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import place_for
from gda_service.api.http.guards import Access
from gda_service.api.http.json_encoding import json_pieces
from gda_service.api.http.negotiation import tagged, unmodified
from gda_service.api.http.replies import Reply
from gda_service.api.publishing import Write, writes
from gda_service.api.routes.examples import LEAVES, TYPED_IN
from gda_service.budget import Budget
from gda_service.learning.documents import parameters_document
from gda_service.learning.fit import fit as fit_model
from gda_service.learning.like import Template
from gda_service.learning.parameters import from_parameters
from gda_service.learning.trained import Trained
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.base import NoOptions
from gda_service.schemas.fitting import FitOptions, FitRequest, Retention, WriteOptions
from gda_service.schemas.parameters import ParameterOptions, Parameters, read_variant
from gda_service.schemas.summary import DeleteOptions, ModelPageOptions, Summary, SummaryPage
from gda_service.schemas.validation import read_options
from gda_service.store.reader import Reader
from gda_service.store.versions import Ref
from gda_service.tables.payload import Payload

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
@writes(files=True)
async def fit(write: Write) -> Reply:
    """Fit a model to labelled rows, and store it as this name's newest version.

    The bare name answers from it at once, so production callers should use an alias. If the fit
    fails, the version before it keeps serving.
    """
    call, place = write.call, place_for(write.payload)
    found = await call.run(_fitted, write.payload, None, place=place)
    if isinstance(found, str):
        like = await call.version(found)
        like.required_level()
        template = Template(like.predictor.description, like.predictor.basis)
        found = await call.run(_fitted, write.payload, template, place=place)
    assert not isinstance(found, str)
    return await write.publish_built(*found)


def _fitted(
    payload: Payload, like: Template | None, budget: Budget
) -> tuple[Trained, Retention, int] | str:
    """If the request names a model in `like` that is not yet at hand, that name."""
    options = payload.options(FitOptions)
    if options.like and not like:
        return options.like
    dataset = payload.dataset(options)
    return fit_model(dataset, options, budget, like), options.retention, dataset.n_read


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
@writes()
async def put_parameters(write: Write) -> Reply:
    """Store priors, means and covariances that were typed in, or taken from another tool.

    Whatever `GET` gives here is accepted. Such a model has no statistics, so it cannot be updated.
    """
    trained, options = await write.call.run(_given, write.payload, place=place_for(write.payload))
    return await write.publish_built(trained, options.retention)


def _given(payload: Payload, budget: Budget) -> tuple[Trained, WriteOptions]:
    fields = {name: value for name, value in payload.fields().items() if value is not None}
    in_body = {name: fields.pop(name) for name in WriteOptions.model_fields if name in fields}
    options = read_options(WriteOptions, in_body, payload.query)
    return from_parameters(read_variant(fields), budget), options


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
    refuse_flexible(
        version.predictor, "one set of parameters", "/export to move it, or /statistics"
    )
    if reply := unmodified(call, Ref.parse(call.path["ref"]), version.stamp):
        return reply
    model = version.predictor.model
    cells = model.means.size + model.covariance.size * (1 + ("precision" in include))
    cells += 0 if model.frequencies is None else model.frequencies.size
    call.budget.reserve_reply(cells, "Export the model instead, or raise the limit.")
    return tagged(await call.run(_parameters, version.predictor, include), version.stamp)


def _parameters(predictor: Predictor, include: Collection[str], _: Budget) -> Reply:
    return Reply(json_pieces(parameters_document(predictor, include)))


@routes.add(
    "DELETE",
    "/models/{ref}",
    Section.DELETE,
    "Delete a model or a version",
    access=Access.WRITE,
    options=DeleteOptions,
    # Not the leaves: other examples name their first version, whose number would never come back.
    examples={"ref": "typed-leaves"},
    statuses=(204,),
)
@writes(body=False)
async def delete(write: Write) -> Reply:
    """`name` deletes every version, and `name@3` one. Their numbers are never used again."""
    call = write.call
    ref, force = Ref.parse(call.path["ref"]), call.options(DeleteOptions).force
    return await write.commit(call.services.publisher.delete, ref, force)
