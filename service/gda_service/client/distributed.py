"""Summarise a Dask data frame where its partitions are, with the library that the server uses."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import Any

import dask
from dask.dataframe.dispatch import concat
from pydantic import BaseModel

from gda_service.budget import Budget
from gda_service.client.bodies import Labels, Options, query_of
from gda_service.core.basis import Basis
from gda_service.core.encoding import Encoding
from gda_service.core.types import Note
from gda_service.errors import GdaError, InvalidError
from gda_service.learning.accumulate import Totals
from gda_service.learning.documents import statistics_document, statistics_from
from gda_service.learning.fit import basis_for, read_totals, settle_totals
from gda_service.learning.flexible.documents import part_names
from gda_service.learning.like import Template
from gda_service.learning.tuning import Tuning
from gda_service.learning.validation.losses import WORSE_THAN_BASE_RATES
from gda_service.schemas.fitting import (
    ClassOptions,
    FitOptions,
    TrainingOptions,
    UpdateOptions,
    WriteOptions,
)
from gda_service.schemas.merging import StatisticsDocument
from gda_service.schemas.summary import Summary
from gda_service.schemas.validation import read_options
from gda_service.settings import Limits
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.gap_filter import GapFilter
from gda_service.tables.in_memory import dataset_of

_MERGED_AT_ONCE = 8
_JUDGED_ROWS, _FILLED_ROWS = 5000, 100


def template_of(summary: Summary, statistics: Callable[[], StatisticsDocument]) -> Template:
    """`statistics` are fetched only for a flexible model's basis, or for the server's refusal."""
    if summary.options and not part_names(summary.flexible):
        return Template(summary, None)
    return Template(summary, statistics_from(statistics(), Limits.unbounded()).basis)


def fit_request(frame: Any, labels: Labels, given: Options, like: Template | None) -> Options:
    """The arguments of the merge that stores this frame's model."""
    options = _checked(FitOptions, labels, given)
    encoding, basis = None if like else _encoding(frame, options), None

    def read(dataset: Dataset, budget: Budget, number: int, basis: Basis | None = None) -> Totals:
        if like:
            return like.read(dataset, options, budget)
        return read_totals(dataset, options, budget, number, encoding, basis)

    def finish(totals: Totals) -> tuple[Options, list[Note]]:
        settled = settle_totals(totals, options, budget := Budget(Limits.of_models()), like)
        built = settled.build(budget).predictor.description
        document = statistics_document(settled.statistics, settled.options, Tuning.of(built))
        # The server makes the other notes again, but this one takes rows.
        checked = [Note(n.code, n.message) for n in built.notes if n.code == WORSE_THAN_BASE_RATES]
        return document, list(dict.fromkeys(settled.notes + checked))

    if options.variant == "flexible" and not like:
        totals = _totals(frame, options, read)
        basis = dask.delayed(basis_for)(totals, options, Budget(Limits.of_models())).compute()
    document = _document(_totals(frame, options, partial(read, basis=basis)), finish)
    return {"sources": [document], "replace": True} | options.model_dump(
        include={*WriteOptions.model_fields}
    )


def update_request(
    frame: Any, labels: Labels, given: Options, ref: str, model: Template
) -> Options:
    """The arguments of the merge that adds this frame to `ref`, which is `model`."""
    options, base = _checked(UpdateOptions, labels, given), model.description

    def read(dataset: Dataset, budget: Budget, number: int) -> Totals:
        return model.sum_rows(dataset, options, budget)

    def finish(totals: Totals) -> tuple[Options, list[Note]]:
        statistics, notes = totals.checked(base.classes)
        statistics.check_range()
        assert base.options is not None
        return statistics_document(statistics, base.options, Tuning(flexible=base.flexible)), notes

    restated = options.model_dump(
        include={*ClassOptions.model_fields, *WriteOptions.model_fields, "decay"}
    )
    return {"sources": [ref, _document(_totals(frame, options, read), finish)]} | restated


def _checked[S: BaseModel](schema: type[S], labels: Labels, given: Options) -> S:
    if labels is not None or not isinstance(given.get("weights", ""), str | None):
        raise InvalidError(
            "no_labels", 'With a Dask frame, name its columns in "target" and "weights".'
        )
    return read_options(schema, {}, query_of(given))


def _encoding(frame: Any, options: FitOptions) -> Encoding | None:
    """What the columns are, judged on the cluster, as a file's are: by the first rows."""
    partitions, n_first = frame.to_delayed(), 1
    encoding: Encoding | None
    while True:
        first = [dask.delayed(_head)(part) for part in partitions[:n_first]]
        n_rows, encoding, empty = dask.delayed(_surveyed)(first, options).compute()
        if n_first >= len(partitions) or (n_rows >= _JUDGED_ROWS and not empty):
            return encoding
        if n_rows >= _JUDGED_ROWS:
            later = [dask.delayed(_filled_rows)(part, empty) for part in partitions[n_first:]]
            _, encoding, _ = dask.delayed(_surveyed)([*first, *later], options).compute()
            return encoding
        n_first *= _MERGED_AT_ONCE


def _head(rows: Any) -> Any:
    return rows.head(10 * _JUDGED_ROWS)


def _filled_rows(rows: Any, columns: list[Any]) -> Any:
    """The first few in which each of those columns has a value."""
    is_filled = rows[columns].notna()
    return rows[(is_filled & (is_filled.cumsum() <= _FILLED_ROWS)).any(axis=1)]


def _surveyed(parts: list[Any], options: FitOptions) -> tuple[int, Encoding | None, list[Any]]:
    """The number of rows, their encoding, and the columns that are empty in them."""
    rows, limits = concat(parts), Limits.of_models()
    empty = list(rows.columns[rows.isna().all()])
    if not len(rows):
        return 0, None, empty
    table = next(dataset_of(rows, options, limits).tables(Meter(Budget(limits)), None))
    return len(rows), table.encoding, empty


def _totals(
    frame: Any, options: TrainingOptions, read: Callable[[Dataset, Budget, int], Totals]
) -> Any:
    """Those of all the partitions, delayed."""

    def read_partition(rows: Any, number: int) -> Totals:
        if not len(rows):
            return Totals(None, GapFilter(options.missing or "learn"))
        limits = Limits.of_models()
        try:
            return read(dataset_of(rows, options, limits), Budget(limits), number)
        except GdaError as error:
            detail = f"In partition {number}: {error.detail}"
            raise type(error)(error.code, detail, error.causes) from None

    parts = [dask.delayed(read_partition)(p, number) for number, p in enumerate(frame.to_delayed())]
    while len(parts) > 1:
        groups = batched(parts, _MERGED_AT_ONCE, strict=False)
        parts = [dask.delayed(Totals.merged)(group) for group in groups]
    return parts[0]


def _document(totals: Any, finish: Callable[[Totals], tuple[Options, list[Note]]]) -> Options:
    """`finish` runs on the cluster too, so that not even a sample of the rows leaves it."""
    finished: tuple[Options, list[Note]] = dask.delayed(finish)(totals).compute()
    document, notes = finished
    # The server is sent no word of dropped rows, so its summary cannot mention them.
    for note in notes:
        warnings.warn(note.message, stacklevel=4)
    return document
