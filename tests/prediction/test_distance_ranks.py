"""Typicality for rows that follow no known law."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.data import blobs


def heavy_tailed(n_rows, n_features):
    rng = np.random.default_rng(0)
    labels = np.arange(n_rows) % 2
    rows = rng.normal(size=(n_rows, n_features)) * rng.lognormal(0, 0.5, (n_rows, 1))
    return rows * (1 + labels[:, None]) + 40 * labels[:, None], labels


def typicality(api, rows, ref="m", **options):
    return np.array(
        api.post("posterior", rows, ref, include=["typicality"], **options)["typicality"]
    )


def assert_uniform(values):
    assert_allclose(
        [np.mean(values < level) for level in (0.1, 0.5, 0.9)], [0.1, 0.5, 0.9], atol=0.06
    )
    assert 0.002 < np.mean(values < 0.01) < 0.025


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"variant": "qda", "shrinkage": 0.3},
        {"variant": "lda", "shrinkage": "auto"},
        {"variant": "gnb", "pooling": 0.1},
        {"variant": "isotropic", "pooling": 0.1},
    ],
)
def test_it_is_uniform_for_genuine_rows_with_heavy_tails(api, options):
    rows, labels = heavy_tailed(4000, 30)
    api.fit(rows[:1000], labels[:1000], **options)
    assert_uniform(typicality(api, rows[1000:]))
    assert typicality(api, rows[:1] + np.tile([300, -300], 15)) < 1e-6


def test_and_stays_so_with_gaps_and_through_updates_and_files(api):
    rows, labels = heavy_tailed(5000, 30)
    api.fit(rows[:1000], labels[:1000])
    api.update(rows[1000:2000], labels[1000:2000])
    api.ok("PUT", "/models/copy/import", content=api.send("GET", "/models/m/export").content)
    assert_uniform(typicality(api, rows[2000:], "copy"))
    rows[:, :3] = np.nan
    assert_uniform(typicality(api, rows[2000:], missing="marginalize"))


def test_a_repaired_model_has_ranks_until_it_needs_no_repair(api):
    rows, labels = heavy_tailed(1500, 300)
    assert api.fit(rows[:400], labels[:400], variant="qda")["distance_ranks"]
    assert np.mean(typicality(api, rows[400:]) < 0.01) < 0.025
    assert api.update(rows[400:], labels[400:])["distance_ranks"] is None


def test_gaussian_rows_keep_the_exact_law(api):
    assert api.fit(*blobs(3000, 4, 2))["distance_ranks"] is None
    assert api.fit(*heavy_tailed(1000, 5), variant="qda")["distance_ranks"] is None


def test_ranks_that_are_no_distribution_are_refused(api):
    api.fit(*heavy_tailed(300, 5))
    document = api.get("/models/m/statistics")
    document["distance_ranks"]["shares"].reverse()
    assert (
        "distance_ranks"
        in api.refused(422, "POST", "/models/b/merge", {"sources": [document]})["detail"]
    )
