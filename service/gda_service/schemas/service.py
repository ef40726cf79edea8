"""Replies about the service itself: variants, health and errors."""

from typing import Literal

from gda_service.schemas.base import AnyVariantName, Schema, example


class VariantInfo(Schema):
    """One way to constrain the classes' covariances."""

    name: AnyVariantName
    """The value of the `variant` option."""
    title: str
    """Its name in the literature."""
    structure: Literal["full", "diagonal", "spherical"]
    """The shape of a covariance. For `flexible`, this and `shared` describe its added parts."""
    shared: bool
    """Whether all classes have the same covariance."""
    covariance: str
    """The estimate, from each class's scatter W_k and rows n_k, and their sums W and N."""
    boundary: str
    """The shape of the border between two classes."""
    n_parameters: str
    """Free numbers, for K classes and D features."""
    when_to_choose: str
    """The data that it suits."""


class VariantList(Schema):
    """The variants, from the most general Gaussian to the least, and then `flexible`."""

    items: list[VariantInfo]
    """One per variant."""


class Health(Schema):
    """The service can answer."""

    model_config = example({"status": "ok"})

    status: Literal["ok", "degraded"]
    """`degraded` while the database is out of reach: cached models answer, and writes do not."""


class ProblemCause(Schema):
    """One faulty place in a request."""

    loc: list[str | int]
    """The path to it. Positions in JSON count from 0."""
    message: str
    """What is wrong there."""


class Problem(Schema):
    """An error, as in RFC 9457."""

    model_config = example(
        {
            "status": 422,
            "title": "Unprocessable Content",
            "code": "invalid_option",
            "detail": 'varient: unknown field. Did you mean "variant"?',
            "errors": [{"loc": ["varient"], "message": 'unknown field. Did you mean "variant"?'}],
        }
    )

    status: int
    """The HTTP status."""
    title: str
    """Its name."""
    code: str
    """Stable, for programs."""
    detail: str
    """What is wrong, where, and what to do."""
    errors: list[ProblemCause]
    """At most 10 faulty places."""
