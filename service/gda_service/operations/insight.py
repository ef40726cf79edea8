"""What a model can say about itself and its decisions."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from gda_service.analysis.boundaries import boundary
from gda_service.analysis.distribution import central_interval, probability_between
from gda_service.analysis.explanation import contributions
from gda_service.analysis.projection import Projection, projection
from gda_service.analysis.sampling import sample
from gda_service.api.http.json_encoding import (
    Rendered,
    cells_per_label,
    echoed,
    id_cells,
    labels_at,
    reply_of,
)
from gda_service.core.gaps import Patterns
from gda_service.core.model import Model
from gda_service.core.types import Floats
from gda_service.errors import InvalidError, listing, quote
from gda_service.learning.build_version import covariance_spec
from gda_service.operations.decisions import Scorer, refuse_gaps
from gda_service.schemas.analysis import BoundaryOptions, DistributionOptions, SampleRequest
from gda_service.schemas.rows import ColumnOptions
from gda_service.schemas.scoring import ScoringOptions
from gda_service.store.versions import Version
from gda_service.tables.dataset import read_tables, row_options
from gda_service.tables.labels import class_positions
from gda_service.tables.names import require_columns
from gda_service.tables.payload import Payload
from gda_service.tables.table import Table

_CELLS_PER_PAGE = 1_000_000
# The names and labels of one explained row are about as long as this many numbers.
EXPLANATION_CELLS = 6


def boundary_page(model: Model, options: BoundaryOptions) -> tuple[int, int]:
    """How many boundaries a page can have, and the cells in each."""
    n_features = len(model.used)
    cells = n_features * (1 if model.variant.shared else n_features + 1) + 8
    n_pairs = 1 if options.classes else math.comb(len(model.classes), 2)
    return min(options.limit, n_pairs, max(_CELLS_PER_PAGE // cells, 1)), cells


def render_boundaries(version: Version, options: BoundaryOptions) -> Rendered:
    model, after = version.model, None
    if options.classes:
        first, second = class_positions(options.classes, model.classes, "classes")
        pairs = [(first, second)]
    else:
        end = options.after + boundary_page(model, options)[0]
        pairs = list(_pairs(len(model.classes), options.after, end))
        after = str(end) if end < math.comb(len(model.classes), 2) else None
    items = [describe_boundary(model, *pair) for pair in pairs]
    return reply_of(version, features=model.used_features, items=items, next=after)


def describe_boundary(model: Model, first: int, second: int) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        found = boundary(model, first, second)
    _check_finite(found.linear, np.array([found.constant, *(found.thresholds or ())]))
    return {"classes": [model.classes[first], model.classes[second]], **vars(found)}


def _pairs(n_classes: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A slice of all the pairs, without going through those before it."""
    for first in range(n_classes):
        seconds = range(first + 1, n_classes)
        yield from ((first, second) for second in seconds[max(start, 0) : max(end, 0)])
        start, end = start - len(seconds), end - len(seconds)


def used_columns(model: Model, names: list[str], option: str) -> list[int]:
    """Where the named features are among those that the model uses."""
    positions = require_columns(
        names, model.features, f'the model, which "{option}" names', (option,)
    )
    if ignored := [model.features[j] for j in positions if j in model.ignored]:
        raise InvalidError(
            "ignored_feature",
            f"The model ignores {listing(ignored)}, so it has no distribution; its notes say why. "
            f"Choose among {listing(model.used_features) or 'none'}.",
        )
    columns: list[int] = model.used.searchsorted(positions).tolist()
    return columns


def render_distribution(version: Version, options: DistributionOptions) -> Rendered:
    model, above, below = version.model, options.above, options.below
    if options.feature is None and len(model.features) > 1:
        raise InvalidError("no_feature", f'Give "feature": one of {listing(model.features)}.')
    if above is not None and below is not None and above > below:
        raise InvalidError("empty_range", '"above" is greater than "below". Swap them.')
    name = model.features[0] if options.feature is None else options.feature
    (column,) = used_columns(model, [name], "feature")
    variances = model.variant.structure.variances(model.covariance, len(model.used))[:, column]
    deviations = np.broadcast_to(np.sqrt(variances), len(model.classes)).tolist()
    items = [
        {
            "label": label,
            "mean": mean,
            "sd": sd,
            "probability": probability_between(mean, sd, above, below),
            "interval": central_interval(mean, sd, options.coverage),
        }
        for label, mean, sd in zip(
            model.classes, model.means[:, column].tolist(), deviations, strict=True
        )
    ]
    return reply_of(version, feature=model.used_features[column], items=items)


