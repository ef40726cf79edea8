"""Decision rules, evaluation, cross-validation and the automatic choice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, metrics

from gda_service.learning.validation.folds import stratified_folds
from tests.support.api import in_process, notes
from tests.support.data import (
    BASE_LABELS,
    BASE_ROWS,
    SHARED,
    VARIANTS,
    blobs,
    posterior,
    textbook,
)


def compare(api, rows, labels=None, **options):
    return api.ok("POST", "/compare", {"rows": rows, "labels": labels, **options})


def refitted(rows, labels, folds, variant, **options):
    """Each row's posterior from the textbook fit without its fold, with the priors of all rows."""
    priors, result = np.bincount(labels) / len(labels), np.zeros((len(rows), labels.max() + 1))
    for fold in folds:
        others = np.delete(np.arange(len(rows)), fold)
        result[fold] = posterior(
            rows[fold], priors, *textbook(rows[others], labels[others], variant, **options)[1:]
        )
    return result


def assert_measures(item, labels, probabilities):
    assert (
        item["confusion"] == metrics.confusion_matrix(labels, probabilities.argmax(axis=1)).tolist()
    )
    assert item["log_loss"] == pytest.approx(
        -np.log(probabilities[range(len(labels)), labels]).mean(), rel=1e-9
    )
    truth = np.eye(probabilities.shape[1])[labels]
    assert item["brier"] == pytest.approx(((probabilities - truth) ** 2).sum(axis=1).mean())
    assert item["auc"] == pytest.approx(metrics.roc_auc_score(truth, probabilities))


def test_costs_minimise_the_expected_cost(api, variant):
    rows, labels = blobs(200, 2, 3)
    api.fit(rows, labels, variant=variant)
    matrix = np.array([[0, 20, 1], [1, 0.1, 1], [0.2, 1, 0]])
    costs = {"0": {"1": 20}, "1": {"1": 0.1}, "2": {"0": 0.2}}
    expected = (api.posterior(rows) @ matrix).argmin(axis=1).tolist()
    assert api.predict(rows, costs=costs) == expected != api.predict(rows)


def test_a_threshold_takes_its_class_or_the_best_of_the_others(api):
    rows, labels = blobs(200, 2, 3)
    api.fit(rows, labels)
    p = api.posterior(rows)
    for least in (0, 0.2, 0.9, p[7, 1]):
        expected = np.where(p[:, 1] >= least, 1, np.where(p[:, 0] > p[:, 2], 0, 2))
        assert api.predict(rows, threshold={"1": least}) == expected.tolist()
    for options in (
        {"threshold": {"1": 2}},
        {"threshold": {"9": 0.5}},
        {"costs": {"0": {"1": -1}}},
        {"threshold": {"1": 0.5}, "costs": {"0": {"1": 2}}},
    ):
        api.refused(422, "POST", "/models/m/predict", {"rows": rows[:1], **options})


def test_evaluation_agrees_with_scikit_learns_metrics(api, variant):
    rows, labels = blobs(300, 3, 4)
    weights = np.arange(300) % 3
    api.fit(rows, labels, variant=variant)
    reply = api.post("evaluate", rows, labels=labels, weights=weights, threshold={"2": 0.2})
    predicted, weighted = api.predict(rows, threshold={"2": 0.2}), {"sample_weight": weights}
    assert reply["confusion"] == metrics.confusion_matrix(labels, predicted, **weighted).tolist()
    assert (reply["n_rows"], reply["errors"]) == (300, weights[predicted != labels].sum())
    assert reply["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted, **weighted))
    assert reply["log_loss"] == pytest.approx(
        metrics.log_loss(labels, api.posterior(rows), **weighted)
    )
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        labels, predicted, **weighted, average=None
    )
    found = [
        [item[name] for item in reply["per_class"]] for name in ("precision", "recall", "support")
    ]
    assert_allclose(found, [precision, recall, support])


def test_evaluation_with_gaps_and_unknown_labels(leaves):
    nothing = {"rows": [[7, None]], "labels": ["oak"], "missing": "drop"}
    for action in ("evaluate", "update"):
        assert leaves.refused(422, "POST", f"/models/m/{action}", nothing)["code"] == "no_rows"
    body = {"rows": [[7, None], [7, 12]], "labels": ["oak", "oak"]}
    leaves.refused(422, "POST", "/models/m/evaluate", body)
    assert leaves.post("evaluate", **body, missing="marginalize")["n_rows"] == 2
    reply = leaves.post("evaluate", **body, missing="drop")
    assert (reply["n_rows"], reply["dropped_rows"]) == (1, 1)
    assert reply["per_class"][1] == {
        "label": "maple",
        "precision": None,
        "recall": None,
        "support": 0,
        "auc": None,
        "average_precision": None,
    }
    assert (
        '"ash"'
        in leaves.refused(422, "POST", "/models/m/evaluate", {"rows": [7, 12], "labels": ["ash"]})[
            "detail"
        ]
    )


