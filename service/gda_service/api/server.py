"""Run the application under uvicorn."""

import logging
import os
import signal
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from gda_service.api.counters import SharedCounters
from gda_service.api.execution.process_setup import tune_memory, when_parent_exits
from gda_service.logs import logging_config
from gda_service.settings import Settings

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def serve(settings: Settings) -> None:
    """Worker and helper processes read their settings from the environment, so set that first."""
    settings.check_safe()
    for name in ("host", "database", "no_auth", "access_log"):
        os.environ[f"GDA_{name.upper()}"] = str(getattr(settings, name))
    # BLAS reads these once, when NumPy is imported: hence the late imports below.
    for variable in _BLAS_VARIABLES:
        if "blas_threads" in settings.model_fields_set or variable not in os.environ:
            os.environ[variable] = str(settings.blas_threads)
    if settings.workers == 1:
        uvicorn.run(application(), **_options(settings))
        return

    from gda_service.store.opening import open_database

    # Migrate, or refuse, once and in plain words, before any worker starts.
    open_database(settings.database).close()
    # `uvicorn.run` takes only the factory's name, and so could not pass it the counters.
    factory = partial(_worker_application, SharedCounters(settings.workers))
    config = uvicorn.Config(factory, factory=True, **_options(settings))
    Multiprocess(config, sockets=[config.bind_socket()]).run()


def application(counters: SharedCounters | None = None) -> ASGIApp:
    from gda_service.api.app import create_app

    # A library's warning would otherwise be plain text among the lines of JSON.
    logging.captureWarnings(True)
    app = create_app(counters=counters)
    tune_memory()
    return app


def _worker_application(counters: SharedCounters) -> ASGIApp:
    # The workers of a parent that was killed would otherwise keep its port.
    when_parent_exits(lambda: os.kill(os.getpid(), signal.SIGTERM))
    return application(counters)


def _options(settings: Settings) -> dict[str, Any]:
    from gda_service.api.http.protocol import BoundedProtocol

    return {
        "host": settings.host,
        "port": settings.port,
        "workers": settings.workers,
        "http": partial(BoundedProtocol, settings.max_header_bytes, settings.upload_timeout),
        "log_config": logging_config(settings.log_level),
        "timeout_graceful_shutdown": settings.shutdown_timeout,
        "timeout_keep_alive": settings.keep_alive_timeout,
        "interface": "asgi3",
        "lifespan": "on",
        "ws": "none",
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
    }
