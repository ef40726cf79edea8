import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import OAS
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Lda
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as Qda
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from gda_service.client import GdaError
from tests.support.data import blobs, textbook

PRIORS = [0.7, 0.2, 0.1]
WINE = load_wine(return_X_y=True)


def assert_agrees(client, estimator, rows):
    # Shuffled columns reach directions in which the training rows do not vary.
    rows = np.vstack([rows, np.random.default_rng(0).permuted(rows, axis=0)])
    expected = estimator.predict_proba(rows)
    np.testing.assert_allclose(client.probabilities("m", rows), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [
        Lda(store_covariance=True),
        Lda("lsqr", priors=PRIORS),
        Lda("lsqr", shrinkage="auto"),
        Lda("eigen", shrinkage=0.3),
        Lda("eigen", covariance_estimator=OAS()),
        Qda(),
        Qda(reg_param=0.2, priors=PRIORS),
        Qda(solver="eigen", shrinkage="auto"),
        GaussianNB(priors=PRIORS, var_smoothing=1e-3),
    ],
    ids=repr,
)
def test_posteriors_are_those_of_scikit_learn(client, estimator):
    client.import_estimator("m", estimator.fit(*WINE))
    assert_agrees(client, estimator, WINE[0])


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (Lda(), WINE),
        (Lda(priors=PRIORS, store_covariance=True), WINE),
        (Lda(tol=0.6), WINE),
        (Lda(), load_breast_cancer(return_X_y=True)),
        (Lda(store_covariance=True), load_digits(return_X_y=True)),
        (Lda(), blobs(20, 50)),
        (Lda(), blobs(90, 2, 5)),
    ],
)
def test_so_are_they_without_a_covariance_but_with_a_warning(client, estimator, data):
    with pytest.warns(UserWarning, match="typicality"):
        client.import_estimator("m", estimator.fit(*data))
    assert_agrees(client, estimator, data[0])


def test_names_labels_and_a_kept_covariance_come_along(client):
    rows, labels = blobs()
    frame, names = pd.DataFrame(rows, columns=["a", "b", "c"]), np.array(["x", "y", "z"])
    summary = client.import_estimator("m", Lda(store_covariance=True).fit(frame, names[labels]))
    assert (summary.features, summary.classes) == (["a", "b", "c"], ["x", "y", "z"])
    expected = textbook(rows, labels, "lda")[2][0]
    np.testing.assert_allclose(client.parameters("m").covariance, expected)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (Qda(), "not been fitted"),
        (make_pipeline(Qda()), "last step"),
        (Lda("lsqr").fit(*blobs(20, 50)), "singular"),
        (GaussianNB(priors=[0, 0.5, 0.5]).fit(*WINE), "prior of zero"),
    ],
)
def test_what_cannot_be_imported_says_why(client, estimator, words):
    with pytest.raises(GdaError, match=words):
        client.import_estimator("m", estimator)
