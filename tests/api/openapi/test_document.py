"""The published schema: current, complete, and true of the running service."""

import json
from contextlib import closing
from pathlib import Path

import pytest
import schemathesis
from hypothesis import settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from gda_service.core.variants import VARIANTS
from gda_service.tables.files import Format
from tests.support.data import LEAVES
from tests.support.files import MEDIA_TYPES
from tests.support.processes import Server
from tests.support.soak import IS_SOAKING

FILE = Path(__file__).parents[3] / "openapi" / "openapi.json"
DOCUMENT = json.loads(FILE.read_text())
SCHEMA = schemathesis.openapi.from_dict(DOCUMENT)
if not IS_SOAKING:
    # Every bound of a valid request is still tried. Invalid requests are only sampled.
    SCHEMA.config.phases.coverage.generation.update(modes=[schemathesis.GenerationMode.POSITIVE])
for media_type in (*MEDIA_TYPES.values(), Format.XLS.value, Format.ODS.value):
    schemathesis.serializer.alias(media_type, "application/octet-stream")
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_the_committed_document_is_current(api):
    assert api.get("/openapi.json") == DOCUMENT, "run `make openapi`"


def test_everything_is_described():
    for name, schema in DOCUMENT["components"]["schemas"].items():
        assert schema.get("description"), name
        for field, about in schema.get("properties", {}).items():
            assert about.get("description") or "const" in about, (name, field)


def test_no_default_is_published_for_generated_clients_to_send():
    assert '"default":' not in FILE.read_text()


def test_the_reply_that_needs_no_asking_is_declared_first(leaves):
    for method, body in (("get", None), ("post", LEAVES)):
        declared = DOCUMENT["paths"]["/models/{ref}/plot"][method]["responses"]["200"]["content"]
        reply = leaves.send(method, "/models/m/plot", body and {"rows": body["rows"]})
        assert reply.headers["content-type"] == next(iter(declared))
        assert list(declared)[-2:] == ["application/octet-stream", "application/json"]
    as_bytes = leaves.send("GET", "/models/m/plot", headers={"Accept": "application/octet-stream"})
    assert as_bytes.headers["content-type"] == "application/octet-stream"


def test_the_examples_succeed_in_the_order_shown_and_a_second_time(api):
    operations = [
        (path, method, o) for path, item in DOCUMENT["paths"].items() for method, o in item.items()
    ]
    for tag in DOCUMENT["tags"] * 2:
        for path, method, operation in (o for o in operations if o[2]["tags"] == [tag["name"]]):
            given = {"path": {}, "query": {}}
            for parameter in operation["parameters"]:
                assert "default" not in parameter["schema"]
                if "example" in parameter:
                    given[parameter["in"]][parameter["name"]] = parameter["example"]
            bodies = operation.get("requestBody", {}).get("content", {})
            request = {"body": bodies.get("application/json", {}).get("example")}
            if path.endswith("/import"):  # The user picks the file that the step before gave.
                request = {"content": api.send("GET", "/models/leaves/export").content}
            reply = api.send(method, path.format(**given["path"]), params=given["query"], **request)
            assert reply.is_success, (method, path, reply.text)
            assert str(reply.status_code) in operation["responses"]
            if "application/json" in reply.headers.get("content-type", ""):
                assert SCHEMA[path][method].is_valid_response(reply), (method, path)


def test_each_error_has_an_example_of_its_own_status_and_a_real_code():
    source = "".join(file.read_text() for file in FILE.parents[1].glob("service/**/*.py"))
    for name, response in DOCUMENT["components"]["responses"].items():
        if name.startswith("Problem"):
            example = response["content"]["application/problem+json"]["example"]
            assert name == f"Problem{example['status']}"
            # The code of a limit is made from the name of its setting.
            assert source.count(f'"{example["code"].replace("too_many_", "max_")}"') > 1 - (
                name == "Problem413"
            )


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("fuzz"), "memory")) as server:
        yield server


@SCHEMA.parametrize()
@settings(max_examples=25 if IS_SOAKING else 10)
def test_generated_requests_get_documented_replies(fuzzed, case):
    if fuzzed.send("GET", "/models/leaves").status_code == 404:
        fuzzed.fit(**LEAVES, name="leaves")
    case.call_and_validate(base_url=fuzzed.url, checks=CHECKS)
    # A random name is nearly always a 404, so try the same request on a model that exists.
    if names := {"ref", "name"} & set(case.path_parameters or ()):
        case.path_parameters[names.pop()] = "leaves"
        case.call_and_validate(base_url=fuzzed.url, checks=CHECKS)


def test_variants_state_their_own_parameter_counts(api):
    *items, last = api.get("/variants")["items"]
    assert last["name"] == "flexible"
    assert [item["name"] for item in items] == list(VARIANTS)
    for item in items:
        formula = (
            item["n_parameters"]
            .replace("K D", "K * D")
            .replace("D (", "D * (")
            .replace("2 K", "2 * K")
        )
        assert eval(formula, {"K": 3, "D": 5}) == VARIANTS[item["name"]].n_parameters(3, 5)


def test_both_addresses_give_one_answer(leaves):
    for action in ("predict", "posterior"):
        expected = leaves.post(action, [12, 16])
        assert leaves.ok("POST", f"/{action}", {"model": "m@1", "rows": [12, 16]}) == expected
        assert leaves.ok("POST", f"/{action}?model=m", {"rows": [12, 16]}) == expected
        assert leaves.refused(422, "POST", f"/{action}", {"rows": [12, 16]})["code"] == "no_model"


def test_wrong_addresses_get_problem_documents(leaves):
    assert '"/models"' in leaves.refused(404, "GET", "/model")["detail"]
    assert (
        leaves.refused(404, "POST", "/models/absent/predict", {"rows": [1]})["code"]
        == "model_not_found"
    )
    leaves.refused(405, "POST", "/models/m")
    assert leaves.send("POST", "/models/m").headers["allow"] == "DELETE, GET, PATCH, PUT"
    for name in ("-m", "a b", "m@", "m@1", "x" * 65, "m%0A"):
        leaves.refused(422, "PUT", f"/models/{name}", LEAVES)
    leaves.refused(422, "GET", "/models/m?verbose=1")
    assert leaves.send("HEAD", "/health/live").status_code == 200


def test_a_request_id_is_echoed_if_plain_and_otherwise_made(api):
    def reply_id(**headers):
        return api.send("GET", "/absent", headers=headers).headers["x-request-id"]

    assert reply_id(**{"X-Request-ID": "trace-1"}) == "trace-1"
    assert "<" not in reply_id(**{"X-Request-ID": "<script>"})
    assert reply_id() != reply_id()
