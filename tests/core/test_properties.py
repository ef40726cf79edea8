"""What must hold for every variant, on regular and singular data alike."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.support.api import in_process
from tests.support.data import UNIT_FREE, blobs

FAULTS = ["none", "constant", "sum", "stuck", "separator", "single row", "wide", "far"]


@st.composite
def problems(draw):
    """Rows, labels, queries, fit options, a generator and the tolerance that the data allow."""
    fault, seed = draw(st.sampled_from(FAULTS)), draw(st.integers(0, 10**6))
    n_classes, n_features = (
        draw(st.integers(1, 4)),
        12 if fault == "wide" else draw(st.integers(1, 5)),
    )
    rows, labels = blobs(n_classes * (2 if fault == "wide" else 12), n_features, n_classes, seed)
    extra = {
        "constant": np.full(len(rows), 0.3),
        "sum": rows.sum(axis=1),
        "stuck": np.where(labels == 0, 0.7, rows[:, 0] ** 2),
        "separator": labels / 10,
    }
    if fault in extra:
        rows = np.column_stack([rows, extra[fault]])
    if fault == "single row":
        labels[0] = n_classes
    options = {
        "estimator": draw(st.sampled_from(["mle", "unbiased"])),
        "pooling": draw(st.sampled_from([0, 0, 0.4])),
        "shrinkage": draw(st.sampled_from([0, 0, 0.1, "auto"])),
    }
    rng = np.random.default_rng(seed)
    queries = (rows + rows[rng.permutation(len(rows))]) / 2
    offset = 1e8 * (fault == "far")
    return rows + offset, labels, queries + offset, options, rng, 1e-6 if offset else 1e-9


def for_any_problem(test):
    return settings(max_examples=20)(given(problem=problems())(test))


def assert_same(api, queries, tolerance, other_queries=None):
    others = api.posterior(queries if other_queries is None else other_queries, "other")
    assert_allclose(others, api.posterior(queries), atol=tolerance, rtol=0)


@for_any_problem
def test_row_order_does_not_matter(api, variant, problem):
    rows, labels, queries, options, rng, tolerance = problem
    order = rng.permutation(len(rows))
    api.fit(rows, labels, variant=variant, **options)
    api.fit(rows[order], labels[order], "other", variant=variant, **options)
    assert_same(api, queries, tolerance)


@for_any_problem
def test_rows_score_alike_alone_and_together(api, variant, problem):
    rows, labels, queries, options, _, _ = problem
    api.fit(rows, labels, variant=variant, **options)
    alone = np.vstack([api.posterior([query]) for query in queries[:3]])
    assert_allclose(alone, api.posterior(queries)[:3], atol=1e-11, rtol=0)


@for_any_problem
def test_weights_are_repeats(api, variant, problem):
    rows, labels, queries, options, rng, tolerance = problem
    weights = rng.integers(1, 4, len(rows))
    outlier = np.vstack([np.full_like(rows[:1], 1e6), rows])
    api.fit(
        outlier, [0, *labels.tolist()], variant=variant, weights=[0, *weights.tolist()], **options
    )
    api.fit(
        rows.repeat(weights, axis=0), labels.repeat(weights), "other", variant=variant, **options
    )
    assert_same(api, queries, tolerance)


@for_any_problem
def test_units_do_not_matter(api, variant, problem):
    rows, labels, queries, options, rng, tolerance = problem
    scales = 10 ** rng.uniform(-8, 8, rows.shape[1] if variant in UNIT_FREE else 1)
    api.fit(rows, labels, variant=variant, **options)
    api.fit(rows * scales, labels, "other", variant=variant, **options)
    assert_same(api, queries, tolerance, queries * scales)


@for_any_problem
def test_any_split_by_updates_gives_one_fit(api, variant, problem):
    rows, labels, queries, options, rng, tolerance = problem
    whole = api.fit(rows, labels, variant=variant, **options)
    cuts = np.unique(rng.integers(1, len(rows), 5))
    first, *rest = np.split(rng.permutation(len(rows)), cuts)
    api.fit(rows[first], labels[first], "other", variant=variant, **options)
    for part in rest:
        summary = api.update(rows[part], labels[part], "other")
    assert (summary["counts"], summary["ignored_features"]) == (
        whole["counts"],
        whole["ignored_features"],
    )
    assert_same(api, queries, tolerance)


@for_any_problem
def test_any_split_by_merges_gives_one_fit(api, variant, problem):
    rows, labels, queries, options, rng, tolerance = problem
    api.fit(rows, labels, variant=variant, **options)
    names = np.array([f"x{j + 1}" for j in range(rows.shape[1])])
    sources = []
    for number, part in enumerate(
        np.split(rng.permutation(len(rows)), np.unique(rng.integers(1, len(rows), 3)))
    ):
        order = rng.permutation(len(names)) if number else np.arange(len(names))
        name = f"part{number}"
        api.fit(
            rows[part][:, order],
            labels[part],
            name,
            features=names[order],
            variant=variant,
            **options,
        )
        sources.append(name if number % 2 else api.get(f"/models/{name}/statistics"))
    api.merge("other", *sources, replace=True)
    assert_same(api, queries, tolerance)


def test_a_stored_model_answers_bit_for_bit(tmp_path, variant):
    with in_process(tmp_path / "gda.db") as writer, in_process(tmp_path / "gda.db") as reader:

        @for_any_problem
        def check(problem):
            rows, labels, queries, options, _, _ = problem
            assert writer.fit(rows, labels, variant=variant, **options) == reader.get("/models/m")
            assert reader.posterior(queries).tolist() == writer.posterior(queries).tolist()

        check()
