"""A model's size: its limits, checked before anything of that size is allocated."""

from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.variants import LDA, QDA, Variant
from gda_service.errors import LimitError
from gda_service.settings import MIB, Limits

_LARGEST_SPARE_SCATTER = 16 * MIB


def check_size(limits: Limits, variant: Variant, n_classes: int, n_features: int) -> None:
    limits.check("max_classes", n_classes, "classes", "Is the target a number or an identifier?")
    limits.check("max_features", n_features, "features", "Send fewer.")
    simpler = 'Send fewer features, or choose a simpler "variant", such as "diagonal_lda".'
    if variant.structure.has_correlations:
        limits.check("max_full_features", n_features, f"features for {variant.name}", simpler)
    size = variant.stored_bytes(n_classes, n_features)
    limits.check("max_model_bytes", size, f"bytes in the {variant.name} model", simpler)


def fits_limits(limits: Limits, variant: Variant, n_classes: int, n_features: int) -> bool:
    try:
        check_size(limits, variant, n_classes, n_features)
    except LimitError:
        return False
    return True


def kept_level(
    limits: Limits, variant: Variant, spare: ScatterLevel, n_classes: int, n_features: int
) -> ScatterLevel:
    """What the variant needs and, up to `spare`, what is cheap to keep for a change of variant."""
    for richer in (QDA, LDA):
        if (
            variant.level < richer.level <= spare
            and 8 * richer.level.matrices(n_classes) * n_features**2 <= _LARGEST_SPARE_SCATTER
            and fits_limits(limits, richer, n_classes, n_features)
        ):
            return richer.level
    return variant.level


def statistics_bytes(level: ScatterLevel, n_classes: int, n_features: int) -> int:
    return 8 * n_features * (2 * n_classes + level.matrices(n_classes) * n_features)


def trimmed(statistics: Statistics, variant: Variant, limits: Limits) -> Statistics:
    """Without scatter that the variant does not need, unless that is small."""
    shape = statistics.means.shape
    return statistics.reduced(kept_level(limits, variant, statistics.level, *shape))
