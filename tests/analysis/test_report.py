"""The report agrees with the textbooks on iris, and with statsmodels, SciPy and R elsewhere."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import chi2_contingency, f_oneway
from sklearn.datasets import load_iris, load_wine
from statsmodels.formula.api import ols
from statsmodels.multivariate.cancorr import CanCorr
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.multivariate import test_cov_oneway as box_test

from tests.support.api import notes
from tests.support.business import customers, records
from tests.support.data import blobs

box_test.__test__ = False


def test_iris_gives_the_published_figures(api):
    api.fit(*load_iris(return_X_y=True))
    found = api.get("/models/m/report")
    assert round(found["wilks"]["statistic"], 5) == 0.02344
    assert np.round(found["eigenvalues"], 4).tolist() == [32.1919, 0.2854]
    assert (round(found["box_m"]["chi_square"], 2), found["box_m"]["df"]) == (140.94, 20)
    assert [round(each["f_to_remove"], 2) for each in found["features"]] == [
        4.72,
        21.94,
        35.59,
        24.9,
    ]
    assert [round(each["chi_square"], 2) for each in found["dimension_tests"]] == [546.12, 36.53]
    first = {
        name: np.array(found[f"{name}_coefficients"])[:, 0]
        for name in ("raw", "standardised", "structure")
    }
    assert_allclose(first["raw"], [-0.8293776, -1.5344731, 2.2012117, 2.8104603], atol=1e-7)
    assert_allclose(first["standardised"], [-0.427, -0.521, 0.947, 0.575], atol=5e-4)
    assert_allclose(first["structure"], [0.223, -0.119, 0.706, 0.633], atol=5e-4)


@pytest.mark.parametrize("data", [load_wine(return_X_y=True), blobs(300, 6, 5), blobs(40, 2, 2)])
def test_it_agrees_with_statsmodels(api, data):
    rows, labels = data
    api.fit(rows, labels, variant="qda", shrinkage=0.3)
    found, dummies = (
        api.get("/models/m/report"),
        pd.get_dummies(labels, drop_first=True, dtype=float),
    )
    groups = [rows[labels == k] for k in np.unique(labels)]
    box = box_test([np.atleast_2d(np.cov(g.T)) for g in groups], list(map(len, groups)))
    assert_allclose(
        [found["box_m"][n] for n in ("chi_square", "p_value")],
        [box.statistic_chi2, box.pvalue_chi2],
    )
    assert_allclose(found["canonical_correlations"], CanCorr(rows, dummies.to_numpy()).cancorr)
    assert_allclose(
        [[c["f"], c["p_value"]] for c in found["features"]], np.transpose(f_oneway(*groups))
    )
    frame = pd.DataFrame(rows).add_prefix("x").assign(y=labels)
    names = list(frame.columns[:-1])
    for name, item in zip(names, found["features"], strict=True):
        others = [other for other in names if other != name]
        full, reduced = (
            ols(f"{name} ~ {' + '.join([term, *others])}", frame).fit() for term in ("C(y)", "1")
        )
        assert_allclose(
            [item["f_to_remove"], item["p_to_remove"]], full.compare_f_test(reduced)[:2]
        )
    if len(names) > 1:
        table = (
            MANOVA.from_formula(f"{' + '.join(names)} ~ C(y)", frame)
            .mv_test()["C(y)"]["stat"]
            .to_numpy(float)
        )
        wilks = found["wilks"]
        assert_allclose([wilks["statistic"], *wilks["df"], wilks["f"], wilks["p_value"]], table[0])
        assert_allclose([found["pillai"], found["hotelling_lawley"]], table[1:3, 0])


def test_its_coefficients_project_and_classify_as_the_model_does(api):
    rows, labels = blobs(100, 4)
    api.fit(rows, labels, variant="lda", estimator="unbiased")
    found = api.get("/models/m/report")
    scores = rows @ found["classification_coefficients"] + found["classification_constants"]
    assert_allclose(softmax(scores, axis=1), api.posterior(rows))
    coordinates = rows @ found["raw_coefficients"] + found["raw_constants"]
    assert_allclose(coordinates, api.post("project", rows)["coordinates"], atol=1e-12)
    assert_allclose(pd.DataFrame(coordinates).groupby(labels).mean(), found["centroids"])


@pytest.mark.parametrize("variant", ["qda", "flexible"])
def test_a_category_or_a_number_with_gaps_is_tested_as_one_column(api, variant):
    frame = customers().drop(columns="plan")
    api.fit(records(frame), target="y", variant=variant)
    age, region, _ = api.get("/models/m/report")["features"]
    assert age["f"] == pytest.approx(
        f_oneway(*(g.dropna() for _, g in frame.age.groupby(frame.y))).statistic
    )
    assert region["p_value"] == pytest.approx(
        chi2_contingency(pd.crosstab(frame.y, frame.region)).pvalue, rel=1e-8, abs=0
    )
    coded = (
        pd.get_dummies(frame, columns=["region"], dtype=float)
        .assign(gap=frame.age.isna() * 1.0)
        .fillna(0)
    )
    levels = "region_east + region_south + region_west"
    for item, formula in ((region, f"{levels} ~ age + gap"), (age, f"age + gap ~ {levels}")):
        table = MANOVA.from_formula(f"{formula} + spend + y", coded).mv_test()["y"]["stat"]
        assert item["f_to_remove"] == pytest.approx(table.iloc[0]["F Value"])


@pytest.mark.parametrize(
    "variant, n_rows, n_classes, code, cause",
    [
        ("lda", 60, 3, "no_box_m", "only the pooled"),
        ("qda", 12, 3, "no_box_m", "singular"),
        ("qda", 6, 3, "no_multivariate_tests", "singular"),
        ("gnb", 60, 3, "no_multivariate_tests", "only variances"),
        ("qda", 60, 1, "no_multivariate_tests", "one class"),
    ],
)
def test_what_cannot_be_given_is_null_with_the_reason(api, variant, n_rows, n_classes, code, cause):
    api.fit(*blobs(n_rows, 5, n_classes), variant=variant)
    found = api.get("/models/m/report")
    assert cause in notes(found)[code] and found["box_m"] is None
    assert (found["wilks"] is None) == (code != "no_box_m")
    assert (found["features"][0]["f"] is None) == (n_classes == 1)


def test_redundant_columns_are_left_out_and_units_change_nothing(api):
    rows, labels = blobs()
    api.fit(rows, labels, "plain", variant="qda")
    api.fit(
        np.column_stack([rows * [1e-9, 1, 1e9], 2 * rows[:, 1], np.ones(90)]), labels, variant="qda"
    )
    plain, found = (api.get(f"/models/{name}/report") for name in ("plain", "m"))
    assert found["terms"] == ["x1", "x2", "x3"] and len(found["notes"]) == 2
    assert_allclose(found["standardised_coefficients"], plain["standardised_coefficients"])
    assert found["box_m"] == pytest.approx(plain["box_m"])
    assert [each["f_to_remove"] for each in found["features"][3:]] == [None, None]
