"""What the text of a cell means: a number, a label, or that nothing was measured."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from gda_service.core.encoding import level_key
from gda_service.core.types import Floats, Ints, Label
from gda_service.errors import InvalidError, listing, quote
from gda_service.tables.labels import TYPE_NAMES, Labels, clean_label, parse_label
from gda_service.tables.names import tidy

type Mark = Literal[".", ","]
MISSING_TEXTS = ("", "NA", "NaN", "nan", "#N/A", "?")
# Among text, each of these may be a value like any other.
_MISSING_AMONG_NUMBERS = frozenset({"n/a", "N/A", "NULL", "null", ".", "-"})
_WORDS = dict.fromkeys([*MISSING_TEXTS, *_MISSING_AMONG_NUMBERS], math.nan) | {
    spelling(word): value
    for word, value in (("true", 1.0), ("false", 0.0))
    for spelling in (str.lower, str.upper, str.title)
}
SPREADSHEET_ERRORS = frozenset(
    {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
)
_NUMBER = re.compile(r"[+-]?(?:[0-9]+([.,])?[0-9]*|([.,])[0-9]+)(?:[eE][+-]?[0-9]+)?")
_ONLY_NUMBER_CHARACTERS = {mark: re.compile(f"[0-9eE+{mark} -]*") for mark in ".,"}
# Either a number with three decimals, or one with a thousands separator.
_TWO_READINGS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class LateTextLabelError(Exception):
    """Labels were taken for numbers or booleans, until one turned out to be text."""


def is_number(text: str) -> bool:
    """Under either decimal mark."""
    return _NUMBER.fullmatch(text.strip()) is not None


def is_value(text: str) -> bool:
    """Whether a filled cell looks like a feature's value, rather than a name."""
    return is_number(text) or text.strip() in _WORDS


def is_gap(text: str) -> bool:
    """Among numbers."""
    return math.isnan(_WORDS.get(text.strip(), 0))


def is_marked(cell: object, gap_texts: frozenset[str]) -> bool:
    """Whether it is one of the words in `na_values`."""
    return isinstance(cell, str) and level_key(tidy(cell)) in gap_texts


def has_two_readings(text: str) -> bool:
    return _TWO_READINGS.fullmatch(text.strip()) is not None


def evident_mark(cells: Iterable[str]) -> Mark | None:
    """The decimal mark of the first number in which it cannot be a thousands separator."""
    for cell in cells:
        match = _NUMBER.fullmatch(cell.strip())
        if match and (mark := match[1] or match[2]) and not has_two_readings(cell):
            return "," if mark == "," else "."
    return None


def numbers(
    cells: Sequence[str], mark: Mark, gap_texts: frozenset[str] = frozenset()
) -> tuple[Floats, int | None]:
    """A column's values, NaN where missing; and its first cell that is neither, if any."""
    values = None
    # Alone, `float` would also take "inf", "1_000" and other scripts' digits.
    if _ONLY_NUMBER_CHARACTERS[mark].fullmatch("".join(cells)):
        try:
            plain = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
            values = np.fromiter(map(float, plain), np.float64, len(cells))
        except ValueError:
            pass
    if values is None:
        values = np.array([_number(cell.strip(), mark) for cell in cells], dtype=np.float64)
    faulty = np.isinf(values)
    for row in np.flatnonzero(faulty).tolist() if gap_texts else ():
        if is_marked(cells[row], gap_texts):
            values[row], faulty[row] = math.nan, False
    return values, int(faulty.argmax()) if faulty.any() else None


def _number(text: str, mark: Mark) -> float:
    """Infinite if the text is no number."""
    match = _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    if match is None or (match[1] or match[2] or mark) != mark:
        return math.nan if text.lower().lstrip("+-") == "nan" else _WORDS.get(text, math.inf)
    return float(match[0].replace(",", "."))


class LabelReader:
    """Gives text labels one type: the model's, or else the narrowest that spells them all."""

    def __init__(self, known: Sequence[Label], listed: Sequence[str], all_text: bool) -> None:
        """`known` are a model's classes, and `listed` those in the `classes` option."""
        self._kind: type | None = type(known[0]) if known else str if all_text else None
        self._is_settled = self._kind is not None
        self._listed, self._allowed = listed, {*known, *listed}
        classes = self._allowed & {"NA", "?"}
        self.missing_texts = [text for text in MISSING_TEXTS if text not in classes]

    def read(self, distinct: Sequence[str | None], codes: Ints) -> Labels:
        texts = [None if (text or "").strip() in self.missing_texts else text for text in distinct]
        present = [text for text in texts if text is not None]
        if errors := SPREADSHEET_ERRORS.intersection(map(str.strip, present)) - self._allowed:
            raise InvalidError(
                "invalid_label",
                f"The labels include the spreadsheet error {listing(sorted(errors))}. Mend the "
                'formula, or list it in "classes" if it is a class.',
            )
        if self._kind is None and present:
            clear = [text for text in present if text.strip() not in _MISSING_AMONG_NUMBERS]
            self._kind = self._narrowest([*(clear or present), *self._listed])
        return Labels.of_codes(
            [None if text is None else self._typed(text) for text in texts], codes
        )

    def _narrowest(self, texts: list[str]) -> type:
        for kind in (int, bool):
            if all(parse_label(text, kind) is not None for text in texts):
                return kind
        if not self._listed and all(map(is_number, texts)):
            for text in texts:
                if not (number := float(text.replace(",", "."))).is_integer():
                    clean_label(number)  # A continuous target is refused as it is in JSON.
        return str

    def _typed(self, text: str) -> Label | None:
        assert self._kind is not None
        if (label := parse_label(text, self._kind)) is not None:
            return clean_label(label)
        if text.strip() in _MISSING_AMONG_NUMBERS:
            return None
        if not self._is_settled:
            raise LateTextLabelError
        raise InvalidError(
            "mixed_labels",
            f"The model's labels are {TYPE_NAMES[self._kind]}, and {quote(text)} is not one. "
            "Correct it, or fit the model again on all the rows.",
        )
