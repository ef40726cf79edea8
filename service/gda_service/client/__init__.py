"""Call a running service from Python. See docs/client.md."""

from gda_service.client.replies import Posterior
from gda_service.client.service import Client
from gda_service.client.transport import ServiceError, UnreachableError
from gda_service.errors import GdaError

__all__ = ["Client", "GdaError", "Posterior", "ServiceError", "UnreachableError"]
