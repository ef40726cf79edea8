"""Signs, read from the statistics alone, that a fit may mislead."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.types import Label, Note
from gda_service.errors import counted, listing

# Below this many rows per feature, a full covariance exists but its inverse is mostly noise.
_BARELY_ENOUGH_ROWS = 3
_FEWEST_NUMBERED_ROWS = 6
_ROWS_IN_A_USUAL_CLASS = 10
# These notes are about the rows, whatever the variant.
DATA_CODES = frozenset({"label_leakage", "row_number", "similar_labels", "single_row_class"})


def diagnose(statistics: Statistics, spec: CovarianceSpec, model: Model) -> Iterator[Note]:
    """Notes on a model that was fitted to `statistics`."""
    total, n_used = statistics.size, len(model.used)
    spare_rows = total - len(statistics.classes)
    total_squares = statistics.total_squares

    separators = (statistics.squares.sum(axis=0) == 0) & (total_squares > 0)
    if spare_rows > 0 and separators.any():
        yield Note(
            "label_leakage",
            f"The label alone fixes {listing(np.array(statistics.features)[separators].tolist())}."
            " If that leaks the label, and will not be known when scoring, leave it out.",
        )

    # N consecutive integers, in any order, have a variance of (N^2 - 1) / 12.
    expected = statistics.total * (total * total - 1) / 12
    consecutive = np.abs(total_squares - expected) <= 1e-9 * expected
    if total >= _FEWEST_NUMBERED_ROWS and consecutive.any():
        yield Note(
            "row_number",
            f"{listing(statistics.features[j] for j in np.flatnonzero(consecutive))} looks like a "
            'row number. If it is one, name it in "id" or "ignore".',
        )

    alone = [model.classes[k] for k in np.flatnonzero(statistics.n_rows == 1).tolist()]
    if alone and statistics.n_rows.mean() >= _ROWS_IN_A_USUAL_CLASS:
        yield Note(
            "single_row_class",
            f"Only one row has the class {listing(alone)}. If that is a line of totals, or a slip, "
            "correct it and fit again.",
        )

    if alike := _alike_labels(model.classes):
        yield Note(
            "similar_labels",
            f"{listing(alike)} are separate classes. If that is a slip, spell them alike.",
        )

    rows = total if spec.variant.shared else float(statistics.sizes.min())
    if spare_rows < n_used:
        yield Note(
            "few_rows",
            f"With {counted(total, 'row')} in {counted(len(model.classes), 'class', 'classes')} "
            f"for {counted(n_used, 'feature')}, probabilities will be overconfident.",
        )
    elif (
        spec.variant.structure.has_correlations
        and not (spec.pooling or spec.shrinkage)
        and n_used > 2
        and rows < _BARELY_ENOUGH_ROWS * n_used
    ):
        yield Note(
            "thin_data",
            f"A full covariance of {n_used:,} features rests on only {counted(rows, 'row')}, and "
            'may predict badly. Try "shrinkage": "auto", or a simpler variant.',
        )


def _alike_labels(classes: Sequence[Label]) -> list[Label]:
    """The first two that differ only in spacing, final punctuation, or character width."""
    seen: dict[str, Label] = {}
    for label in classes:
        if isinstance(label, str):
            plain = "".join(unicodedata.normalize("NFKC", label).split()).rstrip(".,;:")
            if (other := seen.setdefault(plain, label)) != label:
                return [other, label]
    return []
