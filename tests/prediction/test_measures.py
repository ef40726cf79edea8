"""The measures and curves of `/evaluate`, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.calibration import calibration_curve

from gda_service.prediction import tally
from tests.support.data import blobs


@pytest.mark.parametrize("n_classes", [2, 4])
def test_measures_with_weights_and_ties(api, n_classes):
    rows, labels = blobs(600, 2, n_classes)
    rows, weights = rows.round(), np.arange(600) % 5 / 2
    api.fit(rows, labels)
    reply, chances = api.post("evaluate", rows, labels=labels, weights=weights), api.posterior(rows)
    truth, weighted = np.eye(n_classes)[labels], {"sample_weight": weights}
    shares = np.tile(weights @ truth / weights.sum(), (600, 1))
    expected = {
        "auc": metrics.roc_auc_score(truth, chances, **weighted),
        "average_precision": metrics.average_precision_score(truth, chances, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, api.predict(rows), **weighted),
        "brier": metrics.brier_score_loss(labels, chances, scale_by_half=False, **weighted),
        "baseline_log_loss": metrics.log_loss(labels, shares, **weighted),
    }
    assert {name: reply[name] for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("n_rows", [150, 3000])
def test_each_point_of_a_curve_is_what_its_threshold_gives(api, n_rows):
    rows, labels = blobs(n_rows, 2, 3)
    api.fit(rows, labels)
    curves = api.post("evaluate", rows, labels=labels, include=["curves"])["per_class"][1]["curves"]
    chances, truth = api.posterior(rows)[:, 1], labels == 1
    given = chances >= np.array(curves["roc"]["thresholds"])[:, None]
    assert 100 < len(given) <= 200 and given[-1].all()
    assert_allclose(curves["roc"]["true_positive_rate"], given[:, truth].mean(axis=1))
    assert_allclose(curves["roc"]["false_positive_rate"], given[:, ~truth].mean(axis=1))
    precision = given[:, truth].sum(axis=1) / given.sum(axis=1)
    assert_allclose(curves["precision_recall"]["precision"], precision)
    found = [curves["reliability"][name] for name in ("observed_share", "mean_probability")]
    assert_allclose(found, calibration_curve(truth, chances, n_bins=10, strategy="uniform"))


def test_pooling_the_ranks_of_many_rows_changes_little(api, monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.sort(rng.random(200_000) < 0.01).astype(int)
    rows = rng.normal(2 * labels)[:, None]
    api.fit(rows, labels, variant="lda")
    exact = api.post("evaluate", rows, labels=labels)["per_class"][1]
    monkeypatch.setattr(tally, "MOST_EXACT_CELLS", 40_000)
    pooled = api.post("evaluate", rows, labels=labels)["per_class"][1]
    assert pooled != exact and pooled == pytest.approx(exact, abs=2e-3)


def test_rows_of_one_class_have_no_auc(leaves):
    reply = leaves.post("evaluate", [[7, 12]], labels=["oak"], include=["curves"])
    assert (reply["auc"], reply["baseline_log_loss"]) == (None, 0)
