"""Classify rows: `/predict` and `/posterior`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gda_service.core.model import Model
from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints, Label
from gda_service.errors import GdaError, InvalidError
from gda_service.operations.priors import resolve_priors
from gda_service.operations.replies import Rendered, cells_per_label, labels_at, tally, to_json
from gda_service.schemas.scoring import PosteriorOptions, PredictOptions, ScoringOptions
from gda_service.settings import Limits
from gda_service.tables.payload import Payload
from gda_service.tables.reading import read_tables, row_options
from gda_service.tables.table import Table
from gda_service.versions import Version


class _Output(NamedTuple):
    compute: Callable[[Scores], Floats]
    per_class: bool
    absolute: bool  # needs more than the differences between classes


_OUTPUTS = {
    "probabilities": _Output(Scores.probabilities, per_class=True, absolute=False),
    "log_probabilities": _Output(Scores.log_probabilities, per_class=True, absolute=False),
    "log_odds": _Output(Scores.log_odds, per_class=False, absolute=False),
    "scores": _Output(Scores.scores, per_class=True, absolute=True),
    "log_likelihoods": _Output(Scores.log_likelihoods, per_class=True, absolute=True),
    "log_density": _Output(Scores.log_density, per_class=False, absolute=True),
}
# Below this many rows, no reply's labels are long enough to be worth measuring.
_FEW_ROWS = 10_000
_ORDINARY_OPTIONS = frozenset({"model", "features", "ignore"})


def read_model_option(payload: Payload, schema: type[PredictOptions]) -> str:
    """The model that a request names, where its path names none."""
    if (ref := row_options(payload, schema).model) is None:
        raise InvalidError(
            "no_model", 'Give "model": a name, or name@version or name@alias. See GET /models.'
        )
    return ref


def classify(
    payload: Payload, version: Version, schema: type[PredictOptions], ref: str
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
    tables = read_tables(payload, options, version.model.features)
    predicted, outputs = score_tables(version, tables, options, wanted, payload.limits)
    body = _reply(version, labels_at(version.model.classes, predicted), outputs)
    return Rendered(body, len(predicted), tally(predicted))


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
            options = row_options(payload, schema)
            if options.model_fields_set <= _ORDINARY_OPTIONS and options.model in (None, ref):
                table, *others = read_tables(payload, options, model.features)
                if not (others or table.has_gaps) and len(table.values) <= most_rows:
                    blocks[position] = table.values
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
        replies[position] = Rendered(_reply(version, labels[at], outputs), len(block))
    return replies, tally(predicted)


def reply_cells_per_row(schema: type[PredictOptions], model: Model) -> int:
    """Before any extras."""
    return 1 + len(model.classes) * (schema is PosteriorOptions)


def _reply(version: Version, labels: list[Label], outputs: dict[str, Any]) -> bytes:
    identity = {"model": version.name, "version": version.number, "classes": version.model.classes}
    return to_json({**identity, "labels": labels, **outputs})


def score_tables(
    version: Version,
    tables: Iterable[Table],
    options: ScoringOptions,
    wanted: tuple[str, ...],
    limits: Limits,
) -> tuple[Ints, dict[str, Any]]:
    """Each row's predicted class, and the `wanted` outputs by name."""
    model = version.model
    n_classes = len(model.classes)
    if "log_odds" in wanted and n_classes != 2:
        raise InvalidError(
            "needs_two_classes",
            f'"log_odds" needs two classes, and this model has {n_classes:,}. Include '
            '"log_probabilities", and subtract one from another.',
        )
    computes, absolute, n_matrices = _plan(wanted)
    cells = len(wanted) + n_matrices * (n_classes - 1)
    parts = []
    ids: list[object] = []
    n_rows = 0
    for table in tables:
        size = len(table.values)
        n_rows += size
        label_cells = 1 if n_rows < _FEW_ROWS else cells_per_label(model.classes)
        limits.check_reply(n_rows * (cells + label_cells), "Send fewer rows at once.")
        parts.append(collect(scored_blocks(model, table, options, absolute), computes, size))
        ids += table.ids or ()
    whole = parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
    named = dict(zip(wanted, whole[1:], strict=True))
    if ids:
        named["ids"] = ids
    return whole[0], named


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
            array[at] = result
    return arrays


@lru_cache(maxsize=256)
def _plan(wanted: tuple[str, ...]) -> tuple[list[Callable[[Scores], Any]], bool, int]:
    outputs = [_OUTPUTS[name] for name in wanted]
    return (
        [Scores.best, *(output.compute for output in outputs)],
        any(output.absolute for output in outputs),
        sum(output.per_class for output in outputs),
    )


def scored_blocks(
    model: Model, table: Table, options: ScoringOptions, absolute: bool
) -> Iterator[tuple[slice | Ints, Scores]]:
    """Apply the scoring options that every route shares."""
    priors = resolve_priors(options.priors, model.classes)
    if table.has_gaps:
        remedy = 'Fill them in, or set "missing" to "marginalize" to use the other features alone.'
        raise table.gap_error(np.isnan(table.values), table.features, remedy)
    return model.score(table.values, priors, absolute=absolute)
