"""Calibration for each value of a column, as JSON, and as a gate."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import xgb2sql
from tests import zoo
from tests.test_calibration import CLASS_RATES, RATES, labelled, table_by_numpy
from tests.test_connections import StandIn

MONTHS = np.resize(np.array([10, 2, 1, None]), 600)


def test_each_segment_has_scikit_learns_figures():
    case, y = labelled("binary")
    rows, p = case.rows.assign(y=y, month=pd.array(MONTHS, "Int64")), case.predict()[:, 0]
    found = xgb2sql.calibrate(case.booster, data=rows, label="y", by="month", bins=3)
    assert [segment.value for segment in found.segments] == ["1", "2", "10", None]
    assert (found.rows, found.auc) == (600, pytest.approx(roc_auc_score(y, p)))
    for segment, month in zip(found.segments, [1, 2, 10, None], strict=True):
        own, figures = month == MONTHS, segment.curves[0].metrics
        wanted = roc_auc_score(y[own], p[own]), log_loss(y[own], p[own]), 150
        assert (figures.auc, figures.log_loss, segment.rows) == pytest.approx(wanted, abs=1e-6)
    table = found.to_frame().query("segment == '2'").drop(columns="segment")
    zoo.assert_close(table.to_dict("list"), table_by_numpy(p[MONTHS == 2], y[MONTHS == 2], 3))
    assert "month (empty)\n  bin  count" in str(found)


def test_segments_of_a_rebalanced_model_with_several_classes():
    case, y = labelled("multiclass")
    predictor = xgb2sql.compile(case.booster, **CLASS_RATES)
    found = predictor.calibrate(case.rows, label=y, by="flag", top=20)
    alone = predictor.calibrate(case.rows[case.rows.flag], label=y[case.rows.flag], top=20)
    for ours, theirs in zip(found.segments[1].curves, alone.curves, strict=True):
        assert vars(ours.metrics_unadjusted) == pytest.approx(vars(theirs.metrics_unadjusted))
        assert vars(ours.top) == pytest.approx(vars(theirs.top))


def test_months_of_pandas_as_a_column_or_as_values():
    case, y = labelled("binary", count=60)
    months = pd.Series(pd.date_range("2024-01-01", periods=60)).dt.to_period("M")
    for by in "month", months:
        found = xgb2sql.calibrate(case.booster, data=case.rows.assign(month=months), label=y, by=by)
        assert {x.value: x.rows for x in found.segments} == {"2024-01": 31, "2024-02": 29}


def test_in_the_warehouse(engine):
    case, y = labelled("binary", count=200)
    p, regions = case.predict()[:, 0], np.resize(["north", "south"], 200)
    table = case.table.append_column("y", pa.array(y)).append_column("region", pa.array(regions))
    engine.load("features", table)
    options = {"label": "y", "by": "region", "bins": 3, "dialect": engine.dialect}
    found = engine.run(xgb2sql.calibration_sql(case.booster, **options))
    each = [table_by_numpy(p[regions == x], y[regions == x], 3) for x in ("north", "south")]
    assert found.pop("segment") == ["north"] * 3 + ["south"] * 3
    zoo.assert_close(found, pd.concat(map(pd.DataFrame, each)).to_dict("list"))

    predictor = xgb2sql.compile(case.booster[:2], **RATES)
    here = predictor.calibrate(case.rows.assign(y=y, region=regions), **options)
    there = predictor.calibrate(connection=StandIn(engine), table="features", **options)
    assert str(there) == str(here)


def test_the_command_is_a_gate_and_prints_json(cli, refused, saved):
    case, y = labelled("binary", count=1_200)
    case.rows.assign(y=y, one=1, code=["007", "2024.10"] * 600).to_csv("r.csv", index_label="id")
    command = "calibration", saved(), "--data", "r.csv", "--label", "y"
    auc = roc_auc_score(y, case.predict()[:, 0])
    assert cli(*command, "--min-auc", auc - 0.001).exit_code == 0
    assert cli(*command, "--min-auc", 0.5, "--label", "one").exit_code == 1
    for _ in range(2):  # the second run replaces the CSV
        failed = cli(*command, "--min-auc", auc + 0.001, "--json", "--by", "code", "--csv", "t.txt")
    found = json.loads(failed.stdout)
    assert (failed.exit_code, found["ok"], found["auc"]) == (1, False, pytest.approx(auc))
    assert [segment["value"] for segment in found["segments"]] == ["007", "2024.10"]
    assert Path("t.txt").read_text().startswith("segment,bin,count,")

    assert "from 0 to 1" in refused(*command, "--min-auc", 75)
    assert "Did you mean 'code'?" in refused(*command, "--by", "cod")
    assert "1,200 different values" in refused(*command, "--by", "id")
