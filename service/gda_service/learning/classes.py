"""A version's classes: their order, and what follows when one comes or goes."""

from collections.abc import Collection, Iterable, Sequence

from gda_service.core.statistics import Statistics
from gda_service.core.types import Label, Note
from gda_service.errors import listing
from gda_service.schemas.fitting import ModelOptions
from gda_service.tables.labels import (
    check_letter_case,
    class_positions,
    every_class,
    find_classes,
    label_text,
    parse_label,
)


def class_order(present: Iterable[Label], listed: Sequence[object] | None) -> list[Label]:
    """Sorted by label, unless `classes` listed them."""
    classes = sorted(present)
    if listed is None:
        check_letter_case(classes)
        return classes
    kind = type(classes[0])
    unused = [parse_label(label_text(label), kind) for label in _unused(listed, classes)]
    # One that could never be a class, or is listed twice, is an error like any other.
    known = [*classes, *dict.fromkeys(label for label in unused if label is not None)]
    order = class_positions(listed, known, "classes")
    with_rows = [classes[k] for k in order if k < len(classes)]
    every_class(with_rows, classes, "classes")
    return with_rows


def _unused(listed: Sequence[object], classes: Sequence[Label]) -> list[object]:
    return [label for label, k in find_classes(listed, classes) if k is None]


def unused_classes_note(listed: Sequence[object] | None, classes: Sequence[Label]) -> list[Note]:
    if not (unused := _unused(listed or (), classes)):
        return []
    message = f'"classes" lists {listing(unused)}, which has no rows, and so is left out.'
    return [Note("unused_classes", message)]


def in_class_order(statistics: Statistics, listed: Sequence[object] | None) -> Statistics:
    return statistics.with_classes(class_order(statistics.classes, listed))


def new_classes_note(known: Sequence[Label], classes: Sequence[Label]) -> list[Note]:
    new = sorted(set(classes).difference(known))
    return [Note("new_classes", f"New in this version: class {listing(new)}.")] if new else []


def lost_classes_note(lost: Collection[Label]) -> list[Note]:
    message = f"No row of class {listing(sorted(lost))} is left, so this version does not have it."
    return [Note("lost_classes", message)] if lost else []


def options_for(options: ModelOptions, lost: Collection[Label]) -> ModelOptions:
    """Without any mention of the classes that are `lost`."""
    texts = set(map(label_text, lost))

    def rest[V](by_label: dict[str, V]) -> dict[str, V]:
        return {label: value for label, value in by_label.items() if label not in texts}

    priors, costs, listed = options.priors, options.costs, options.classes
    changes = {
        "priors": rest(priors) if isinstance(priors, dict) else priors,
        "classes": listed and [label for label in listed if label_text(label) not in texts],
        "threshold": options.threshold and rest(options.threshold),
        "costs": costs and {true: rest(row) for true, row in rest(costs).items()},
    }
    return options.model_copy(update=changes)
