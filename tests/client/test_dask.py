import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster

from gda_service.client import GdaError
from tests.support.business import customers, dummy_posterior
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


def test_the_default_chooses_on_the_cluster_as_the_server_would(client, sent):
    thin = FRAME[::100].assign(e=lambda frame: frame.a * frame.b)
    spread = client.fit("spread", dd.from_pandas(thin, npartitions=11), target="kind")
    assert int(sent[0].headers["content-length"]) < 5000
    single = client.fit("single", thin, target="kind")
    assert spread.options == single.options
    assert spread.selection.chosen.log_loss == pytest.approx(single.selection.chosen.log_loss)
    client.update("spread", dd.from_pandas(thin, npartitions=3), target="kind")
    assert client.statistics("spread").kind == "per_class"

    large = dd.from_pandas(pd.concat([FRAME] * 8, ignore_index=True), npartitions=20)
    assert 4500 < client.fit("m", large, target="kind").selection.n_rows < 5500


def test_a_poor_repair_is_warned_of_and_a_singular_fit_can_be_refused(client):
    table = {"a": [-1, 1, 0, -1, 1], "b": [0, 0, 1, 0, 0], "copies": [990, 990, 20, 100, 100]}
    frame = dd.from_pandas(pd.DataFrame(table).assign(kind=[0, 0, 0, 1, 1]), npartitions=2)
    with pytest.warns(UserWarning, match="base rates"):
        client.fit("m", frame, **COLUMNS, variant="qda")
    with pytest.raises(GdaError, match="singular"):
        client.fit("m", frame, **COLUMNS, variant="qda", singular="error")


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
        client.fit("m", frame, target="kind", missing="error")
    with pytest.warns(UserWarning, match='Dropped 2 rows with gaps \\(2 in "a"'):
        assert sum(client.fit("m", frame, target="kind", missing="drop").counts) == 4998
    lost = dd.from_pandas(FRAME.assign(a=FRAME.a.mask(FRAME.kind == "z")), npartitions=4)
    with pytest.raises(GdaError, match="would lose the class"):
        client.fit("m", lost, target="kind", missing="drop")


def test_what_needs_the_rows_is_refused(client):
    frame = dd.from_pandas(FRAME, npartitions=2)
    with pytest.raises(GdaError, match="map_partitions"):
        client.predict("m", frame)


def test_partitions_need_not_share_their_levels_or_gaps(client):
    frame = customers(6000).sort_values("region", ignore_index=True).reset_index(names="id")
    frame.loc[:5600, "plan"] = None
    spread, options = dd.from_pandas(frame, npartitions=70), {"target": "y", "variant": "lda"}
    with pytest.warns(UserWarning, match='Left out "id"'):
        client.fit("spread", spread, **options)
    later = customers(100, seed=1).assign(region="mars")
    summary = client.update("spread", dd.from_pandas(later, npartitions=2), target="y")
    assert summary.features == ["age", "region", "spend", "plan"]
    both = pd.concat([frame.drop(columns="id"), later])
    found = client.probabilities("spread", both[::50])
    np.testing.assert_allclose(found, dummy_posterior(both, both[::50], "lda"), atol=1e-9)


def test_a_flexible_fit_its_update_and_a_like_fit_equal_the_servers(client):
    frame = FRAME[::8].assign(kind=lambda f: np.where(np.sin(3 * f.a) * (f.b - 1000) > 0, "x", "y"))
    spread = dd.from_pandas(frame, npartitions=3)
    for name, rows in (("spread", spread), ("single", frame)):
        assert len(client.fit(name, rows, target="kind", variant="flexible").flexible.parts) > 1
        client.update(name, rows, target="kind")
        client.fit(f"{name}-site", rows, target="kind", like=name)
        client.merge(name, [name, f"{name}-site"])
    found, expected = (client.probabilities(name, frame) for name in ("spread", "single"))
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_one_label_decay_and_retention_work_as_for_a_single_frame(client):
    rows = FRAME[list("abcd")]
    for name, frame in (("spread", dd.from_pandas(rows, npartitions=3)), ("single", rows)):
        client.fit(name, frame, label=0, variant="qda", novelty=0.01, retain_versions=4)
        summary = client.update(name, frame + 1, label=0, decay=0.5)
        assert (summary.retain_versions, summary.options.novelty) == (4, 0.01)
        assert summary.forgetting.decay == 0.5
    assert_same_model(client, "spread", "single")
