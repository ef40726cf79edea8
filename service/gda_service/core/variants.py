"""The six variants. Each is data: a structure, shared between the classes or not."""

from dataclasses import dataclass

from gda_service.core.statistics import ScatterLevel
from gda_service.core.structures import DIAGONAL, FULL, SPHERICAL, Structure


@dataclass(frozen=True)
class Variant:
    name: str
    structure: Structure
    shared: bool

    @property
    def level(self) -> ScatterLevel:
        """The least statistics that can serve this variant."""
        if not self.structure.has_correlations:
            return ScatterLevel.VARIANCES
        return ScatterLevel.POOLED if self.shared else ScatterLevel.PER_CLASS

    def n_covariances(self, n_classes: int) -> int:
        return 1 if self.shared else n_classes

    def n_parameters(self, n_classes: int, n_features: int) -> int:
        """Free numbers in the priors, means and covariances."""
        covariances = self.n_covariances(n_classes) * self.structure.n_parameters(n_features)
        return n_classes - 1 + n_classes * n_features + covariances

    def stored_bytes(self, n_classes: int, n_features: int) -> int:
        """The size of a version's arrays: its statistics, priors and covariances."""
        statistics = n_classes * (1 + 2 * n_features)
        scatter = self.level.matrices(n_classes) * n_features**2
        covariances = self.n_covariances(n_classes) * int(n_features**self.structure.ndim)
        return 8 * (statistics + scatter + n_classes + covariances)


QDA = Variant("qda", FULL, shared=False)
LDA = Variant("lda", FULL, shared=True)
VARIANTS = {
    variant.name: variant
    for variant in (
        QDA,
        LDA,
        Variant("gnb", DIAGONAL, shared=False),
        Variant("diagonal_lda", DIAGONAL, shared=True),
        Variant("isotropic", SPHERICAL, shared=False),
        Variant("shared_isotropic", SPHERICAL, shared=True),
    )
}
