import gzip
import json
import subprocess
import sys
from decimal import Decimal

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gda_service.client import GdaError, ServiceError
from gda_service.client.parsing import Posterior, read
from tests.support.data import LEAVES, blobs, posterior, textbook
from tests.support.files import MEDIA_TYPES, written

ROWS, CODES = blobs(6000)
NAMES, LABELS = ["a", "b", "c"], np.array(["x", "y", "z"])[CODES]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
EXPECTED = posterior(ROWS, *textbook(ROWS, CODES, "qda"))
JSON, ARROW, NPY = "application/json", MEDIA_TYPES["arrow"], MEDIA_TYPES["npy"]


def test_a_long_posterior_is_read_as_json_reads_it(client):
    labels = np.array(['"scores":[', "]", "}"])[CODES]
    client.fit("m", ROWS, labels)
    client.patch("m", shrinkage=0.1)
    include = ["typicality", "mahalanobis"]
    result = client.posterior("m", ROWS, include=include)
    plain = json.loads(client._post("m", "posterior", ROWS, {"include": include}).content)
    assert (result.labels, result.scores) == (plain["labels"], None)
    assert [note.code for note in result.notes] == ["approximate_typicality"]
    for name in ("probabilities", *include):
        assert getattr(result, name).tolist() == plain[name]


def test_a_field_from_a_newer_server_is_ignored_whatever_it_holds():
    known = {"model": "m", "version": 1, "classes": [0], "labels": [0], "probabilities": [[1.0]]}
    reply = httpx.Response(200, json={"extra": {"scores": [1], "probabilities": [2]}} | known)
    result = read(Posterior, reply)
    assert (result.probabilities.tolist(), result.scores) == ([[1.0]], None)


def test_every_route_has_a_method(client):
    first = client.fit("m", **LEAVES).version
    assert client.predict("m", [12, 16], threshold={"maple": 0.05}).labels == ["maple"]
    result = client.posterior("m", {"height": 16, "width": 12}, include=["scores", "log_odds"])
    assert result.probabilities[0, 0] == pytest.approx(0.90963232)
    assert (result.scores.shape, result.log_odds.shape, result.typicality) == ((1, 2), (1,), None)
    assert client.explain("m", [[12, 16]]).items[0].against == "maple"
    assert client.project("m", [[12, 16]]).explained_ratio == [1]
    assert client.sample("m", 2, "oak", seed=1).labels == ["oak", "oak"]
    assert client.evaluate("m", LEAVES["rows"], LEAVES["labels"]).n_rows == 7
    assert len(client.compare(**LEAVES, folds="loo").items) == 6
    assert client.columns(FRAME).n_rows == 6000
    assert [b.shape for b in client.boundaries("m", ["maple", "oak"])] == ["hyperbola"]
    oak = client.distribution("m", "width", above=10).items[0]
    assert oak.probability == pytest.approx(0.12065872)
    assert client.plot("m").startswith(b"\x89PNG")
    assert b"<svg" in client.plot("m", LEAVES["rows"], LEAVES["labels"], format="svg")
    assert client.put_parameters("typed", client.parameters("m", ["precision"])).counts is None
    assert client.merge("twice", ["m", client.statistics("m")]).counts == [8, 6]
    assert client.update("m", [[8, 13]], ["oak"]).parent == first
    assert not client.drift("m", LEAVES["rows"]).drifted and client.report("m").box_m.df == 3
    assert client.explain("m", [[12, 16]], of="typicality").items[0].squared_distance > 0
    client.merge("twice", ["m"], replace=True)
    assert client.remove("twice", [[8, 13]], ["oak"]).counts == [4, 3]
    assert client.set_alias("m", "live", first).aliases == ["live"]
    assert client.describe("m@live").version == first
    client.remove_alias("m", "live")
    client.delete(f"m@{first}")
    assert [summary.version for summary in client.versions("m")] == [first + 1]
    assert [summary.name for summary in client.models()] == ["m", "twice", "typed"]
    assert len(client.variants()) == 7 and client.health().status == "ok"
    assert "gda_requests_total" in client.metrics()


def test_lists_go_on_past_one_page(client):
    client.fit("m", *blobs(160, 1, 16), variant="lda")
    assert len({tuple(boundary.classes) for boundary in client.boundaries("m")}) == 120


