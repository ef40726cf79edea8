"""Every route's arithmetic is bounded, and what a job reserves covers what it allocates."""

import io
import tracemalloc

import numpy as np
import pytest

from gda_service.budget import Budget
from gda_service.errors import LimitError
from gda_service.learning.compare.comparison import compare
from gda_service.learning.fit import fit
from gda_service.learning.merge import Part, merge
from gda_service.learning.tuning import UNTUNED
from gda_service.learning.update import update
from gda_service.schemas.evaluation import CompareOptions
from gda_service.schemas.fitting import FitOptions, UpdateOptions
from gda_service.schemas.merging import MergeOptions
from gda_service.settings import Limits
from gda_service.store.codec import Stored
from gda_service.store.model_file import file_pieces, read_model
from gda_service.tables.in_memory import dataset_of
from tests.support.api import in_process
from tests.support.data import blobs

ROWS, LABELS = blobs(3000, 4, 3)
UNLABELLED, LABELLED = {"rows": ROWS}, {"rows": ROWS, "labels": LABELS}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        *(
            ("POST", f"/models/m/{a}", UNLABELLED)
            for a in ("predict", "posterior", "explain", "project", "plot")
        ),
        *(("POST", f"/models/m/{action}", LABELLED) for action in ("evaluate", "update")),
        ("PUT", "/models/m", LABELLED),
        ("POST", "/compare", LABELLED),
        ("POST", "/columns", UNLABELLED),
        ("POST", "/models/m/sample", {"n": 3000}),
        ("POST", "/models/m/merge", {"sources": ["m"] * 100}),
    ],
)
def test_each_route_that_grows_with_its_input_is_bounded(method, path, body):
    with in_process(limits={"max_operations": 10**6}) as api:
        api.fit(ROWS[:60], LABELS[:60], variant="qda")
        assert api.refused(413, method, path, body)["code"] == "too_many_operations"
        assert api.versions() == [1]


def test_an_input_of_several_gib_is_allowed_as_many_times_the_arithmetic():
    budget = Budget(Limits(max_operations=100))
    budget.input_bytes = 3 * 2**30
    budget.spend(290, "")
    with pytest.raises(LimitError, match="for each GiB"):
        budget.spend(20, "")


class Recording(Budget):
    most = 0

    def reserve(self, n_bytes):
        self.most = max(self.most, n_bytes)


def run_within_reserve(job):
    budget = Recording(Limits())
    tracemalloc.start()
    try:
        result = job(budget)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.9 * peak < budget.most < 4 * peak
    return result


@pytest.mark.parametrize("shape", [(100, 250, 5), (3000, 20, 200)])
def test_the_memory_that_is_reserved_is_about_what_is_used(shape):
    rows = np.random.default_rng(0).normal(size=shape[:2])
    labels = np.arange(len(rows)) % shape[2]

    def data(options):
        return dataset_of(rows, options, Limits(), labels), options

    run_within_reserve(lambda budget: fit(*data(FitOptions()), budget))
    trained = run_within_reserve(lambda budget: fit(*data(FitOptions(variant="qda")), budget))
    run_within_reserve(lambda budget: update(trained, *data(UpdateOptions()), budget))
    parts = [Part(trained.statistics, trained.predictor.description.options, UNTUNED)] * 3
    run_within_reserve(lambda budget: merge(parts, MergeOptions(), [], budget))
    file = io.BytesIO(b"".join(file_pieces(Stored.of(trained))))
    run_within_reserve(lambda budget: read_model(file, budget))
    run_within_reserve(lambda budget: compare(*data(CompareOptions()), budget))
