"""A version as plain data: a JSON description, and two blobs of named arrays.

`parameters` has what scoring needs, and `statistics` what updates and merges need besides. The
final covariance is stored, so that a version answers the same even if a later release repairs
singular data differently.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace

import numpy as np
from numpy.typing import ArrayLike

from gda_service.core.model import Model
from gda_service.core.relations import Relations
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Floats
from gda_service.core.variants import VARIANTS
from gda_service.errors import UnavailableError
from gda_service.schemas.summary import Description
from gda_service.store import format_1
from gda_service.store.arrays import pack, unpack
from gda_service.store.versions import Draft, Stamp, Version

FORMAT = 2


def encode(draft: Draft) -> dict[str, object]:
    """The columns of a version's row that hold the model."""
    model, statistics = draft.model, draft.statistics
    parameters: dict[str, ArrayLike] = {"means": model.means, "covariance": model.covariance}
    if draft.distance_law is not None:
        parameters["distance_law"] = draft.distance_law
    if draft.relations:
        parameters |= {f"relations.{name}": part for name, part in vars(draft.relations).items()}
    rest = None
    if statistics:
        parameters |= {"sizes": statistics.sizes, "level": statistics.level}
        sums = {name: getattr(statistics, name) for name in ("n_rows", "squares", "scatter")}
        rest = pack({"ignored_means": statistics.means[:, model.ignored], **sums})
    return {
        "format": FORMAT,
        # ASCII is safe in a database of any encoding.
        "description": draft.description.model_dump_json(ensure_ascii=True),
        "parameters": pack(parameters),
        "statistics": rest,
    }


def check_format(format_version: int) -> None:
    """A replica of a newer release may be writing to the same database."""
    if format_version > FORMAT:
        raise UnavailableError(
            "newer_format",
            f"This version is stored in format {format_version}, by a newer release. Upgrade "
            "this server.",
        )


def decode(
    name: str,
    stamp: Stamp,
    format_version: int,
    described: str,
    blob: bytes,
    read_statistics: Callable[[Version], Statistics],
) -> Version:
    with reporting_damage(name, stamp.number):
        check_format(format_version)
        description = Description.model_validate_json(described)
        arrays = format_1.parameters(description, blob) if format_version == 1 else unpack(blob)
        ignored = set(description.ignored_features)
        model = Model(
            VARIANTS[description.variant],
            tuple(description.features),
            np.flatnonzero([feature not in ignored for feature in description.features]),
            tuple(description.classes),
            np.array(description.priors),
            arrays["means"],
            arrays["covariance"],
        )
    training = _relations(arrays), arrays.get("sizes"), ScatterLevel(int(arrays.get("level", 0)))
    version = Version(name, stamp, model, description, arrays.get("distance_law"), *training)
    if format_version == 1 and ignored and description.counts:
        return replace(version, relations=Relations.find(read_statistics(version), model.ignored))
    return version


def decode_statistics(version: Version, format_version: int, blob: bytes) -> Statistics:
    model, description = version.model, version.description
    with reporting_damage(version.name, version.number):
        arrays = format_1.statistics(description, blob) if format_version == 1 else unpack(blob)
        means = np.empty((len(model.classes), len(model.features)))
        means[:, model.used], means[:, model.ignored] = model.means, arrays.pop("ignored_means")
    counts = np.array(description.counts, dtype=np.float64)
    return Statistics(model.features, model.classes, version.level, counts, means=means, **arrays)


@contextmanager
def reporting_damage(name: str, number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise UnavailableError(
            "version_damaged",
            f"{name}@{number} is damaged in the database, and cannot be read. Restore a backup, "
            "or delete this version and fit it again.",
        ) from error


def _relations(arrays: dict[str, Floats]) -> Relations | None:
    if "relations.centre" not in arrays:
        return None
    parts = {field.name: arrays[f"relations.{field.name}"] for field in fields(Relations)}
    positions = {name: parts.pop(name).astype(np.intp) for name in ("constants", "dependents")}
    return Relations(**parts, **positions)  # type: ignore[arg-type]
