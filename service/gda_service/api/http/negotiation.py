"""The request headers that choose a reply: `Accept`, and the conditions on an `ETag`."""

import re

from gda_service.api.call import Call
from gda_service.api.http.replies import JSON, Reply
from gda_service.store.conditions import Conditions, etag
from gda_service.store.versions import Ref, Stamp

_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.[0-9]*)?|\.[0-9]+)")


def prefers(call: Call, media_type: str) -> bool:
    """Whether `Accept` names it, and ranks it above JSON or level with a wildcard."""
    if media_type not in (accepted := (call.header(b"accept") or "").lower()):
        return False
    qualities = {
        item.partition(";")[0].strip(): float(found[1]) if (found := _QUALITY.search(item)) else 1
        for item in accepted.split(",")
    }
    quality = qualities.get(media_type, 0)
    if (of_json := qualities.get(JSON.decode())) is not None:
        return quality > of_json
    return quality > 0 and quality >= qualities.get("application/*", qualities.get("*/*", 0))


def listed_tags(call: Call) -> tuple[frozenset[str] | None, frozenset[str] | None]:
    """`If-Match`, which compares strongly, and `If-None-Match`, weakly (RFC 9110, section 13.1)."""
    return _tags(call.header(b"if-match"), ""), _tags(call.header(b"if-none-match"), "W/")


def unmodified(call: Call, ref: Ref, stamp: Stamp) -> Reply | None:
    """For a GET of that version: 304, if the caller has it already."""
    wanted, held = listed_tags(call)
    Conditions(if_match=wanted).check(ref, stamp)
    if held and held & {"*", etag(stamp.number)}:
        return tagged(Reply(status=304), stamp)
    return None


def tagged(reply: Reply, stamp: Stamp) -> Reply:
    # The tag misses a moved alias or a restored backup, so caches must not rely on it unasked.
    reply.raw_headers += (b"etag", etag(stamp.number).encode()), (b"cache-control", b"no-store")
    return reply


def _tags(header: str | None, ignored_prefix: str) -> frozenset[str] | None:
    if header is None:
        return None
    return frozenset(tag.strip().removeprefix(ignored_prefix) for tag in header.split(","))
