"""A basis and its parts' statistics as named arrays, with every check on the way in."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gda_service.core.basis import BASIS_ARRAYS, Basis, PartName
from gda_service.core.encoding import Encoding
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Floats
from gda_service.errors import InvalidError
from gda_service.learning.flexible.choose_basis import MOST_WAVES, N_BACKGROUNDS
from gda_service.schemas.flexible import Flexible
from gda_service.tables.names import default_names

PART_ARRAYS = "means", "squares", "scatter"
_LARGEST_FACTOR = 1e30


def part_names(choice: Flexible | None) -> tuple[PartName, ...]:
    return tuple(part.name for part in choice.parts if part.name != "gaussian") if choice else ()


def basis_from(
    arrays: Mapping[str, Floats], parts: tuple[PartName, ...], encoding: Encoding
) -> Basis:
    """The arrays may be flat."""
    if arrays.keys() != set(BASIS_ARRAYS):
        raise _unsound()
    basis = Basis(parts, *(arrays[name].ravel() for name in BASIS_ARRAYS))
    sources, n_waves = basis.sources, len(basis.phases)
    n_inputs = len(np.unique(sources)) + len(basis.indicators)
    factors = basis.heights, basis.centre, basis.backgrounds, basis.directions, basis.phases
    if not (
        len(sources) == len(basis.lows) == len(basis.widths) == len(basis.heights)
        and 0 < len(basis.centre) == len(sources) + len(basis.indicators)
        and basis.directions.size == n_inputs * n_waves
        and basis.backgrounds.size == len(basis.indicators) * N_BACKGROUNDS
        and ("waves" in parts) == (0 < n_waves <= 10 * MOST_WAVES)
        and np.isin(sources, np.arange(len(encoding.numbers))).all()
        and (np.diff(sources) >= 0).all()
        and (basis.widths > 0).all()
        and all((np.abs(array) < _LARGEST_FACTOR).all() for array in factors)
    ):
        raise _unsound()
    backgrounds = basis.backgrounds.reshape(-1, N_BACKGROUNDS if len(basis.indicators) else 1)
    return replace(
        basis, backgrounds=backgrounds, directions=basis.directions.reshape(n_inputs, n_waves)
    )


def with_expansion(
    statistics: Statistics, basis: Basis, arrays: Mapping[PartName, Mapping[str, Floats]]
) -> Statistics:
    """Each part has the `PART_ARRAYS`, and the same classes and counts."""
    parts = {}
    for name, size in basis.sizes.items():
        means, squares, scatter = (arrays[name][each] for each in PART_ARRAYS)
        if not (
            means.shape == squares.shape == (len(statistics.classes), size)
            and scatter.shape == (1, size, size)
        ):
            raise _unsound()
        encoding, counts = (
            Encoding.of_numbers(default_names(size)),
            (statistics.counts, statistics.n_rows),
        )
        parts[name] = Statistics(
            encoding, statistics.classes, ScatterLevel.POOLED, *counts, means, squares, scatter
        )
    return replace(statistics, basis=basis, parts=parts)


def _unsound() -> InvalidError:
    detail = "The flexible model's basis does not suit its columns or parts. Send it unchanged."
    return InvalidError("invalid_document", detail)
