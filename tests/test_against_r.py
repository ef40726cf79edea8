"""Posteriors and error counts against R, through a real server."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.files import upload
from tests.support.processes import Server
from tests.support.reference import FOLDER, NAMES, Reference, needs_reference

pytestmark = needs_reference
MODELS = {
    "lda_mle": ("lda", "mle"),
    "lda_moment": ("lda", "unbiased"),
    "qda_mle": ("qda", "mle"),
    "qda_moment": ("qda", "unbiased"),
    "mclust_VVV": ("qda", "mle"),
    "mclust_EEE": ("lda", "mle"),
    "mclust_VVI": ("gnb", "mle"),
    "mclust_EEI": ("diagonal_lda", "mle"),
    "mclust_VII": ("isotropic", "mle"),
    "mclust_EII": ("shared_isotropic", "mle"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("r"), "memory")) as server:
        yield server


def errors(server, body):
    return int(np.sum(np.array(server.predict(body["rows"])) != body["labels"]))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", NAMES)
def test_posteriors_match_r(server, name, model):
    reference = Reference(name)
    theirs, training = reference.models[model], reference.labelled()
    summary = server.fit(**training, variant=MODELS[model][0], estimator=MODELS[model][1])
    assert list(map(str, summary["classes"])) == reference.expected["classes"]
    if "refused" in theirs:
        assert summary["notes"] and errors(server, training) < 0.11 * len(training["labels"])
    else:
        assert_allclose(
            server.posterior(reference.queries()), theirs["posterior"], atol=1e-8, rtol=0
        )
        assert errors(server, training) == theirs["train_errors"]


@pytest.mark.parametrize(("variant", "expected"), [("lda", 257), ("qda", 244)])
def test_vowel_errors_as_in_the_elements_of_statistical_learning(server, variant, expected):
    vowel = Reference("vowel")
    server.fit(**vowel.labelled(), variant=variant)
    assert errors(server, vowel.labelled("test")) == expected


@pytest.mark.parametrize("variant", ["lda", "qda"])
@pytest.mark.parametrize("name", [name for name in NAMES if "digits" not in name])
def test_leave_one_out_errors_match_r(server, name, variant):
    reference = Reference(name)
    theirs = reference.models[f"{variant}_loo"]
    options = {"folds": "loo", "variants": [variant], "estimator": "unbiased"}
    (item,) = server.ok("POST", "/compare", reference.labelled() | options)["items"]
    assert item["folds"] == "loo"
    assert item["errors"] == theirs.get("loo_errors_via_predict_looCV", theirs["loo_errors"])


def test_where_r_has_no_leave_one_out_we_use_folds_and_say_so(server):
    body = Reference("digits_nonconstant").labelled() | {"folds": "loo", "variants": ["lda", "qda"]}
    for item in server.ok("POST", "/compare", body)["items"]:
        assert item["folds"] == 10 and item["accuracy"] > 0.94 and item["notes"]


@pytest.mark.parametrize("model", ["lda_mle", "lda_moment"])
@pytest.mark.parametrize("name", [name for name in NAMES if name != "digits"])
def test_scaling_matches_r(server, name, model):
    reference = Reference(name)
    server.fit(**reference.labelled(), variant="lda", estimator=MODELS[model][1])
    reply, theirs = server.post("project", reference.queries()), reference.models[model]
    scaling = np.reshape(theirs["scaling"], np.shape(reply["scaling"]))
    signs = np.sign((scaling * reply["scaling"]).sum(axis=0))
    assert_allclose(reply["scaling"] * signs, scaling, rtol=1e-7, atol=1e-10)
    assert_allclose(reply["explained_ratio"], theirs["proportion_of_trace"], atol=1e-10)


@pytest.mark.parametrize(
    ("least", "table"), [(0.5, [[9644, 23], [252, 81]]), (0.2, [[9432, 235], [138, 195]])]
)
def test_default_tables_as_in_an_introduction_to_statistical_learning(server, least, table):
    body = Reference("default_balance_student").labelled()
    server.fit(**body, variant="lda", estimator="unbiased")
    assert server.post("evaluate", **body, threshold={"Yes": least})["confusion"] == table


@pytest.mark.parametrize("variant", ["lda", "qda"])
def test_the_penguins_file_as_published_matches_r(server, variant):
    penguins = Reference("penguins")
    options = {
        "target": "species",
        "ignore": ["island", "sex", "year"],
        "missing": "drop",
        "variant": variant,
    }
    server.ok("PUT", "/models/m", **upload(Path(FOLDER, "penguins.csv").read_bytes(), **options))
    assert_allclose(
        server.posterior(penguins.queries()),
        penguins.models[f"{variant}_mle"]["posterior"],
        atol=1e-8,
        rtol=0,
    )
