"""scikit-learn's estimators and solvers, and which of them stand beside each variant."""

import os
import pickle
from functools import partial
from pathlib import Path

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

# By default it refuses any class with a variance under 1e-4.
_QDA = partial(QuadraticDiscriminantAnalysis, tol=1e-12)
ESTIMATORS = {
    "qda-svd": partial(_QDA, solver="svd"),
    "qda-eigen": partial(_QDA, solver="eigen"),
    "lda-svd": partial(LinearDiscriminantAnalysis, solver="svd"),
    "lda-lsqr": partial(LinearDiscriminantAnalysis, solver="lsqr"),
    "lda-eigen": partial(LinearDiscriminantAnalysis, solver="eigen"),
    "shrunk-lsqr": partial(LinearDiscriminantAnalysis, solver="lsqr", shrinkage="auto"),
    "shrunk-eigen": partial(LinearDiscriminantAnalysis, solver="eigen", shrinkage="auto"),
    "gnb": GaussianNB,
    "centroid": NearestCentroid,
}
# It has none of the last three variants, so those meet the nearest models that it does have.
PEERS = {
    "qda": ["qda-svd", "qda-eigen"],
    "lda": ["lda-svd", "lda-lsqr", "lda-eigen"],
    "gnb": ["gnb"],
    "diagonal_lda": ["gnb", "centroid"],
    "isotropic": ["gnb"],
    "shared_isotropic": ["gnb", "centroid"],
}


def store(model: object) -> None:
    """Durably, as our server does before it answers."""
    with Path("model.pickle").open("wb") as file:
        pickle.dump(model, file)
        file.flush()
        os.fsync(file.fileno())
