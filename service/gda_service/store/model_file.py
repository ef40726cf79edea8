"""A version as one file: a line that names the format, a line of manifest, and the two blobs.

A file may come from anyone. So its sizes are held to the limits before its arrays are read, and
those must pass the checks that parameters and statistics in JSON do.
"""

import math
import os
import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from gda_service.budget import Budget
from gda_service.core.basis import BASIS_ARRAYS
from gda_service.core.distance_law import LAW_TERMS
from gda_service.core.encoding import Encoding
from gda_service.core.statistics import ScatterLevel
from gda_service.core.variants import VARIANTS
from gda_service.errors import InvalidError, UnreadableError
from gda_service.features.documents import encoding_from
from gda_service.learning.classes import class_order
from gda_service.learning.documents import check_statistics
from gda_service.learning.flexible.documents import part_names
from gda_service.learning.parameters import check_means, check_terms, checked_covariance
from gda_service.learning.sizes import check_size, statistics_bytes
from gda_service.learning.trained import Trained
from gda_service.prediction.decisions import decision_rule
from gda_service.prediction.predictor import Predictor, ignored_columns, n_parameters
from gda_service.prediction.priors import resolve_priors
from gda_service.schemas.summary import Description
from gda_service.settings import Limits
from gda_service.store.arrays import Arrays, ChecksumError, Shapes, packed_bytes
from gda_service.store.codec import DECODING_ERRORS, FORMAT, Encoded, Stored, other_means
from gda_service.store.manifest import Manifest, level_of, public_fields, read_manifest
from gda_service.tables.json.numbers import count_values
from gda_service.tables.labels import distinct_labels
from gda_service.tables.names import feature_names

_FIRST_LINE = b"gda-service model, format %d\n"
_ANY_FIRST_LINE = re.compile(rb"gda-service model, format ([0-9]{1,6})\n")
# The blobs, their arrays, the checks' temporaries, the factors and the kernel, per byte of file.
_WORKING_BYTES = 10
_BYTES_PER_VALUE = 150  # of the manifest, as Python objects
_UNSUITABLE = "its arrays do not suit its features and classes"
_LARGEST_TERM = 1e160
# Of its scale, and of its two degrees of freedom.
_SMALLEST_LAW, _LARGEST_LAW = (1e-150, 0.5, 1e-6), (1e150, 1e9, 1e50)


def file_pieces(stored: Stored) -> list[bytes]:
    format_version, manifest, parameters, statistics = replace(
        stored, retain_versions=None
    ).encode()
    return [_FIRST_LINE % format_version + manifest.encode() + b"\n", parameters, statistics or b""]


def read_model(file: BinaryIO, budget: Budget) -> Trained:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    _check_first_line(file.readline(64))
    text = file.readline(min(budget.limits.max_json_bytes, size) + 1).removesuffix(b"\n")
    remedy = "Export a smaller model."
    budget.limits.check("max_json_bytes", len(text), "bytes in the manifest", remedy)
    n_values = count_values(text)
    budget.limits.check("max_request_cells", n_values, "values in the manifest", remedy)
    budget.reserve(_WORKING_BYTES * len(text) + _BYTES_PER_VALUE * n_values)
    try:
        manifest = read_manifest(text)
        sizes = [packed_bytes(shapes) for shapes in _checked_shapes(manifest, budget.limits)]
        _require(sum(sizes) == size - file.tell(), "its length does not match its manifest")
        budget.reserve(_WORKING_BYTES * size)
        parameters, sums = map(file.read, sizes)
        return _checked(Stored.decode(Encoded(FORMAT, text.decode(), parameters, sums or None)))
    except InvalidError as error:
        raise _unsound(error.detail.removesuffix(" Correct the document.")) from None
    except ChecksumError:
        raise _unsound("its checksum does not match") from None
    except (*DECODING_ERRORS, OverflowError):
        raise _unsound("its manifest is malformed") from None


