"""CSV as people save and type it: the clean file's result, or a message that names the cause."""

import re
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gda_service.tables import text
from gda_service.tables.csv import blocks as csv_blocks
from tests.support.files import upload

LINES = [
    "7.5,12,oak",
    "9,6.25,oak",
    "10,-18,oak",
    "5,10,oak",
    "13,11,érable",
    "11,9,érable",
    "9,14.5,érable",
]
CLEAN = "\n".join(["width,height,species", *LINES]) + "\n"
GAPS = ("", "NA", "NaN", "#N/A", "?", "n/a", "N/A", "NULL", ".", "-")


def each_line(change, content=CLEAN):
    return "".join(change(number, line) + "\n" for number, line in enumerate(content.splitlines()))


SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces": re.sub(r"[^,\n]+", " \\g<0>\N{NO-BREAK SPACE}", CLEAN),
    "spaces before quotes": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "empty rows": "\n" + CLEAN.replace("oak\n", "oak\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "titles": "Leaves, as measured, in 2027, by us,,\nYear,2027,\n\n" + CLEAN,
    "other order and case": each_line(
        lambda n, line: ",".join((line.upper() if n == 0 else line).split(",")[::-1])
    ),
    "pandas index": each_line(lambda n, line: f"{n - 1 if n else ''},{line}"),
    "pandas index, twice saved": each_line(
        lambda n, line: f"{n},{n},{line}" if n else f",Unnamed: 0,{line}"
    ),
    "R's row names": each_line(lambda n, line: f'"{n or ""}",{line}'),
    "R's write.table": each_line(lambda n, line: f'"{3 * n}",{line}' if n else line),
    "pipes": CLEAN.replace(",", "|"),
    "pipes and decimal commas": "Leaves, 2027\n" + CLEAN.replace(",", " | ").replace(".", ","),
    "one space": CLEAN.replace(",", " "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "aligned": each_line(lambda n, line: "".join(cell.rjust(9) for cell in line.split(",")) + " "),
    "R's defaults": each_line(
        lambda n, line: re.sub(r"([^,0-9.-]+)", r'"\1"', line).replace(",", " ")
    ),
    "unquoted row names": each_line(lambda n, line: f"{n},{line}" if n else line).replace(
        ",", "\t"
    ),
    "comment as wide as the table": "# rig 4, bay 2, night\n" + CLEAN,
    "comment above spaces": "# rig 4, night\n" + CLEAN.replace(",", " "),
    "long preamble": "# exported\n" * 12 + CLEAN,
}


@pytest.fixture(params=["cell by cell", "Polars first", "tiny blocks"])
def reader(request, monkeypatch):
    if request.param != "cell by cell":
        monkeypatch.setattr(csv_blocks, "_SMALLEST_FOR_POLARS", 0)
    if request.param == "Polars first":
        monkeypatch.setattr(csv_blocks, "_FEWEST_CODED_BY_POLARS", 0)
    if request.param == "tiny blocks":
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", 25)


def fit(api, content, **options):
    return api.ok("PUT", "/models/m", **upload(content, **{"target": "species"} | options))


def refusal(api, content, status=422, **options):
    return api.refused(
        status, "PUT", "/models/m", **upload(content, **{"target": "species"} | options)
    )["detail"]


def posterior(api, content):
    return [
        row[0] for row in api.ok("POST", "/models/m/posterior", **upload(content))["probabilities"]
    ]


@pytest.mark.parametrize("name", SAVED)
def test_saved_forms_give_the_clean_result(api, reader, name):
    cells = [line.split(",") for line in LINES]
    rows = [[float(width), float(height)] for width, height, _ in cells]
    api.fit(rows, [label for *_, label in cells], features=["width", "height"])
    expected = pytest.approx(api.posterior(rows)[:, 0].tolist(), abs=1e-12)
    assert posterior(api, SAVED[name]) == expected
    assert fit(api, SAVED[name])["classes"] == ["oak", "érable"]
    assert posterior(api, CLEAN) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_declared(api, encoding):
    content = CLEAN.encode(encoding)
    assert "charset=" in refusal(api, content, 400)
    assert fit(api, content, charset=encoding)["classes"] == ["oak", "érable"]
    request = upload(content, target="species") | {
        "headers": {"Content-Type": f"text/csv; charset={encoding}"}
    }
    assert api.ok("PUT", "/models/m", **request)["classes"] == ["oak", "érable"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1,2", ["Line 9", "2 cells"]),
        ("1,2,oak,3", ["Line 9", "4 cells"]),
        ("# checked by hand", ["Line 9", "1 cell"]),
        ("1,12 cm,oak", ["line 9", '"height"', '"12 cm"']),
        ('1,"1,234.5",oak', ["line 9", "thousands"]),
        ('1,"2,5",oak', ["line 9", '"2,5"']),
        ("1,inf,oak", ["line 9", '"inf"']),
        ("1,1e999,oak", ["line 9", '"1e999"']),
        ("1,1_0,oak", ["line 9", '"1_0"']),
        ("width,height,species", ["Line 9", "repeats the header"]),
        *((f"1,{gap},oak", ["line 9", '"height"', '"drop"']) for gap in GAPS),
        ("NA,NA,NA", ["line 9", '"drop"']),
        ("1,2,", ["line 9", '"species"']),
        ("1,2,?", ["line 9", '"species"']),
        ("1,2,NA", ["line 9", '"species"']),
        ("1,2,Oak", ["letter case"]),
        ("1,2,#REF!", ["#REF!", "formula"]),
    ],
)
def test_a_bad_last_line_is_named_and_stores_nothing(api, reader, line, words):
    detail = refusal(api, CLEAN + line + "\n", missing="error")
    assert all(word in detail for word in words), detail
    assert api.get("/models")["items"] == []


