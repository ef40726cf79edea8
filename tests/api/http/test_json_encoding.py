"""A reply that is written in pieces is the one that would have been written whole."""

import numpy as np
import pytest

from gda_service.api.http import json_encoding
from tests.support.data import blobs

ROWS, LABELS = blobs(100, 3, 2)


@pytest.mark.parametrize("classes", [[-5, 2**62 + 1], [False, True], ['a"', "é"]])
@pytest.mark.parametrize("cells", [1, 7, 150])
def test_byte_for_byte(api, classes, cells, monkeypatch):
    api.fit(ROWS, [classes[k] for k in LABELS])
    named = {"rows": np.column_stack([ROWS, range(100)]), "features": ["x1", "x2", "x3", "n"]}
    for path, body in [
        ("posterior", named | {"id": "n", "include": ["scores", "log_odds"]}),
        ("predict", {"rows": ROWS}),
        ("explain", {"rows": ROWS}),
        ("project", {"rows": ROWS}),
        ("sample", {"n": 100, "seed": 1}),
    ]:
        whole = api.send("POST", f"/models/m/{path}", body).raise_for_status()
        with monkeypatch.context() as patch:
            patch.setattr(json_encoding, "_CELLS_PER_PIECE", cells)
            in_pieces = api.send("POST", f"/models/m/{path}", body)
        assert in_pieces.content == whole.content
        assert int(in_pieces.headers["content-length"]) == len(whole.content)
    assert set(map(repr, api.predict(ROWS))) == set(map(repr, classes))
