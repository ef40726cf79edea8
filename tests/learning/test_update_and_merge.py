"""Updates, statistics and merges. That they are exact is in the property suite."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gda_service.core.statistics import Statistics
from tests.support.api import notes
from tests.support.data import BASE_LABELS, BASE_ROWS, LEAVES, blobs


def test_a_missing_source_is_found_before_any_is_merged(api, monkeypatch):
    for name in "ab":
        api.fit(**LEAVES, name=name)
    monkeypatch.setattr(Statistics, "merged", lambda *_: pytest.fail("it began to merge"))
    problem = api.refused(404, "POST", "/models/c/merge", {"sources": ["a", "b", "b@99"]})
    assert problem["code"] == "version_not_found"


def test_rows_added_one_at_a_time_with_a_new_class_on_the_way(api, variant):
    rows, labels = blobs(24, 2, 3)
    order = np.argsort(labels == 1, kind="stable")
    api.fit(rows[order[:1]], labels[order[:1]], variant=variant)
    summaries = [api.update(rows[[i]], labels[[i]]) for i in order[1:]]
    assert "class 1" in notes(summaries[15])["new_classes"]
    assert (summaries[-1]["version"], summaries[-1]["parent"]) == (24, 23)
    api.fit(rows, labels, "whole", variant=variant)
    assert_allclose(api.posterior(rows), api.posterior(rows, "whole"), atol=1e-12)


def test_an_update_matches_columns_by_name(leaves):
    summary = leaves.update([{"Height": 13, "kind": "oak", "width": 8, "x": "?"}], target="kind")
    assert summary["counts"] == [5, 3]
    assert_allclose(leaves.get("/models/m/parameters")["means"][0], [7.8, 11.8])


def test_a_new_class_must_restate_explicit_priors_and_classes(api):
    api.fit(**LEAVES, priors={"oak": 0.9, "maple": 0.1})
    assert api.update([[8, 13]], ["oak"])["priors"] == [0.9, 0.1]
    body = {"rows": [[1, 1]], "labels": ["ash"]}
    for field, value in {
        "classes": ["oak", "ash", "maple"],
        "priors": {"oak": 2, "ash": 1, "maple": 1},
    }.items():
        assert (
            f'"{field}" leaves out "ash"'
            in api.refused(422, "POST", "/models/m/update", body)["detail"]
        )
        body[field] = value
    assert api.update(**body)["priors"] == [0.5, 0.25, 0.25]
    assert api.update([[2, 2]], ["ash"], priors="empirical")["priors"] == [0.5, 0.2, 0.3]


@pytest.mark.parametrize(("label", "word"), [(1, "strings"), ("Oak", "case")])
def test_an_update_keeps_the_label_rules(api, label, word):
    api.fit(LEAVES["rows"], LEAVES["labels"])
    body = {"rows": [[1, 1]], "labels": [label]}
    assert word in api.refused(422, "POST", "/models/m/update", body)["detail"]


def test_an_update_says_when_a_repair_starts_or_ends(api):
    api.fit(np.column_stack([BASE_ROWS, np.ones(9)]), BASE_LABELS, variant="lda")
    assert "x3" in notes(api.update([[1, 1, 2]], [0]))["repair_ended"]
    api.fit(BASE_ROWS, BASE_LABELS)
    assert "repair_started" in notes(api.update([[9, 0]], [2]))


def test_one_source_is_refitted_without_its_rows(api, variant):
    rows, labels = blobs()
    options = {"variant": variant, "shrinkage": 0.2, "estimator": "unbiased"}
    api.fit(rows, labels, variant="qda", priors="uniform")
    assert api.merge("refit", "m", **options)["options"]["priors"] == "uniform"
    api.fit(rows, labels, "direct", priors="uniform", **options)
    assert_allclose(api.posterior(rows, "refit"), api.posterior(rows, "direct"), atol=1e-12)


@pytest.mark.parametrize(("source", "wanted"), [("lda", "qda"), ("gnb", "lda"), ("qda", "auto")])
def test_what_the_statistics_cannot_serve_is_refused(api, source, wanted):
    api.fit(**LEAVES, variant=source)
    assert (
        "rows"
        in api.refused(422, "POST", "/models/n/merge", {"sources": ["m"], "variant": wanted})[
            "detail"
        ]
    )


def test_classes_are_dropped_where_that_is_exact(api, variant):
    rows, labels = blobs()
    api.fit(rows, labels, variant="qda", priors={"0": 1, "1": 1, "2": 3}, classes=[2, 1, 0])
    assert api.merge("fewer", "m", drop_classes=[1], variant=variant)["classes"] == [2, 0]
    kept = labels != 1
    api.fit(
        rows[kept], labels[kept], "direct", variant=variant, priors={"0": 1, "2": 3}, classes=[2, 0]
    )
    assert_allclose(api.posterior(rows, "fewer"), api.posterior(rows, "direct"), atol=1e-12)


def test_a_pooled_scatter_cannot_give_a_class_back(api):
    api.fit(*blobs(), variant="lda")
    api.refused(422, "POST", "/models/n/merge", {"sources": ["m"], "drop_classes": [1]})
    assert api.merge("n", "m", drop_classes=[1], variant="gnb")["classes"] == [0, 2]


def test_a_destination_is_replaced_only_on_request(leaves):
    leaves.fit(**LEAVES, name="other")
    leaves.refused(409, "POST", "/models/m/merge", {"sources": ["other"]})
    merged = leaves.merge("m", "other", "m")
    assert (merged["counts"], merged["parent"]) == ([8, 6], 1)
    replaced = leaves.merge("m", "other", replace=True)
    assert (replaced["counts"], replaced["parent"]) == ([4, 3], None)
    assert "overlapping_sources" in notes(leaves.merge("m", "m@1", "m@2"))


def test_sources_must_agree_on_features_and_label_type(leaves):
    leaves.fit(**LEAVES | {"features": ["width", "depth"]}, name="deep")
    assert (
        '"height", "depth"'
        in leaves.refused(422, "POST", "/models/n/merge", {"sources": ["m", "deep"]})["detail"]
    )
    leaves.fit(BASE_ROWS, BASE_LABELS, "numbered", features=["width", "height"])
    assert (
        leaves.refused(422, "POST", "/models/n/merge", {"sources": ["m", "numbered"]})["code"]
        == "mixed_labels"
    )


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"format_version": 2}, "format_version"),
        ({"counts": [4, -3]}, "counts[1]"),
        ({"counts": [4]}, "counts"),
        ({"means": [[1, 2], [3]]}, "ragged"),
        ({"means": [[1e200, 2], [3, 4]]}, "width"),
        ({"classes": ["oak", "oak"]}, "once"),
        ({"features": ["a", "a"]}, '"a"'),
        ({"kind": "pooled"}, "class_diagonals"),
        ({"scatter": [[[1, 0], [0, 1]], [[1, 2], [2, 1]]]}, "eigenvalue"),
        ({"scatter": [[[1, 0], [0, 1]], [[0, 1e-9], [1e-9, 1]]]}, "eigenvalue"),
        ({"scatter": [[[1, 0], [0, 1]], [[1, 0.5], [0, 1]]]}, "symmetric"),
        ({"scatter": [[[1, 0], [0, 1]], [[-1, 0], [0, 1]]]}, "negative"),
        ({"extra": 1}, "unknown"),
    ],
)
def test_documents_are_checked_like_any_input(leaves, change, word):
    document = leaves.get("/models/m/statistics") | change
    detail = leaves.refused(422, "POST", "/models/n/merge", {"sources": [document]})["detail"]
    assert "sources[0]" in detail and word in detail, detail
    leaves.refused(404, "GET", "/models/n")


def test_base_is_found_however_its_name_is_spelt(leaves):
    leaves.update([[8, 13]], ["oak"])
    body = rb'{"rows": [[8, 13]], "labels": ["oak"], "b\u0061se": 1}'
    assert leaves.ok("POST", "/models/m/update", content=body)["parent"] == 1
