"""Questions that need the training rows' statistics, and not only the model."""

from gda_service.analysis.drift.detect import detect_drift
from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import place_for
from gda_service.api.http.bodies import read_payload
from gda_service.api.http.json_encoding import json_pieces
from gda_service.api.http.negotiation import tagged, unmodified
from gda_service.api.http.replies import Reply, reply_of
from gda_service.api.routes.examples import NEW_LEAF
from gda_service.budget import Budget
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.learning.documents import statistics_document
from gda_service.learning.sizes import statistics_bytes
from gda_service.learning.tuning import Tuning
from gda_service.schemas.base import NoOptions
from gda_service.schemas.drift import Drift, DriftOptions, DriftRequest
from gda_service.schemas.merging import StatisticsDocument
from gda_service.schemas.report import Report
from gda_service.store.catalogue import Catalogue
from gda_service.store.versions import Ref, Version
from gda_service.tables.payload import Payload

routes = Routes()

# The stored blobs and their arrays, of which the parameters are as large as the statistics.
_LOADED_BYTES_PER_BYTE = 3


@routes.add(
    "POST",
    "/models/{ref}/drift",
    Section.EXPLAIN,
    "Check rows for drift",
    options=DriftOptions,
    body=DriftRequest,
    example=NEW_LEAF,
    reply=Drift,
)
async def drift(call: Call) -> Reply:
    """Whether a batch differs from the training rows, in which columns, and by how much.

    It also estimates each class's share of the batch. Nothing is stored.
    """
    payload, version = await read_payload(call, files=True), await call.version(call.path["ref"])
    variances = await call.run(_variances, call.services.catalogue, version)
    return await call.run(_drift, version, variances, payload, place=place_for(payload))


def _variances(catalogue: Catalogue, version: Version, budget: Budget) -> Statistics:
    return _loaded(catalogue, version, budget).reduced(ScatterLevel.VARIANCES)


def _drift(version: Version, statistics: Statistics, payload: Payload, budget: Budget) -> Reply:
    dataset = payload.dataset(options := payload.options(DriftOptions))
    answer = detect_drift(version.predictor, statistics, dataset, options, budget)
    return reply_of(version, answer, dataset.n_read)


@routes.add(
    "GET", "/models/{ref}/report", Section.INSPECT, "Get the statistical report", reply=Report
)
async def get_report(call: Call) -> Reply:
    """What SAS, SPSS and MASS print: Wilks' lambda, Box's M, Fisher's coefficients, and F tests."""
    call.options(NoOptions)
    return await call.run(_report, call.services.catalogue, await call.version(call.path["ref"]))


def _report(catalogue: Catalogue, version: Version, budget: Budget) -> Reply:
    from gda_service.analysis.report.assemble import report  # SciPy is too slow for start-up.

    statistics = _loaded(catalogue, version, budget)
    return reply_of(version, report(statistics, version.predictor.model.priors, budget))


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
    version = await call.version(call.path["ref"])
    cells, n_classes = _n_bytes(version) // 8, len(version.predictor.classes)
    if basis := version.predictor.basis:
        cells += basis.directions.size + sum(n * (n + 2 * n_classes) for n in basis.sizes.values())
    if reply := unmodified(call, Ref.parse(call.path["ref"]), version.stamp):
        return reply
    call.budget.reserve_reply(cells, "Export the model instead, or raise the limit.")
    return tagged(await call.run(_document, call.services.catalogue, version), version.stamp)


def _document(catalogue: Catalogue, version: Version, budget: Budget) -> Reply:
    about, statistics = version.predictor.description, _loaded(catalogue, version, budget)
    assert about.options is not None
    return Reply(json_pieces(statistics_document(statistics, about.options, Tuning.of(about))))


def _loaded(catalogue: Catalogue, version: Version, budget: Budget) -> Statistics:
    budget.reserve(_LOADED_BYTES_PER_BYTE * _n_bytes(version))
    stored = catalogue.read(lambda reader: reader.with_statistics(version.name, version.stamp))
    return stored.statistics()


def _n_bytes(version: Version) -> int:
    shape = len(version.predictor.classes), len(version.predictor.model.features)
    return statistics_bytes(version.required_level(), *shape)
