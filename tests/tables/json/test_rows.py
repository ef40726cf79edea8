"""Every JSON form of rows, and the rules for columns and labels."""

import pickle

import pytest
from numpy.testing import assert_allclose

from gda_service.tables.json import document
from tests.support.api import notes
from tests.support.data import BASE_LABELS, BASE_ROWS, LEAVES

ROWS, LABELS = LEAVES["rows"], LEAVES["labels"]
RECORDS = [{"width": w, "height": h, "species": s} for (w, h), s in zip(ROWS, LABELS, strict=True)]
P_OAK = 0.90963232


@pytest.fixture(autouse=True)
def as_if_long(monkeypatch):
    """Records that are alike take the path of long bodies, and the others that of short ones."""
    monkeypatch.setattr(document, "are_many", lambda *_: True)


@pytest.mark.parametrize(
    "body",
    [
        {"rows": RECORDS, "target": "species"},
        {"rows": RECORDS, "target": " SPECIES"},
        {"rows": RECORDS, "labels": LABELS, "ignore": ["species"]},
        {"rows": RECORDS, "labels": LABELS, "features": ["width", "height"]},
        {
            "rows": [RECORDS[0]] + [dict(reversed(r.items())) for r in RECORDS[1:]],
            "target": "species",
        },
        {
            "rows": [RECORDS[0]] + [{k.upper(): v for k, v in r.items()} for r in RECORDS[1:]],
            "target": "species",
        },
        {
            "rows": [r | {"n": str(n)} for n, r in enumerate(RECORDS)],
            "target": "species",
            "id": "n",
        },
        {"rows": [r | {"w": 2} for r in RECORDS], "target": "species", "weights": "w"},
        {
            "rows": [list(r.values()) for r in RECORDS],
            "features": list(RECORDS[0]),
            "target": "species",
        },
        {
            "rows": ROWS,
            "labels": [f" {label} " for label in LABELS],
            "features": ["width ", "height"],
        },
        {
            "rows": ROWS,
            "labels": LABELS,
            "features": ["width", "height"],
            "variant": None,
            "id": None,
        },
    ],
)
def test_forms_at_fit(api, body):
    summary = api.ok("PUT", "/models/m", body)
    assert (summary["features"], summary["classes"]) == (["width", "height"], ["maple", "oak"])
    assert api.posterior([[12, 16]])[0, 1] == pytest.approx(P_OAK)


@pytest.mark.parametrize(
    "body",
    [
        {"rows": [12, 16]},
        {"rows": {"height": 16, "width": 12}},
        {"rows": [{" HEIGHT": 16, "Width": 12.0, "note": ["anything"]}]},
        {"rows": [[16, 0, 12]], "features": ["height", "other", "width"]},
        {"rows": [[16, "text", 12]], "features": ["height", "other", "width"]},
        {"rows": [[12, 99, 16]], "ignore": ["x2"]},
    ],
)
def test_forms_when_scoring(leaves, body):
    assert leaves.posterior(**body).tolist() == [[pytest.approx(P_OAK), pytest.approx(1 - P_OAK)]]


def test_a_flat_list_is_many_rows_of_a_single_feature(api):
    assert api.fit([7, 9, 10, 5], [0, 0, 0, 0])["features"] == ["x1"]
    assert api.predict([1, 2, True]) == api.predict([1, 2, 3]) == [0, 0, 0]


def test_booleans_count_as_0_and_1(leaves):
    assert leaves.posterior([[True, False]]).tolist() == leaves.posterior([[1, 0]]).tolist()


def test_names_that_differ_only_in_case_must_match_exactly(api):
    api.fit(ROWS, LABELS, features=["a", "A"])
    assert api.posterior({"A": 16, "a": 12})[0, 1] == pytest.approx(P_OAK)
    assert '"A"' in api.refused(422, "POST", "/models/m/predict", {"rows": {"a": 12}})["detail"]


