"""Values worked out by hand for the leaves, and the textbook formulas on other shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from tests.support.data import LEAVES, blobs, log_likelihoods, posterior, textbook

AT_12_16 = {
    "qda": (11, [-5.10581353, -7.41496737], 0.90963232),
    "lda": (8, [-5.67279869, -3.64038813], 0.11584180),
    "gnb": (9, [-5.66683957, -4.82434065], 0.30100874),
    "diagonal_lda": (7, [-6.00006531, -3.72374232], 0.09310296),
    "isotropic": (7, [-4.68472316, -5.39051210], 0.66947000),
    "shared_isotropic": (6, [-5.05368747, -4.35652678], 0.33244204),
}
EXTRAS = ["log_probabilities", "scores", "log_likelihoods", "log_density"]


def test_the_leaves_score_as_worked_out(api, variant):
    n_parameters, scores, p_oak = AT_12_16[variant]
    assert api.fit(**LEAVES, variant=variant)["n_parameters"] == n_parameters
    reply = api.post("posterior", [[12, 16]], include=["scores", "log_odds"])
    assert_allclose(reply["scores"], [scores], atol=1e-8, rtol=0)
    assert reply["probabilities"][0][0] == pytest.approx(p_oak, abs=1e-8)
    assert reply["log_odds"] == [pytest.approx(scores[1] - scores[0], abs=2e-8)]
    assert reply["labels"] == ["oak" if p_oak > 0.5 else "maple"]


def test_the_leaves_have_the_worked_parameters(leaves):
    summary, parameters = leaves.get("/models/m"), leaves.get("/models/m/parameters")
    assert (summary["variant"], summary["counts"], summary["notes"]) == ("qda", [4, 3], [])
    assert summary["log_likelihood"] == pytest.approx(-35.83655805, abs=1e-8)
    assert_allclose(parameters["priors"], [4 / 7, 3 / 7])
    assert_allclose(parameters["means"], [[7.75, 11.5], [11, 34 / 3]])
    covariances = [[[3.6875, 2.875], [2.875, 18.75]], [[8 / 3, -2], [-2, 38 / 9]]]
    assert_allclose(parameters["covariance"], covariances)


def test_width_alone(api):
    api.fit([7, 9, 10, 5, 13, 11, 9], LEAVES["labels"], classes=["oak", "maple"])
    assert api.posterior([10])[0, 1] == pytest.approx(0.59226056, abs=1e-8)
    assert api.predict([9.62, 9.63, 29.35, 29.36]) == ["oak", "maple", "maple", "oak"]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((40, 1, 2), {}),
        ((30, 3, 1), {}),
        ((90, 3, 3), {"estimator": "unbiased"}),
        ((90, 4, 3), {"pooling": 0.3, "shrinkage": 0.2}),
        ((90, 4, 3), {"pooling": 1, "estimator": "unbiased"}),
        ((2400, 70, 12), {}),  # several panels, tiles and blocks
    ],
)
def test_everything_follows_the_textbook(api, variant, shape, options):
    rows, labels = blobs(*shape)
    summary = api.fit(rows, labels, variant=variant, **options)
    priors, means, covariances = textbook(rows, labels, variant, **options)
    likelihoods = log_likelihoods(rows, means, covariances)
    joint = likelihoods + np.log(priors)
    expected = {
        "probabilities": posterior(rows, priors, means, covariances),
        "log_probabilities": joint - logsumexp(joint, axis=1, keepdims=True),
        "scores": joint + shape[1] / 2 * np.log(2 * np.pi),
        "log_likelihoods": likelihoods,
        "log_density": logsumexp(joint, axis=1),
        "labels": joint.argmax(axis=1),
    }
    reply = api.post("posterior", rows, include=EXTRAS)
    for name, values in expected.items():
        assert_allclose(reply[name], values, rtol=0, atol=1e-10, err_msg=name)
    assert_allclose(api.posterior(rows), reply["probabilities"], rtol=0, atol=1e-13)
    assert summary["log_likelihood"] == pytest.approx(joint[np.arange(len(rows)), labels].sum())


def test_parameters_have_the_variants_shape(api, variant):
    rows, labels = blobs(90, 4, 3)
    api.fit(rows, labels, variant=variant)
    reply = api.get("/models/m/parameters", include=["precision", "log_determinant"])
    dense = textbook(rows, labels, variant)[2]
    part = {
        "qda": lambda c: c,
        "lda": lambda c: c[0],
        "gnb": lambda c: np.diagonal(c, axis1=1, axis2=2),
        "diagonal_lda": lambda c: np.diag(c[0]),
        "isotropic": lambda c: c[:, 0, 0],
        "shared_isotropic": lambda c: c[0, 0, 0],
    }[variant]
    assert_allclose(reply["covariance"], part(dense), strict=True)
    assert_allclose(reply["precision"], part(np.linalg.inv(dense)), strict=True)
    assert_allclose(np.linalg.slogdet(dense)[1], reply["log_determinant"])


def test_priors_change_the_odds_and_never_a_covariance(api, variant):
    rows, labels = blobs(50, 2, 3)
    _, means, covariances = textbook(rows, labels, variant)
    expected = posterior(rows, [0.7, 0.2, 0.1], means, covariances)
    priors = {"2": 0.1, "0": 0.7, "1": 0.2}
    api.fit(rows, labels, variant=variant)
    assert_allclose(api.posterior(rows, priors=priors), expected, atol=1e-12)
    api.fit(rows, labels, variant=variant, priors=priors)
    assert_allclose(api.posterior(rows), expected, atol=1e-12)
    uniform = posterior(rows, np.ones(3), means, covariances)
    assert_allclose(api.posterior(rows, priors="uniform"), uniform, atol=1e-12)


def test_a_tie_goes_to_the_later_class(api, variant):
    for classes in (["a", "b"], ["b", "a"]):
        api.fit([-1, 1, 3, 5], ["a", "a", "b", "b"], variant=variant, classes=classes)
        reply = api.post("posterior", [2])
        assert (reply["probabilities"], reply["labels"]) == ([[0.5, 0.5]], classes[1:])


def test_automatic_shrinkage_is_the_oas_intensity(api):
    rows, labels = blobs(200, 6, 2)
    rows[:, 1] += 3 * rows[:, 0]
    pooled = textbook(rows, labels, "lda")[2][0]
    s = pooled / np.sqrt(np.outer(np.diag(pooled), np.diag(pooled)))
    square, trace = np.trace(s @ s), np.trace(s)
    intensity = (square + trace**2) / ((200 - 2 + 1) * (square - trace**2 / 6))
    assert 0 < intensity < 1
    api.fit(rows, labels, variant="lda", shrinkage="auto")
    expected = textbook(rows, labels, "lda", shrinkage=intensity)[2][0]
    assert_allclose(api.get("/models/m/parameters")["covariance"], expected)


@pytest.mark.parametrize(
    ("offset", "sd"), [(1, 0.1), (1e6, 0.1000000000349246), (1e7, 0.10000000055879354)]
)
def test_nist_numerical_accuracy_sets(api, offset, sd):
    """NumAcc2 to 4 of NIST's Statistical Reference Datasets; the deviations are R's."""
    values = [float(f"{offset:.0f}.{digit}") for digit in [2, *[1, 3] * 500]]
    api.fit(values, [0] * 1001, estimator="unbiased")
    parameters = api.get("/models/m/parameters")
    assert parameters["means"] == [[pytest.approx(values[0], rel=1e-15)]]
    assert np.sqrt(parameters["covariance"]).item() == pytest.approx(sd, rel=1e-13)