@pytest.mark.parametrize(
    "options", [{}, {"estimator": "unbiased", "pooling": 0.4, "shrinkage": 0.2}]
)
def test_folds_equal_refitting_from_rows(api, options):
    rows, labels = blobs(70, 3, 3)
    reply = compare(api, rows, labels, folds=5, seed=3, **options)
    folds = stratified_folds(labels, None, 5, seed=3)
    assert all(np.ptp(np.bincount(labels[fold])) <= 1 for fold in folds)
    for item in reply["items"]:
        assert_measures(item, labels, refitted(rows, labels, folds, item["variant"], **options))
        summary = api.fit(rows, labels, variant=item["variant"], **options)
        assert item["bic"] == pytest.approx(
            summary["n_parameters"] * np.log(70) - 2 * summary["log_likelihood"]
        )
    losses = {item["variant"]: item["log_loss"] for item in reply["items"]}
    assert reply["best"] in ("qda", min(losses, key=losses.get))
    assert reply["baseline_accuracy"] == 24 / 70


@pytest.mark.parametrize("far", [0, 1e7])
@pytest.mark.parametrize(
    "options", [{}, {"estimator": "unbiased"}, {"pooling": 0.4, "shrinkage": 0.2}]
)
def test_leave_one_out_equals_refitting_from_rows(api, variant, options, far):
    rows, labels = blobs(36, 3, 3)
    rows[labels == 0] += far
    (item,) = compare(api, rows, labels, folds="loo", variants=[variant], **options)["items"]
    if "shrinkage" in options and variant in ("qda", "lda"):
        assert item["folds"] == 10 and "regularised" in notes(item)["folds_instead_of_loo"]
    else:
        assert item["folds"] == "loo"
        assert_measures(
            item, labels, refitted(rows, labels, np.arange(36)[:, None], variant, **options)
        )


def test_leaving_out_one_copy_of_a_weighted_row(api):
    rows, labels = blobs(30, 2, 2)
    weights = 1 + np.arange(30) % 3
    weighted = compare(api, rows, labels, weights=weights, folds="loo")["items"]
    repeated = compare(api, rows.repeat(weights, axis=0), labels.repeat(weights), folds="loo")[
        "items"
    ]
    for first, second in zip(weighted, repeated, strict=True):
        assert (first["confusion"], first["log_loss"]) == (
            second["confusion"],
            pytest.approx(second["log_loss"]),
        )


@pytest.mark.parametrize("folds", [10, "loo"])
def test_classes_with_fewer_rows_than_folds(api, folds):
    reply = compare(api, [*BASE_ROWS.tolist(), [9, 0]], [*BASE_LABELS, 2], folds=folds)
    assert "1 held-out row" in notes(reply)["unseen_class"]
    for item in reply["items"]:
        assert (
            np.sum(item["confusion"], axis=1).tolist() == [4, 5, 1] and item["confusion"][2][2] == 0
        )
        assert item["folds"] == (folds if item["variant"] in SHARED else 10)


def test_replicates_stay_in_one_fold(api):
    rng = np.random.default_rng(0)
    # The labels are noise, so only a model that has seen a row's twins can beat chance.
    subjects = np.arange(20).repeat(10)
    rows = rng.normal(size=(20, 30))[subjects] + rng.normal(size=(200, 30)) / 100
    body = {"rows": np.column_stack([rows, subjects]), "labels": subjects % 2, "variants": ["lda"]}
    assert compare(api, **body, ignore=["x31"])["items"][0]["accuracy"] > 0.95
    assert compare(api, **body, groups="x31")["items"][0]["accuracy"] < 0.8
    assert api.get("/models")["items"] == []


