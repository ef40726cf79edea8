import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster

from gda_service.client import GdaError
from tests.support.data import blobs

ROWS, CODES = blobs(5000, 4)
# Sorted, so that most partitions lack most classes.
FRAME = (
    pd.DataFrame(ROWS + 1000, columns=list("abcd"))
    .assign(kind=np.array(["x", "y", "z"])[CODES], copies=np.arange(5000) % 4)
    .sort_values("kind", ignore_index=True)
)
COLUMNS = {"target": "kind", "weights": "copies"}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster, Client(cluster):
        yield


def assert_same_model(client, first, second):
    assert client.describe(first).counts == client.describe(second).counts
    one, other = client.parameters(first), client.parameters(second)
    assert (one.variant, one.features, one.classes) == (
        other.variant,
        other.features,
        other.classes,
    )
    for field in ("priors", "means", "covariance"):
        np.testing.assert_allclose(getattr(one, field), getattr(other, field), rtol=0, atol=1e-11)


def test_a_fit_on_two_workers_equals_the_single_fit(client, sent, variant):
    options = COLUMNS | {"variant": variant, "estimator": "unbiased", "classes": ["z", "x", "y"]}
    client.fit("spread", dd.from_pandas(FRAME, npartitions=11), **options)
    (upload,) = sent
    assert int(upload.headers["content-length"]) < 2000
    client.fit("single", FRAME, **options)
    assert_same_model(client, "spread", "single")


def test_an_update_skips_empty_partitions_and_keeps_the_options(client):
    frame = dd.from_pandas(FRAME, npartitions=6)
    client.fit("spread", FRAME[FRAME.kind != "z"], **COLUMNS, variant="lda", shrinkage=0.2)
    client.update("spread", frame[frame.kind == "z"][FRAME.columns[::-1].tolist()], **COLUMNS)
    client.fit("single", FRAME, **COLUMNS, variant="lda", shrinkage=0.2)
    assert_same_model(client, "spread", "single")


def test_gaps_are_refused_or_counted_over_all_partitions(client):
    gappy = FRAME.assign(a=FRAME.a.mask(FRAME.index.isin([2600, 4000])))
    frame = dd.from_pandas(gappy, npartitions=4)
    with pytest.raises(GdaError, match=r"In partition [23]: Values are missing"):
        client.fit("m", frame, target="kind")
    with pytest.warns(UserWarning, match='Dropped 2 rows with gaps \\(2 in "a"'):
        assert sum(client.fit("m", frame, target="kind", missing="drop").counts) == 4998
    lost = dd.from_pandas(FRAME.assign(a=FRAME.a.mask(FRAME.kind == "z")), npartitions=4)
    with pytest.raises(GdaError, match="would lose the class"):
        client.fit("m", lost, target="kind", missing="drop")


def test_what_needs_the_rows_is_refused(client):
    frame = dd.from_pandas(FRAME, npartitions=2)
    with pytest.raises(GdaError, match="Name a variant"):
        client.fit("m", frame, target="kind", variant="auto")
    with pytest.raises(GdaError, match="map_partitions"):
        client.predict("m", frame)
