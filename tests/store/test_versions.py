"""Versions, aliases, preconditions and retries, on every back end."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.data import LEAVES

MORE = {"rows": [[8, 13]], "labels": ["oak"]}


def point(api, alias, version, **request):
    return api.ok("PUT", f"/models/m/aliases/{alias}", {"version": version}, **request)


def test_numbers_are_never_reused(stored):
    assert [stored.send("PUT", "/models/m", LEAVES).status_code for _ in range(3)] == [
        201,
        200,
        200,
    ]
    assert stored.post("predict", [1, 2])["version"] == 3
    stored.ok("DELETE", "/models/m@3")
    assert stored.post("predict", [1, 2])["version"] == 2
    assert stored.fit(**LEAVES)["version"] == 4
    assert stored.send("DELETE", "/models/m").status_code == 204
    for ref in ("m", "m@1", "m@4"):
        stored.refused(404, "POST", f"/models/{ref}/predict", {"rows": [1, 2]})
    stored.refused(404, "DELETE", "/models/m")
    assert stored.get("/models")["items"] == []
    again = stored.send("PUT", "/models/m", LEAVES)
    assert (again.status_code, again.json()["version"]) == (201, 5)


def test_an_old_version_answers_as_it_did(stored):
    stored.fit(**LEAVES)
    before = stored.post("posterior", [12, 16])
    stored.update(**MORE)
    stored.fit([1, 2], [0, 1])
    assert stored.post("posterior", [12, 16], "m@1") == before


def test_lists_are_paged(stored):
    names = ["B", "a", "a-1", "a.b", "a_b", "b"]
    for name in [*reversed(names), "a", "a"]:
        stored.fit([1], [0], name)
    first = stored.get("/models", limit=4)
    second = stored.get("/models", limit=2, after=first["next"])
    assert [item["name"] for item in first["items"] + second["items"]] == names
    assert (first["items"][1], second["next"]) == (stored.get("/models/a@3"), None)
    page = stored.get("/models/a/versions", limit=2)
    assert [item["version"] for item in page["items"]] == [1, 2]
    assert [
        item["version"] for item in stored.get("/models/a/versions", after=page["next"])["items"]
    ] == [3]


def test_release_roll_back_and_go_on(stored):
    stored.fit(**LEAVES)
    stored.update([[99, 99]], ["maple"])
    assert point(stored, "live", 2)["aliases"] == ["live"]
    assert stored.post("predict", [1, 2], "m@live")["version"] == 2
    point(stored, "live", 1)
    assert stored.post("predict", [1, 2], "m@live")["version"] == 1
    for base in ("live", 1, "1"):
        summary = stored.update(**MORE, base=base)
        assert (summary["parent"], summary["counts"]) == (1, [5, 3])
    stored.refused(404, "PUT", "/models/m/aliases/live", {"version": 9})
    stored.refused(422, "PUT", "/models/m/aliases/1st", {"version": 1})
    stored.ok("DELETE", "/models/m/aliases/live")
    assert (
        stored.refused(404, "POST", "/models/m@live/predict", {"rows": [1, 2]})["code"]
        == "alias_not_found"
    )
    assert stored.versions() == [1, 2, 3, 4, 5]


def test_a_delete_removes_only_what_it_names(stored):
    for name in ("m", "m", "m", "M"):
        stored.fit(**LEAVES, name=name)
    point(stored, "live", 1)
    point(stored, "next", 2)
    for ref in ("m", "m@1"):
        assert '"live"' in stored.refused(409, "DELETE", f"/models/{ref}")["detail"]
    stored.refused(422, "DELETE", "/models/m@live")
    stored.refused(404, "DELETE", "/models/m@0")
    stored.ok("DELETE", "/models/m@1?force=true")
    assert (stored.versions(), stored.get("/models/m@next")["version"]) == ([2, 3], 2)
    stored.ok("DELETE", "/models/m?force=true")
    assert stored.versions("M") == [1]


def test_keep_versions_spares_aliases_and_is_not_inherited(stored):
    for name in "mmmmn":
        stored.fit(**LEAVES, name=name)
    point(stored, "old", 1)
    point(stored, "recent", 4)
    stored.update(**MORE, keep_versions=2)
    assert stored.versions() == [1, 3, 4, 5]
    stored.update(**MORE)
    stored.fit(**LEAVES, keep_versions=9)
    assert (stored.versions(), stored.versions("n")) == ([1, 3, 4, 5, 6, 7], [1])
    stored.merge("m", "m", keep_versions=1)
    assert stored.versions() == [1, 4, 8]


def test_preconditions(stored):
    only_new = {"If-None-Match": "*"}
    stored.refused(412, "PUT", "/models/m", LEAVES, headers={"If-Match": "*"})
    first = {"If-Match": stored.send("PUT", "/models/m", LEAVES, headers=only_new).headers["etag"]}
    assert stored.send("GET", "/models/m").headers["etag"] == first["If-Match"]
    stored.refused(412, "PUT", "/models/m", LEAVES, headers=only_new)
    assert stored.ok("POST", "/models/m/update", MORE, headers=first)["version"] == 2
    stored.refused(412, "POST", "/models/m/update", MORE, headers=first)
    stored.refused(412, "POST", "/models/m/merge", {"sources": ["m"]}, headers=first)
    stored.refused(412, "DELETE", "/models/m", headers=first)
    stored.refused(412, "DELETE", "/models/m", headers={"If-Match": 'W/"2"'})
    point(stored, "live", 1, headers=only_new)
    point(stored, "live", 2, headers=first)
    stored.refused(412, "PUT", "/models/m/aliases/live", {"version": 1}, headers=first)
    assert stored.ok("PUT", "/models/m", LEAVES, headers={"If-Match": '"7", "2"'})["version"] == 3


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PUT", "/models/new", LEAVES),
        ("POST", "/models/m/update", MORE | {"base": 1, "keep_versions": 1}),
        ("POST", "/models/new/merge", {"sources": ["m"]}),
        ("PUT", "/models/m/aliases/live", {"version": 1}),
        ("DELETE", "/models/m", None),
    ],
)
def test_a_retry_gets_the_first_reply(stored, method, path, body):
    stored.fit(**LEAVES)
    key = {"Idempotency-Key": "once"}
    with ThreadPoolExecutor(4) as threads:
        replies = list(
            threads.map(lambda _: stored.send(method, path, body, headers=key), range(4))
        )
    state = stored.get("/models")
    replies.append(stored.send(method, path, body, headers=key))
    assert replies[0].is_success
    assert len({(r.status_code, r.content, r.headers.get("etag")) for r in replies}) == 1
    assert sum("idempotent-replayed" not in r.headers for r in replies) == 1
    refusal = stored.refused(422, "PUT", "/models/new", LEAVES | {"variant": "lda"}, headers=key)
    assert refusal["code"] == "idempotency_key_reused"
    assert stored.get("/models") == state


def test_a_key_is_free_after_a_failure_or_a_day(stored, monkeypatch):
    key, now = {"Idempotency-Key": "daily"}, time.time()
    stored.refused(404, "POST", "/models/m/update", MORE, headers=key)
    stored.fit(**LEAVES)
    for hours, version in [(0, 2), (23.9, 2), (24.1, 3)]:
        monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * 3600)
        assert stored.ok("POST", "/models/m/update", MORE, headers=key)["version"] == version


def test_simultaneous_writes_all_count_once(stored):
    with ThreadPoolExecutor(4) as threads:
        fits = list(threads.map(lambda _: stored.fit(**LEAVES)["version"], range(4)))
        list(threads.map(lambda _: stored.update(**MORE, keep_versions=1), range(40)))
    assert sorted(fits) == [1, 2, 3, 4]
    assert stored.get("/models/m")["counts"] == [44, 3]


def test_awkward_text_survives_the_store(stored):
    labels = ["nul\x00here", "'); DROP TABLE gda_versions; --", "楓 🍁"]
    stored.fit([1, 2, 3], labels, features=['"%s\\'])
    summary = stored.get("/models/m")
    assert (summary["classes"], summary["features"]) == (sorted(labels), ['"%s\\'])
