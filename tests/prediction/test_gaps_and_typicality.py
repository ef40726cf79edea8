import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from gda_service.prediction.typicality import _tail_of_squared_t_sum
from tests.support.api import in_process, notes
from tests.support.data import BASE_LABELS, BASE_ROWS, SHARED, blobs, log_likelihoods, textbook


def with_gaps(rows, missing):
    return np.where(missing, None, rows).tolist()


def test_a_null_gives_the_model_of_the_other_feature(api):
    for variant in ("qda", "lda", "gnb", "diagonal_lda"):
        api.fit(BASE_ROWS, BASE_LABELS, variant=variant)
        api.fit(BASE_ROWS[:, 0], BASE_LABELS, "first", variant=variant)
        reply = api.post("posterior", [[3, None]], missing="marginalize")
        assert reply["n_missing"] == [1]
        assert_allclose(reply["probabilities"], api.posterior([3], "first"), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"pooling": 0.3, "shrinkage": 0.1}])
def test_gaps_give_the_marginal_gaussians(api, variant, options):
    rows, labels = blobs(400, 7, 3)
    api.fit(rows, labels, variant=variant, **options)
    _, means, covariances = textbook(rows, labels, variant, **options)
    # Rare patterns of every size, then one common enough to get a model of its own.
    missing = np.random.default_rng(0).random((60, 7)) < np.linspace(0, 0.9, 60)[:, None]
    missing = np.vstack([missing, np.tile([0, 1, 0, 0, 1, 0, 0], (4000, 1))]).astype(bool)
    queries, priors = np.resize(rows, missing.shape), {"0": 0.5, "1": 0.3, "2": 0.2}
    reply = api.post(
        "posterior",
        with_gaps(queries, missing),
        missing="marginalize",
        priors=priors,
        include=["log_likelihoods"],
    )
    assert reply["n_missing"] == missing.sum(axis=1).tolist()
    for i in [*range(62), -1]:
        seen = ~missing[i]
        expected = np.zeros(3)
        if seen.any():
            expected = log_likelihoods(
                queries[i, seen], means[:, seen], covariances[:, seen][:, :, seen]
            )[0]
        assert_allclose(reply["log_likelihoods"][i], expected, atol=1e-10, rtol=0)
        assert_allclose(
            reply["probabilities"][i], softmax(expected + np.log([0.5, 0.3, 0.2])), atol=1e-10
        )


def test_gaps_in_a_repaired_model_and_in_its_ignored_feature(api, variant):
    api.fit(np.column_stack([np.full(9, 7), BASE_ROWS, BASE_LABELS]), BASE_LABELS, variant=variant)
    rows = [[7, 3, 2.5, None], [None, 3, 2.5, None], [None] * 4]
    reply = api.post(
        "posterior", rows, missing="marginalize", include=["typicality", "mahalanobis"]
    )
    assert reply["n_missing"] == [1, 2, 4]
    assert_allclose(reply["probabilities"][2], [4 / 9, 5 / 9])
    assert (reply["typicality"][2], reply["mahalanobis"][2]) == (1, [0, 0])
    if "isotropic" not in variant:
        assert reply["probabilities"][0] == reply["probabilities"][1]


def test_the_work_on_gaps_is_limited():
    rows, labels = blobs(300, 20, 2)
    body = {
        "rows": with_gaps(rows, np.random.default_rng(0).random(rows.shape) < 0.3),
        "missing": "marginalize",
    }
    with in_process(limits={"max_operations": 3 * 10**6}) as api:
        api.fit(rows, labels, variant="qda")
        assert api.predict(rows)
        for action in ("predict", "explain"):
            assert (
                "GDA_MAX_OPERATIONS"
                in api.refused(413, "POST", f"/models/m/{action}", body)["detail"]
            )


def test_mahalanobis_distances_are_not_squared_and_vanish_at_the_mean(api, variant):
    rows, labels = blobs(2000, 4, 3)
    api.fit(rows, labels, variant=variant)
    _, means, covariances = textbook(rows, labels, variant)
    queries = np.vstack([rows, means])
    deviations = queries[:, None] - means
    expected = np.sqrt(
        np.einsum("nkd,kde,nke->nk", deviations, np.linalg.inv(covariances), deviations)
    )
    assert_allclose(
        api.post("posterior", queries, include=["mahalanobis"])["mahalanobis"], expected, atol=1e-11
    )


