"""Other kinds of workbook, other names for text, and labels and fields from other tools."""

import io
import zipfile

import pandas as pd
import pytest
import xlwt

from gda_service.budget import Budget
from gda_service.client import Client
from gda_service.learning.fit import fit
from gda_service.schemas.fitting import FitOptions
from gda_service.settings import Limits
from gda_service.tables.in_memory import dataset_of
from tests.support.api import in_process, notes
from tests.support.data import LEAVES
from tests.support.files import upload, written

FRAME = pd.DataFrame(LEAVES["rows"], columns=LEAVES["features"]).assign(kind=LEAVES["labels"])
CELLS = [list(FRAME), *FRAME.to_numpy().tolist()]


def xls(far_cell=None):
    workbook, file = xlwt.Workbook(), io.BytesIO()
    sheet = workbook.add_sheet("Leaves")
    for row, cells in enumerate(CELLS):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    if far_cell:
        sheet.write(*far_cell, 1)
    workbook.save(file)
    return file.getvalue()


def ods(last_cell=""):
    """Padded to the sheet's full size with repeated empty cells, as LibreOffice does."""

    def cell(value):
        kind = (
            'o:value-type="string"'
            if isinstance(value, str)
            else f'o:value-type="float" o:value="{value}"'
        )
        return f"<table:table-cell {kind}><text:p>{value}</text:p></table:table-cell>".replace(
            " o:", " office:"
        )

    padding = '<table:table-cell table:number-columns-repeated="1000"/>'
    rows = [
        f"<table:table-row>{''.join(map(cell, cells))}{padding}</table:table-row>"
        for cells in CELLS
    ]
    last = padding + (last_cell and cell(last_cell))
    rows.append(f'<table:table-row table:number-rows-repeated="1000000">{last}</table:table-row>')
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Leaves">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def send(api, name, content):
    return api.send("PUT", "/models/sent?target=kind", files={"file": (name, content)})


def test_each_name_gives_the_same_model(leaves):
    text = FRAME.to_csv(index=False)
    files = {
        "xls": xls(),
        "ods": ods(),
        "psv": text.replace(",", "|"),
        "tab": text.replace(",", "\t"),
    }
    for suffix, content in (files | {"data": text, "dat": text.replace(",", " ")}).items():
        assert send(leaves, f"leaves.{suffix}", content).is_success
        assert leaves.posterior([[12, 16]], "sent")[0, 1] == pytest.approx(0.90963232)


def test_workbooks_that_are_huge_or_misnamed_are_refused():
    with in_process(limits={"max_request_cells": 100_000}) as api:
        assert send(api, "a.ods", ods(last_cell="x")).status_code == 413
        assert send(api, "a.xls", xls(far_cell=(5000, 200))).status_code == 413
        for content in (written(FRAME, "xlsx"), FRAME.to_csv(), xls()[:2000]):
            assert send(api, "a.xls", content).json()["code"] == "invalid_file"


def test_a_listed_class_with_no_rows_is_left_out_until_it_has_some(api):
    listed = LEAVES | {"classes": ["oak", "ash", "maple"]}
    for reply in (api.fit(**listed), api.ok("POST", "/compare", listed)):
        assert reply["classes"] == ["oak", "maple"] and '"ash"' in notes(reply)["unused_classes"]
    api.refused(422, "PUT", "/models/m", LEAVES | {"classes": ["oak", "ash", "maple", "ash"]})
    api.refused(422, "PUT", "/models/m", {"rows": [1, 2], "labels": [1, 2], "classes": [1, 2, "x"]})
    updated = api.update([[1, 2]], ["ash"])
    assert updated["classes"] == listed["classes"] and "unused_classes" not in notes(updated)
    assert (
        '"maple"'
        in api.refused(422, "PUT", "/models/m", LEAVES | {"classes": ["oak", "mapel"]})["detail"]
    )


def test_labels_from_pandas_cut_are_read_as_csv_has_them(serve):
    """By a real server: once pandas has registered its interval type, pyarrow reads differently."""
    server = serve(database="memory")
    for right, first in ((True, "(0.0, 9.5]"), (False, "[0.0, 9.5)")):
        labels = pd.cut(FRAME["width"], [0, 9.5, 20, 30], right=right)
        frame, options = FRAME.assign(kind=labels), FitOptions(target="kind")
        expected = server.ok("PUT", "/models/m", **upload(written(frame, "csv"), target="kind"))
        assert expected["classes"][0] == first
        plain = written(frame.assign(kind=labels.astype("interval")), "parquet")
        with Client(server.url) as client:
            found = [
                client.fit("m", frame, target="kind").classes,
                client.fit("m", LEAVES["rows"], labels).classes,
                server.ok("PUT", "/models/m", **upload(plain, "parquet", target="kind"))["classes"],
                list(
                    fit(
                        dataset_of(frame, options, Limits()), options, Budget(Limits())
                    ).predictor.classes
                ),
            ]
        assert found == [expected["classes"]] * 4


def test_rows_under_another_name_are_pointed_to_ours(leaves):
    problem = leaves.refused(422, "POST", "/models/m/predict", {"instances": [[1, 2]]})
    assert problem["detail"] == 'instances: unknown field. Send the rows in "rows".'
