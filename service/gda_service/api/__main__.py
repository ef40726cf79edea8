"""Print the OpenAPI document."""

import sys

from gda_service.api.app import ENDPOINTS
from gda_service.api.openapi.document import OpenApi

if __name__ == "__main__":
    sys.stdout.buffer.write(OpenApi(ENDPOINTS).text())
