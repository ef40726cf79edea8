"""Small data sets, and the textbook calculation that results are checked against."""

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal

VARIANTS = ["qda", "lda", "gnb", "diagonal_lda", "isotropic", "shared_isotropic"]
UNIT_FREE = VARIANTS[:4]
SHARED = ["lda", "diagonal_lda", "shared_isotropic"]

LEAVES = {
    "rows": [[7, 12], [9, 6], [10, 18], [5, 10], [13, 11], [11, 9], [9, 14]],
    "labels": ["oak"] * 4 + ["maple"] * 3,
    "features": ["width", "height"],
    "classes": ["oak", "maple"],
}
BASE_ROWS = np.array(
    [[0, 0], [1, 2], [2, 1], [3, 4], [3, 1], [5, 2], [4, 5], [7, 3], [6, 6]], float
)
BASE_LABELS = [0] * 4 + [1] * 5


def blobs(n_rows=90, n_features=3, n_classes=3, seed=0):
    """Overlapping classes, each with its own covariance."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n_rows) % n_classes)
    mixing = np.eye(n_features) + rng.normal(size=(n_classes, n_features, n_features)) / (
        2 * n_features
    )
    means = rng.normal(size=(n_classes, n_features)) / np.sqrt(n_features) * 2
    noise = rng.normal(size=(n_rows, n_features))
    return np.einsum("nd,nde->ne", noise, mixing[labels]) + means[labels], labels


def textbook(rows, labels, variant, estimator="mle", pooling=0, shrinkage=0):
    """Priors, means and one dense covariance per class, straight from the definitions."""
    rows, labels = np.asarray(rows, float), np.asarray(labels)
    groups = [rows[labels == label] for label in np.unique(labels)]
    spent, identity = estimator == "unbiased", np.eye(rows.shape[1])
    scatters = [(g - g.mean(0)).T @ (g - g.mean(0)) for g in groups]
    pooled = sum(scatters) / (len(rows) - spent * len(groups))
    covariances = []
    for group, scatter in zip(groups, scatters, strict=True):
        own = pooled if variant in SHARED else scatter / (len(group) - spent)
        blend = (1 - pooling) * own + pooling * pooled
        blend = (1 - shrinkage) * blend + shrinkage * pooled * identity
        if variant in ("gnb", "diagonal_lda"):
            blend = blend * identity
        elif "isotropic" in variant:
            blend = np.trace(blend) / len(identity) * identity
        covariances.append(blend)
    priors = np.array([len(g) for g in groups]) / len(rows)
    return priors, np.array([g.mean(0) for g in groups]), np.array(covariances)


def log_likelihoods(query, means, covariances):
    densities = map(multivariate_normal, means, covariances, strict=True)
    return np.column_stack([np.atleast_1d(density.logpdf(query)) for density in densities])


def posterior(query, priors, means, covariances):
    return softmax(log_likelihoods(query, means, covariances) + np.log(priors), axis=1)
