"""Files whose cells or rows a reader could change or drop without a word."""

import io
import json
import uuid
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.support.api import notes
from tests.support.business import customers, records
from tests.support.data import LEAVES, blobs
from tests.support.files import upload, written

FRAME = pd.DataFrame(LEAVES["rows"], columns=LEAVES["features"]).assign(y=LEAVES["labels"])
HUGE = [10**37 + 1, 10**37 + 2, -(2**63) - 1, 2**64, 7]
UUIDS = [uuid.uuid5(uuid.NAMESPACE_OID, str(n)) for n in range(5)]


def by_xlsxwriter(results):
    """The leaves on a second sheet, with each height as a formula."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        workbook.add_worksheet("empty")
        sheet = workbook.add_worksheet("leaves & more")
        sheet.write_row(0, 0, FRAME.columns)
        for row, ((width, height, label), result) in enumerate(
            zip(FRAME.values, results, strict=True), start=1
        ):
            sheet.write_row(row, 0, [width, None, label])
            sheet.write_formula(row, 1, f"={height}+0*A{row + 1}", None, result)
    return file.getvalue()


def by_openpyxl():
    file, workbook = io.BytesIO(), openpyxl.Workbook()
    for row in [FRAME.columns.tolist(), *FRAME.values.tolist(), [8, "=A2+1", "oak"]]:
        workbook.active.append(row)
    workbook.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("write", "cell"), [(lambda: by_xlsxwriter([0] * 7), "B2"), (by_openpyxl, "B9")]
)
def test_formulas_without_results_are_refused_where_they_are_used(leaves, write, cell):
    for method, path, options in (
        ("PUT", "/models/other", {"target": "y", "missing": "drop"}),
        ("POST", "/models/m/predict", {"missing": "marginalize"}),
    ):
        problem = leaves.refused(422, method, path, **upload(write(), "xlsx", **options))
        assert problem["code"] == "uncalculated_formula"
        assert cell in problem["detail"] and "recalculate" in problem["detail"]
    request = upload(write(), "xlsx", target="y", ignore="height")
    assert leaves.ok("PUT", "/models/other", **request)["features"] == ["width"]


def test_so_are_the_other_columns_of_an_array_formula_and_a_column_with_one_result(api):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        for column, cells in enumerate([["y", 0, 0, 1, 1], ["b"], ["c"]]):
            sheet.write_column(0, column, cells)
        sheet.write_array_formula("B2:C5", "{=A2:A5*{2,3}}")
    for content, ignore in ((file.getvalue(), "b"), (by_xlsxwriter([12] + [0] * 6), "width")):
        request = upload(content, "xlsx", target="y", ignore=ignore)
        assert api.refused(422, "PUT", "/models/m", **request)["code"] == "uncalculated_formula"


def test_formulas_with_results_are_read_zeros_included(api):
    api.ok("PUT", "/models/m", **upload(by_xlsxwriter([0, 4, 0, 2, 4, 0, 2]), "xlsx", target="y"))
    assert [mean[1] for mean in api.get("/models/m/parameters")["means"]] == [2, 1.5]


def arrow_bytes(table, kind):
    file = io.BytesIO()
    if kind == "parquet":
        pq.write_table(table, file)
    else:
        with (pa.ipc.new_stream if kind == "arrow" else pa.ipc.new_file)(file, table.schema) as out:
            out.write_table(table)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["arrow", "parquet"])
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array(map(Decimal, HUGE), pa.decimal128(38, 0)), HUGE),
        (
            pa.array([Decimal(f"{10**20 + n}.25") for n in range(5)], pa.decimal128(38, 2)),
            [f"{10**20 + n}.25" for n in range(5)],
        ),
        (pa.array([each.bytes for each in UUIDS], pa.uuid()), list(map(str, UUIDS))),
        (pa.array([each.bytes for each in UUIDS], pa.binary(16)), list(map(str, UUIDS))),
        (
            pa.array([2**64 - 1, 2**64 - 2, None, 1, 2], pa.uint64()),
            [2**64 - 1, 2**64 - 2, None, 1, 2],
        ),
    ],
)
def test_typed_identifiers_are_echoed_exactly(leaves, kind, column, expected):
    table = pa.table({"width": [7] * 5, "height": [12] * 5, "n": column})
    for action in ("predict", "explain", "project"):
        request = upload(arrow_bytes(table, kind), kind, id="n")
        assert leaves.ok("POST", f"/models/m/{action}", **request)["ids"] == expected


@pytest.mark.parametrize("copies", [1, 4000])
def test_so_are_integers_of_any_length_in_json(leaves, copies):
    ids = HUGE * copies
    records = [{"n": n, "width": 7, "height": 12.5} for n in ids]
    lists = {"rows": [[7, 12, n] for n in ids], "features": ["width", "height", "n"]}
    for request in (
        {"content": json.dumps({"rows": records, "id": "n"})},
        {"content": json.dumps(lists | {"id": "n"})},
        upload("\n".join(map(json.dumps, records)), "ndjson", id="n"),
    ):
        assert leaves.ok("POST", "/models/m/posterior", **request)["ids"] == ids


def test_long_integers_are_distinct_groups_and_ordinary_numbers(api):
    rows = [
        {"x": (n % 2 + n / 50) * 10**25 // 1, "y": n % 2, "g": 10**30 + n // 2} for n in range(8)
    ]
    rows = [row | {"x": int(row["x"])} for row in rows]
    body = {"rows": rows, "target": "y", "groups": "g", "variants": ["lda"]}
    (item,) = api.ok("POST", "/compare", content=json.dumps(body))["items"]
    assert (item["folds"], item["errors"]) == (4, 0)


def test_every_arrow_stream_in_a_body_is_read(api):
    first, second, other = (
        arrow_bytes(pa.table(part.to_dict("list")), "arrow")
        for part in (FRAME[:4], FRAME[4:], FRAME[["width", "y"]])
    )
    assert api.ok("PUT", "/models/m", **upload(first + second, "arrow", target="y"))["counts"] == [
        3,
        4,
    ]
    api.refused(422, "PUT", "/models/m", **upload(first + other, "arrow", target="y"))
    api.refused(400, "PUT", "/models/m", **upload(first + second[:40], "arrow", target="y"))


@pytest.mark.parametrize("kind", ["parquet", "arrow file", "xlsx"])
@pytest.mark.parametrize("copies", [(1, 1), (1, 50), (50, 1)])
def test_files_joined_end_to_end_are_refused(api, kind, copies):
    frames = [pd.concat([FRAME] * n, ignore_index=True) for n in copies]
    parts = [written(f, kind) if kind == "xlsx" else arrow_bytes(pa.table(f), kind) for f in frames]
    api.refused(400, "PUT", "/models/m", **upload(b"".join(parts), kind.split()[0], target="y"))


def test_unlabelled_rows_can_be_dropped_without_those_that_have_other_gaps(api):
    frame = customers(120)
    whole, holed = records(frame[2:]), records(frame.assign(y=frame.y.where(frame.index > 1)))
    expected = api.fit(whole, target="y", variant="lda")
    for method, path, options in [
        ("PUT", "/models/n", {"variant": "lda"}),
        ("POST", "/models/m@1/evaluate", {"missing": "marginalize"}),
        ("POST", "/compare", {}),
        ("POST", "/models/m/update", {}),
    ]:
        body = {"rows": holed, "target": "y"} | options
        assert 'set "unlabelled" to "drop"' in api.refused(422, method, path, body)["detail"]
        assert api.ok(method, path, body | {"unlabelled": "drop"})["dropped_rows"] == 2
    assert api.get("/models/n")["columns"] == expected["columns"]
    assert api.get("/models/n/statistics") == api.get("/models/m@1/statistics")
    body = {"rows": holed, "target": "y", "unlabelled": "drop", "missing": "error"}
    assert api.refused(422, "PUT", "/models/n", body)["code"] == "missing_value"


def test_a_line_of_totals_is_named(api):
    rows, labels = blobs(60, 2)
    summary = api.fit([*rows.tolist(), rows.sum(axis=0).tolist()], [*map(str, labels), "Total"])
    assert '"Total"' in notes(summary)["single_row_class"]


def test_columns_are_described_under_the_given_markers(api):
    rows = [
        {"x": x, "k": k}
        for x, k in zip([1, 2, 4, 7, 9, "tbd", -99], ["a"] * 6 + ["tbd"], strict=True)
    ]
    found = api.ok("POST", "/columns", {"rows": rows, "na_values": ["tbd", -99]})["columns"]
    assert [(c["stray"], c["n_missing"], c["n_distinct"]) for c in found] == [
        (None, 2, 5),
        (None, 1, 1),
    ]