@pytest.mark.parametrize(("n_rows", "estimator"), [(6, "mle"), (9, "unbiased"), (500, "mle")])
def test_new_rows_have_uniform_typicality(api, variant, n_rows, estimator):
    """Uniform over the draw of the training rows too, so each of many classes is its own trial."""
    rng, found = np.random.default_rng(0), []
    scales = np.ones(4) if "isotropic" in variant else np.array([1, 10, 0.1, 3])
    mixing = np.diag(scales) + np.triu(np.ones((4, 4)), 1) * (variant in ("qda", "lda"))
    n_classes, n_fits, n_new = (1, 150, 4) if variant in SHARED else (100, 3, 2)
    for _ in range(n_fits):
        labels, new = (np.arange(n_classes).repeat(n) for n in (n_rows, n_new))
        rows, queries = (
            rng.normal(size=(len(k), 4)) @ mixing + 1e5 * k[:, None] for k in (labels, new)
        )
        api.fit(rows, labels, variant=variant, estimator=estimator, keep_versions=1)
        missing = np.zeros(queries.shape, dtype=bool)
        missing[::2, 1] = True
        reply = api.post(
            "posterior", with_gaps(queries, missing), include=["typicality"], missing="marginalize"
        )
        assert "notes" not in reply
        found += reply["typicality"]
    assert stats.kstest(found, "uniform").statistic < 0.08


@pytest.mark.parametrize(
    ("terms", "freedom"), [(1, 2), (2, 1), (3, 4), (10, 2), (50, 5), (2000, 12), (5, 40), (300, 39)]
)
def test_the_law_of_diagonal_distances_matches_a_simulation(terms, freedom):
    draws = 4_000_000 // terms
    sums = (np.random.default_rng(0).standard_t(freedom, (draws, terms)) ** 2).sum(axis=1)
    tails = np.array([0.99, 0.8, 0.5, 0.2, 0.05, 0.01])
    points = np.append(np.quantile(sums, 1 - tails), [1e30, 0])
    found = _tail_of_squared_t_sum(points, np.full(8, float(terms)), np.full(8, float(freedom)))
    assert (np.abs(found[:6] - tails) < 4 * np.sqrt(tails * (1 - tails) / draws) + 1e-3).all()
    assert found[6] < 1e-12 and found[7] > 1 - 1e-6


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1000, 256, 2), {"variant": "lda"}),
        ((300, 100, 2), {"variant": "qda", "pooling": 0.5, "shrinkage": 0.1}),
        ((120, 150, 2), {"variant": "lda", "shrinkage": 0.3}),
        ((60, 50, 2), {"variant": "qda"}),
        ((60, 50, 2), {"variant": "gnb", "pooling": 0.5}),
    ],
)
def test_ordinary_rows_stay_ordinary_with_many_features(api, shape, options):
    rows, labels = blobs(shape[0] + 1000, *shape[1:])
    rows[:, 0] += 30 * labels
    api.fit(rows[1000:], labels[1000:], **options)
    reply = api.post("posterior", np.vstack([rows[:1000], rows[:1] + 3]), include=["typicality"])
    *ordinary, outlier = reply["typicality"]
    assert (
        0.2 < np.median(ordinary) < 0.8
        and np.mean(np.less(ordinary, 0.01)) < 0.06
        and outlier < 1e-4
    )
    assert "notes" not in reply
    api.merge("m", "m", shrinkage=0.05)
    reply = api.post("posterior", rows[:1000], include=["typicality"])
    assert 0.2 < np.median(reply["typicality"]) < 0.8
    assert "approximate" in notes(reply)["approximate_typicality"]


def test_known_parameters_use_the_chi_square_law(api):
    given = {
        "variant": "isotropic",
        "classes": [0],
        "priors": [1],
        "means": [[0, 0, 0]],
        "covariance": [4],
    }
    api.ok("PUT", "/models/m/parameters", given)
    reply = api.post("posterior", [[2, 4, 4]], include=["typicality"])
    assert reply["typicality"] == [pytest.approx(stats.chi2.sf(9, 3))]
