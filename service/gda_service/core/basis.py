"""The frozen, nonlinear features on which a flexible model fits further Gaussians.

Ramps rise from 0 to 1 between neighbouring quantiles of a number, so a linear model of them gives
each column a curve of its own. The indicators go with them. Waves are triangular waves along random
directions, most through only a few columns. As random Fourier features do, they let a linear model
follow interactions, and they cost a tenth of a sine.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Literal, Self

import numpy as np

from gda_service.core.encoding import Encoding
from gda_service.core.types import Bools, Floats, Ints

type PartName = Literal["ramps", "waves"]
_ABSENT = -1


@dataclass(frozen=True, eq=False)
class Basis:
    """R ramps, I indicators and M waves. An input is an indicator, or a number's ramps summed."""

    parts: tuple[PartName, ...]  # those that are in use
    sources: Floats  # (R,), ascending: which of the encoding's numbers each ramp is of
    lows: Floats  # (R,)
    widths: Floats  # (R,)
    heights: Floats  # (R,): each ramp's weight in its input
    indicators: Floats  # (I,): from `indicator_ids`
    centre: Floats  # (R + I,): the means of the ramps and indicators
    backgrounds: Floats  # (I, B): levels and gaps, centred, for B made-up rows
    directions: Floats  # (inputs, M), in periods
    phases: Floats  # (M,)

    @property
    def arrays(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in BASIS_ARRAYS}

    @property
    def sizes(self) -> dict[PartName, int]:
        """The features of each part."""
        return {name: len(self.phases if name == "waves" else self.centre) for name in self.parts}

    @property
    def operations_per_row(self) -> int:
        """To make them. An element-wise step counts as ten."""
        return 2 * self.directions.size + 50 * (len(self.centre) + len(self.phases))

    def only(self, parts: tuple[PartName, ...]) -> Self:
        waves = slice(None if "waves" in parts else 0)
        return replace(
            self, parts=parts, directions=self.directions[:, waves], phases=self.phases[waves]
        )

    def equals(self, other: Basis) -> bool:
        pairs = zip(self.arrays.values(), other.arrays.values(), strict=True)
        return self.parts == other.parts and all(np.array_equal(*pair) for pair in pairs)


BASIS_ARRAYS = tuple(field.name for field in fields(Basis))[1:]


def indicator_ids(encoding: Encoding) -> dict[float, int]:
    """Each indicator's position, by a number that names it in any encoding of the same columns."""
    positions = {}
    for j, column in enumerate(encoding.columns if encoding.has_indicators else ()):
        keys = [f"={key}" for key in column.codes_by_key]
        keys += ["pooled"] * column.is_pooled + ["gap"] * column.has_gaps
        for position, key in enumerate(keys, int(encoding.starts[j]) + column.size):
            digest = hashlib.blake2b(f"{j}{key}".encode(errors="replace"), digest_size=6).digest()
            positions[float(int.from_bytes(digest))] = position
    return positions


class Expander:
    """Applies a basis to rows of one encoding, which may have gained levels and gaps since."""

    def __init__(self, basis: Basis, encoding: Encoding) -> None:
        self._basis, self._numbers = basis, encoding.numbers
        sources = basis.sources.astype(np.intp)
        self._ramp_features = encoding.numbers[sources]
        self._input_starts = np.flatnonzero(np.diff(sources, prepend=-1))
        filled, gap_indicators, _ = encoding.fills
        self._gappy = np.flatnonzero(np.isin(self._ramp_features, filled))
        self._gap_indicators = gap_indicators[filled.searchsorted(self._ramp_features[self._gappy])]
        position = indicator_ids(encoding)
        found = np.array(
            [position.get(each, _ABSENT) for each in basis.indicators.tolist()], np.intp
        )
        self._is_present = found != _ABSENT
        # The feature that each ramp, indicator and input comes from.
        self.linear_features: Ints = np.concatenate([self._ramp_features, np.maximum(found, 0)])
        self.input_features: Ints = np.concatenate(
            [self._ramp_features[self._input_starts], np.maximum(found, 0)]
        )

    @np.errstate(over="ignore", invalid="ignore")
    def linear(self, values: Floats) -> Floats:
        """(R + I, N) from rows (N, all features). They are centred, and a gap's ramps are 0."""
        basis, n_ramps = self._basis, len(self._ramp_features)
        linear = values.T[self.linear_features]
        ramps = linear[:n_ramps]
        ramps -= basis.lows[:, None]
        ramps /= basis.widths[:, None]
        np.clip(ramps, 0, 1, out=ramps)
        if not self._is_present.all():
            linear[n_ramps:][~self._is_present] = 0
        linear -= basis.centre[:, None]
        if len(self._gappy):
            ramps[self._gappy] *= 1 - values.T[self._gap_indicators]
        return linear

    def inputs(self, linear: Floats) -> Floats:
        """(inputs, N)."""
        if not (n_ramps := len(self._ramp_features)):
            return linear
        sums = np.add.reduceat(linear[:n_ramps] * self._basis.heights[:, None], self._input_starts)
        return np.concatenate([sums, linear[n_ramps:]])

    def against_backgrounds(self, linear: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Each background, (R + I, 1), with the rows once it has supplied what they lack.

        Between the levels of a category a wave means nothing, so their mean will not do.
        """
        for levels in self._basis.backgrounds.T:
            background = np.append(np.zeros(len(self._ramp_features)), levels)[:, None]
            yield background, np.where(np.isnan(linear), background, linear)

    def angles(self, linear: Floats) -> Floats:
        """(M, N), in periods."""
        angles: Floats = self._basis.directions.T @ self.inputs(linear)
        angles += self._basis.phases[:, None]
        return angles

    def parts(self, linear: Floats) -> dict[PartName, Floats]:
        """Each part's features, (features, N)."""
        names = self._basis.parts
        return {
            name: triangle(self.angles(linear)) if name == "waves" else linear for name in names
        }

    def lacks_numbers(self, values: Floats) -> Bools:
        return np.asarray(np.isnan(values[:, self._numbers]).any(axis=1))


def triangle(angles: Floats) -> Floats:
    """In place: the distance to the nearest whole number."""
    angles -= np.rint(angles)
    return np.abs(angles, out=angles)
