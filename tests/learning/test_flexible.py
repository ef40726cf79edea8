"""`variant: "flexible"`: what it can learn, and that it keeps the other variants' promises."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import make_moons

from tests.support.api import in_process, notes
from tests.support.business import customers, records
from tests.support.data import blobs


def tangled(n_rows, seed):
    """The label follows a bump in one number, and an interaction of another with a category."""
    frame, rng = customers(n_rows, seed), np.random.default_rng(seed + 100)
    is_east = frame.region.isin(["east", "west"])
    odds = 4 * np.where(is_east, 1, -1) * np.tanh(2 * frame.spend - 1) + 3 * np.cos(
        frame.age.fillna(40) / 4
    )
    return frame.assign(y=np.where(rng.logistic(size=n_rows) < odds, "yes", "no"))


TRAIN, LATER, TEST = tangled(900, 0), tangled(300, 1), tangled(400, 2)
LATER = LATER.assign(
    region=LATER.region.mask(LATER.index < 9, "mars"), spend=LATER.spend.mask(LATER.index > 290)
)
ROWS = records(TEST[:40])


def fit(api, frame, name, **options):
    return api.fit(records(frame), name=name, target="y", **options)


def parts(summary):
    return [part["name"] for part in summary["flexible"]["parts"]]


@pytest.fixture(scope="module")
def api():
    with in_process() as api:
        fit(api, TRAIN, "m", variant="flexible")
        yield api


def test_it_follows_what_no_gaussian_can(api):
    summary, plain = api.get("/models/m"), fit(api, TRAIN, "plain")
    assert (summary["variant"], parts(summary)) == ("flexible", ["gaussian", "ramps", "waves"])
    found, gaussian = (
        api.post("evaluate", records(TEST), ref, target="y") for ref in ("m", "plain")
    )
    assert found["log_loss"] < 0.85 * gaussian["log_loss"] and plain["flexible"] is None
    assert summary["validation"]["log_loss"] == pytest.approx(found["log_loss"], abs=0.07)


def test_a_checkerboard(api):
    rows = np.random.default_rng(0).uniform(0, 4, (4000, 2))
    labels = rows.astype(int).sum(axis=1) % 2
    api.fit(rows[:2000], labels[:2000], "board", variant="flexible")
    assert api.post("evaluate", rows[2000:], "board", labels=labels[2000:])["accuracy"] > 0.9


def test_the_posterior_is_the_documented_sum_of_three_gaussian_models(api):
    rows, labels = make_moons(400, noise=0.3, random_state=0)
    rows = np.column_stack(
        [rows, np.random.default_rng(0).normal(size=400) * (1 + 2 * (labels == 0) ** 2)]
    )
    summary = api.fit(rows, labels, "moons", variant="flexible")
    basis = {
        k: np.array(v) for k, v in api.get("/models/moons/statistics")["expansion"]["basis"].items()
    }
    sources = basis["sources"].astype(int)
    ramps = np.clip((rows[:, sources] - basis["lows"]) / basis["widths"], 0, 1) - basis["centre"]
    inputs = (ramps * basis["heights"]) @ np.eye(3)[sources]
    angles = inputs @ basis["directions"].reshape(3, -1) + basis["phases"]
    features = {"ramps": ramps, "waves": np.abs(angles - np.round(angles))}
    gaussian, *others = summary["flexible"]["parts"]
    likelihoods = np.array(
        api.post("posterior", rows, "moons", include=["log_likelihoods"])["log_likelihoods"]
    )
    scores = gaussian["weight"] * summary["calibration"]["scale"] * likelihoods
    for part in others:
        x, s = features[part["name"]], part["shrinkage"]
        means = np.array([x[labels == k].mean(axis=0) for k in (0, 1)])
        pooled = np.cov((x - means[labels]).T, ddof=0)
        precision = np.linalg.inv(
            (1 - s) * pooled + s * pooled.diagonal().mean() * np.eye(len(pooled))
        )
        scores -= (
            part["weight"] * np.vecdot((x[:, None] - means) @ precision, x[:, None] - means) / 2
        )
    scores += np.log(summary["priors"]) + list(summary["flexible"]["offsets"].values())
    assert_allclose(api.posterior(rows, "moons"), softmax(scores, axis=1), atol=1e-9)


def test_it_depends_on_neither_units_nor_the_order_of_the_rows(api):
    def rescaled(frame):
        return frame.assign(age=frame.age * 1e-6 + 3, spend=frame.spend * 1e7)

    fit(api, rescaled(TRAIN).sample(frac=1, random_state=0), "other", variant="flexible")
    assert_allclose(
        api.posterior(records(rescaled(TEST[:40])), "other"), api.posterior(ROWS), atol=1e-7
    )
    fit(api, TRAIN, "other", variant="flexible")
    assert api.posterior(ROWS, "other").tolist() == api.posterior(ROWS).tolist()


def test_parts_that_earn_no_weight_are_dropped(api):
    summary = api.fit(*blobs(1500, seed=1), "gaussian", variant="flexible")
    assert (summary["variant"], parts(summary)) == ("flexible", ["gaussian"])
    assert "expansion" not in api.get("/models/gaussian/statistics")


@pytest.mark.parametrize(
    ("rows", "labels"), [([1, 2, 8, 9], "aabb"), (range(50), "a" * 50), ([7] * 40, "ab" * 20)]
)
def test_too_little_to_be_flexible_about(api, rows, labels):
    assert parts(api.fit(list(rows), list(labels), "little", variant="flexible")) == ["gaussian"]
    assert api.update([3], ["c"], "little")["variant"] == "flexible"


def test_on_noise_it_does_not_flatter_itself(api):
    rng = np.random.default_rng(0)
    found = [
        api.fit(rng.normal(size=(100, 8)), [0, 1] * 50, "noise", variant="flexible")["validation"]
        for _ in range(12)
    ]
    assert np.mean([each["accuracy"] for each in found]) < 0.55


def test_updates_and_merges_of_sites_equal_one_fit_under_the_same_choice(api):
    fit(api, pd.concat([TRAIN, LATER]), "whole", like="m")
    api.merge("updated", "m")
    for part in (LATER[:1], LATER[1:]):
        api.update(records(part), name="updated", target="y")
    assert fit(api, LATER[LATER.columns[::-1]], "site", like="m@1")["variant"] == "flexible"
    api.merge("merged", "m", api.get("/models/site/statistics"))
    rows = records(pd.concat([LATER[:5], LATER[-5:]]))
    for name in ("updated", "merged"):
        assert_allclose(api.posterior(rows, name), api.posterior(rows, "whole"), atol=1e-9)
    fit(api, TRAIN, "again", like="m")
    assert_allclose(api.posterior(ROWS, "again"), api.posterior(ROWS), atol=1e-9)


def test_like_serves_a_default_model_too(api):
    first = fit(api, TRAIN, "first")
    second = fit(api, LATER, "second", like="first")
    assert (second["options"], second["calibration"]) == (first["options"], first["calibration"])
    api.merge("both", "first", "second")
    api.update(records(LATER), name="first", target="y")
    assert_allclose(api.posterior(ROWS, "both"), api.posterior(ROWS, "first"), atol=1e-10)
    body = {"rows": ROWS, "target": "y"}
    assert (
        '"shrinkage"'
        in api.refused(422, "PUT", "/models/x", body | {"like": "m", "shrinkage": 0.123})["detail"]
    )
    api.refused(404, "PUT", "/models/x", body | {"like": "absent"})


def test_other_encodings_do_not_merge_unless_the_parts_are_given_up(api):
    fit(api, tangled(600, 5), "stranger", variant="flexible")
    fit(api, TRAIN, "lda", variant="lda")
    for sources in (["m", "stranger"], ["m", "lda"], ["lda", "m"]):
        problem = api.refused(422, "POST", "/models/x/merge", {"sources": sources})
        assert problem["code"] == "encodings_differ" and '"like"' in problem["detail"]
    assert api.merge("given-up", "m", variant="lda")["flexible"] is None
    assert_allclose(api.posterior(ROWS, "given-up"), api.posterior(ROWS, "lda"), atol=1e-12)
    for name, change in (("lda", {"variant": "flexible"}), ("m", {"shrinkage": 0.123})):
        assert api.refused(422, "PATCH", f"/models/{name}", change)["code"] == "flexible_needs_rows"


def test_a_rule_or_priors_can_be_changed_and_a_class_added(api):
    api.merge("changed", "m")
    assert (
        api.ok("PATCH", "/models/changed", {"priors": {"no": 1, "yes": 9}})["variant"] == "flexible"
    )
    assert_allclose(
        api.posterior(ROWS, "changed"), api.posterior(ROWS, priors={"no": 1, "yes": 9}), atol=1e-12
    )
    new = TEST[:60].assign(y="new", age=TEST.age[:60] + 60).dropna()
    api.update(records(new), name="changed", target="y", priors="empirical")
    assert set(api.predict(records(new), "changed")) == {"new"}


def test_a_note_says_when_it_has_outgrown_its_choice(api):
    api.merge("grown", "m")
    assert "outgrown_choice" not in notes(api.update(records(TEST), name="grown", target="y"))
    assert (
        "900 rows"
        in notes(api.update(ROWS, name="grown", target="y", weights=[100] * 40))["outgrown_choice"]
    )


def test_explanations_are_by_column_and_add_up(api):
    rows = [*ROWS, ROWS[0] | {"region": "mars"}, ROWS[0] | {"spend": None}]
    reply = api.post("explain", rows, missing="marginalize")
    odds = np.abs(
        api.post("posterior", rows, missing="marginalize", include=["log_odds"])["log_odds"]
    )
    shares = np.array([item["contributions"] for item in reply["items"]])
    bases = np.array(
        [item["base"] * (1 if item["label"] == "yes" else -1) for item in reply["items"]]
    )
    assert reply["features"] == ["age", "region", "spend", "plan"]
    assert_allclose(
        shares.sum(axis=1) + [item["base"] for item in reply["items"]], odds, atol=1e-10
    )
    # The starting point is one for all rows, so nothing is left over in the base.
    complete = TEST[:40].notna().all(axis=1).to_numpy()
    assert np.ptp(bases[:40][complete]) < 1e-9
    assert shares[40, 1] == shares[41, 2] == 0 and np.abs(shares).mean(axis=0).argmin() == 3


def test_an_unseen_level_is_like_an_average_one(api):
    def odds(plan):
        return np.array(
            api.post("posterior", [row | {"plan": plan} for row in ROWS], include=["log_odds"])[
                "log_odds"
            ]
        )

    assert np.abs(odds("trial") - (odds("gold") + odds("basic")) / 2).mean() < 0.4


def test_the_gaussian_part_answers_for_densities_and_for_a_missing_number(api):
    options = api.get("/models/m")["options"]
    fit(api, TRAIN, "part", **{name: options[name] for name in ("variant", "pooling", "shrinkage")})
    wanted = {"include": ["log_density", "mahalanobis"]}
    found, expected = (api.post("posterior", ROWS, ref, **wanted) for ref in ("m", "part"))
    for name in wanted["include"]:
        assert_allclose(found[name], expected[name], atol=1e-10)
    blank = [dict.fromkeys(["region", "spend"]) | {"age": 40, "plan": "gold"}]
    found, expected = (
        api.post("posterior", blank, ref, missing="marginalize", include=["log_odds"])["log_odds"][
            0
        ]
        for ref in ("m", "part")
    )
    prior, scale = (
        np.diff(np.log(api.get("/models/m")["priors"]))[0],
        api.get("/models/m")["calibration"]["scale"],
    )
    assert found - prior == pytest.approx(scale * (expected - prior))


@pytest.mark.parametrize(("route", "instead"), [("boundary", "/plot"), ("parameters", "/export")])
def test_what_it_has_none_of_names_the_route_to_use(api, route, instead):
    assert instead in api.refused(409, "GET", f"/models/m/{route}")["detail"]


def test_a_file_round_trips_and_small_requests_answer_alike(api):
    api.ok("PUT", "/models/copy/import", content=api.send("GET", "/models/m/export").content)
    assert api.posterior(ROWS, "copy").tolist() == api.posterior(ROWS).tolist()
    assert api.posterior(ROWS).tolist() == api.posterior(ROWS, missing="error").tolist()
    assert api.update(ROWS, name="copy", target="y")["variant"] == "flexible"


def test_a_damaged_basis_is_refused(api):
    document = api.get("/models/m/statistics")
    for name, change in (
        ("sources", lambda a: [9.0] * len(a)),
        ("widths", lambda a: [0.0] * len(a)),
        ("directions", lambda a: a[1:]),
    ):
        basis = document["expansion"]["basis"] | {
            name: change(document["expansion"]["basis"][name])
        }
        source = document | {"expansion": document["expansion"] | {"basis": basis}}
        assert (
            api.refused(422, "POST", "/models/x/merge", {"sources": [source]})["code"]
            == "invalid_document"
        )


def test_a_picture_has_its_own_regions(api):
    rows = np.random.default_rng(0).uniform(0, 5, (1500, 1))
    api.fit(rows, rows[:, 0].astype(int) % 2, "stripes", variant="flexible")
    svg = api.get("/models/stripes/plot", format="json")["svg"]
    assert len(re.findall(r"fill-opacity: 0\.12", svg)) == 2 * 5
    assert "held at the mean" in api.get("/models/m/plot", format="json")["description"]
    assert (
        "2 features at the mean"
        in api.get("/models/m/plot", format="json", features=["age", "spend"])["description"]
    )


def test_compare_judges_it_on_request(api):
    body = {"rows": records(TRAIN[:500]), "target": "y", "folds": 3}
    compared = api.ok("POST", "/compare", body | {"variants": ["lda", "qda", "flexible"]})
    assert compared["best"] == "flexible" and compared["items"][2]["accuracy"] > 0.8
    assert api.get("/variants")["items"][-1]["name"] == "flexible"


def test_rows_past_the_range_of_the_first_fit_are_noted(api):
    heat = np.linspace(0, 100, 300)
    api.fit(heat, np.abs(np.abs(heat - 50) - 20) < 10, variant="flexible")
    assert "outside_fitted_range" not in notes(api.update(heat + 1, heat > 50))
    assert '"x1"' in notes(api.update(heat + 100, heat > 50))["outside_fitted_range"]


def test_a_site_that_lacks_a_class_merges_alike_in_either_order(api):
    frame = customers()
    api.fit(records(frame), target="y")
    api.fit(records(frame[frame.y != "a"]), name="site", target="y", like="m", variant="auto")
    api.merge("one", "m", "site")
    api.merge("two", "site", "m")
    assert_allclose(*(api.posterior(records(frame), name) for name in ("one", "two")), atol=1e-9)
