"""Choose what a picture of a model shows, and have it drawn."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gda_service.analysis.boundaries import boundary
from gda_service.analysis.checks import used_columns
from gda_service.analysis.plots import sheets
from gda_service.analysis.plots.sheets import NO_CLASS, Picture
from gda_service.analysis.plots.views import View, in_window
from gda_service.analysis.projection import fisher_projection
from gda_service.budget import Budget
from gda_service.core.types import Floats, Ints
from gda_service.errors import InvalidError, counted
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.plots import PlotOptions, PlotRowsOptions
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.labels import label_text
from gda_service.tables.names import fold
from gda_service.tables.table import Table

MOST_ROWS_DRAWN = 2000
_OPERATIONS_PER_ROW = 1000  # in floating-point operations: sampling it takes a sort
_CAPTION_CHARACTERS_PER_INCH = 14


class Subject(NamedTuple):
    """All that drawing needs, which is little however large the model is."""

    features: tuple[str, ...]
    view: View
    is_chosen: bool  # whether "features" named the axes
    title: str
    remarks: list[str]


@dataclass
class _Scatter:
    """A random sample of the rows, kept as they stream past."""

    points: Floats
    classes: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    lots: Floats = field(default_factory=lambda: np.empty(0))
    n_rows: int = 0
    n_incomplete: int = 0

    def add(self, points: Floats, classes: Ints) -> None:
        lots = np.random.default_rng(self.n_rows).random(len(points))
        complete = ~np.isnan(points).any(axis=1)
        self.n_rows += len(points)
        self.n_incomplete += int((~complete).sum())
        lots = np.concatenate([self.lots, lots[complete]])
        kept = np.argsort(lots)[:MOST_ROWS_DRAWN]
        self.lots = lots[kept]
        self.points = np.concatenate([self.points, points[complete]])[kept]
        self.classes = np.concatenate([self.classes, classes[complete]])[kept]


def choose_subject(
    predictor: Predictor, name: str, options: PlotOptions | PlotRowsOptions, budget: Budget
) -> Subject:
    model, names = predictor.model, _named_axes(options)
    n_used = len(model.used)
    if n_used == 0:
        raise InvalidError(
            "no_features",
            "The model ignores every feature, so there is nothing to draw; its notes say why. "
            "Fit it to columns that vary.",
        )
    if names or n_used <= 2 or len(model.classes) == 1:
        columns = used_columns(model, names, "features") if names else list(range(min(n_used, 2)))
        if len(set(columns)) < len(columns):
            raise InvalidError("duplicate_column", '"features" names one twice. Name it once.')
        view = View.of_features(model, np.array(columns))
        shown = " and ".join(view.model.features)
        if n_others := n_used - len(columns):
            shown += f", with {counted(n_others, 'feature')} marginalised"
    else:
        view = View.of_projection(model, fisher_projection(predictor, budget))
        kind = "plane" if len(view.steps) == 2 else "axis"
        shown = f"the Fisher {kind} of {n_used:,} features"
    remarks = [f"{model.variant.name}, {counted(len(model.classes), 'class', 'classes')}."]
    if len(view.columns) > 2:
        remarks.append("Other directions are marginalised.")
    if len(model.classes) == 2:
        remarks.append(_boundary_remark(view))
    return Subject(model.features, view, bool(names), f"{name}: {shown}", remarks)


def plot(
    subject: Subject,
    options: PlotOptions | PlotRowsOptions,
    dataset: Dataset | None,
    budget: Budget,
) -> tuple[bytes | dict[str, Any], int]:
    """The picture, or for `json` its fields; and the number of rows that were read."""
    from gda_service.analysis.plots.drawing import draw

    view, classes = subject.view, subject.view.model.classes
    scatter = _Scatter(np.empty((0, len(view.steps))))
    if dataset:
        _gather(scatter, subject, dataset, budget)
    sheet = sheets.WIDE if options.layout == "wide" else sheets.narrow(len(classes))
    with np.errstate(over="ignore"):
        window = view.window(scatter.points, sheet.aspect)
        points = window.positions(scatter.points)
    inside = ((points >= 0) & (points <= 1)).all(axis=1)
    remarks = " ".join([*subject.remarks, *_row_remarks(scatter, int((~inside).sum()))])
    caption = textwrap.fill(remarks, int((sheet.width - 0.4) * _CAPTION_CHARACTERS_PER_INCH))
    rows = points[inside], scatter.classes[inside]
    picture = Picture(in_window(view.model, window), window, sheet, subject.title, caption, *rows)
    labels = [label_text(label) for label in classes]
    if options.format != "json":
        return draw(picture, labels, options.format), scatter.n_rows
    document = {
        "svg": draw(picture, labels, "svg").decode(),
        "description": f"{subject.title}. {remarks}",
        "colours": [sheets.colour(k) for k in range(len(classes))],
        "box": np.array([sheet.left, sheet.top, sheet.right, sheet.bottom])
        / np.tile([sheet.width, sheet.height], 2),
        "features": [subject.features[j] for j in view.columns],
        "centre": view.origin + window.centre @ view.steps,
        "axes": [
            {"name": name, "weights": weights / span, "step": step * span}
            for name, weights, step, span in zip(
                view.model.features, view.weights.T, view.steps, window.span, strict=True
            )
        ],
    }
    return document, scatter.n_rows


def _named_axes(options: PlotOptions | PlotRowsOptions) -> list[str]:
    names = options.features or []
    if isinstance(options, PlotRowsOptions):
        roles = options.target, options.weights, options.id, *(options.ignore or ())
        taken = {fold(name) for name in roles if isinstance(name, str)}
        names = [name for name in names if fold(name) not in taken]
    return names if len(names) <= 2 else []


def _boundary_remark(view: View) -> str:
    with np.errstate(all="ignore"):
        found = boundary(view.model, 0, 1)
    if not found.thresholds:
        return f"Boundary: {found.shape.replace('_', ' ')}."
    # Enough digits to place a threshold within a class, however far that is from zero.
    ratio = np.abs(view.model.means).max() / np.sqrt(view.model.covariance.max())
    digits = int(np.clip(4 + np.log10(ratio + 1), 4, 15))
    values = " and ".join(f"{value:.{digits}g}" for value in found.thresholds)
    return f"The decision changes at {values}."


def _gather(scatter: _Scatter, subject: Subject, dataset: Dataset, budget: Budget) -> None:
    view = subject.view
    position = {label: k for k, label in enumerate(view.model.classes)}
    for table in _tables(subject, dataset, budget):
        values = table.values
        if table.features == subject.features:
            values = values.take(view.columns, axis=1)
        classes = np.full(len(table), NO_CLASS)
        if table.labels:
            # The last entry is for a missing label, whose code is -1.
            known = [position.get(label, NO_CLASS) for label in table.labels.distinct]
            classes = np.array([*known, NO_CLASS])[table.labels.codes]
        present = slice(None) if table.weights is None else table.weights != 0
        scatter.add(view.coordinates(values[present]), classes[present])


def _tables(subject: Subject, dataset: Dataset, budget: Budget) -> Iterator[Table]:
    def read(dataset: Dataset, features: tuple[str, ...]) -> Iterator[Table]:
        meter = Meter(budget, _OPERATIONS_PER_ROW)
        if dataset.labels is None and getattr(dataset.options, "target", None) is None:
            return dataset.tables(meter, features)
        return dataset.labelled(meter, features, subject.view.model.classes)

    if subject.is_chosen:
        try:
            yield from read(dataset, subject.view.model.features)
            return
        except InvalidError as error:
            # Lists that are not just the chosen features may be whole rows of the model.
            if error.code != "wrong_width":
                raise
        dataset = replace(dataset, options=dataset.options.model_copy(update={"features": None}))
    yield from read(dataset, subject.features)


def _row_remarks(scatter: _Scatter, n_outside: int) -> Iterator[str]:
    n_complete = scatter.n_rows - scatter.n_incomplete
    if n_complete > len(scatter.points):
        yield f"A random {len(scatter.points):,} of {n_complete:,} rows."
    elif scatter.n_rows:
        yield f"{counted(scatter.n_rows, 'row')}."
    left_out = {"with gaps": scatter.n_incomplete, "far outside": n_outside}
    if reasons := [f"{number:,} {reason}" for reason, number in left_out.items() if number]:
        yield f"Not drawn: {', '.join(reasons)}."
