import numpy as np
import pyarrow as pa
import pytest

from gda_service.budget import Budget
from gda_service.core.variants import VARIANTS
from gda_service.learning.accumulate import Reading, accumulate
from gda_service.learning.reservoir import Reservoir
from gda_service.schemas.rows import LabelOptions
from gda_service.settings import Limits
from gda_service.tables.in_memory import dataset_of


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sorted_stream_gives_a_fair_sample_with_its_rare_class(weighted, monkeypatch):
    values = np.linspace(0, 1, 200_000)
    labels = np.where(np.arange(len(values)) % 10_000 == 0, 2, values > 0.7).astype(int)
    weights = np.where(values < 0.1, 5.0, 0.5) if weighted else None
    monkeypatch.setattr("gda_service.tables.binary.arrow.CELLS_AT_ONCE", 4000)
    options, reservoir = (
        LabelOptions(weights=weights.tolist() if weighted else None),
        Reservoir(2000),
    )
    dataset = dataset_of(pa.table({"x": values}), options, Limits(), labels)
    arguments = Reading("error"), [VARIANTS["gnb"]], Budget(Limits()), reservoir
    seen = accumulate(dataset, *arguments).statistics
    sample = reservoir.sample(seen, 2000)
    assert 1500 < len(sample.codes) < 3500
    assert (sample.codes == seen.classes.index(2)).sum() == 20
    mean = sample.averaging(seen.counts / seen.total).shares @ sample.values[:, 0]
    assert mean == pytest.approx(np.average(values, weights=weights), abs=0.015)
