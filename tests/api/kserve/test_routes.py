"""The Open Inference Protocol, by hand and through Triton's own client."""

import gzip
from contextlib import closing

import numpy as np
import orjson
import pytest
import tritonclient.http as triton
from hypothesis import given
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.api import in_process
from tests.support.business import customers, records
from tests.support.data import LEAVES, blobs
from tests.support.processes import Server

INFER = "/v2/models/m/infer"
LENGTH = "Inference-Header-Content-Length"
BOTH = [{"name": "predict"}, {"name": "predict_proba"}]
KEY = {"Authorization": "Bearer key"}
ROWS = np.array([[12, 16], [11, 9], [5, 10]])
P_OAK = 0.90963232


def tensor(data, shape, name="rows", datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def binary(raw, shape, datatype="FP64", size=None, **fields):
    about = tensor(None, shape, datatype=datatype)
    about["parameters"] = {"binary_data_size": len(raw) if size is None else size}
    header = orjson.dumps({"inputs": [about], **fields})
    return {"content": header + raw, "headers": {LENGTH: str(len(header))}}


def probabilities(api, *inputs, **fields):
    (output,) = api.ok("POST", INFER, {"inputs": inputs, "outputs": BOTH[1:], **fields})["outputs"]
    return np.reshape(output["data"], output["shape"])


def error(api, status, body=None, method="POST", path=INFER, **request):
    reply = api.send(method, path, body, **request)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json")
    assert reply.json().keys() == {"error"} and len(reply.content) < 2000
    return reply.json()["error"]


@pytest.fixture(scope="module")
def shared():
    with in_process() as api:
        api.fit(**LEAVES)
        yield api


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("triton"), "memory", GDA_API_KEY="key")) as server:
        server.http.headers.update(KEY)
        server.fit(**LEAVES)
        server.fit(**LEAVES, variant="lda")
        server.ok("PUT", "/models/m/aliases/live", {"version": 1})
        yield server


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def ask(client, rows, sends_binary=True, gets_binary=True, name="m", **more):
    given = triton.InferInput("any", list(rows.shape), np_to_triton_dtype(rows.dtype))
    given.set_data_from_numpy(rows, sends_binary)
    outputs = [triton.InferRequestedOutput(output["name"], gets_binary) for output in BOTH]
    # Triton adds its own headers to the ones that it is given.
    return client.infer(name, [given], outputs=outputs, headers=dict(KEY), **more)


@pytest.mark.parametrize("sends_binary", [True, False])
@pytest.mark.parametrize("gets_binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_triton_gets_the_answers_of_posterior(
    server, client, sends_binary, gets_binary, compression
):
    more = {"request_id": "a\nb", "request_compression_algorithm": compression}
    result = ask(client, ROWS * 1.0, sends_binary, gets_binary, model_version="live", **more)
    assert np.array_equal(result.as_numpy("predict_proba"), server.posterior(ROWS, "m@1"))
    labels = ["oak", "maple", "oak"]
    assert list(result.as_numpy("predict")) == [s.encode() if gets_binary else s for s in labels]
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("a\nb", "1")


@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4"])
def test_every_numeric_datatype_is_read(server, client, dtype):
    rows = ROWS.astype(dtype)
    assert np.array_equal(ask(client, rows).as_numpy("predict_proba"), server.posterior(rows))


@pytest.mark.parametrize("classes", [[-3, 2**62], [False, True], ["é", "日本"]])
def test_labels_keep_their_type(server, client, classes):
    server.fit([0, 1, 10, 11], [classes[0]] * 2 + [classes[1]] * 2, name="typed")
    labels = ask(client, np.array([0.0, 11]), name="typed").as_numpy("predict").tolist()
    labels = [label.decode() if isinstance(label, bytes) else label for label in labels]
    assert labels == classes and type(labels[0]) is type(classes[0])
    server.ok("DELETE", "/models/typed")


@pytest.mark.parametrize("is_binary", [True, False])
def test_a_long_request_gets_the_same_answers(server, client, is_binary):
    repeats = (220_000, 1)
    result = ask(client, np.tile(ROWS * 1.0, repeats), gets_binary=is_binary)
    expected = np.tile(server.posterior(ROWS), repeats)
    np.testing.assert_allclose(result.as_numpy("predict_proba"), expected, rtol=1e-12)
    assert not list(server.temporary.iterdir())


def test_and_so_does_one_that_a_helper_process_reads(server):
    body = orjson.dumps({"inputs": [tensor(ROWS.tolist(), [3, 2])]})
    expected = server.ok("POST", "/v2/models/m/infer", content=body)
    assert server.ok("POST", "/v2/models/m/infer", content=body + b" " * 2**24) == expected
    assert server.helpers()


