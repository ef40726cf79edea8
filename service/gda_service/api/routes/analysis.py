"""Ask a model why it decided, how good it is, and what it has learnt."""

from collections.abc import Callable
from typing import Any

from gda_service.analysis.boundaries import list_boundaries
from gda_service.analysis.distribution import describe_distribution
from gda_service.analysis.explanation import explain as explain_rows
from gda_service.analysis.projection import project as project_rows
from gda_service.analysis.sampling import draw_rows
from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import place_for
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.json_encoding import json_pieces
from gda_service.api.http.replies import Reply, reply_of
from gda_service.api.routes.examples import LEAVES, NEW_LEAF
from gda_service.budget import Budget
from gda_service.learning.compare.comparison import compare as compare_variants
from gda_service.prediction.evaluation import evaluate as evaluate_rows
from gda_service.schemas.analysis import (
    BoundaryOptions,
    BoundaryPage,
    Distribution,
    DistributionOptions,
    ExplainOptions,
    ExplainRequest,
    Explanation,
    Projection,
    ProjectRequest,
    Sample,
    SampleRequest,
)
from gda_service.schemas.evaluation import (
    CompareOptions,
    CompareRequest,
    Comparison,
    EvaluateOptions,
    EvaluateRequest,
    Evaluation,
)
from gda_service.schemas.rows import ColumnOptions, Columns, ColumnsOptions, ColumnsRequest
from gda_service.store.versions import Version
from gda_service.tables.columns import describe_columns
from gda_service.tables.payload import Payload

routes = Routes()

type _Question = Callable[..., dict[str, Any]]


@routes.add(
    "POST",
    "/models/{ref}/explain",
    Section.EXPLAIN,
    "Explain a decision",
    options=ExplainOptions,
    body=ExplainRequest,
    example=NEW_LEAF,
    reply=Explanation,
    hot=True,
)
async def explain(call: Call) -> Reply:
    """Why this class and not the runner-up: each feature's share of the log-odds between them.

    The shares are Shapley values, measured from the point midway between the two classes' means.
    They add up exactly, and depend on neither the columns' order nor their units.

    With `"of": "typicality"`, it says instead which features make a row unusual.
    """
    return await _ask_about_rows(call, explain_rows, ExplainOptions)


@routes.add(
    "POST",
    "/models/{ref}/evaluate",
    Section.EXPLAIN,
    "Evaluate on labelled rows",
    options=EvaluateOptions,
    body=EvaluateRequest,
    example=LEAVES,
    reply=Evaluation,
    hot=True,
)
async def evaluate(call: Call) -> Reply:
    """Accuracy, log-loss, AUC and the confusion matrix, with results and curves for each class."""
    return await _ask_about_rows(call, evaluate_rows, EvaluateOptions)


@routes.add(
    "POST",
    "/compare",
    Section.EXPLAIN,
    "Compare the variants",
    options=CompareOptions,
    body=CompareRequest,
    example=LEAVES | {"folds": "loo"},
    reply=Comparison,
)
async def compare(call: Call) -> Reply:
    """Cross-validate the variants on labelled rows, all on the same folds. Nothing is stored.

    Folds keep the priors of all the rows. `loo` is exact and costs a few scoring passes; a variant
    for which it cannot be exact gets 10 folds, and a note.
    """
    payload = await read_payload(call, files=True)
    return await call.run(_compared, payload, place=place_for(payload))


@routes.add(
    "POST",
    "/columns",
    Section.EXPLAIN,
    "Describe a table's columns",
    options=ColumnsOptions,
    body=ColumnsRequest,
    example={"rows": [{"width": 7, "height": 12, "species": "oak"}]},
    reply=Columns,
)
async def list_columns(call: Call) -> Reply:
    """Each column's name, whether it is numeric, and its gaps, as a fit would read them.

    Nothing is stored.
    """
    payload = await read_payload(call, files=True)
    return await call.run(_columns, payload, place=place_for(payload))


@routes.add(
    "POST",
    "/models/{ref}/project",
    Section.EXPLAIN,
    "Project onto Fisher's coordinates",
    options=ColumnOptions,
    body=ProjectRequest,
    example=NEW_LEAF,
    reply=Projection,
    hot=True,
)
async def project(call: Call) -> Reply:
    """The directions along which the class means differ most, for the spread within classes.

    They are those of `lda` in R's MASS. Diagonal variants use the pooled variances alone.
    """
    return await _ask_about_rows(call, project_rows, ColumnOptions)


@routes.add(
    "POST",
    "/models/{ref}/sample",
    Section.EXPLAIN,
    "Draw rows",
    options=SampleRequest,
    body=SampleRequest,
    example={"n": 3, "seed": 1},
    reply=Sample,
)
async def sample(call: Call) -> Reply:
    """Random rows from the model's Gaussians, with their labels."""
    payload, version = await read_payload(call), await call.version(call.path["ref"])
    request = await call.body_options(payload, SampleRequest)
    return await call.run(_about_model, draw_rows, version, request)


@routes.add(
    "GET",
    "/models/{ref}/boundary",
    Section.INSPECT,
    "Get the decision boundaries",
    options=BoundaryOptions,
    reply=BoundaryPage,
)
async def get_boundary(call: Call) -> Reply:
    """For each pair of classes, the equation of their log-odds and the shape where it is zero."""
    options, version = call.options(BoundaryOptions), await call.version(call.path["ref"])
    return await call.run(_about_model, list_boundaries, version, options)


@routes.add(
    "GET",
    "/models/{ref}/distribution",
    Section.INSPECT,
    "Get one feature's distribution",
    options=DistributionOptions,
    examples={"feature": "width", "above": 10},
    reply=Distribution,
)
async def get_distribution(call: Call) -> Reply:
    """In each class: the mean, the deviation, the chance of a range, and a central interval."""
    options, version = call.options(DistributionOptions), await call.version(call.path["ref"])
    return await call.run(_about_model, describe_distribution, version, options)


async def _ask_about_rows(call: Call, question: _Question, schema: type[ColumnOptions]) -> Reply:
    payload, version = await read_payload(call, files=True), await call.version(call.path["ref"])
    return await call.run(_about_rows, question, version, payload, schema, place=place_for(payload))


def _about_rows(
    question: _Question,
    version: Version,
    payload: Payload,
    schema: type[ColumnOptions],
    budget: Budget,
) -> Reply:
    dataset = payload.dataset(options := payload.options(schema))
    answer = question(version.predictor, dataset, options, budget)
    return reply_of(version, answer, dataset.n_read)


def _about_model(question: _Question, version: Version, options: object, budget: Budget) -> Reply:
    return reply_of(version, question(version.predictor, options, budget))


def _compared(payload: Payload, budget: Budget) -> Reply:
    dataset = payload.dataset(options := payload.options(CompareOptions))
    return Reply(json_pieces(compare_variants(dataset, options, budget)), n_rows=dataset.n_read)


def _columns(payload: Payload, budget: Budget) -> Reply:
    options = payload.options(ColumnsOptions)
    dataset = payload.dataset(ColumnOptions(**options.model_dump(exclude={"na_values"})))
    return Reply(json_pieces(describe_columns(dataset, options.na_values, budget)))