@pytest.mark.parametrize("identifier", ["leaf-1", 7, 2**60 + 1])
def test_ids_come_back_as_sent(leaves, identifier):
    as_record = leaves.post("predict", [{"n": identifier, "width": 12, "height": 16}], id="n")
    as_list = leaves.post(
        "predict", [[identifier, 12, 16]], features=["n", "width", "height"], id="n"
    )
    assert repr(as_record["ids"]) == repr(as_list["ids"]) == repr([identifier])


@pytest.mark.parametrize(
    ("sent", "classes"),
    [
        ([10, 2], [2, 10]),
        ([True, False], [False, True]),
        (["é", "b"], ["b", "é"]),
        (["e\u0301", "b"], ["b", "é"]),
        ([1.0, 2], [1, 2]),
        (["1", "01"], ["01", "1"]),
        ([2**62 + 1, 2**62], [2**62, 2**62 + 1]),
    ],
)
def test_labels_keep_their_type(api, sent, classes):
    labels = [sent[label] for label in BASE_LABELS]
    assert repr(api.fit(BASE_ROWS, labels)["classes"]) == repr(classes)
    assert repr(sorted(api.predict([[0, 0], [6, 4]]))) == repr(classes)
    in_a_column = [[*row, label] for row, label in zip(BASE_ROWS.tolist(), labels, strict=True)]
    assert repr(api.fit(in_a_column, target="x3")["classes"]) == repr(classes)


def test_labels_that_differ_in_case_need_to_be_listed(api):
    body = {"rows": [1, 2, 5, 7], "labels": ["Oak", "Oak", "oak", "oak"]}
    assert '"Oak" and "oak"' in api.refused(422, "PUT", "/models/m", body)["detail"]
    assert api.fit(**body, classes=["oak", "Oak"])["classes"] == ["oak", "Oak"]


@pytest.mark.parametrize("slip", ["oak.", "o ak", "\uff4f\uff41\uff4b"])
def test_labels_that_look_alike_are_noted(api, slip):
    assert slip in notes(api.fit([1, 2, 3], ["oak", slip, "ash"]))["similar_labels"]


def test_priors_are_keyed_by_text_and_normalised(api):
    assert_allclose(
        api.fit([1, 2, 3], [0, 1, 2], priors=dict.fromkeys("012", 0.33))["priors"], 1 / 3
    )
    assert api.fit([1, 2], [True, False], priors={"true": 3, "false": 1})["priors"] == [0.25, 0.75]


