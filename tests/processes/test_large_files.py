"""Files that are spooled and read in batches, through a real server."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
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


# Long enough to wait in a file.
LONG = b"x,y\n" + b"1.25000000,1\n2.50000000,2\n2.25000000,1\n4.50000000,2\n" * 1_000_000
AS_CSV = {"Content-Type": "text/csv"}
HEAD = "PUT /models/m?target=y HTTP/1.1\nContent-Type: text/csv\nContent-Length: "


def test_a_spooled_file_can_be_read_twice(serve):
    server = serve()
    # The last label makes all of them text, and a key has the whole body hashed.
    request = {"content": LONG + b"9,z\n", "headers": AS_CSV | {"Idempotency-Key": "k"}}
    for _ in range(2):
        summary = server.ok("PUT", "/models/m?target=y&variant=lda", **request)
    assert (summary["version"], summary["classes"]) == (1, ["1", "2", "z"])
    assert summary["counts"] == [2_000_000, 2_000_000, 1]
    assert_allclose(server.get("/models/m/parameters")["means"], [[1.75], [3.5], [9]], rtol=1e-14)
    reply = server.ok("POST", "/models/m/predict", content=LONG, headers=AS_CSV)
    assert reply["labels"] == ["1", "1", "1", "2"] * 1_000_000
    assert list(server.temporary.iterdir()) == []


def test_a_failed_upload_stores_nothing_and_leaves_no_file(serve):
    server = serve()
    bad_last_line = {"content": LONG + b"oops,1\n", "headers": AS_CSV}
    assert (
        "line 4000002"
        in server.refused(422, "PUT", "/models/m?target=y", **bad_last_line)["detail"]
    )
    with server.raw(f"{HEAD}{len(LONG) + 1}") as dropped:
        dropped.sendall(LONG)
        eventually(lambda: list(server.temporary.iterdir()))
    eventually(lambda: not list(server.temporary.iterdir()))
    assert server.get("/models")["items"] == []


def test_a_starting_server_deletes_the_uploads_of_killed_ones_alone(serve):
    killed = serve()
    shared = {"TMPDIR": str(killed.temporary)}
    with killed.raw(f"{HEAD}{len(LONG)}") as upload:
        upload.sendall(LONG[:20_000_000])
        (file,) = eventually(lambda: [f for f in killed.temporary.iterdir() if f.stat().st_size])
        serve(**shared)
        assert file.exists()
        killed.kill()
    assert file.exists()
    serve(**shared)
    assert not file.exists()


def test_many_slow_uploads_hold_up_no_other_request(serve):
    server = serve(GDA_MAX_INFLIGHT_BYTES="10GB")
    server.fit(ROWS[:200], LABELS[:200])
    scoring = HEAD.replace("PUT /models/m?target=y", "POST /models/m/posterior")
    with ExitStack() as uploads:
        for head in (scoring, HEAD, HEAD.replace("\n", "\nIdempotency-Key: k\n", 1)):
            for _ in range(10):
                uploads.enter_context(server.raw(f"{head}{len(LONG)}")).sendall(LONG[:1000])
        form = {"file": ("rows.csv", written(FRAME[:200], "csv"))}
        assert server.ok("POST", "/compare?target=x10", files=form, timeout=20)["n_rows"] == 200
        assert server.ok("GET", "/models", timeout=20)["items"]
