"""Rows as people save them give the clean result, or a message that names the real cause."""

import gzip
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost

import xgb2sql

REGIONS, PLANS = ["EU", "NA", " Süd"], ["basic", "pro, yearly", 'the "max"']


@cache
def trained():
    """A model, and rows with its predictions. NA is a region, and is not a plan."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "plan": pd.Categorical.from_codes(random.integers(-1, 3, 60), PLANS),
            "income": np.where(random.random(60) < 0.3, np.nan, random.integers(10, 99, 60) / 4),
            "region": pd.Categorical.from_codes(random.integers(0, 3, 60), REGIONS),
        }
    )
    target = rows.plan.cat.codes**2 + rows.income.fillna(30) / 5 + rows.region.cat.codes
    data = xgboost.DMatrix(rows, target > target.median(), enable_categorical=True)
    booster = xgboost.train({"objective": "binary:logistic", "min_child_weight": 0}, data, 4)
    return booster, rows.assign(p=booster.predict(data))


OPTIONS = {"categories": {"plan": PLANS, "region": REGIONS}}


def csv(**how):
    return trained()[1].to_csv(index=False, **how)


def inserted(line, text=None):
    lines = (text or csv()).splitlines(keepends=True)
    return "".join([*lines[:6], line, *lines[6:]])


def assert_clean(data):
    report = xgb2sql.verify(trained()[0], data=data, expected="p", **OPTIONS)
    assert (report.ok, report.rows, report.unseen_labels) == (True, 60, {}), report


FORMS = {
    **{name: lambda name=name: csv(na_rep=name) for name in ("NA", "NULL", "n/a", r"\N", "#N/A")},
    "space after the separator": lambda: csv(sep=";", na_rep="NA").replace(";", "; "),
    "mixed line ends": lambda: re.sub(r"(?<=[13579])\n", "\r\n", csv()),
    "carriage returns": lambda: csv(lineterminator="\r"),
    "lines of spaces": lambda: inserted("   \n") + " \t\n",
    "rows of separators": lambda: inserted(",,,\n") + ",,,\n",
    "empty lines": lambda: "\n" + inserted("\n\n") + "\n",
    "title": lambda: "Customers\n\n" + csv(sep=";"),
    "wide title": lambda: "Customers,,,\n,,,\n" + csv(),
    "R's write.csv2 with points": lambda: csv(sep=";", quoting=2),
    "tabs, and commas in every row": lambda: (
        trained()[1].assign(x="a, b, c, d, e, f").to_csv(sep="\t")
    ),
    "a comma in a heading": lambda: trained()[1].assign(**{"last, first": "a, b"}).to_csv(),
    "quoted line break": lambda: trained()[1].assign(remark="a,\nb").to_csv(),
    "a comma after each data row": lambda: ending_in(","),
    "a comma after each data row, on Windows": lambda: ending_in(",").replace("\n", "\r\n"),
    "a semicolon after each data row": lambda: ending_in(";", sep=";"),
    "a comma after the header too": lambda: csv().replace("\n", ",\n"),
    "single quotes where needed": lambda: csv(quotechar="'"),
    "single quotes around all": lambda: "Customers\n" + csv(quotechar="'", quoting=1, sep=";"),
    "single quotes around texts": lambda: (
        trained()[1].assign(x="it's").to_csv(quotechar="'", quoting=2)
    ),
    "apostrophes in a remark": lambda: (
        trained()[1].assign(x=["'tis", "'so'", "dogs'"] * 20).to_csv(sep=";", quoting=3)
    ),
    "Income before income": lambda: with_decoy().to_csv(),
}


def ending_in(end, **how):
    header, rows = csv(**how).split("\n", 1)
    return header + "\n" + rows.replace("\n", end + "\n")


def with_decoy():
    rows = trained()[1]
    return pd.concat([rows.income[::-1].reset_index(drop=True).rename("Income"), rows], axis=1)


@pytest.mark.parametrize("form", FORMS)
def test_the_clean_result(tmp_path, form):
    (tmp_path / "rows.csv").write_bytes(FORMS[form]().encode())
    assert_clean(tmp_path / "rows.csv")


def test_the_exact_name_wins_in_every_kind_of_table(tmp_path):
    rows = with_decoy()
    rows.insert(0, "nested", [{"income": 1, "deeper": {"x": [2]}}] * 60)
    rows.to_parquet(tmp_path / "rows.parquet")
    table = pa.Table.from_pandas(rows)
    for data in tmp_path / "rows.parquet", rows, table, pl.from_arrow(table):
        assert_clean(data)


def test_a_folder_of_parts_and_a_compressed_file(tmp_path):
    rows = trained()[1]
    (tmp_path / "out/_temporary").mkdir(parents=True)
    rows[:25].to_parquet(tmp_path / "out/part-0.snappy.parquet", index=False)
    rows[25:].to_parquet(tmp_path / "out/part-1.snappy.parquet", index=False)
    rows.to_parquet(tmp_path / "out/_temporary/part-2.parquet", index=False)
    for name in "_SUCCESS", ".part-0.snappy.parquet.crc":
        (tmp_path / "out" / name).touch()
    assert_clean(tmp_path / "out")
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(csv().encode()))
    assert_clean(tmp_path / "rows.csv.gz")


def test_columns_in_an_expression_keep_their_types_and_the_texts_that_it_names(tmp_path):
    rows = trained()[1].copy()
    rows["day"] = pd.to_datetime("2024-01-01") + pd.to_timedelta(rows.pop("income") * 4, "D")
    rows["code"] = rows.pop("plan").cat.rename_categories(["a", "NULL", "c"])
    rows.to_csv(tmp_path / "r.csv", na_rep="NA")
    columns = {
        "income": "(day - DATE '2024-01-01') / 4",
        "plan": "CASE code WHEN 'a' THEN '{}' WHEN 'NULL' THEN '{}' WHEN 'c' THEN '{}' END".format(
            *PLANS
        ),
    }
    assert xgb2sql.verify(
        trained()[0], data=tmp_path / "r.csv", expected="p", columns=columns, **OPTIONS
    )


def test_a_row_in_which_every_feature_is_missing_counts(tmp_path):
    (tmp_path / "r.csv").write_text("plan,income,region\nbasic,1,EU\n,,\n  \n")
    assert xgb2sql.verify(trained()[0], data=tmp_path / "r.csv", **OPTIONS).rows == 2


def test_single_quotes_stay_if_the_model_has_them_in_its_labels(tmp_path):
    (tmp_path / "r.csv").write_text("plan,income,region\n'a',1,EU\n'b',2,EU\n")
    categories = {"plan": ["'a'", "'b'", "'c'"], "region": REGIONS}
    report = xgb2sql.verify(trained()[0], data=tmp_path / "r.csv", categories=categories)
    assert (report.ok, report.unseen_labels) == (True, {})


def test_na_is_no_outcome(tmp_path):
    rows = trained()[1].assign(y=["1", "0", "NA"] * 20)
    rows.to_csv(tmp_path / "r.csv")
    result = xgb2sql.calibrate(trained()[0], data=tmp_path / "r.csv", label="y", **OPTIONS)
    assert (result.rows, result.rows_without_label) == (40, 20)


FAULTS = {
    "UTF-16": (lambda: csv().encode("utf-16"), "is UTF-16 text"),
    "UTF-16 without a mark": (lambda: csv().encode("utf-16-le"), "is UTF-16 text"),
    "Windows-1252": (
        lambda: inserted("é,1,EU,0\n", csv().replace("ü", "u")).encode("cp1252"),
        "not UTF-8 text (see line 7)",
    ),
    "decimal commas": (lambda: csv(sep=";", decimal=","), "without a decimal comma"),
    "bare decimal commas": (lambda: csv().replace(".", ","), "without a decimal comma"),
    "xlsx": (lambda: b"PK\x03\x04\x14\0\x06\0\x08\0\0\0!\0b\xee\x9dh", "Excel workbook"),
    "Parquet": (lambda: trained()[1].to_parquet(), "is a Parquet file"),
    "only line breaks": (lambda: "\n\n", "is empty"),
    "JSON": (lambda: trained()[1].to_json(orient="records"), "is not CSV"),
    "footer": (lambda: csv() + "\n(60 rows)\n", "not on line 63: '(60 rows)'"),
    "short row": (lambda: inserted("basic,1,EU\n"), "4 columns, but not on line 7"),
    "long row": (lambda: inserted("pro, yearly,1,EU,\n"), "line 7: 'pro, yearly,1,EU,' has 5"),
    "long row among rows that end in a comma": (
        lambda: inserted("pro, yearly,1,EU,,\n", ending_in(",")),
        "line 7",
    ),
    "total below rows that end in a comma": (lambda: ending_in(",") + "all,9,,1\n", "line 62"),
    "late long row": (lambda: csv() + "basic,1,EU,0\n" * 30_000 + "a,1,b,1,2\n", "line 30,062"),
    "open quote": (
        lambda: inserted('basic,1,EU,"0\n', csv().replace('"', "").replace("o, ", "")),
        "line 7",
    ),
    "open quote, first": (
        lambda: inserted('"basic,1,EU,0\n', csv().replace('"', "").replace("o, ", "")),
        "line 7",
    ),
    "word": (lambda: inserted("basic,high,EU,0\n"), "'high' on line 7, where 'income' needs"),
    "second header": (lambda: csv() + csv(), "on line 62"),
    "same name twice": (lambda: with_decoy().to_csv().replace("Income", "income"), "2 columns"),
    "two near names": (lambda: with_decoy().to_csv().replace("income", "INCOME"), "2 columns"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_real_cause(tmp_path, fault):
    make, message = FAULTS[fault]
    content = make()
    Path(tmp_path, "rows.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    with pytest.raises(xgb2sql.Xgb2SqlError, match=re.escape(message)):
        assert_clean(tmp_path / "rows.csv")
