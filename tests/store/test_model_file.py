"""Export, import and `load`: a version moves whole, and no file can do harm."""

import json
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gda_service import load
from gda_service.errors import GdaError
from tests.support.api import in_process
from tests.support.data import LEAVES, blobs, posterior, textbook

ROWS, LABELS = blobs(90, 3, 3)
# A constant column, and one that two others fix.
AWKWARD = np.column_stack([ROWS, np.full(90, 7.0), ROWS[:, 0] + ROWS[:, 1]])
IDENTITY = {"name", "version", "parent", "aliases", "created_at", "stored_bytes", "model"}


def exported(api, ref="m"):
    return api.send("GET", f"/models/{ref}/export").raise_for_status().content


def imported(api, content, name="copy"):
    return api.ok("PUT", f"/models/{name}/import", content=content)


def anonymous(reply):
    return {name: value for name, value in reply.items() if name not in IDENTITY}


def assert_same_model(first, first_ref, second, second_ref):
    def answers(api, ref):
        summary = api.get(f"/models/{ref}")
        rows = np.array(api.ok("POST", f"/models/{ref}/sample", {"n": 6, "seed": 0})["rows"])
        rows[0] += 1
        rows = rows.tolist()
        rows[1][0] = None
        scores = api.post("posterior", rows, ref, include=["typicality"], missing="marginalize")
        documents = ["parameters", "statistics"] if summary["counts"] else ["parameters"]
        return list(
            map(anonymous, [summary, scores, *(api.get(f"/models/{ref}/{d}") for d in documents)])
        )

    assert answers(first, first_ref) == answers(second, second_ref)
    assert exported(first, first_ref) == exported(second, second_ref)


@pytest.mark.parametrize(
    "rows",
    [ROWS, AWKWARD, np.ones((90, 2)), ROWS * 1e140 + 1e146],
    ids=["plain", "awkward", "flat", "huge"],
)
def test_a_version_moves_to_another_server_bit_for_bit(api, variant, rows):
    api.fit(rows, LABELS, variant=variant, pooling=0.2, weights=np.linspace(0.1, 1, 90))
    with in_process() as other:
        imported(other, exported(api))
        assert_same_model(api, "m", other, "copy")
        api.update(rows[:9], LABELS[:9])
        other.update(rows[:9], LABELS[:9], "copy")
        assert_same_model(api, "m", other, "copy")


def test_so_do_a_choice_its_notes_and_given_parameters(stored):
    rows = [[None] * 5, *AWKWARD.tolist()]
    labels = ["é", *np.array(["é", "日本", 'a"\n\0b'])[LABELS].tolist()]
    summary = stored.fit(rows, labels, missing="drop", priors="uniform")
    assert summary["selection"] and summary["dropped_rows"] and summary["notes"]
    stored.ok("PUT", "/models/typed/parameters", stored.get("/models/m/parameters"))
    for ref in ("m", "typed"):
        imported(stored, exported(stored, ref))
        assert_same_model(stored, ref, stored, "copy")
    assert stored.refused(409, "GET", "/models/copy/statistics")["code"] == "no_statistics"


def test_and_every_version_of_format_1(tmp_path):
    shutil.copy(Path(__file__).with_name("released") / "format-1.sqlite", tmp_path / "gda.db")
    with in_process(tmp_path / "gda.db") as old, in_process() as new:
        names = [model["name"] for model in old.get("/models")["items"]]
        assert len(names) > 6
        for ref in (f"{name}@{number}" for name in names for number in old.versions(name)):
            imported(new, exported(old, ref))
            assert_same_model(old, ref, new, "copy")


def test_an_import_is_a_write_like_any_other(leaves):
    reply = leaves.send("GET", "/models/m/export")
    assert reply.headers["content-disposition"] == 'attachment; filename="m-1.gda"'
    assert (
        leaves.send("GET", "/models/m/export", headers={"If-None-Match": '"1"'}).status_code == 304
    )
    request = {"content": reply.content, "headers": {"Idempotency-Key": "k"}}
    for _ in range(2):
        assert leaves.ok("PUT", "/models/m/import?keep_versions=1", **request)["version"] == 2
    assert leaves.versions() == [2]
    leaves.refused(412, "PUT", "/models/m/import", **request | {"headers": {"If-None-Match": "*"}})


def taken_apart(content):
    first, manifest, doubles = content.split(b"\n", 2)
    return first, json.loads(manifest), np.frombuffer(doubles, "<f8").copy()