@pytest.mark.parametrize(
    ("load", "least"),
    [
        (datasets.load_iris, 0.94),
        (datasets.load_wine, 0.94),
        (datasets.load_breast_cancer, 0.94),
        (datasets.load_digits, 0.96),
    ],
)
def test_auto_does_well_on_real_data_and_records_its_choice(api, load, least):
    rows, labels = load(return_X_y=True)
    summary = api.fit(rows[::2], labels[::2], variant="auto")
    assert api.post("evaluate", rows[1::2], labels=labels[1::2])["accuracy"] >= least
    chosen, others = summary["selection"]["chosen"], summary["selection"]["runners_up"]
    assert all(
        summary["options"][name] == chosen[name] for name in ("variant", "pooling", "shrinkage")
    )
    assert chosen["log_loss"] < np.log(len(summary["classes"]))
    assert chosen["variant"] not in [other["variant"] for other in others]
    assert api.fit(rows[::2], labels[::2], variant="auto")["selection"] == summary["selection"]
    updated = api.update(rows[1::2], labels[1::2])
    assert (updated["options"], updated["selection"]) == (summary["options"], summary["selection"])


@pytest.mark.parametrize("shape", [(60, 3, 3), (400, 5, 2)])
def test_autos_unregularised_scores_are_the_exact_leave_one_out_ones(api, shape):
    rows, labels = blobs(*shape)
    selection = api.fit(rows, labels, pooling=0, shrinkage=0, calibrate=False)["selection"]
    exact = {item["variant"]: item for item in compare(api, rows, labels, folds="loo")["items"]}
    contenders = [selection["chosen"], *selection["runners_up"]]
    assert sorted(contender["variant"] for contender in contenders) == sorted(VARIANTS)
    for contender in contenders:
        for measure in ("accuracy", "log_loss"):
            assert contender[measure] == pytest.approx(
                exact[contender["variant"]][measure], rel=1e-9
            )


def test_autos_regularised_scores_are_close_to_refitting(api):
    rows, labels = blobs(90, 6, 3)
    options = {"pooling": 0.5, "shrinkage": 0.2}
    selection = api.fit(rows, labels, calibrate=False, **options)["selection"]
    for contender in [selection["chosen"], *selection["runners_up"]]:
        exact = refitted(rows, labels, np.arange(90)[:, None], contender["variant"], **options)
        assert contender["log_loss"] == pytest.approx(metrics.log_loss(labels, exact), rel=0.02)


@pytest.mark.parametrize("estimator", ["mle", "unbiased"])
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([[1, 2, 3]], [0]),
        ([80, 1, 2, 7, 0], [1, 0, 0, 0, 0]),
        ([[1, 2, 3], [4, 4, 4]], [0, 1]),
        ([[1, 2, 3], [2, 2, 4], [9, 9, 0]], [0, 0, 1]),
        ([[2], [2], [2], [5], [5], [5]], [0, 0, 0, 1, 1, 1]),
        ([[1, 1]] * 4, [0, 0, 0, 0]),
        (np.column_stack([BASE_ROWS, BASE_LABELS, np.ones(9), BASE_ROWS.sum(axis=1)]), BASE_LABELS),
        (blobs(12, 300, 2)[0] + np.arange(12)[:, None] % 2, np.arange(12) % 2),
        (blobs(12, 5, 1)[0], [7] * 12),
    ],
)
def test_auto_fits_whatever_a_variant_can(api, rows, labels, estimator):
    api.fit(rows, labels, variant="auto", estimator=estimator)
    assert api.predict(rows) == list(labels)


def test_auto_and_compare_skip_variants_over_the_limits():
    rows, labels = blobs(60, 12, 3)
    with in_process(limits={"max_full_features": 10}) as api:
        assert api.fit(rows, labels)["variant"] not in ("qda", "lda")
        reply = compare(api, rows, labels)
        assert [item["variant"] for item in reply["items"]] == VARIANTS[2:]
        assert "GDA_MAX_FULL_FEATURES" in notes(reply)["variant_skipped"]
        api.refused(413, "POST", "/compare", {"rows": rows, "labels": labels, "variants": ["lda"]})


def test_auto_judges_large_data_by_a_sample_that_keeps_rare_classes(api):
    rows, labels = blobs(40_000, 2, 2)
    labels[:20] = 2
    rows[:20] += 8
    selection = api.fit(rows, labels, variant="auto")["selection"]
    assert 4000 < selection["n_rows"] < 6000
    assert selection["chosen"]["accuracy"] == pytest.approx(
        api.post("evaluate", rows, labels=labels)["accuracy"], abs=0.02
    )


def test_a_comparison_in_which_no_row_has_a_chance_is_refused(api):
    rows = [{"x": i % 7, "kind": "abc"[i % 3], "site": i % 3} for i in range(30)]
    for body in (
        {"rows": rows, "target": "kind", "groups": "site", "folds": 3},
        {"rows": [[1], [2], [4]], "labels": ["a", "b", "c"]},
    ):
        assert api.refused(422, "POST", "/compare", body)["code"] == "nothing_to_compare"
