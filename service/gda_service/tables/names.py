"""The rules for column names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from gda_service.errors import Cause, InvalidError, listing, quote, suggestion
from gda_service.schemas.base import MAX_NAME_LENGTH

# What pandas and R call a column of row names when they write one, or read one back.
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__")
# Before three digits, a comma may separate thousands.
_DECIMAL = re.compile(r"(-?[0-9]+)(?:\.|,(?![0-9]{3}$))([0-9]+)")


def is_index_name(name: str) -> bool:
    return _INDEX_NAME.fullmatch(name.strip()) is not None


def with_blanks_named(columns: Sequence[str]) -> Sequence[str]:
    """A column that has no name is called by its number: `column 1`, `column 2` and so on."""
    if all(columns):
        return columns
    return [name or f"column {number}" for number, name in enumerate(columns, 1)]


def tidy(text: str) -> str:
    """The form in which names and text labels are kept."""
    return unicodedata.normalize("NFC", text.strip())


def fold(text: str) -> str:
    """The form in which names are compared: in any letter case, and 900.0 as 900."""
    text = tidy(text).casefold()
    if number := _DECIMAL.fullmatch(text):
        return f"{number[1]}.{number[2].rstrip('0')}".removesuffix(".")
    return text


@lru_cache(maxsize=4)
def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, width + 1))


def feature_names(names: Sequence[str]) -> tuple[str, ...]:
    """Tidy the names that a model will keep, and refuse any that could not be matched later."""
    tidied = tuple(map(tidy, names))
    if not all(tidied) or max(map(len, tidied), default=0) > MAX_NAME_LENGTH:
        raise InvalidError(
            "invalid_feature_name",
            f"A feature's name must have 1 to {MAX_NAME_LENGTH} characters. Name every column, "
            'or list the ones to use in "features".',
        )
    if len(set(tidied)) < len(tidied):
        raise _repeated([name for name, count in Counter(tidied).items() if count > 1])
    return tidied


def find_columns(wanted: Sequence[str], columns: Sequence[str]) -> list[int | None]:
    """The position of each wanted name, or None.

    Letter case and surrounding spaces are ignored, unless two names would then be the same.
    """
    if not wanted or (tuple(wanted) == tuple(columns) and len(set(columns)) == len(columns)):
        return list(range(len(wanted)))
    rivals = Counter(map(fold, set(wanted)))
    alike: dict[str, list[int]] = {folded: [] for folded in rivals}
    for position, folded in enumerate(map(fold, columns)):
        if folded in alike:
            alike[folded].append(position)
    positions: list[int | None] = []
    for name in wanted:
        found = alike[fold(name)]
        if len(found) > 1 or rivals[fold(name)] > 1:
            found = [position for position in found if tidy(columns[position]) == tidy(name)]
        if len(found) > 1:
            raise _repeated([name])
        positions.append(found[0] if found else None)
    return positions


def require_columns(
    wanted: Sequence[str], columns: Sequence[str], where: str, loc: tuple[str | int, ...]
) -> list[int]:
    """Like `find_columns`, but every name must be there."""
    positions = find_columns(wanted, columns)
    found = [position for position in positions if position is not None]
    if len(found) == len(wanted):
        return found
    absent = [name for name, position in zip(wanted, positions, strict=True) if position is None]
    taken = set(found)
    spare = [column for position, column in enumerate(columns) if position not in taken]
    hint = suggestion(absent[0], spare).replace("Did you mean", "Is it misspelt as")
    raise InvalidError(
        "missing_column",
        f"No column {listing(absent)} in {where}; the columns are {listing(columns) or 'none'}."
        f"{hint or ' Check the names.'} A value that was not measured must be there, as null or "
        "an empty cell.",
        [Cause(loc, f"{quote(name)} is absent") for name in absent[:10]],
    )


def _repeated(names: Sequence[str]) -> InvalidError:
    return InvalidError(
        "duplicate_column",
        f"More than one column is called {listing(names)}. Rename or remove the others.",
    )
