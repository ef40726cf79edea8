"""Decide which columns are features, labels, weights and identifiers."""

from collections.abc import Sequence

from gda_service.core.types import Label
from gda_service.errors import InvalidError, counted, listing, quote
from gda_service.schemas.rows import ColumnOptions
from gda_service.tables.labels import label_text
from gda_service.tables.names import default_names, feature_names, require_columns
from gda_service.tables.table import Layout, Source

_ROLES = ("target", "weights", "id", "groups")
_ABOUT_COLUMNS = frozenset({*_ROLES, "features", "ignore"})


def plan(
    source: Source,
    options: ColumnOptions,
    model_features: tuple[str, ...] | None,
    classes: Sequence[Label] = (),
) -> Layout:
    """Lay out a source for a new model, or for one that has `model_features`."""
    try:
        return _plan(source, options, model_features, classes)
    except InvalidError as error:
        raise InvalidError(error.code, error.detail + source.hint, error.causes) from None


def _plan(
    source: Source,
    options: ColumnOptions,
    model_features: tuple[str, ...] | None,
    classes: Sequence[Label],
) -> Layout:
    if (
        model_features
        and source.columns is None
        and _ABOUT_COLUMNS.isdisjoint(options.model_fields_set)
    ):
        return Layout(model_features, _in_order(range(source.width), model_features))
    given = options.__dict__
    names = {role: given[role] for role in _ROLES if isinstance(given.get(role), str)}
    unnamed = source.columns is None and options.features is None
    columns, selection = _columns(source, options)
    roles = {
        role: require_columns([name], columns, f'the rows, which "{role}" names', (role,))[0]
        for role, name in names.items()
    }
    excluded = set(roles.values())
    if options.ignore:
        where = 'the rows, which "ignore" names'
        excluded.update(require_columns(options.ignore, columns, where, ("ignore",)))
    if selection is None:
        if model_features is None:
            excluded.update(source.index_columns())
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

    if model_features is None:
        if not positions:
            raise InvalidError(
                "no_features", "The rows have no feature. Send at least one column of numbers."
            )
        features = feature_names([columns[j] for j in positions])
    elif unnamed:
        features, positions = model_features, _in_order(positions, model_features)
    else:
        found = require_columns(
            model_features, [columns[j] for j in positions], "the rows", ("rows",)
        )
        features, positions = model_features, [positions[j] for j in found]
    listed = [label_text(label) for label in given.get("classes") or ()]
    takes_all = model_features is None and options.features is None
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
        if options.features is None:
            return source.columns, None
        where = 'the rows, which "features" names'
        return source.columns, require_columns(
            options.features, source.columns, where, ("features",)
        )
    if options.features is None:
        return default_names(source.width), None
    if len(options.features) != source.width:
        raise InvalidError(
            "wrong_width",
            f'"features" has {counted(len(options.features), "name")}, but each row has '
            f"{counted(source.width, 'value')}. Name every column, and send each row as a list.",
        )
    return options.features, None


def _in_order(positions: Sequence[int], features: tuple[str, ...]) -> Sequence[int]:
    if len(positions) != len(features):
        raise InvalidError(
            "wrong_width",
            f"Each row has {counted(len(positions), 'value')}, but the model has "
            f"{counted(len(features), 'feature')}: {listing(features)}. Send them in that order, "
            'or name your columns in "features".',
        )
    return positions
