"""Draw the share of each class that has each level of a category."""

from functools import partial

import numpy as np
from matplotlib.ticker import PercentFormatter

from gda_service.analysis.plots.canvas import Canvas, render
from gda_service.analysis.plots.lettering import Lettering
from gda_service.analysis.plots.sheets import Bars, Sheet, colour

_INCHES_FOR_NAMES = 0.7


def draw_bars(
    bars: Bars, sheet: Sheet, title: str, caption: str, labels: list[str], file_format: str
) -> bytes:
    return render(partial(_BarChart, bars, sheet, title, caption, labels), file_format)


class _BarChart(Canvas):
    def __init__(
        self,
        bars: Bars,
        sheet: Sheet,
        title: str,
        caption: str,
        labels: list[str],
        lettering: Lettering,
    ) -> None:
        levels = [lettering.fit(level, 9) for level in bars.levels]
        super().__init__(sheet, title, caption, labels, bars.priors, lettering)
        self.sheet = sheet._replace(left=sheet.left + _INCHES_FOR_NAMES)
        axes, places, height = self._panel(0, 1), np.arange(len(levels)), 0.8 / len(self.names)
        for number, k in enumerate(self.names):
            tops = places - 0.4 + number * height
            axes.barh(tops, bars.shares[k], 0.9 * height, align="edge", color=colour(k))
        axes.set_yticks(places, levels)
        axes.set(xlim=(0, 1.05 * bars.shares.max()), ylim=(len(levels) - 0.5, -0.5))
        axes.set_xlabel("Share of the class")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        self._legend(lambda k: {"c": colour(k), "lw": 5}, [])
