"""Every question can be asked of a model with categories and gaps, in the table's own columns."""

import numpy as np
import pandas as pd
import pytest
from jsonschema_rs import validate
from numpy.testing import assert_allclose

from tests.support.api import in_process, notes
from tests.support.business import customers, records

TRAIN, TEST = customers(3000), customers(40, seed=1)
COLUMNS = ["age", "region", "spend", "plan"]
MODELS = {
    "qda": {"variant": "qda"},
    "lda": {"variant": "lda"},
    "gnb": {"variant": "gnb", "calibrate": True},
    "diagonal": {"variant": "diagonal_lda"},
    "default": {},
}


@pytest.fixture(scope="module")
def api():
    with in_process() as api:
        for name, options in MODELS.items():
            api.fit(records(TRAIN), name=name, target="y", **options)
        yield api


@pytest.fixture(params=MODELS)
def ref(request):
    return request.param


def test_contributions_are_by_column_and_add_up(api, ref):
    rows = records(TEST.assign(region=TEST.region.mask(TEST.index < 3, "mars")))
    reply = api.post("explain", rows, ref)
    logs = np.array(
        api.post("posterior", rows, ref, include=["log_probabilities"])["log_probabilities"]
    )
    assert reply["features"] == COLUMNS and "unseen_level" in notes(reply)
    for item, row in zip(reply["items"], logs, strict=True):
        odds = row["abc".index(item["label"])] - row["abc".index(item["against"])]
        assert item["base"] + sum(item["contributions"]) == pytest.approx(odds, abs=1e-10)
    assert [item["contributions"][1] for item in reply["items"][:3]] == [0, 0, 0]


def test_a_levels_contribution_is_the_ratio_of_its_frequencies(api):
    (item,) = api.post("explain", records(TEST[:1]), "diagonal")["items"]
    counts = pd.crosstab(TRAIN.region, TRAIN.y).loc[TEST.region[0]] + 1
    expected = np.log(counts[item["label"]] / counts[item["against"]])
    assert item["contributions"][1] == pytest.approx(expected)


def test_the_boundary_is_the_log_odds(api, ref):
    page = api.get(f"/models/{ref}/boundary", classes=["a", "c"])
    fill = api.get(f"/models/{ref}")["columns"][0]["fill"][0]

    def value(row, term):
        name, _, level = term.partition("=")
        if level:
            return float(row[name] == (None if level == "(missing)" else level))
        return fill if row[name] is None else row[name]

    x = np.array([[value(row, term) for term in page["features"]] for row in records(TEST)])
    (item,) = page["items"]
    found = x @ item["linear"] + item["constant"]
    found += 0 if item["quadratic"] is None else np.vecdot(x @ item["quadratic"], x)
    chances = api.posterior(records(TEST), ref)
    assert_allclose(found, np.log(chances[:, 2] / chances[:, 0]), atol=1e-9)


def test_samples_are_rows_like_the_training_ones(api, ref):
    reply = api.ok("POST", f"/models/{ref}/sample", {"n": 12_000, "seed": 1})
    drawn = pd.DataFrame(reply["rows"], columns=reply["features"]).assign(y=reply["labels"])
    for name in ("region", "plan"):
        found, true = (
            pd.crosstab(f[name].fillna("?"), f.y, normalize="columns") for f in (drawn, TRAIN)
        )
        assert_allclose(found, true, atol=0.03)
    assert_allclose(drawn.groupby("y").age.mean(), TRAIN.groupby("y").age.mean(), atol=0.6)
    assert drawn.age.std() == pytest.approx(TRAIN.age.std(), rel=0.04)
    assert drawn.age.isna().mean() == pytest.approx(TRAIN.age.isna().mean(), abs=0.02)
    if ref == "qda":
        found, true = (f[f.y == "a"].groupby("region").age.mean() for f in (drawn, TRAIN))
        assert_allclose(found, true, atol=1.2)
    assert "notes" not in api.post("posterior", reply["rows"][:200], ref)


def test_samples_keep_a_category_that_another_decides(api):
    api.fit(
        records(
            TRAIN.assign(side=TRAIN.region.isin(["east", "west"]).map({True: "x", False: "z"}))
        ),
        name="nested",
        target="y",
        variant="lda",
    )
    rows = api.ok("POST", "/models/nested/sample", {"n": 500, "seed": 1})["rows"]
    assert {(row[1], row[4]) for row in rows} == {
        ("east", "x"),
        ("west", "x"),
        ("north", "z"),
        ("south", "z"),
    }


