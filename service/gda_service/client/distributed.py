"""Summarise a Dask data frame where its partitions are, with the server's own code."""

import warnings
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask

from gda_service.client.bodies import Labels, Options, query_of
from gda_service.client.frames import frame_body
from gda_service.core.statistics import Statistics
from gda_service.core.types import Label
from gda_service.core.variants import QDA, VARIANTS
from gda_service.documents import statistics_document
from gda_service.errors import GdaError, InvalidError
from gda_service.operations.drafting import ESTIMATION_FIELDS
from gda_service.operations.gathering import Gaps, gather
from gda_service.schemas.fitting import FitOptions, ModelOptions, TrainingOptions, UpdateOptions
from gda_service.schemas.summary import Summary
from gda_service.schemas.validation import S, read_options
from gda_service.settings import Limits
from gda_service.tables.formats import Format
from gda_service.tables.labels import check_same_type
from gda_service.tables.payload import Payload
from gda_service.tables.reading import read_labelled

_MERGED_AT_ONCE = 8
_Summed = tuple[Statistics | None, Gaps]


def fit_request(frame: Any, labels: Labels, given: Options) -> Options:
    """The arguments of the merge that stores this frame's model."""
    options = _checked(FitOptions, labels, given)
    if options.variant == "auto":
        raise InvalidError(
            "auto_needs_rows",
            '"auto" needs the rows on the server. Name a variant; compare can choose one from '
            "frame.sample(frac=...).compute().",
        )
    variant = options.variant or QDA.name
    settled = ModelOptions(variant=variant, **options.model_dump(include=set(ESTIMATION_FIELDS)))  # type: ignore[arg-type]
    document = statistics_document(_Reading(options, variant).of_frame(frame), settled)
    return {"sources": [document], "replace": True, "keep_versions": options.keep_versions}


def update_request(frame: Any, labels: Labels, given: Options, ref: str, base: Summary) -> Options:
    """The arguments of the merge that adds this frame to `ref`, which `base` describes."""
    options = _checked(UpdateOptions, labels, given)
    reading = _Reading(options, base.variant, tuple(base.features), tuple(base.classes))
    document = statistics_document(reading.of_frame(frame), ModelOptions(variant=base.variant))
    restated = options.model_dump(include={"priors", "classes", "keep_versions"})
    return {"sources": [ref, document]} | restated


def _checked(schema: type[S], labels: Labels, given: Options) -> S:
    if labels is not None or not isinstance(given.get("weights", ""), str | None):
        raise InvalidError(
            "no_labels", 'With a Dask frame, name its columns in "target" and "weights".'
        )
    return read_options(schema, {}, query_of(given))


@dataclass(frozen=True)
class _Reading:
    options: TrainingOptions
    variant: str
    features: tuple[str, ...] | None = None
    classes: tuple[Label, ...] = ()

    def of_frame(self, frame: Any) -> Statistics:
        summarise, merge = dask.delayed(self._of_partition), dask.delayed(_merged)
        parts = [summarise(part, number) for number, part in enumerate(frame.to_delayed())]
        while len(parts) > 1:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [merge(*parts[at : at + _MERGED_AT_ONCE]) for at in starts]
        total: _Summed = parts[0].compute()
        statistics, gaps = total
        # The server is sent no word of dropped rows, so its summary cannot mention them.
        for note in gaps.notes((*self.classes, *statistics.classes) if statistics else ()):
            warnings.warn(note.message, stacklevel=4)
        assert statistics is not None
        statistics.check_range()
        return statistics

    def _of_partition(self, frame: Any, number: int) -> _Summed:
        gaps, limits = Gaps(self.options.missing), Limits()
        if not len(frame):
            return None, gaps
        try:
            content = b"".join(frame_body(frame, {}, {})[0].chunks())
            payload = Payload(content, len(content), Format.ARROW, None, {}, limits)
            tables = read_labelled(payload, self.options, self.features, self.classes)
            return gather(gaps.complete(tables), [VARIANTS[self.variant]], limits), gaps
        except GdaError as error:
            detail = f"In partition {number}: {error.detail}"
            raise type(error)(error.code, detail, error.causes) from None


def _merged(*parts: _Summed) -> _Summed:
    present = [statistics for statistics, _ in parts if statistics is not None]
    for statistics in present[1:]:
        check_same_type(statistics.classes, present[0].classes)
        if statistics.features != present[0].features:
            raise InvalidError(
                "features_differ", 'The partitions\' columns differ. List them in "features".'
            )
    gaps = reduce(Gaps.merged, (gaps for _, gaps in parts))
    return reduce(Statistics.merged, present) if present else None, gaps
