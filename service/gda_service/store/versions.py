"""A stored version of a model, and the references that name it."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from gda_service.core.statistics import ScatterLevel
from gda_service.errors import ConflictError, InvalidError, quote
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.base import ALIAS_PATTERN, REF_PATTERN

_REF = re.compile(REF_PATTERN)
_ALIAS = re.compile(ALIAS_PATTERN)


class Stamp(NamedTuple):
    """Identifies a version of a name. Restoring a backup can give its number to another."""

    number: int
    created_at: str


@dataclass(frozen=True)
class Version:
    """A stored model, ready to score."""

    name: str
    stamp: Stamp
    predictor: Predictor
    level: ScatterLevel | None  # of its statistics, which stay in the store; None if it has none

    @property
    def number(self) -> int:
        return self.stamp.number

    def required_level(self) -> ScatterLevel:
        if self.level is None:
            raise no_statistics(self.name, self.number)
        return self.level


class Ref(NamedTuple):
    """`name` (the newest version), `name@3` or `name@alias`."""

    name: str
    number: int | None = None
    alias: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if (match := _REF.fullmatch(text)) is None:
            raise InvalidError(
                "invalid_name",
                f"{quote(text)} does not name a model. A name is 1 to 64 of A-Z a-z 0-9 _ . -, "
                "starting with a letter or digit, and may be followed by @ and a version or alias.",
            )
        name, number, alias = match.groups()
        return cls(name, None if number is None else int(number), alias)

    @property
    def is_bare(self) -> bool:
        return self.number is None and self.alias is None

    def __str__(self) -> str:
        return self.name if self.is_bare else f"{self.name}@{self.alias or self.number}"


def no_statistics(name: str, number: int) -> ConflictError:
    return ConflictError(
        "no_statistics",
        f"{name}@{number} was given by its parameters, so it has no statistics of rows, which "
        "this needs. Fit it from rows first.",
    )


def bare_name(text: str) -> str:
    """For routes that act on a model as a whole."""
    ref = Ref.parse(text)
    if not ref.is_bare:
        raise InvalidError(
            "invalid_name",
            f"Give the model's name alone here: {quote(ref.name)}. A stored version "
            'never changes; to go on from one, give "base" to an update.',
        )
    return ref.name


def alias_name(text: str) -> str:
    if _ALIAS.fullmatch(text) is None:
        raise InvalidError(
            "invalid_alias",
            f"{quote(text)} cannot be an alias. Use 1 to 64 of A-Z a-z 0-9 _ . -, starting with a "
            "letter.",
        )
    return text
