"""Draw a picture with Matplotlib. Its settings are global, so this runs in a helper process."""

import io
import math
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from gda_service.analysis.plots import geometry
from gda_service.analysis.plots.lettering import Lettering
from gda_service.analysis.plots.sheets import (
    MOST_NAMED_CLASSES,
    N_COLOURS,
    N_MARKERS,
    NO_CLASS,
    Picture,
    colour,
    marker,
)
from gda_service.core.types import Floats, Ints

_INK, _MUTED, _RULE = "#1c2430", "#566070", "#c5cad3"
_STYLE = {
    "text.parse_math": False,
    "text.color": _INK,
    "text.hinting": "no_hinting",
    "font.size": 9,
    "axes.edgecolor": _RULE,
    "axes.labelcolor": _INK,
    "axes.labelsize": 10,
    "xtick.color": _RULE,
    "ytick.color": _RULE,
    "xtick.labelcolor": _MUTED,
    "ytick.labelcolor": _MUTED,
    # Text stays text, in the reader's fonts, and the same picture has the same bytes.
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",
    "svg.hashsalt": "gda-service",
}
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"dpi": 120, "metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": dict.fromkeys(("Creator", "Date", "Format", "Type"))},
}
_MINUS = "\N{MINUS SIGN}"
_DASHES = ("solid", "dashed", "dotted")
type _Key = tuple[str, dict[str, Any]]  # a line of the legend, and its sample's style


def draw(picture: Picture, labels: list[str], file_format: str) -> bytes:
    file = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # In an SVG our fonts only measure the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawing = _Drawing(picture, labels, Lettering(reader_has_fonts=file_format == "svg"))
        drawing.figure.savefig(file, format=file_format, **_SAVING[file_format])
    return file.getvalue()


