import json
import signal
import threading

import pytest

from tests.support.api import in_process
from tests.support.data import LEAVES
from tests.support.processes import eventually, run_command


def test_models_survive_a_restart(serve):
    first = serve()
    first.fit(**LEAVES)
    before = first.post("posterior", [12, 16])
    first.kill()
    assert serve().post("posterior", [12, 16]) == before


@pytest.mark.parametrize(
    ("flags", "environment", "word"),
    [
        (["--host", "0.0.0.0"], {}, "GDA_API_KEY"),
        ([], {"GDA_HOST": "::", "GDA_API_KEY": ""}, "--no-auth"),
        (["--database", "memory", "--workers", "2"], {}, "memory"),
        ([], {"GDA_MAX_CLASSES": "many"}, "GDA_MAX_CLASSES"),
        ([], {"GDA_API_KEY": "same", "GDA_READ_API_KEY": "same"}, "GDA_READ_API_KEY"),
    ],
)
def test_unsafe_or_wrong_settings_stop_it_in_plain_words(tmp_path, flags, environment, word):
    result = run_command("serve", *flags, cwd=tmp_path, **environment)
    assert result.returncode == 2 and word in result.stderr and "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_logs_are_json_and_hold_no_rows_or_keys(serve):
    server = serve("--access-log", GDA_API_KEY="hunter2")
    server.http.headers.update({"Authorization": "Bearer hunter2", "X-Request-ID": "trace-7"})
    server.fit([31415.9, 27182.8], ["confidential", "private"])
    server.refused(422, "POST", "/models/m/predict?id=private", {"rows": [["confidential"]]})
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert [line["status"] for line in lines if line.get("request_id") == "trace-7"] == [201, 422]
    assert not any(
        secret in server.log() for secret in ("hunter2", "31415.9", "confidential", "private")
    )


def test_a_request_in_flight_finishes_before_shutdown(serve):
    server, body = serve(), json.dumps(LEAVES).encode()
    with server.raw(
        f"PUT /models/m HTTP/1.1\nContent-Length: {len(body)}\nExpect: 100-continue"
    ) as upload:
        assert b"100" in upload.recv(100)
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "Shutting down" in server.log())
        upload.sendall(body)
        assert upload.recv(100).startswith(b"HTTP/1.1 201")
    server.process.wait(30)
    assert serve().versions() == [1]


def test_a_live_store_is_backed_up_whole(serve, tmp_path):
    server, done = serve(), threading.Event()
    server.fit(**LEAVES)

    def keep_writing():
        while not done.wait(0.005):
            server.update([[8, 13]], ["oak"], keep_versions=3)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    arguments = "backup", tmp_path / "copy.db", "--database", tmp_path / "gda.db"
    result = run_command(*arguments)
    done.set()
    writer.join()
    assert result.returncode == 0, result.stderr
    assert "exists already" in run_command(*arguments).stderr
    with in_process(tmp_path / "copy.db") as copy:
        summary = copy.get("/models/m")
        assert summary["version"] > 1 and summary["counts"] == [3 + summary["version"], 3]
        assert copy.update([[8, 13]], ["oak"])["parent"] == summary["version"]
