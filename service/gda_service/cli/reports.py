"""Replies as tables for people to read."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from gda_service.cli.escaping import printable
from gda_service.errors import counted, listing
from gda_service.schemas.drift import Drift
from gda_service.schemas.evaluation import Comparison, Evaluation
from gda_service.schemas.report import Report
from gda_service.schemas.scoring import Note
from gda_service.schemas.summary import Summary, SummaryPage
from gda_service.tables.labels import label_text

_MOST_CLASSES_IN_A_MATRIX = 12
_MOST_DRIFTED_COLUMNS = 15
_MOST_FUNCTIONS = 6


def fitted(summary: Summary) -> Iterator[RenderableType]:
    counts = summary.counts or []
    origin = counted(sum(counts), "row") if counts else "its parameters"
    yield _text(
        f"Stored {summary.name}@{summary.version}: {summary.variant}, from {origin}.", "bold"
    )
    yield _text(f"{counted(len(summary.features), 'feature')}: {listing(summary.features)}")
    sizes = list(map(_count, counts)) or ["-"] * len(summary.classes)
    rows = zip(summary.classes, sizes, map(_share, summary.priors), strict=True)
    yield _table(["Class", "Rows", "Prior"], rows)
    if (found := summary.validation) and len(summary.classes) > 1:
        is_current = math.isclose(found.n_rows, sum(counts))
        when = "" if is_current else f" of an earlier fit, to {counted(found.n_rows, 'row')}"
        yield _text(
            f"In cross-validation{when}: accuracy {_share(found.accuracy)}, log-loss "
            f"{found.log_loss:.4f}. The base rates give {_share(found.baseline_accuracy)} and "
            f"{found.baseline_log_loss:.4f}."
        )
    yield from _notes(summary.notes)


def evaluated(result: Evaluation) -> Iterator[RenderableType]:
    yield _text(
        f"{result.model}@{result.version}: accuracy {_share(result.accuracy)} "
        f"({counted(result.errors, 'error')} in {counted(result.n_rows, 'row')}), "
        f"log-loss {result.log_loss:.4f}",
        "bold",
    )
    yield _table(
        ["Class", "Rows", "Precision", "Recall", "AUC"],
        (
            (c.label, _count(c.support), _share(c.precision), _share(c.recall), _share(c.auc))
            for c in result.per_class
        ),
    )
    if len(result.classes) <= _MOST_CLASSES_IN_A_MATRIX:
        rows = zip(result.classes, result.confusion, strict=True)
        yield _table(
            ["True \\ predicted", *result.classes],
            ((label, *map(_count, counts)) for label, counts in rows),
        )
    else:
        yield _text("For the confusion matrix of so many classes, add --json.")
    yield from _notes(result.notes)


def compared(result: Comparison) -> Iterator[RenderableType]:
    yield _text(f"Best on {counted(result.n_rows, 'row')}: {result.best}", "bold")
    yield _text(
        f"Always answering the largest class would score {_share(result.baseline_accuracy)}."
    )
    yield _table(
        ["Variant", "Errors", "Accuracy", "Log-loss", "Parameters", "BIC", "Folds"],
        (
            (
                item.variant,
                _count(item.errors),
                _share(item.accuracy),
                f"{item.log_loss:.4f}",
                _count(item.n_parameters),
                f"{item.bic:,.1f}",
                item.folds,
            )
            for item in sorted(result.items, key=lambda item: item.log_loss)
        ),
    )
    yield from _notes(result.notes)
    for item in result.items:
        yield from _notes(item.notes, f"Note on {item.variant}")


def drifted(result: Drift) -> Iterator[RenderableType]:
    verdict = "have drifted" if result.drifted else "show no drift"
    yield _text(
        f"{result.model}@{result.version}: these {result.n_rows:,} rows {verdict} "
        f"(p {_chance(result.p_value)}). {_share(result.novel_share)} are novel.",
        "bold",
    )
    yield _table(
        ["Column", "Clearest change", "Training", "Now", "Shift", "p"],
        (
            (
                each.feature + ("" if each.element is None else f"[{each.element}]"),
                each.measure.replace("_", " ")
                if each.level is None
                else f"share of {label_text(each.level)}",
                *map(_number, (each.expected, each.observed, each.shift)),
                _chance(each.p_value),
            )
            for each in result.features[:_MOST_DRIFTED_COLUMNS]
        ),
        n_left=2,
    )
    if len(result.features) > _MOST_DRIFTED_COLUMNS:
        yield _text("Those are the worst. For every column, add --json.")
    if len(result.classes) > 1:
        shares = zip(result.classes, map(_share, result.class_shares), strict=True)
        yield _table(["Class", "Estimated share"], shares)
    yield from _notes(result.notes)


def analysed(result: Report) -> Iterator[RenderableType]:
    yield _text(f"{result.model}@{result.version}, from {counted(result.n_rows, 'row')}", "bold")
    if wilks := result.wilks:
        freedom = ", ".join(map(_number, wilks.df))
        yield _text(
            f"Wilks' lambda {_number(wilks.statistic)}: F({freedom}) = {_number(wilks.f)}, "
            f"p {_chance(wilks.p_value)}"
        )
    if box_m := result.box_m:
        yield _text(
            f"Box's M {_number(box_m.statistic)}: chi-square({box_m.df}) = "
            f"{_number(box_m.chi_square)}, p {_chance(box_m.p_value)}"
        )
    yield _table(
        ["Column", "F", "p", "F to remove", "p"],
        (
            (
                c.feature,
                _number(c.f),
                _chance(c.p_value),
                _number(c.f_to_remove),
                _chance(c.p_to_remove),
            )
            for c in result.features
        ),
    )
    if result.terms and result.eigenvalues:
        terms, n_shown = result.terms, min(len(result.eigenvalues), _MOST_FUNCTIONS)
        summary = result.eigenvalues, result.explained_ratio, result.canonical_correlations
        for title, names, matrix in (
            ("Function", ["Eigenvalue", "Share", "Canonical correlation"], summary),
            (
                "Raw coefficients",
                [*terms, "(constant)"],
                [*(result.raw_coefficients or ()), result.raw_constants],
            ),
            ("Standardised coefficients", terms, result.standardised_coefficients),
            ("Structure coefficients", terms, result.structure_coefficients),
            ("Class centroids", result.classes, result.centroids),
        ):
            rows = zip(names, matrix or (), strict=True)
            yield _table(
                [title, *(f"LD{s + 1}" for s in range(n_shown))],
                ((name, *map(_number, (row or [])[:n_shown])) for name, row in rows),
            )
    yield from _notes(result.notes)


def listed(page: SummaryPage) -> Iterator[RenderableType]:
    if not page.items:
        yield _text("No models yet. Make one with: gda-service fit NAME FILE --target COLUMN")
        return
    yield _table(
        ["Model", "Aliases", "Variant", "Stored (UTC)", "Features", "Classes", "Rows", "Size"],
        (
            (
                f"{item.name}@{item.version}",
                ", ".join(item.aliases),
                item.variant,
                item.created_at[:16].replace("T", " "),
                _count(len(item.features)),
                _count(len(item.classes)),
                _count(sum(item.counts)) if item.counts else "-",
                decimal(item.stored_bytes),
            )
            for item in page.items
        ),
        n_left=4,
    )


def _table(headers: Sequence[object], rows: Iterable[Sequence[object]], n_left: int = 1) -> Table:
    """Columns after the first `n_left` hold numbers. A narrow terminal folds cells, losing none."""
    columns = (
        Column(_text(header), justify="left" if at < n_left else "right", overflow="fold")
        for at, header in enumerate(headers)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _notes(notes: Iterable[Note], title: str = "Note") -> Iterator[Text]:
    return (Text.assemble((f"{title}: ", "yellow"), _text(note.message)) for note in notes)


def _text(value: object, style: str = "") -> Text:
    """Rich looks for no markup in a `Text`."""
    return Text(printable(label_text(value)), style)


def _count(number: float) -> str:
    return f"{number:,.12g}"


def _number(number: float | None) -> str:
    return "-" if number is None else f"{number:.5g}"


def _chance(p_value: float | None) -> str:
    return "-" if p_value is None else "< 0.0001" if p_value < 1e-4 else f"{p_value:.4f}"


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"
