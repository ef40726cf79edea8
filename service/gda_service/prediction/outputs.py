"""Classify rows: `/predict` and `/posterior`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gda_service.api.http.json_encoding import (
    Rendered,
    cells_per_label,
    echoed,
    id_cells,
    labels_at,
    reply_of,
    tally,
)
from gda_service.core.model import Model
from gda_service.core.relations import UNBROKEN
from gda_service.core.scores import AbsoluteScores, Scores
from gda_service.core.types import Floats, Ints, Note
from gda_service.errors import GdaError, InvalidError, counted, listing
from gda_service.learning.build_version import covariance_spec
from gda_service.operations.decisions import Scorer, refuse_gaps
from gda_service.prediction.typicality import Typicality
from gda_service.schemas.scoring import PosteriorOptions, PredictOptions, ScoringOptions
from gda_service.settings import Limits
from gda_service.store.versions import Version
from gda_service.tables.arrays import npy_bytes
from gda_service.tables.dataset import bare_matrix, read_tables, row_options
from gda_service.tables.payload import Payload
from gda_service.tables.table import Table

_PER_CLASS = frozenset(
    {"probabilities", "log_probabilities", "scores", "log_likelihoods", "mahalanobis"}
)
# These need only the differences between classes, which can be much cheaper than whole distances.
_RELATIVE = frozenset({"probabilities", "log_probabilities", "log_odds", "n_missing"})
_APPROXIMATE = Note(
    "approximate_typicality",
    "This model's covariance is regularised or repaired, so typicality is only approximate.",
)
# Below this many rows, no reply's labels are long enough to be worth measuring.
_FEW_ROWS = 10_000
# Copying rows this short is slower than copying their columns.
_FEW_COLUMNS = 4
_ORDINARY_OPTIONS = frozenset({"model", "features", "ignore"})


def read_model_option(payload: Payload, schema: type[PredictOptions]) -> str:
    """The model that a request names, where its path names none."""
    if (ref := row_options(payload, schema).model) is None:
        raise InvalidError(
            "no_model", 'Give "model": a name, or name@version or name@alias. See GET /models.'
        )
    return ref


def classify(
    payload: Payload, version: Version, schema: type[PredictOptions], ref: str, as_npy: bool = False
) -> Rendered:
    """The reply of `/predict` or `/posterior`, as `schema` says, from the model called `ref`."""
    options = row_options(payload, schema)
    if options.model not in (None, ref):
        raise InvalidError(
            "two_models", 'The path and "model" name different models. Leave "model" out.'
        )
    wanted: tuple[str, ...] = ()
    if isinstance(options, PosteriorOptions):
        wanted = ("probabilities", *dict.fromkeys(options.include or ()))
    if as_npy and (len(wanted) > 1 or options.id):
        raise InvalidError(
            "npy_has_no_extras",
            'A .npy reply holds only probabilities. Drop "include" and "id", or accept JSON.',
        )
    if options.missing == "marginalize":
        wanted = (*wanted, "n_missing")
    tables = read_tables(payload, options, version.model.features)
    predicted, outputs = score_tables(version, tables, options, wanted, payload.limits)
    if as_npy:
        return Rendered(npy_bytes(outputs["probabilities"]), len(predicted), tally(predicted))
    classes = version.model.classes
    reply = reply_of(version, classes=classes, labels=labels_at(classes, predicted), **outputs)
    return Rendered(reply.body, len(predicted), tally(predicted))


def classify_together(
    payloads: Sequence[Payload], version: Version, schema: type[PredictOptions], ref: str
) -> tuple[dict[int, Rendered], list[tuple[int, int]]]:
    """What `classify` gives, by position, for the requests that are sound and ask nothing special.

    Also the tally of all their predictions.
    """
    model = version.model
    most_rows = payloads[0].limits.max_reply_cells // reply_cells_per_row(schema, model)
    most_rows = min(most_rows, model.kernel.block_rows, _FEW_ROWS - 1)
    blocks: dict[int, Floats] = {}
    try:
        for position, payload in enumerate(payloads):
            rows = _ordinary_rows(payload, model, schema, ref)
            if rows is not None and len(rows) <= most_rows:
                blocks[position] = rows
        if not blocks:
            return {}, []
        scores = model.score_blocks(list(blocks.values()))
    except GdaError:
        return {}, []
    predicted = scores.best()
    labels = labels_at(model.classes, predicted)
    matrix = np.ascontiguousarray(scores.probabilities()) if schema is PosteriorOptions else None
    replies, end = {}, 0
    for position, block in blocks.items():
        at = slice(end, end := end + len(block))
        outputs = {} if matrix is None else {"probabilities": matrix[at]}
        replies[position] = reply_of(
            version, len(block), classes=model.classes, labels=labels[at], **outputs
        )
    return replies, tally(predicted)


def _ordinary_rows(
    payload: Payload, model: Model, schema: type[PredictOptions], ref: str
) -> Floats | None:
    """None if they have gaps, or the request asks for something special."""
    if (rows := bare_matrix(payload, len(model.features))) is not None:
        return rows
    options = row_options(payload, schema)
    if not (options.model_fields_set <= _ORDINARY_OPTIONS and options.model in (None, ref)):
        return None
    table, *others = read_tables(payload, options, model.features)
    return None if others or table.has_gaps else table.values


def reply_cells_per_row(schema: type[PredictOptions], model: Model) -> int:
    """Before any extras."""
    return 1 + len(model.classes) * (schema is PosteriorOptions)


def score_tables(
    version: Version,
    tables: Iterable[Table],
    options: ScoringOptions,
    wanted: tuple[str, ...],
    limits: Limits,
) -> tuple[Ints, dict[str, Any]]:
    """Each row's predicted class, and the `wanted` outputs by name."""
    model = version.model
    scorer = Scorer(version, options, limits)
    of_blocks = [name for name in wanted if name != "n_missing"]
    computes = [scorer.decide, *(_output(name, version, scorer) for name in of_blocks)]
    absolute = not _RELATIVE.issuperset(wanted)
    cells = len(wanted) + len(_PER_CLASS.intersection(wanted)) * (len(model.classes) - 1)
    parts = []
    ids: list[object] = []
    broken: Counter[int] = Counter()
    n_rows = n_id_cells = 0
    for table in tables:
        size = len(table.values)
        n_rows += size
        label_cells = 1 if n_rows < _FEW_ROWS else cells_per_label(model.classes)
        n_id_cells += id_cells(table.ids) if table.ids else 0
        limits.check_reply(n_rows * (cells + label_cells) + n_id_cells, "Send fewer rows at once.")
        refuse_gaps(table, options.missing)
        arrays = collect(
            scorer.blocks(table.values, table.has_gaps, absolute=absolute), computes, size
        )
        if "typicality" in wanted and version.relations:
            features = version.relations.broken(table.values, scorer.spend)
            arrays[1 + of_blocks.index("typicality")][features != UNBROKEN] = 0
            broken.update(features[features != UNBROKEN].tolist())
        if "n_missing" in wanted:
            arrays.append(np.isnan(table.values).sum(axis=1))
        parts.append(arrays)
        ids += table.ids or ()
    whole = parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
    named = dict(zip(wanted, whole[1:], strict=True))
    if "typicality" in wanted and (notes := _typicality_notes(version, broken)):
        named["notes"] = [note._asdict() for note in notes]
    return whole[0], named | echoed(ids) if ids else named


