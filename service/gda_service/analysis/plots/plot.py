"""Choose what a picture of a model shows, and have it drawn."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gda_service.analysis.boundaries import boundary
from gda_service.analysis.checks import named_category, used_columns
from gda_service.analysis.plots import sheets
from gda_service.analysis.plots.section import Section
from gda_service.analysis.plots.sheets import NO_CLASS, Bars, Picture
from gda_service.analysis.plots.views import View, Window, in_window
from gda_service.analysis.projection import fisher_projection
from gda_service.budget import Budget
from gda_service.core.encoding import Encoding
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.types import Floats, Ints, Label
from gda_service.errors import InvalidError, counted
from gda_service.features.encoder import Encoder
from gda_service.prediction.decisions import Merits, merits_under
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.plots import Axes, PlotOptions, PlotRowsOptions
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.labels import label_text
from gda_service.tables.names import fold
from gda_service.tables.table import Table

MOST_ROWS_DRAWN = 2000
_OPERATIONS_PER_ROW = 1000  # in floating-point operations: sampling it takes a sort
_OPERATIONS_PER_FEATURE = 30
_MOST_BARS = 15
_MOST_GRID_ROWS = 35_000
_CAPTION_CHARACTERS_PER_INCH = 14


class Subject(NamedTuple):
    """All that drawing needs, which unless it is flexible is little, however large the model."""

    encoding: Encoding
    classes: tuple[Label, ...]
    view: View | Bars
    is_chosen: bool  # whether "features" named the axes
    title: str
    remarks: list[str]
    section: Section | None = None
    merits: Merits | None = None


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
    predictor: Predictor, name: str, options: Axes | PlotRowsOptions, budget: Budget
) -> Subject:
    model, names = predictor.model, _named_axes(options)
    encoding, n_used = model.encoding, len(model.used)
    numbers = np.flatnonzero(np.isin(model.used, encoding.numbers))
    about = f"{predictor.description.variant}, {counted(len(model.classes), 'class', 'classes')}."
    has_axes = len(numbers) or (n_used and len(model.classes) > 1)
    if not (names or has_axes):
        names = [encoding.names[j] for j in model.columns_in_use if not encoding.columns[j].size][
            :1
        ]
    if (category := named_category(model, names)) is not None:
        bars, remarks = _bars(model, category)
        title = f"{name}: {encoding.names[category]}"
        return Subject(encoding, model.classes, bars, True, title, [about, *remarks])
    if not has_axes:
        raise InvalidError(
            "no_features",
            "The model ignores every feature, so there is nothing to draw; its notes say why. "
            "Fit it to columns that vary.",
        )
    if names or len(numbers) == n_used <= 2 or len(model.classes) == 1:
        columns = used_columns(model, names, "features") if names else numbers[:2].tolist()
        if len(set(columns)) < len(columns):
            raise InvalidError("duplicate_column", '"features" names one twice. Name it once.')
        view = View.of_features(model, np.array(columns))
        shown = " and ".join(view.model.features)
        if n_others := _n_features(model) - len(columns):
            fate = "at the mean" if predictor.blend else "marginalised"
            shown += f", with {counted(n_others, 'feature')} {fate}"
    else:
        view = View.of_projection(model, fisher_projection(predictor, budget))
        kind = "plane" if len(view.steps) == 2 else "axis"
        shown = f"the Fisher {kind} of {counted(_n_features(model, gaussian=True), 'feature')}"
    remarks, section, merits = [about], None, merits_under(predictor.stored_decision)
    if predictor.blend:
        budget.spend(_MOST_GRID_ROWS * predictor.operations_per_row(), "Plot a smaller model.")
        remarks.append("Regions are its own, and outlines its Gaussian part's.")
        remarks += ["Other directions are held at the mean."] * (len(view.columns) > 2)
        section = Section(model, predictor.blend, predictor.relations)
    else:
        remarks += ["Other directions are marginalised."] * (len(view.columns) > 2)
        remarks += ["Levels and gaps are marginalised."] * isinstance(model, MixedModel)
    if merits:
        remarks.append("Regions follow the stored decision rule.")
    elif len(model.classes) == 2 and not section:
        remarks.append(_boundary_remark(view))
    title = f"{name}: {shown}"
    return Subject(encoding, model.classes, view, bool(names), title, remarks, section, merits)


def _n_features(model: Model, *, gaussian: bool = False) -> int:
    """As a user would count them: a category is one."""
    encoding = model.encoding
    columns = np.unique(encoding.owners[model.used]) if gaussian else model.columns_in_use
    n_categories = sum(not encoding.columns[j].size for j in columns)
    return n_categories + len(np.intersect1d(model.used, encoding.numbers))


def _bars(model: Model, category: int) -> tuple[Bars, list[str]]:
    shares, outcomes = model.frequencies_of(category), model.encoding.columns[category].outcomes
    shown = np.sort(np.argsort(-(model.priors @ shares), kind="stable")[:_MOST_BARS])
    remarks = [f"The commonest {len(shown)} of {len(outcomes)} levels."] * (
        len(shown) < len(outcomes)
    )
    return Bars([label_text(outcomes[j]) for j in shown], shares[:, shown], model.priors), remarks


def plot(
    subject: Subject,
    options: PlotOptions | PlotRowsOptions,
    dataset: Dataset | None,
    budget: Budget,
) -> tuple[bytes | dict[str, Any], int]:
    """The picture, or for `json` its fields; and the number of rows that were read."""
    from gda_service.analysis.plots.bars import draw_bars
    from gda_service.analysis.plots.drawing import draw

    view, labels = subject.view, list(map(label_text, subject.classes))
    sheet = sheets.WIDE if options.layout == "wide" else sheets.narrow(len(labels))
    wrap = partial(textwrap.fill, width=int((sheet.width - 0.4) * _CAPTION_CHARACTERS_PER_INCH))
    file_format = "svg" if options.format == "json" else options.format
    if isinstance(view, Bars):
        remarks = " ".join([*subject.remarks, *["Rows are not drawn."] * bool(dataset)])
        image, n_rows = draw_bars(view, sheet, subject.title, wrap(remarks), labels, file_format), 0
        mapping: dict[str, Any] = {"features": [], "centre": [], "axes": []}
    else:
        scatter = _Scatter(np.empty((0, len(view.steps))))
        if dataset:
            _gather(scatter, subject, view, dataset, budget)
        with np.errstate(over="ignore"):
            window = view.window(scatter.points, sheet.aspect)
            points = window.positions(scatter.points)
        inside = ((points >= 0) & (points <= 1)).all(axis=1)
        remarks = " ".join([*subject.remarks, *_row_remarks(scatter, int((~inside).sum()))])
        texts, rows = (subject.title, wrap(remarks)), (points[inside], scatter.classes[inside])
        scorer = partial(subject.section.scores, view, window) if subject.section else None
        picture = Picture(
            in_window(view.model, window), window, sheet, *texts, *rows, scorer, subject.merits
        )
        image, n_rows = draw(picture, labels, file_format), scatter.n_rows
        mapping = _mapping(subject.encoding, view, window)
    if options.format != "json":
        return image, n_rows
    document = {
        "svg": image.decode(),
        "description": f"{subject.title}. {remarks}",
        "colours": [sheets.colour(k) for k in range(len(labels))],
        "box": np.array([sheet.left, sheet.top, sheet.right, sheet.bottom])
        / np.tile([sheet.width, sheet.height], 2),
    }
    return document | mapping, n_rows


def _mapping(encoding: Encoding, view: View, window: Window) -> dict[str, Any]:
    """Between rows and positions. It is empty if those depend on more than columns of numbers."""
    features = [encoding.features[j] for j in view.columns]
    kept = slice(None if set(features) <= set(encoding.names) else 0)
    return {
        "features": features[kept],
        "centre": (view.origin + window.centre @ view.steps)[kept],
        "axes": [
            {"name": name, "weights": weights[kept] / span, "step": step[kept] * span}
            | {"low": middle - span / 2, "high": middle + span / 2}
            for name, weights, step, middle, span in zip(
                view.model.features, view.weights.T, view.steps, *window, strict=True
            )
        ],
    }


def _named_axes(options: Axes | PlotRowsOptions) -> list[str]:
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


def _gather(
    scatter: _Scatter, subject: Subject, view: View, dataset: Dataset, budget: Budget
) -> None:
    position = {label: k for k, label in enumerate(subject.classes)}
    encoding, encoder = subject.encoding, Encoder(subject.encoding)
    # Where a gap's indicator is not drawn, its fill would pass for a measurement.
    hides_gaps = np.isin(view.columns, encoding.numbers).all()
    tables = _tables(subject, view, dataset, budget)
    for table in (piece for each in tables for piece in each.pieces(len(encoding.features))):
        values = table.values
        if table.encoding is encoding:
            values = encoder.encode(values)
            values = (encoding.unfilled(values) if hides_gaps else values).take(
                view.columns, axis=1
            )
        classes = np.full(len(table), NO_CLASS)
        if table.labels:
            # The last entry is for a missing label, whose code is -1.
            known = [position.get(label, NO_CLASS) for label in table.labels.distinct]
            classes = np.array([*known, NO_CLASS])[table.labels.codes]
        present = slice(None) if table.weights is None else table.weights != 0
        scatter.add(view.coordinates(values[present]), classes[present])


def _tables(subject: Subject, view: View, dataset: Dataset, budget: Budget) -> Iterator[Table]:
    def read(dataset: Dataset, encoding: Encoding) -> Iterator[Table]:
        meter = Meter(
            budget, _OPERATIONS_PER_ROW + _OPERATIONS_PER_FEATURE * len(encoding.features)
        )
        if not dataset.has_labels:
            return dataset.tables(meter, encoding)
        return dataset.labelled(meter, encoding, subject.classes)

    if subject.is_chosen and set(view.model.features) <= set(subject.encoding.names):
        try:
            yield from read(
                dataset, replace(view.model.encoding, na_values=subject.encoding.na_values)
            )
            return
        except InvalidError as error:
            # Lists that are not just the chosen features may be whole rows of the model.
            if error.code != "wrong_width":
                raise
    if subject.is_chosen:
        dataset = replace(dataset, options=dataset.options.model_copy(update={"features": None}))
    yield from read(dataset, subject.encoding)


def _row_remarks(scatter: _Scatter, n_outside: int) -> Iterator[str]:
    n_complete = scatter.n_rows - scatter.n_incomplete
    if n_complete > len(scatter.points):
        yield f"A random {len(scatter.points):,} of {n_complete:,} rows."
    elif scatter.n_rows:
        yield f"{counted(scatter.n_rows, 'row')}."
    left_out = {"with gaps": scatter.n_incomplete, "far outside": n_outside}
    if reasons := [f"{number:,} {reason}" for reason, number in left_out.items() if number]:
        yield f"Not drawn: {', '.join(reasons)}."
