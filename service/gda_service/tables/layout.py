"""Decide which columns are features, labels, weights and identifiers."""

from collections.abc import Sequence

from gda_service.core.encoding import Encoding
from gda_service.core.types import Label
from gda_service.errors import InvalidError, counted, listing, quote
from gda_service.schemas.rows import ColumnOptions
from gda_service.tables.labels import label_text
from gda_service.tables.names import (
    default_names,
    feature_names,
    is_index_name,
    require_columns,
    with_blanks_named,
)
from gda_service.tables.table import Layout, Source

_ROLES = ("target", "weights", "id", "groups")
_ABOUT_COLUMNS = frozenset({*_ROLES, "features", "ignore"})


def plan(
    source: Source, options: ColumnOptions, encoding: Encoding | None, classes: Sequence[Label] = ()
) -> Layout:
    """Lay out a source for a new model, or for one that has `encoding`.

    Every column of the model is among the features, whatever it holds.
    """
    try:
        return _plan(source, options, encoding, classes)
    except InvalidError as error:
        raise InvalidError(error.code, error.detail + source.hint, error.causes) from None


def _plan(
    source: Source, options: ColumnOptions, encoding: Encoding | None, classes: Sequence[Label]
) -> Layout:
    if encoding and source.columns is None and _ABOUT_COLUMNS.isdisjoint(options.model_fields_set):
        return Layout(_in_order(source.width, encoding), range(source.width))
    given = options.__dict__
    names = {role: given[role] for role in _ROLES if isinstance(given.get(role), str)}
    unnamed = source.columns is None and options.features is None
    columns, selection = _columns(source, options)
    roles = {role: _find([name], source, columns, role)[0] for role, name in names.items()}
    excluded = set(roles.values())
    if options.ignore:
        excluded.update(_find(options.ignore, source, columns, "ignore"))
    if selection is None:
        # An index that has no name is not among a frame's columns, so nothing is said of it.
        excluded.update(j for j in source.index_columns() if is_index_name(columns[j]))
        selection = range(source.width)
    elif clash := excluded.intersection(selection):
        raise InvalidError(
            "column_has_two_roles",
            f'{listing(columns[j] for j in sorted(clash))} is in "features", and is also named by '
            f"{listing([*names, 'ignore'][: len(names) + bool(options.ignore)])}. Name it once.",
        )
    if "target" in roles and roles.get("weights") == roles["target"]:
        raise InvalidError(
            "column_has_two_roles", f"{quote(names['target'])} cannot be both target and weights."
        )
    positions: Sequence[int] = [j for j in selection if j not in excluded]

    if encoding is None:
        if not positions:
            raise InvalidError(
                "no_features", "The rows have no feature. Send at least one column to learn from."
            )
        features = feature_names([columns[j] for j in positions])
    elif unnamed:
        features = _in_order(len(positions), encoding)
    else:
        features = encoding.names
        found = require_columns(features, [columns[j] for j in positions], "the rows", ("rows",))
        positions = [positions[j] for j in found]
    listed = [label_text(label) for label in given.get("classes") or ()]
    takes_all = encoding is None and options.features is None
    target, weights, identifier, groups = map(roles.get, _ROLES)
    return Layout(
        features,
        positions,
        target,
        weights,
        identifier,
        groups,
        classes,
        listed,
        takes_all=takes_all,
    )


def _columns(source: Source, options: ColumnOptions) -> tuple[Sequence[str], Sequence[int] | None]:
    """The names of all the columns, and the positions of those that `features` selects."""
    if source.columns is not None:
        columns = with_blanks_named(source.columns)
        if options.features is None:
            return columns, None
        return columns, _find(options.features, source, columns, "features")
    if options.features is None:
        return default_names(source.width), None
    if len(options.features) != source.width:
        raise InvalidError(
            "wrong_width",
            f'"features" has {counted(len(options.features), "name")}, but each row has '
            f"{counted(source.width, 'value')}. Name every column, and send each row as a list.",
        )
    return options.features, None


def _find(wanted: Sequence[str], source: Source, columns: Sequence[str], option: str) -> list[int]:
    """An empty name means the first column that has none."""
    if source.columns and "" in wanted and "" in source.columns:
        wanted = [name or columns[source.columns.index("")] for name in wanted]
    return require_columns(wanted, columns, f'the rows, which "{option}" names', (option,))


def _in_order(width: int, encoding: Encoding) -> tuple[str, ...]:
    """The names of a plain list's values. A vector is one value, or else all its numbers."""
    names = encoding.names
    if width == len(names):
        return names
    if width == len(encoding.cell_names):
        return encoding.cell_names
    raise InvalidError(
        "wrong_width",
        f"Each row has {counted(width, 'value')}, but the model has "
        f"{counted(len(names), 'feature')}: {listing(names)}. Send them in that order, "
        'or name your columns in "features".',
    )
