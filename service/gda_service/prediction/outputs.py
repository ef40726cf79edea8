"""The results of scoring, and how those of blocks of rows are put together."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gda_service.core.scores import AbsoluteScores, Scores
from gda_service.core.types import Floats, Ints
from gda_service.errors import InvalidError

_PER_CLASS = frozenset(
    {"probabilities", "log_probabilities", "scores", "log_likelihoods", "mahalanobis"}
)
# These need only the differences between classes, which can be much cheaper than whole distances.
RELATIVE_OUTPUTS = frozenset({"probabilities", "log_probabilities", "log_odds"})
# These take a pass of their own, so that asking for them changes no probability.
OF_TYPICALITY = frozenset({"typicality", "novel"})
# Copying rows this short is slower than copying their columns.
_FEW_COLUMNS = 4


class Predictions(NamedTuple):
    positions: Ints  # (N,): of each row's class
    outputs: dict[str, Any]  # by their names in the reply of `/posterior`


def cells_per_row(outputs: Sequence[str], n_classes: int) -> int:
    return len(outputs) + len(_PER_CLASS.intersection(outputs)) * (n_classes - 1)


def output_function(name: str, n_classes: int) -> Callable[[Any], Floats]:
    """What computes an output from the scores of a block."""
    if name == "log_odds" and n_classes != 2:
        raise InvalidError(
            "needs_two_classes",
            f'"log_odds" needs two classes, and this model has {n_classes:,}. Include '
            '"log_probabilities", and subtract one from another.',
        )
    method: Callable[[Any], Floats] = getattr(AbsoluteScores, name)
    return method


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
