"""Statistics do not depend on how the rows lie in memory, or on how classes share a pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gda_service.core import grouping
from gda_service.core.encoding import Encoding
from gda_service.core.statistics import ScatterLevel, Statistics

LAYOUTS = {
    "by row": np.ascontiguousarray,
    "by column": np.asfortranarray,
    "with strides": lambda rows: np.column_stack([rows, rows])[:, : rows.shape[1]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_features", [2, 11])
@pytest.mark.parametrize("classes_per_run", [1, 2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_they_are_numpy_s_for_each_class(
    layout, n_features, classes_per_run, weighted, monkeypatch
):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat([0, 2, 3, 4, 6], [40, 1, 7, 300, 2]))
    rows = rng.normal(size=(len(codes), n_features)) + 1e6 * codes[:, None]
    rows[:, 0] = 0.1 * codes + 0.7
    weights = rng.uniform(0.5, 3, len(codes)) if weighted else np.ones(len(codes))
    monkeypatch.setattr(grouping, "_NUMBERS_PER_RUN", classes_per_run * (rows.size // 5 + 1))
    groups = [(rows[codes == code], weights[codes == code]) for code in np.unique(codes)]
    scatter = np.array([np.cov(x.T, ddof=0, aweights=w) * w.sum() for x, w in groups])
    given = LAYOUTS[layout](rows).view()
    given.flags.writeable = False

    for level, kept in zip(ScatterLevel, (scatter[:0], scatter.sum(0)[None], scatter), strict=True):
        names = Encoding.of_numbers(tuple(map(str, range(n_features))))
        found = Statistics.of_rows(
            names, "abcdefgh", level, given, codes, weights if weighted else None
        )
        assert found.classes == tuple("acdeg")
        assert_allclose(found.counts, [w.sum() for _, w in groups], rtol=1e-14)
        assert_allclose(found.means, [np.average(x, 0, w) for x, w in groups], rtol=1e-13)
        assert_allclose(found.squares, scatter.diagonal(0, 1, 2), atol=1e-10)
        assert_allclose(found.scatter, kept, atol=1e-10)
        assert_array_equal(found.squares[:, 0], 0)