def test_rows_with_gaps_are_dropped_only_on_request(api):
    body = LEAVES | {
        "rows": [*ROWS, [1, None], [2, None], [3, 4]],
        "labels": [*LABELS, "oak", "oak", None],
    }
    assert api.refused(422, "PUT", "/models/m", body)["errors"][0]["loc"] == ["rows", 9, "label"]
    problem = api.refused(422, "PUT", "/models/m", body | {"missing": "error"})
    assert all(part in problem["detail"] for part in ("rows[7]", "height", "label", '"drop"'))
    assert problem["errors"][0]["loc"] == ["rows", 7, "height"]
    summary = api.fit(**body, missing="drop")
    assert (summary["dropped_rows"], summary["counts"]) == (3, [4, 3])
    assert '2 in "height"' in notes(summary)["dropped_rows"]
    assert api.posterior([12, 16])[0, 0] == pytest.approx(P_OAK)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"labels": [1, "1"]}, ["mix", '1, "1"']),
        ({"labels": [1, True]}, ["mix"]),
        ({"labels": [0.5, 1.5]}, ["0.5", "whole numbers"]),
        ({"labels": [[0], [1]]}, ["a list"]),
        ({"labels": ["x" * 300, "y"]}, ["256"]),
        ({"labels": [0]}, ["1 item", "2 rows"]),
        ({"labels": None}, ["labels", "target"]),
        ({"target": "x1"}, ["either"]),
        ({"rows": [[1], [2, 3, 4]]}, ["rows[1]", "3 values"]),
        ({"rows": [[1, 2], [3], [4, 5, 6]]}, ["rows[1]"]),
        ({"rows": [[1, []], [3, [4, 5]]]}, ["rows[0]", "x2", "a list"]),
        ({"rows": [[1, [2, 3]], [3, 4]]}, ["rows[1]", "x2", "a list of 2"]),
        ({"rows": [[1, 2], [3, "4"]]}, ["rows[1]", "x2", '"4"']),
        ({"rows": [[1, 2], {"a": 1}]}, ["rows[1]"]),
        ({"rows": [{"a": 1}, {"a": 2, "b": 3}]}, ['"b"', "rows[0]"]),
        ({"rows": [{"size": 1}, {"sise": 2}]}, ['"size"', '"sise"', "rows[1]"]),
        ({"rows": [[], []]}, ["no feature"]),
        ({"rows": []}, ["empty"]),
        ({"rows": None}, ["required"]),
        ({"rows": [[1, None], [2, 3]], "missing": "drop"}, ["class 0", "x2"]),
        ({"features": ["a"]}, ["1 name", "2 values"]),
        ({"features": ["a", "a "]}, ['"a"']),
        ({"features": ["a", ""]}, ["name"]),
        ({"ignore": ["x9"]}, ["x9"]),
        ({"weights": [1]}, ["weights", "2 rows"]),
        ({"weights": [1, -1]}, ["weights[1]"]),
        ({"weights": [0, 0]}, ["weight of 0"]),
        ({"priors": {"0": -1, "1": 2}}, ["priors.0", "greater than 0"]),
        ({"priors": {"0": 1}}, ["leaves out 1"]),
        ({"priors": {"0": 1, "1": 1, "2": 1}}, ['"2"']),
        ({"classes": [0]}, ["leaves out 1"]),
        ({"classes": [0, 1, 1]}, ["twice"]),
        ({"varient": "lda"}, ['Did you mean "variant"?']),
        ({"variant": "LDA"}, ["'lda'"]),
        ({"pooling": "0.5"}, ["pooling", "number"]),
        ({"shrinkage": 2}, ["less than or equal to 1", "auto"]),
        ({"costs": {"0": {"1": 1e301}}}, ["less than or equal to 1e+300."]),
    ],
)
def test_a_bad_fit_names_its_cause_and_changes_nothing(leaves, change, words):
    body = {"rows": [[1, 2], [3, 4]], "labels": [0, 1]} | change
    detail = leaves.refused(422, "PUT", "/models/m", body)["detail"]
    assert all(word in detail for word in words), detail
    assert leaves.post("predict", [12, 16])["version"] == 1


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"rows": [{"widht": 12, "height": 16}]}, ['"width"', '"widht"']),
        ({"rows": [[3, None]]}, ["rows[0]", "height", "marginalize"]),
        ({"rows": [[1, 2, 3]]}, ["3 values", "2 features"]),
        ({"rows": [[1, 2]], "labels": ["oak"]}, ["labels", "unknown"]),
        ({"rows": [[1, 2]], "include": ["score"]}, ["include[0]", "'scores'"]),
        ({"rows": [[1, 2]], "priors": {"oak": 1, "mapel": 1}}, ['Did you mean "maple"?']),
        ({"rows": [[1, 2]], "model": "other"}, ["different models"]),
    ],
)
def test_bad_scoring_names_its_cause(leaves, body, words):
    detail = leaves.refused(422, "POST", "/models/m/posterior", body)["detail"]
    assert all(word in detail for word in words), detail


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b'{"rows": [[NaN, 1]]}', 400),
        (b'{"rows": [[1e999, 1]]}', 400),
        (b'{"rows": [[1, 2]], "id": "\xff"}', 400),
        (b'{"rows": [[1, 2]], "id": "\\ud800"}', 400),
        (pickle.dumps({"rows": [[1, 2]]}), 400),
        (b"", 400),
        (b"[" * 100_000, 400),
        (b"[[1, 2]]", 422),
        (b'{"rows": [[1, 2]], "rows": [[3, 4]]}', 422),
        (b'{"rows": [[1, [2]]], "id": "\\u005b"}', 422),
        (b'{"rows": [%s]}' % b",".join([b'["1", "2"]'] * 20_000), 422),
        (b'{"rows": [1, 2], "features": [%s]}' % b",".join([b"1"] * 20_000), 422),
    ],
    ids=range(12),
)
def test_hostile_bodies_get_a_short_problem(leaves, content, status):
    leaves.refused(status, "POST", "/models/m/posterior", content=content)
    assert leaves.predict([12, 16]) == ["oak"]


