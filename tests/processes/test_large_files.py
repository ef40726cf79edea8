"""Files that are spooled and read in batches, through a real server."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.data import blobs, posterior, textbook
from tests.support.files import written
from tests.support.processes import eventually

ROWS, LABELS = blobs(150_000, 9, 4)
FRAME = pd.DataFrame(ROWS, columns=[f"x{j + 1}" for j in range(9)]).assign(x10=LABELS)


def test_each_format_gives_the_textbook_fit_and_leaves_no_file(serve):
    server, expected = serve(), posterior(ROWS[:50], *textbook(ROWS, LABELS, "qda"))
    for kind in ("csv", "parquet", "arrow", "ndjson", "npy"):
        content = written(np.asarray(FRAME) if kind == "npy" else FRAME, kind)
        assert len(content) > 11e6
        request = {"files": {"file": (f"rows.{kind}", content)}, "params": {"target": "x10"}}
        assert server.ok("PUT", "/models/m", **request)["counts"] == [37_500] * 4
        assert_allclose(server.posterior(ROWS[:50]), expected, atol=1e-10)
        assert server.ok("POST", "/models/m/evaluate", **request)["n_rows"] == 150_000
        assert list(server.temporary.iterdir()) == []


@pytest.mark.parametrize("fault", ["a bad last line", "a dropped connection"])
def test_a_failed_upload_stores_nothing_and_leaves_no_file(serve, fault):
    server, content = serve(), b"x,y\n" + b"1.25000000,a\n2.50000000,b\n" * 1_300_000
    if fault == "a bad last line":
        request = {"content": content + b"oops,a\n", "headers": {"Content-Type": "text/csv"}}
        assert (
            "line 2600002" in server.refused(422, "PUT", "/models/m?target=y", **request)["detail"]
        )
    else:
        head = "PUT /models/m?target=y HTTP/1.1\nContent-Type: text/csv"
        with server.raw(f"{head}\nContent-Length: {len(content) + 1}") as upload:
            upload.sendall(content)
            eventually(lambda: list(server.temporary.iterdir()))
    eventually(lambda: not list(server.temporary.iterdir()))
    assert server.get("/models")["items"] == []