@pytest.mark.parametrize("cell", ["room 1 2 3 4", "1|2|3|4|5"])
@pytest.mark.parametrize("name", ["note", "a b c d e"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_numbers_within_a_text_cell_do_not_decide_the_delimiter(api, cell, name, delimiter):
    content = each_line(lambda n, line: f"{cell if n else name},{line}").replace(",", delimiter)
    assert fit(api, content, ignore=name)["features"] == ["width", "height"]
    bare = content.partition("\n")[2]
    assert fit(api, bare, ignore="x1", target="x4", header_row=0)["counts"] == [4, 3]


def test_nor_does_a_title_above_names_that_are_numbers(api):
    content = "Run 3 of 12\n" + CLEAN.replace("width,height", "900,901").replace(
        "oak", "red oak no 1"
    )
    assert fit(api, content)["features"] == ["900", "901"]


def test_spaces_mixed_with_tabs_need_the_option(api, reader):
    content = each_line(lambda n, line: line.replace(",", " \t", 1).replace(",", " "))
    assert fit(api, content, delimiter="whitespace")["counts"] == [4, 3]


def test_an_extra_cell_is_not_taken_for_a_row_name(leaves):
    for content in ("width;height\n1;2;9\n2;1;9\n", "width\theight\n6\t7\t1\n"):
        assert (
            leaves.refused(422, "POST", "/models/m/predict", **upload(content))["code"]
            == "ragged_rows"
        )


def test_a_header_may_start_with_a_hash(leaves):
    request = upload("#id,width,height\ns1,,\ns2,6,7\n", missing="marginalize")
    assert leaves.ok("POST", "/models/m/predict", **request)["n_missing"] == [2, 0]


def test_a_dash_is_a_gap_among_numbered_labels_and_a_class_among_others(api, reader):
    signs = CLEAN.replace("oak", "+").replace("érable", "-")
    assert fit(api, signs)["classes"] == ["+", "-"]
    numbered = CLEAN.replace("oak", "1").replace("érable", "2") + "1,2,-\n3,4,?\n"
    summary = fit(api, numbered, missing="drop")
    assert (summary["classes"], summary["dropped_rows"]) == ([1, 2], 2)
    assert fit(api, CLEAN.replace("oak", "?"), classes=["?", "érable"])["counts"] == [4, 3]


def test_a_first_row_of_data_is_not_lost_as_a_header(api):
    bare = "\n".join(LINES).replace("oak", "1").replace("érable", "2")
    assert "header_row=0" in refusal(api, bare, target="1")
    assert "header_row=0" in refusal(api, "\n".join(LINES), target="oak")
    assert fit(api, bare, target="x3", header_row=0)["counts"] == [4, 3]
    assert fit(api, bare, target="1", header_row=1)["counts"] == [3, 3]
    assert fit(api, "0,1,2\n" + bare, target="2")["counts"] == [4, 3]


def test_names_that_are_numbers_match_however_they_are_spelt(api):
    fit(api, CLEAN.replace("width,height", "900.0,902.50"))
    expected = api.posterior([[2, 3]])[:, 0].tolist()
    assert posterior(api, "902.5,900\n3,2\n") == posterior(api, "900;902,5\n2;3\n") == expected
    assert fit(api, CLEAN.replace("width,height", "1.1,1.10"))["features"] == ["1.1", "1.10"]
    assert posterior(api, "1.10,1.1\n3,2\n") == expected


def test_quotes(api, reader):
    assert "line 3" in refusal(api, CLEAN.replace("6.25,oak", '6.25,"oak'), 400)
    odd = CLEAN.replace("oak", '"red, ""old""\noak"').replace("érable", '5" maple')
    assert fit(api, odd)["classes"] == ['5" maple', 'red, "old"\noak']
    assert "line 13" in refusal(api, odd + "1,x,x\n")


@pytest.mark.parametrize(
    ("delimiter", "number"), [(";", "1.234"), (";", "1,234"), ("\t", "1,234"), (",", '"1,234"')]
)
def test_a_number_with_two_readings_needs_the_option(api, reader, delimiter, number):
    content = f"x{delimiter}species\n900{delimiter}a\n{number}{delimiter}a\n"
    detail = refusal(api, content)
    assert "line 3" in detail and '"decimal"' in detail
    fit(api, content, decimal="." if "." in number else ",")
    assert api.get("/models/m/parameters")["means"] == [[pytest.approx(450.617)]]


def test_a_point_among_decimal_commas_is_not_guessed_at(api, reader):
    assert '"1.234"' in refusal(api, "x;species\n" + "2,5;a\n" * 9 + "1.234;a\n")


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (["10", "2", "2.0", "1.000000000000000000e+01"], {}, [2, 10]),
        (["01", "1", "2", "2"], {}, ["01", "1", "2"]),
        (["1"] * 20 + ["x"], {}, ["1", "x"]),
        (["TRUE", "false", "True", "FALSE"], {}, [False, True]),
        (["None", "null", "#1", "nan?"], {}, ["#1", "None", "nan?", "null"]),
        (["NA", "ZA"], {"classes": ["ZA", "NA"]}, ["ZA", "NA"]),
        (["0.5", "1.5"], {"classes": ["0.5", "1.5"]}, ["0.5", "1.5"]),
    ],
)
def test_labels_take_the_narrowest_type_that_loses_nothing(api, reader, labels, options, classes):
    content = "species,x\n" + "".join(f"{label},{n}\n" for n, label in enumerate(labels))
    summary = fit(api, content, **options)
    assert (repr(summary["classes"]), sum(summary["counts"])) == (repr(classes), len(labels))


