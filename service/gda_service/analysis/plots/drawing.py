"""Draw a model's Gaussians along one or two axes."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from gda_service.analysis.plots import geometry
from gda_service.analysis.plots.canvas import INK, MUTED, Canvas, Key, render
from gda_service.analysis.plots.lettering import Lettering
from gda_service.analysis.plots.sheets import (
    N_LOOKS,
    N_SAFEST_COLOURS,
    NO_CLASS,
    Picture,
    colour,
    marker,
)
from gda_service.core.types import Floats, Ints

_MINUS = "\N{MINUS SIGN}"
_DASHES = ("solid", "dashed", "dotted")


def draw(picture: Picture, labels: list[str], file_format: str) -> bytes:
    return render(partial(_Drawing, picture, labels), file_format)


class _Drawing(Canvas):
    def __init__(self, picture: Picture, labels: list[str], lettering: Lettering) -> None:
        self.picture, self.model = picture, (model := picture.model)
        self.is_crowded = len(labels) > N_SAFEST_COLOURS
        self.axis_names = [lettering.fit(name, 26) for name in model.features]
        super().__init__(
            picture.sheet, picture.title, picture.caption, labels, model.priors, lettering
        )
        self.tags = {k: lettering.fit(labels[k], 7) for k in self.likeliest}
        self.keys: list[Key] = []  # for the legend, after the classes
        is_map = len(model.used) == 2
        (self._map if is_map else self._curves)()
        self._legend(
            lambda k: {"c": colour(k), "marker": marker(k), "ls": "none" if is_map else _dashes(k)},
            self.keys,
        )

    def _map(self) -> None:
        axes = self._panel(0, 1)
        axes.set_ylim(0, 1)
        regions = geometry.regions(self.model, self.picture.scorer, self.picture.merits)
        paths = [
            Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
            for rings in regions.values()
        ]
        fills = [to_rgba(colour(k), 0.16) for k in regions]
        line = {"color": MUTED, "lw": 0.5} if self.is_crowded else {"color": INK, "lw": 1.6}
        axes.add_collection(PathCollection(paths, fc=fills, ec=line["color"], lw=line["lw"]))
        if len(regions) > 1:
            self.keys.append(("Boundary", line))
        self.keys.append(("Mean", {"ls": "none", "marker": "o", "c": "white", "mec": INK}))
        colours = [colour(k) for k in self.classes]
        for coverage, dashes in ((0.5, "solid"), (0.95, "dashed"))[: 1 if self.is_crowded else 2]:
            style: dict[str, Any] = {"ls": dashes, "lw": 1.1 if len(colours) < 100 else 0.4}
            outlines = list(geometry.ellipses(self.model, coverage))
            axes.add_collection(LineCollection(outlines, colors=colours, **style))
            self.keys.append((f"{coverage:.0%} of a class", style | {"c": MUTED}))
        self._rows(axes, self.picture.points)
        size = 9 if len(colours) < 100 else 3
        _mark(
            axes,
            self.model.means,
            np.array(self.classes),
            ms=size,
            mec=INK,
            mew=size / 9,
            zorder=4,
        )
        if self.is_crowded:
            self._tag(axes, self.model.means)
        self._scale(axes.xaxis, 0)
        self._scale(axes.yaxis, 1)

    def _curves(self) -> None:
        found = geometry.curves(self.model, self.picture.scorer, self.picture.merits)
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
            axes.vlines(found.thresholds, 0, 1, INK, "dashed", lw=width, transform=across)
        if found.thresholds:
            self.keys.append(("Threshold", {"c": INK, "ls": "dashed", "lw": 1}))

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
            style: dict[str, Any] = {"ls": "none", "marker": "x", "c": INK, "ms": size}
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


def _mark(axes: Axes, points: Floats, classes: Ints, **style: Any) -> None:
    looks = classes % N_LOOKS
    for k in np.unique(looks).tolist():
        axes.plot(*points[looks == k].T, ls="none", marker=marker(k), c=colour(k), **style)


def _dashes(k: int) -> Any:
    return _DASHES[k // N_SAFEST_COLOURS % len(_DASHES)]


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
