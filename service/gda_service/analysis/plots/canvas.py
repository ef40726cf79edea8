"""What every picture has: a style, a title and a legend. Matplotlib's settings are global, so this
runs in a helper process.
"""

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gda_service.analysis.plots.lettering import Lettering
from gda_service.analysis.plots.sheets import MOST_NAMED_CLASSES, Sheet
from gda_service.core.types import Floats

INK, MUTED, _RULE = "#1c2430", "#566070", "#c5cad3"
_STYLE = {
    "text.parse_math": False,
    "text.color": INK,
    "text.hinting": "no_hinting",
    "font.size": 9,
    "axes.edgecolor": _RULE,
    "axes.labelcolor": INK,
    "axes.labelsize": 10,
    "xtick.color": _RULE,
    "ytick.color": _RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    # Text stays text, in the reader's fonts, and the same picture has the same bytes.
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",
    "svg.hashsalt": "gda-service",
}
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"dpi": 120, "metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": dict.fromkeys(("Creator", "Date", "Format", "Type"))},
}
type Key = tuple[str, dict[str, Any]]  # a line of the legend, and its sample's style


def render(draw: Callable[[Lettering], Canvas], file_format: str) -> bytes:
    file = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # In an SVG our fonts only measure the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas = draw(Lettering(reader_has_fonts=file_format == "svg"))
        canvas.figure.savefig(file, format=file_format, **_SAVING[file_format])
    return file.getvalue()


class Canvas:
    """All other text must have been fitted by `lettering` already, so that its fonts are known."""

    def __init__(
        self,
        sheet: Sheet,
        title: str,
        caption: str,
        labels: list[str],
        priors: Floats,
        lettering: Lettering,
    ) -> None:
        self.sheet, self.classes = sheet, range(len(labels))
        self.likeliest = np.argsort(-priors, kind="stable")[:MOST_NAMED_CLASSES].tolist()
        self.names = {k: lettering.fit(labels[k], sheet.legend_ems) for k in sorted(self.likeliest)}
        title = lettering.fit(title, (sheet.width - 0.4) * 6.6)
        matplotlib.rcParams["font.family"] = lettering.families
        self.figure = Figure((sheet.width, sheet.height))
        margin = sheet.left if sheet.legend_columns == 1 else 0.2
        self.figure.text(*self._at(margin, 0.33), title, size=12)
        self.figure.text(*self._at(margin, 0.44), caption, color=MUTED, va="top", size=8.5)

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return x / self.sheet.width, 1 - y / self.sheet.height

    def _panel(self, start: float, end: float) -> Axes:
        """Between two shares of the box's height, from its top."""
        sheet, height = self.sheet, self.sheet.bottom - self.sheet.top
        left, bottom = self._at(sheet.left, sheet.top + end * height)
        right, top = self._at(sheet.right, sheet.top + start * height)
        return self.figure.add_axes((left, bottom, right - left, top - bottom), xlim=(0, 1))

    def _legend(self, style_of: Callable[[int], dict[str, Any]], keys: list[Key]) -> None:
        """On a fixed grid: Matplotlib's own legend measures each label many times, and slowly."""
        entries = [(name, style_of(k)) for k, name in self.names.items()]
        if n_more := len(self.classes) - len(entries):
            entries.append((f"and {n_more:,} more", {"ls": "none"}))
        entries += keys
        n_lines = math.ceil(len(entries) / self.sheet.legend_columns)
        size, step = (8, 0.175) if len(entries) > 14 else (9, 0.2)
        for number, (text, style) in enumerate(entries):
            column, line = divmod(number, n_lines)
            x, y = self._at(
                self.sheet.legend[0] + 2 * column, self.sheet.legend[1] + step * (line + 0.5)
            )
            ends = x + np.array([0, 0.13, 0.26]) / self.sheet.width
            self.figure.add_artist(Line2D(ends, [y] * 3, markevery=[1], **style))
            self.figure.text(x + 0.34 / self.sheet.width, y, text, size=size, va="center_baseline")
