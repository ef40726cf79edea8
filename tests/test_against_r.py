"""Posteriors and error counts against R, through a real server."""

from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.processes import Server
from tests.support.reference import NAMES, Reference, needs_reference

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
