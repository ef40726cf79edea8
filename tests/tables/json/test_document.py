"""The fast parsers must agree with the general one, and with the published schema."""

import json
from unittest.mock import patch

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gda_service.errors import GdaError
from gda_service.schemas.rows import Rows
from gda_service.settings import Limits
from gda_service.tables.json import document as json_text
from gda_service.tables.json import numbers as json_numbers
from gda_service.tables.json.records import UniformRecords

LIMITS = Limits()
STYLES = [{}, {"indent": 1}, {"separators": ",:"}, {"ensure_ascii": False}]
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**64 - 1)
anything = st.recursive(
    numbers | st.sampled_from([None, True, "1", "[", "]"]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)
cells = numbers | numbers | st.sampled_from([None, -9.1e307]) | st.lists(numbers, max_size=2)
matrices = st.integers(0, 3).flatmap(
    lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), max_size=5)
)


@pytest.fixture(autouse=True, params=[1, 1000])
def pieces(request):
    """Every row is a piece of its own, or all are one."""
    with (
        patch.object(json_numbers, "PIECE_BYTES", request.param),
        patch.object(json_text, "are_many", lambda *_: True),
        patch.object(json_text, "_FEWEST_BYTES_PER_TENSOR", 1),
    ):
        yield


def parse(text):
    return json_text.parse_object(text.encode(), LIMITS)


def assert_same_rows(found, rows):
    if isinstance(found, np.ndarray):
        Rows.model_validate({"rows": rows})
        assert_array_equal(found, np.array(rows, dtype=float), strict=True)
    elif isinstance(found, UniformRecords):
        assert all(list(row) == found.columns for row in rows)
        for j, name in enumerate(found.columns):
            column = [row[name] for row in rows]
            assert json.dumps(found.cells(j).by_row()) == json.dumps(column)
            if j not in found.objects:
                assert not {str, bool} & set(map(type, column))
                assert_array_equal(found.values[:, j], np.array(column, dtype=float))
    else:
        assert found == rows


@settings(max_examples=200)
@given(rows=matrices | anything, other=anything, style=st.sampled_from(STYLES))
def test_an_array_comes_only_from_an_even_matrix_of_numbers(rows, other, style):
    fields = parse(json.dumps({"other": other, "rows": rows, "last": other}, **style))
    assert fields["other"] == fields["last"] == other
    assert_same_rows(fields["rows"], rows)


RECORDS = [
    {"width": 7, "id": 2**63 + 1, "h é": 1.5e-3, "when": "12:30", "ok": True, "kind": 'a "b"'},
    {"width": None, "id": 2, "h é": -2.0, "when": "{,}", "ok": False, "kind": None},
    {"width": 0.25, "id": 3, "h é": 1e300, "when": "", "ok": None, "kind": "日本\\"},
]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        ([[1, 2.5], [None, 4e2]], np.ndarray),
        ([1, None, 3], np.ndarray),
        (RECORDS, UniformRecords),
        ([{"x": 1}, {"x": 2}], UniformRecords),
    ],
)
def test_the_usual_bodies_take_the_fast_paths(rows, kind, style):
    body = {"features": ["width [cm]", "hé"], "rows": rows, "labels": [0, 1]}
    fields = parse(json.dumps(body, **style))
    assert isinstance(fields["rows"], kind) and fields | {"rows": rows} == body
    assert_same_rows(fields["rows"], rows)


@pytest.mark.parametrize("rows", [RECORDS, [[1, 2.5], [None, 4], [5, 6]], [1, 2.5, None]])
def test_a_damaged_body_is_read_as_orjson_reads_it_or_refused(rows):
    rng, clean = np.random.default_rng(0), json.dumps({"rows": rows}, separators=",:")
    scraps = ["", *'"{}[],:\\ 1-.e\n', "null", '":', '"a"', "true", ',"id":', "},{"]
    n_fast = 0
    for _ in range(3000):
        text = clean
        for at in rng.integers(9, len(clean), rng.integers(1, 4)):
            text = text[:at] + rng.choice(scraps) + text[at + rng.integers(3) :]
        try:
            found = parse(text)["rows"]
        except GdaError:
            with pytest.raises(ValueError):
                orjson.loads(text)
        else:
            n_fast += not isinstance(found, list)
            assert orjson.loads(text)
            assert_same_rows(found, json.loads(text)["rows"])
    assert n_fast > 20


@pytest.mark.parametrize(
    "body",
    [
        {"priors": {"rows": [1, 2]}, "rows": [3, 4]},
        {'x"rows': [1, 2], "rows": [3, 4]},
        {"note": '"rows": [1, 2]', "rows": [3, 4]},
    ],
)
def test_only_the_bodys_own_rows_are_cut_out(body):
    fields = parse(json.dumps(body))
    assert fields | {"rows": list(fields["rows"])} == body


@pytest.mark.parametrize("rows", ["[1, 2]", '[{"x": 1}, {"x": 2}]', '["a"]'])
def test_a_field_given_twice_is_refused_whatever_the_rows(rows):
    with pytest.raises(GdaError, match='has "target" twice'):
        parse(f'{{"target": "a", "rows": {rows}, "target": "b"}}')


def test_each_tensor_gets_its_own_numbers():
    inputs = [{"name": "a", "data": [[1, 2], [3, None]]}, {"data": [5, 6], "name": "b"}]
    found = json_text.parse_tensors(json.dumps({"inputs": inputs}).encode(), LIMITS)["inputs"]
    for tensor, sent in zip(found, inputs, strict=True):
        assert_array_equal(tensor["data"], np.array(sent["data"], dtype=float), strict=True)
    decoy = {"parameters": {"data": [9]}, "inputs": inputs}
    assert json_text.parse_tensors(json.dumps(decoy).encode(), LIMITS) == decoy


@pytest.mark.parametrize(
    "rows",
    [
        [dict.fromkeys("abcdefghi", True)] * 2,
        [{"x": 1, "note": "long " * 20}] * 2,
        [
            {"a": text, "b": text[::-1]}
            for text in ("x", "x ", "", "12345678", "123456789", "é") * 3
        ],
    ],
)
def test_records_that_are_mostly_text_are_read_by_their_template(rows):
    found = parse(json.dumps({"rows": rows}))["rows"]
    assert isinstance(found, UniformRecords)
    assert_same_rows(found, rows)


def test_records_with_a_very_long_text_go_to_the_general_parser():
    rows = [{"x": 1, "note": ""}, {"x": 1, "note": "long " * 300_000}]
    assert parse(json.dumps({"rows": rows}))["rows"] == rows