def test_triton_reads_the_descriptions_and_the_errors(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata(KEY)["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("m", "2", KEY) and not client.is_model_ready("m", "3", KEY)
    about = client.get_model_metadata("m", "live", KEY)
    assert (about["versions"], about["platform"]) == (["1", "2"], "gda_qda")
    assert [t["shape"] for t in about["inputs"] + about["outputs"]] == [[-1, 2], [-1], [-1, 2]]
    assert client.get_model_repository_index(KEY) == [
        {"name": "m", "version": "2", "state": "READY", "reason": ""}
    ]
    with pytest.raises(InferenceServerException, match="Authorization: Bearer"):
        client.get_model_metadata("m")
    with pytest.raises(InferenceServerException, match="the model has 2 features"):
        ask(client, np.ones((2, 3)))


@pytest.mark.parametrize(
    "inputs",
    [
        [tensor([12, 16], [1, 2])],
        [tensor([[12, 16]], [1, 2], "width", "INT32")],
        [tensor([12, 16], [2.0])],
        [tensor([12, 16], [2, 1]) | {"parameters": {"content_type": "np"}, "unknown": 1}],
        [
            tensor([16], [1, 1], " Height"),
            tensor(["by the gate"], [1, 1], "place", "BYTES"),
            tensor([12], [1], "width"),
        ],
    ],
)
def test_each_form_of_one_row_gives_one_answer(shared, inputs):
    assert probabilities(shared, *inputs)[:, 0] == pytest.approx([P_OAK])


def test_long_lists_are_read_as_short_ones_are(api):
    rows, labels = blobs(300)
    api.fit(rows, labels)
    expected = api.posterior(rows)
    columns = [tensor(rows[:, j], [300, 1], f"x{j + 1}") for j in (2, 0, 1)]
    for inputs in ([tensor(rows, [300, 3])], [tensor(rows.ravel(), [300, 3])], columns):
        assert np.array_equal(probabilities(api, *inputs), expected)
    assert "nested" in error(api, 422, {"inputs": [tensor(rows.T, [300, 3])]})
    for start in ([[1, 2], [3, 4, 5, 6]], [[1, 2, []], [3, 4, [5, 6]]], [[1, 2, "3"], [4, 5, 6]]):
        assert "rows" in error(api, 422, {"inputs": [tensor(start + rows[2:].tolist(), [300, 3])]})


def test_brain_floats_and_mixed_outputs(shared):
    raw = (np.float32([12, 16]).view("u4") >> 16).astype("<u2").tobytes()
    outputs = [BOTH[0] | {"parameters": {"binary_data": False}}, BOTH[1]]
    request = binary(raw, [1, 2], "BF16", outputs=outputs, parameters={"binary_data_output": True})
    reply = shared.send("POST", INFER, **request)
    length = int(reply.headers[LENGTH])
    assert orjson.loads(reply.content[:length])["outputs"][0]["data"] == ["oak"]
    assert np.frombuffer(reply.content[length:])[0] == pytest.approx(P_OAK)


def test_scoring_options_are_parameters(shared):
    gappy = tensor([10, None], [1, 2])
    assert "marginalize" in error(shared, 422, {"inputs": [gappy]})
    given = probabilities(shared, gappy, parameters={"missing": "marginalize", "other": 1})
    assert given[0, 1] == pytest.approx(0.59226056)
    for threshold in ({"maple": 0.05}, '{"maple": 0.05}'):
        body = {"inputs": [tensor([12, 16], [1, 2])], "parameters": {"threshold": threshold}}
        labels, chances = shared.ok("POST", INFER, body)["outputs"]
        assert labels == {"name": "predict", "datatype": "BYTES", "shape": [1], "data": ["maple"]}
        assert chances["name"] == "predict_proba"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"inputs": []}, "at least 1"),
        ({"inputs": [tensor([1, 2, 3], [2, 2])]}, "has 3 values"),
        ({"inputs": [tensor([], [0, 2])]}, "is empty"),
        ({"inputs": [tensor(None, [1, 2])]}, "binary_data_size"),
        ({"inputs": [tensor(["1", "2"], [1, 2], datatype="BYTES")]}, "is text"),
        ({"inputs": [tensor([12, 16], [2, 1], "width")]}, '"height"'),
        ({"inputs": [tensor([1], [1], "width"), tensor([1, 2], [2], "height")]}, "one column"),
        ({"outputs": [{"name": "proba"}]}, "predict_proba"),
        ({"outputs": [BOTH[0] | {"parameters": {"classification": 2}}]}, "classification"),
    ],
)
def test_wrong_requests_are_told_why(shared, fields, words):
    assert words in error(shared, 422, {"inputs": [tensor([12, 16], [1, 2])]} | fields)


