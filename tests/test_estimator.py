"""`GDAClassifier`, against scikit-learn's own checks and estimators, and against the service."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from gda_service import load
from gda_service.estimator import GDAClassifier
from tests.support.business import customers, dummy_posterior

ROWS, LABELS = load_wine(return_X_y=True)
UNDER_AUTO = {
    "check_sample_weight_equivalence_on_dense_data": "Cross-validation holds a weighted row out "
    "whole, but repeated rows one at a time, so the two may lead to different choices."
}


def run_checks(estimator, expected_failures=None):
    results = check_estimator(estimator, expected_failed_checks=expected_failures, on_skip=None)
    # This one runs only if SCIPY_ARRAY_API was set before SciPy was imported.
    unpassed = {r["check_name"] for r in results if r["status"] != "passed"} - {
        "check_array_api_input"
    }
    assert unpassed == set(expected_failures or ()) and len(results) > 50
    check_dataframe_column_names_consistency("GDAClassifier", estimator)


def test_each_variant_passes_every_check(variant):
    run_checks(GDAClassifier(variant))


@pytest.mark.parametrize("missing", [None, "drop"])
def test_the_default_passes_all_that_can_apply(missing):
    run_checks(GDAClassifier(missing=missing), UNDER_AUTO)


def test_lda_is_scikit_learn_s():
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(ROWS, LABELS)
    ours = GDAClassifier("lda").fit(ROWS, LABELS)
    assert_allclose(ours.predict_proba(ROWS), theirs.predict_proba(ROWS), atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [{}, {"variant": "qda", "estimator": "unbiased", "pooling": 0.3, "priors": {0: 1, 1: 2, 2: 5}}],
)
def test_it_gives_the_service_s_model(api, options):
    estimator = GDAClassifier(**options).fit(ROWS, LABELS)
    priors = {str(label): p for label, p in options.get("priors", {}).items()} or None
    summary = api.fit(ROWS, LABELS, **options | {"priors": priors})
    assert estimator.summary_.model_dump().items() <= summary.items()
    assert_array_equal(estimator.predict_proba(ROWS), api.posterior(ROWS))


def test_partial_fits_equal_one_fit_as_classes_appear(variant):
    whole, parts = GDAClassifier(variant).fit(ROWS, LABELS), GDAClassifier(variant)
    parts.partial_fit(ROWS[100:], LABELS[100:], classes=[0, 1, 2])
    assert (parts.predict_proba(ROWS)[:, 0] == 0).all() and set(parts.predict(ROWS)) == {1, 2}
    parts.partial_fit(ROWS[:100], LABELS[:100])
    assert_allclose(parts.predict_proba(ROWS), whole.predict_proba(ROWS), atol=1e-9)


def test_priors_and_classes_may_name_labels_that_have_no_rows_yet():
    whole = GDAClassifier("lda", priors={0: 1, 1: 2, 2: 5}).fit(ROWS, LABELS)
    parts = GDAClassifier("lda", priors=[1, 2, 5], classes=[2, 1, 0])
    for rows in np.array_split(np.arange(len(ROWS)), 4):
        parts.partial_fit(ROWS[rows], LABELS[rows], classes=[0, 1, 2])
    assert_allclose(parts.predict_proba(ROWS), whole.predict_proba(ROWS), atol=1e-9)


def test_an_export_takes_the_frame_that_it_was_fitted_on_if_its_columns_are_numbered(tmp_path):
    estimator = GDAClassifier("lda").fit(frame := pd.DataFrame(ROWS), LABELS)
    estimator.export(tmp_path / "m.gda")
    assert_array_equal(load(tmp_path / "m.gda").predict(frame), estimator.predict(frame))


def test_its_columns_stay_sorted_whatever_the_order_of_the_model():
    labels = np.array([" b", "a", "c"])[LABELS]
    ordered = GDAClassifier("lda", classes=["c", "a", "b"]).fit(ROWS, labels)
    assert ordered.summary_.classes == ["c", "a", "b"] and list(ordered.classes_) == [
        " b",
        "a",
        "c",
    ]
    assert_array_equal(ordered.predict(ROWS), labels)
    assert_allclose(
        ordered.predict_proba(ROWS),
        GDAClassifier("lda").fit(ROWS, LABELS).predict_proba(ROWS),
        atol=1e-12,
    )
    with pytest.raises(ValueError, match="differ only"):
        ordered.set_params(classes=None).fit(ROWS, np.array(["a ", "a", "c"])[LABELS])
    with pytest.raises(NotFittedError):
        ordered.predict(ROWS)


def test_it_can_be_tuned_in_a_pipeline():
    grid = {
        "gdaclassifier__variant": ["shared_isotropic", "qda"],
        "gdaclassifier__shrinkage": [0.1, "auto"],
    }
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GDAClassifier()), grid, scoring="neg_log_loss"
    )
    assert search.fit(ROWS, LABELS).best_params_["gdaclassifier__variant"] == "qda"


def test_its_export_is_served_and_loaded_with_its_column_names(api, tmp_path):
    frame, labels = load_iris(return_X_y=True, as_frame=True)
    estimator = GDAClassifier().fit(frame, labels)
    estimator.export(path := tmp_path / "iris.gda")
    assert api.ok("PUT", "/models/m/import", content=path.read_bytes())["features"] == list(frame)
    expected = estimator.predict_proba(frame)
    assert_allclose(api.posterior(frame.to_dict("records")), expected, atol=1e-14)
    assert_allclose(load(path).predict_proba(frame.iloc[:, ::-1]), expected, atol=1e-14)
    assert api.update(frame[:1].to_numpy(), [0])["counts"] == [51, 50, 50]


def test_a_raw_frame_fits_updates_and_exports(tmp_path):
    train, test = customers().reset_index(names="id"), customers(50, seed=1).reset_index(names="id")
    rows, labels = train.drop(columns="y"), train.y
    model = GDAClassifier("lda").fit(rows[:100], labels[:100]).partial_fit(rows[100:], labels[100:])
    expected = dummy_posterior(train.drop(columns="id"), test.drop(columns="id"), "lda")
    model.export(tmp_path / "model")
    lists = GDAClassifier("lda").fit(rows.to_numpy()[:, 1:], labels)
    for found in (
        model.predict_proba(test.drop(columns="y")),
        load(tmp_path / "model").predict_proba(test),
        lists.predict_proba(test.to_numpy()[:, 1:-1]),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-10)
