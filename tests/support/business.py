"""A table with categories and gaps, and plain calculations of what models should make of it."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm

from tests.support.data import posterior, textbook


def customers(n_rows=300, seed=0, gaps=0.15):
    """`age` and `plan` have gaps, which are commoner in one class. The label is `y`."""
    rng = np.random.default_rng(seed)
    k = rng.permutation(np.arange(n_rows) % 3)
    region = (k + rng.choice(4, n_rows, p=[0.55, 0.25, 0.15, 0.05])) % 4
    frame = pd.DataFrame(
        {
            "age": (40 + 5 * k + 3 * region + rng.normal(0, 6 + 2 * k)).round(2),
            "region": np.array(["north", "east", "south", "west"])[region],
            "spend": rng.normal(k / 2).round(4),
            "plan": np.where(rng.random(n_rows) < 0.3 + 0.2 * k, "gold", "basic"),
            "y": np.array(["a", "b", "c"])[k],
        }
    )
    for name in ("age", "plan"):
        frame[name] = frame[name].mask(rng.random(n_rows) < gaps * (0.5 + k / 2))
    return frame


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def dummy_posterior(train, test, variant, fill=-7):
    """With R's treatment contrasts, and any fill at all."""
    both = pd.concat([train, test]).drop(columns="y")
    numbers = both.select_dtypes("number")
    flags = numbers.isna().loc[:, numbers.isna().any()]
    dummies = pd.get_dummies(both.drop(columns=numbers.columns).fillna("?"), drop_first=True)
    rows = pd.concat([numbers.fillna(fill), flags, dummies], axis=1).to_numpy(float)
    return posterior(rows[len(train) :], *textbook(rows[: len(train)], train.y, variant))


def naive_bayes_joint(train, test, shared=False):
    """log p(row, class): Gaussians of the measured cells, and Laplace's frequencies."""
    joint = np.log(train.y.value_counts(normalize=True).sort_index().to_numpy()) + np.zeros(
        (len(test), 1)
    )
    for name in train.columns.drop("y"):
        known, new = train[name], test[name]
        if pd.api.types.is_numeric_dtype(known):
            groups = known.groupby(train.y)
            squares = (known - groups.transform("mean")) ** 2
            deviations = np.sqrt(squares.mean() if shared else squares.groupby(train.y).mean())
            joint += np.nan_to_num(norm.logpdf(new.to_numpy()[:, None], groups.mean(), deviations))
            known, new = known.isna(), new.isna()
        counts = pd.crosstab(known.fillna("?"), train.y) + 1
        joint += np.log(counts / counts.sum()).reindex(new.fillna("?")).fillna(0).to_numpy()
    return joint


def naive_bayes_posterior(train, test, shared=False):
    return softmax(naive_bayes_joint(train, test, shared), axis=1)
