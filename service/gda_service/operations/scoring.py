"""Classify rows: `/predict` and `/posterior`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gda_service.core.model import Model
from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints
from gda_service.errors import InvalidError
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
    wanted: Sequence[str] = ()
    if isinstance(options, PosteriorOptions):
        wanted = ("probabilities", *dict.fromkeys(options.include or ()))
    model = version.model
    tables = read_tables(payload, options, model.features)
    predicted, outputs = score_tables(version, tables, options, wanted, payload.limits)
    reply = {
        "model": version.name,
        "version": version.number,
        "classes": model.classes,
        "labels": labels_at(model.classes, predicted),
        **outputs,
    }
    return Rendered(to_json(reply), len(predicted), tally(predicted))


def score_tables(
    version: Version,
    tables: Iterable[Table],
    options: ScoringOptions,
    wanted: Sequence[str],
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
    outputs = [_OUTPUTS[name] for name in wanted]
    absolute = any(output.absolute for output in outputs)
    cells = sum([n_classes if output.per_class else 1 for output in outputs])
    parts: list[list[Any]] = []
    ids: list[object] = []
    n_rows = 0
    for table in tables:
        size = len(table)
        n_rows += size
        label_cells = 1 if n_rows < _FEW_ROWS else cells_per_label(model.classes)
        limits.check_reply(n_rows * (cells + label_cells), "Send fewer rows at once.")
        predicted = np.empty(size, dtype=np.intp)
        arrays = [np.empty((size, n_classes) if o.per_class else size) for o in outputs]
        for at, scores in scored_blocks(model, table, options, absolute):
            predicted[at] = scores.best()
            for array, output in zip(arrays, outputs, strict=True):
                array[at] = output.compute(scores)
        parts.append([predicted, *arrays])
        ids += table.ids or ()
    whole = parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
    named = dict(zip(wanted, whole[1:], strict=True))
    if ids:
        named["ids"] = ids
    return whole[0], named


def scored_blocks(
    model: Model, table: Table, options: ScoringOptions, absolute: bool
) -> Iterator[tuple[slice | Ints, Scores]]:
    """Apply the scoring options that every route shares."""
    priors = resolve_priors(options.priors, model.classes)
    if table.has_gaps:
        remedy = 'Fill them in, or set "missing" to "marginalize" to use the other features alone.'
        raise table.gap_error(np.isnan(table.values), table.features, remedy)
    return model.score(table.values, priors, absolute=absolute)