def _check_first_line(line: bytes) -> None:
    found = _ANY_FIRST_LINE.fullmatch(line)
    if found and int(found[1]) > FORMAT:
        raise InvalidError(
            "newer_format",
            f"The file is in format {int(found[1])}, from a newer release. Upgrade gda-service.",
        )
    if line != _FIRST_LINE % FORMAT:
        raise UnreadableError(
            "invalid_file",
            "This is not an exported model. Give the file that GET /models/{ref}/export made, "
            "unchanged; over HTTP, send it as the whole body, as curl's --data-binary does.",
        )


def _checked_shapes(manifest: Manifest, limits: Limits) -> tuple[Shapes, Shapes]:
    """Those of each blob, which must be the ones that the features and classes call for."""
    description, level = Description.model_validate(public_fields(manifest)), level_of(manifest)
    variant, blobs = VARIANTS[description.gaussian_variant], manifest["blobs"]
    encoding = encoding_from(description.features, description.columns, description.na_values)
    n_classes, n_features = len(description.classes), int(encoding.starts[-1])
    n_used = int(np.clip(blobs["parameters"]["shapes"]["used"][0], 0, n_features))
    check_size(limits, variant, n_classes, n_features if level is not None else n_used)
    limits.check("max_features", n_features, "features", "Send fewer.")
    _check_description(description, limits)
    n_covariances, given = variant.n_covariances(n_classes), dict(blobs["parameters"]["shapes"])
    parameters = {
        "used": [n_used],
        "means": [n_classes, n_used],
        "covariance": [n_covariances, *variant.structure.shape(n_used)],
    }
    if encoding.has_indicators:
        parameters["frequencies"] = [n_classes, len(encoding.outcomes.features)]
    sums: dict[str, list[int]] = {}
    if level is not None:
        _require(level >= variant.level, "its statistics cannot give its variant")
        size = statistics_bytes(level, n_classes, n_features)
        limits.check("max_model_bytes", size, "bytes of statistics", "Export a smaller model.")
        if level:
            limits.check("max_full_features", n_features, "features", "Export a smaller model.")
        parameters |= {"sizes": [n_classes]} | _optional_shapes(
            given, level, n_features, n_covariances
        )
        n_other = blobs["statistics"]["shapes"]["other_means"][1]
        sums = {
            "n_rows": [n_classes],
            "squares": [n_classes, n_features],
            "scatter": [level.matrices(n_classes), n_features, n_features],
            "other_means": [n_classes, int(np.clip(n_other, n_features - n_used, n_features))],
        }
    if names := part_names(description.flexible):
        parameters["heights"] = [n_classes]
        for name in BASIS_ARRAYS:
            shape = parameters[f"basis.{name}"] = given[f"basis.{name}"]
            _require(all(type(size) is int and size >= 0 for size in shape), _UNSUITABLE)
        for name in names:
            (size,) = given["basis.phases" if name == "waves" else "basis.centre"]
            limits.check("max_full_features", size, "features", "Export a smaller model.")
            parameters[f"{name}.slopes"] = sums[f"{name}.means"] = sums[f"{name}.squares"] = [
                n_classes,
                size,
            ]
            sums[f"{name}.scatter"] = [1, size, size]
    found = given, blobs["statistics"]["shapes"] if sums else {}
    _require(found == (parameters, sums), _UNSUITABLE)
    return parameters, sums


def _optional_shapes(
    given: Shapes, level: ScatterLevel, n_features: int, n_covariances: int
) -> dict[str, list[int]]:
    shapes = {"distance_law": [n_covariances, LAW_TERMS]} if "distance_law" in given else {}
    if "relations.centre" not in given:
        return shapes
    n_constants = int(np.clip(given["relations.constants"][0], 0, n_features))
    n_equations = int(np.clip(given["relations.noise"][0], 0, n_features if level else 0))
    return shapes | {
        "relations.centre": [n_features],
        "relations.scales": [n_features],
        "relations.constants": [n_constants],
        "relations.dependents": [n_equations],
        "relations.coefficients": [n_equations, n_features],
        "relations.noise": [n_equations],
    }


