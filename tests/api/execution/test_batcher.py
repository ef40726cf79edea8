"""Requests that are scored together get exactly what each would have got alone."""

import asyncio

import httpx
import numpy as np
import pytest
from starlette.testclient import TestClient

from gda_service.api.app import create_app
from gda_service.api.execution.batcher import Batcher
from gda_service.settings import Settings
from tests.support.api import Api
from tests.support.data import blobs


@pytest.mark.parametrize("action", ["predict", "posterior"])
@pytest.mark.parametrize("faulty", [[], [{"rows": [[1e200] * 9]}], [{"rows": [[1]]}]])
def test_together_is_bit_for_bit_alone(variant, action, faulty, monkeypatch):
    rows, labels = blobs(600, 9, 12)
    names = [f"x{j + 1}" for j in range(9)]
    bodies = [{"rows": part.tolist()} for part in np.split(rows[:60], [1, 2, 3, 5, 20])]
    bodies += [
        {"rows": dict(zip(names, rows[0], strict=True))},
        {"rows": rows[:2].tolist(), "priors": "uniform"},
        {"rows": [[None] * 9]},
        *faulty,
    ]
    answered, together = [], Batcher._answer

    def watched(*given):
        answered.append([])
        replies = together(*given)
        answered[-1] += replies
        return replies

    monkeypatch.setattr(Batcher, "_answer", watched)
    app, path = create_app(Settings(database="memory")), f"/models/m/{action}"

    async def all_at_once():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await asyncio.gather(*(client.post(path, json=body) for body in bodies))

    with TestClient(app, base_url="http://localhost") as http:
        Api(http).fit(rows, labels, variant=variant)
        alone = [http.post(path, json=body).content for body in bodies]
        assert [reply.content for reply in http.portal.call(all_at_once)] == alone
    # The first seven are ordinary, and one pass answers them all unless another row spoils it.
    assert answered[-1] == ([] if faulty else list(range(7)))
