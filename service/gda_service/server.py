"""Run the application under uvicorn."""

import os
import tempfile

import uvicorn
from starlette.types import ASGIApp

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
        _run(application(), settings)
        return

    from gda_service.store.opening import open_database

    # Migrate, or refuse, once and in plain words, before any worker starts.
    open_database(settings.database).close()
    with tempfile.TemporaryDirectory(prefix="gda-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        _run(f"{__name__}:application", settings)


def application() -> ASGIApp:
    from gda_service.api.app import create_app
    from gda_service.api.memory import tune_memory

    app = create_app()
    tune_memory()
    return app


def _run(app: ASGIApp | str, settings: Settings) -> None:
    uvicorn.run(
        app,
        factory=isinstance(app, str),
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        log_config=logging_config(settings.log_level),
        timeout_graceful_shutdown=settings.shutdown_timeout,
        # Longer than the idle time of common clients and proxies, so that they close first.
        timeout_keep_alive=75,
        interface="asgi3",
        lifespan="on",
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