def explain(payload: Payload, version: Version) -> Rendered:
    options, model = row_options(payload, ScoringOptions), version.model
    _need_two_classes(model, "An explanation sets one class against another")
    scorer = Scorer(version, options, payload.limits)
    cells = len(model.features) + EXPLANATION_CELLS * cells_per_label(model.classes)
    items: list[dict[str, object]] = []
    tables, size = [], 0
    for table in read_tables(payload, options, model.features):
        size += len(table) * cells + id_cells(table.ids)
        payload.limits.check_reply(size, "Send fewer rows at once.")
        refuse_gaps(table, options.missing)
        items += _explained(version, scorer, table)
        tables.append(table.ids)
    return reply_of(version, len(items), features=model.features, items=items, **_ids(tables))


def _explained(version: Version, scorer: Scorer, table: Table) -> Iterator[dict[str, object]]:
    model, n_rows = version.model, len(table)
    chosen, against = np.empty((2, n_rows), dtype=np.intp)
    log_odds, base = np.empty((2, n_rows))
    shares = np.zeros(table.values.shape)
    priors = model.priors if scorer.priors is None else scorer.priors
    patterns = Patterns(model, table.values, version.relations)
    scorer.spend(patterns.work_with_models * table.has_gaps)
    for rows, features, marginal, values in patterns.models():
        for block, scores in marginal.score(values, priors):
            at = rows[block]
            first = chosen[at] = scorer.decide(scores)
            second = against[at] = scores.best_except(first)
            log_odds[at] = scores.log_odds(first, second)
            with np.errstate(all="ignore"):
                base[at], parts = contributions(marginal, values[block], first, second, priors)
            shares[np.ix_(at, features)] = parts
    _check_finite(base, shares)
    columns = labels_at(model.classes, chosen), labels_at(model.classes, against)
    for label, other, odds, start, row in zip(
        *columns, log_odds.tolist(), base.tolist(), shares, strict=True
    ):
        yield {
            "label": label,
            "against": other,
            "log_odds": odds,
            "base": start,
            "contributions": row,
        }


def fisher_projection(version: Version) -> Projection:
    model, counts, options = version.model, version.description.counts, version.description.options
    _need_two_classes(model, "Fisher's coordinates separate classes")
    if len(model.used) == 0:
        raise InvalidError("no_features", "The model ignores every feature, so it has no axes.")
    weights = model.priors
    if counts and options and version.sizes is not None:
        # Weighted by their divisors, the classes' covariances add up to the pooled one.
        spec = covariance_spec(options, model.variant)
        divisors = spec.divisors_for(np.array(counts, dtype=np.float64), version.sizes)
        weights = divisors if divisors.any() else weights
    return projection(model, weights)


def project(payload: Payload, version: Version) -> Rendered:
    options, model = row_options(payload, ColumnOptions), version.model
    axes, parts, ids, n_rows = fisher_projection(version), [], [], 0
    cells = axes.scaling.size
    for table in read_tables(payload, options, model.features):
        n_rows += len(table)
        cells += len(table) * axes.scaling.shape[1] + id_cells(table.ids)
        payload.limits.check_reply(cells, "Send fewer rows at once.")
        if table.has_gaps:
            raise table.gap_error(np.isnan(table.values), table.features, "Fill them in.")
        with np.errstate(all="ignore"):
            parts.append(axes.coordinates(model.used_values(table.values)))
        ids.append(table.ids)
    _check_finite(*parts)
    fields = {"features": model.used_features, "coordinates": np.concatenate(parts)}
    return reply_of(version, n_rows, **fields, **axes._asdict(), **_ids(ids))


def render_sample(version: Version, request: SampleRequest) -> Rendered:
    model, position = version.model, None
    if request.label is not None:
        (position,) = class_positions([request.label], model.classes, "label")
    rows, classes = sample(model, request.n, position, request.seed, version.relations)
    return reply_of(
        version, features=model.features, rows=rows, labels=labels_at(model.classes, classes)
    )


def _ids(batches: list[list[object] | None]) -> dict[str, Any]:
    return echoed(chain.from_iterable(filter(None, batches)))


def _need_two_classes(model: Model, reason: str) -> None:
    if len(model.classes) < 2:
        raise InvalidError(
            "needs_two_classes",
            f"{reason}, and this model has only {quote(model.classes[0])}. To see how ordinary a "
            'row is, include "typicality" in /posterior.',
        )


def _check_finite(*arrays: Floats) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise InvalidError(
            "out_of_range", "The result is beyond double precision. Check the values' units."
        )
