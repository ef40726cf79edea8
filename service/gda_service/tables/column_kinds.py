"""Tell what a column holds from a batch of its cells, and whether a fit should leave it out."""

import math
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np

from gda_service.core.encoding import CATEGORY, MOST_LEVELS, NUMBER, Column, level_key
from gda_service.core.types import Bools, Floats
from gda_service.schemas.base import MAX_LABEL_LENGTH
from gda_service.tables.csv.cells import MISSING_TEXTS, is_gap, is_number, is_value
from gda_service.tables.names import is_index_name, tidy
from gda_service.tables.table import Cells

EMPTY, ROW_NUMBERS, INDEX = "empty", "row numbers or identifiers", "a data frame's index"
DATES, UNIQUE, FREE_TEXT = "dates or times", "text that differs in nearly every row", "long text"

_JUDGED_VALUES = 500
_FEWEST_COUNTED_ROWS, _FEWEST_UNIQUE_ROWS = 6, 8
_FEWEST_CODES = 10
_LONGEST_STEP = 5  # between row numbers, typically
_THINGS = (
    "account|case|client|cust(omer)?|emp(loyee)?|invoice|member|obs|order|patient|product|record"
    "|row|sample|serial|subject|user"
)
_ID_NAME = re.compile(
    r"(?i:(.*[^a-z])?(uu)?ids?|id[^a-z].*|idx|index|key|nr|#|obs|case|row|row.?names?"
    rf"|({_THINGS}).?(id|no|nr|num|number)\.?)|.*[a-z]I[dD]|[Nn]o\.?"
)
_CURRENCY = "[$\xa2-\xa5\u20a0-\u20bf]"
_AMOUNT = re.compile(
    rf"[('~+\u2212-]? ?([A-Z]{{0,2}}{_CURRENCY}|USD|EUR|GBP|CHF|AUD|CAD|INR|JPY|CNY|Rs\.?)?\s?[+-]?"
    r"(?:[0-9]{1,3}(?:,[0-9]{2})*(?:[,.'\u2019\s][0-9]{3})+|[0-9]+)([.,][0-9]+)?"
    # In 2nd, 4G and 12A, the letters are part of a name.
    rf"(?:\s?(?:{_CURRENCY}|%|\xb0\s?[CF]?)|\s[^\W\d][\w/.]{{0,11}}"
    r"|(?!(?:st|nd|rd|th)$)[a-z\xb5][\w/]{0,4}|(?(2)[A-Z][\w/]{0,3})"
    r"|(?(1)[KMB])|-|' ?[0-9]{1,2}\")?\)?"
)
_NUMBER_AND_WORDS = re.compile(r"[0-9][0-9.,]*(\D+)")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
_TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9.,]+)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-][0-9:]+)?"
_DATE = re.compile(
    r"(?:(?:[a-z]{3,9},? )?(?:[0-9]{4}([-/.])[01]?[0-9]\1[0-3]?[0-9]"
    r"|(?:19|20)[0-9]{2}[-/][01][0-9]|[01][0-9]/(?:19|20)[0-9]{2}"
    rf"|[0-9]{{1,2}}-{_MONTH}"
    r"|[0-3]?[0-9]([-/.])[0-3]?[0-9]\2(?:[0-9]{2}){1,2}"
    rf"|(?:[0-9]{{1,2}}[-/. ]*)?{_MONTH}[-/., ]+(?:[0-9]{{1,2}}[a-z]{{0,2}},? )?[0-9]{{2,4}})"
    rf"(?:[t, ]+{_TIME}(?: [0-9]{{4}})?)?|{_TIME})",
    re.IGNORECASE,
)


class Verdict(NamedTuple):
    column: Column  # how to read it
    reason: str | None = None  # to leave it out, if there is one


def may_be_row_numbers(values: Floats, names: tuple[str, ...]) -> Bools:
    """A quick look at the first of many rows, (N, D), which spares most columns a closer one."""
    head = values[:32]
    found = ~(np.abs(head - np.rint(head)) > 0).any(axis=0)
    rises = (head[1:] > head[:-1]).all(axis=0)
    for j in np.flatnonzero(found & ~rises).tolist():
        found[j] = bool(is_index_name(names[j]) or _ID_NAME.fullmatch(names[j]))
    return np.asarray(found)


