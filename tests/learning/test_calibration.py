"""Calibrated probabilities, and what a fit says to expect of them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax
from sklearn import metrics

from gda_service.estimator import GDAClassifier
from gda_service.learning.validation.folds import stratified_folds
from tests.support.api import notes
from tests.support.data import blobs, log_likelihoods, textbook
from tests.support.reference import FOLDER, needs_reference


def echoes(n_rows, seed=0):
    """Eight noisy copies of one measurement, which naive Bayes counts eight times."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    measured = rng.normal(labels, 1 + labels / 2)
    return measured[:, None] + rng.normal(size=(n_rows, 8)) / 5, labels


ROWS, LABELS = echoes(900)


@pytest.fixture
def calibrated(api):
    api.fit(ROWS, LABELS, variant="gnb", calibrate=True)
    return api


def test_the_scale_minimises_the_log_loss_of_refitting_without_each_row(api):
    rows, labels = echoes(300)
    labels = np.minimum(labels, 1)
    summary = api.fit(rows, labels, variant="diagonal_lda", calibrate=True)
    held_out = np.vstack(
        [
            log_likelihoods(
                rows[at],
                *textbook(np.delete(rows, at, 0), np.delete(labels, at), "diagonal_lda")[1:],
            )
            for at in range(300)
        ]
    )
    shift = np.log(summary["priors"]) + list(summary["calibration"]["offsets"].values())
    best = minimize_scalar(
        lambda scale: -log_softmax(shift + scale * held_out, axis=1)[range(300), labels].mean(),
        bounds=(0, 1),
    )
    assert summary["calibration"]["scale"] == pytest.approx(best.x, rel=0.01)
    assert summary["validation"]["log_loss"] == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"variant": "gnb", "calibrate": True},
        {"variant": "qda", "shrinkage": 0.9, "calibrate": True},
        {},
    ],
)
def test_validation_foretells_the_results_on_new_rows(api, options):
    expected = api.fit(*echoes(3000), **options)["validation"]
    rows, labels = echoes(20_000, seed=1)
    found = api.post("evaluate", rows, labels=labels, include=["curves"])
    for measure in ("accuracy", "log_loss", "auc", "baseline_accuracy", "baseline_log_loss"):
        assert found[measure] == pytest.approx(expected[measure], abs=0.03)
    reliability = found["per_class"][0]["curves"]["reliability"]
    gaps = np.subtract(reliability["observed_share"], reliability["mean_probability"])
    assert np.average(abs(gaps), weights=reliability["n_rows"]) < 0.04


def test_on_pure_noise_validation_claims_no_more_than_chance(api):
    summaries = [
        api.fit(np.random.default_rng(seed).normal(size=(60, 40)), np.arange(60) % 2)
        for seed in range(12)
    ]
    accuracy, auc = (
        np.mean([s["validation"][name] for s in summaries]) for name in ("accuracy", "auc")
    )
    assert max(accuracy, auc) < 0.55
    assert accuracy < np.mean([s["selection"]["chosen"]["accuracy"] for s in summaries])


def test_named_variants_and_plain_qda_stay_the_textbooks(api):
    assert api.fit(ROWS, LABELS, variant="gnb")["calibration"] is None
    rows, labels = blobs(4000, 3, 3)
    summary = api.fit(rows, labels)
    assert summary["calibration"] is None and summary["validation"]["accuracy"] > 0.7
    api.fit(rows, labels, "named", variant="qda")
    assert np.array_equal(api.posterior(rows), api.posterior(rows, "named"))
    assert api.fit(rows, labels, calibrate=True)["calibration"]["scale"] == pytest.approx(
        1, abs=0.1
    )
    assert "not_calibrated" in notes(api.fit(rows[:12], labels[:12], variant="lda", calibrate=True))


