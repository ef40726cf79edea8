"""The one place where errors become HTTP statuses and problem documents."""

import orjson

from gda_service import errors
from gda_service.api.http.replies import Reply

PROBLEM_JSON = b"application/problem+json"
STATUSES: dict[type[errors.GdaError], int] = {
    errors.UnreadableError: 400,
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.MethodError: 405,
    errors.StalledError: 408,
    errors.ConflictError: 409,
    errors.PreconditionError: 412,
    errors.LimitError: 413,
    errors.MediaTypeError: 415,
    errors.InvalidError: 422,
    errors.HeadTooLargeError: 431,
    errors.UnavailableError: 503,
}
# Spelt as in RFC 9110; Python's own phrases differ between its releases.
TITLES = {
    400: "Bad Request",
    401: "Unauthorized",
    403: "Forbidden",
    404: "Not Found",
    405: "Method Not Allowed",
    408: "Request Timeout",
    409: "Conflict",
    412: "Precondition Failed",
    413: "Content Too Large",
    415: "Unsupported Media Type",
    422: "Unprocessable Content",
    431: "Request Header Fields Too Large",
    500: "Internal Server Error",
    503: "Service Unavailable",
}
HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    408: [(b"connection", b"close")],
    431: [(b"connection", b"close")],
    503: [(b"retry-after", b"1")],
}


def status_of(error: errors.GdaError) -> int:
    return next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)


def problem(error: errors.GdaError) -> Reply:
    status = status_of(error)
    document = {
        "status": status,
        "title": TITLES[status],
        "code": error.code,
        "detail": error.detail,
        "errors": [cause._asdict() for cause in error.causes],
    }
    return Reply(orjson.dumps(document), status, PROBLEM_JSON, HEADERS.get(status, ()))
