"""The rules for class labels: one type per model, kept as it was sent."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gda_service.core.types import Bools, Floats, Ints, Label
from gda_service.errors import InvalidError, listing, quote, suggestion
from gda_service.schemas.base import MAX_LABEL_LENGTH
from gda_service.tables.names import tidy

MISSING = -1
TYPE_NAMES = {str: "strings", int: "integers", bool: "booleans"}
# Spellings such as 007, +1 and -0 may be codes, so they stay text.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,](?:0{1,2}|0{4,}))?")
_AS_NUMPY_WRITES = re.compile(r"-?[0-9]\.[0-9]{1,30}e\+(0[0-9]|1[0-4])")
_BOOLEANS = {"true": True, "false": False}
_EXACT_IN_A_DOUBLE = 2**53
_SHORT_RUN = 20_000


@dataclass(frozen=True)
class Labels:
    """A column of labels, as positions in a list of distinct ones, not all of which need occur."""

    distinct: Sequence[Label]
    codes: Ints  # MISSING where a row has none

    @classmethod
    def of_values(cls, values: list[Any]) -> Self:
        """From JSON values."""
        kinds = set(map(type, values))
        if len({int if kind is float else kind for kind in kinds} - {type(None)}) > 1:
            first_of_each = {type(value): value for value in reversed(values) if value is not None}
            raise InvalidError(
                "mixed_labels",
                f"The labels mix types: {listing(reversed(first_of_each.values()))}. Send them all "
                "as strings, all as integers or all as booleans.",
            )
        if not kinds <= {str, int, float, bool, type(None)}:
            raise _not_a_label(next(value for value in values if value is not None))
        distinct, codes = coded(values)
        return cls.of_codes(map(clean_label, distinct), codes)

    @classmethod
    def of_array(cls, column: NDArray[Any]) -> Self:
        """From numbers or booleans; NaN is missing."""
        column = np.ascontiguousarray(column)
        if column.dtype.kind != "b":
            # The usual labels are a short run of integers, which are their own codes.
            low, high = column.min().item(), column.max().item()
            if -_SHORT_RUN < low <= high < _SHORT_RUN and high - low <= len(column):
                whole = column.astype(np.intp)
                if column.dtype.kind != "f" or np.array_equal(whole, column):
                    return cls(range(int(low), int(high) + 1), whole - int(low))
        return cls.of_values(scalars(column))

    @classmethod
    def of_codes(cls, labels: Iterable[Label | None], codes: Ints) -> Self:
        """From codes into cleaned labels, among which some may be missing or have become equal."""
        position: dict[Label, int] = {}
        recoded = [
            MISSING if label is None else position.setdefault(label, len(position))
            for label in labels
        ]
        unchanged = len(position) == len(recoded)
        return cls(list(position), codes if unchanged else np.array(recoded)[codes])

    def like(self, classes: Sequence[Label]) -> Labels:
        """In the type of a model's classes, if they can be: for labels in a file."""
        if not classes or not self.distinct or type(self.distinct[0]) is type(classes[0]):
            return self
        typed = [parse_label(label_text(label), type(classes[0])) for label in self.distinct]
        # The extra None is what a MISSING code picks.
        return self if None in typed else Labels.of_codes([*typed, None], self.codes)

    @property
    def present(self) -> list[Label]:
        """Those that occur. None may be missing."""
        return [self.distinct[code] for code in np.flatnonzero(np.bincount(self.codes)).tolist()]

    def codes_in(self, classes: Sequence[Label]) -> Ints:
        """Each row's position in `classes`, which must have all that occur."""
        position = {label: k for k, label in enumerate(classes)}
        return np.array([position.get(label, -1) for label in self.distinct])[self.codes]

    def __getitem__(self, rows: Bools | Ints) -> Labels:
        return Labels(self.distinct, self.codes[rows])


def coded[V](values: Sequence[V]) -> tuple[list[V], Ints]:
    """The distinct values, in order of appearance, and the position of each value among them."""
    position = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return list(position), np.fromiter(map(position.__getitem__, values), np.intp, len(values))


def is_exact(column: Floats) -> bool:
    """Whether no integer can have been rounded on its way into these doubles."""
    return not (np.abs(column) >= _EXACT_IN_A_DOUBLE).any()


def scalars(column: NDArray[Any]) -> list[Any]:
    """As JSON would have them: NaN is None."""
    values: list[Any] = column.tolist()
    if column.dtype.kind == "f" and np.isnan(column).any():
        return [None if math.isnan(value) else value for value in values]
    return values


