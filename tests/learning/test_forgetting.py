"""Removing rows gives the fit without them, and decay gives the weighted fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.support.api import in_process, notes
from tests.support.business import customers, records
from tests.support.data import LEAVES, VARIANTS, blobs, posterior, textbook

ROWS, LABELS = blobs(120, 4)
QUERY = blobs(20, 4, seed=1)[0]


def remove(api, rows=None, labels=None, **options):
    return api.post("remove", rows, labels=labels, **options)


def refused(api, status=409, **body):
    """The code, once it is seen that nothing was stored."""
    before = api.versions()
    problem = api.refused(status, "POST", "/models/m/remove", body)
    assert api.versions() == before
    return problem["code"]


def assert_same(api, query, tolerance=1e-8, other="direct"):
    """`m` answers as the other does, has the same repairs, and survives being moved."""
    ours, theirs = (api.get(f"/models/{name}") for name in ("m", other))
    for field in ("classes", "ignored_features"):
        assert ours[field] == theirs[field]
    assert [c["levels"] for c in ours["columns"]] == [c["levels"] for c in theirs["columns"]]
    assert ("singular_covariance" in notes(ours)) == ("singular_covariance" in notes(theirs))
    assert_allclose(ours["counts"], theirs["counts"], rtol=1e-12)
    found, expected = (api.posterior(query, name, missing="marginalize") for name in ("m", other))
    assert_allclose(found, expected, atol=tolerance)
    api.ok("PUT", "/models/copy/import", content=api.send("GET", "/models/m/export").content)


@pytest.mark.parametrize("offset, tolerance", [(0, 1e-8), (1e8, 1e-6)])
def test_removing_rows_gives_the_textbook_fit_of_the_rest(api, variant, offset, tolerance):
    rows = (ROWS + offset) - offset
    api.fit(rows + offset, LABELS, variant=variant)
    remove(api, rows[70:] + offset, LABELS[70:])
    query = (QUERY + offset) - offset
    expected = posterior(query, *textbook(rows[:70], LABELS[:70], variant))
    assert_allclose(api.posterior(query + offset), expected, atol=tolerance)


@pytest.mark.parametrize("offset, tolerance", [(0, 1e-8), (1e6, 1e-6)])
@pytest.mark.parametrize(
    "case", ["class vanishes", "zero", "third", "in one class", "one row", "few rows", "sum"]
)
def test_what_becomes_exactly_zero_is_repaired_as_in_a_fit(api, variant, case, offset, tolerance):
    rows, gone = ROWS.copy(), np.arange(120) >= 80
    if case == "class vanishes":
        gone |= LABELS == 1
    elif case in ("zero", "third"):
        rows[~gone, 2] = 0 if case == "zero" else 1 / 3
    elif case == "in one class":
        rows[~gone & (LABELS == 0), 2] = 0.7
    elif case == "sum":
        rows = rows.round(2)
        rows[~gone, 3] = rows[~gone, 0] + rows[~gone, 1]
    else:
        gone[np.flatnonzero(LABELS == 2)[1 if case == "one row" else 3 :]] = True
    rows += offset
    api.fit(rows, LABELS, variant=variant)
    summary = remove(api, rows[gone], LABELS[gone])
    api.fit(rows[~gone], LABELS[~gone], "direct", variant=variant)
    assert_same(api, rows, tolerance)
    assert ("lost_classes" in notes(summary)) == (case == "class vanishes")
    assert min(api.post("posterior", rows[~gone], include=["typicality"])["typicality"]) > 0


@pytest.mark.parametrize("variant", ["qda", "lda", "gnb", "diagonal_lda"])
@pytest.mark.parametrize("case", ["some", "a level", "every gap", "all that varies"])
def test_levels_and_gaps_go_with_their_rows(api, variant, case):
    frame = customers()
    gone = {
        "some": frame.index % 3 == 0,
        "a level": frame.region == "west",
        "every gap": frame.isna().any(axis=1),
        "all that varies": frame.index > 200,
    }[case]
    if case == "all that varies":
        frame.loc[~gone & frame.age.notna(), "age"] = 41.3
    api.fit(records(frame), target="y", variant=variant)
    remove(api, records(frame[gone]), target="y")
    api.fit(records(frame[~gone]), name="direct", target="y", variant=variant)
    assert_same(api, records(frame))


def test_pooled_levels_come_out_of_their_pool(api):
    towns = [f"t{i % 100}" for i in range(600)] + [f"rare{i}" for i in range(30)]
    frame = pd.DataFrame(
        {"town": towns, "x": np.sin(np.arange(630.0)), "y": np.arange(630) % 7 % 2}
    )
    api.fit(records(frame), target="y", variant="gnb")
    remove(api, records(frame[620:]), target="y")
    api.fit(records(frame[:620]), name="direct", target="y", variant="gnb")
    assert_same(api, records(frame))


@pytest.mark.parametrize("variant", ["auto", "flexible"])
@pytest.mark.parametrize("by", ["rows", "versions"])
def test_a_frozen_choice_is_kept_and_its_sums_are_exact(api, variant, by):
    frames = [customers(n, seed) for seed, n in enumerate((300, 60, 50))]
    frames[0].loc[frames[0].spend.abs() > 1.2, "y"] = "a"  # So that curves earn a weight.
    frames[1]["region"] = frames[1].region.replace("west", "abroad")
    frames[1]["y"] = frames[1].y.replace("c", "new")
    first = api.fit(records(frames[0]), target="y", variant=variant)
    assert variant == "auto" or len(first["flexible"]["parts"]) > 1
    api.merge("direct", "m")
    api.update(records(frames[1]), target="y")
    for name in ("m", "direct"):
        api.update(records(frames[2]), name=name, target="y")
    remove(
        api,
        **{"versions": [2]} if by == "versions" else {"rows": records(frames[1]), "target": "y"},
    )
    assert_same(api, records(frames[0]))


def test_weights_are_removed_as_they_were_given_or_a_copy_at_a_time(api):
    weights = np.arange(120) % 3 + 1.0
    api.fit(ROWS, LABELS, variant="qda", weights=weights, estimator="unbiased")
    remove(api, ROWS[:60], LABELS[:60])
    weights[:60] -= 1
    api.fit(ROWS, LABELS, "direct", variant="qda", weights=weights, estimator="unbiased")
    assert_same(api, QUERY)


def test_options_that_name_a_lost_class_lose_it_too(api):
    named = {"priors": {"0": 1, "1": 2, "2": 1}, "threshold": {"1": 0.2}, "classes": [2, 1, 0]}
    api.fit(ROWS, LABELS, variant="lda", **named)
    summary = remove(api, ROWS[LABELS == 1], label=1)
    assert (summary["classes"], summary["priors"]) == ([2, 0], [0.5, 0.5])
    assert summary["options"]["threshold"] is None


def test_rows_that_the_model_cannot_hold_are_refused(api):
    api.fit(ROWS, LABELS, variant="qda")
    own = ROWS[LABELS == 0]
    for rows, label in ((ROWS[:1], 7), (ROWS[:60], 0), (own[:1] + 50, 0), (own + 0.01, 0)):
        assert refused(api, rows=rows, label=label) == "rows_not_in_model"
    assert refused(api, rows=ROWS, labels=LABELS) == "nothing_left"
    assert refused(api, 422) == refused(api, 422, versions=[1], **LEAVES) == "rows_or_versions"


def test_a_row_that_is_ordinary_in_each_column_but_not_in_both_is_refused(api):
    x = np.linspace(0, 1, 50)
    api.fit(np.column_stack([x, x + np.sin(50 * x) / 100]), label="ok", variant="qda")
    assert refused(api, rows=[[0.2, 0.8]], label="ok") == "rows_not_in_model"


def test_a_level_or_gap_that_was_never_learned_is_refused(api):
    row = records(frame := customers(gaps=0))[0]
    api.fit(records(frame), target="y", variant="gnb")
    for change in ({"region": "abroad"}, {"age": None}, {"plan": None}):
        assert refused(api, rows=[row | change], target="y") == "rows_not_in_model"


@pytest.mark.parametrize("variant", ["qda", "lda", "gnb"])
@pytest.mark.parametrize("scale", [1e6, 1e9, 1e14, 1e30])
@pytest.mark.parametrize("n_classes", [1, 3])
def test_a_removal_that_rounding_would_spoil_is_refused(api, variant, scale, n_classes):
    labels = LABELS % n_classes
    api.fit(ROWS, labels, variant=variant)
    api.update(ROWS[:20] * [scale, 1, 1, 1], labels[:20])
    api.update(QUERY, labels[:20])
    assert refused(api, versions=[2]) == "removal_too_inexact"
    # The latest ones need no subtraction.
    remove(api, versions=[3, 2])
    assert_same(api, QUERY, 0, "m@1")


def test_a_batch_in_other_units_is_noted_and_can_be_taken_out(api):
    api.fit(ROWS, LABELS, variant="qda", features=list("abcd"))
    assert "novel_rows" not in notes(api.update(ROWS[:30] + 0.01, LABELS[:30]))
    said = notes(api.update((ROWS[:30] + 2) * [1, 1000, 1, 1], LABELS[:30]))["novel_rows"]
    assert "100%" in said and '"b"' in said
    assert "novel_rows" not in notes(api.update(QUERY + 100, label=9))
    assert remove(api, versions=[3])["forgetting"]["removed_versions"] == [3]
    api.update(QUERY + 100, label=9, base=2)
    assert_same(api, ROWS, other="m@5")


def test_a_version_is_taken_out_once_and_only_from_its_descendants(stored):
    stored.fit(ROWS[:60], LABELS[:60], variant="lda")
    stored.update(ROWS[60:80], LABELS[60:80])
    stored.update(ROWS[80:], LABELS[80:])
    remove(stored, versions=[2])
    assert refused(stored, versions=[2]) == "already_removed"
    assert refused(stored, versions=[4]) == "version_added_nothing"
    assert refused(stored, versions=[3], base=2) == refused(stored, versions=[9])
    assert refused(stored, versions=[1, 3]) == "nothing_left"
    assert refused(stored, 422, versions=[3, 3]) == "duplicate_version"
    stored.ok("DELETE", "/models/m@2")
    assert refused(stored, versions=[3]) == "history_deleted"


@settings(max_examples=20)
@given(
    st.sampled_from(VARIANTS),
    st.lists(st.sampled_from([None, 1, 0.9, 0.3]), min_size=3, max_size=3),
    st.lists(st.integers(1, 4), max_size=2, unique=True),
)
def test_decay_and_then_removal_give_the_weighted_fit(variant, decays, gone):
    batches, weights = np.arange(120) // 30, np.ones(120)
    with in_process() as api:
        api.fit(ROWS[:30], LABELS[:30], variant=variant, estimator="unbiased")
        for batch, decay in enumerate(decays, 1):
            api.update(ROWS[batches == batch], LABELS[batches == batch], decay=decay)
            weights[batches < batch] *= decay or 1
        for version in gone:
            remove(api, versions=[version])
            weights[batches == version - 1] = 0
        api.fit(ROWS, LABELS, "direct", variant=variant, weights=weights, estimator="unbiased")
        assert_same(api, QUERY)


def test_decay_weighs_the_mean_and_variance_as_numpy_does(api):
    api.fit(ROWS[:50], label="ok", variant="qda")
    api.update(ROWS[50:], label="ok", decay=0.25)
    weights, found = np.where(np.arange(120) < 50, 0.25, 1), api.get("/models/m/parameters")
    assert_allclose(found["means"][0], np.average(ROWS, axis=0, weights=weights))
    assert_allclose(found["covariance"][0], np.cov(ROWS.T, aweights=weights, bias=True))


def test_decayed_rows_are_removed_only_with_their_weights(api):
    api.fit(ROWS[:60], LABELS[:60], variant="qda")
    api.update(ROWS[60:], LABELS[60:], decay=0.5)
    api.merge("m", api.get("/models/m/statistics"), replace=True)
    assert refused(api, rows=ROWS[:60], labels=LABELS[:60]) == "weights_have_decayed"
    remove(api, ROWS[:60], LABELS[:60], weights=[0.5] * 60)
    api.fit(ROWS[60:], LABELS[60:], "direct", variant="qda")
    assert_same(api, QUERY)


@pytest.mark.parametrize("variant", ["qda", "lda", "gnb"])
@pytest.mark.parametrize("decay", [1e-40, 5e-324])
def test_classes_and_levels_that_have_decayed_away_are_dropped(api, variant, decay):
    frame = customers()
    rest = frame[(frame.y != "b") & (frame.region != "west")]
    api.fit(records(frame), target="y", variant=variant)
    assert '"b"' in notes(api.update(records(rest), target="y", decay=decay))["lost_classes"]
    assert "west" not in api.get("/models/m")["columns"][1]["levels"]
    # Laplace's smoothing goes by the number of rows, however light.
    if variant != "gnb":
        api.fit(records(rest), name="direct", target="y", variant=variant)
        assert_same(api, records(frame))


def test_retention_is_inherited_until_it_is_ended(stored):
    def grow(**options):
        return stored.update(LEAVES["rows"], LEAVES["labels"], **options)

    stored.fit(**LEAVES, retain_versions=2)
    stored.ok("PUT", "/models/m/aliases/live", {"version": 1})
    summaries = [grow(), grow(), stored.ok("PATCH", "/models/m", {"priors": "uniform"})]
    assert stored.versions() == [1, 3, 4]
    assert [each["retain_versions"] for each in summaries] == [2, 2, 2]
    # A file must not bring a rule that deletes another server's versions.
    file = stored.send("GET", "/models/m/export").content
    assert stored.ok("PUT", "/models/other/import", content=file)["retain_versions"] is None
    assert grow(retain_versions=0)["retain_versions"] is grow()["retain_versions"] is None
    assert stored.versions() == [1, 3, 4, 5, 6]
    stored.ok("PATCH", "/models/m", {"retain_versions": 1})
    assert stored.fit(**LEAVES)["retain_versions"] is None
    assert stored.versions() == [1, 7, 8]


def test_a_summary_gives_the_size_of_its_version(stored):
    written = stored.fit(*blobs(400, 100, 2), variant="qda")["stored_bytes"]
    assert written == stored.get("/models/m")["stored_bytes"]
    assert written == stored.get("/models")["items"][0]["stored_bytes"]
    assert written == pytest.approx(len(stored.send("GET", "/models/m/export").content), abs=40)
    assert written == pytest.approx(8 * 2 * 100**2, rel=0.06)


def test_a_version_is_not_taken_out_of_a_class_that_was_dropped_since(api):
    api.fit([1, 2, 8, 9], list("SSLL"))
    api.update([3, 7], list("SL"))
    api.merge("m", "m", drop_classes=["L"])
    api.update([5, 6, 8, 9, 10], label="L")
    assert refused(api, versions=[2]) == "classes_dropped"


def test_weights_that_happen_to_average_one_are_still_weights(api):
    api.fit(ROWS[:20], label=0, weights=[0.5] * 20, variant="qda")
    api.update(ROWS[20:30], label=0, weights=[2] * 10)
    assert remove(api, ROWS[20:30], label=0, weights=[2] * 10)["effective_rows"] == pytest.approx(
        20
    )
    found = (api.post("posterior", QUERY, ref, include=["typicality"]) for ref in ("m", "m@1"))
    assert_allclose(*(each["typicality"] for each in found))
