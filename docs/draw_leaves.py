"""Write leaves.png, the README's picture, as the service draws it."""

from pathlib import Path

from starlette.testclient import TestClient

from gda_service.api.app import create_app
from gda_service.api.routes.examples import LEAVES
from gda_service.settings import Settings

if __name__ == "__main__":
    with TestClient(create_app(Settings(database="memory")), base_url="http://localhost") as http:
        http.put("/models/leaves", json=LEAVES | {"classes": ["oak", "maple"]}).raise_for_status()
        picture = http.post("/models/leaves/plot", json=LEAVES).raise_for_status()
    Path(__file__).with_name("leaves.png").write_bytes(picture.content)