@pytest.mark.parametrize("ref", ["qda", "gnb", "lda"])
def test_distributions_are_of_what_was_measured(api, ref):
    items, groups = (
        api.get(f"/models/{ref}/distribution", feature="age")["items"],
        TRAIN.groupby("y").age,
    )
    assert_allclose([item["mean"] for item in items], groups.mean(), rtol=1e-12)
    pooled = np.sqrt(((TRAIN.age - groups.transform("mean")) ** 2).mean())
    assert_allclose(
        [item["sd"] for item in items], pooled if ref == "lda" else groups.std(ddof=0), rtol=1e-10
    )
    assert_allclose([item["missing"] for item in items], 1 - groups.count() / 1000, atol=1e-3)
    reply = api.get(f"/models/{ref}/distribution", feature="PLAN")
    shares = pd.crosstab(TRAIN.y, TRAIN.plan.fillna("zz"), normalize="index")
    assert reply["levels"] == ["basic", "gold"]
    assert_allclose(
        [[*item["shares"], item["missing"]] for item in reply["items"]], shares, atol=2e-3
    )


def test_typicality_is_honest_and_finds_an_outlier(api, ref):
    rows = records(customers(3000, seed=2))
    rows[0] |= {"spend": 12}
    found = np.array(api.post("posterior", rows, ref, include=["typicality"])["typicality"])
    assert found[0] < 0.001
    assert (found < 0.01).mean() < 0.02
    # Among several classes a row is judged in the one that suits it best, so fewer are unusual.
    api.fit(records(TRAIN[TRAIN.y == "a"]), name="one", target="y", **MODELS[ref])
    own = api.post(
        "posterior", [row for row in rows if row["y"] == "a"], "one", include=["typicality"]
    )
    assert 0.07 < np.mean(np.array(own["typicality"]) < 0.1) < 0.13


def test_a_rare_level_is_atypical_where_there_are_no_numbers(api):
    frame = TRAIN[["region", "plan", "y"]].assign(plan=TRAIN.plan.mask(TRAIN.index < 3, "trial"))
    api.fit(records(frame), name="text", target="y", variant="gnb")
    rows = [{"region": "north", "plan": plan} for plan in ("basic", "trial")]
    usual, rare = api.post("posterior", rows, "text", include=["typicality"])["typicality"]
    assert usual > 0.5 and rare < 0.01
    assert "north" in api.get("/models/text/plot", format="json")["svg"]


def test_evaluating_scores_gaps_as_learned(api, ref):
    found = api.post("evaluate", records(TEST), ref, target="y", missing="drop")
    truth = api.posterior(records(TEST), ref)[range(40), TEST.y.map("abc".index)]
    assert (found["n_rows"], found["log_loss"]) == (40, pytest.approx(-np.log(truth).mean()))


def test_projections_have_unit_variance_within_classes(api):
    points = pd.DataFrame(api.post("project", records(TRAIN), "lda")["coordinates"])
    assert_allclose((points - points.groupby(TRAIN.y).transform("mean")).var(ddof=0), 1)
    unseen = {"rows": records(TEST.assign(region="mars"))}
    assert api.refused(422, "POST", "/models/lda/project", unseen)["code"] == "unseen_level"


@pytest.mark.parametrize("ref", ["lda", "gnb"])
def test_pictures_name_columns_and_levels(api, ref):
    whole = api.post("plot", records(TEST), ref, target="y", format="json")
    assert "40 rows" in whole["description"] and set(whole["features"]) <= set(COLUMNS)
    two = api.post("plot", records(TEST), ref, target="y", format="json", features=["age", "spend"])
    assert two["features"] == ["age", "spend"]
    assert f"{TEST.age.isna().sum()} with gaps" in two["description"]
    bars = api.get(f"/models/{ref}/plot", features="plan", format="json")["svg"]
    assert all(f">{level}<" in bars for level in ("basic", "gold", "(missing)"))
    problem = api.refused(422, "GET", f"/models/{ref}/plot", params={"features": ["age", "plan"]})
    assert '"plan" is a category' in problem["detail"]


def test_a_models_docs_offer_its_levels(api, ref):
    document = api.get(f"/models/{ref}/openapi.json")
    operation = document["paths"][f"/models/{ref}/posterior"]["post"]
    body, row = (
        operation["requestBody"]["content"]["application/json"]["example"],
        document["components"]["schemas"]["Row"],
    )
    assert row["properties"]["plan"]["anyOf"][0]["enum"] == ["basic", "gold"]
    validate(row, body["rows"][0])
    expected = operation["responses"]["200"]["content"]["application/json"]["example"]
    assert api.ok("POST", f"/models/{ref}/posterior", body) == expected


def test_under_qda_a_category_starts_from_a_random_level(api):
    frame = TRAIN[["region", "y"]][TRAIN.y != "c"]
    api.fit(records(frame), name="levels", target="y", variant="qda")
    shares = pd.crosstab(frame.region, frame.y, normalize="columns").mean(axis=1)
    items = api.post("explain", [[level] for level in shares.index], "levels")["items"]
    towards_a = [item["contributions"][0] * (1 if item["label"] == "a" else -1) for item in items]
    assert shares @ towards_a == pytest.approx(0, abs=1e-10)
