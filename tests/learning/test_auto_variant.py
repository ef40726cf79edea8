"""What a fit gives when no variant is named."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import entropy

from gda_service.learning import sizes
from tests.support.api import notes
from tests.support.data import LEAVES, blobs

RARE_FLAG = {
    "rows": [[-1, 0], [1, 0], [0, 1], [-1, 0], [1, 0]],
    "labels": ["good"] * 3 + ["bad"] * 2,
    "weights": [990, 990, 20, 100, 100],
}


def choice(summary):
    return tuple(summary["options"][name] for name in ("variant", "pooling", "shrinkage"))


def one_shape(n_rows, n_features, seed, correlated):
    """Two classes that share a covariance."""
    rng = np.random.default_rng(seed)
    labels, rows = np.arange(n_rows) % 2, rng.normal(size=(n_rows, n_features))
    rows += 3 * correlated * rng.normal(size=(n_rows, 1))
    rows[:, 0] += 2 * labels
    return rows * np.geomspace(1, 1000, n_features), labels


@pytest.mark.parametrize("as_copies", [False, True])
def test_a_flag_that_one_class_never_raised_does_not_condemn_the_rest(api, as_copies):
    rows, labels, weights = RARE_FLAG.values()
    copies = np.repeat(rows, weights, axis=0), np.repeat(labels, weights)
    summary = api.fit(*copies) if as_copies else api.fit(**RARE_FLAG)
    assert api.posterior([[1, 0]])[0, 0] == pytest.approx(0.09, abs=0.01)
    assert notes(summary) == {}


def test_a_repaired_variant_that_loses_to_the_base_rates_says_so(api):
    warning = notes(api.fit(**RARE_FLAG, variant="qda"))["worse_than_base_rates"]
    measured = api.ok("POST", "/models/m/evaluate", RARE_FLAG)["log_loss"]
    assert f"{measured:.3g}" in warning and "0.305" in warning
    assert "worse_than_base_rates" in notes(api.update([[1, 0]], ["good"]))
    assert "worse_than_base_rates" not in notes(api.update([[0, 1]], ["bad"], weights=[2]))
    sharp = api.fit([2, 2, 5, 6], [0, 0, 1, 1], variant="qda")
    assert set(notes(sharp)) == {"singular_covariance"}


def test_so_does_an_uncalibrated_choice(api):
    rng = np.random.default_rng(1)
    summary = api.fit(rng.normal(size=(40, 30)), np.arange(40) % 2, calibrate=False)
    assert "cross-validation" in notes(summary)["worse_than_base_rates"]
    assert "worse_than_base_rates" in notes(api.ok("PATCH", "/models/m", {"threshold": {"1": 0.4}}))


def test_only_a_few_rows_of_two_features_go_without_a_choice(api):
    for small in (api.fit(**LEAVES), api.fit(*blobs(29, 2)), api.fit(*blobs(29, 1))):
        assert (choice(small), small["selection"]) == (("qda", 0, 0), None)
    assert api.fit(*blobs(30, 2))["selection"]
    assert api.fit(*blobs(29, 3))["selection"]
    assert api.fit(*blobs(90, 2), weights=[1 / 90] * 90)["selection"]


@pytest.mark.parametrize("separation", [1, 100])
@pytest.mark.parametrize("seed", range(5))
def test_plentiful_gaussian_classes_get_plain_qda(api, seed, separation):
    rows, labels = blobs(6000, 4, 3, seed)
    assert choice(api.fit(rows + separation * labels[:, None], labels)) == ("qda", 0, 0)


def test_rare_counts_do_not_make_the_default_worse_than_the_base_rates(api):
    rng = np.random.default_rng(0)
    labels = (rng.random(6000) < 0.05).astype(int)
    counts = rng.poisson(0.01, (6000, 4)) * rng.geometric(0.3, (6000, 4))
    rows = np.column_stack([rng.normal(labels, 1), counts])
    losses = []
    for options in ({}, {"variant": "qda"}):
        api.fit(rows[:2000], labels[:2000], **options)
        losses.append(api.post("evaluate", rows[2000:], labels=labels[2000:])["log_loss"])
    assert losses[0] < entropy([0.05, 0.95]) < losses[1]


@pytest.mark.parametrize("shape", [(60, 20), (20, 40)])
def test_heavy_weights_do_not_pass_for_evidence(api, shape):
    rows, labels = one_shape(1000, shape[1], 0, correlated=False)
    training, rng = (rows[: shape[0]], labels[: shape[0]]), np.random.default_rng(0)
    assert choice(api.fit(*training, weights=[10] * shape[0])) == choice(api.fit(*training))
    api.fit(*training, weights=rng.uniform(500, 1500, shape[0]))
    assert api.post("evaluate", rows, labels=labels)["log_loss"] < 2
    assert min(api.post("posterior", rows, include=["typicality"])["typicality"]) > 0


def test_one_mistyped_value_does_not_decide_the_choice(api):
    rows, labels = one_shape(2000, 6, 0, correlated=True)
    typed = rows.copy()
    typed[0, 5] += 1e6
    api.fit(typed, labels)
    assert api.post("evaluate", rows, labels=labels)["accuracy"] > 0.75


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("second_class", [False, True])
def test_likelihood_decides_where_the_labels_cannot(api, seed, second_class):
    normal = np.random.default_rng(seed).normal([1000, 7, 20], [30, 0.1, 1], (8, 3))
    rows = np.vstack([normal, normal[::-1] + np.array([5000, 0, 0])]) if second_class else normal
    api.fit(rows, np.arange(len(rows)) // 8)
    usual, caustic = api.post(
        "posterior", [normal.mean(axis=0), [1000, 14, 20]], include=["typicality"]
    )["typicality"]
    assert usual > 0.9 and caustic < 1e-3


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_default_models_merge_whatever_each_chose(api, order):
    parts = {"a": blobs(3000, 8, 2), "b": one_shape(40, 8, 0, correlated=False)}
    chosen = {name: api.fit(*parts[name], name=name)["options"] for name in parts}
    assert chosen["a"]["variant"] == "qda" and chosen["b"]["variant"] in ("gnb", "diagonal_lda")
    api.update(*parts["b"], name="b")
    rows, labels = map(np.concatenate, zip(parts["a"], parts["b"], parts["b"], strict=True))
    for sources in (order, [api.get(f"/models/{name}/statistics") for name in order]):
        api.merge("merged", *sources, replace=True, calibrate=False)
        api.fit(rows, labels, **chosen[order[0]])
        assert_allclose(api.posterior(rows, "merged"), api.posterior(rows), atol=1e-9)


def test_large_ones_keep_only_what_they_need_and_merge_as_the_simpler(api, monkeypatch):
    monkeypatch.setattr(sizes, "_LARGEST_SPARE_SCATTER", 0)
    parts = {"a": blobs(3000, 8, 2), "b": one_shape(40, 8, 0, correlated=False)}
    chosen = {name: api.fit(*parts[name], name=name) for name in parts}
    assert api.get("/models/b/statistics")["kind"] == "diagonal"
    merged = api.merge("merged", "a", "b", calibrate=False)
    assert merged["selection"] == chosen["b"]["selection"]
    rows, labels = map(np.concatenate, zip(*parts.values(), strict=True))
    api.fit(rows, labels, **chosen["b"]["options"])
    assert_allclose(api.posterior(rows, "merged"), api.posterior(rows), atol=1e-9)
    api.refused(422, "POST", "/models/other/merge", {"sources": ["a", "b"], "variant": "qda"})


def test_a_default_model_can_change_variant_and_drop_a_class(api):
    rows, labels = blobs(45, 8, 3)
    assert choice(api.fit(rows, labels)) != ("qda", 0, 0)
    assert choice(api.merge("changed", "m", variant="lda", drop_classes=[2])) == ("lda", 0, 0)
    api.fit(rows, labels, "given", shrinkage=0.2)
    assert choice(api.merge("given", "given", variant="lda")) == ("lda", 0, 0.2)
    api.fit(rows[labels < 2], labels[labels < 2], variant="lda")
    assert_allclose(api.posterior(rows, "changed"), api.posterior(rows), atol=1e-9)


def test_separate_covariances_must_gain_more_than_noise_over_pooled_ones(api):
    """With heavy tails, a few hundred rows make them look a little better, and they are not."""
    ratios = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        labels = np.arange(2120) % 2
        rows = rng.standard_t(4, (2120, 12)) + labels[:, None] / 2
        api.fit(rows[:120], labels[:120])
        found = api.post("evaluate", rows[120:], labels=labels[120:])
        ratios.append(found["log_loss"] / found["baseline_log_loss"])
    assert max(ratios) < 0.9
