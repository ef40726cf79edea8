"""Say what became of a table's columns."""

from collections import defaultdict
from collections.abc import Iterator

from gda_service.core.encoding import MOST_LEVELS, Encoding
from gda_service.core.types import Note
from gda_service.errors import listing, quote
from gda_service.tables.column_kinds import EMPTY

_MOST_NAMED = 5


def left_out_notes(encoding: Encoding) -> list[Note]:
    by_reason = defaultdict(list)
    for _, name, reason in encoding.left_out:
        by_reason[reason].append(name)
    if not by_reason:
        return []
    said = "; ".join(f"{listing(names)} ({reason})" for reason, names in by_reason.items())
    return [Note("left_out_columns", f'Left out {said}. To use one, list it in "features".')]


def level_notes(encoding: Encoding) -> Iterator[Note]:
    pairs = list(zip(encoding.names, encoding.columns, strict=True)) * encoding.has_indicators
    if pooled := [name for name, column in pairs if column.is_pooled]:
        yield Note(
            "pooled_levels",
            f"{listing(pooled)} has over {MOST_LEVELS} levels. The commonest are kept, and all "
            "others count as one.",
        )
    if single := [name for name, column in pairs if not column.size and column.n_features == 1]:
        yield Note("single_level", f"Ignored {listing(single)}: the same in all the rows.")


def change_notes(before: Encoding, after: Encoding) -> Iterator[Note]:
    """Both have the same columns."""
    if empty := [name for _, name, reason in after.left_out if reason == EMPTY]:
        message = f"{listing(empty)} was empty in the first fit, so it is still left out."
        yield Note(
            "left_out_columns", f"{message} If it has values now, fit again on all the rows."
        )
    if not after.has_indicators:
        return
    levels, gappy = [], []
    for name, old, new in zip(after.names, before.columns, after.columns, strict=True):
        keys = (key for key in new.codes_by_key if key not in old.codes_by_key)
        if added := [new.levels[new.codes_by_key[key]] for key in keys]:
            levels.append(f"{listing(added, _MOST_NAMED)} in {quote(name)}")
        gappy += [name] * (new.has_gaps and not old.has_gaps)
    if levels:
        more = "; and more" * (len(levels) > _MOST_NAMED)
        yield Note("new_levels", f"New in this version: {'; '.join(levels[:_MOST_NAMED])}{more}.")
    if gappy:
        message = f"{listing(gappy)} has its first gaps, so a gap there is now scored as learned."
        yield Note("first_gaps", message)
