"""Options of the routes that make a model."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from gda_service.schemas.base import (
    ALIAS_PATTERN,
    REF_PATTERN,
    AnyVariantName,
    ColumnNames,
    Fraction,
    GivenLabels,
    PriorMap,
    Schema,
    VariantName,
    VersionNumber,
)
from gda_service.schemas.columns import NaValues
from gda_service.schemas.rows import AnyRows, LabelledRows, LabelOptions, UnlabelledOption
from gda_service.schemas.scoring import NoveltyOption, RuleOptions

_Missing = Literal["learn", "drop", "error"]


class ClassOptions(NoveltyOption, RuleOptions):
    priors: Literal["uniform", "empirical"] | PriorMap | None = None
    """`uniform`, or a map from each label to a positive number, which is normalised. The default,
    `empirical`, is the class fractions. Priors never enter a covariance."""
    classes: GivenLabels | None = None
    """Every label, in the order that replies should use. The default is sorted."""

    def restated(self, given: ClassOptions) -> Self:
        """These options, but for those that `given` states. A new rule replaces the old one."""
        names = given.model_fields_set & type(self).model_fields.keys() - {"missing"}
        stated = given.model_dump(include=names, exclude_none=True)
        cleared = dict.fromkeys(RuleOptions.model_fields) if given.states_rule else {}
        return self.model_copy(update=cleared | stated)


class EstimationOptions(ClassOptions):
    estimator: Literal["mle", "unbiased"] = "mle"
    """Divide scatter by n (`mle`, the default; N when pooled), or by n - 1 (`unbiased`; N - K when
    pooled)."""
    pooling: Fraction = 0.0
    """Blend each class's covariance with the pooled one: 0 is none, 1 is all. Unless given, it
    is 0 for a named variant, and `auto` chooses it."""
    shrinkage: Fraction | Literal["auto"] = 0.0
    """Then blend with the diagonal of the pooled covariance. `auto` estimates how much (OAS).
    Unless given, it is 0 for a named variant, and the `auto` variant chooses it."""
    singular: Literal["repair", "error"] = "repair"
    """When the fit does not exist: `repair` it (the default) and say how in `notes`, or refuse."""


class ModelOptions(EstimationOptions):
    """The options that a version was fitted with. Updates keep them."""

    variant: VariantName
    """The covariance structure; see `GET /variants`."""
    missing: _Missing = "error"
    """What an update does with a gap, unless it says otherwise."""


class VariantOption(Schema):
    variant: AnyVariantName | Literal["auto"] | None = None
    """The covariance structure (see `GET /variants`); `auto` to choose it and its regularisation
    by cross-validation; or `flexible`, for classes that are not Gaussian in the given columns.
    The default is `auto`, except that under 30 rows of one or
    two numeric features get `qda`."""
    calibrate: bool | None = None
    """Scale the probabilities by cross-validation. By default a named variant is not calibrated,
    `flexible` is, and so is `auto` unless it keeps plain `qda`."""


class Retention(NamedTuple):
    keep: int | None
    retain: int | None


class WriteOptions(Schema):
    keep_versions: VersionNumber | None = None
    """After this write, keep only this many versions without an alias. By default, keep all."""
    retain_versions: Annotated[int, Field(ge=0, lt=10**18)] | None = None
    """Like `keep_versions`, but stored: it applies to every write that goes on from this version
    too. 0 ends that."""

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_versions, self.retain_versions)


class TrainingOptions(UnlabelledOption, LabelOptions):
    missing: _Missing | None = None
    """What to do with a gap in a feature: `learn` from it, `drop` the row and say so, or refuse the
    request (`error`). The default is `learn` at fit, and the fit's choice in an update."""
    categorical: ColumnNames | None = None
    """Columns that are categories although they hold numbers. Text is a category anyway."""
    na_values: NaValues | None = None
    """Further markers of a gap in a feature, such as -9999 or `unknown`. The model keeps them, and
    applies them when scoring. An empty one says that numbers such as -9999 were measured."""


class FitOptions(WriteOptions, TrainingOptions, EstimationOptions, VariantOption):
    cross_validate: bool | None = None
    """Give a named variant a `validation` too, without changing the model. `auto`, `flexible` and
    `calibrate` always give one."""
    like: Annotated[str, Field(pattern=f"^{REF_PATTERN}$")] | None = None
    """A model (`name`, `name@3` or `name@alias`) whose columns, variant, regularisation and
    calibration to reuse, so that the two merge. None of those is then chosen again."""


class FitRequest(FitOptions, LabelledRows):
    """Labelled rows, and how to fit them."""


_Base = VersionNumber | Annotated[str, Field(pattern=f"^([0-9]{{1,18}}|{ALIAS_PATTERN})$")]


class DecayOption(Schema):
    decay: Annotated[float, Field(gt=0, le=1)] | None = None
    """First multiply the weight of all the earlier rows by this, so that the model follows a
    process that changes. In a merge, those are the first source's."""


class ChangeOptions(WriteOptions, TrainingOptions, ClassOptions):
    base: _Base | None = None
    """The version number or alias to start from. The default is the newest version."""


class UpdateOptions(DecayOption, ChangeOptions):
    pass


class UpdateRequest(UpdateOptions, LabelledRows):
    """More labelled rows. `priors`, `classes` and a decision rule replace the model's own."""


class RemoveOptions(ChangeOptions):
    versions: Annotated[list[VersionNumber], Field(min_length=1, max_length=1000)] | None = None
    """In place of rows: take out those that these versions added."""


class RemoveRequest(RemoveOptions, LabelledRows):
    """Labelled rows that the model learned from, as they were sent then; or `versions`."""

    rows: AnyRows | None = None  # type: ignore[assignment]
    """As for a fit. Leave it out if you give `versions`."""


class RefitOptions(WriteOptions, EstimationOptions):
    variant: AnyVariantName | Literal["auto"] | None = None
    """The covariance structure; by default it is inherited. To choose `auto`, or to become
    `flexible`, needs rows. A flexible model that is given another keeps only its Gaussian part."""
    calibrate: bool | None = None
    """`false` removes the calibration. It is inherited unless the covariance's options change; to
    make a new one needs rows."""


class PatchRequest(RefitOptions):
    """The options to change. The others stay as they are."""

    base: _Base | None = None
    """The version number or alias to start from. The default is the newest version."""