@pytest.mark.parametrize(
    ("rows", "labels", "labelled", "unlabelled"),
    [
        (ROWS.tolist(), LABELS, JSON, JSON),
        (ROWS, LABELS, ARROW, NPY),
        (np.asfortranarray(ROWS), list(LABELS), ARROW, NPY),
        (np.repeat(ROWS, 2, axis=1).astype(">f8")[:, ::2], pd.Categorical(LABELS), ARROW, NPY),
        (FRAME.set_axis(range(6000, 0, -1)), pd.Series(LABELS), ARROW, ARROW),
        (pl.from_pandas(FRAME), pl.Series(LABELS), ARROW, ARROW),
        (pa.table(FRAME), LABELS, ARROW, ARROW),
        (FRAME.to_dict("records"), pd.Series(LABELS), JSON, JSON),
    ],
)
def test_every_form_gives_the_textbooks_answer(client, sent, rows, labels, labelled, unlabelled):
    assert client.fit("m", rows, labels, features=NAMES).features == NAMES
    np.testing.assert_allclose(client.probabilities("m", rows), EXPECTED, atol=1e-12)
    assert [request.headers["content-type"] for request in sent] == [labelled, unlabelled]
    assert client.evaluate("m", rows, labels).errors == (EXPECTED.argmax(1) != CODES).sum()
    assert sum(client.update("m", rows, labels, weights=np.full(6000, 2)).counts) == 18_000


def test_a_large_array_is_streamed(client, sent):
    rows, labels = blobs(100_000)
    client.fit("m", rows, labels, priors={np.int64(k): 1 for k in range(3)})
    assert "content-length" not in sent[0].headers
    expected = posterior(rows, np.ones(3), *textbook(rows, labels, "qda")[1:])
    np.testing.assert_allclose(client.probabilities("m", rows), expected, atol=1e-12)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "csv.gz"])
def test_a_file_is_sent_as_it_is(client, sent, tmp_path, suffix):
    content = written(FRAME.assign(kind=LABELS), suffix.removesuffix(".gz"))
    path = tmp_path / f"rows.{suffix}"
    path.write_bytes(gzip.compress(content) if suffix.endswith(".gz") else content)
    summary = client.fit("m", str(path), target="kind", ignore=["c"], classes=["z", "y", "x"])
    assert (summary.features, summary.classes) == (["a", "b"], ["z", "y", "x"])
    assert sent[0].headers["content-length"] == str(path.stat().st_size)


def test_single_precision_keeps_its_exact_values(client):
    rows = ROWS[:30].astype(np.float32)
    client.fit("single", rows, CODES[:30], variant="lda")
    client.fit("double", rows.astype(float), CODES[:30], variant="lda")
    assert client.parameters("single") == client.parameters("double")


@pytest.mark.parametrize("form", [list, np.array, lambda rows: pd.DataFrame(rows, columns=NAMES)])
def test_nan_is_a_gap_and_infinity_is_not(client, form):
    client.fit("m", FRAME, LABELS)
    assert client.predict("m", form([[1, np.nan, 2]]), missing="marginalize").n_missing == [1]
    with pytest.raises(GdaError, match="finite"):
        client.predict("m", form([[1, np.inf, 2]]), missing="marginalize")
    masked = np.ma.masked_equal([[1, -99, 2]], -99)
    assert client.predict("m", masked, missing="marginalize").n_missing == [1]


def test_errors_carry_the_servers_words(client):
    with pytest.raises(ServiceError, match='Did you mean "variant"') as caught:
        client.fit("m", **LEAVES, varient="lda")
    error = caught.value
    assert (error.status, error.code, error.causes[0].loc) == (422, "invalid_option", ("varient",))
    with pytest.raises(GdaError, match="5,999 labels for 6,000 rows"):
        client.fit("m", FRAME, LABELS[1:])


def test_a_name_cannot_lead_to_another_route(client, sent):
    for alias in ("..", "", "a/b", "a?force=true"):
        with pytest.raises(GdaError, match="not a name"):
            client.remove_alias("m", alias)
    assert not sent


def test_a_write_can_depend_on_the_present_version(client):
    version = client.expecting(None).fit("m", **LEAVES).version
    assert client.expecting(version).fit("m", **LEAVES).version == version + 1
    for expected in (None, version):
        with pytest.raises(ServiceError) as caught:
            client.expecting(expected).fit("m", **LEAVES)
        assert caught.value.status == 412


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("client", {"pandas", "polars", "pyarrow", "dask", "scipy", "fastapi"}),
        ("cli", {"numpy", "httpx"}),
    ],
)
def test_importing_loads_nothing_heavy(module, unwanted):
    script = f"import sys, gda_service.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert unwanted.isdisjoint(loaded)


def test_identifiers_beyond_64_bits_go_and_come_back_exactly(client):
    client.fit("m", **LEAVES)
    ids = [10**30 + 1, Decimal(10**30 + 2)]
    rows = [{"width": 7, "height": 12, "n": n} for n in ids]
    assert client.predict("m", rows, id="n").ids == client.posterior("m", rows, id="n").ids == ids


def test_a_pandas_row_or_a_named_tuple_is_matched_by_name(client):
    client.fit("m", **LEAVES)
    frame = pd.DataFrame({"height": [16], "width": [12]})
    for rows in (frame.iloc[0], list(frame.itertuples(index=False))):
        assert client.probabilities("m", rows)[0, 0] == pytest.approx(0.90963232)
