"""Models that keep learning: updates, removals, and merges and refits of their statistics."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import Place, is_small, place_for
from gda_service.api.http.guards import Access
from gda_service.api.http.replies import Reply
from gda_service.api.publishing import Write, writes
from gda_service.budget import Budget
from gda_service.core.basis import Basis
from gda_service.core.statistics import ScatterLevel, Statistics
from gda_service.core.types import Note
from gda_service.errors import ConflictError, InvalidError, listing
from gda_service.learning.accumulate import Totals
from gda_service.learning.lineage import Step, terms_without
from gda_service.learning.merge import FEWER_SOURCES, OPERATIONS_PER_BYTE, Part, part_of_document
from gda_service.learning.merge import merge as merge_parts
from gda_service.learning.remove import remove_rows, remove_versions
from gda_service.learning.trained import Trained
from gda_service.learning.tuning import Tuning
from gda_service.learning.update import add_totals, read_addition
from gda_service.prediction.predictor import Predictor
from gda_service.schemas.fitting import (
    ChangeOptions,
    PatchRequest,
    RefitOptions,
    RemoveOptions,
    RemoveRequest,
    UpdateOptions,
    UpdateRequest,
)
from gda_service.schemas.merging import MergeOptions, MergeRequest
from gda_service.schemas.summary import (
    Description,
    Summary,
)
from gda_service.store.publisher import Inputs
from gda_service.store.versions import Ref, Version
from gda_service.tables.files import Format
from gda_service.tables.payload import Payload

routes = Routes()

# The stored blobs, and their arrays with both triangles.
_LOADED_BYTES_PER_BYTE = 3

type _Merge = tuple[list[Ref | Part], MergeOptions]


@routes.add(
    "POST",
    "/models/{name}/update",
    Section.LEARN,
    "Add rows",
    access=Access.WRITE,
    options=UpdateOptions,
    body=UpdateRequest,
    example={"rows": [[8, 13], [12, 10]], "labels": ["oak", "maple"]},
    reply=Summary,
    hot=True,
)
@writes(files=True)
async def update(write: Write) -> Reply:
    """Store the model of all the rows so far and these, exactly as one fit would give it.

    The cost does not depend on the rows already seen. New classes and levels are welcome; if the
    model has explicit `priors` or `classes`, restate them.
    """
    base, version = await _base_version(write, UpdateOptions)
    totals, options = await _read_rows(write, version, UpdateOptions)
    build = partial(_updated, base, totals, options, version.predictor)
    return await write.publish(build, options.retention, totals.n_rows)


def _updated(
    base: Ref,
    totals: Totals,
    options: UpdateOptions,
    predictor: Predictor,
    inputs: Inputs,
    budget: Budget,
) -> Trained:
    return add_totals(*inputs.load(base, budget), totals, options, predictor, budget)


@routes.add(
    "POST",
    "/models/{name}/remove",
    Section.LEARN,
    "Take rows out",
    access=Access.WRITE,
    options=RemoveOptions,
    body=RemoveRequest,
    example={"rows": [[8, 13]], "labels": ["oak"]},
    reply=Summary,
)
@writes(files=True)
async def remove(write: Write) -> Reply:
    """Store the model of all the rows but these, or but those that the listed `versions` added.

    Rows that the model cannot have held are refused. Earlier versions still reflect the rows.
    """
    payload = write.payload
    base, version = await _base_version(write, RemoveOptions)
    if options := await write.call.run(_versions_to_remove, payload, place=_place_to_peek(payload)):
        return await write.publish(partial(_without_versions, base, options), options.retention)
    totals, options = await _read_rows(write, version, RemoveOptions)
    build = partial(_without_rows, base, totals, options)
    return await write.publish(build, options.retention, totals.n_rows)


def _versions_to_remove(payload: Payload, _: Budget) -> RemoveOptions | None:
    """The options, if they list any."""
    options = payload.options(RemoveOptions)
    has_rows = payload.format is not Format.JSON or payload.fields().get("rows") is not None
    if has_rows == bool(options.versions):
        raise InvalidError(
            "rows_or_versions", 'Send either labelled "rows" to take out, or a list of "versions".'
        )
    return None if has_rows else options


def _without_rows(
    base: Ref, totals: Totals, options: RemoveOptions, inputs: Inputs, budget: Budget
) -> Trained:
    return remove_rows(*inputs.load(base, budget), totals, options, budget)


def _without_versions(base: Ref, options: RemoveOptions, inputs: Inputs, budget: Budget) -> Trained:
    def step_of(number: int) -> Step | None:
        budget.checkpoint()
        return inputs.step(number)

    def load(number: int) -> Statistics:
        return inputs.load(Ref(inputs.name, number), budget)[1]

    about, statistics = inputs.load(base, budget)
    assert inputs.parent and options.versions
    terms = terms_without(options.versions, inputs.parent, step_of)
    return remove_versions(about, statistics, terms, load, options, budget)


async def _base_version(write: Write, schema: type[ChangeOptions]) -> tuple[Ref, Version]:
    """The version that the rows are for decides how they are read."""
    given = await write.call.run(
        _read_base, write.payload, schema, place=_place_to_peek(write.payload)
    )
    version = await write.call.version(str(base := _base_of(write.name, given)))
    write.call.budget.reserve(version.predictor.nbytes)
    return base, version


def _place_to_peek(payload: Payload) -> Place:
    return place_for(payload, is_brief=is_small(payload) or payload.format is not Format.JSON)


def _base_of(name: str, base: object) -> Ref:
    return Ref.parse(name if base is None else f"{name}@{base}")


def _read_base(payload: Payload, schema: type[ChangeOptions], _: Budget) -> object:
    return payload.option(schema, "base")


async def _read_rows[S: ChangeOptions](
    write: Write, version: Version, schema: type[S]
) -> tuple[Totals, S]:
    form = version.predictor.description, version.required_level(), version.predictor.basis
    place = place_for(write.payload, is_brief=_is_tiny(write.payload, version))
    return await write.call.run(_summed, write.payload, schema, *form, place=place)


def _summed[S: ChangeOptions](
    payload: Payload,
    schema: type[S],
    base: Description,
    level: ScatterLevel,
    basis: Basis | None,
    budget: Budget,
) -> tuple[Totals, S]:
    options = payload.options(schema)
    totals = read_addition(payload.dataset(options), options, base, level, basis, budget)
    # A list of weights may be very long, and would be copied back from a helper process.
    return totals, options.model_copy(update={"weights": options.weights and []})


def _is_tiny(payload: Payload, version: Version) -> bool:
    """Whether summing its rows is sure to take less time than handing them to a thread."""
    is_narrow = len(version.predictor.model.features) <= 32 and not version.predictor.blend
    return is_small(payload) and payload.size < 1024 and is_narrow


@routes.add(
    "POST",
    "/models/{name}/merge",
    Section.LEARN,
    "Merge, copy, import or refit",
    access=Access.WRITE,
    options=MergeOptions,
    body=MergeRequest,
    example={"sources": ["leaves"], "variant": "lda", "replace": True},
    examples={"name": "linear-leaves"},
    reply=Summary,
    statuses=(200, 201),
)
@writes()
async def merge(write: Write) -> Reply:
    """Store the model of all the sources' rows together, exactly as one fit would give it.

    With one source this copies a model, imports a document, or refits under other options without
    the rows.
    """
    return await _publish_merge(write, _read_sources)


@routes.add(
    "PATCH",
    "/models/{ref}",
    Section.LEARN,
    "Change the options or the decision rule",
    access=Access.WRITE,
    options=PatchRequest,
    body=PatchRequest,
    example={"threshold": {"maple": 0.3}},
    reply=Summary,
)
@writes()
async def patch(write: Write) -> Reply:
    """Store a new version of the same rows under other options. No rows are needed.

    It starts from the newest version, or from `base`.
    """
    return await _publish_merge(write, partial(_read_changes, write.name))


def _read_changes(name: str, payload: Payload, _: Budget) -> _Merge:
    request = payload.options(PatchRequest)
    if request.model_fields_set <= {"keep_versions"}:
        raise InvalidError(
            "nothing_to_change",
            'Give an option to change, such as "threshold" or "priors". A null one counts as not '
            'given: to remove a decision rule, send "threshold": {}.',
        )
    return [_base_of(name, request.base)], _merge_options(request)


async def _publish_merge(write: Write, read: Callable[[Payload, Budget], _Merge]) -> Reply:
    call = write.call
    sources, options = await call.run(read, write.payload, place=place_for(write.payload))
    refs = [source for source in sources if isinstance(source, Ref)]
    stored = await call.read(lambda reader: {ref: reader.size(ref) for ref in dict.fromkeys(refs)})
    sizes = [stored[each] if isinstance(each, Ref) else each.statistics.nbytes for each in sources]
    call.budget.spend(0, FEWER_SOURCES, later=OPERATIONS_PER_BYTE * sum(sizes[1:]))
    call.budget.reserve(_LOADED_BYTES_PER_BYTE * max(sizes))
    return await write.publish(partial(_merged, sources, options), options.retention)


def _read_sources(payload: Payload, budget: Budget) -> _Merge:
    request = payload.options(MergeRequest)
    sources = [
        Ref.parse(source)
        if isinstance(source, str)
        else part_of_document(source, at, budget.limits)
        for at, source in enumerate(request.sources)
    ]
    return sources, _merge_options(request)


def _merge_options(request: RefitOptions) -> MergeOptions:
    if request.variant == "auto":
        raise InvalidError(
            "auto_needs_rows",
            '"auto" cross-validates on rows, and a model keeps only statistics. Name a variant.',
        )
    stated = request.model_fields_set & MergeOptions.model_fields.keys()
    return MergeOptions.model_validate(request.model_dump(include=stated))


def _merged(
    sources: list[Ref | Part], options: MergeOptions, inputs: Inputs, budget: Budget
) -> Trained:
    names = Counter(source.name for source in sources if isinstance(source, Ref))
    if not (options.replace or inputs.name in names) and inputs.name_is_taken():
        raise ConflictError(
            "destination_exists",
            f'{inputs.name} exists and is not among "sources", so what it has learnt would be '
            'left out. Add it to them, or set "replace" to true.',
        )
    notes = []
    if repeated := [name for name, count in names.items() if count > 1]:
        message = f"{listing(repeated)} is a source more than once: shared rows count twice."
        notes.append(Note("overlapping_sources", message))
    parts = (_loaded(each, inputs, budget) if isinstance(each, Ref) else each for each in sources)
    return merge_parts(parts, options, notes, budget)


def _loaded(ref: Ref, inputs: Inputs, budget: Budget) -> Part:
    about, statistics = inputs.load(ref, budget)
    assert about.options is not None
    earlier = about if ref.name == inputs.name else None
    return Part(statistics, about.options, Tuning.of(about), earlier)