def _check_description(description: Description, limits: Limits) -> None:
    features, classes, priors = description.features, description.classes, description.priors
    _require(bool(features) and feature_names(features) == tuple(features), "its names are untidy")
    _require(distinct_labels(classes, "classes") == tuple(classes), "its labels are untidy")
    are_shares = len(priors) == len(classes) and min(priors) > 0 and math.isclose(sum(priors), 1)
    _require(are_shares, "its priors are not positive numbers that add up to 1")
    if options := description.options:
        _require(
            len(description.counts or ()) == len(classes), "its counts do not suit its classes"
        )
        resolve_priors(options.priors, classes)
        decision_rule(classes, options, limits)
        class_order(classes, options.classes or classes)


def _checked(stored: Stored) -> Trained:
    description, parameters = stored.description, stored.parameters
    arrays = [*parameters.values(), *(stored.sums or {}).values()]
    _require(all(np.isfinite(array).all() for array in arrays), "its numbers are not all finite")
    variant, classes = VARIANTS[description.gaussian_variant], tuple(description.classes)
    checked_covariance(variant, classes, parameters["means"], parameters["covariance"])
    used = np.clip(parameters["used"], -1, len(stored.encoding.features)).astype(np.intp)
    check_terms(variant, stored.encoding, used, parameters.get("frequencies"))
    if stored.level is None:
        check_means(parameters["means"])
        return Trained(_as_described(stored), None)
    n_other = len(other_means(stored.encoding, used))
    _require(
        stored.sums is not None and stored.sums["other_means"].shape[1] == n_other, _UNSUITABLE
    )
    check_statistics(statistics := stored.statistics())
    _require(np.array_equal(parameters["sizes"], statistics.sizes), "its sample sizes disagree")
    if (law := parameters.get("distance_law")) is not None:
        is_possible = (law > _SMALLEST_LAW).all() and (law < _LARGEST_LAW).all()
        _require(bool(is_possible), "its distance law is impossible")
    if "relations.centre" in parameters:
        _check_relations(parameters, description, stored.encoding)
    return Trained(_as_described(stored), statistics)


def _as_described(stored: Stored) -> Predictor:
    predictor, about = stored.predictor(), stored.description
    model, blend = predictor.model, predictor.blend
    terms = [blend.heights, *blend.slopes.values()] if blend else []
    _require(all((np.abs(each) < 1e100).all() for each in terms), "its parts' terms are too large")
    found = ignored_columns(model, blend), n_parameters(model, blend)
    _require(found == (about.ignored_features, about.n_parameters), "its summary does not suit it")
    return predictor


def _check_relations(parameters: Arrays, description: Description, encoding: Encoding) -> None:
    dependents, noise = parameters["relations.dependents"], parameters["relations.noise"]
    named = np.concatenate([parameters["relations.constants"], dependents])
    are_sound = len(np.intersect1d(named, np.arange(len(encoding.features)))) == len(named)
    are_sound &= bool((noise > 0).all() and (parameters["relations.scales"] >= 0).all())
    _require(are_sound, "its relations are impossible")
    with np.errstate(over="ignore"):
        terms = np.abs(parameters["relations.coefficients"]) * parameters["relations.scales"]
    _require(bool((terms < _LARGEST_TERM).all()), "its relations are impossible")
    # Only a full covariance ignores a feature for being a combination of others.
    if not VARIANTS[description.gaussian_variant].structure.has_correlations:
        are_used = bool(np.isin(dependents, parameters["used"]).all())
        _require(are_used, "its relations do not suit its variant")


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise InvalidError("invalid_model_file", fault)


def _unsound(fault: str) -> InvalidError:
    return InvalidError(
        "invalid_model_file",
        f"The model file is damaged, cut short or altered: {fault.rstrip('.')}. Export it again, "
        "and copy it as binary data.",
    )
