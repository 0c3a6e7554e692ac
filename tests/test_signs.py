"""What verify makes of a bare model whose rows were prepared by hand before training."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import xgb2sql

RANDOM, COUNT = np.random.default_rng(0), 1500
RAW = pd.DataFrame(
    {
        "age": RANDOM.uniform(18, 80, COUNT).round(),
        "income": RANDOM.lognormal(10.5, 0.6, COUNT).round(),
        "rate": RANDOM.uniform(0.02, 0.25, COUNT),
    }
)
TARGET = RAW.rank(pct=True) @ [1, -2, 1] + RANDOM.normal(0, 0.3, COUNT) > 0
WITH_GAPS = RAW.assign(income=RAW.income.mask(RANDOM.random(COUNT) < 0.1))


def fitted(rows):
    return XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1).fit(rows, TARGET)


def test_the_report_on_a_bare_model_says_what_it_cannot_know():
    model = fitted(RAW)
    report = xgb2sql.verify(model, data=RAW)
    assert report.ok and not report.notes
    (gap,) = report.not_covered
    assert "prepare=" in gap and "pipeline" in gap and "`expected`" in gap
    assert not xgb2sql.verify(model).not_covered
    assert not xgb2sql.verify(model, data=RAW, expected=model.predict_proba(RAW)).not_covered
    whole = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=3)).fit(RAW, TARGET)
    assert not xgb2sql.verify(whole, data=RAW).not_covered


@pytest.mark.parametrize(
    "prepared",
    [(RAW - RAW.mean()) / RAW.std(), RAW / RAW.max(), RAW.assign(income=np.log1p(RAW.income))],
    ids=["standardized", "up to 1", "one logarithm"],
)
def test_raw_rows_fail_for_a_model_of_scaled_ones(prepared):
    model = fitted(prepared)
    for rows in RAW, RAW[:20]:
        report = xgb2sql.verify(model, data=rows)
        assert not report.ok and not report.rows_differing
        assert "another scale than in training: 'income' runs from" in report.problems[0]
    assert xgb2sql.verify(model, data=prepared).ok
    assert xgb2sql.verify(model, data=RAW, expected=model.predict_proba(RAW)).ok


def test_the_same_step_in_sql_mends_it():
    model = fitted(RAW.assign(income=np.log1p(RAW.income)))
    report = xgb2sql.verify(model, data=RAW, columns={"income": "LN(1 + income)"})
    assert report.ok and not report.notes


def test_what_a_segment_can_show_too_is_only_a_note():
    model = fitted(RAW)
    for rows in RAW.nlargest(50, "income"), RAW.assign(rate=RAW.rate * 100):
        report = xgb2sql.verify(model, data=rows)
        assert report.ok and "may be on another scale" in report.notes[0]
    for start in range(0, 50, 10):
        assert not xgb2sql.verify(model, data=RAW[start : start + 10]).notes


def test_a_code_for_missing_and_tiny_shares_are_no_other_scale():
    coded = RAW.rank(pct=True).mask(RANDOM.random(RAW.shape) < 0.6, -99_999)
    for rows in coded, RAW.rank(pct=True) ** 40:
        report = xgb2sql.verify(fitted(rows), data=rows)
        assert report.ok and not report.notes


def test_a_column_whose_gaps_training_filled_is_named():
    model, gaps = fitted(WITH_GAPS.fillna(WITH_GAPS.median())), WITH_GAPS.income.isna().sum()
    report = xgb2sql.verify(model, data=WITH_GAPS)
    assert report.ok and f"NULLs in 'income' ({gaps} rows)" in str(report)
    with pytest.warns(xgb2sql.Note, match="NULLs in 'income'"):
        xgb2sql.to_sql(model, data=WITH_GAPS, verify=True)
    assert not xgb2sql.verify(fitted(WITH_GAPS), data=WITH_GAPS).notes


def test_messages_point_to_the_whole_pipeline_and_not_to_its_trees(refused):
    whole = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=3)).fit(RAW, TARGET)
    Path("model.pkl").write_bytes(pickle.dumps(whole))
    assert 'xgb2sql.compile(model, data=rows).save("model.json")' in refused("model.pkl")
    whole[-1].save_model("inner.json")
    RAW.to_csv("rows.csv", index=False)
    message = refused("verify", "inner.json", "--data", "rows.csv")
    assert message.index("prepare=") < message.index("--feature-names")


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "array"])
def test_half_precision_gets_a_note(kind):
    rows = RAW.astype({"rate": "float16"})
    model = fitted(rows)
    if kind == "polars" and not hasattr(pl, "Float16"):
        pytest.skip("this needs a polars with Float16")
    given = {
        "pandas": lambda: rows,
        "polars": lambda: pl.from_pandas(rows),
        "arrow": lambda: pa.table(rows),
        "array": lambda: (rows / [1, 100, 1]).to_numpy("float16"),
    }[kind]()
    with pytest.warns(xgb2sql.Note, match="'rate' as float16"):
        predictor = xgb2sql.compile(model, data=given)
    if kind in ("pandas", "array"):  # DuckDB does not read Arrow's float16
        with pytest.warns(xgb2sql.Note, match="'rate' as float16"):
            assert predictor.verify(data=given).rows_differing == 0
