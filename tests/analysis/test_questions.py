"""Parameters, boundaries, distributions, samples, projections and explanations."""

import math
from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gda_service.analysis.projection import projection
from gda_service.core.encoding import Encoding
from gda_service.core.fitting import fit
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.statistics import Statistics
from gda_service.core.variants import QDA
from tests.support.data import BASE_LABELS, BASE_ROWS, LEAVES, SHARED, UNIT_FREE, blobs, textbook

AWKWARD = np.column_stack(
    [np.full(9, 7), BASE_ROWS, BASE_ROWS.sum(axis=1), [0, 0, 0, 0, 1, 0, 1, 1, 0]]
)
TWO = {"variant": "qda", "classes": ["a", "b"], "priors": [0.5, 0.5], "means": [[0, 0], [1, 1]]}
IDENTITY = [[1, 0], [0, 1]]


@pytest.fixture(params=["regular", "repaired"])
def fitted(request, api, variant):
    """Fits `m`, and gives the rows."""
    rows, labels = blobs(120, 4, 3) if request.param == "regular" else (AWKWARD, BASE_LABELS)
    api.fit(rows, labels, variant=variant)
    return rows


def log_probabilities(api, rows, **options):
    return np.array(
        api.post("posterior", rows, include=["log_probabilities"], **options)["log_probabilities"]
    )


def test_what_get_returns_put_accepts_and_it_scores_identically(api, fitted):
    parameters = api.get("/models/m/parameters", include=["precision", "log_determinant"])
    summary = api.ok("PUT", "/models/copy/parameters", parameters)
    assert (summary["counts"], summary["log_likelihood"]) == (None, None)
    assert api.posterior(fitted, "copy").tolist() == api.posterior(fitted).tolist()
    api.refused(409, "GET", "/models/copy/statistics")
    api.refused(409, "POST", "/models/copy/update", {"rows": fitted[:1], "labels": [0]})
    api.refused(409, "POST", "/models/n/merge", {"sources": ["copy"]})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"covariance": [IDENTITY, [[1, 0.5], [0.4, 1]]]}, ['class "b"', "symmetric"]),
        ({"covariance": [[[1, 2], [2, 1]], IDENTITY]}, ['class "a"', "positive definite"]),
        ({"covariance": [IDENTITY, [[1, 0], [0, -1]]]}, ['class "b"', "positive definite"]),
        ({"covariance": [IDENTITY, [[1]]]}, ['class "b"', "1 x 1", "2 x 2"]),
        ({"covariance": [IDENTITY]}, ["each class"]),
        ({"covariance": IDENTITY}, ["covariance[0][0]", "list"]),
        ({"means": [[0, 0], [1]]}, ['class "b"', "means"]),
        ({"variant": "gnb", "covariance": [[1, 1], [1, 0]]}, ['class "b"']),
        ({"variant": "shared_isotropic", "covariance": 0}, ["positive"]),
        ({"variant": "quadratic"}, ["variant", "'qda'"]),
        ({"priors": [1]}, ["priors"]),
        ({"priors": [1, 0]}, ["priors[1]"]),
        ({"features": ["a", "b", "c"]}, ["means"]),
        ({"mean": 1}, ['Did you mean "means"?']),
    ],
)
def test_parameters_are_checked(api, change, words):
    body = TWO | {"covariance": [IDENTITY, IDENTITY]} | change
    detail = api.refused(422, "PUT", "/models/m/parameters", body)["detail"]
    assert all(word in detail for word in words), detail


def test_the_shapes_of_the_leaves_boundaries(api, variant):
    api.fit(**LEAVES, variant=variant)
    (item,) = api.get("/models/m/boundary")["items"]
    assert item["shape"] == {"qda": "hyperbola", "gnb": "ellipse", "isotropic": "circle"}.get(
        variant, "line"
    )
    assert (item["quadratic"] is None, item["thresholds"]) == (variant in SHARED, None)


@pytest.mark.parametrize("units", [[1, 1], [1e-6, 1e9]])
def test_a_shape_does_not_depend_on_units_or_offsets(api, units):
    api.fit(np.array(LEAVES["rows"]) * units + 1e3 * np.array(units), LEAVES["labels"])
    assert api.get("/models/m/boundary")["items"][0]["shape"] == "hyperbola"