def put_together(first, manifest, doubles, n_parameters):
    """As someone who has read the format's description would, with the right checksums."""
    blobs = {"parameters": doubles[:n_parameters], "statistics": doubles[n_parameters:]}
    for name, part in blobs.items():
        if isinstance(manifest.get("blobs"), dict) and isinstance(
            manifest["blobs"].get(name), dict
        ):
            manifest["blobs"][name]["crc32"] = zlib.crc32(part.tobytes())
    rest = json.dumps({k: v for k, v in manifest.items() if k != "crc32"}).encode()[1:]
    return b'%s\n{"crc32":"%08x",%s\n%s' % (first, zlib.crc32(rest), rest, doubles.tobytes())


def test_the_format_is_the_documented_one(leaves):
    first, manifest, doubles = taken_apart(exported(leaves))
    assert first == b"gda-service model, format 2"
    assert list(manifest) == [
        "crc32",
        "features",
        "columns",
        "na_values",
        "classes",
        "gaussian",
        "calibration",
        "flexible",
        "training",
        "notes",
        "retain_versions",
        "blobs",
    ]
    shapes = manifest["blobs"]["parameters"]["shapes"]
    assert shapes == {"means": [2, 2], "covariance": [2, 2, 2], "sizes": [2], "used": [2]}
    oak = np.array(LEAVES["rows"][:4])
    assert_allclose(doubles[6:8], oak.mean(axis=0))
    assert_allclose(doubles[:3], np.cov(oak.T, ddof=0)[np.tril_indices(2)])
    assert imported(leaves, put_together(first, manifest, doubles, 14))["counts"] == [4, 3]


def test_any_flipped_bit_or_cut_is_refused(leaves, tmp_path):
    content, path = exported(leaves), tmp_path / "m.gda"
    flipped = (
        content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]
        for at in range(len(content))
    )
    for damaged in (
        *flipped,
        *(content[:end] for end in range(0, len(content), 7)),
        content + b"\n",
    ):
        path.write_bytes(damaged)
        with pytest.raises(GdaError):
            load(path)
    problem = leaves.refused(422, "PUT", "/models/m/import", content=content[:-1] + b"\1")
    assert "checksum" in problem["detail"] and leaves.versions() == [1]
    assert "--data-binary" in leaves.refused(400, "PUT", "/models/m/import", LEAVES)["detail"]
    newer = content.replace(b"format 2", b"format 3")
    assert leaves.refused(422, "PUT", "/models/m/import", content=newer)["code"] == "newer_format"


def places_in(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (*path, key)
        if isinstance(item, dict | list):
            yield from places_in(item, (*path, key))


def test_an_altered_file_is_refused_or_is_a_working_model(api):
    api.fit(AWKWARD, LABELS, variant="qda", pooling=0.2)
    content = exported(api)
    first, manifest, doubles = taken_apart(content)
    n_parameters = len(doubles) - (3 + 15 + 45 + 3 * len(manifest["gaussian"]["ignored"]))
    assert imported(api, put_together(first, manifest, doubles, n_parameters))

    def alterations():
        values = [None, -1, 10**12, 1e300, "x", [], {}, True, [0, 0]]
        for number, (*parents, key) in enumerate(places_in(manifest)):
            for value in (values * 2)[number % 9 :][:3]:
                holder = copy = taken_apart(content)[1]
                for parent in parents:
                    holder = holder[parent]
                holder[key] = value
                yield copy, doubles
        for at in range(len(doubles)):
            for value in ([np.nan, -1, 1e300], [0, -1e300, 1e-300])[at % 2]:
                yield manifest, np.where(np.arange(len(doubles)) == at, value, doubles)

    n_refused = 0
    rows = [AWKWARD[0].tolist(), [None, *AWKWARD[1, 1:].tolist()]]
    scoring = {"rows": rows, "missing": "marginalize", "include": ["typicality"]}
    for altered in alterations():
        reply = api.send(
            "PUT", "/models/c/import", content=put_together(first, *altered, n_parameters)
        )
        assert reply.status_code in (200, 201, 413, 422), reply.text
        n_refused += not reply.is_success
        uses = {"posterior": scoring, "sample": {"n": 2}, "merge": {"sources": ["c"]}}
        for action, body in uses.items() if reply.is_success else ():
            used = api.send("POST", f"/models/c/{action}", body)
            assert used.status_code in (200, 422), (action, altered)
            # NaN would be written as null.
            assert action == "merge" or used.is_error or b"null" not in used.content, used.text
    assert n_refused > 400


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("max_classes", 2),
        ("max_features", 2),
        ("max_full_features", 2),
        ("max_model_bytes", 400),
        ("max_file_bytes", 400),
        ("max_json_bytes", 400),
    ],
)
def test_the_limits_of_the_importing_server_hold(api, limit, value):
    api.fit(ROWS, LABELS, variant="qda")
    with in_process(limits={limit: value}) as small:
        problem = small.refused(413, "PUT", "/models/m/import", content=exported(api))
    assert f"GDA_{limit.upper()}" in problem["detail"]


