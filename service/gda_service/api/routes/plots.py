"""Pictures of a stored model, and of two classes that are typed in."""

import math

from gda_service.analysis.plots.plot import choose_subject, render_plot
from gda_service.analysis.plots.sketch import render_sketch
from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution import placement as costs
from gda_service.api.execution.executor import Cost
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.negotiation import prefers
from gda_service.api.http.replies import JSON, Reply
from gda_service.api.routes.examples import LEAVES
from gda_service.schemas.plots import (
    Plot,
    PlotOptions,
    PlotRequest,
    PlotRowsOptions,
    Sketch,
    SketchRequest,
)
from gda_service.settings import MIB
from gda_service.tables.dataset import row_options
from gda_service.tables.payload import Payload

routes = Routes()
_MEDIA_TYPES = {"png": b"image/png", "svg": b"image/svg+xml", "json": JSON}
# Some generators of clients skip image types, and would take a PNG for JSON.
_BYTES = "application/octet-stream"
_PICTURE = {"reply": Plot, "other_replies": ("image/png", "image/svg+xml", _BYTES)}
# An SVG opened by itself is a document of this origin. Matplotlib styles it inline.
_POLICY = (b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'; sandbox")
# Claiming this much bounds the queue of pictures that wait for a helper.
_BYTES_PER_PICTURE = 4 * MIB
_IN_A_THREAD = Cost(0).off_the_loop()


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
    cost = costs.options(payload)
    options = await call.services.workers.compute(cost, row_options, payload, PlotRowsOptions)
    return await _draw(call, options, payload)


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
    workers, payload = call.services.workers, await read_payload(call)
    request = await workers.compute(costs.reading(payload), Payload.options, payload, SketchRequest)
    return Reply((await workers.compute(_IN_A_THREAD, render_sketch, request)).body)


async def _draw(
    call: Call, options: PlotOptions | PlotRowsOptions, payload: Payload | None
) -> Reply:
    workers, version = call.services.workers, await call.version(call.path["ref"])
    call.reserve(call.held + _BYTES_PER_PICTURE)
    # Reduced to two axes here, a large model need not be copied to the helper and factorised again.
    subject = await workers.compute(_IN_A_THREAD, choose_subject, version, options)
    rendered = await workers.compute(Cost(math.inf), render_plot, subject, options, payload)
    call.n_rows = rendered.n_rows
    media_type = _BYTES.encode() if prefers(call, _BYTES) else _MEDIA_TYPES[options.format]
    return Reply(rendered.body, media_type=media_type, headers=[_POLICY])
