"""The fast parser must agree with the general one, and with the published schema."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gda_service.schemas.rows import Rows
from gda_service.settings import Limits
from gda_service.tables.json_text import parse_object

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**64 - 1)
anything = st.recursive(
    numbers | st.sampled_from([None, True, "1", "[", "]"]),
    lambda inner: st.lists(inner, max_size=3),
)
matrices = st.integers(0, 3).flatmap(
    lambda width: st.lists(
        st.lists(numbers | numbers | st.lists(numbers, max_size=2), min_size=width, max_size=width)
    )
)


@settings(max_examples=600)
@given(
    rows=matrices | anything,
    other=anything,
    escaped=st.booleans(),
    indent=st.sampled_from([None, 1]),
)
def test_an_array_comes_only_from_an_even_matrix_of_numbers(rows, other, escaped, indent):
    text = json.dumps({"other": other, "rows": rows}, indent=indent)
    if escaped:
        text = text.replace('"["', '"\\u005B"')
    fields = parse_object(text.encode(), Limits())
    assert fields["other"] == other
    if isinstance(fields["rows"], np.ndarray):
        Rows.model_validate({"rows": rows})
        assert fields["rows"].tolist() == np.array(rows, dtype=float).tolist()
    else:
        assert fields["rows"] == rows


def test_the_usual_body_takes_the_fast_path():
    text = (
        b'{"features": ["width [cm]", "h\\u00e9"], "rows": [[1, 2.5], [3, 4e2]], "labels": [0, 1]}'
    )
    assert isinstance(parse_object(text, Limits())["rows"], np.ndarray)