def test_a_continuous_target_is_refused(api):
    assert "7.5" in refusal(api, CLEAN, target="width", ignore="species")


def test_header_row_is_the_remedy_when_the_header_is_not_found(api, reader):
    titled = "Leaves,measured,outdoors\n" + CLEAN
    assert "line 1" in refusal(api, titled) and "header_row" in refusal(api, titled)
    assert fit(api, titled, header_row=2)["counts"] == [4, 3]
    assert "header_row" in refusal(api, "\n".join(LINES), target="x3")
    assert fit(api, "\n".join(LINES), target="x3", header_row=0)["counts"] == [4, 3]
    assert fit(api, "\n".join(["400,410,species", *LINES]))["features"] == ["400", "410"]


def test_a_single_column(api, reader):
    api.fit([1, 2, 8, 9], [0, 0, 1, 1], features=["x"])
    for content in ("x\n1.5\n8.5\n\n\n", "x\n1,5\n8,5"):
        assert api.ok("POST", "/models/m/predict", **upload(content))["labels"] == [0, 1]
    assert (
        "line 3" in api.refused(422, "POST", "/models/m/predict", **upload("x\n1\n\n8\n"))["detail"]
    )


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("apart", [1, 4])
def test_two_stray_quotes_cannot_swallow_the_rows_between(api, reader, column, apart):
    rows = [["note", "x", "species"], *(["n", str(n), "oak"] for n in range(9))]
    rows = [[*row[1 : column + 1], row[0], *row[column + 1 :]] for row in rows]
    rows[2][column] = rows[2 + apart][column] = '"big'
    content = "".join(",".join(row) + "\n" for row in rows)
    assert "line 3" in refusal(api, content, 400, ignore="note")