class _Drawing:
    def __init__(self, picture: Picture, labels: list[str], lettering: Lettering) -> None:
        self.picture, self.model, self.sheet = picture, picture.model, picture.sheet
        self.classes = range(len(labels))
        self.is_crowded = len(labels) > N_COLOURS
        likeliest = np.argsort(-self.model.priors, kind="stable")[:MOST_NAMED_CLASSES]
        self.names = {k: lettering.fit(labels[k], self.sheet.legend_ems) for k in sorted(likeliest)}
        self.tags = {k: lettering.fit(labels[k], 7) for k in likeliest}
        self.axis_names = [lettering.fit(name, 26) for name in self.model.features]
        title = lettering.fit(picture.title, (self.sheet.width - 0.4) * 6.6)
        matplotlib.rcParams["font.family"] = lettering.families

        self.figure = Figure((self.sheet.width, self.sheet.height))
        self.keys: list[_Key] = []  # for the legend, after the classes
        margin = self.sheet.left if self.sheet.legend_columns == 1 else 0.2
        self.figure.text(*self._at(margin, 0.33), title, size=12)
        self.figure.text(*self._at(margin, 0.44), picture.caption, color=_MUTED, va="top", size=8.5)
        if len(self.model.used) == 1:
            self._curves()
        else:
            self._map()
        self._legend()

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return x / self.sheet.width, 1 - y / self.sheet.height

    def _panel(self, start: float, end: float) -> Axes:
        """Between two shares of the box's height, from its top."""
        sheet, height = self.sheet, self.sheet.bottom - self.sheet.top
        left, bottom = self._at(sheet.left, sheet.top + end * height)
        right, top = self._at(sheet.right, sheet.top + start * height)
        return self.figure.add_axes((left, bottom, right - left, top - bottom), xlim=(0, 1))

    def _map(self) -> None:
        axes = self._panel(0, 1)
        axes.set_ylim(0, 1)
        regions = geometry.regions(self.model)
        paths = [
            Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
            for rings in regions.values()
        ]
        fills = [to_rgba(colour(k), 0.16) for k in regions]
        line = {"color": _MUTED, "lw": 0.5} if self.is_crowded else {"color": _INK, "lw": 1.6}
        axes.add_collection(PathCollection(paths, fc=fills, ec=line["color"], lw=line["lw"]))
        if len(regions) > 1:
            self.keys.append(("Boundary", line))
        self.keys.append(("Mean", {"ls": "none", "marker": "o", "c": "white", "mec": _INK}))
        colours = [colour(k) for k in self.classes]
        for coverage, dashes in ((0.5, "solid"), (0.95, "dashed"))[: 1 if self.is_crowded else 2]:
            style: dict[str, Any] = {"ls": dashes, "lw": 1.1 if len(colours) < 100 else 0.4}
            outlines = list(geometry.ellipses(self.model, coverage))
            axes.add_collection(LineCollection(outlines, colors=colours, **style))
            self.keys.append((f"{coverage:.0%} of a class", style | {"c": _MUTED}))
        self._rows(axes, self.picture.points)
        size = 9 if len(colours) < 100 else 3
        _mark(
            axes,
            self.model.means,
            np.array(self.classes),
            ms=size,
            mec=_INK,
            mew=size / 9,
            zorder=4,
        )
        if self.is_crowded:
            self._tag(axes, self.model.means)
        self._scale(axes.xaxis, 0)
        self._scale(axes.yaxis, 1)

    def _curves(self) -> None:
        found = geometry.curves(self.model)
        upper, lower = self._panel(0, 0.62), self._panel(0.67, 1)
        peak = found.densities.max() or 1
        for axes, heights in ((upper, found.densities / peak), (lower, found.posteriors)):
            lines = [np.column_stack([found.positions, height]) for height in heights]
            style: dict[str, Any] = {
                "colors": [colour(k) for k in self.classes],
                "linestyles": [_dashes(k) for k in self.classes],
                "linewidths": 1.2 if self.is_crowded else 1.8,
            }
            axes.add_collection(LineCollection(lines, **style))
            edges, across = [0, *found.thresholds, 1], axes.get_xaxis_transform()
            stretches = list(zip(edges, np.diff(edges), strict=False))
            fills = [to_rgba(colour(k), 0.12) for k in found.winners]
            axes.broken_barh(stretches, (0, 1), fc=fills, transform=across, zorder=0)
            width = 0.4 if self.is_crowded else 1
            axes.vlines(found.thresholds, 0, 1, _INK, "dashed", lw=width, transform=across)
        if found.thresholds:
            self.keys.append(("Threshold", {"c": _INK, "ls": "dashed", "lw": 1}))

        # Rows lie in a strip below the curves, spread out so that equal ones all show.
        points = self.picture.points
        strip = -0.11 + 0.08 * (points[:, 0].argsort().argsort() * 0.618 % 1)
        self._rows(upper, np.column_stack([points, strip]))
        tops = np.column_stack([self.model.means, found.densities.max(axis=1) / peak])
        _mark(
            upper,
            tops,
            np.array(self.classes),
            ms=6 if len(tops) < 100 else 2,
            mec="white",
            zorder=4,
        )
        highest = peak / self.picture.window.span[0]
        densities = _ticks(0, highest, 5)
        _label_ticks(upper.yaxis, densities / highest, densities)
        upper.set(ylim=(-0.14 if len(points) else 0, 1.12), xticks=[], ylabel="Prior times density")
        if self.is_crowded:
            self._tag(upper, tops)
        lower.set(ylim=(-0.04, 1.04), ylabel="Posterior")
        lower.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
        self._scale(lower.xaxis, 0)

    def _rows(self, axes: Axes, points: Floats) -> None:
        classes = self.picture.point_classes
        known, size = classes != NO_CLASS, 6 if len(points) < 60 else 4 if len(points) < 600 else 3
        _mark(axes, points[known], classes[known], ms=size, mec="white", mew=0.4, alpha=0.85)
        if not known.all():
            style: dict[str, Any] = {"ls": "none", "marker": "x", "c": _INK, "ms": size}
            axes.plot(*points[~known].T, zorder=5, **style)
            self.keys.append(("Other rows" if known.any() else "Rows", style))

    def _tag(self, axes: Axes, places: Floats) -> None:
        """Name classes where they lie, as colours alone cannot; skip a name that would collide."""
        taken: list[tuple[Floats, int]] = []
        inches = self.figure.dpi_scale_trans
        for k, tag in self.tags.items():
            at = inches.inverted().transform(axes.transData.transform(places[k]))
            if any(
                abs(at[0] - other[0]) < 0.035 * (len(tag) + length) and abs(at[1] - other[1]) < 0.14
                for other, length in taken
            ):
                continue
            taken.append((at, len(tag)))
            plate = {"boxstyle": "round,pad=0.12", "fc": "white", "ec": "none", "alpha": 0.75}
            axes.text(at[0], at[1] + 0.1, tag, ha="center", size=7.5, bbox=plate, transform=inches)

    def _scale(self, axis: Axis, index: int) -> None:
        centre, span = self.picture.window.centre[index], self.picture.window.span[index]
        name, offset = self.axis_names[index], 0.0
        if abs(centre) > 1e4 * span:
            offset = round(float(centre), -math.ceil(math.log10(span)) - 1)
            name += f" {'+' if offset < 0 else _MINUS} {abs(offset):.15g}"
        low = centre - offset - span / 2
        ticks = _ticks(low, low + span, 9 if self.sheet.legend_columns == 1 else 6)
        _label_ticks(axis, (ticks - low) / span, ticks)
        axis.set_label_text(name)

    def _legend(self) -> None:
        """On a fixed grid: Matplotlib's own legend measures each label many times, and slowly."""
        is_map = len(self.model.used) == 2
        entries: list[_Key] = [
            (name, {"c": colour(k), "marker": marker(k), "ls": "none" if is_map else _dashes(k)})
            for k, name in self.names.items()
        ]
        if n_more := len(self.classes) - len(entries):
            entries.append((f"and {n_more:,} more", {"ls": "none"}))
        entries += self.keys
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


def _mark(axes: Axes, points: Floats, classes: Ints, **style: Any) -> None:
    looks = classes % (N_COLOURS * N_MARKERS)
    for k in np.unique(looks).tolist():
        axes.plot(*points[looks == k].T, ls="none", marker=marker(k), c=colour(k), **style)


def _dashes(k: int) -> Any:
    return _DASHES[k // N_COLOURS % len(_DASHES)]


def _ticks(low: float, high: float, most: int) -> Floats:
    # The locator takes a very short range for an empty one.
    unit = 10.0 ** math.floor(math.log10(high - low))
    ticks = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low / unit, high / unit))
    return np.asarray(ticks[(ticks >= low / unit) & (ticks <= high / unit)] * unit)


def _label_ticks(axis: Axis, positions: Floats, values: Floats) -> None:
    texts = [f"{value + 0:g}".replace("-", _MINUS) for value in values]
    if max(map(len, texts)) > 4:
        # Long numbers would run into each other, or push the axis's name off the sheet.
        step = 1 + (len(texts) > 4)
        positions, texts = positions[::step], texts[::step]
        if isinstance(axis, YAxis):
            axis.set_tick_params(labelrotation=90, labelrotation_mode="ytick")
    axis.set_ticks(positions, texts)
