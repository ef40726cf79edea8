"""The limits on a model's size, checked before anything of that size is allocated."""

from gda_service.core.variants import Variant
from gda_service.errors import LimitError
from gda_service.settings import Limits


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
