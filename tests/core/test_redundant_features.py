"""Features that are constant or follow from others: which go, and what they can still tell."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm

from tests.support.api import in_process, notes
from tests.support.data import BASE_LABELS, BASE_ROWS, LEAVES, VARIANTS, blobs

STARTS = 1.7e9 + 9e6 * np.array([0, 1, 2, 3, 0.5, 1.5, 2.5, 3.5])
SECONDS = np.array([100, 190, 60, 150, 400, 490, 360, 450])
KINDS = ["short"] * 4 + ["long"] * 4
CELSIUS = np.array([8, 9, 10.5, 12, 28, 29.5, 31, 32])
WEATHER = np.column_stack([CELSIUS, 1.8 * CELSIUS + 32]), ["cold"] * 4 + ["hot"] * 4
FULL = [{"variant": "qda"}, {"variant": "lda"}, {}]


def typicality(api, rows, **options):
    return api.post("posterior", rows, include=["typicality"], **options)["typicality"]


@pytest.mark.parametrize("options", FULL)
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_of_start_end_and_duration_only_one_goes(api, options, order):
    rows = np.column_stack([STARTS, STARTS + SECONDS, SECONDS])[:, order]
    summary = api.fit(rows, KINDS, **options)
    assert len(summary["ignored_features"]) == 1 or not options
    assert api.predict(rows) == KINDS


@pytest.mark.parametrize("options", FULL)
def test_start_and_end_alone_keep_their_difference(api, options):
    rows = np.column_stack([STARTS, STARTS + SECONDS])
    assert api.fit(rows, KINDS, **options)["ignored_features"] == []
    assert api.predict(rows) == KINDS
    api.ok("PUT", "/models/copy/parameters", api.get("/models/m/parameters"))
    assert api.predict(rows, "copy") == KINDS


@pytest.mark.parametrize("options", [*({"variant": variant} for variant in VARIANTS), {}])
def test_a_value_in_a_column_that_was_constant_is_not_typical(database, options):
    rows, labels = blobs(60, 2)
    queries = [[*rows[0], 0], [*rows[0], 1e6], [*rows[0], -1e-3]]
    with in_process(database) as api:
        api.fit(
            np.column_stack([rows, np.zeros(60)]), labels, features=["a", "b", "leak"], **options
        )
        reply = api.post("posterior", queries, include=["typicality"])
    assert reply["typicality"][0] > 0.01 and reply["typicality"][1:] == [0, 0]
    assert '2 rows in which "leak"' in notes(reply)["broken_relation"]
    if "isotropic" not in options.get("variant", ""):  # Their one variance covers every column.
        assert_allclose(reply["probabilities"][0], reply["probabilities"][1], atol=1e-12)
    if database != "memory":
        with in_process(database) as reopened:
            assert reopened.post("posterior", queries, include=["typicality"]) == reply


@pytest.mark.parametrize("options", [*FULL, {"variant": "lda", "shrinkage": 0.3}])
def test_nor_is_a_row_that_breaks_an_equation(api, options):
    parts, labels = blobs(200, 3)
    rows = np.column_stack([parts, parts.sum(axis=1)])
    api.fit(rows, labels, **options)
    assert min(typicality(api, rows)) > 0
    assert min(typicality(api, rows.astype(np.float32))) > 0
    assert typicality(api, rows[:5] + np.array([0, 0, 0, 0.5])) == [0] * 5
    assert typicality(api, [[*parts[0], None]], missing="marginalize")[0] > 0
    assert min(typicality(api, api.ok("POST", "/models/m/sample", {"n": 20})["rows"])) > 0


def test_rounding_breaks_no_rule_and_a_small_step_in_a_large_number_does(api):
    api.fit(np.column_stack([WEATHER[0], np.zeros(8), np.full(8, 20240100)]), WEATHER[1])
    rounded = [[29.4, 85, 0, 20240100], [30.56, 87, 0.1 + 0.2 - 0.3, 20240100]]
    assert min(typicality(api, rounded)) > 0.01
    assert typicality(api, [[29.4, 86, 0, 20240100], [30, 86, 0, 20240102]]) == [0, 0]


@pytest.mark.parametrize("variant", ["lda", "qda"])
def test_start_and_end_give_a_duration_of_a_millionth_of_their_range(api, variant):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    starts, seconds = 1.7e9 + rng.integers(3e7, size=200), rng.normal(30 + 30 * labels, 3).round()
    api.fit(np.column_stack([starts, starts + seconds, seconds]), labels, variant=variant)
    gappy = [[1.71e9, 1.71e9 + 30, None], [1.71e9, 1.71e9 + 60, None]]
    assert_allclose(api.posterior(gappy, missing="marginalize"), np.eye(2), atol=1e-6)
    assert typicality(api, [[1.71e9, 1.71e9 + 50, 30]]) == [0]


@pytest.mark.parametrize("seed", range(5))
def test_stand_ins_for_a_feature_with_almost_no_variance(api, seed):
    rng, labels = np.random.default_rng(seed), np.arange(400) % 2
    z, step = rng.normal(size=400), 0.1 * labels
    rows, weights = np.column_stack([step, z, 2 * z, z + step]), np.exp(rng.normal(0, 4, 400))
    api.fit(rows, labels, weights=weights, variant="qda")
    gappy = [[None, None, 2, 1], [None, None, 2, 1.1]]
    assert api.predict(gappy, missing="marginalize") == [0, 1]
    explained = api.post("explain", gappy, missing="marginalize")["items"]
    assert [item["label"] for item in explained] == [0, 1]


def test_a_relation_ends_with_the_update_that_breaks_it(api):
    api.fit(np.column_stack([BASE_ROWS, np.zeros(9)]), BASE_LABELS, variant="lda")
    api.update([[1, 1, 1], [5, 4, -1]], [0, 1])
    assert typicality(api, [[1, 1, 0.2]])[0] > 0.1


@pytest.mark.parametrize("options", FULL)
def test_an_ignored_column_stands_in_for_a_missing_one(api, options):
    api.fit(*WEATHER, **options)
    gappy, whole = [[None, 86], [30, None], [None, 68.5]], [[30, 86], [30, 86], [36.5 / 1.8, 68.5]]
    found = api.posterior(gappy, missing="marginalize")
    assert found[0, 1] > 0.999
    assert_allclose(found, api.posterior(whole), atol=1e-8)
    (item,) = api.post("explain", gappy[:1], missing="marginalize")["items"]
    assert item["base"] + sum(item["contributions"]) == pytest.approx(item["log_odds"])
    assert item["contributions"][0] == 0
    assert api.posterior([[None, None]], missing="marginalize").tolist() == [[0.5, 0.5]]


def test_a_total_stands_in_for_the_sum_of_two_missing_parts(api):
    parts, labels = blobs(90, 2, 3)
    totals = parts.sum(axis=1)
    api.fit(np.column_stack([parts, totals]), labels, variant="qda")
    densities = [norm(totals[labels == k].mean(), totals[labels == k].std()) for k in range(3)]
    expected = softmax([density.logpdf(0.7) for density in densities])
    assert_allclose(api.posterior([[None, None, 0.7]], missing="marginalize")[0], expected)


@pytest.mark.parametrize("rule", [{"costs": {"maple": {"oak": 1000}}}, {"threshold": {"maple": 0}}])
def test_a_decision_rule_does_not_change_typicality(leaves, rule):
    assert leaves.predict([[7, 12]], **rule) != leaves.predict([[7, 12]])
    assert typicality(leaves, [[7, 12]], **rule) == typicality(leaves, [[7, 12]])


def test_small_weights_leave_a_redundant_column_redundant(api):
    rows = np.column_stack([BASE_ROWS, BASE_ROWS.sum(axis=1)])
    summary = api.fit(rows, BASE_LABELS, variant="lda", weights=[0.1] * 9)
    assert set(notes(summary)) == {"dependent_features"}
    assert api.posterior([[3, 2.5, 5.5]])[0, 0] == pytest.approx(0.584328, abs=1e-6)


@pytest.mark.parametrize("weight", [0.5, 1 / 24, 1e-9])
@pytest.mark.parametrize(
    "options", [{}, {"estimator": "unbiased"}, {"shrinkage": "auto", "pooling": 0.3}]
)
@pytest.mark.parametrize("n_features", [3, 12])
def test_equal_weights_under_one_give_the_unweighted_model(
    api, variant, weight, options, n_features
):
    rows, labels = blobs(24, n_features)
    options = options | {"variant": variant}
    plain = api.fit(rows, labels, "plain", **options)
    api.fit(rows[:12], labels[:12], "first", weights=[weight] * 12, **options)
    api.update(rows[12:], labels[12:], "first", weights=[weight] * 12)
    assert notes(api.merge("m", api.get("/models/first/statistics"))) == notes(plain)
    expected, found = (
        api.post("posterior", rows + 0.1, ref, include=["typicality"]) for ref in ("plain", "m")
    )
    assert_allclose(found["probabilities"], expected["probabilities"], atol=1e-8)
    if plain["distance_ranks"]:  # Those take rows, which an update does not keep.
        api.fit(rows, labels, weights=[weight] * 24, **options)
        found = api.post("posterior", rows + 0.1, include=["typicality"])
    assert_allclose(found["typicality"], expected["typicality"], atol=1e-8)


@pytest.mark.parametrize("name", ["weight", "label"])
def test_the_note_on_dropped_rows_names_the_column_and_the_rows(api, name):
    rows = [*LEAVES["rows"], [None, 1], [None, 2]]
    summary = api.fit(rows, [*LEAVES["labels"], "oak", "oak"], features=[name, "b"], missing="drop")
    expected = f'Dropped 2 rows with gaps (2 in "{name}"): rows[7], rows[8].'
    assert notes(summary)["dropped_rows"] == expected
