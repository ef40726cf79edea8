"""Give a method's `**options` the names and types of a schema's fields, for type checkers."""

from collections.abc import Callable
from typing import Protocol

from gda_service.client.bodies import Labels, Rows


class OnRows[**P, R](Protocol):
    def __call__(self, ref: str, rows: Rows, *args: P.args, **options: P.kwargs) -> R: ...


class OnLabelledRows[**P, R](Protocol):
    def __call__(
        self, ref: str, rows: Rows, labels: Labels = None, *args: P.args, **options: P.kwargs
    ) -> R: ...


class WithoutModel[**P, R](Protocol):
    def __call__(
        self, rows: Rows, labels: Labels = None, *args: P.args, **options: P.kwargs
    ) -> R: ...


def on_rows[**P, R](schema: Callable[P, object]) -> Callable[[Callable[..., R]], OnRows[P, R]]:
    return lambda method: method


def on_labelled_rows[**P, R](
    schema: Callable[P, object],
) -> Callable[[Callable[..., R]], OnLabelledRows[P, R]]:
    return lambda method: method


def without_model[**P, R](
    schema: Callable[P, object],
) -> Callable[[Callable[..., R]], WithoutModel[P, R]]:
    return lambda method: method
