"""Compare a batch with the training rows: column by column, and by its share of novel rows."""

from typing import Any

import numpy as np

from gda_service.analysis.drift.batch import ClassMixture, LevelCounts, NumberSums
from gda_service.analysis.drift.columns import level_changes, number_changes, worths_of_numbers
from gda_service.analysis.drift.significance import p_of_more
from gda_service.budget import Budget
from gda_service.core.indicators import overall
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.features.unseen import UnseenLevels
from gda_service.prediction.predictor import Predictor
from gda_service.prediction.typicality import USUAL_NOVELTY
from gda_service.schemas.drift import DriftOptions
from gda_service.tables.dataset import Dataset, Meter

SIGNIFICANCE = 0.05
# Typicality is itself an estimate, so only a share of novel rows well over 1% counts as drift.
_TOLERATED_NOVEL_SHARE = 0.03
_OPERATIONS_PER_CELL, _CELLS_PER_COLUMN = 200, 10
_JOINT = Note(
    "joint_drift",
    "No one column has clearly changed, but too many rows are novel. To see which columns make "
    'them so, send them to /explain with "of": "typicality".',
)


def detect_drift(
    predictor: Predictor,
    statistics: Statistics,
    dataset: Dataset,
    options: DriftOptions,
    budget: Budget,
) -> dict[str, Any]:
    encoding, ranks = predictor.encoding, predictor.description.distance_ranks
    budget.reserve_reply(_CELLS_PER_COLUMN * len(encoding.names), "Raise the limit.")
    training, law = overall(statistics), predictor.typicality(budget)
    sums, counts = NumberSums(training), LevelCounts(encoding)
    mixture, unseen = ClassMixture(predictor.model.priors), UnseenLevels()
    number_cells = np.delete(
        np.arange(len(encoding.cell_names)), encoding.cell_starts[counts.columns]
    )
    levels = np.array([predictor.novelty(options) or USUAL_NOVELTY, USUAL_NOVELTY])
    n_below = np.zeros(len(levels))
    operations = predictor.operations_per_row(with_typicality=True)
    meter = Meter(budget, operations + _OPERATIONS_PER_CELL * len(encoding.cell_names))
    for table, values in predictor.read(dataset.tables(meter, encoding), unseen, "marginalize"):
        budget.reserve(6 * values.nbytes)
        sums.add(table.values.take(number_cells, axis=1))
        counts.add(table.values)
        best = np.empty(len(table), dtype=np.intp)
        for at, scores in predictor.scores(values, table.may_lack_values, None, budget):
            best[at] = scores.best()
            mixture.add(scores.probabilities())
        typicalities = predictor.typicalities(values, table.may_lack_values, law, budget, best)
        n_below += np.count_nonzero(typicalities[:, None] < levels, axis=0)

    n_rows, learnt = dataset.n_read, predictor.description.autocorrelations or {}
    serial = np.array([learnt.get(feature, 0.0) for feature in encoding.features])
    worths = worths_of_numbers(encoding, serial, sums, n_rows)
    changes = [
        *number_changes(statistics, training, sums, n_rows, worths),
        *level_changes(statistics, counts, n_rows, serial),
    ]
    changes.sort(key=lambda change: (change.p_value, -abs(change.shift or 0)))
    # Bonferroni's correction, with as much weight on the novel rows as on all the columns.
    of_columns = [min(2 * len(changes) * change.p_value, 1.0) for change in changes]
    of_rows = 1.0
    # A named variant's typicality rests on its classes being Gaussian, which nothing has checked.
    if ranks or predictor.description.selection:
        worth = float(np.median(worths[0])) if worths.size else 1
        n_old = min(statistics.effective_size, statistics.n_rows.sum()) * worth
        new, old = np.array([[n_below[1] * worth], [_TOLERATED_NOVEL_SHARE * n_old]])
        of_rows = 2 * p_of_more(new, old, n_rows * worth, n_old).item()
    p_value = min(of_columns[0], of_rows)
    return {
        "n_rows": n_rows,
        "drifted": p_value < SIGNIFICANCE,
        "p_value": p_value,
        "novel_share": n_below[0] / n_rows,
        "classes": predictor.classes,
        "class_shares": mixture.shares(),
        "features": [
            change._replace(p_value=p)._asdict()
            for change, p in zip(changes, of_columns, strict=True)
        ],
        "notes": unseen.notes()
        + law.notes()
        + [_JOINT] * (p_value < SIGNIFICANCE <= of_columns[0]),
    }
