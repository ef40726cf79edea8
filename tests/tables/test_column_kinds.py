"""What each column is taken for, which are left out, and what is too ambiguous to guess."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from gda_service.tables import text
from gda_service.tables.csv import blocks
from tests.support.api import notes
from tests.support.business import customers, dummy_posterior, records
from tests.support.files import NAMED_FORMATS, upload, written

N = 40
BASE = pd.DataFrame(
    {"x": np.random.default_rng(0).normal(size=N).round(3), "y": ["u", "v"] * (N // 2)}
)
SHUFFLED = np.random.default_rng(0).permutation(N)


def cycled(*values):
    return np.resize(np.array(values, dtype=object), N)


def fit(api, content, kind="csv", **options):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False) if kind == "csv" else written(content, kind)
    return api.ok("PUT", "/models/m", **upload(content, kind, **{"target": "y"} | options))


def refusal(api, content, **options):
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    return api.refused(422, "PUT", "/models/m", **upload(content, **{"target": "y"} | options))[
        "detail"
    ]


@pytest.fixture(params=["cell by cell", "Polars"])
def reader(request, monkeypatch):
    if request.param == "Polars":
        monkeypatch.setattr(blocks, "_SMALLEST_FOR_POLARS", 0)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("n", np.arange(N), "row numbers"),
        ("n", np.arange(N) * 2 + 1000, "row numbers"),
        ("id", SHUFFLED * 977, "row numbers"),
        ("PassengerId", SHUFFLED, "row numbers"),
        ("customer_id", SHUFFLED, "row numbers"),
        ("", SHUFFLED, "row numbers"),
        ("name", [f"Person {j}" for j in range(N)], "text that differs"),
        ("day", cycled("2027-01-02", "2027-01-03"), "dates"),
        ("day", cycled("1/2/2027 9:30 AM", "13.02.27", "Jan 5, 2027", "5-Mar-27"), "dates"),
        ("blank", cycled(None), "empty"),
        ("blank", cycled("NA", "-"), "empty"),
        ("essay", cycled("word " * 99, "short"), "long text"),
        ("AccountNumber", SHUFFLED * 977, "row numbers"),
        ("month", cycled("03/2021", "05-Mar", "Mon Jan 4 09:30:00 2027"), "dates"),
        ("AMOUNT_PAID", SHUFFLED * 977, "number"),
        ("cases", SHUFFLED * 977, "number"),
        ("answer", cycled("True", "False", "unknown"), "category"),
        ("team", cycled("Marketing 2020", "Junior 10"), "category"),
        ("band", cycled("<30", "30-50", ">50"), "category"),
        ("store", [f"store {j % 15}" for j in range(N)], "category"),
        ("price", np.arange(N) * 150, "number"),
        ("time", np.arange(N) / 2, "number"),
        ("paid", SHUFFLED, "number"),
        ("shop_id", SHUFFLED % 5, "number"),
        ("", SHUFFLED / 7, "number"),
        ("flag", cycled("TRUE", "false"), "number"),
        ("class", cycled("1st", "2nd", "3rd"), "category"),
        ("network", cycled("3G", "4G", "5G"), "category"),
        ("band", cycled("18-25", "26-40", "41+"), "category"),
        ("month", cycled("jan", "may", "dec"), "category"),
        ("colour", cycled("red", "green", "blue", "7", "-"), "category"),
    ],
)
def test_a_column_is_taken_for_what_it_holds(api, name, values, expected):
    frame = pd.concat([pd.DataFrame({name: values}), BASE], axis=1)
    summary = fit(api, frame, variant="lda")
    found, described = (
        summary["columns"][0],
        api.ok("POST", "/columns", **upload(frame.to_csv(index=False)))["columns"][0],
    )
    assert (found["reason"] or found["kind"]).startswith(expected)
    assert (described["reason"] or described["kind"]).startswith(expected)
    assert (f'"{found["name"]}"' in notes(summary).get("left_out_columns", "")) == bool(
        found["reason"]
    )
    assert (found["name"] in summary["features"]) == (not found["reason"])


def test_codes_of_which_many_are_numbers_are_a_category(api):
    tickets = [f"PC {j % 30}" if j % 5 < 2 else str(1000 + j % 30) for j in range(200)]
    assert (
        len(fit(api, pd.DataFrame({"ticket": tickets, "y": [0, 1] * 100}))["columns"][0]["levels"])
        == 30
    )


@pytest.mark.parametrize(
    ("values", "cell"),
    [
        ([1.5] * (N - 1) + ["l.5"], "l.5"),
        (cycled("12 kg", "7.5 kg"), "12 kg"),
        (cycled("3km", "40km"), "3km"),
        (cycled("$1,200", "$35"), "$1,200"),
        (cycled("5 €", "1.200,50 €"), "5 €"),
        (cycled("45%", "7%"), "45%"),
        (cycled("$45K", "AUD 45"), "$45K"),
        (cycled("12,50,000", "3,00,000"), "12,50,000"),
        ([f"{20 + j % 15} sq ft" for j in range(N)], "20 sq ft"),
        ([f"n.d. (<{j})" if j % 3 == 0 else j / 8 for j in range(N)], "n.d. (<0)"),
        (cycled("1,200,000", "17"), "1,200,000"),
        ([*range(15), *["unknown"] * (N - 15)], "unknown"),
    ],
)
def test_text_among_numbers_is_named_unless_the_column_is_listed(api, values, cell):
    detail = refusal(api, frame := BASE.assign(amount=values))
    assert all(part in detail for part in (f'"{cell}"', '"amount"', "categorical", "na_values"))
    assert cell in fit(api, frame, categorical="amount")["columns"][1]["levels"]


def test_quoted_numbers_in_json_are_refused_unless_the_column_is_listed(api):
    body = {"rows": records(BASE.assign(zip=cycled("02134", "10001"))), "target": "y"}
    assert '"02134"' in api.refused(422, "PUT", "/models/m", body)["detail"]
    assert api.fit(**body, categorical=["zip"])["columns"][1]["levels"] == ["02134", "10001"]


def test_what_features_names_and_plain_lists_and_the_only_feature_are_kept(api):
    frame = BASE.assign(id=np.arange(N))
    assert fit(api, frame, features=["x", "id"])["features"] == ["x", "id"]
    assert fit(api, frame.drop(columns="x"))["features"] == ["id"]
    assert api.fit(frame[["id", "x"]].to_numpy(), frame.y.tolist())["features"] == ["x1", "x2"]
    assert '"day" is dates' in refusal(api, BASE.assign(x=None, day="2027-01-02"))


def test_row_numbers_do_not_flatter_a_comparison(api):
    content = "X,a,y\n1,1.5,u\n2,2.5,u\n4,3,u\n5,2,u\n6,2.2,v\n7,1.4,v\n8,3.1,v\n9,2.6,v\n"
    assert fit(api, content)["features"] == ["a"]
    compared = api.ok("POST", "/compare", **upload(content, target="y"))
    assert '"X"' in notes(compared)["left_out_columns"]
    assert max(item["accuracy"] for item in compared["items"]) < 0.7
    named = BASE.set_index(pd.Index(SHUFFLED / 3, name="when"))
    assert '"when"' in notes(fit(api, named, "parquet"))["left_out_columns"]


@pytest.mark.parametrize("marker", ["-9999", "-3.4028235e38"])
def test_a_no_data_marker_is_refused_until_it_is_declared(api, reader, marker):
    crops = "red,y\n0.5,crop\n0.46,crop\n0.53,crop\n0.2,soil\n0.23,soil\n0.18,soil\n"
    content = f"{crops}{marker},crop\n"
    assert all(
        part in refusal(api, content) for part in ("line 8", f"list {marker} in", "na_values")
    )
    assert fit(api, content, na_values="")["columns"][0]["gaps"] == 0
    assert fit(api, content, variant="qda")["columns"][0]["gaps"] == 0
    assert fit(api, content, na_values=marker)["columns"][0]["gaps"] == 1
    reply = api.post("predict", [[0.5], [0.2], [float(np.float32(marker))]])
    assert (reply["labels"][:2], reply["n_missing"]) == (["crop", "soil"], [0, 0, 1])


def test_one_marker_does_not_hide_another(api):
    assert "-9999" in refusal(api, BASE.assign(x=[-9999, -999, *BASE.x[2:]]))


def test_a_large_value_among_large_values_is_no_marker(api):
    assert fit(api, BASE.assign(price=[*np.arange(N - 1)[::-1] * 100, 9999]))["features"] == [
        "x",
        "price",
    ]


def test_words_in_na_values_are_gaps_in_every_feature_but_not_in_labels(api, reader):
    frame = BASE.assign(
        age=cycled(30, "Unknown", 41.5, 27),
        job=cycled("cook", "unknown", "vet"),
        y=cycled("unknown", "known"),
    )
    for summary in (
        fit(api, frame, na_values="unknown"),
        api.fit(records(frame), target="y", na_values=["unknown"]),
    ):
        assert [c["gaps"] for c in summary["columns"]] == [0, 10, 13]
        assert summary["classes"] == ["known", "unknown"]
    assert api.post("predict", [{"x": 0, "age": "unknown", "job": "UNKNOWN"}])["n_missing"] == [2]


def test_na_is_a_gap_in_a_file_unless_the_model_has_that_level(api, reader):
    frame = BASE.assign(continent=cycled("NA", "EU", "AS"))
    assert fit(api, frame)["columns"][1]["gaps"] == 14
    assert "notes" not in api.post("predict", [[0, "NA"]])
    assert api.fit(records(frame), target="y")["columns"][1]["levels"] == ["AS", "EU", "NA"]
    found = api.ok("POST", "/models/m/posterior", **upload(frame.to_csv(index=False)))
    assert_allclose(found["probabilities"], api.posterior(records(frame)), atol=1e-12)


@pytest.mark.parametrize("kind", NAMED_FORMATS)
def test_columns_that_start_empty_and_levels_that_come_late(api, kind, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 4200)
    monkeypatch.setattr("gda_service.tables.json.lines._BLOCK_CHARACTERS", 4000)
    monkeypatch.setattr("gda_service.tables.binary.workbook._CELLS_AT_ONCE", 600)
    monkeypatch.setattr("gda_service.tables.binary.arrow.CELLS_AT_ONCE", 1200)
    frame = customers(600).sort_values("region", ignore_index=True)
    frame.loc[:250, ["plan", "age"]] = None
    assert fit(api, frame, kind, variant="lda")["features"] == ["age", "region", "spend", "plan"]
    found = api.ok("POST", "/models/m/posterior", **upload(written(frame, kind), kind))
    assert_allclose(found["probabilities"], dummy_posterior(frame, frame, "lda"), atol=1e-10)


@pytest.mark.parametrize("kind", ["parquet", "arrow", "ndjson"])
def test_vectors_in_files(api, kind):
    vectors = [None if j == 3 else [x, x * x, j % 3] for j, x in enumerate(BASE.x)]
    frame = pd.DataFrame({"emb": vectors, "y": BASE.y})
    assert fit(api, frame, kind, variant="lda")["columns"][0]["size"] == 3
    api.fit([{"emb": each} for each in vectors], BASE.y.tolist(), "json", variant="lda")
    found = api.ok("POST", "/models/m/posterior", **upload(written(frame, kind), kind))
    assert_allclose(
        found["probabilities"], api.posterior([[each] for each in vectors], "json"), atol=1e-12
    )
    ragged = written(frame.assign(emb=[*vectors[:-1], [1.0]]), kind)
    assert (
        "a list of 3"
        in api.refused(422, "PUT", "/models/m", **upload(ragged, kind, target="y"))["detail"]
    )


def test_a_declared_category_of_digits_is_one_and_a_record_is_refused(api):
    frame = BASE.assign(zip=pd.Categorical(cycled("10", "20"), ["10", "20", "30"]))
    assert fit(api, frame, "parquet")["columns"][1]["levels"] == ["10", "20"]
    nested = written(
        BASE.assign(
            z=pd.Series([{"a": 1}] * N, dtype=pd.ArrowDtype(pa.struct([("a", pa.int8())])))
        ),
        "arrow",
    )
    assert (
        '"z"'
        in api.refused(422, "PUT", "/models/m", **upload(nested, "arrow", target="y"))["detail"]
    )


WORDS = (
    "sky,wind,y\n" + "clear,weak,go\nlight rain,strong,stay\nclear,,go\ngrey; low,weak,stay\n" * 3
)


@pytest.mark.parametrize(
    "content",
    [
        WORDS,
        WORDS.replace(",", "\t"),
        WORDS.replace(",", "|"),
        WORDS.replace("grey; low", '"grey; low"').replace(",", ";"),
        "Weather\n\n" + WORDS.replace("go\n", "go\n , , \n"),
        WORDS.replace(",", " , "),
    ],
)
def test_a_table_of_text_alone(api, reader, content):
    summary = fit(api, content)
    assert [c["levels"] for c in summary["columns"]] == [
        ["clear", "grey; low", "light rain"],
        ["strong", "weak"],
    ]
    assert (summary["counts"], summary["columns"][1]["gaps"]) == ([6, 6], 3)
    assert "repeats the header" in refusal(api, WORDS + WORDS)
    assert "header_row=0" in refusal(api, WORDS.partition("\n")[2], target="go")


def test_one_column_of_words_with_spaces(api):
    fit(api, WORDS, ignore="wind")
    assert (
        api.ok("POST", "/models/m/predict", **upload("sky\nlight rain\nlight rain\n"))["labels"]
        == ["stay"] * 2
    )


def test_the_text_that_polars_writes_and_the_times_that_pandas_does(api):
    frame, file = BASE.assign(a=cycled("p", "q", None), b=cycled("r", "s")), io.BytesIO()
    pl.DataFrame(records(frame)).with_columns(pl.col("b").cast(pl.Categorical)).write_ipc_stream(
        file
    )
    assert fit(api, file.getvalue(), "arrow")["columns"] == fit(api, frame)["columns"]
    timed = BASE.assign(
        a=pd.period_range("2027-01", periods=N, freq="M"), b=pd.to_timedelta(SHUFFLED, "s")
    )
    assert [c["reason"] for c in fit(api, timed, "parquet")["columns"][1:]] == [
        "dates or times"
    ] * 2


def test_one_level_is_not_split_by_its_spelling(api):
    frame = BASE.assign(
        city=cycled("São Paulo", "São\N{NO-BREAK SPACE}Paulo", "Rio"), dose=cycled("1.50", "0.10")
    )
    assert [len(c["levels"]) for c in fit(api, frame, categorical="dose")["columns"][1:]] == [2, 2]
    assert "notes" not in api.post(
        "predict", [[0, "são  paulo", dose] for dose in (1.5, "1,5", float(np.float32(0.1)))]
    )
    assert "#REF!" in refusal(api, BASE.assign(city=cycled("Rio", "Lima", "#REF!")))


def test_a_line_of_gaps_is_scored_by_a_model_that_learned_them_all(api, reader):
    fit(api, "c,x,y\na,1,u\n,2,u\na,,u\nb,9,v\nb,7,v\n,8,v\n")
    assert api.ok("POST", "/models/m/predict", **upload("c,x\na,1\n,\n\nb,9\n"))["n_missing"] == [
        0,
        2,
        0,
    ]


def test_an_update_says_what_it_cannot_take_up(api):
    fit(api, frame := BASE.assign(later=None, job=cycled("cook", "unknown")))
    assert (
        '"later"'
        in notes(api.update(records(frame.assign(later=1)), target="y"))["left_out_columns"]
    )
    body = {"rows": records(frame), "target": "y", "na_values": ["Unknown"]}
    assert '"job"' in api.refused(422, "POST", "/models/m/update", body)["detail"]