def are_row_numbers(values: Floats, name: str) -> bool:
    values = values[np.isfinite(values)]
    if not len(values) or (values != np.rint(values)).any():
        return False
    steps, distinct = np.diff(values), len(np.unique(values)) / len(values)
    if is_index_name(name):
        # Frames that were joined count from 0 several times.
        return bool(distinct > 0.9 or (steps == 1).mean() > 0.5)
    if distinct > 0.9 and len(values) > 2 and _ID_NAME.fullmatch(name):
        return True
    # A sample of rows skips numbers, but a few rows that do may be sorted measurements.
    rises = len(values) >= _FEWEST_COUNTED_ROWS and steps.min() > 0
    return bool(rises and np.median(steps) <= min(1 + len(values) // 20, _LONGEST_STEP))


def judge_cells(
    cells: Cells | Floats, name: str, are_text: bool, markers: frozenset[str]
) -> Verdict | None:
    """None if all are gaps. A column that is mostly numbers is one, so its text is then refused."""
    if not isinstance(cells, Cells):
        return None if np.isnan(cells).all() else Verdict(Column("vector", cells.shape[1]))
    first = next((cell for cell in cells.values if cell is not None), None)
    if isinstance(first, list) and first:
        return Verdict(Column("vector", len(first)))
    try:
        distinct, codes = cells.coded()
    except TypeError:
        return Verdict(CATEGORY)  # Reading it will name the cell.
    counts = dict(zip(distinct, np.bincount(codes).tolist(), strict=False))
    for gap in (None, *(MISSING_TEXTS if are_text else ("",))):
        counts.pop(gap, None)
    n_filled, n_distinct = sum(counts.values()), len(counts)
    cell_counts, value_counts = Counter[str](), Counter[str]()
    for cell, count in islice(counts.items(), _JUDGED_VALUES):
        kind = _kind_of(cell, are_text, markers)
        cell_counts[kind] += count
        value_counts[kind] += 1
    # Marks such as "-" are gaps among numbers, and levels among text.
    del cell_counts["gap"], value_counts["gap"]
    if not value_counts:
        return None
    if _are_numbers(cell_counts, value_counts) or _share_a_unit(
        list(islice(counts, _JUDGED_VALUES))
    ):
        return Verdict(NUMBER)
    if cell_counts["date"] > cell_counts.total() / 2:
        return Verdict(CATEGORY, DATES)
    fewest = 1 if is_index_name(name) else 3 if _ID_NAME.fullmatch(name) else _FEWEST_UNIQUE_ROWS
    # Past the levels that a model keeps, most would have one row each, and be pooled.
    if n_filled >= fewest and n_distinct > n_filled * (0.5 if n_distinct > MOST_LEVELS else 0.9):
        return Verdict(CATEGORY, UNIQUE)
    return Verdict(CATEGORY, FREE_TEXT if value_counts["long"] else None)


def _kind_of(cell: object, is_text: bool, markers: frozenset[str]) -> str:
    if isinstance(cell, float):
        return "gap" if math.isnan(cell) else "number" if cell.is_integer() else "fraction"
    if not isinstance(cell, str):
        return "boolean" if isinstance(cell, bool) else "number"
    if len(cell) > MAX_LABEL_LENGTH:
        return "long"
    if level_key(text := tidy(cell)) in markers or not text or (is_text and is_gap(text)):
        return "gap"
    if is_number(text):
        return "number" if text.isdigit() else "fraction"
    if is_text and is_value(text):
        return "boolean"
    return "date" if _DATE.fullmatch(text) else "number" if _AMOUNT.fullmatch(text) else "text"


def _are_numbers(cell_counts: Counter[str], value_counts: Counter[str]) -> bool:
    """Half the cells or half the values are; unless many are text, as among ticket codes."""
    n_numbers = value_counts["number"] + value_counts["fraction"]
    if not (n_texts := value_counts.total() - n_numbers - value_counts["boolean"]):
        return True
    cell_share = (cell_counts["number"] + cell_counts["fraction"]) / cell_counts.total()
    share = max(cell_share, n_numbers / value_counts.total())
    are_codes = n_texts >= _FEWEST_CODES and share < 0.85 and not value_counts["fraction"]
    return share >= 0.5 and not are_codes


def _share_a_unit(values: list[object]) -> bool:
    """Whether many are numbers followed by the same words, such as 45K or 45 sq ft."""
    matches = (
        _NUMBER_AND_WORDS.fullmatch(value.strip()) for value in values if isinstance(value, str)
    )
    n_alike = max(Counter(match[1] for match in matches if match).values(), default=0)
    return n_alike >= max(_FEWEST_CODES, len(values) / 2)