def test_every_answer_agrees_with_the_calibration(api, variant):
    summary = api.fit(ROWS, LABELS, variant=variant, calibrate=True)
    scale, offsets = summary["calibration"].values()
    rows, log_priors = ROWS[:20], np.log(summary["priors"])
    gaussian = log_likelihoods(rows, *textbook(ROWS, LABELS, variant)[1:])
    shift = np.array(list(offsets.values()))
    expected = log_softmax(log_priors + shift + scale * gaussian, axis=1)
    assert_allclose(api.posterior(rows), np.exp(expected), atol=1e-10)
    uniform = softmax(shift + scale * gaussian, axis=1)
    assert_allclose(api.posterior(rows, priors="uniform"), uniform, atol=1e-10)

    reply = api.post("posterior", rows, include=["scores", "log_likelihoods", "log_density"])
    assert_allclose(log_softmax(reply["scores"], axis=1), expected, atol=1e-9)
    assert_allclose(reply["log_likelihoods"], gaussian, atol=1e-9)
    assert_allclose(reply["log_density"], logsumexp(gaussian + log_priors, axis=1), atol=1e-9)
    for item, row in zip(api.post("explain", rows)["items"], expected, strict=True):
        assert item["log_odds"] == pytest.approx(row[item["label"]] - row[item["against"]])
        assert item["base"] + sum(item["contributions"]) == pytest.approx(item["log_odds"])
    (boundary,) = api.get("/models/m/boundary", classes=[0, 2])["items"]
    quadratic = np.array(boundary["quadratic"] or np.zeros((8, 8)))
    log_odds = np.vecdot(rows @ quadratic + boundary["linear"], rows) + boundary["constant"]
    assert_allclose(log_odds, expected[:, 2] - expected[:, 0], atol=1e-9)


def test_gaps_are_calibrated_alike_whichever_way_they_are_scored(calibrated):
    row = [*ROWS[0, :5].tolist(), None, None, None]
    alone, among_many = (
        calibrated.posterior([row] * n, missing="marginalize")[0] for n in (1, 9000)
    )
    assert_allclose(alone, among_many, atol=1e-12)
    nothing = calibrated.posterior([[None] * 8], missing="marginalize")[0]
    assert_allclose(nothing, np.bincount(LABELS) / 900)


def test_it_travels_with_the_model(calibrated):
    api, expected = calibrated, calibrated.posterior(ROWS)
    api.ok("PUT", "/models/typed/parameters", api.get("/models/m/parameters"))
    api.ok("PUT", "/models/file/import", content=api.send("GET", "/models/m/export").content)
    api.merge("document", api.get("/models/m/statistics"), classes=[0, 1, 2])
    for name in ("typed", "file", "document"):
        assert_allclose(api.posterior(ROWS, name), expected, atol=1e-12)


def test_updates_keep_it_and_say_when_they_have_outgrown_it(calibrated):
    api, before = calibrated, calibrated.get("/models/m")["calibration"]
    after = api.update(ROWS[:30] + 9, [-1] * 30)
    assert after["calibration"] == before | {"offsets": {"-1": 0} | before["offsets"]}
    assert "outgrown_calibration" not in notes(after)
    assert "900 rows" in notes(api.update(*echoes(4000)))["outgrown_calibration"]


def test_it_does_not_outlive_the_covariance_that_it_was_made_for(calibrated):
    api = calibrated
    assert api.merge("kept", "m", priors="uniform", estimator="mle", singular="error")[
        "calibration"
    ]
    assert "calibration_dropped" in notes(api.merge("other", "m", variant="diagonal_lda"))
    assert api.merge("removed", "m", calibrate=False)["calibration"] is None
    problem = api.refused(422, "PATCH", "/models/removed", {"calibrate": True})
    assert problem["code"] == "calibration_needs_rows"


def test_a_class_far_away_does_not_flatten_two_close_ones(api):
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [60, 60, 2000])
    rows = rng.normal(size=(2120, 2)) + np.array([0, 2, 1e5])[labels, None]
    summary = api.fit(rows, labels, variant="lda", calibrate=True)
    assert summary["calibration"]["scale"] == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize(
    "options", [{"priors": {"ok": 0.999, "bad": 0.001}}, {"costs": {"bad": {"ok": 100}}}]
)
def test_classes_that_never_meet_keep_their_rows_under_any_priors_or_costs(api, options):
    rows = [[i % 5 + 100 * (i >= 20), i % 7, i % 3] for i in range(40)]
    api.fit(rows, labels := ["ok"] * 20 + ["bad"] * 20, calibrate=True, **options)
    assert api.predict(rows) == labels


