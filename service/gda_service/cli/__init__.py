"""The `gda-service` command."""

from gda_service.cli.app import main

__all__ = ["main"]