@pytest.mark.parametrize(
    ("second", "mean", "prior", "shape"),
    [
        ([1, 1], [1, 1], 0.5, "line"),
        ([4, 1], [0, 1], 0.5, "parabola"),
        ([4, 1], [1, 0], 0.5, "parallel_lines"),
        ([4, 0.25], [0, 0], 0.5, "crossing_lines"),
        ([4, 4], [0, 0], 0.99, "none"),
        ([4, 4], [0, 0], 0.8, "touching"),
        ([1, 1], [0, 0], 0.5, "everywhere"),
        ([1, 1, 1], [1, 0, 0], 0.5, "plane"),
        ([2, 2, 2], [1, 0, 0], 0.5, "sphere"),
        ([2, 3, 4], [1, 0, 0], 0.5, "ellipsoid"),
        ([2, 3, 1], [1, 0, 0], 0.5, "cylinder"),
        ([2, 3, 0.5], [1, 0, 0], 0.5, "hyperboloid"),
        ([1], [2], 0.5, "point"),
    ],
)
def test_special_shapes_are_named_in_any_orientation(api, second, mean, prior, shape):
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(len(mean), len(mean)))).Q
    covariance = [np.eye(len(mean)), turn @ np.diag(second) @ turn.T]
    means = [np.zeros(len(mean)), turn @ mean]
    api.ok(
        "PUT",
        "/models/m/parameters",
        TWO | {"priors": [1 - prior, prior], "means": means, "covariance": covariance},
    )
    assert api.get("/models/m/boundary")["items"][0]["shape"] == shape


def test_equations_reproduce_the_log_odds(api, fitted):
    page, features = api.get("/models/m/boundary"), api.get("/models/m")["features"]
    points = np.random.default_rng(0).normal(size=(20, len(features))) * 3
    logs, x = (
        log_probabilities(api, points),
        points[:, [features.index(name) for name in page["features"]]],
    )
    reversed_pair = api.get("/models/m/boundary", classes=[1, 0])["items"]
    for item in page["items"] + reversed_pair:
        quadratic = (
            0 if item["quadratic"] is None else np.einsum("nd,de,ne->n", x, item["quadratic"], x)
        )
        first, second = item["classes"]
        assert_allclose(
            quadratic + x @ item["linear"] + item["constant"],
            logs[:, second] - logs[:, first],
            atol=1e-9,
        )


def test_boundaries_are_paged(api):
    api.fit(*blobs(100, 2, 5), variant="lda")
    pairs, page = [], {"next": 0}
    while page["next"] is not None:
        page = api.get("/models/m/boundary", limit=3, after=page["next"])
        pairs += [tuple(item["classes"]) for item in page["items"]]
    assert pairs == list(combinations(range(5), 2))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_thresholds_on_width_alone(api, offset):
    api.fit(np.array(LEAVES["rows"])[:, 0] + offset, LEAVES["labels"])
    thresholds = api.get("/models/m/boundary")["items"][0]["thresholds"]
    assert_allclose(
        np.subtract(thresholds, offset), [9.62833970, 29.35125213], atol=1e-6 if offset else 1e-8
    )


def test_the_distribution_of_width(leaves):
    oak = leaves.get("/models/m/distribution", feature="Width", above=10)["items"][0]
    assert (oak["label"], oak["probability"]) == ("oak", pytest.approx(0.12065872, abs=1e-8))
    assert_allclose(oak["interval"], [3.98630774, 11.51369226], atol=1e-8)
    law = stats.norm(oak["mean"], oak["sd"])
    for query, expected in [
        ({"above": 40}, law.sf(40)),
        ({"below": -20}, law.cdf(-20)),
        ({"above": 5, "below": 8}, law.cdf(8) - law.cdf(5)),
    ]:
        found = leaves.get("/models/m/distribution", feature="width", **query)["items"][0][
            "probability"
        ]
        assert found == pytest.approx(expected, rel=1e-11, abs=0)
    for query in ("", "feature=depth", "feature=width&above=2&below=1", "feature=width&coverage=1"):
        leaves.refused(422, "GET", f"/models/m/distribution?{query}")


def test_samples_have_the_models_moments_and_are_seeded(api, variant):
    rows, labels = blobs(90, 3, 2)
    api.fit(rows, labels, variant=variant, priors={"0": 0.7, "1": 0.3})
    drawn = api.ok("POST", "/models/m/sample", {"n": 40_000, "seed": 1})
    _, *expected = textbook(rows, labels, variant)
    priors, *found = textbook(drawn["rows"], drawn["labels"], "qda")
    assert priors[0] == pytest.approx(0.7, abs=0.01)
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, atol=0.06)
    again = [
        api.ok("POST", "/models/m/sample", {"n": 3, "label": 1, "seed": seed})
        for seed in (5, 5, None)
    ]
    assert again[0] == again[1] != again[2] and again[0]["labels"] == [1, 1, 1]
    api.refused(413, "POST", "/models/m/sample", {"n": 10**12})


def test_samples_obey_the_relations_that_the_model_ignores(api):
    api.fit(AWKWARD, BASE_LABELS, variant="lda")
    rows = np.array(api.ok("POST", "/models/m/sample", {"n": 5})["rows"])
    assert_allclose(rows[:, 0], 7)
    assert_allclose(rows[:, 3], rows[:, 1] + rows[:, 2], atol=1e-9)


