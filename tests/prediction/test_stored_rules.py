"""A version's own decision rule, and `PATCH`."""

import numpy as np
import pytest

from gda_service import load
from tests.support.data import LEAVES, blobs

ROWS, LABELS = blobs(200, 2, 3)
RULES = [{"threshold": {"1": 0.1}}, {"costs": {"1": {"0": 20, "2": 20}}}]


@pytest.mark.parametrize("rule", RULES)
def test_a_stored_rule_decides_everywhere_unless_the_call_has_its_own(stored, rule, tmp_path):
    api = stored
    api.fit(ROWS, LABELS, "plain", variant="qda")
    api.fit(ROWS, LABELS, variant="qda", **rule)
    plain, expected = api.predict(ROWS, "plain"), api.predict(ROWS, "plain", **rule)
    assert api.predict(ROWS) == expected != plain
    assert [api.predict(ROWS[at : at + 1])[0] for at in range(20)] == expected[:20] != plain[:20]
    assert [item["label"] for item in api.post("explain", ROWS)["items"]] == expected
    assert api.post("evaluate", ROWS, labels=LABELS)["errors"] == sum(expected != LABELS)
    assert api.predict(ROWS, threshold={}) == api.predict(ROWS, costs={}) == plain
    assert api.predict(ROWS, threshold={"2": 0.1}) == api.predict(
        ROWS, "plain", threshold={"2": 0.1}
    )
    (tmp_path / "m.gda").write_bytes(api.send("GET", "/models/m/export").content)
    assert load(tmp_path / "m.gda").predict(ROWS).tolist() == expected


def test_later_versions_inherit_it_or_replace_it(api):
    def rule(summary):
        return {
            name: given for name in ("threshold", "costs") if (given := summary["options"][name])
        }

    api.fit(ROWS, LABELS, **RULES[0])
    assert rule(api.update(ROWS, LABELS)) == rule(api.merge("copy", "m")) == RULES[0]
    assert rule(api.merge("fewer", "m", drop_classes=[1])) == {}
    assert rule(api.update(ROWS, LABELS, **RULES[1])) == RULES[1]
    assert rule(api.merge("two", "m", drop_classes=[0])) == {"costs": {"1": {"2": 20}}}
    assert rule(api.ok("PATCH", "/models/m", {"threshold": {}})) == {}


def test_compare_counts_errors_under_the_rule(api):
    body = {"rows": ROWS, "labels": LABELS, "variant": "lda", "threshold": {"1": 0}}
    assert api.ok("POST", "/compare", body)["items"][0]["errors"] == sum(LABELS != 1)


def test_patch_gives_the_fit_under_other_options(api):
    first = api.fit(ROWS, LABELS)
    second = api.ok("PATCH", "/models/m", RULES[0])
    assert (second["version"], second["parent"]) == (2, 1)
    assert second["validation"] == first["validation"]
    assert np.array_equal(api.posterior(ROWS), api.posterior(ROWS, "m@1"))
    changes = {"variant": "lda", "estimator": "unbiased", "priors": "uniform"}
    third = api.ok("PATCH", "/models/m?base=1", changes)
    assert (
        third["parent"] == 1
        and third["options"] == api.fit(ROWS, LABELS, "b", **changes)["options"]
    )
    np.testing.assert_allclose(api.posterior(ROWS), api.posterior(ROWS, "b"), atol=1e-12)


@pytest.mark.parametrize(
    ("status", "path", "body", "code"),
    [
        (422, "m", {"threshold": None}, "nothing_to_change"),
        (422, "m", {"threshold": {"ash": 0.5}}, "unknown_class"),
        (
            422,
            "m",
            {"threshold": {"oak": 0.5}, "costs": {"oak": {"maple": 2}}},
            "two_decision_rules",
        ),
        (422, "m", {"variant": "auto"}, "auto_needs_rows"),
        (422, "m", {"rows": LEAVES["rows"]}, "invalid_option"),
        (404, "absent", {"priors": "uniform"}, "model_not_found"),
    ],
)
def test_a_patch_that_cannot_be_right_stores_nothing(leaves, status, path, body, code):
    assert leaves.refused(status, "PATCH", f"/models/{path}", body)["code"] == code
    assert leaves.versions() == [1]
