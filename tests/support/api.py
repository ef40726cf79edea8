"""Call the service as its users do, in this process or over a socket."""

from contextlib import contextmanager

import numpy as np
import orjson
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from gda_service.api.app import create_app
from gda_service.settings import Limits, Settings


class Api:
    def __init__(self, http):
        self.http = http

    def send(self, method, path, body=None, **request):
        if body is not None:
            request["content"] = orjson.dumps(body, default=lambda array: array.tolist())
        return self.http.request(method, path, **request)

    def ok(self, method, path, body=None, **request):
        reply = self.send(method, path, body, **request)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def refused(self, status, method, path, body=None, **request):
        """The problem document, which must be short and well formed."""
        reply = self.send(method, path, body, **request)
        assert reply.status_code == status, reply.text
        assert reply.headers["content-type"] == "application/problem+json"
        problem = reply.json()
        assert problem.keys() == {"status", "title", "code", "detail", "errors"}
        assert problem["status"] == status
        assert len(problem["errors"]) <= 10 and len(reply.content) < 6000
        return problem

    def get(self, path, **params):
        return self.ok("GET", path, params=params)

    def fit(self, rows, labels=None, name="m", **options):
        return self.ok("PUT", f"/models/{name}", {"rows": rows, "labels": labels, **options})

    def update(self, rows, labels=None, name="m", **options):
        return self.post("update", rows, name, labels=labels, **options)

    def merge(self, name, *sources, **options):
        return self.ok("POST", f"/models/{name}/merge", {"sources": sources, **options})

    def post(self, action, rows, ref="m", **options):
        return self.ok("POST", f"/models/{ref}/{action}", {"rows": rows, **options})

    def posterior(self, rows, ref="m", **options):
        return np.array(self.post("posterior", rows, ref, **options)["probabilities"])

    def predict(self, rows, ref="m", **options):
        return self.post("predict", rows, ref, **options)["labels"]

    def versions(self, name="m"):
        return [
            item["version"] for item in self.get(f"/models/{name}/versions", limit=1000)["items"]
        ]


@contextmanager
def in_process(database="memory", limits=None, **settings):
    app = create_app(Settings(database=str(database), limits=Limits(**limits or {}), **settings))
    with TestClient(app, base_url="http://localhost") as http:
        yield Api(http)


def notes(summary):
    return {note["code"]: note["message"] for note in summary["notes"]}


def metric_total(api, name, **labels):
    families = text_string_to_metric_families(api.send("GET", "/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def paired_values(reply, expected):
    """Each plain value in `expected`, after its counterpart. The reply may have more fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            yield from paired_values(reply[key], value)
    elif isinstance(expected, list):
        for pair in zip(reply, expected, strict=True):
            yield from paired_values(*pair)
    else:
        yield reply, expected
