"""Singular, badly scaled and far-flung data, on which other tools go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from tests.support.api import notes
from tests.support.data import BASE_LABELS, BASE_ROWS, UNIT_FREE, blobs, log_likelihoods, textbook

QUERY = np.array([[3, 2.5]])


def base_posterior(api, variant):
    api.fit(BASE_ROWS, BASE_LABELS, "base", variant=variant)
    return api.posterior(QUERY, "base")


def with_column(rows, values):
    return np.column_stack([rows, np.broadcast_to(values, len(rows))])


@pytest.mark.parametrize(
    ("variant", "p"), [("qda", 0.562001), ("lda", 0.584328), ("gnb", 0.581121)]
)
def test_the_base_posterior(api, variant, p):
    assert base_posterior(api, variant)[0, 0] == pytest.approx(p, abs=1e-6)


@pytest.mark.parametrize("variant", ["qda", "lda"])
@pytest.mark.parametrize(
    ("mix", "offset"), [([1, 1], 0), ([1e6, -0.1], 0), ([0, 3], 0), ([1, 1], 1e9)]
)
def test_a_combination_of_other_columns_is_ignored(api, variant, mix, offset):
    rows, query = (with_column(x, x @ mix) + offset for x in (BASE_ROWS, QUERY))
    summary = api.fit(rows, BASE_LABELS, variant=variant)
    assert summary["ignored_features"] == ["x3"] and "x3" in notes(summary)["dependent_features"]
    assert_allclose(
        api.posterior(query), base_posterior(api, variant), atol=1e-6 if offset else 1e-12
    )


def test_a_relation_that_the_class_means_break_is_kept_and_decides(api):
    rows = with_column(BASE_ROWS, BASE_ROWS.sum(axis=1) + BASE_LABELS)
    for variant in ("qda", "lda"):
        summary = api.fit(rows, BASE_LABELS, variant=variant)
        assert summary["ignored_features"] == [] and "singular_covariance" in notes(summary)


def test_far_classes_do_not_make_columns_look_dependent(api):
    rows = BASE_ROWS + 1e7 * np.array(BASE_LABELS)[:, None]
    summary = api.fit(with_column(rows, rows[:, 0] - rows[:, 1]), BASE_LABELS, variant="lda")
    assert summary["ignored_features"] == ["x3"]


@pytest.mark.parametrize("variant", UNIT_FREE)
@pytest.mark.parametrize("constant", [7, 0.1])
def test_a_constant_column_is_ignored_whatever_the_query_has(api, variant, constant):
    summary = api.fit(with_column(BASE_ROWS, constant), BASE_LABELS, variant=variant)
    assert "x3" in notes(summary)["constant_features"]
    for value in (constant, 1e5):
        assert_allclose(api.posterior(with_column(QUERY, value)), base_posterior(api, variant))


def test_an_isotropic_fit_exists_with_a_constant_column(api):
    assert api.fit(with_column(BASE_ROWS, 7), BASE_LABELS, variant="isotropic")["notes"] == []


@pytest.mark.parametrize("variant", UNIT_FREE)
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-3, 0), ([1e9, 1], 0), ([1e-100, 1e100], 0), (1, 1e9)]
)
def test_units_and_offsets_do_not_matter(api, variant, scale, offset):
    assert api.fit(BASE_ROWS * scale + offset, BASE_LABELS, variant=variant)["notes"] == []
    tolerance = 1e-6 if offset else 1e-12
    assert_allclose(
        api.posterior(QUERY * scale + offset), base_posterior(api, variant), atol=tolerance
    )


@pytest.mark.parametrize("scale", [1e160, 1e-170])
def test_values_whose_squares_do_not_fit_are_refused(api, variant, scale):
    body = {"rows": BASE_ROWS * [1, scale], "labels": BASE_LABELS, "variant": variant}
    assert "x2" in api.refused(422, "PUT", "/models/m", body)["detail"]


def test_one_distant_class_costs_the_others_no_digits(api, variant):
    rows, labels = blobs(60, 3, 3)
    rows[labels == 2] += 1e9
    api.fit(rows, labels, variant=variant)
    near = rows[labels != 2]
    expected = log_likelihoods(near, *textbook(rows, labels, variant)[1:])[:, :2]
    reply = api.post("posterior", near, include=["log_likelihoods"])
    assert_allclose(np.array(reply["log_likelihoods"])[:, :2], expected, atol=1e-9, rtol=0)
    odds = api.posterior(near)
    assert_allclose(np.log(odds[:, 0] / odds[:, 1]), expected[:, 0] - expected[:, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("variant", "rows"),
    [
        ("qda", np.vstack([[[0, 0], [1, 1], [2, 2], [3, 3]], BASE_ROWS[4:]])),
        ("qda", with_column(BASE_ROWS, [0, 0, 0, 0, 1, 0, 1, 1, 0])),
        ("gnb", with_column(BASE_ROWS, [0, 0, 0, 0, 1, 0, 1, 1, 0])),
    ],
)
def test_a_singular_class_is_repaired_and_named_or_refused(api, variant, rows):
    assert "class 0" in notes(api.fit(rows, BASE_LABELS, variant=variant))["singular_covariance"]
    assert_allclose(api.posterior(rows + 0.5).sum(axis=1), 1)
    body = {"rows": rows, "labels": BASE_LABELS, "variant": variant, "singular": "error"}
    assert "class 0" in api.refused(422, "PUT", "/models/m", body)["detail"]


def test_the_repair_follows_its_published_rule(api):
    rows, labels = blobs(24, 3, 2)
    rows[labels == 0, 2] = 1
    _, _, own = textbook(rows, labels, "qda")
    pooled = own.mean(axis=0)
    units = np.sqrt(np.outer(np.diag(pooled), np.diag(pooled)))
    s = pooled / units
    a = min(1, (np.trace(s @ s) + 9) / (23 * (np.trace(s @ s) - 3)))
    target, v = ((1 - a) * s + a * np.eye(3)) * units, 3 * (6 / 12) ** 2
    api.fit(rows, labels, variant="qda")
    expected = (12 * own + v * target) / (12 + v)
    assert_allclose(api.get("/models/m/parameters")["covariance"], expected, atol=1e-14)


def test_a_huge_class_on_a_line_is_still_invertible(api):
    rows = np.vstack([[[0, 0], [1, 1], [2, 2], [3, 3]], BASE_ROWS[4:]])
    api.fit(rows, BASE_LABELS, weights=[1e9] * 9, variant="qda")
    assert api.predict([[1.5, 1.5], [1.5, 1.6]]) == [0, 1]


@pytest.mark.parametrize("estimator", ["mle", "unbiased"])
def test_classes_with_no_spread(api, variant, estimator):
    options = {"variant": variant, "estimator": estimator}
    api.fit([2, 2, 5, 5], [0, 0, 1, 1], **options)
    assert api.predict([2, 5]) == [0, 1]
    api.fit([*BASE_ROWS.tolist(), [9, 0]], [*BASE_LABELS, 2], **options)
    assert api.predict([[9.01, 0]]) == [2]
    api.fit([[3, 4]], ["only"], **options)
    assert api.posterior([[0, 0]]).tolist() == [[1]]


@pytest.mark.parametrize("variant", UNIT_FREE)
def test_with_one_row_a_class_the_nearest_standardised_mean_wins(api, variant):
    means, queries = np.array([[0, 0], [1, 500], [2, -300]]), blobs(40, 2)[0] * [1, 300]
    api.fit(means, [0, 1, 2], variant=variant)
    distances = (((queries[:, None] - means) / means.std(axis=0)) ** 2).sum(axis=2)
    assert api.predict(queries) == distances.argmin(axis=1).tolist()


@pytest.mark.parametrize("variant", UNIT_FREE)
def test_a_column_equal_to_the_label_is_used_with_a_warning(api, variant):
    summary = api.fit(with_column(BASE_ROWS, BASE_LABELS), BASE_LABELS, variant=variant)
    assert "x3" in notes(summary)["label_leakage"]
    assert api.predict([[3, 2.5, 0], [3, 2.5, 1]]) == [0, 1]


@pytest.mark.parametrize("shrinkage", [0, "auto"])
def test_more_features_than_rows(api, variant, shrinkage):
    rows, labels = blobs(6, 10, 2)
    rows += 4 * labels[:, None]
    assert "few_rows" in notes(api.fit(rows, labels, variant=variant, shrinkage=shrinkage))
    assert api.predict(rows + 0.1) == labels.tolist()


def test_when_every_feature_is_constant_the_priors_answer(api, variant):
    assert "no_features" in notes(api.fit([[1, 2]] * 4, [0, 1, 1, 1], variant=variant))
    reply = api.post("posterior", [[1, 2], [5, 9]], include=["log_density"])
    assert_allclose(reply["probabilities"], [[0.25, 0.75]] * 2)
    assert_allclose(reply["log_density"], 0, atol=1e-15)
    assert api.get("/models/m/parameters", include="precision")["means"] == [[], []]


def test_tiny_probabilities_keep_their_logarithms(api):
    api.fit(BASE_ROWS, BASE_LABELS, variant="lda")
    logs = api.post("posterior", [[40, 40], [900, 900]], include=["log_probabilities"])[
        "log_probabilities"
    ]
    assert_allclose([logs[0][0], logs[1][0]], [-72.869111, -1778.998144], atol=1e-6, rtol=0)
    assert logs[0][1] == pytest.approx(-np.exp(logs[0][0]), rel=1e-12, abs=0)


def test_a_shared_covariance_keeps_the_odds_however_far_the_row(api):
    api.fit(BASE_ROWS, BASE_LABELS, variant="lda")
    assert api.predict([[1e30, 0], [-1e30, 0]]) == [1, 0]
    assert api.post("posterior", [[1e30, 0], [-1e30, 0]], include=["scores"])["labels"] == [1, 0]


@pytest.mark.parametrize("value", [1e200, -1.7e308])
def test_a_query_beyond_double_precision_is_named(api, variant, value):
    api.fit(BASE_ROWS, BASE_LABELS, variant=variant)
    detail = api.refused(422, "POST", "/models/m/posterior", {"rows": [[1, 2], [3, value]]})[
        "detail"
    ]
    assert f"{value:g}" in detail and "x2" in detail


@pytest.mark.parametrize("variant", ["qda", "gnb"])
def test_a_class_defined_by_a_stuck_sensor_keeps_its_edge(api, variant):
    rng = np.random.default_rng(0)
    rows, stuck, healthy = rng.normal(size=(2200, 8)), *rng.normal(size=(2, 500, 8))
    rows[2000:, 3] = stuck[:, 3] = 0.2
    api.fit(rows, ["ok"] * 2000 + ["fault"] * 200, variant=variant)
    assert api.predict(stuck).count("fault") > 450
    assert api.predict(healthy).count("ok") > 450


def test_qda_on_digits_which_r_refuses(api):
    accuracies = []
    for seed in range(5):
        rows, new, labels, truth = train_test_split(
            *load_digits(return_X_y=True), test_size=0.5, random_state=seed
        )
        assert "singular_covariance" in notes(api.fit(rows, labels, variant="qda"))
        accuracies.append(np.mean(api.predict(new) == truth))
    assert np.mean(accuracies) >= 0.97


def test_a_fit_that_barely_exists_is_exact_but_noted(api):
    assert list(notes(api.fit(*blobs(24, 10, 2), variant="qda"))) == ["thin_data"]


def test_a_row_number_is_noted(api):
    summary = api.fit(
        with_column(BASE_ROWS, [3, 1, 2, 4, 9, 8, 7, 6, 5]), BASE_LABELS, variant="lda"
    )
    assert "x3" in notes(summary)["row_number"]