@pytest.fixture
def file(api, tmp_path):
    api.fit(ROWS, np.array(["a", "b", "c"])[LABELS], variant="qda", features=["u", "v", "w"])
    (path := tmp_path / "m.gda").write_bytes(exported(api))
    return path


def test_load_scores_rows_in_any_form(api, file):
    model, frame = (
        load(file),
        pd.DataFrame(ROWS, columns=list("uvw"))[["w", "u", "v"]].assign(note="x"),
    )
    assert (model.classes, model.features) == (("a", "b", "c"), ("u", "v", "w"))
    assert_allclose(
        model.predict_proba(ROWS), posterior(ROWS, *textbook(ROWS, LABELS, "qda")), atol=1e-12
    )
    assert_array_equal(model.predict_proba(ROWS), api.posterior(ROWS))
    for rows in (
        ROWS.tolist(),
        list(map(tuple, ROWS)),
        frame,
        pl.from_pandas(frame),
        frame.to_dict("records"),
    ):
        assert_allclose(model.predict_proba(rows), api.posterior(ROWS), atol=1e-14)
        assert model.predict(rows).tolist() == api.predict(ROWS)


def test_load_takes_the_options_and_gives_the_errors_of_the_service(api, file):
    model, options = load(str(file)), {"missing": "marginalize", "priors": {"a": 1, "b": 5, "c": 1}}
    expected = api.posterior([[None, 1, 2]], **options)
    gaps = (
        [[None, 1, np.float32(2)]],
        [np.nan, 1, 2],
        {"u": np.nan, "v": 1, "w": 2},
        np.ma.masked_equal([[9, 1, 2]], 9),
    )
    for rows in gaps:
        assert_allclose(model.predict_proba(rows, **options), expected)
        with pytest.raises(GdaError, match="missing in 1 row"):
            model.predict(rows)
    assert set(model.predict(ROWS, threshold={"b": 0})) == {"b"}
    for rows in ([[1, 2]], [[1, 2, 3], [1]], [["1", 2, 3]], [{"u": np.inf, "v": 1, "w": 1}], []):
        with pytest.raises(GdaError):
            model.predict(rows)


def test_load_matches_a_pandas_row_or_a_named_tuple_by_name(api, file):
    model, frame = load(file), pd.DataFrame(ROWS, columns=list("uvw"))[["w", "u", "v"]]
    expected = api.predict(ROWS)
    assert frame.apply(lambda row: model.predict(row)[0], axis=1).tolist() == expected
    for rows in (
        list(frame.itertuples()),
        [row for _, row in frame.iterrows()],
        frame.to_records(),
        sparse.csr_array(ROWS),
    ):
        assert model.predict(rows).tolist() == expected
    assert model.predict({"u": pd.NA, "v": 1, "w": 2}, missing="marginalize")


def test_a_file_cannot_bring_endless_notes(leaves):
    first, manifest, doubles = taken_apart(exported(leaves))
    content = put_together(first, manifest | {"notes": [["a", "b"]] * 1000}, doubles, 14)
    assert (
        leaves.refused(422, "PUT", "/models/m/import", content=content)["code"]
        == "invalid_model_file"
    )


def test_load_imports_no_web_framework_or_database(file):
    script = "import sys, gda_service; gda_service.load(sys.argv[1]).predict([1, 2, 3]); "
    script += "print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, file], text=True).split()
    assert "gda_service.prediction.predictor" in loaded
    unwanted = {
        "fastapi",
        "starlette",
        "uvicorn",
        "httpx",
        "sqlalchemy",
        "sklearn",
        "gda_service.api",
    }
    assert unwanted.isdisjoint(loaded)
