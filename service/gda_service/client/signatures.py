"""Give a method's `**options` the names and types of a schema's fields, for type checkers."""

from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeVar

from gda_service.client.bodies import Labels, Rows

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class OnRows(Protocol[P, R_co]):
    def __call__(self, ref: str, rows: Rows, *args: P.args, **options: P.kwargs) -> R_co: ...


class OnLabelledRows(Protocol[P, R_co]):
    def __call__(
        self, ref: str, rows: Rows, labels: Labels = None, *args: P.args, **options: P.kwargs
    ) -> R_co: ...


class WithoutModel(Protocol[P, R_co]):
    def __call__(
        self, rows: Rows, labels: Labels = None, *args: P.args, **options: P.kwargs
    ) -> R_co: ...


def on_rows(schema: Callable[P, object]) -> Callable[[Callable[..., R]], OnRows[P, R]]:
    return lambda method: method


def on_labelled_rows(
    schema: Callable[P, object],
) -> Callable[[Callable[..., R]], OnLabelledRows[P, R]]:
    return lambda method: method


def without_model(schema: Callable[P, object]) -> Callable[[Callable[..., R]], WithoutModel[P, R]]:
    return lambda method: method