def test_gaps_do_not_confuse_the_search_for_the_header(api, reader):
    summary = fit(
        api, "a,b,species,note\n,,u,\n1,2,u,\n2,5,u,\n3,3,u,\n", ignore="note", missing="drop"
    )
    assert (summary["counts"], summary["dropped_rows"]) == ([3], 1)
    api.fit([1, 2, 8, 9], [0, 0, 1, 1], features=["x"])
    request = upload("x\n1,5\nNA\n8,5\n", missing="marginalize")
    assert api.ok("POST", "/models/m/predict", **request)["n_missing"] == [0, 1, 0]


def test_unquoted_decimal_commas_are_not_taken_for_row_names(leaves):
    leaves.refused(422, "POST", "/models/m/predict", **upload("width,height\n1,5,3\n2,5,4\n"))


CELLS = [
    "1",
    "-2.5",
    "3e2",
    "1,5",
    " 4 ",
    "",
    "",
    "NA",
    "NAN",
    "inf",
    "TRUE",
    "a",
    '"7"',
    '"a,b"',
    '"',
    'a"',
    '"1" ',
    '""',
    "+.5",
    '""1"1"',
    '"1"2"3"',
    '1"2"',
    '"1""2"',
    '"NA"',
    "?",
    "-",
    ".",
]


def test_polars_never_changes_what_is_read(leaves, monkeypatch):
    cell = st.sampled_from(CELLS) | st.sampled_from(CELLS[:3])
    line = st.lists(cell, min_size=3, max_size=3) | st.lists(cell, max_size=4)

    @settings(max_examples=300)
    @given(
        lines=st.lists(line, min_size=1, max_size=2),
        delimiter=st.sampled_from(",;| "),
        order=st.permutations(["width", "height", "n"]),
        options=st.sampled_from([{"id": "n"}, {"ignore": "n"}]),
    )
    def check(lines, delimiter, order, options):
        content = "".join(delimiter.join(cells) + "\n" for cells in [order, "123", "456", *lines])
        assert_read_alike(leaves, monkeypatch, content, **options)

    check()


@pytest.mark.parametrize("options", [{"id": "n"}, {"ignore": "n"}])
def test_nor_for_any_one_cell(leaves, monkeypatch, options):
    for cell, line in product(CELLS, ["{},8,9", "7,8,{}", "NA,{},9"]):
        content = f"width,height,n\n1,2,3\n{line.format(cell)}\n4,5,6\n"
        assert_read_alike(leaves, monkeypatch, content, **options)


def test_nor_in_a_single_column(api, monkeypatch):
    api.fit([1, 2, 8, 9], [0, 0, 1, 1], features=["x"])
    for cell, first, last in product(
        [*CELLS, "1,", "1;", "1\t2", " "], ("\ufeff1", "1", "2.5", "2,5"), "7 "
    ):
        assert_read_alike(api, monkeypatch, f"x\n{first}\n{cell}\n{last}\n")


def assert_read_alike(api, monkeypatch, content, **options):
    replies = []
    for smallest in (0, 10**6):
        monkeypatch.setattr(csv_blocks, "_SMALLEST_FOR_POLARS", smallest)
        request = upload(content, missing="marginalize", **options)
        replies.append(api.send("POST", "/models/m/posterior", **request).json())
    assert replies[0] == replies[1], content
