"""Ask a model why it decided, how good it is, and what it has learnt."""

import math

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution import placement as costs
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.json_encoding import cells_per_label
from gda_service.api.http.replies import Reply
from gda_service.api.routes.examples import LEAVES, NEW_LEAF
from gda_service.learning import compare as comparing
from gda_service.operations import insight
from gda_service.prediction import evaluation as evaluating
from gda_service.schemas.analysis import (
    BoundaryOptions,
    BoundaryPage,
    Distribution,
    DistributionOptions,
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
from gda_service.schemas.rows import ColumnOptions, Columns, ColumnsRequest, FileOptions
from gda_service.schemas.scoring import ScoringOptions
from gda_service.tables.columns import describe_columns
from gda_service.tables.payload import Payload

routes = Routes()


@routes.add(
    "POST",
    "/models/{ref}/explain",
    Section.EXPLAIN,
    "Explain a decision",
    options=ScoringOptions,
    body=ExplainRequest,
    example=NEW_LEAF,
    reply=Explanation,
    hot=True,
)
async def explain(call: Call) -> Reply:
    """Why this class and not the runner-up: each feature's share of the log-odds between them.

    The shares are Shapley values, measured from the point midway between the two classes' means.
    They add up exactly, and depend on neither the columns' order nor their units.
    """
    payload, version = await read_payload(call, files=True), await call.version(call.path["ref"])
    cells = len(version.model.features) + 5 * insight.EXPLANATION_CELLS
    return Reply((await call.score(payload, version, cells, insight.explain)).body)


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
    """Errors, log-loss and the confusion matrix, with precision and recall for each class."""
    payload, version = await read_payload(call, files=True), await call.version(call.path["ref"])
    fixed = len(version.model.classes) ** 2
    return Reply(
        (await call.score(payload, version, 0, evaluating.evaluate, fixed_cells=fixed)).body
    )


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
    cost = costs.reading(payload, free=math.inf)
    rendered = await call.services.workers.compute(cost, comparing.compare, payload)
    call.n_rows = rendered.n_rows
    return Reply(rendered.body)


@routes.add(
    "POST",
    "/columns",
    Section.EXPLAIN,
    "Describe a table's columns",
    options=FileOptions,
    body=ColumnsRequest,
    example={"rows": [{"width": 7, "height": 12, "species": "oak"}]},
    reply=Columns,
)
async def list_columns(call: Call) -> Reply:
    """Each column's name, whether it is numeric, and its gaps, as a fit would read them.

    Nothing is stored.
    """
    payload = await read_payload(call, files=True)
    cost = costs.reading(payload, free=math.inf)
    return Reply((await call.services.workers.compute(cost, describe_columns, payload)).body)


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
    payload, version = await read_payload(call, files=True), await call.version(call.path["ref"])
    n_classes, n_features = version.model.means.shape
    n_axes = min(n_classes - 1, n_features)
    rendered = await call.score(
        payload, version, n_axes, insight.project, fixed_cells=n_axes * n_features, in_pieces=True
    )
    return Reply(rendered.body)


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
    request = await call.services.workers.compute(
        costs.reading(payload), Payload.options, payload, SampleRequest
    )
    model = version.model
    cells = request.n * (len(model.features) + cells_per_label(model.classes))
    flops = model.covariance.size * (request.n + len(model.used)) + 1e6 * len(model.covariance)
    return await call.render(
        cells, 'Ask for a smaller "n".', insight.render_sample, version, request, flops=flops
    )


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
    n_pairs, cells = insight.boundary_page(version.model, options)
    flops = n_pairs * (20 * cells * len(version.model.used) + 1e7)
    remedy = "A quadratic boundary has a cell for every pair of features; use /parameters."
    return await call.render(
        n_pairs * cells, remedy, insight.render_boundaries, version, options, flops=flops
    )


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
    n_classes = len(version.model.classes)
    arguments = insight.render_distribution, version, options
    return await call.render(6 * n_classes, "Raise the limit.", *arguments, flops=1e5 * n_classes)
