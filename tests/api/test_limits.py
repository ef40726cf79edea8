import tracemalloc

import numpy as np
import pytest

from tests.support.api import in_process
from tests.support.data import LEAVES, blobs


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("max_json_bytes", 2000),
        ("max_request_cells", 100),
        ("max_full_features", 3),
        ("max_features", 3),
        ("max_classes", 2),
        ("max_model_bytes", 500),
    ],
)
def test_each_limit_on_a_fit_is_named(limit, value):
    rows, labels = blobs(60, 4, 3)
    with in_process(limits={limit: value}) as api:
        problem = api.refused(
            413, "PUT", "/models/m", {"rows": rows, "labels": labels, "variant": "qda"}
        )
        assert f"GDA_{limit.upper()}" in problem["detail"]
        assert api.fit(**LEAVES)["version"] == 1


def test_updates_and_merges_cannot_outgrow_the_limits():
    with in_process(limits={"max_classes": 2}) as api:
        api.fit([1, 2], [0, 1])
        api.fit([3], [2], "other")
        api.refused(413, "POST", "/models/m/update", {"rows": [3], "labels": [2]})
        api.refused(413, "POST", "/models/m/merge", {"sources": ["m", "other"]})


def test_a_reply_is_limited_by_its_cells():
    with in_process(limits={"max_reply_cells": 10}) as api:
        api.fit(**LEAVES)
        assert len(api.predict([[1, 2]] * 10)) == 10
        api.refused(413, "POST", "/models/m/posterior", {"rows": [[1, 2]] * 4})
        api.refused(413, "GET", "/models/m/parameters")


@pytest.mark.parametrize(("n_features", "n_classes"), [(4097, 2), (4096, 5), (1, 10_001)])
def test_the_default_limits_refuse_before_allocating(api, n_features, n_classes):
    body = {
        "rows": np.ones((n_classes, n_features)),
        "labels": np.arange(n_classes),
        "variant": "qda",
    }
    tracemalloc.start()
    try:
        api.refused(413, "PUT", "/models/m", body)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_diagonal_variants_take_many_features(api):
    rows = np.random.default_rng(0).normal(size=(6, 20_000)).round(2)
    api.fit(rows, [0, 0, 0, 1, 1, 1], variant="diagonal_lda")
    assert api.predict(rows) == [0, 0, 0, 1, 1, 1]