def test_a_cached_projection_is_not_given_for_other_weights():
    rows, labels = blobs(100, 4, 3)
    statistics = Statistics.of_rows(
        Encoding.of_numbers(tuple("abcd")), range(3), QDA.level, rows, labels
    )
    model = fit(statistics, CovarianceSpec(QDA)).model
    for k, weights in enumerate(np.eye(3)):
        scaling = projection(model, weights).scaling
        assert_allclose(scaling.T @ model.covariance[k] @ scaling, np.eye(2), atol=1e-12)


def test_projection_whitens_within_classes_and_orders_the_spread_between(api, variant):
    rows, labels = blobs(100, 4, 3)
    api.fit(rows, labels, variant=variant)
    reply = api.post("project", rows)
    priors, means, covariances = textbook(rows, labels, variant)
    scaling = np.array(reply["scaling"])
    assert_allclose(
        scaling.T @ np.tensordot(priors, covariances, 1) @ scaling, np.eye(2), atol=1e-12
    )
    assert_allclose(reply["coordinates"], (rows - rows.mean(axis=0)) @ scaling, atol=1e-12)
    between = np.cov((means @ scaling).T, aweights=priors, ddof=0)
    assert_allclose(between / between.trace(), np.diag(reply["explained_ratio"]), atol=1e-12)
    assert reply["explained_ratio"][0] >= reply["explained_ratio"][1]


def test_contributions_add_up_to_the_log_odds_against_the_runner_up(api, fitted):
    logs = log_probabilities(api, fitted)
    for item, row in zip(api.post("explain", fitted)["items"], logs, strict=True):
        assert [item["against"], item["label"]] == row.argsort()[-2:].tolist()
        assert item["log_odds"] == pytest.approx(
            row[item["label"]] - row[item["against"]], abs=1e-10
        )
        assert item["base"] + sum(item["contributions"]) == pytest.approx(
            item["log_odds"], abs=1e-10
        )


def test_contributions_are_shapley_values(api, variant):
    rows, labels = blobs(60, 3, 2)
    api.fit(rows, labels, variant=variant)
    (item,) = api.post("explain", rows[:1])["items"]
    start, expected = textbook(rows, labels, variant)[1].mean(axis=0), np.zeros(3)
    for order in permutations(range(3)):
        path = [np.where(np.isin(range(3), order[:moved]), rows[0], start) for moved in range(4)]
        logs = log_probabilities(api, np.array(path))
        expected[list(order)] += np.diff(
            logs[:, item["label"]] - logs[:, item["against"]]
        ) / math.factorial(3)
    assert_allclose(item["contributions"], expected, atol=1e-12)


@pytest.mark.parametrize("variant", UNIT_FREE)
def test_contributions_depend_on_neither_order_nor_units(api, variant):
    rows, labels = blobs(60, 3, 3)
    changed = (rows * [1e6, 1e-4, -2] + [1e9, 5, 0])[:, ::-1]
    found = []
    for data in (rows, changed):
        api.fit(data, labels, variant=variant)
        found.append(
            np.array([item["contributions"] for item in api.post("explain", data)["items"]])
        )
    assert_allclose(found[1][:, ::-1], found[0], atol=1e-8)


def test_a_missing_feature_contributes_nothing(leaves):
    rows = [{"id": "a", "width": None, "height": 16}, {"id": "b", "width": 12, "height": 16}]
    reply = leaves.post("explain", rows, missing="marginalize", id="id")
    item, p_oak = reply["items"][0], leaves.posterior(rows, missing="marginalize")[0, 0]
    assert (reply["ids"], item["contributions"][0]) == (["a", "b"], 0)
    assert item["base"] + item["contributions"][1] == pytest.approx(np.log(p_oak / (1 - p_oak)))


def test_one_class_or_no_feature_is_never_a_server_error(api, variant):
    api.fit([[1, 2], [2, 5]], [0, 0], variant=variant)
    assert api.get("/models/m/boundary")["items"] == []
    for path in ("/models/m/explain?of=log_odds", "/models/m/project"):
        assert api.refused(422, "POST", path, {"rows": [1, 2]})["code"] == "needs_two_classes"
    api.fit([[1, 2]] * 3, [0, 1, 1], variant=variant)
    assert api.get("/models/m/boundary")["items"][0]["shape"] == "none"
    assert api.post("explain", [1, 2])["items"][0]["contributions"] == [0, 0]
    assert api.ok("POST", "/models/m/sample", {"n": 1})["rows"] == [[1, 2]]
    assert api.ok("PUT", "/models/n/parameters", api.get("/models/m/parameters"))[
        "ignored_features"
    ] == ["x1", "x2"]
