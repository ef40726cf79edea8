"""Models of categories, gaps and vectors, against plain calculations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.api import in_process, notes
from tests.support.business import (
    customers,
    dummy_posterior,
    naive_bayes_joint,
    naive_bayes_posterior,
    records,
)
from tests.support.data import blobs

pytestmark = pytest.mark.usefixtures("templates")

TRAIN, TEST = customers(), customers(60, seed=1)
ROW = {"age": 41, "region": "east", "spend": 0.2, "plan": "gold"}


def fit(api, frame=TRAIN, name="m", **options):
    return api.fit(records(frame), name=name, target="y", **options)


def column(summary, name):
    return next(each for each in summary["columns"] if each["name"] == name)


@pytest.mark.parametrize("variant", ["lda", "qda"])
def test_a_full_covariance_equals_the_fit_on_dummy_columns(api, variant):
    assert fit(api, variant=variant, singular="error")["notes"] == []
    assert_allclose(api.posterior(records(TEST)), dummy_posterior(TRAIN, TEST, variant), atol=1e-10)


@pytest.mark.parametrize("variant", ["gnb", "diagonal_lda"])
@pytest.mark.parametrize("columns", [list(TRAIN), ["region", "plan", "y"], ["age", "y"]])
def test_a_diagonal_one_equals_mixed_naive_bayes(api, variant, columns):
    train, shared = TRAIN[columns], variant == "diagonal_lda"
    summary = fit(api, train, variant=variant)
    assert (summary["notes"], summary["ignored_features"]) == ([], [])
    reply = api.post("posterior", records(TEST), include=["log_likelihoods"])
    assert_allclose(reply["probabilities"], naive_bayes_posterior(train, TEST, shared), atol=1e-12)
    joint = reply["log_likelihoods"] + np.log(summary["priors"])
    assert_allclose(joint, naive_bayes_joint(train, TEST, shared), atol=1e-10)
    own = naive_bayes_joint(train, train, shared)[range(300), pd.factorize(train.y, sort=True)[0]]
    assert summary["log_likelihood"] == pytest.approx(own.sum(), rel=1e-12)


def test_the_summary_speaks_of_columns(api):
    summary = fit(api)
    assert summary["features"] == list(ROW)
    assert [(c["kind"], c["levels"], c["gaps"]) for c in summary["columns"]] == [
        ("number", None, TRAIN.age.isna().sum()),
        ("category", ["east", "north", "south", "west"], 0),
        ("number", None, 0),
        ("category", ["basic", "gold"], TRAIN.plan.isna().sum()),
    ]
    assert column(summary, "age")["fill"] == [pytest.approx(TRAIN.age.mean())]
    assert summary == api.get("/models/m")


def test_levels_match_in_any_case_and_spelling_of_a_number(api):
    frame = TRAIN.assign(
        region=TRAIN.region.mask(TRAIN.index % 2 == 1, TRAIN.region.str.upper() + " ")
    )
    frame["plan"] = frame.plan.map({"basic": 1, "gold": 2})
    summary = fit(api, frame, variant="lda", categorical=["PLAN"])
    assert (len(column(summary, "region")["levels"]), column(summary, "plan")["levels"]) == (
        4,
        [1, 2],
    )
    fit(api, name="clean", variant="lda")
    rows = [ROW | {"region": " East", "plan": plan} for plan in (2, 2.0, "2", "2.0")]
    assert_allclose(api.posterior(rows), api.posterior([ROW] * 4, "clean"), atol=1e-12)


@pytest.mark.parametrize("variant", ["qda", "lda", "gnb"])
def test_an_unseen_level_counts_as_not_measured(api, variant):
    fit(api, variant=variant)
    fit(api, TRAIN.drop(columns="region"), "without", variant=variant)
    reply = api.post("posterior", [ROW | {"region": "mars"}, ROW, ROW | {"age": None}])
    assert_allclose(reply["probabilities"][0], api.posterior([ROW], "without")[0], atol=1e-12)
    assert reply["n_missing"] == [1, 0, 1]
    assert '"region" has "mars"' in notes(reply)["unseen_level"]
    gap = [ROW | {"region": None}]
    problem = api.refused(422, "POST", "/models/m/predict", {"rows": gap})
    assert problem["errors"][0]["loc"] == ["rows", 0, "region"]
    assert_allclose(
        api.posterior(gap, missing="marginalize"), reply["probabilities"][:1], atol=1e-12
    )


def test_a_reply_has_n_missing_whenever_the_model_learned_gaps(api):
    fit(api)
    fit(api, name="complete", missing="drop")
    assert api.post("predict", [ROW])["n_missing"] == [0]
    assert api.post("predict", [ROW | {"plan": None, "age": None}])["n_missing"] == [2]
    assert "n_missing" not in api.post("predict", [ROW], "complete")


def test_updates_inherit_the_treatment_of_gaps(api):
    gappy = {"rows": [ROW | {"spend": None, "y": "a"}], "target": "y"}
    fit(api, missing="drop")
    assert (
        api.ok("POST", "/models/m/update", gappy | {"rows": [*gappy["rows"], ROW | {"y": "a"}]})[
            "dropped_rows"
        ]
        == 1
    )
    fit(api, TRAIN.dropna(), missing="error")
    api.refused(422, "POST", "/models/m/update", gappy)
    summary = api.ok("POST", "/models/m/update", gappy | {"missing": "learn"})
    assert (summary["options"]["missing"], column(summary, "spend")["gaps"]) == ("error", 1)
    assert '"spend"' in notes(summary)["first_gaps"]
    summary = api.update([ROW | {"region": "mars", "y": "a"}], target="y")
    assert '"mars" in "region"' in notes(summary)["new_levels"]


def test_a_dropped_class_takes_its_levels_and_gaps_with_it(api):
    frame = TRAIN.assign(
        region=TRAIN.region.mask(TRAIN.y == "c", "mars"), spend=TRAIN.spend.mask(TRAIN.y == "c")
    )
    fit(api, frame, variant="qda", shrinkage=0.2)
    found = api.merge("m", "m", drop_classes=["c"])
    expected = fit(api, frame[frame.y != "c"], "other", variant="qda", shrinkage=0.2)
    assert [(c["levels"], c["gaps"]) for c in found["columns"]] == [
        (c["levels"], c["gaps"]) for c in expected["columns"]
    ]
    assert_allclose(api.posterior(records(TEST)), api.posterior(records(TEST), "other"), atol=1e-12)


def test_columns_of_different_kinds_do_not_merge(api):
    coded = TRAIN.assign(plan=TRAIN.plan.map({"basic": 1, "gold": 2}))
    fit(api, coded), fit(api, coded, "other", categorical=["plan"])
    problem = api.refused(422, "POST", "/models/m/merge", {"sources": ["m", "other"]})
    assert '"plan"' in problem["detail"] and "categorical" in problem["detail"]


def test_rare_levels_past_the_bound_are_pooled_in_any_order(api):
    rng = np.random.default_rng(0)
    towns = np.repeat([f"t{j:03}" for j in range(400)], [20] * 100 + [2] * 300)
    frame = pd.DataFrame(
        {"town": towns, "x": rng.normal(size=2600), "y": rng.integers(2, size=2600)}
    )
    summary = fit(api, frame, variant="lda")
    assert column(summary, "town")["levels"] == sorted(set(towns))[:100]
    assert column(summary, "town")["pooled"] and "pooled_levels" in notes(summary)
    pooled = frame.assign(town=frame.town.where(frame.town < "t100", "other"))
    expected = dummy_posterior(pooled, pooled[1990:2010], "lda")
    assert_allclose(api.posterior(records(frame[1990:2010])), expected, atol=1e-10)
    fit(api, frame[2000:], "parts", variant="lda", categorical=["town"])
    api.update(records(frame[:2000]), name="parts", target="y")
    assert_allclose(api.posterior(records(frame[1990:2010]), "parts"), expected, atol=1e-10)


def test_shrinkage_does_not_trust_a_level_of_two_rows(api):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"shop": ["rare"] * 2 + ["usual"] * 998, "y": [1] * 2 + [0] * 948 + [1] * 50}
    )
    fit(api, frame.assign(x=rng.normal(size=1000)), variant="lda", shrinkage=0.01)
    assert 0.1 < api.posterior([{"shop": "rare", "x": 0}])[0, 1] < 0.5


def test_a_vector_is_its_numbers(api, variant):
    rows, labels = blobs(60, 4)
    api.fit(rows, labels, "flat", variant=variant)
    nested = [{"emb": row[:3], "size": row[3]} for row in rows.tolist()]
    summary = api.fit(nested, labels, variant=variant)
    assert (summary["features"], column(summary, "emb")["size"]) == (["emb", "size"], 3)
    for form in (nested, rows, [list(row.values()) for row in nested]):
        assert_allclose(api.posterior(form), api.posterior(rows, "flat"), atol=1e-13)
    whole, flat = (
        api.post("explain", rows[:1], ref)["items"][0]["contributions"] for ref in ("m", "flat")
    )
    assert whole == pytest.approx([sum(flat[:3]), flat[3]])
    problem = api.refused(
        422, "POST", "/models/m/predict", {"rows": [nested[0], {"emb": [1, 2], "size": 1}]}
    )
    assert "rows[1]" in problem["detail"] and "a list of 3" in problem["detail"]


def test_a_missing_vector_is_one_gap(api):
    rows, labels = blobs(60, 3)
    nested = [{"emb": row if j % 7 else None} for j, row in enumerate(rows.tolist())]
    assert column(api.fit(nested, labels, variant="lda"), "emb")["gaps"] == 9
    filled = np.column_stack([rows * (np.arange(60) % 7 > 0)[:, None], np.arange(60) % 7 == 0])
    api.fit(filled, labels, "flat", variant="lda")
    reply = api.post("posterior", nested)
    assert_allclose(reply["probabilities"], api.posterior(filled, "flat"), atol=1e-11)
    assert sum(reply["n_missing"]) == 9


@pytest.mark.parametrize("variant", ["lda", "gnb", "diagonal_lda", "isotropic"])
def test_leave_one_out_equals_refitting(api, variant):
    frame = customers(45, gaps=0)
    body = {"rows": records(frame), "target": "y", "priors": "uniform"}
    (item,) = api.ok("POST", "/compare", body | {"variants": [variant], "folds": "loo"})["items"]
    losses = []
    for j, row in enumerate(body["rows"]):
        fit(api, frame.drop(j), variant=variant, priors="uniform")
        losses.append(-np.log(api.posterior([row])[0, "abc".index(row["y"])]))
    assert (item["folds"], item["log_loss"]) == ("loo", pytest.approx(np.mean(losses), rel=1e-9))


def test_auto_cross_validates_with_gaps_when_only_diagonal_variants_fit():
    with in_process(limits={"max_full_features": 3}) as api:
        summary = fit(api)
    assert summary["variant"] in ("gnb", "diagonal_lda")
    assert summary["validation"]["accuracy"] > 0.5
