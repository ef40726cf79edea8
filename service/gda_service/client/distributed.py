"""Summarise a Dask data frame where its partitions are, with the server's own code."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import dask

from gda_service.client.bodies import Labels, Options, query_of
from gda_service.client.frames import frame_body
from gda_service.core.fitting import fit
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Label, Note
from gda_service.core.variants import VARIANTS, Variant
from gda_service.errors import GdaError, InvalidError
from gda_service.learning.accumulate import GapFilter, accumulate
from gda_service.learning.build_version import covariance_spec
from gda_service.learning.documents import statistics_document
from gda_service.learning.fit import Training, possible_variants, reservoir_for, settle
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.validation.losses import base_rate_notes
from gda_service.schemas.fitting import FitOptions, ModelOptions, TrainingOptions, UpdateOptions
from gda_service.schemas.summary import Summary
from gda_service.schemas.validation import S, read_options
from gda_service.settings import Limits
from gda_service.tables.dataset import read_labelled
from gda_service.tables.files import Format
from gda_service.tables.labels import check_same_type
from gda_service.tables.payload import Payload

_MERGED_AT_ONCE = 8


class _Summed(NamedTuple):
    statistics: Statistics | None
    reservoir: Reservoir | None
    gaps: GapFilter


def fit_request(frame: Any, labels: Labels, given: Options) -> Options:
    """The arguments of the merge that stores this frame's model."""
    options = _checked(FitOptions, labels, given)

    def finish(total: _Summed) -> tuple[Options, list[Note]]:
        assert total.reservoir is not None
        training = settle(total.statistics, total.reservoir, total.gaps, options, Limits())
        training.statistics.check_range()
        parts = training.statistics, training.options, training.selection
        return statistics_document(*parts), training.notes + _doubts(training)

    document = _Reading(options, possible_variants(options)).document(frame, finish)
    return {"sources": [document], "replace": True, "keep_versions": options.keep_versions}


def update_request(frame: Any, labels: Labels, given: Options, ref: str, base: Summary) -> Options:
    """The arguments of the merge that adds this frame to `ref`, which `base` describes."""
    options = _checked(UpdateOptions, labels, given)

    def finish(total: _Summed) -> tuple[Options, list[Note]]:
        statistics = total.statistics
        notes = total.gaps.notes((*base.classes, *statistics.classes) if statistics else ())
        assert statistics is not None
        statistics.check_range()
        return statistics_document(statistics, ModelOptions(variant=base.variant)), notes

    spare = ScatterLevel.PER_CLASS if base.selection else ScatterLevel.VARIANCES
    form = [VARIANTS[base.variant]], spare, tuple(base.features), tuple(base.classes)
    document = _Reading(options, *form).document(frame, finish)
    restated = options.model_dump(include={"priors", "classes", "keep_versions"})
    return {"sources": [ref, document]} | restated


def _doubts(training: Training) -> list[Note]:
    """The server gets no rows to try a repaired model on, so that is done here."""
    spec = covariance_spec(training.options, VARIANTS[training.options.variant])
    if training.sample and spec.repair and (fitted := fit(training.statistics, spec)).repairs:
        return base_rate_notes(fitted.model, training.statistics, training.sample)
    return []


def _checked(schema: type[S], labels: Labels, given: Options) -> S:
    if labels is not None or not isinstance(given.get("weights", ""), str | None):
        raise InvalidError(
            "no_labels", 'With a Dask frame, name its columns in "target" and "weights".'
        )
    return read_options(schema, {}, query_of(given))


@dataclass(frozen=True)
class _Reading:
    options: TrainingOptions
    variants: Sequence[Variant]
    spare: ScatterLevel = ScatterLevel.VARIANCES
    features: tuple[str, ...] | None = None
    classes: tuple[Label, ...] = ()

    def document(
        self, frame: Any, finish: Callable[[_Summed], tuple[Options, list[Note]]]
    ) -> Options:
        """`finish` runs on the cluster too, so that not even a sample of the rows leaves it."""
        summarise, merge = dask.delayed(self._of_partition), dask.delayed(_merged)
        parts = [summarise(part, number) for number, part in enumerate(frame.to_delayed())]
        while len(parts) > 1:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [merge(*parts[at : at + _MERGED_AT_ONCE]) for at in starts]
        finished: tuple[Options, list[Note]] = dask.delayed(finish)(parts[0]).compute()
        document, notes = finished
        # The server is sent no word of dropped rows, so its summary cannot mention them.
        for note in notes:
            warnings.warn(note.message, stacklevel=4)
        return document

    def _of_partition(self, frame: Any, number: int) -> _Summed:
        options, limits = self.options, Limits()
        gaps = GapFilter(options.missing)
        reservoir = reservoir_for(options, number) if isinstance(options, FitOptions) else None
        if not len(frame):
            return _Summed(None, reservoir, gaps)
        try:
            content = b"".join(frame_body(frame, {}, {})[0].chunks())
            payload = Payload(content, len(content), Format.ARROW, None, {}, limits)
            batches = gaps.complete(read_labelled(payload, options, self.features, self.classes))
            statistics = accumulate(batches, self.variants, limits, reservoir, self.spare)
            return _Summed(statistics, reservoir, gaps)
        except GdaError as error:
            detail = f"In partition {number}: {error.detail}"
            raise type(error)(error.code, detail, error.causes) from None


def _merged(*parts: _Summed) -> _Summed:
    present = [part.statistics for part in parts if part.statistics]
    for statistics in present[1:]:
        check_same_type(statistics.classes, present[0].classes)
        if statistics.features != present[0].features:
            raise InvalidError(
                "features_differ", 'The partitions\' columns differ. List them in "features".'
            )
    total = reduce(Statistics.merged, present) if present else None
    reservoirs = [part.reservoir for part in parts if part.reservoir]
    reservoir = Reservoir.merged(reservoirs, total) if reservoirs and total else parts[0].reservoir
    return _Summed(total, reservoir, reduce(GapFilter.merged, (part.gaps for part in parts)))
