"""Pictures of a stored model, and of two classes that are typed in."""

from typing import Any

from gda_service.analysis.plots.picking import pick_row
from gda_service.analysis.plots.plot import Subject, choose_subject, plot
from gda_service.analysis.plots.sketch import sketch_classes
from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import Place
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.json_encoding import to_json
from gda_service.api.http.negotiation import preferred
from gda_service.api.http.replies import JSON, Reply, reply_of
from gda_service.api.routes.examples import LEAVES
from gda_service.budget import Budget
from gda_service.schemas.plots import (
    Plot,
    PlotOptions,
    PlotRequest,
    PlotRow,
    PlotRowOptions,
    PlotRowsOptions,
    Sketch,
    SketchRequest,
)
from gda_service.tables.payload import Payload

routes = Routes()

type _Options = PlotOptions | PlotRowsOptions
_MEDIA_TYPES = {"png": b"image/png", "svg": b"image/svg+xml", "json": JSON}
_FORMATS: dict[str | None, str] = {kind.decode(): name for name, kind in _MEDIA_TYPES.items()}
# Some generators of clients skip image types, and would take a PNG for JSON.
_BYTES = "application/octet-stream"
_PICTURE = {"reply": Plot, "other_replies": ("image/png", "image/svg+xml", _BYTES)}
# An SVG opened by itself is a document of this origin. Matplotlib styles it inline.
_POLICY = (b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'; sandbox")


@routes.add(
    "GET", "/models/{ref}/plot", Section.INSPECT, "Draw the model", options=PlotOptions, **_PICTURE
)
async def get_plot(call: Call) -> Reply:
    """One feature: each class's density times its prior, the posterior, and the thresholds. Two:
    the decision regions, the means, and ellipses that hold 50% and 95% of each class.

    With more, the picture is of Fisher's first two coordinates (two classes have only one), or of
    the `features` named. It shows the decisions that the model makes from those alone.
    """
    return await _draw(call, call.options(PlotOptions), None)


@routes.add(
    "POST",
    "/models/{ref}/plot",
    Section.INSPECT,
    "Draw rows over the model",
    options=PlotRowsOptions,
    body=PlotRequest,
    example=LEAVES,
    **_PICTURE,
)
async def plot_rows(call: Call) -> Reply:
    """The same picture with these rows on it, in their classes' colours if they have labels.

    Of more than 2,000 rows a random sample is drawn. The caption counts what is left out.
    """
    payload = await read_payload(call, files=True)
    return await _draw(call, await call.body_options(payload, PlotRowsOptions), payload)


@routes.add(
    "GET",
    "/models/{ref}/plot/row",
    Section.INSPECT,
    "Find a row at a point of the plot",
    options=PlotRowOptions,
    examples={"at": [12, 16]},
    reply=PlotRow,
)
async def get_plot_row(call: Call) -> Reply:
    """A row that lands on that point, and that the model classifies as the point is shaded."""
    options, version = call.options(PlotRowOptions), await call.version(call.path["ref"])
    return reply_of(version, await call.run(pick_row, version.predictor, options))


@routes.add(
    "POST",
    "/playground",
    Section.EXPLAIN,
    "Sketch two classes",
    body=SketchRequest,
    example={"variant": "gnb", "means": [[-1, 0], [1, 0]], "deviations": [[1, 1], [2, 1.5]]},
    reply=Sketch,
)
async def sketch(call: Call) -> Reply:
    """The boundary between two Gaussians under a variant, by name and as shapes to draw.

    The covariances become what that variant would learn from such classes: pooled by the priors
    if it shares one, and without correlations if it has none. Nothing is stored.
    """
    request = await call.body_options(await read_payload(call), SketchRequest)
    return await call.run(_sketched, request)


def _sketched(request: SketchRequest, _: Budget) -> Reply:
    return Reply(to_json(sketch_classes(request)))


async def _draw(call: Call, options: _Options, payload: Payload | None) -> Reply:
    version = await call.version(call.path["ref"])
    # Browsers list SVG among many types, and should still get the default.
    if "format" not in options.model_fields_set and (asked := _FORMATS.get(call.header(b"accept"))):
        options = options.model_copy(update={"format": asked})
    name = f"{version.name}@{version.number}"
    identity = {"model": version.name, "version": version.number}
    # Reduced to two axes here, a large model need not be copied to the helper.
    subject = await call.run(choose_subject, version.predictor, name, options)
    # Matplotlib's settings are global, and it holds the GIL.
    picture, n_rows = await call.run(_plotted, subject, options, payload, place=Place.PROCESS)
    media_type = _BYTES.encode() if preferred(call, _BYTES) else _MEDIA_TYPES[options.format]
    body = picture if isinstance(picture, bytes) else to_json(identity | picture)
    return Reply(body, 200, media_type, [_POLICY], n_rows=n_rows)


def _plotted(
    subject: Subject, options: _Options, payload: Payload | None, budget: Budget
) -> tuple[bytes | dict[str, Any], int]:
    dataset = payload.dataset(options) if payload and isinstance(options, PlotRowsOptions) else None
    return plot(subject, options, dataset, budget)
