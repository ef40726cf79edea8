"""Offer a route's options as flags, so that each is named and described in one place."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer
from pydantic import BaseModel

_PANELS = {
    "Columns": ("target", "features", "ignore", "id", "weights", "groups", "categorical"),
    "Reading the file": ("charset", "delimiter", "decimal", "header_row", "sheet", "na_values"),
}
_LISTS = (
    "features",
    "ignore",
    "classes",
    "variants",
    "include",
    "categorical",
    "na_values",
    "versions",
)
_CHOICES = ("missing", "unlabelled", "delimiter", "singular", "variants")
# The routes' own descriptions of these speak of JSON bodies.
_HELP = {
    "features": "A column to use. The default is all that have no other role.",
    "ignore": "A column that is not a feature.",
    "id": "A column that identifies each row. It is never a feature; predict copies it.",
    "weights": "A column of frequency weights: 3 is three copies of a row, 0 is none.",
    "categorical": "A column that is a category although it holds numbers.",
    "na_values": "A further marker of a gap, such as -9999. The model keeps it.",
    "charset": "A text file's encoding, if it is not UTF-8.",
    "variant": "qda, lda, gnb, diagonal_lda, isotropic, shared_isotropic, flexible, or auto to "
    "choose by cross-validation. The default is auto, or qda for under 30 rows of one or two "
    "numeric features.",
    "unlabelled": "What to do with a row that has no label or weight. The default is error.",
    "include": "More columns: typicality, log_density, log_odds, mahalanobis, scores, "
    "log_probabilities or log_likelihoods.",
}


def with_flags[F: Callable[..., None]](schema: type[BaseModel]) -> Callable[[F], F]:
    """Fill a command's `**options` from flags. They stay text, to be read as a query is."""

    def declare(command: F) -> F:
        own = list(inspect.signature(command).parameters.values())[:-1]
        flags = [_flag(schema, name) for name in schema.model_fields if name != "model"]
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
        return command

    return declare


def spelt(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _words(annotation: object) -> list[str]:
    """Those of every `Literal` within it."""
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in _words(part)]


def _flag(schema: type[BaseModel], name: str) -> inspect.Parameter:
    field = schema.model_fields[name]
    text = _HELP.get(name) or " ".join((field.description or "").split())
    if name in _CHOICES:
        text += f" One of: {', '.join(_words(field.annotation))}."
    option = typer.Option(
        spelt(name),
        help=text + " Repeat it for more." * (name in _LISTS),
        metavar="COLUMN" if name in _PANELS["Columns"] else "VALUE",
        rich_help_panel=next((title for title, some in _PANELS.items() if name in some), "Model"),
    )
    kind: Any = list[str] | None if name in _LISTS else str | None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )
