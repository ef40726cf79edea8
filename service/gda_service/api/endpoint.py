"""How a route is declared: one handler, and all that its documentation needs."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from gda_service.api.call import Call
from gda_service.api.http.guards import Access
from gda_service.api.http.problems import problem
from gda_service.api.http.replies import Reply
from gda_service.errors import GdaError
from gda_service.schemas.base import NoOptions

type Handler = Callable[[Call], Awaitable[Reply]]


class Section(StrEnum):
    """Swagger UI shows these in this order, in which their examples also succeed."""

    FIT = "Fit"
    SCORE = "Score"
    EXPLAIN = "Explain and evaluate"
    INSPECT = "Inspect"
    LEARN = "Keep learning"
    PROTOCOL = "Open Inference Protocol"
    SERVICE = "Service"
    DELETE = "Delete"


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Handler
    section: Section | None = None  # None keeps it out of the published schema
    summary: str = ""
    access: Access = Access.READ
    options: type[BaseModel] = NoOptions  # what the query may hold
    body: type[BaseModel] | None = None
    file_body: bool = False  # whether the body is an exported model
    example: Mapping[str, Any] | None = None  # of the body
    examples: Mapping[str, object] = field(default_factory=dict)  # of path and required options
    reply: type[BaseModel] | None = None
    other_replies: tuple[str, ...] = ()  # media types besides JSON
    statuses: tuple[int, ...] = (200,)
    hot: bool = False  # reached without FastAPI's middleware and router
    on_error: Callable[[GdaError], Reply] = problem


class Routes(list[Endpoint]):
    def add(self, method: str, path: str, *shown: Any, **more: Any) -> Callable[[Handler], Handler]:
        """Declare the decorated handler; the arguments are those of `Endpoint`."""

        def declare(handler: Handler) -> Handler:
            self.append(Endpoint(method, path, handler, *shown, **more))
            return handler

        return declare