@pytest.mark.parametrize(
    ("content_type", "encoding"),
    [
        (None, "utf-8"),
        ("application/x-www-form-urlencoded", "utf-8"),
        ("Application/JSON; charset=UTF-8", "utf-8-sig"),
        ("application/json; charset=utf-16", "utf-16"),
    ],
)
def test_json_is_read_however_it_is_labelled(leaves, content_type, encoding):
    headers = {"Content-Type": content_type} if content_type else {}
    content = '{"rows": [[12, 16]]}'.encode(encoding)
    assert leaves.ok("POST", "/models/m/predict", content=content, headers=headers)["labels"] == [
        "oak"
    ]


@pytest.mark.parametrize("content_type", ["application/xml", "application/json; charset=base64"])
def test_other_media_types_are_refused(leaves, content_type):
    leaves.refused(
        415, "POST", "/models/m/predict", {"rows": [1, 2]}, headers={"Content-Type": content_type}
    )


def test_options_may_be_in_the_query(api):
    query = {
        "variant": "lda",
        "shrinkage": "0.5",
        "classes": ["1", "0"],
        "priors": '{"0": 3, "1": 1}',
    }
    body = {"rows": BASE_ROWS, "labels": BASE_LABELS, "variant": "lda"}
    summary = api.ok("PUT", "/models/m", body, params=query)
    assert (summary["classes"], summary["priors"]) == ([1, 0], [0.25, 0.75])
    assert summary["options"]["shrinkage"] == 0.5
    for params, word in [
        ({"variant": "qda"}, "differs"),
        ({"shrinkge": "1"}, '"shrinkage"'),
        ({"pooling": ["0", "1"]}, "twice"),
        ({"pooling": "nan"}, "pooling"),
        ({"priors": "{0: 1}"}, "JSON text"),
    ]:
        assert word in api.refused(422, "PUT", "/models/m", body, params=params)["detail"]


def test_a_missing_label_is_placed_in_its_own_column(api):
    body = {"rows": [*RECORDS, RECORDS[0] | {"species": None}], "target": "species"}
    assert api.refused(422, "PUT", "/models/m", body)["errors"][0]["loc"] == ["rows", 7, "species"]


def test_columns_counts_texts_as_a_fit_would(api):
    rows = [{"tree": name} for name in ("oak", " oak ", "\u00e9", "e\u0301")]
    assert api.ok("POST", "/columns", {"rows": rows})["columns"][0]["n_distinct"] == 2


@pytest.mark.parametrize("usual, stray", [((True, False), "unknown"), (("Paris", "Rome"), "PARIS")])
def test_a_late_stray_cell_is_read_alike_whatever_the_order_of_keys(api, usual, stray):
    rows = [{"x": i % 7 + i % 2 / 2, "t": usual[i % 3 == 1], "y": i % 2} for i in range(1000)]
    rows[500]["t"] = stray
    found = []
    for last in (rows[-1], dict(reversed(rows[-1].items()))):
        reply = api.send("PUT", "/models/m", {"rows": [*rows[:-1], last], "target": "y"}).json()
        found.append(reply.get("columns") or reply["detail"])
    assert found[0] == found[1]
