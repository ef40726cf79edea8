"""A model's exact numbers: one schema per variant."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, RootModel

from gda_service.schemas.base import (
    FAIL_FAST,
    ColumnNames,
    GivenLabels,
    Matrices,
    Matrix,
    Positives,
    Schema,
    VariantName,
    Vector,
    example,
)
from gda_service.schemas.calibration import Calibration
from gda_service.schemas.columns import ModelColumns, NaValues
from gda_service.schemas.validation import read_options, validate

_Covariance = Field(description="In the shape that this variant's description gives.")
_Precision = Field(None, description="The inverse of `covariance`, on request. Ignored when sent.")


class _Parameters(Schema):
    features: ColumnNames | None = None
    """The columns of a row, ignored ones included. When sending, the default is `x1`, `x2`, ..."""
    ignored_features: ColumnNames = Field(default_factory=list)
    """Those of `features` that have no effect. D counts the others, unless there are `terms`."""
    columns: ModelColumns | None = None
    """As in the summary, if not all are plain numbers."""
    na_values: NaValues | None = None
    """Further markers of a gap."""
    terms: Annotated[list[str], FAIL_FAST] | None = None
    """With `columns`: the D variables of the Gaussians, such as `age`, `age=(missing)`,
    `colour=red` and `embedding[0]`. A level or gap is 1 in the rows that have it, and else 0."""
    frequencies: Annotated[dict[str, Matrix], FAIL_FAST] | None = None
    """By column, a row for each class. A category has the shares of its levels, of any pooled ones,
    and of any gaps; numbers with gaps have those of measured and missing. Variants without
    correlations score by these."""
    classes: GivenLabels
    """The K labels, in the order of the arrays."""
    priors: Positives
    """The prior of each class. They are normalised when sent."""
    means: Matrix
    """K x D."""
    calibration: Calibration | None = None
    """The correction to the probabilities, if the model has one."""


class _PerClass(_Parameters):
    log_determinant: Vector | None = None
    """log|C| of each class, on request. Ignored when sent."""


class _Shared(_Parameters):
    log_determinant: float | None = None
    """log|C|, on request. Ignored when sent."""


class QdaParameters(_PerClass):
    """A full covariance for each class, K x D x D."""

    model_config = example(
        {
            "variant": "qda",
            "features": ["width", "height"],
            "classes": ["oak", "maple"],
            "priors": [0.57, 0.43],
            "means": [[7.75, 11.5], [11, 11.33]],
            "covariance": [[[3.69, 2.88], [2.88, 18.75]], [[2.67, -2], [-2, 4.22]]],
        }
    )

    variant: Literal["qda"]
    covariance: Matrices = _Covariance
    precision: Matrices | None = _Precision


class LdaParameters(_Shared):
    """One full covariance, D x D."""

    variant: Literal["lda"]
    covariance: Matrix = _Covariance
    precision: Matrix | None = _Precision


class GnbParameters(_PerClass):
    """A variance for each class and feature, K x D."""

    variant: Literal["gnb"]
    covariance: Matrix = _Covariance
    precision: Matrix | None = _Precision


class DiagonalLdaParameters(_Shared):
    """A variance for each feature, D."""

    variant: Literal["diagonal_lda"]
    covariance: Vector = _Covariance
    precision: Vector | None = _Precision


class IsotropicParameters(_PerClass):
    """A variance for each class, K."""

    variant: Literal["isotropic"]
    covariance: Vector = _Covariance
    precision: Vector | None = _Precision


class SharedIsotropicParameters(_Shared):
    """One variance."""

    variant: Literal["shared_isotropic"]
    covariance: float = _Covariance
    precision: float | None = _Precision


AnyParameters = (
    QdaParameters
    | LdaParameters
    | GnbParameters
    | DiagonalLdaParameters
    | IsotropicParameters
    | SharedIsotropicParameters
)


class Parameters(RootModel[Annotated[AnyParameters, Field(discriminator="variant")]]):
    """The exact numbers that scoring uses. `variant` decides the shape of `covariance`."""


def read_variant(fields: Mapping[str, Any]) -> AnyParameters:
    """Validate against the one schema that `variant` names, so that errors speak of that alone."""
    name = validate(_Tag, {"variant": fields["variant"]} if "variant" in fields else {}).variant
    schemas = {
        get_args(s.model_fields["variant"].annotation)[0]: s for s in get_args(AnyParameters)
    }
    parameters: AnyParameters = read_options(schemas[name], fields, {})
    return parameters


class _Tag(Schema):
    variant: VariantName


class ParameterOptions(Schema):
    include: Annotated[list[Literal["log_determinant", "precision"]], FAIL_FAST] | None = None
    """Extra fields for the reply."""
