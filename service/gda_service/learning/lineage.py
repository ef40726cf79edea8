"""Which stored versions to add and subtract, to undo what some of them added.

A version is its parent, times any decay, plus its own rows. So those rows are undone by subtracting
the version and adding its parent back, each times the decay that has happened since.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gda_service.errors import ConflictError, InvalidError, listing


class Step(NamedTuple):
    """How a version came from its parent."""

    parent: int | None
    weight: float  # of all the rows that it holds
    decay: float
    removed: Sequence[int]  # versions
    drops_classes: bool


def terms_without(
    versions: Sequence[int], base: int, step_of: Callable[[int], Step | None]
) -> dict[int, float]:
    """A factor for each version, in the sum that is `base` without the rows of `versions`.

    Terms that cancel are left out, so the latest updates are undone with no subtraction at all.
    """
    waiting = set(versions)
    if len(waiting) < len(versions):
        raise InvalidError("duplicate_version", '"versions" lists one twice. List each once.')
    terms, factor = {base: 1.0}, 1.0
    number: int | None = base
    while waiting:
        if number is None or number < max(waiting):
            raise ConflictError(
                "version_not_in_history",
                f"Version {max(waiting)} is not among the parents of version {base}. If its rows "
                "came in through a merge, they cannot be traced: send the rows instead.",
            )
        step = _required(step_of, number)
        # An imported version's record is of another server's numbers.
        if step.parent and (again := waiting.intersection(step.removed)):
            raise ConflictError(
                "already_removed",
                f"Version {number} took out the rows of version {listing(sorted(again))} already. "
                'Leave that out of "versions".',
            )
        if step.parent and step.drops_classes:
            raise ConflictError(
                "classes_dropped",
                f"Version {number} dropped a class, which may have had some of those rows. Send "
                "the others instead.",
            )
        if number in waiting:
            waiting.remove(number)
            terms[number] = terms.get(number, 0) - factor
            if step.parent:
                if step.weight <= step.decay * _required(step_of, step.parent).weight:
                    raise ConflictError(
                        "version_added_nothing",
                        f"Version {number} added no rows. To undo it, give version {step.parent} "
                        'as the "base" of the next write.',
                    )
                terms[step.parent] = factor * step.decay
        number, factor = step.parent, factor * step.decay
    return {number: factor for number, factor in terms.items() if factor}


def _required(step_of: Callable[[int], Step | None], number: int) -> Step:
    if (step := step_of(number)) is None:
        raise ConflictError(
            "history_deleted",
            f"Version {number} has been deleted. To take a version out needs its parent, and every "
            "version since. Send its rows instead.",
        )
    return step
