"""What a picture holds, where each part goes, and how classes are told apart."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gda_service.analysis.plots.views import Window
from gda_service.core.model import Model
from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints
from gda_service.prediction.decisions import Merits

# Okabe and Ito's colours, which suit every kind of colour blindness; their yellow is too faint.
_SAFEST_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#4d4d4d")
# No more suit everyone, so further classes also rely on their markers and names.
_COLOURS = (
    *_SAFEST_COLOURS,
    *("#882255", "#999933", "#332288", "#e41a1c", "#8c564b", "#00c2b8", "#aa44dd", "#7fc31c"),
    *("#ff5fa2", "#0b5d2a", "#c9b400", "#8899ff", "#a6a6a6"),
)
_MARKERS = "os^DvPX*"
N_SAFEST_COLOURS, N_LOOKS = len(_SAFEST_COLOURS), math.lcm(len(_COLOURS), len(_MARKERS))
MOST_NAMED_CLASSES = 20
NO_CLASS = -1


def colour(k: int) -> str:
    return _COLOURS[k % len(_COLOURS)]


def marker(k: int) -> str:
    return _MARKERS[k % len(_MARKERS)]


type Scorer = Callable[[Floats], Iterable[tuple[slice, Scores]]]


class Sheet(NamedTuple):
    """In inches from the top left. No label moves the box, so a click can be traced to a row."""

    width: float
    height: float
    left: float
    top: float
    right: float
    bottom: float
    legend: tuple[float, float]
    legend_columns: int
    legend_ems: float  # the width of a label

    @property
    def aspect(self) -> float:
        return (self.right - self.left) / (self.bottom - self.top)


WIDE = Sheet(8.4, 5.6, 0.8, 0.8, 6.45, 4.95, (6.6, 0.8), 1, 11)
_NARROW = Sheet(4.2, 4.7, 0.68, 0.95, 4.05, 4.05, (0.2, 4.65), 2, 11)


def narrow(n_classes: int) -> Sheet:
    """For a phone: the legend goes underneath."""
    n_lines = (min(n_classes, MOST_NAMED_CLASSES) + 6) // 2
    return _NARROW._replace(height=_NARROW.height + 0.2 * n_lines)


class Bars(NamedTuple):
    """A category's commonest levels."""

    levels: list[str]
    shares: Floats  # (K, levels)
    priors: Floats


@dataclass(frozen=True)
class Picture:
    model: Model  # of positions in the window
    window: Window
    sheet: Sheet
    title: str
    caption: str
    points: Floats  # (N, A): the positions of rows
    point_classes: Ints  # (N,), NO_CLASS where a row has none of the model's
    scorer: Scorer | None = None  # what decides the regions, if `model` does not
    merits: Merits | None = None  # of a stored decision rule