def test_binary_bodies_must_add_up(shared):
    raw = np.array([12.0, 16]).tobytes()
    assert "add up to 24" in error(shared, 400, **binary(raw, [1, 2], size=24))
    assert "takes 32" in error(shared, 422, **binary(raw, [2, 2]))
    assert "Infinity" in error(shared, 422, **binary(np.array([1, np.inf]).tobytes(), [1, 2]))
    for length in ("0", "-1", "x", "999"):
        assert LENGTH in error(shared, 400, content=b"{}", headers={LENGTH: length})


def test_every_error_has_the_protocols_form(shared):
    assert "no model" in error(shared, 404, method="GET", path="/v2/models/absent")
    assert "No route" in error(shared, 404, method="GET", path="/v2/models/m/config")
    assert "POST" in error(shared, 405, method="GET")
    for path in (INFER, "/v2/absent"):
        assert "sites" in error(shared, 403, path=path, headers={"Origin": "http://localhost:1"})
    assert "empty" in error(shared, 400)
    assert shared.refused(404, "GET", "/v2x")["code"] == "no_such_route"


def test_limits_and_metrics_are_those_of_other_routes():
    limits = {"max_request_cells": 100, "max_reply_cells": 50, "max_json_bytes": 2000}
    with in_process(limits=limits) as api:
        api.fit(**LEAVES)
        assert "REQUEST_CELLS" in error(api, 413, **binary(b"", [2**39, 2**39]))
        assert "REPLY_CELLS" in error(api, 413, **binary(bytes(40), [20, 2], "INT8", outputs=BOTH))
        packed = {"content": gzip.compress(bytes(3000)), "headers": {"Content-Encoding": "gzip"}}
        assert "JSON_BYTES" in error(api, 413, **packed)
        probabilities(api, tensor(ROWS, [3, 2]))
        assert 'gda_predictions_total{class="oak",model="m"} 2' in api.send("GET", "/metrics").text


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)
PLACES = ["inputs", "outputs", "id", "parameters", "data", "shape", "priors", "costs", "missing"]


@given(st.sampled_from(PLACES), ANY_JSON, st.booleans(), st.binary(min_size=16, max_size=16))
def test_nothing_gives_a_server_error(shared, place, value, is_long, raw):
    body = {
        "inputs": [tensor([12, 16], [1, 2]) | {place: value}],
        "parameters": {place: value},
        "padding": " " * 5000 * is_long,
    } | {place: value}
    assert shared.send("POST", INFER, body).status_code in (200, 400, 422)
    for request in (binary(raw, [1, 2]), binary(raw, [2, 2], "FP32"), binary(raw, [4, 2], "BF16")):
        assert shared.send("POST", INFER, **request).status_code in (200, 422)


def test_tritons_client_sends_categories_as_bytes(serve):
    server, frame = serve(), customers().assign(emb=list(blobs(300, 2)[0]))
    server.fit(records(frame), target="y")
    frame = frame[:30].assign(region=frame.region.mask(frame.index == 0, "märs"))
    expected = server.posterior(records(frame))
    columns = {name: frame[[name]].to_numpy() for name in ("age", "spend")}
    columns |= {name: frame[[name]].fillna("").to_numpy(object) for name in ("region", "plan")}
    columns["emb"] = np.vstack(frame.emb)
    cells = [columns[name] for name in ("age", "region", "spend", "plan", "emb")]
    as_text = np.hstack([each.astype(str).astype(object) for each in cells])
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        described = client.get_model_metadata("m")["inputs"]
        assert {each["name"]: (each["datatype"], each["shape"][1]) for each in described} == {
            name: (np_to_triton_dtype(array.dtype), array.shape[1])
            for name, array in columns.items()
        }
        for arrays in (columns, {"rows": as_text}):
            inputs = [
                triton.InferInput(
                    name, list(a.shape), np_to_triton_dtype(a.dtype)
                ).set_data_from_numpy(a)
                for name, a in arrays.items()
            ]
            result = client.infer("m", inputs)
            np.testing.assert_allclose(result.as_numpy("predict_proba"), expected, atol=1e-12)
            assert "märs" in result.get_response()["parameters"]["notes"]
    listed = [40, "east", 0.5, None, 1, 2]
    found = probabilities(server, tensor(listed, [1, 6], datatype="BYTES"))
    np.testing.assert_allclose(found, server.posterior([listed]), atol=1e-12)
    assert "not valid BYTES" in error(server, 422, **binary(b"\x09\0\0\0ab", [1, 6], "BYTES"))
