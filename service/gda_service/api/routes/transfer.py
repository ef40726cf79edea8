"""Move a version between servers, or out of one, as a file."""

from gda_service.api.call import Call
from gda_service.api.endpoint import Routes, Section
from gda_service.api.execution.placement import place_for
from gda_service.api.http.guards import Access
from gda_service.api.http.negotiation import tagged, unmodified
from gda_service.api.http.replies import Reply
from gda_service.api.publishing import Write, writes
from gda_service.budget import Budget
from gda_service.learning.trained import Trained
from gda_service.schemas.base import NoOptions
from gda_service.schemas.fitting import WriteOptions
from gda_service.schemas.summary import Summary
from gda_service.store.catalogue import Catalogue
from gda_service.store.model_file import file_pieces, read_model
from gda_service.store.versions import Ref
from gda_service.tables.files import File, Format

routes = Routes()

# The stored blobs, their arrays with both triangles, and the file.
_WORKING_BYTES = 5


@routes.add(
    "GET",
    "/models/{ref}/export",
    Section.LEARN,
    "Export a version",
    other_replies=(Format.MODEL.value,),
    statuses=(200, 304),
)
async def export_model(call: Call) -> Reply:
    """The whole version as one file of plain data, with no rows and no code in it.

    Another server's `import` takes it, and so does `gda_service.load` in Python.
    """
    call.options(NoOptions)
    ref = Ref.parse(call.path["ref"])
    stamp, size = await call.read(lambda reader: (reader.require(ref), reader.size(ref)))
    if reply := unmodified(call, ref, stamp):
        return reply
    call.budget.reserve(_WORKING_BYTES * size)
    return await call.run(_exported, call.services.catalogue, ref)


def _exported(catalogue: Catalogue, ref: Ref, _: Budget) -> Reply:
    stamp, stored = catalogue.read(lambda r: (found := r.require(ref), r.whole(ref.name, found)))
    # A name has no character that would need escaping.
    disposition = f'attachment; filename="{ref.name}-{stamp.number}.gda"'.encode()
    headers = [(b"content-disposition", disposition)]
    return tagged(Reply(file_pieces(stored), 200, Format.MODEL.value.encode(), headers), stamp)


@routes.add(
    "PUT",
    "/models/{name}/import",
    Section.LEARN,
    "Import a version",
    access=Access.WRITE,
    options=WriteOptions,
    file_body=True,
    examples={"name": "imported-leaves"},
    reply=Summary,
    statuses=(200, 201),
)
@writes(as_format=Format.MODEL)
async def import_model(write: Write) -> Reply:
    """Store a file from `export` as this name's newest version.

    It answers as the exported version did, and can be updated and merged if that one could.
    """
    options = write.call.options(WriteOptions)
    trained = await write.call.run(_imported, write.payload, place=place_for(write.payload))
    return await write.publish_built(trained, options.retention)


def _imported(file: File, budget: Budget) -> Trained:
    with file.open() as stream:
        return read_model(stream, budget)
