"""The request headers that choose a reply: `Accept`, and the conditions on an `ETag`."""

import re

from gda_service.api.call import Call
from gda_service.api.http.replies import JSON, Reply
from gda_service.store.conditions import Conditions, etag
from gda_service.store.versions import Ref, Stamp

_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.[0-9]*)?|\.[0-9]+)")


def preferred(call: Call, *media_types: str) -> str | None:
    """The best of them that `Accept` names, and ranks above JSON or level with a wildcard."""
    accepted = (call.header(b"accept") or "").lower()
    if not (named := [media_type for media_type in media_types if media_type in accepted]):
        return None
    qualities = {
        item.partition(";")[0].strip(): float(found[1]) if (found := _QUALITY.search(item)) else 1
        for item in accepted.split(",")
    }
    best = max(named, key=lambda media_type: qualities.get(media_type, 0))
    quality = qualities.get(best, 0)
    if (of_json := qualities.get(JSON.decode())) is not None:
        return best if quality > of_json else None
    of_any = qualities.get("application/*", qualities.get("*/*", 0))
    return best if quality > 0 and quality >= of_any else None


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
