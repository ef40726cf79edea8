import numpy as np
import pytest
import schemathesis

from tests.support.api import in_process
from tests.support.data import BASE_LABELS, BASE_ROWS, LEAVES


@pytest.mark.parametrize(
    "data",
    [
        LEAVES,
        {"rows": np.c_[BASE_ROWS * 1e-9, np.ones(9)], "labels": BASE_LABELS},
        {"rows": [1, 2, 4], "labels": [True] * 3},
        {"rows": [1, 1], "labels": [0, 1]},
    ],
)
def test_the_examples_get_the_replies_that_are_published(api, variant, data):
    summary = api.fit(**data, variant=variant)
    document = api.get("/models/m@1/openapi.json")
    schema, schemas = schemathesis.openapi.from_dict(document), document["components"]["schemas"]
    schema.validate()
    assert list(schemas["Row"]["properties"]) == summary["features"]
    assert schemas["Label"]["enum"] == summary["classes"]
    assert {"/models/m@1/predict", "/models/m@1/posterior"} <= document["paths"].keys()
    for path, item in document["paths"].items():
        example = item["post"]["requestBody"]["content"]["application/json"]["example"]
        reply = api.send("POST", path, example)
        assert reply.is_success and schema[path]["post"].is_valid_response(reply)
        published = item["post"]["responses"]["200"]["content"]["application/json"]
        assert published.get("example", {}).items() <= reply.json().items()


def test_the_example_is_the_mean_of_the_commonest_class(leaves):
    operation = leaves.get("/models/m/openapi.json")["paths"]["/models/m/predict"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    assert example == {"rows": [{"width": 7.75, "height": 11.5}]}


def test_only_the_document_needs_the_key_as_only_it_reveals_names():
    with in_process(api_key="secret") as api:
        api.ok("PUT", "/models/m", LEAVES, headers={"Authorization": "Bearer secret"})
        api.refused(401, "GET", "/models/m/openapi.json")
        stored, absent = (api.send("GET", f"/models/{name}/docs") for name in ("m", "absent"))
        assert stored.is_success and stored.text == absent.text
        policy = api.send("GET", "/").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_it_names_a_version_only_if_its_paths_pin_one(leaves):
    leaves.ok("PUT", "/models/m/aliases/live", {"version": 1})
    for ref, version in (("m", "newest"), ("m@live", "live"), ("m@1", "1")):
        info = leaves.get(f"/models/{ref}/openapi.json")["info"]
        assert info["version"] == version and ("version 1" in info["description"]) == (ref == "m@1")
