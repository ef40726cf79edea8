"""The JSON part of a stored version: all but its arrays, whose shapes and checksums it lists.

Its layout is private, and is spelt out here, so that the public summary can change without it.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from pydantic_core import to_json

from gda_service.core.statistics import ScatterLevel
from gda_service.core.variants import VARIANTS
from gda_service.features.documents import plain_column
from gda_service.schemas.flexible import Flexible
from gda_service.schemas.summary import Description
from gda_service.store.arrays import ChecksumError

type Manifest = dict[str, Any]

# The text starts with this, and the checksum is that of the rest.
_HEAD = b'{"crc32":"%08x",'
_HEAD_BYTES = len(_HEAD % 0)
_OPTIONS = ("priors", "classes", "estimator", "pooling", "shrinkage", "singular", "missing")
_COLUMN = ("name", "kind", "levels", "gaps", "reason", "pooled", "size", "fill")
_RULE = ("costs", "threshold", "novelty")
_FORGETTING = ("decay", "removed_versions", "dropped_classes", "is_decayed")
_CALIBRATION = ("scale", "offsets")
_VALIDATION = ("n_rows", "accuracy", "log_loss", "auc", "baseline_accuracy", "baseline_log_loss")
_PART = ("name", "weight", "shrinkage")
_RANKS = ("distances", "shares", "in_time_order")
_CANDIDATE = ("variant", "pooling", "shrinkage", "brier", "accuracy", "log_loss")


def write_manifest(
    description: Description,
    level: ScatterLevel | None,
    blobs: Mapping[str, object],
    retain: int | None,
) -> str:
    ignored = set(description.ignored_features)
    manifest = {
        "features": description.features,
        "columns": [
            [at, _values(column, _COLUMN)]
            for at, column in enumerate(description.columns)
            if column.kind != "number" or column.gaps
        ],
        "na_values": description.na_values,
        "classes": description.classes,
        "gaussian": {
            "variant": description.gaussian_variant,
            "ignored": [j for j, name in enumerate(description.features) if name in ignored],
            "priors": description.priors,
            "n_parameters": description.n_parameters,
        },
        "calibration": _values(description.calibration, _CALIBRATION),
        "flexible": _flexible(description.flexible),
        "training": None if level is None else _training(description, level),
        "notes": [(note.code, note.message) for note in description.notes],
        "retain_versions": retain,
        "blobs": blobs,
    }
    # ASCII is safe in a database of any encoding.
    rest = to_json(manifest, ensure_ascii=True)[1:]
    return (_HEAD % zlib.crc32(rest) + rest).decode()


def read_manifest(text: bytes) -> Manifest:
    if text[:_HEAD_BYTES] != _HEAD % zlib.crc32(memoryview(text)[_HEAD_BYTES:]):
        raise ChecksumError
    manifest: Manifest = orjson.loads(text)
    return manifest


def level_of(manifest: Manifest) -> ScatterLevel | None:
    training = manifest["training"]
    return ScatterLevel[str(training["scatter"]).upper()] if training else None


def public_fields(manifest: Manifest) -> dict[str, Any]:
    """Those of a `Description`."""
    features, classes = manifest["features"], manifest["classes"]
    gaussian, training = manifest["gaussian"], dict(manifest["training"] or {})
    variant = VARIANTS[gaussian["variant"]]
    options = selection = flexible = None
    if training and manifest["flexible"]:
        n_rows, parts, offsets = manifest["flexible"]
        flexible = {
            "n_rows": n_rows,
            "parts": [_named(each, _PART) for each in parts],
            "offsets": offsets,
        }
    if training:
        options = {name: training["options"][name] for name in _OPTIONS} | {"variant": variant.name}
        options |= {name: training.get("rule", {}).get(name) for name in _RULE}
    if search := training.get("search"):
        chosen, *others = (_named(each, _CANDIDATE) for each in search["candidates"])
        selection = {"n_rows": search["n_rows"], "chosen": chosen, "runners_up": others}
        selection["fixed"] = search["fixed"]
    return {
        "variant": "flexible" if flexible else variant.name,
        "flexible": flexible,
        "features": features,
        "columns": _columns(manifest),
        "na_values": manifest["na_values"],
        "ignored_features": [features[j] for j in gaussian["ignored"]],
        "classes": classes,
        "counts": training.get("counts"),
        "priors": gaussian["priors"],
        "n_parameters": gaussian["n_parameters"],
        "log_likelihood": training.get("log_likelihood"),
        "options": options,
        "selection": selection,
        "calibration": _named(manifest.get("calibration"), _CALIBRATION),
        "validation": _named(training.get("validation"), _VALIDATION),
        "distance_ranks": _named(training.get("distance_ranks"), _RANKS),
        "effective_rows": training.get("effective_rows"),
        "autocorrelations": training.get("autocorrelations"),
        "forgetting": _named(training.get("forgetting"), _FORGETTING),
        "dropped_rows": training.get("dropped_rows", 0),
        "notes": [{"code": code, "message": message} for code, message in manifest["notes"]],
    }


def _columns(manifest: Manifest) -> list[dict[str, Any] | None]:
    """Only those that are not plain numbers are stored, each with its position."""
    columns: list[dict[str, Any] | None] = list(map(plain_column, manifest["features"]))
    for at, values in manifest["columns"]:
        replaced = values[_COLUMN.index("kind")] != "left_out"
        columns[at : at + replaced] = [_named(values, _COLUMN)]
    return columns


def _flexible(choice: Flexible | None) -> list[object] | None:
    if choice is None:
        return None
    return [choice.n_rows, [_values(part, _PART) for part in choice.parts], choice.offsets]


def _training(description: Description, level: ScatterLevel) -> dict[str, object]:
    search = None
    if selection := description.selection:
        tried = selection.chosen, *selection.runners_up
        candidates = [_values(each, _CANDIDATE) for each in tried]
        search = {"n_rows": selection.n_rows, "fixed": selection.fixed, "candidates": candidates}
    return {
        "counts": description.counts,
        "scatter": level.name.lower(),
        "log_likelihood": description.log_likelihood,
        "dropped_rows": description.dropped_rows,
        "options": {name: getattr(description.options, name) for name in _OPTIONS},
        "rule": {name: getattr(description.options, name) for name in _RULE},
        "search": search,
        "effective_rows": description.effective_rows,
        "autocorrelations": description.autocorrelations,
        "forgetting": _values(description.forgetting, _FORGETTING),
        "validation": _values(description.validation, _VALIDATION),
        "distance_ranks": _values(description.distance_ranks, _RANKS),
    }


def _values(part: object, names: Sequence[str]) -> list[object] | None:
    return None if part is None else [getattr(part, name) for name in names]


def _named(values: Sequence[object] | None, names: Sequence[str]) -> dict[str, object] | None:
    return None if values is None else dict(zip(names, values, strict=True))
