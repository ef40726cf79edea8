"""Call a running service from Python. See docs/client.md."""

from gda_service.client.client import Client
from gda_service.client.parsing import Posterior
from gda_service.client.transport import ServiceError, UnreachableError
from gda_service.errors import GdaError

__all__ = ["Client", "GdaError", "Posterior", "ServiceError", "UnreachableError"]
