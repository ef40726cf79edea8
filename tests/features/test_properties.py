"""What must hold for every variant, on tables with categories and gaps."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.support.business import customers, records

TWISTS = [
    "none",
    "rare level",
    "late gaps",
    "unmeasured class",
    "constant",
    "twin",
    "far",
    "text only",
]


@st.composite
def problems(draw):
    """A frame, fit options, a generator and the tolerance that the data allow."""
    twist, seed = draw(st.sampled_from(TWISTS)), draw(st.integers(0, 10**6))
    frame = customers(draw(st.sampled_from([24, 75])), seed)
    changes = {
        "rare level": {"region": frame.region.mask(frame.index == 5, "mars")},
        "late gaps": {"spend": frame.spend.mask(frame.index > len(frame) - 3)},
        "unmeasured class": {"age": frame.age.mask(frame.y == "b")},
        "constant": {"fee": frame.age * 0 + 0.3, "country": "here"},
        "twin": {"area": frame.region + " side"},
        "far": {"age": frame.age + 1e8},
    }
    frame = frame.assign(**changes.get(twist, {}))
    options = {
        "estimator": draw(st.sampled_from(["mle", "unbiased"])),
        "pooling": draw(st.sampled_from([0, 0, 0.4])),
        "shrinkage": draw(st.sampled_from([0, 0, 0.1, "auto"])),
        "target": "y",
    }
    frame = frame.drop(columns=["age", "spend"] * (twist == "text only"))
    # Listed, no column is left out or mistaken for being empty in a small part.
    options["features"] = list(frame.columns.drop("y"))
    options["categorical"] = list(frame.drop(columns="y").select_dtypes(exclude="number"))
    return frame, options, np.random.default_rng(seed), 1e-6 if twist == "far" else 1e-9


def for_any_problem(test):
    return settings(max_examples=12)(given(problem=problems())(test))


def assert_same(api, frame, tolerance):
    rows = records(frame)
    assert_allclose(api.posterior(rows, "other"), api.posterior(rows), atol=tolerance, rtol=0)


def parts_of(frame, rng):
    cuts = np.unique(rng.integers(1, len(frame), 4))
    return [frame.iloc[rows] for rows in np.split(rng.permutation(len(frame)), cuts)]


@for_any_problem
def test_any_split_by_updates_gives_one_fit(api, variant, problem):
    frame, options, rng, tolerance = problem
    whole = api.fit(records(frame), variant=variant, **options)
    first, *rest = parts_of(frame, rng)
    api.fit(records(first), name="other", variant=variant, **options)
    for part in rest:
        summary = api.update(records(part), name="other", target="y")
    for found, expected in zip(summary["columns"], whole["columns"], strict=True):
        assert found | {"fill": None} == expected | {"fill": None}
    assert_same(api, frame, tolerance)


@for_any_problem
def test_any_split_by_merges_gives_one_fit(api, variant, problem):
    frame, options, rng, tolerance = problem
    api.fit(records(frame), variant=variant, **options)
    sources = []
    for number, part in enumerate(parts_of(frame, rng)):
        order = {"features": rng.permutation(options["features"]).tolist()} if number else {}
        api.fit(records(part), name=(name := f"part{number}"), variant=variant, **options | order)
        sources.append(name if number % 2 else api.get(f"/models/{name}/statistics"))
    api.merge("other", *sources, replace=True)
    assert_same(api, frame, tolerance)


@for_any_problem
def test_weights_are_repeats_in_any_order(api, variant, problem):
    frame, options, rng, tolerance = problem
    weights = rng.integers(1, 4, len(frame))
    ghost = records(frame)[0] | {"region": "nowhere", "plan": None}
    api.fit([ghost, *records(frame)], variant=variant, weights=[0, *weights.tolist()], **options)
    repeated = frame.iloc[rng.permutation(np.arange(len(frame)).repeat(weights))]
    api.fit(records(repeated), name="other", variant=variant, **options)
    assert_same(api, frame, tolerance)


@for_any_problem
def test_parameters_and_files_round_trip(api, variant, problem):
    frame, options, _, _ = problem
    summary = api.fit(records(frame), variant=variant, **options)
    given = api.ok("PUT", "/models/other/parameters", api.get("/models/m/parameters"))
    assert_same(api, frame, 0)
    imported = api.ok(
        "PUT", "/models/other/import", content=api.send("GET", "/models/m/export").content
    )
    assert_same(api, frame, 0)
    for field in ("columns", "ignored_features", "n_parameters"):
        assert given[field] == imported[field] == summary[field]
