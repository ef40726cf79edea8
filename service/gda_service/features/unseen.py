"""Name the levels, in rows to be scored, that a model never saw."""

from collections import defaultdict

from gda_service.core.types import Label, Note
from gda_service.errors import MAX_CAUSES, listing, quote
from gda_service.tables.table import Table

_MOST_NAMED = 5


class UnseenLevels:
    def __init__(self) -> None:
        self._by_column = defaultdict[str, dict[Label, None]](dict)

    def add(self, table: Table) -> None:
        for j, levels in table.new_levels.items():
            if not table.encoding.columns[j].is_pooled:
                named = self._by_column[table.encoding.names[j]]
                if len(named) <= _MOST_NAMED:
                    named.update(dict.fromkeys(levels[: _MOST_NAMED + 1]))

    def notes(self) -> list[Note]:
        return [
            Note(
                "unseen_level",
                f"{quote(name)} has {listing([*levels][:_MOST_NAMED])}"
                f"{' and more' * (len(levels) > _MOST_NAMED)}, which the model never saw, so it "
                "counts as not measured there. Check the spelling, or teach it with an update.",
            )
            for name, levels in list(self._by_column.items())[:MAX_CAUSES]
        ]
