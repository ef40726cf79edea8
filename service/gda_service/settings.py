"""Every setting and limit. Each is also an environment variable: `GDA_` and its name."""

import ipaddress
import re
import sys
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gda_service.errors import LimitError, SetupError

MIB = 1 << 20
MEMORY = "memory"
_PORT = 8000
_Size = Annotated[ByteSize, Field(gt=0)]
_Count = Annotated[int, Field(gt=0)]


class _FromEnvironment(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GDA_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )


class Limits(_FromEnvironment):
    """What one request may ask for."""

    max_json_bytes: _Size = ByteSize(128 * MIB)
    max_file_bytes: _Size = ByteSize(10 * 1024 * MIB)
    max_request_cells: _Count = 30_000_000
    max_reply_cells: _Count = 30_000_000
    max_full_features: _Count = 4096
    max_features: _Count = 100_000
    max_classes: _Count = 10_000
    max_model_bytes: _Size = ByteSize(512 * MIB)
    max_operations: _Count = 10**12

    def check(self, name: str, amount: float, what: str, remedy: str) -> None:
        """Refuse an `amount` of `what` that is over the limit called `name`."""
        limit = getattr(self, name)
        if amount > limit:
            raise LimitError(
                name.replace("max_", "too_many_"),
                f"Too many {what}: {amount:,.0f} is over the limit of {limit:,} "
                f"(GDA_{name.upper()}). {remedy}",
            )

    @classmethod
    def of_models(cls) -> Self:
        """For fitting in a program's own process: any work, but a model that a server will take."""
        return cls(max_operations=sys.maxsize)

    @classmethod
    def unbounded(cls) -> Limits:
        """For scoring in a program's own process."""
        largest: dict[str, Any] = dict.fromkeys(cls.model_fields, sys.maxsize)
        return cls.model_construct(**largest)


def _split_commas(value: object) -> object:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


def _unless_service_link(value: object) -> object:
    """Kubernetes gives every pod `GDA_PORT=tcp://ADDRESS:PORT` if a Service is named `gda`."""
    return _PORT if re.match("(tcp|udp|sctp)://", str(value)) else value


class Settings(_FromEnvironment):
    """How the service runs."""

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), BeforeValidator(_unless_service_link)] = _PORT
    workers: _Count = 1
    database: str = Field("gda.db", repr=False)
    api_key: SecretStr | None = None
    read_api_key: SecretStr | None = None
    no_auth: bool = False
    allowed_hosts: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)] = ()
    access_log: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    blas_threads: _Count = 1
    helper_processes: _Count = 2
    cache_bytes: _Size = ByteSize(2048 * MIB)
    max_inflight_bytes: _Size = ByteSize(1024 * MIB)
    max_queued_jobs: _Count = 1000
    max_header_bytes: _Size = ByteSize(128 << 10)
    upload_timeout: Annotated[float, Field(gt=0)] = 30
    # Longer than common load balancers keep an idle connection, so that they close it first.
    keep_alive_timeout: _Count = 620
    shutdown_timeout: _Count = 30
    limits: Limits = Field(default_factory=Limits)

    @classmethod
    def load(cls, **flags: object) -> Self:
        """Read the environment, under any flags that were given."""
        given = {name: value for name, value in flags.items() if value is not None}
        try:
            return cls(**given)  # type: ignore[arg-type]
        except ValidationError as error:
            faults = (f"GDA_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            raise SetupError("invalid_setting", " ".join(faults)) from None

    @property
    def needs_key(self) -> bool:
        return self.api_key is not None or self.read_api_key is not None

    def check_safe(self) -> None:
        """Refuse to serve in a way that would expose or lose models by accident."""
        if not is_loopback(self.host) and self.api_key is None and not self.no_auth:
            raise SetupError(
                "key_required",
                f"Listening on {self.host} would let anyone who can reach it change your models. "
                "Set GDA_API_KEY, or pass --no-auth if something else guards the port.",
            )
        if self.api_key is not None and self.api_key == self.read_api_key:
            raise SetupError(
                "same_keys",
                "GDA_READ_API_KEY equals GDA_API_KEY, so readers could write. Change one.",
            )
        if self.database == MEMORY and self.workers > 1:
            raise SetupError(
                "memory_not_shared",
                "Workers cannot share the memory database: each would have its own models. "
                "Give --database a file, or use one worker.",
            )


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
