"""Who may call: keys, and the rules that keep other sites' pages out."""

import hashlib
import hmac
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import urlsplit

from pydantic import SecretStr

from gda_service.errors import ForbiddenError, UnauthenticatedError, quote
from gda_service.settings import Settings, is_loopback

_HOW = 'as "Authorization: Bearer KEY". In Swagger UI, use Authorize.'
_NO_KEY = "key_required", f"This needs a key. Send it {_HOW}"
_WRONG_KEY = "invalid_key", f"That key was not accepted. Check it, and send it {_HOW}"


class Access(Enum):
    OPEN = auto()
    READ = auto()
    WRITE = auto()


class Guards:
    def __init__(self, settings: Settings) -> None:
        self._needs_key = settings.needs_key
        self._write_key = _digest_of(settings.api_key)
        self._read_key = _digest_of(settings.read_api_key)
        self._allowed_hosts = frozenset(
            _host_name(host.encode()) for host in settings.allowed_hosts
        )
        # A keyless server relies on being on loopback, so it must refuse DNS rebinding.
        self._checks_host = not settings.needs_key and is_loopback(settings.host)

    def check(self, headers: Mapping[bytes, bytes], access: Access) -> None:
        if self._checks_host and (host := headers.get(b"host")) and not _is_local(host):
            self._check_host(host)
        if b"origin" in headers or b"sec-fetch-site" in headers:
            self._check_site(headers, access)
        if self._needs_key and access is not Access.OPEN:
            self._check_key(headers.get(b"authorization", b""), access)

    def _check_host(self, host: bytes) -> None:
        if _host_name(host) not in self._allowed_hosts:
            raise ForbiddenError(
                "foreign_host",
                f"With no key set, this server answers only as localhost, not as "
                f"{quote(_host_name(host))}. Set GDA_API_KEY, or add it to GDA_ALLOWED_HOSTS.",
            )

    def _check_site(self, headers: Mapping[bytes, bytes], access: Access) -> None:
        origin = headers.get(b"origin")
        if site := headers.get(b"sec-fetch-site"):
            followed_link = origin is None and headers.get(b"sec-fetch-dest") == b"document"
            ours = site in (b"same-origin", b"none") or (followed_link and access is Access.OPEN)
        else:
            # Browsers send Sec-Fetch-Site only to HTTPS and localhost. A page cannot forge either
            # host header: one is the browser's, and the other needs a preflight, which fails here.
            authority = (origin or b"").partition(b"://")[2].lower()
            hosts = headers.get(b"host", b"").lower(), headers.get(b"x-forwarded-host", b"").lower()
            ours = bool(authority) and (
                authority in hosts or _host_name(authority) in self._allowed_hosts
            )
        if not ours:
            raise ForbiddenError(
                "cross_site",
                "Requests from other sites' pages are refused. Call this service from your own "
                "server. Behind a proxy, have it pass Host or X-Forwarded-Host on.",
            )

    def _check_key(self, authorization: bytes, access: Access) -> None:
        scheme, _, key = authorization.partition(b" ")
        given = hashlib.sha256(key.strip()).digest()
        # Digests have one length, and both are always compared, to prevent timing attacks.
        writes = hmac.compare_digest(given, self._write_key)
        reads = hmac.compare_digest(given, self._read_key)
        if scheme.lower() != b"bearer" or not (writes or reads):
            raise UnauthenticatedError(*(_WRONG_KEY if authorization else _NO_KEY))
        if access is Access.WRITE and not writes:
            raise ForbiddenError(
                "read_only_key", "This key cannot store or delete. Use the one in GDA_API_KEY."
            )


def _digest_of(key: SecretStr | None) -> bytes:
    return hashlib.sha256(key.get_secret_value().strip().encode()).digest() if key else bytes(32)


@lru_cache(maxsize=64)
def _is_local(host: bytes) -> bool:
    return is_loopback(_host_name(host))


def _host_name(authority: bytes) -> str:
    text = authority.decode("latin-1")
    try:
        return (urlsplit(f"//{text}").hostname if "@" not in text else None) or text
    except ValueError:
        return text