def clean_label(value: object) -> Label | None:
    """One label in the form that a model keeps; None if it is missing."""
    if isinstance(value, str):
        if len(value) > MAX_LABEL_LENGTH:
            raise InvalidError(
                "invalid_label",
                f"The label {quote(value)} is over {MAX_LABEL_LENGTH} characters. Shorten it.",
            )
        return tidy(value) or None
    if value is None or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_IN_A_DOUBLE:
        return int(value)
    raise _not_a_label(value)


def distinct_labels(values: list[Any], field: str) -> tuple[Label, ...]:
    """Clean a list that names each class once."""
    labels = Labels.of_values(values).distinct
    if len(labels) != len(values) or not values:
        raise InvalidError(
            "invalid_classes", f'"{field}" must list each class once, with no empty label.'
        )
    return tuple(labels)


def label_text(label: object) -> str:
    """How a label is written as a map's key or in a query."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def parse_label(text: str, kind: type) -> Label | None:
    """The label of type `kind` that a text spells, if there is one."""
    text = tidy(text)
    if kind is bool:
        return _BOOLEANS.get(text.lower())
    if kind is int:
        if _AS_NUMPY_WRITES.fullmatch(text) and float(text).is_integer():
            return int(float(text))
        return int(match[1]) if (match := _WHOLE_NUMBER.fullmatch(text)) else None
    return text


def find_classes(
    given: Iterable[object], classes: Sequence[Label]
) -> Iterator[tuple[object, int | None]]:
    """Each value, with its position. Labels may be written as text, as map keys must be."""
    by_text = {label_text(label): k for k, label in enumerate(classes)}
    for value in given:
        text = label_text(value)
        parsed = parse_label(text, type(classes[0]))
        yield value, by_text.get(text, None if parsed is None else by_text.get(label_text(parsed)))


def class_positions(given: Iterable[object], classes: Sequence[Label], field: str) -> list[int]:
    """Find labels among a model's classes, each of which may be named once."""
    positions: dict[int, None] = {}
    for value, k in find_classes(given, classes):
        if k is None:
            hint = suggestion(label_text(value), list(map(label_text, classes)))
            raise InvalidError(
                "unknown_class",
                f'"{field}" names {quote(value)}, which is not a class with rows. The classes are '
                f"{listing(classes)}.{hint}",
            )
        if k in positions:
            raise InvalidError(
                "duplicate_class", f'"{field}" names the class {quote(classes[k])} twice.'
            )
        positions[k] = None
    return list(positions)


def every_class(given: Iterable[object], classes: Sequence[Label], field: str) -> list[int]:
    """Like `class_positions`, but no class may be left out."""
    positions = class_positions(given, classes, field)
    if absent := sorted(set(range(len(classes))) - set(positions)):
        raise InvalidError(
            "incomplete_classes",
            f'"{field}" leaves out {listing(classes[k] for k in absent)}. Send "{field}" with '
            "every class.",
        )
    return positions


def by_class[V](given: Mapping[str, V], classes: Sequence[Label], field: str) -> dict[int, V]:
    """Key a map by class position."""
    return dict(zip(class_positions(given, classes, field), given.values(), strict=True))


def check_same_type(labels: Sequence[Label], classes: Sequence[Label]) -> None:
    """New labels must have the type of those that a model has."""
    if labels and type(labels[0]) is not type(classes[0]):
        raise InvalidError(
            "mixed_labels",
            f"The model's labels are {TYPE_NAMES[type(classes[0])]}, such as {quote(classes[0])}, "
            f"but these are {TYPE_NAMES[type(labels[0])]}, such as {quote(labels[0])}. Send labels "
            "of the model's type.",
        )


def check_letter_case(classes: Sequence[Label]) -> None:
    """Labels that differ only in case are more often a slip than two classes."""
    seen: dict[str, Label] = {}
    for label in classes:
        if isinstance(label, str) and (other := seen.setdefault(label.casefold(), label)) != label:
            raise InvalidError(
                "labels_differ_in_case",
                f"The labels {quote(other)} and {quote(label)} differ only in letter case. Spell "
                'them alike or, if they are two classes, list both in "classes".',
            )


def _not_a_label(value: object) -> InvalidError:
    return InvalidError(
        "invalid_label",
        f"{quote(value)} cannot be a label: labels are strings, booleans or whole numbers of up to "
        "64 bits. A label names a class, so bin a continuous target, or send it as a string.",
    )
