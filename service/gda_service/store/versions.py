"""A model on its way into the store, a stored one, and the references that name it."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from gda_service.core.model import Model
from gda_service.core.relations import Relations
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Floats
from gda_service.errors import InvalidError, quote
from gda_service.schemas.base import ALIAS_PATTERN, REF_PATTERN
from gda_service.schemas.summary import Description

_REF = re.compile(REF_PATTERN)
_ALIAS = re.compile(ALIAS_PATTERN)
# Small statistics stay in memory for the next update; fetching large ones costs little beside it.
_LARGEST_KEPT_STATISTICS = 256 << 10


@dataclass(frozen=True)
class Draft:
    """A finished model that has no name or number yet."""

    model: Model
    description: Description
    statistics: Statistics | None  # None for a model given by its parameters
    distance_law: Floats | None = None  # of new rows, if the covariance is regularised
    relations: Relations | None = None
    parent: int | None = None


class Stamp(NamedTuple):
    """Identifies a version of a name. Restoring a backup can give its number to another."""

    number: int
    created_at: str


@dataclass(frozen=True)
class Version:
    """A stored model, ready to score."""

    name: str
    stamp: Stamp
    model: Model
    description: Description
    distance_law: Floats | None  # of new rows, if the covariance is regularised
    relations: Relations | None
    sizes: Floats | None  # as in `Statistics`; None for a model given by its parameters
    level: ScatterLevel  # of its statistics
    statistics: Statistics | None = None  # if they are at hand; otherwise the store has them

    @classmethod
    def of_draft(cls, name: str, stamp: Stamp, draft: Draft) -> Self:
        statistics = draft.statistics
        return cls(
            name,
            stamp,
            draft.model,
            draft.description,
            draft.distance_law,
            draft.relations,
            statistics.sizes if statistics else None,
            statistics.level if statistics else ScatterLevel.VARIANCES,
            statistics if statistics and statistics.nbytes <= _LARGEST_KEPT_STATISTICS else None,
        )

    @property
    def number(self) -> int:
        return self.stamp.number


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


def bare_name(text: str) -> str:
    """For routes that act on a model as a whole."""
    ref = Ref.parse(text)
    if not ref.is_bare:
        raise InvalidError(
            "invalid_name",
            f"This route takes a model's name alone: use {quote(ref.name)}. A stored version "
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