def test_a_calibration_on_noise_does_not_silence_a_class_that_comes_later(api):
    rows = np.random.default_rng(1).normal(size=(60, 30))
    first = api.fit(rows[:40], np.arange(40) % 2, variant="diagonal_lda", calibrate=True)
    assert first["calibration"]["scale"] < 0.01
    assert "calibration_dropped" in notes(api.update(rows[40:] + 2, [2] * 20))
    assert api.posterior(rows[40:] + 2)[:, 2].min() > 0.99


def test_one_class_to_hold_out_gives_no_validation(api):
    summary = api.fit(blobs(61, 3, 1)[0], [0] * 60 + [1])
    assert summary["selection"] and summary["validation"] is None
    assert api.fit(*blobs(60, 3, 2), priors={"0": 1e-320, "1": 1})["validation"]


def test_compare_judges_auto_by_choosing_again_in_each_fold(api):
    rows, labels, held_out = ROWS[:150], LABELS[:150], np.empty((150, 3))
    priors = dict(zip("012", (np.bincount(labels) / 150).tolist(), strict=True))
    for fold in stratified_folds(labels, None, 3, seed=0):
        api.fit(np.delete(rows, fold, 0), np.delete(labels, fold), priors=priors)
        held_out[fold] = api.posterior(rows[fold])
    body = {"rows": rows, "labels": labels, "folds": 3}
    reply = api.ok("POST", "/compare", body | {"variants": ["gnb", "auto"]})
    assert reply["items"][1]["log_loss"] == pytest.approx(metrics.log_loss(labels, held_out))
    assert reply["best"] == "auto" and "worse_than_base_rates" in notes(reply["items"][0])
    assert len(api.ok("POST", "/compare", body | {"variant": "auto"})["items"]) == 7


def test_compare_does_not_recommend_a_model_for_never_finding_the_rare_class(api):
    rng = np.random.default_rng(0)
    labels = (rng.random(3000) < 0.03).astype(int)
    rows = np.column_stack(
        [rng.normal(1.2 * labels), rng.normal(size=3000) * 1000, np.arange(3000)]
    )
    reply = api.ok("POST", "/compare", {"rows": rows, "labels": labels})
    items = {item["variant"]: item for item in reply["items"]}
    assert items["shared_isotropic"]["auc"] < 0.6 < 0.75 < items[reply["best"]]["auc"]
    assert "row_number" in notes(reply)


@needs_reference
@pytest.mark.parametrize(
    ("per_class", "accuracy", "log_loss"), [(None, 0.94, 0.273), (10, 0.855, 0.587)]
)
def test_text_embeddings_beat_logistic_regression(per_class, accuracy, log_loss):
    """The log-losses to beat are those of scikit-learn's `LogisticRegression(C=100)`."""
    data = dict(np.load(Path(FOLDER, "banking77.npz")))
    labels, truth = data["train_labels"], data["test_labels"]
    rows = np.sort(
        np.concatenate([np.flatnonzero(labels == k)[:per_class] for k in np.unique(labels)])
    )
    model = GDAClassifier().fit(data["train"][rows], labels[rows])
    outputs = model._classify(data["test"], "probabilities", "typicality").outputs
    assert np.mean(model.classes_[outputs["probabilities"].argmax(axis=1)] == truth) >= accuracy
    assert metrics.log_loss(truth, outputs["probabilities"]) < log_loss
    assert np.mean(outputs["typicality"] < 0.01) <= 0.025


def test_a_named_variant_is_cross_validated_on_request_and_stays_the_same(api, variant):
    rows, labels = blobs(90, 3)
    rows = rows + np.random.default_rng(0).normal(scale=3, size=rows.shape)
    assert api.fit(rows, labels, "plain", variant=variant)["validation"] is None
    summary = api.fit(rows, labels, variant=variant, cross_validate=True)
    assert summary["calibration"] is None
    assert_allclose(api.posterior(rows), api.posterior(rows, "plain"), rtol=0, atol=0)
    body = {"rows": rows, "labels": labels, "variant": variant, "folds": "loo"}
    [held_out] = api.ok("POST", "/compare", body)["items"]
    for name in ("accuracy", "log_loss"):
        assert summary["validation"][name] == pytest.approx(held_out[name])
