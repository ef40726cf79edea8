"""The error replies in the OpenAPI document, each with an example of its own."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel

from gda_service.api.http.problems import PROBLEM_JSON, TITLES
from gda_service.schemas.kserve import InferenceError
from gda_service.schemas.service import Problem

# What each status means, and the code and a short form of the detail of one such error.
_FAILURES = {
    400: ("The request cannot be read.", "invalid_json", "The body is not valid JSON."),
    401: ("A key is needed.", "invalid_key", "That key was not accepted."),
    403: (
        "Not allowed with this key, or from this site or host.",
        "read_only_key",
        "This key cannot store or delete.",
    ),
    404: ("No such model, version or alias.", "model_not_found", 'There is no model "leafs".'),
    408: ("The body stopped arriving.", "upload_stalled", "The upload stalled."),
    409: (
        "What is stored rules this out.",
        "version_in_use",
        'The alias "production" points at leaves@1.',
    ),
    412: (
        "If-Match or If-None-Match does not hold.",
        "precondition_failed",
        "leaves is at version 2, which If-Match does not name.",
    ),
    413: ("Over a limit.", "too_many_classes", "There are too many classes."),
    415: (
        "A media type or encoding that is not read.",
        "unsupported_media_type",
        '"application/pdf" is not read.',
    ),
    422: (
        "Invalid options or data.",
        "invalid_option",
        'varient: unknown field. Did you mean "variant"?',
    ),
    431: ("The URL or headers are too long.", "headers_too_large", "The headers are too long."),
    503: (
        "Overloaded, or the store is unavailable. See Retry-After.",
        "database_unavailable",
        "The database did not answer.",
    ),
}


def error_responses(reference: Callable[[type[BaseModel]], object]) -> Iterator[tuple[str, Any]]:
    for status, (meaning, code, detail) in _FAILURES.items():
        problem = {
            "status": status,
            "title": TITLES[status],
            "code": code,
            "detail": detail,
            "errors": [],
        }
        forms: list[tuple[type[BaseModel], str, object]] = [
            (Problem, PROBLEM_JSON.decode(), problem)
        ]
        # The connection refuses long headers before any route is known.
        forms += [(InferenceError, "application/json", {"error": detail})] * (status != 431)
        for schema, media_type, example in forms:
            content = {media_type: {"schema": reference(schema), "example": example}}
            yield f"{schema.__name__}{status}", {"description": meaning, "content": content}
