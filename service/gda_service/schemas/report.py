"""The reply of the route that gives a discriminant analysis's classical tests and coefficients."""

from gda_service.schemas.base import Label, Matrix, Schema, Vector
from gda_service.schemas.scoring import ModelReply, Note


class WilksTest(Schema):
    """Whether the classes' means differ."""

    statistic: float
    """Wilks' lambda: the share of the generalised variance that lies within the classes."""
    f: float
    """Rao's F, which is exact for up to three classes or two terms."""
    df: Vector
    """Its two degrees of freedom."""
    p_value: float
    """The chance of so large an F, if the means are equal."""


class DimensionTest(Schema):
    """Whether the classes differ along one discriminant function and all those after it."""

    wilks: float
    """Wilks' lambda of those functions."""
    chi_square: float
    """Bartlett's approximation."""
    df: int
    """Its degrees of freedom."""
    p_value: float
    """The chance of so large a value, if they do not differ."""


class BoxTest(Schema):
    """Whether the classes' covariances differ. Heavy tails alone can make it significant."""

    statistic: float
    """Box's M."""
    chi_square: float
    """Its approximation."""
    df: int
    """The degrees of freedom of that."""
    p_value: float
    """The chance of so large a value, if the covariances are equal."""


class FeatureTest(Schema):
    """How well one column, or one number of a vector, separates the classes."""

    feature: str
    """Its name."""
    f: float | None
    """On its own: the analysis of variance of its measured values. For a category, Pearson's
    chi-square over its degrees of freedom. Null if it does not vary within the classes."""
    p_value: float | None
    """Of `f`."""
    f_to_remove: float | None
    """Beside all the others: the partial F for leaving it out, with all its levels and gaps."""
    p_to_remove: float | None
    """Of `f_to_remove`."""


class Report(ModelReply):
    """The linear discriminant analysis of the training rows, with unbiased covariances and no
    regularisation. S counts the discriminant functions, and D the terms. What the statistics cannot
    give is null, and `notes` says why."""

    n_rows: float
    """The training rows, by their weights."""
    classes: list[Label]
    """The K labels."""
    terms: list[str] | None
    """The variables of the coefficients, named as in `/boundary`."""
    wilks: WilksTest | None
    """The multivariate analysis of variance."""
    pillai: float | None
    """Pillai's trace."""
    hotelling_lawley: float | None
    """The Hotelling-Lawley trace. Roy's greatest root is the first of `eigenvalues`."""
    box_m: BoxTest | None
    """Whether `qda` may do better than `lda`."""
    eigenvalues: Vector | None
    """For each function, its sum of squares between the classes over that within them."""
    explained_ratio: Vector | None
    """Each eigenvalue's share of their sum."""
    canonical_correlations: Vector | None
    """Of each function with the classes."""
    dimension_tests: list[DimensionTest] | None
    """One for each function, to see how many are needed."""
    raw_coefficients: Matrix | None
    """D x S: Fisher's discriminant functions, each with unit variance within the classes."""
    raw_constants: Vector | None
    """What centres each function on the training rows."""
    standardised_coefficients: Matrix | None
    """D x S: for terms that have unit variance within the classes."""
    structure_coefficients: Matrix | None
    """D x S: the correlation of each term with each function, within the classes."""
    centroids: Matrix | None
    """K x S: each class's mean on each function."""
    classification_coefficients: Matrix | None
    """D x K: with the constants, a linear score for each class. `lda` picks the highest."""
    classification_constants: Vector | None
    """One for each class, with the logarithm of its prior."""
    features: list[FeatureTest]
    """In the order of the columns."""
    notes: list[Note]
    """What was left out, and why anything is null."""
