import csv
import gzip
import io
import json
import os
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from gda_service.cli.commands import app
from gda_service.client import Client
from gda_service.tables.csv.writing import inert
from tests.support.business import customers
from tests.support.data import LEAVES
from tests.support.files import MEDIA_TYPES, upload, written
from tests.support.processes import COMMAND, Server, free_port

FRAME = pd.DataFrame(LEAVES["rows"], columns=LEAVES["features"]).assign(kind=LEAVES["labels"])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"GDA_API_KEY": "write", "GDA_READ_API_KEY": "read", "GDA_MAX_REPLY_CELLS": "9000"}
    with closing(Server(tmp_path_factory.mktemp("commands"), "memory", **settings)) as server:
        server.http.headers["Authorization"] = "Bearer write"
        server.fit(**LEAVES)
        yield server


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    """Runs a command in a folder that has leaves.csv, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GDA_URL", server.url)
    monkeypatch.setenv("GDA_API_KEY", "write")
    FRAME.to_csv("leaves.csv", index=False)

    def run(command, status=0, **environment):
        result = CliRunner().invoke(app, command, env=environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert status or not result.stderr
        return result.stderr if status else result.stdout

    return run


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_a_session_from_fit_to_models(run):
    assert "Stored leaves@1: lda, from 7 rows" in run(
        "fit leaves leaves.csv --target kind --variant lda"
    )
    command = """fit leaves leaves.csv --target kind --priors '{"oak": 3, "maple": 1}' --json"""
    assert json.loads(run(command))["priors"] == [0.25, 0.75]
    assert "in 7 rows" in run("evaluate leaves@1 leaves.csv --target kind")
    compared = run("compare leaves.csv --target kind --folds loo --variants lda --variants gnb")
    assert "lda" in compared and "gnb" in compared and "isotropic" not in compared
    assert "leaves@2" in run("models") and "leaves@1" not in run("models")
    assert "leaves@1" in run("models leaves", GDA_API_KEY="", GDA_READ_API_KEY="read")


def test_a_threshold_is_stored(run, server):
    server.merge("patched", "m")
    assert "Stored patched@2" in run("""patch patched --threshold '{"maple": 0}' --base 1""")
    assert set(table(run("predict patched leaves.csv"))["label"]) == {"maple"}


@pytest.mark.parametrize(
    ("action", "flags"), [("predict", "--labels-only"), ("posterior", "--include scores")]
)
def test_a_csv_reply_is_the_table_that_predict_writes(run, server, action, flags):
    frame = FRAME.assign(kind="=" + FRAME["kind"], who=["@SUM(1)", 'é,"', *"abcd", "-5"])
    frame.to_csv("odd.csv", index=False)
    run("fit odd odd.csv --target kind --id who")
    reply = server.send(
        "POST",
        f"/models/odd/{action}?id=who&missing=marginalize"
        + "&include=scores" * ("scores" in flags),
        content=frame.to_csv(index=False),
        headers={"Content-Type": "text/csv", "Accept": "text/csv, application/json;q=0.5"},
    )
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    assert reply.headers["gda-model-version"] == str(server.versions("odd")[-1])
    assert reply.text == run(f"predict odd odd.csv --id who --missing marginalize {flags}")
    assert reply.text.splitlines()[1].startswith("'@SUM(1),'=oak,")


def test_a_model_is_exported_and_imported(run, server):
    server.ok("PUT", "/models/typed/parameters", server.get("/models/m/parameters"))
    for ref, origin in (("m@1", "7 rows"), ("typed", "its parameters")):
        run(f"export {ref} leaves.gda")
        assert f"qda, from {origin}" in run("import moved leaves.gda --keep-versions 1")
        assert server.get("/models/moved/parameters") == server.get(f"/models/{ref}/parameters")
    assert server.versions("moved") == [2]
    assert "not an exported model" in run("import moved leaves.csv", 3)
    assert "no model" in run("export absent leaves.gda", 4)


@pytest.mark.parametrize("suffix", [*MEDIA_TYPES, "json", "parquet.gz"])
def test_predict_reads_every_format(run, server, tmp_path, suffix):
    kind = suffix.removesuffix(".gz")
    if kind == "json":
        content = json.dumps({"rows": FRAME.to_dict("records")}).encode()
    else:
        content = written(np.array(LEAVES["rows"]) if kind == "npy" else FRAME.iloc[:, ::-1], kind)
    (tmp_path / f"f.{suffix}").write_bytes(content if kind == suffix else gzip.compress(content))
    result = table(run(f"predict m f.{suffix}"))
    assert list(result) == ["label", "p_oak", "p_maple"]
    assert list(result.label) == server.predict(LEAVES["rows"])
    assert np.array_equal(result.iloc[:, 1:], server.posterior(LEAVES["rows"]))


def test_predict_takes_the_scoring_options(run, tmp_path):
    (tmp_path / "f.csv").write_text("label;width;height\n007;10,0;\n", "utf-16")
    command = "predict m f.csv --charset utf-16 --id label --missing marginalize"
    header, row = run(f"{command} --include log_odds --include scores").splitlines()
    assert header == "label,label,p_oak,p_maple,log_odds,scores_oak,scores_maple,n_missing"
    assert row.startswith("007,maple,0.40773") and row.endswith(",1")
    labels = run(f"""{command} --labels-only --threshold '{{"oak": 0.4}}'""")
    assert labels == "label,label,n_missing\n007,oak,1\n"


def test_a_long_file_is_answered_by_one_version_within_the_limits(run, server, monkeypatch):
    server.fit(**LEAVES, name="moving")
    posterior = Client.posterior

    def after_a_refit(*arguments, **options):
        server.fit(**LEAVES, name="moving", variant="lda")
        return posterior(*arguments, **options)

    monkeypatch.setattr(Client, "posterior", after_a_refit)
    pd.DataFrame({"n": range(10_000), "width": 12, "height": 16}).to_csv("long.csv", index=False)
    result = table(run("predict moving long.csv --id n"))
    assert list(result.n) == list(range(10_000)) and np.allclose(result.p_oak, 0.90963232)


@pytest.mark.parametrize("cell", ["", "wide", "1e200"])
def test_an_error_names_the_true_line(run, tmp_path, monkeypatch, cell):
    monkeypatch.setattr("gda_service.tables.text.BLOCK_CHARACTERS", 20_000)
    (tmp_path / "f.csv").write_text(
        "Leaves\nwidth,height\n" + "12,16\n" * 9000 + f"\n{cell},1\n1,1\n"
    )
    assert "line 9004" in run("predict m f.csv", 3)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("\t+A1", "\t'+A1"),
        ('a;"=1', "a;'\"=1"),
        ("-2.5e3", "-2.5e3"),
        ("well-made", "well-made"),
    ],
)
def test_text_cannot_become_a_formula(text, cell):
    assert inert(text) == cell


def test_users_text_is_inert_in_csv_and_in_tables(run, server, tmp_path):
    labels = ["=cmd()"] * 4 + ["[red]:fire:\x1b[2J"] * 3
    FRAME.assign(**{"kind": labels, "@id": ["+x", "-1"] * 3 + [""]}).to_csv("f.csv", index=False)
    for command in ("fit odd f.csv --ignore @id", "evaluate odd f.csv"):
        shown = run(f"{command} --target kind")
        assert "[red]:fire:\\x1b[2J" in shown and "\x1b" not in shown
    header, first, second, *_, last = csv.reader(io.StringIO(run("predict odd f.csv --id @id")))
    assert (header[0], first[:2], second[0], last[0]) == ("'@id", ["'+x", "'=cmd()"], "-1", "")
    server.fit([0, 1, 8, 9], [-1, -1, 1, 1], name="signs")
    (tmp_path / "x.csv").write_text("x1\n0\n")
    assert run("predict signs x.csv --labels-only") == "label\n-1\n"


def test_each_kind_of_failure_has_its_status(run, monkeypatch):
    monkeypatch.setattr("gda_service.client.transport.time.sleep", lambda seconds: None)
    assert "absent.csv" in run("fit m absent.csv", 2)
    assert "URL" in run("models --url localhost:8000", 2)
    assert "--target" in run("fit m leaves.csv", 3)
    assert "no model" in run("predict absent leaves.csv", 4)
    assert "GDA_API_KEY" in run("models", 5, GDA_API_KEY="")
    assert "cannot store" in run("fit m leaves.csv --target kind", 5, GDA_API_KEY="read")
    assert "serve" in run(f"models --url http://127.0.0.1:{free_port()}", 6)


def test_a_closed_pipe_is_quiet(run, tmp_path):
    (tmp_path / "f.csv").write_text("width,height\n" + "12,16\n" * 20_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "m", "f.csv"], env=os.environ, **pipes) as process:
        assert process.stdout.readline() == b"label,p_oak,p_maple\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_raw_table_from_fit_to_predictions(run, server):
    frame = customers().assign(
        code=lambda f: f.index % 3, spend=lambda f: f.spend.mask(f.index % 9 == 0, -9999)
    )
    frame.to_csv("raw.csv")
    assert "Left out" in run("fit raw raw.csv --target y --categorical code --na-values -9999")
    served = upload(frame.to_csv())
    served["headers"]["Accept"] = "text/csv"
    expected = table(server.send("POST", "/models/raw/posterior", **served).text)
    pd.testing.assert_frame_equal(table(run("predict raw raw.csv")), expected)
    frame.assign(region="mars").to_csv("new.csv")
    assert '"region" has "mars"' in CliRunner().invoke(app, "predict raw new.csv").stderr
    server.ok("DELETE", "/models/raw")


def test_a_models_whole_life_needs_no_curl(run, server):
    run("fit life leaves.csv --target kind --novelty 0.01 --retain-versions 5")
    FRAME.drop(columns="kind").mul(100).to_csv("huge.csv", index=False)
    assert "unlike the earlier" in run("update life huge.csv --label oak --decay 0.5")
    assert "from 3.5 rows" in run("remove life --versions 2")
    assert "cannot hold" in run("remove life huge.csv --label oak --base 1", 3)
    assert pd.read_csv(io.StringIO(run("predict life@1 huge.csv"))).novel.all()
    assert "have drifted" in run("drift life huge.csv")
    printed = run("report life@1")
    assert f"{server.get('/models/life@1/report')['wilks']['statistic']:.5g}" in printed
    assert "Structure coefficients" in printed
    run("alias life live 1")
    run("alias life live", 2)
    assert "--force" in run("delete life@1", 3)
    run("alias life live --remove")
    run("delete life@1")
    assert server.versions("life") == [2, 3]
    run("delete life")
    run("report life", 4)


def test_errors_name_commands_and_old_figures_are_called_so(run):
    customers(90).to_csv("people.csv", index=False)
    assert "In cross-validation:" in run("fit people people.csv --target y")
    assert "of an earlier fit, to 90 rows" in run("update people people.csv --target y")
    assert "gda-service models NAME" in run("alias people live 9", 4)
    assert "alias NAME ALIAS --remove" in run("delete people@live", 3)
    assert '{"oak": 0.5}' in run("patch people --threshold 0.3", 3)
    run("delete people")
