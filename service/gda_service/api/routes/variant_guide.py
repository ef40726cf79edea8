"""The variants, described for someone who must choose one."""

from gda_service.core.variants import VARIANTS
from gda_service.schemas.service import VariantList

_GUIDE = {
    "qda": {
        "title": "Quadratic discriminant analysis",
        "covariance": "W_k / n_k",
        "boundary": "Any quadric: in two dimensions an ellipse, a parabola or a hyperbola",
        "n_parameters": "K - 1 + K D + K D (D + 1) / 2",
        "when_to_choose": "Classes differ in spread or correlation, and each has at least ten rows "
        "per feature.",
    },
    "lda": {
        "title": "Linear discriminant analysis",
        "covariance": "W / N",
        "boundary": "A line or plane",
        "n_parameters": "K - 1 + K D + D (D + 1) / 2",
        "when_to_choose": "Features are correlated, and classes are alike in shape or have few "
        "rows each, as with embeddings.",
    },
    "gnb": {
        "title": "Gaussian naive Bayes",
        "covariance": "diag(W_k) / n_k",
        "boundary": "A quadric whose axes are the features",
        "n_parameters": "K - 1 + 2 K D",
        "when_to_choose": "Features are many and nearly independent, and classes differ in spread.",
    },
    "diagonal_lda": {
        "title": "Diagonal linear discriminant analysis",
        "covariance": "diag(W) / N",
        "boundary": "A line or plane",
        "n_parameters": "K - 1 + K D + D",
        "when_to_choose": "There are far more features than rows, as with gene expression.",
    },
    "isotropic": {
        "title": "Spherical classes",
        "covariance": "tr(W_k) / (n_k D)",
        "boundary": "A circle or sphere",
        "n_parameters": "K - 1 + K D + K",
        "when_to_choose": "All features share one unit, and some classes are tighter than others.",
    },
    "shared_isotropic": {
        "title": "Nearest mean, with priors",
        "covariance": "tr(W) / (N D)",
        "boundary": "A line or plane at right angles to the one between the means",
        "n_parameters": "K - 1 + K D + 1",
        "when_to_choose": "All features share one unit, and there are very few rows.",
    },
}


_FLEXIBLE = {
    "name": "flexible",
    "structure": "full",
    "shared": True,
    "title": "Flexible discriminant analysis",
    "covariance": "That which auto chooses; and W / N, shrunk, of up to 1,420 further features",
    "boundary": "Any shape",
    "n_parameters": "Those of the variant that auto chooses, and K for each further feature",
    "when_to_choose": "Classes are skewed, curved or in several clusters, or columns interact: "
    "where you would otherwise try boosted trees.",
}


def describe_variants() -> VariantList:
    items = [
        {
            "name": name,
            "structure": variant.structure.name,
            "shared": variant.shared,
            **_GUIDE[name],
        }
        for name, variant in VARIANTS.items()
    ]
    return VariantList.model_validate({"items": [*items, _FLEXIBLE]})
