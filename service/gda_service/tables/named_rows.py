"""Python rows that look like plain sequences, but have names: pandas' Series and named tuples."""

from collections.abc import Callable, Sequence
from typing import Any

from gda_service.tables.names import fold


def with_names(rows: Any, features: Callable[[], Sequence[str]]) -> Any:
    """As records if they name any of a model's features, and otherwise as they are.

    By position, a row whose columns are in another order would get a wrong answer in silence.
    """
    is_many = isinstance(rows, list | tuple) and rows and _names(rows[0])
    names = _names(rows[0] if is_many else rows)
    if not names or set(map(fold, names)).isdisjoint(map(fold, features())):
        return rows
    return [_record(row) for row in (rows if is_many else [rows])]


def _names(row: Any) -> Sequence[str]:
    if isinstance(row, tuple):
        return getattr(row, "_fields", ())
    # A Series that is a column has the frame's index, which is numbers unless someone set it.
    if hasattr(row, "iloc") and row.ndim == 1 and row.index.inferred_type == "string":
        return list(row.index)
    return ()


def _record(row: Any) -> Any:
    if hasattr(row, "iloc"):
        return dict(zip(row.index, row.to_numpy(object, na_value=None).tolist(), strict=True))
    return row._asdict() if hasattr(row, "_asdict") else row
