"""Points and bands, against the scorecard formula applied to the model's own probabilities."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xgboost
import yaml
from sklearn.calibration import CalibratedClassifierCV

import xgb2sql
from tests import zoo
from tests.conftest import on, slow
from tests.dbt_project import Project
from tests.test_statements import limit_for_parts, run_all, scores
from xgb2sql.ir.decisions import Points
from xgb2sql.sql.query.links import LinkWriter

POINTS = 600, 50, 20
BANDS = {"A": 510, "B": 480, "C": None}
ODD_BANDS = {"it's {{ a }} $$": 510, '東京, "b": 5% */ --\\': 480, "no: {# c": None}
BOTH = {"points": POINTS, "bands": BANDS}
FLAGS = "--points", "600,50,20", "--bands", "A:510,B:480,C"

pytestmark = pytest.mark.filterwarnings("ignore::xgb2sql.Note")


def points_of(probabilities, base=600, odds=50, to_double=20):
    p = np.asarray(probabilities, float).ravel()
    return base + to_double * np.log2(np.maximum(1 - p, 1e-15) / np.maximum(p, 1e-15) / odds)


def bands_of(scores, bands):
    return [
        next((name for name, low in bands.items() if low is None or x >= low), None) for x in scores
    ]


def assert_decided(result, probabilities, bands, points=POINTS):
    expected = points_of(probabilities, *points)
    np.testing.assert_allclose(result["points"], expected, rtol=0, atol=1e-3)
    assert list(result["band"]) == bands_of(expected, bands)
    assert len(set(result["band"])) == 3


def mismatches(engine, model, **options):
    queries = xgb2sql.verification_sql(model, dialect=engine.dialect, **options)
    return sum(engine.run(query)["mismatches"][0] for query in queries)


@cache
def calibrated():
    """Isotonic regression gives probabilities of exactly 0 and 1."""
    rows = zoo.frame(400, seed=1)[["price", "ratio"]]
    model = xgboost.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1)
    model = CalibratedClassifierCV(model, method="isotonic", cv=2, ensemble=False)
    return model.fit(rows, np.log(rows.price) + rows.ratio.fillna(1) > 3), rows


def test_on_every_engine(engine):
    case = zoo.case("binary")
    options = {"points": POINTS, "bands": ODD_BANDS}
    result = case.score(engine, **options)
    assert list(result) == ["probability", "predicted_class", "points", "band", "margin"]
    assert_decided(result, case.predict(), ODD_BANDS)
    assert mismatches(engine, case.booster, **options) == 0


def test_a_calibrated_probability_of_0_or_1_has_finite_points(engine):
    model, rows = calibrated()
    probabilities = model.predict_proba(rows)[:, 1]
    assert {0, 1} <= set(probabilities)
    engine.load("features", zoo.Case(None, rows).table)
    sql = xgb2sql.to_sql(model, data=rows, dialect=engine.dialect, keep="id", **BOTH)
    assert_decided(zoo.by_id(engine.run(sql)), probabilities, BANDS)


@on("duck", "sqlite", "postgres", "mysql")
def test_a_table_in_parts_is_refreshed_with_other_bands(engine):
    case = zoo.case("long_binary")
    engine.load("features", case.table)
    options = {"statement": "table", "refresh": True, "points": POINTS}
    limit = limit_for_parts(case, engine) * 2 // 3
    for bands in {"A": 550, "B": 450}, {"Approved": 520, "Referred": 470, "Declined": None}:
        run_all(engine, case, max_bytes=limit, bands=bands, **options)
        assert list(scores(engine)["band"]) == bands_of(scores(engine)["points"], bands)
    np.testing.assert_allclose(scores(engine)["points"], points_of(case.predict()), atol=0.1)


@on("postgres")
def test_a_function_a_view_and_a_connection(engine):
    case = zoo.case("binary")
    engine.load("features", case.table)
    run_all(engine, case, statement="view", **BOTH)
    assert_decided(scores(engine), case.predict(), BANDS)
    engine.run(
        xgb2sql.to_sql(case.booster, dialect="postgres", statement="function", name="f", **BOTH)
    )
    call = "SELECT id, f.* FROM features, f(price, ratio, stamp, flag) AS f"
    assert_decided(zoo.by_id(engine.run(call)), case.predict(), BANDS)
    assert xgb2sql.verify(case.booster, connection=engine.address, table="features", **BOTH).ok


def test_points_come_after_rebalancing(duck):
    case = zoo.case("binary")
    p, bands = case.predict(), {"A": 580, "B": 550, "C": None}
    result = case.score(duck, points=POINTS, bands=bands, negative_fraction=0.2, margin=False)
    assert_decided(result, 0.2 * p / (0.2 * p + 1 - p), bands)


def test_points_can_rise_with_class_1(duck):
    case, points = zoo.case("binary"), (600, 1 / 50, -20)
    result = case.score(duck, points=points, bands=BANDS)
    assert_decided(result, 1 - case.predict(), BANDS)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {"bands": {"high": 0.7, "some": 0.4}}),
        ("regression", {"bands": {"up": 0.5, "flat": -0.5, "down": None}}),
        ("poisson", {"bands": {"many": 1.5, "some": 1, "few": None}}),
        ("regression", {"bands": {"many": 1.5, "some": 1, "few": None}, "transform": "exp"}),
    ],
)
def test_without_points_the_bands_are_of_the_score(duck, kind, options):
    case = zoo.case(kind)
    score = np.exp(case.predict()) if "transform" in options else case.predict()
    result = case.score(duck, **options)
    assert list(result["band"]) == bands_of(score.ravel(), options["bands"])
    assert len(set(result["band"])) == 3
    assert xgb2sql.verify(case.booster, **options).ok
    assert mismatches(duck, case.booster, **options) == 0


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {"train_rate": 0.5, "true_rate": 1e-18, "dialect": "bigquery"}),
        ("binary", {"offset": "CASE WHEN flag THEN 50 * ratio END", "dialect": "sqlite"}),
        ("binary", {"reasons": 2, "explain_where": "band = 'C' AND points < 470"}),
        ("long_binary", {"max_bytes": 12_000, "dialect": "snowflake"}),
        ("logitraw", {}),
        ("logitraw", {"threshold": 0.3}),
        ("fraction", {}),
    ],
)
def test_verify_passes(kind, options):
    report = xgb2sql.verify(zoo.case(kind).booster, **BOTH, **options)
    assert report.ok, report


def test_verify_passes_on_a_calibrator_and_on_given_predictions(duck, tmp_path):
    model, rows = calibrated()
    xgb2sql.compile(model, data=rows, verify=True, **BOTH).save(tmp_path / "p.json")
    assert xgb2sql.verify(tmp_path / "p.json").ok
    assert mismatches(duck, tmp_path / "p.json") == 0
    case = zoo.case("long_binary")
    assert xgb2sql.verify(case.booster, data=case.rows, expected=case.predict(), **BOTH).ok


def test_a_row_at_a_bound_is_a_tie(duck):
    case = zoo.case("binary")
    ours, theirs = np.array(case.score(duck)["probability"]), case.predict().ravel()
    row = np.argmax(theirs - ours)
    bands = {"above": theirs[row], "below": None}
    assert case.score(duck, bands=bands)["band"][row] == "below"
    report = xgb2sql.verify(case.booster, data=case.rows, bands=bands)
    assert report.ok
    assert report.ties
    assert mismatches(duck, case.booster, bands=bands) == 0


@pytest.mark.parametrize(
    ("column", "owner", "name", "fault"),
    [
        ("points", Points, "factor", property(lambda points: points.to_double / 0.6931)),
        ("band", LinkWriter, "_band", lambda _, x: f"CASE WHEN {x} >= 510 THEN 'A' ELSE 'B' END"),
    ],
)
def test_a_fault_fails_both_checks(duck, monkeypatch, column, owner, name, fault):
    booster, options = zoo.case("binary").booster, {"points": POINTS, "bands": {"A": 510, "B": 480}}
    monkeypatch.setattr(owner, name, fault)
    assert xgb2sql.verify(booster, **options).worst[0].column == column
    assert mismatches(duck, booster, **options) > 0


def test_they_are_saved_and_can_be_overridden(cli, saved):
    predictor = xgb2sql.compile(saved(), points=np.array(POINTS), bands=ODD_BANDS)
    predictor.save("p.json")
    document = json.loads(Path("p.json").read_text())
    assert document["xgb2sql_predictor"] == 2
    Path("p.json").write_text(json.dumps(document, sort_keys=True))
    assert cli("p.json").stdout == predictor.sql()
    assert cli("p.json", *FLAGS[2:]).stdout == xgb2sql.to_sql(saved(), **BOTH)
    assert "predicted_class, points, band" in cli("inspect", "p.json").stdout


def test_each_changes_the_fingerprint(saved):
    choices = [{}, BOTH, {"points": POINTS}, {"points": (600, 50, 40)}]
    choices += [BOTH | {"bands": text} for text in ("A:510,B:480,D", "A:510,B:481,C")]
    assert len({xgb2sql.compile(saved(), **each).fingerprint for each in choices}) == len(choices)


def test_the_header_says_which_class_is_meant(cli, saved):
    sql = cli(saved(), "--class-labels", "bad,good", *FLAGS).stdout
    assert "-- probability is that of class good.\n" in sql
    assert "-- points are 600 at odds of 50 to 1 against class good, and 20 more" in sql


@pytest.mark.parametrize(
    ("kind", "flags", "words"),
    [
        ("binary", ["--points", "600,50"], "three numbers"),
        ("binary", ["--points", "600,0,20"], "above 0"),
        ("binary", ["--points", "600,50,0"], "not 0"),
        ("binary", ["--points", "nan,50,20"], "three numbers"),
        ("regression", FLAGS, "rescales a probability"),
        ("multiclass", FLAGS, "3 classes"),
        ("targets", FLAGS[2:], "2 outputs"),
        ("hinge", FLAGS[2:], "only a class"),
        ("binary", FLAGS[2:], "add --points"),
        ("binary", ["--bands", "A:0.2,B:0.5,C"], "no row could be in 'B'"),
        ("binary", ["--bands", "A:0.5,B:0.5"], "no row could be in 'B'"),
        ("binary", ["--bands", "A:0.5,a:0.2"], "'a' twice"),
        ("binary", ["--bands", "A,B:0.2"], "only the last"),
        ("binary", ["--bands", "A=0.5,B"], "has no bound"),
        ("binary", ["--bands", ""], "has no bound"),
        ("binary", ["--bands", "A:half,B"], "'half'"),
        ("binary", ["--bands", "A:nan,B"], "finite"),
        ("binary", ["--bands", "A:0.5,"], "Give each a name"),
        ("binary", ["--bands", "A" * 256 + ":0.5"], "Shorten it"),
        ("regression", ["--bands", ",".join(f"b{i}:{-i}" for i in range(1_001))], "limit"),
        ("binary", [*FLAGS, "--keep", "Band"], "name of an output column"),
    ],
)
def test_bad_values(refused, saved, kind, flags, words):
    assert words in refused(saved(kind), *flags)


def test_bounds_that_look_like_probabilities_get_a_note(cli, saved):
    assert "look like probabilities" in cli(saved(), *FLAGS[:3], "A:0.5,B").stderr
    assert cli(saved(), *FLAGS).stderr == ""


@on("duck", "postgres", "clickhouse")
def test_inputs_may_be_called_points_and_band(engine):
    case = zoo.case("binary").renamed(["points", "band", "scorecard", "flag"])
    assert_decided(case.score(engine, **BOTH), case.predict(), BANDS)
    with pytest.raises(xgb2sql.Xgb2SqlError, match="would give two"):
        case.sql(engine, keep="*", **BOTH)


@pytest.mark.parametrize("adapter", [slow("duckdb")])
def test_dbt_documents_and_tests_them(tmp_path, adapter):
    project, case = Project(tmp_path), zoo.case("binary")
    case.booster.save_model(tmp_path / "model.json")
    project.load("rows", case.table)
    options = {"source": "raw.rows", "keep": "id", "points": POINTS, "bands": ODD_BANDS}
    options |= {"reasons": 1, "reason_labels": {"ratio": {"text": "yes", "missing": "{{ no"}}}
    xgb2sql.write_dbt(tmp_path / "model.json", name="scores", project_dir=tmp_path, **options)
    assert not xgb2sql.write_dbt(project_dir=tmp_path, check=True)
    (model,) = yaml.safe_load(next(tmp_path.rglob("scores.yml")).read_text())["models"]
    columns = {column["name"]: column for column in model["columns"]}
    assert columns["points"]["description"].startswith("600 at odds of 50 to 1 against class 1")
    assert columns["band"]["data_tests"] == ["not_null", "scores_is_band"]
    assert "raise the probability of class 1" in columns["reason_1"]["description"]

    assert set(project.build().values()) == {"success", "pass"}
    assert_decided(zoo.by_id(project.run("SELECT * FROM scores")), case.predict(), ODD_BANDS)
    project.run("UPDATE scores SET band = 'Z' WHERE id = 0")
    statuses = project.build("--resource-type", "test")
    assert [name for name in statuses if statuses[name] != "pass"] == ["scores_is_band_scores_band"]
