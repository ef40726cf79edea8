"""Watching a process: one label, the `novel` flag, and what made a row novel."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from tests.support.api import metric_total
from tests.support.business import customers, records
from tests.support.data import LEAVES, VARIANTS, blobs, textbook

CSV = {"Content-Type": "text/csv"}
ROWS, LABELS = blobs(150, 4)


def readings(n_rows, seed, memory=0.9, n_sensors=20):
    """Each follows on from the last."""
    noise = np.random.default_rng(seed).normal(size=(n_rows + 100, n_sensors))
    return lfilter([1], [1, -memory], noise, axis=0)[100:]


def test_one_label_serves_for_every_row_in_any_format(api):
    file = pd.DataFrame(ROWS, columns=list("abcd")).to_csv(index=False)
    for text, label in (("normal", "normal"), ("0", 0), ("true", True), ("007", "007")):
        summary = api.ok("PUT", "/models/m", content=file, headers=CSV, params={"label": text})
        assert (summary["classes"], summary["counts"]) == ([label], [150])
    assert api.ok("POST", "/models/m/update?label=1", content=file, headers=CSV)["classes"] == [
        "007",
        "1",
    ]
    assert api.fit(ROWS, label="0")["classes"] == ["0"]
    assert api.post("evaluate", ROWS, label="0")["accuracy"] == 1
    assert api.refused(422, "PUT", "/models/m", LEAVES | {"label": "oak"})["code"] == "labels_twice"
    assert '"label"' in api.refused(422, "PUT", "/models/m", content=file, headers=CSV)["detail"]


@pytest.mark.parametrize("variant", [*VARIANTS, "auto", "flexible"])
@pytest.mark.parametrize("has_categories", [False, True])
def test_novel_is_typicality_below_the_level_and_changes_nothing_else(api, variant, has_categories):
    frame = (
        customers() if has_categories else pd.DataFrame(ROWS, columns=list("abcd")).assign(y=LABELS)
    )
    api.fit(records(frame), target="y", variant=variant, novelty=0.2)
    rows = records(frame[:40])
    plain = api.post("posterior", rows, novelty=0, include=["typicality"])
    typicality = np.array(plain["typicality"])
    assert "novel" not in plain and 0 < (typicality < 0.2).sum() < 40
    for action in ("predict", "posterior", "explain"):
        assert api.post(action, rows)["novel"] == (typicality < 0.2).tolist()
        assert api.post(action, rows, novelty=0.5)["novel"] == (typicality < 0.5).tolist()
    assert api.post("posterior", rows)["probabilities"] == plain["probabilities"]
    # With an option, a request is scored alone.
    assert api.post("posterior", rows) == api.post("posterior", rows, missing="error")


def test_stored_novelty_is_inherited_and_counted_in_every_form(api):
    api.fit(**LEAVES, novelty=0.05, threshold={"oak": 0.3})
    assert api.update([[8, 12]], label="oak", costs={})["options"]["novelty"] == 0.05
    rows = [[8, 12], [600, 900]]
    assert api.post("predict", rows)["novel"] == [False, True]
    table = api.send("POST", "/models/m/predict", {"rows": rows}, headers={"Accept": "text/csv"})
    assert pd.read_csv(io.StringIO(table.text)).novel.tolist() == [False, True]
    request = {"inputs": [{"name": "x", "shape": [2, 2], "datatype": "FP64", "data": rows}]}
    output = api.ok("POST", "/v2/models/m/infer", request)["outputs"][-1]
    assert output == {"name": "novel", "datatype": "BOOL", "shape": [2], "data": [False, True]}
    assert api.get("/v2/models/m")["outputs"][-1]["name"] == "novel"
    npy = {"Accept": "application/x-npy"}
    assert api.send("POST", "/models/m/posterior", {"rows": rows}, headers=npy).is_success
    assert metric_total(api, "gda_novel_rows_total", model="m") == 4
    assert api.ok("PATCH", "/models/m", {"novelty": 0})["options"]["novelty"] is None
    assert "novel" not in api.post("predict", rows)
    wanted = api.send("POST", "/v2/models/m/infer", request | {"outputs": [{"name": "novel"}]})
    assert '"novelty"' in wanted.json()["error"]


def test_a_contribution_is_the_fall_in_distance_without_that_feature(api, variant):
    api.fit(ROWS, LABELS, variant=variant)
    _, means, covariances = textbook(ROWS, LABELS, variant)
    query = blobs(6, 4, seed=1)[0] * 2
    query[0, 1] = np.nan

    def distance(row, k, kept):
        deviation = (row - means[k])[kept]
        return deviation @ np.linalg.solve(covariances[k][np.ix_(kept, kept)], deviation)

    items = api.post("explain", query, of="typicality", missing="marginalize")["items"]
    for row, item in zip(query, items, strict=True):
        known = ~np.isnan(row)
        whole = distance(row, item["label"], known)
        without = [distance(row, item["label"], known & (np.arange(4) != j)) for j in range(4)]
        assert item["squared_distance"] == pytest.approx(whole)
        assert_allclose(item["contributions"], whole - np.array(without), atol=1e-9)


@pytest.mark.parametrize("variant", ["qda", "lda", "gnb", "flexible"])
def test_a_column_is_left_out_with_all_its_levels(api, variant):
    frame = customers(gaps=0).assign(y="ok")
    api.fit(records(frame), target="y", variant=variant)
    for row in records(frame[:4]):
        explained = api.post("explain", [row])
        blanked = [row | {name: None} for name in explained["features"]]
        rest = api.post("explain", blanked, missing="marginalize")["items"]
        (item,) = explained["items"]
        falls = [item["squared_distance"] - each["squared_distance"] for each in rest]
        assert_allclose(item["contributions"], falls, atol=1e-9)
        assert [item["typicality"]] == api.post("posterior", [row], include=["typicality"])[
            "typicality"
        ]


def test_a_broken_rule_is_named_for_its_row(api):
    api.fit(np.column_stack([ROWS, np.ones(150)]), label="ok", novelty=0.01)
    rows = [[0, 0, 0, 0, 1], [0, 0, 0, 0, 2]]
    found = api.post("explain", rows)
    assert [item["broken_rule"] for item in found["items"]] == [None, "x5"]
    assert found["novel"] == api.post("predict", rows)["novel"] == [False, True]
    assert "1 row in" in api.post("predict", rows)["notes"][0]["message"]


@pytest.mark.parametrize("options", [{}, {"variant": "qda", "shrinkage": 0.1}])
def test_readings_in_time_order_raise_few_false_alarms(api, options):
    shares = {}
    for order in ("time", "shuffled"):
        rows = readings(500, 0)
        rows = rows if order == "time" else np.random.default_rng(0).permutation(rows)
        ranks = api.fit(rows, label="ok", novelty=0.01, **options)["distance_ranks"]
        assert bool(ranks and ranks["in_time_order"]) == (order == "time")
        shares[order] = np.mean(api.post("predict", readings(5000, 1))["novel"])
    assert 0.001 < shares["time"] < 0.04 < shares["shuffled"]


def test_a_sorted_table_is_not_taken_for_a_time_series(api):
    rows = np.random.default_rng(0).lognormal(size=(400, 2))
    ranks = api.fit(rows[rows[:, 0].argsort()], label="ok")["distance_ranks"]
    assert_allclose(ranks["distances"], api.fit(rows, label="ok")["distance_ranks"]["distances"])