def _typicality_notes(version: Version, broken: Counter[int]) -> list[Note]:
    notes = [] if version.distance_law is None else [_APPROXIMATE]
    if broken:
        names = listing(version.model.features[feature] for feature, _ in broken.most_common())
        message = (
            f"Typicality is 0 for {counted(broken.total(), 'row')} in which {names} breaks a rule "
            "that held in every training row: it was constant, or fixed by other features."
        )
        notes.append(Note("broken_relation", message))
    return notes


def _output(name: str, version: Version, scorer: Scorer) -> Callable[[Any], Floats]:
    if name == "log_odds" and (n_classes := len(version.model.classes)) != 2:
        raise InvalidError(
            "needs_two_classes",
            f'"log_odds" needs two classes, and this model has {n_classes:,}. Include '
            '"log_probabilities", and subtract one from another.',
        )
    if name != "typicality":
        method: Callable[[Any], Floats] = getattr(AbsoluteScores, name)
        return method
    options = version.description.options
    typicality = Typicality(
        version.model,
        version.sizes,
        None if options is None else covariance_spec(options, version.model.variant),
        version.distance_law,
        scorer.spend,
    )

    def of_most_probable_class(scores: AbsoluteScores) -> Floats:
        best = scores.best()
        return typicality(scores.distances()[np.arange(len(best)), best], best, scores.n_observed)

    return of_most_probable_class


def collect(
    blocks: Iterable[tuple[slice | Ints, Scores]],
    computes: Sequence[Callable[[Scores], Any]],
    n_rows: int,
) -> list[Any]:
    """Put each function's results for the blocks together, as one array of `n_rows`."""
    arrays: list[Any] = []
    for at, scores in blocks:
        results = [compute(scores) for compute in computes]
        if not arrays:
            if len(results[0]) == n_rows and isinstance(at, slice):
                return results
            arrays = [np.empty((n_rows, *result.shape[1:]), result.dtype) for result in results]
        for array, result in zip(arrays, results, strict=True):
            if result.ndim == 2 and result.shape[1] <= _FEW_COLUMNS:
                for column in range(result.shape[1]):
                    array[at, column] = result[:, column]
            else:
                array[at] = result
    return arrays


def has_hidden_work(payload: Payload, schema: type[PredictOptions]) -> bool:
    """Whether the options can make even a short request slow."""
    options = row_options(payload, schema)
    return options.missing == "marginalize" or "typicality" in (
        getattr(options, "include", None) or ()
    )
