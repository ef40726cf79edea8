"""A version as plain data: a manifest, and two blobs of named arrays.

`parameters` has what scoring needs, and `statistics` what updates and merges need besides. The
final covariance is stored, so that a version answers the same even if a later release repairs
singular data differently.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gda_service.core.basis import BASIS_ARRAYS, Basis
from gda_service.core.blend import Blend
from gda_service.core.encoding import Encoding
from gda_service.core.mixed import model_type
from gda_service.core.relations import Relations
from gda_service.core.statistics import ScatterLevel, Statistics, squared_weights_for
from gda_service.core.types import Floats, Ints
from gda_service.core.variants import VARIANTS
from gda_service.features.documents import encoding_from
from gda_service.learning.flexible.documents import (
    PART_ARRAYS,
    basis_from,
    part_names,
    with_expansion,
)
from gda_service.learning.trained import Trained
from gda_service.prediction.calibration import calibration_from
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.summary import Description
from gda_service.store import format_1
from gda_service.store.arrays import Arrays, pack, unpack
from gda_service.store.manifest import level_of, public_fields, read_manifest, write_manifest

FORMAT = 2
# What decoding damaged data can raise.
DECODING_ERRORS = ValueError, TypeError, LookupError, AttributeError


class Encoded(NamedTuple):
    """Named as the columns that hold it."""

    format: int
    description: str  # the manifest
    parameters: bytes
    statistics: bytes | None  # None if there are none, or if they were not fetched


@dataclass(frozen=True)
class Stored:
    """A version's contents, with nothing factorised yet."""

    description: Description
    level: ScatterLevel | None  # None for a model given by its parameters
    parameters: Arrays
    sums: Arrays | None
    retain_versions: int | None = None  # the store's own, which no exported file carries

    @classmethod
    def of(cls, trained: Trained) -> Self:
        (predictor, statistics), model = trained, trained.predictor.model
        used = model.used.astype(np.float64)
        parameters = {"used": used, "means": model.means, "covariance": model.covariance}
        optional = {"sizes": predictor.sizes, "distance_law": predictor.distance_law}
        optional["frequencies"] = model.frequencies
        parameters |= {name: array for name, array in optional.items() if array is not None}
        parameters |= _relation_arrays(predictor.relations)
        if blend := predictor.blend:
            parameters |= {f"basis.{name}": array for name, array in blend.basis.arrays.items()}
            parameters |= {f"{name}.slopes": slopes for name, slopes in blend.slopes.items()}
            parameters["heights"] = blend.heights
        if statistics is None:
            return cls(predictor.description, None, parameters, None)
        sums = {name: getattr(statistics, name) for name in ("n_rows", "squares", "scatter")}
        sums["other_means"] = statistics.means[:, other_means(model.encoding, model.used)]
        for name, part in statistics.parts.items():
            sums |= {f"{name}.{each}": getattr(part, each) for each in PART_ARRAYS}
        return cls(predictor.description, statistics.level, parameters, sums)

    @classmethod
    def decode(cls, encoded: Encoded) -> Self:
        format_version, text, parameters, sums = encoded
        if format_version == 1:
            description = format_1.description_of(text)
            return cls(
                description, *format_1.decode(description, parameters, sums)
            )._with_relations()
        manifest = read_manifest(text.encode())
        blobs = manifest["blobs"]
        return cls(
            Description.model_validate(public_fields(manifest)),
            level_of(manifest),
            unpack(parameters, blobs["parameters"]),
            None if sums is None else unpack(sums, blobs["statistics"]),
            manifest["retain_versions"],
        )

    def encode(self) -> Encoded:
        blobs, sums = {}, None
        parameters, blobs["parameters"] = pack(self.parameters)
        if self.sums is not None:
            sums, blobs["statistics"] = pack(self.sums)
        return Encoded(
            FORMAT,
            write_manifest(self.description, self.level, blobs, self.retain_versions),
            parameters,
            sums,
        )

    def predictor(self) -> Predictor:
        description, arrays = self.description, self.parameters
        variant = VARIANTS[description.gaussian_variant]
        model = model_type(variant, self.encoding)(
            variant,
            self.encoding,
            arrays["used"].astype(np.intp),
            tuple(description.classes),
            np.array(description.priors),
            arrays["means"],
            arrays["covariance"],
            arrays.get("frequencies"),
        ).calibrated(calibration_from(description.calibration, description.classes))
        training = arrays.get("sizes"), arrays.get("distance_law"), _relations(arrays)
        return Predictor(description, model, *training, self._blend())

    def statistics(self) -> Statistics:
        description, used = self.description, self.parameters["used"].astype(np.intp)
        if self.sums is None or self.level is None:
            raise ValueError("it has no statistics")
        sums: dict[str, Any] = dict(self.sums)
        means = np.empty((len(description.classes), len(self.encoding.features)))
        means[:, used] = self.parameters["means"]
        means[:, other_means(self.encoding, used)] = sums.pop("other_means")
        classes, counts = tuple(description.classes), np.array(description.counts, np.float64)
        parts = {
            name: {each: sums.pop(f"{name}.{each}") for each in PART_ARRAYS}
            for name in part_names(description.flexible)
        }
        sums["squared_weights"] = squared_weights_for(counts, description.effective_rows)
        sums["is_decayed"] = bool(description.forgetting and description.forgetting.is_decayed)
        statistics = Statistics(self.encoding, classes, self.level, counts, means=means, **sums)
        return with_expansion(statistics, self._basis, parts) if self._basis else statistics

    @cached_property
    def _basis(self) -> Basis | None:
        if not (names := part_names(self.description.flexible)):
            return None
        arrays = {name: self.parameters[f"basis.{name}"] for name in BASIS_ARRAYS}
        return basis_from(arrays, names, self.encoding)

    def _blend(self) -> Blend | None:
        if not (self._basis and (choice := self.description.flexible)):
            return None
        slopes = {name: self.parameters[f"{name}.slopes"] for name in self._basis.parts}
        return Blend(
            self._basis, self.encoding, choice.parts[0].weight, slopes, self.parameters["heights"]
        )

    @cached_property
    def encoding(self) -> Encoding:
        about = self.description
        return encoding_from(about.features, about.columns, about.na_values)

    def _with_relations(self) -> Self:
        """Format 1 did not store them, but those of ignored features follow from its statistics."""
        if not (self.description.ignored_features and self.sums):
            return self
        ignored = other_means(self.encoding, self.parameters["used"].astype(np.intp))
        relations = Relations.find(self.statistics(), ignored)
        return replace(self, parameters={**self.parameters, **_relation_arrays(relations)})


def other_means(encoding: Encoding, used: Ints) -> Ints:
    """The features whose means in the statistics may not be among the model's."""
    is_other = np.ones(len(encoding.features), dtype=bool)
    is_other[used] = False
    if encoding.has_indicators:
        is_other[encoding.fills.features] = True
    return np.flatnonzero(is_other)


def summary_fields(format_version: int, text: str) -> dict[str, Any]:
    """Those that the manifest holds. A checksum spares validating them in long lists."""
    if format_version == 1:
        return {"retain_versions": None} | format_1.description_of(text).model_dump()
    manifest = read_manifest(text.encode())
    return {"retain_versions": manifest["retain_versions"]} | public_fields(manifest)


def _relation_arrays(relations: Relations | None) -> dict[str, Floats]:
    return (
        {f"relations.{name}": part for name, part in vars(relations).items()} if relations else {}
    )


def _relations(arrays: Arrays) -> Relations | None:
    if "relations.centre" not in arrays:
        return None
    parts: dict[str, Any] = {f.name: arrays[f"relations.{f.name}"] for f in fields(Relations)}
    positions = {name: parts[name].astype(np.intp) for name in ("constants", "dependents")}
    return Relations(**parts | positions)
