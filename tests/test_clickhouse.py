"""What is particular to ClickHouse: its types, aliases, limits and ways to replace a table."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

import xgb2sql
from benchmarks import workloads
from tests import zoo
from tests.test_statements import run_all, scores
from tests.test_tables import FAILS_MIDWAY, REFRESH, retrained
from tests.test_workloads import MANY_TREES, first_rows
from tests.zoo import assert_close, by_id
from xgb2sql.ir import float32
from xgb2sql.sql.syntax.dialect import load_dialect
from xgb2sql.sql.trees import lookups

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("clickhouse")]

DIALECT = load_dialect("clickhouse")


def retyped(engine, table, **types):
    """Loads the rows as `features`, with these types."""
    engine.load("loaded", table)
    casts = ", ".join(f"CAST({name} AS {kind}) AS {name}" for name, kind in types.items())
    engine.run(f"CREATE OR REPLACE TABLE features AS SELECT * REPLACE ({casts}) FROM loaded")


def one_of(labels):
    """A model of a column x, with another answer for each label and for a missing one."""
    rows = pd.DataFrame({"x": pd.Categorical([*labels, None], labels)})
    data = xgboost.DMatrix(rows, np.arange(len(rows)), enable_categorical=True)
    booster = xgboost.train({"lambda": 0, "min_child_weight": 0, "max_depth": 9}, data, 5)
    case = zoo.Case(booster, rows, {"categories": {"x": labels}})
    assert len(set(case.expected()["prediction"])) == len(rows)
    return case


def test_literals_are_exact_and_so_are_exp_and_ln(clickhouse):
    rng = np.random.default_rng(0)
    singles = (rng.normal(size=2000) * 10.0 ** rng.integers(-44, 38, 2000)).astype("float32")
    points = [float32.boundary(float(x)) for x in singles]
    listed = ", ".join(map(DIALECT.number, points))
    assert clickhouse.run(f"SELECT arrayJoin([{listed}]) AS x")["x"] == points

    x = rng.uniform(-700, 700, 2000)
    clickhouse.load("numbers", pa.table({"x": x}))
    result = clickhouse.run("SELECT EXP(x) AS e, LN(ABS(x)) AS l FROM numbers")
    np.testing.assert_allclose([result["e"], result["l"]], [np.exp(x), np.log(abs(x))], 1e-8)


@pytest.mark.parametrize("kind", ["Nullable(String)", "String", "Decimal(38, 18)"])
def test_text_and_wide_decimals_become_the_nearest_double(clickhouse, kind):
    texts = [f"{x:.9f}" for x in np.random.default_rng(0).uniform(-1e6, 1e6, 2000)]
    retyped(clickhouse, pa.table({"x": texts}), x=kind)
    result = clickhouse.run(f"SELECT {DIALECT.read_number.format('x')} AS y FROM features")
    assert result["y"] == list(map(float, texts))


def test_a_decimal_on_a_pipelines_threshold(clickhouse):
    """A direct cast puts this one just above its double."""
    edge = Decimal("1234570.89")
    rows = pd.DataFrame({"x": [float(edge), float(edge) + 1] * 5})
    model = xgboost.XGBRegressor(n_estimators=2, n_jobs=1)
    pipeline = make_pipeline(Binarizer(threshold=float(edge)), model).fit(rows, [0, 1] * 5)
    retyped(clickhouse, pa.table({"x": [str(edge)]}), x="Decimal(38, 18)")
    assert clickhouse.run("SELECT toFloat64(x) AS y FROM features")["y"][0] > float(edge)
    result = clickhouse.run(xgb2sql.to_sql(pipeline, dialect="clickhouse"))
    assert_close(result, {"prediction": pipeline.predict(rows[:1])})


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("Nullable(String)", "1,5"),
        ("LowCardinality(Nullable(String))", ""),
        ("Enum8('high' = 1)", "high"),
        ("Date", "2024-01-15"),
    ],
)
def test_what_is_no_number_fails_and_is_not_taken_for_missing(clickhouse, kind, value):
    case = zoo.case("binary")
    retyped(clickhouse, case.table[:1].set_column(1, "price", pa.array([value])), price=kind)
    with pytest.raises(clickhouse.Error, match=r"Cannot (parse|read)"):
        clickhouse.run(case.sql(clickhouse))


@pytest.mark.parametrize(
    "flag", ["Bool", "Nullable(Bool)", "UInt8", "Float32", "Decimal(3, 1)", "String"]
)
def test_columns_that_cannot_be_null_and_booleans(clickhouse, flag):
    case = zoo.case("regression")
    retyped(clickhouse, case.table, flag=flag, stamp="UInt32")
    assert_close(by_id(clickhouse.run(case.sql(clickhouse))), case.expected())


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["a", "bb", "A"], "LowCardinality(Nullable(String))"),
        (["a", "bb", "A"], "Nullable(FixedString(4))"),
        (["a", "bb", "A"], "Nullable(Enum8('bb' = 1, 'A' = 2, 'a' = 3))"),
        ([1, 2, 3], "Nullable(Enum8('3' = 1, '1' = 2, '2' = 3))"),
        ([-1, 0, 300], "Nullable(Int16)"),
        ([-(2**62) - 1, 2**62, 2**62 + 1], "Nullable(Int64)"),
        (["{x:String}", "a\\b", "\\x41", "A", "a\\", "\\N", "$$", "\t"], "Nullable(String)"),
    ],
    ids=str,
)
def test_labels_in_each_kind_of_column(clickhouse, labels, kind):
    case = one_of(labels)
    retyped(clickhouse, case.table.set_column(1, "x", case.table["x"].cast("string")), x=kind)
    assert_close(by_id(clickhouse.run(case.sql(clickhouse))), case.expected())
    assert xgb2sql.verify(case.booster, dialect="clickhouse", **case.options)


def test_minus_zero_is_the_label_zero(clickhouse):
    case = one_of([0, 1, 2])
    clickhouse.load("features", case.table.set_column(1, "x", pa.array([-0.0, 1, 2, np.nan])))
    assert_close(by_id(clickhouse.run(case.sql(clickhouse))), case.expected())


@pytest.mark.parametrize(
    "settings",
    [
        "transform_null_in = 1",
        "cast_keep_nullable = 1, join_use_nulls = 1, prefer_column_name_to_alias = 1",
        "short_circuit_function_evaluation = 'disable'",
        "min_count_to_compile_expression = 0",
    ],
)
def test_settings_that_teams_change_do_not_change_a_score(clickhouse, settings):
    case = zoo.case("categorical")
    clickhouse.load("features", case.table)
    result = clickhouse.run(f"{case.sql(clickhouse)} SETTINGS {settings}")
    assert_close(by_id(result), case.expected())


def test_no_output_is_taken_for_a_helper_of_the_same_name(clickhouse):
    """Helpers count the classes from 0, and these outputs from 1."""
    rows = zoo.frame(90, seed=0)[["price"]].fillna(0)
    model = CalibratedClassifierCV(xgboost.XGBClassifier(n_estimators=2, n_jobs=1), cv=2)
    model.fit(rows, pd.qcut(rows.price, 3, labels=False))
    clickhouse.load("features", pa.table(rows))
    result = clickhouse.run(xgb2sql.to_sql(model, dialect="clickhouse", class_labels=[1, 2, 3]))
    expected = {f"probability_{i}": p for i, p in enumerate(model.predict_proba(rows).T, 1)}
    assert_close(result, expected | {"predicted_class": model.predict(rows) + 1})


def test_a_check_of_features_that_are_named_like_the_columns_of_values(clickhouse):
    case = zoo.case("binary").renamed(["c2", "c1", "c5", "c3"])
    (query,) = xgb2sql.verification_sql(case.booster, **case.settings(clickhouse))
    assert clickhouse.run(query)["mismatches"] == [0]


@pytest.mark.parametrize("quote", ["auto", "never"])
def test_names_that_differ_only_in_case(clickhouse, quote):
    case = zoo.case("binary").renamed(["Age", "age", "AGE", "inf"])
    assert_close(case.score(clickhouse, quote=quote), case.expected())


@pytest.mark.parametrize("clash", ["probability", "xgb_margin", "xgb_probability"])
def test_keeping_all_fails_on_a_column_that_would_pass_for_ours(clickhouse, clash):
    case = zoo.case("binary")
    clickhouse.load("features", case.table.append_column(clash, case.table["price"]))
    with pytest.raises(clickhouse.Error, match="Name the columns to --keep"):
        clickhouse.run(case.sql(clickhouse, keep="*"))
    assert xgb2sql.verify(case.booster, dialect="clickhouse", keep="*")


@given(st.floats(width=32, allow_nan=False, min_value=-float32.LARGEST))
def test_a_short_boundary_divides_the_float32s_as_its_threshold_does(threshold):
    with np.errstate(over="ignore"):
        below = float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))
    assert below < float32.short_boundary(threshold) <= threshold


@pytest.mark.parametrize("kind", ["binary", "sentinel", "multiclass", "categorical"])
def test_trees_that_are_walked_through_lists(clickhouse, monkeypatch, kind):
    monkeypatch.setattr(lookups, "MIN_SPLITS", 0)
    monkeypatch.setattr(lookups, "SPLITS_PER_STEP", 0)
    case = zoo.case(kind)
    assert "toFloat32" in case.sql(clickhouse)
    assert_close(case.score(clickhouse), case.expected())
    assert xgb2sql.verify(case.booster, dialect="clickhouse", **case.options)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_each_tree_is_evaluated_once(clickhouse, kind):
    case = zoo.case(kind)
    clickhouse.load("features", case.table)
    plan = clickhouse.run(f"EXPLAIN actions = 1, compact = 0, pretty = 0 {case.sql(clickhouse)}")
    # A tree's value is used by one addition, and the link needs at most one for each class.
    additions = sum("FUNCTION plus(" in line for line in plan["explain"])
    trees, inputs = len(case.booster.get_dump()), case.booster.num_features()
    assert trees <= additions <= trees + inputs + 3


def test_the_medium_workload_is_one_view_at_the_default_limits(clickhouse):
    case = first_rows(workloads.medium(), 2_000)
    clickhouse.load("features", case.table)
    run_all(clickhouse, case, statement="view")
    assert_close(scores(clickhouse), case.expected())
    (query,) = xgb2sql.verification_sql(case.booster, dialect="clickhouse")
    assert clickhouse.run(query)["mismatches"] == [0]


def test_1000_trees_go_in_parts_at_the_default_limits(clickhouse):
    case = first_rows(workloads.downsampled(), 200)
    clickhouse.load("features", case.table)
    statements = run_all(clickhouse, case, statement="table")
    assert sum("-- Part" in statement for statement in statements) > 1
    assert_close(scores(clickhouse), case.expected(), MANY_TREES)


def test_a_note_names_the_settings_for_a_longer_query(clickhouse):
    case = first_rows(workloads.mixed(rounds=130, depth=6), 100)
    clickhouse.load("features", case.table)
    with pytest.warns(match="Raise max_query_size and max_ast_elements"):
        sql = case.sql(clickhouse, max_bytes=10**6)
    with pytest.raises(clickhouse.Error, match="Max query size exceeded"):
        clickhouse.run(sql)
    clickhouse.run("SET max_query_size = 1000000")
    assert_close(by_id(clickhouse.run(sql)), case.expected())


def test_a_view_never_replaces_a_table(clickhouse):
    case = zoo.case("binary")
    clickhouse.load("features", case.table)
    clickhouse.run("CREATE TABLE scores AS SELECT 1 AS theirs")
    with pytest.raises(clickhouse.Error, match="That is a table"):
        run_all(clickhouse, case, statement="view", replace=True)
    assert clickhouse.run("SELECT * FROM scores") == {"theirs": [1]}


def test_refresh_keeps_keys_partitions_and_views(clickhouse):
    old, new = zoo.case("regression"), retrained()
    retyped(clickhouse, old.table, id="Int64")
    clickhouse.run(
        "CREATE TABLE scores (id Int64, prediction Float64 CODEC(Gorilla), margin Float64, "
        "INDEX by_score prediction TYPE minmax) "
        "ENGINE = ReplacingMergeTree PARTITION BY id < 50 ORDER BY id COMMENT 'ours';"
        "CREATE VIEW report AS SELECT * FROM scores"
    )
    definition = clickhouse.run("SHOW CREATE scores")
    for case in old, zoo.Case(new.booster, new.rows[:40]):
        retyped(clickhouse, case.table, id="Int64")
        run_all(clickhouse, case, **REFRESH)
        assert_close(by_id(clickhouse.run("SELECT * FROM report")), case.expected())
    assert clickhouse.run("SHOW CREATE scores") == definition


@pytest.mark.parametrize(
    "trouble", [{"columns": FAILS_MIDWAY}, {"margin": False}, {"table": "absent"}], ids=str
)
def test_refresh_keeps_the_old_rows_even_if_the_client_goes_on_after_an_error(clickhouse, trouble):
    old, new = zoo.case("regression"), retrained()
    clickhouse.load("features", old.table)
    run_all(clickhouse, old, **REFRESH)
    options = new.settings(clickhouse, name="scores", **REFRESH, **trouble)
    for statement in xgb2sql.to_statements(new.booster, **options):
        with suppress(clickhouse.Error):
            clickhouse.run(statement)
    assert_close(scores(clickhouse), old.expected())
    assert clickhouse.tables() == {"features", "scores"}


def test_refresh_does_not_write_through_to_another_table(clickhouse):
    case = zoo.case("regression")
    clickhouse.load("features", case.table)
    run_all(clickhouse, case, statement="table")
    clickhouse.run(
        "RENAME TABLE scores TO stored;"
        "CREATE TABLE scores AS stored ENGINE = Buffer(shop, stored, 1, 0, 0, 0, 0, 0, 0)"
    )
    with pytest.raises(clickhouse.Error, match="Only a MergeTree table"):
        run_all(clickhouse, retrained(), **REFRESH)
    assert_close(scores(clickhouse), case.expected())


@pytest.mark.parametrize("way", ["replace", "refresh"])
def test_a_table_of_the_same_name_in_another_database(clickhouse, way):
    case = zoo.case("regression")
    clickhouse.load("features", case.table)
    clickhouse.run('CREATE DATABASE "it\'s"; CREATE TABLE scores AS SELECT 1 AS theirs')
    options = case.settings(clickhouse, statement="table", name="it's.scores", **{way: True})
    for statement in 2 * xgb2sql.to_statements(case.booster, **options):
        clickhouse.run(statement)
    assert_close(by_id(clickhouse.run('SELECT * FROM "it\'s".scores')), case.expected())
    assert clickhouse.run("SELECT * FROM scores") == {"theirs": [1]}


def test_explanations_are_refused_by_name(refused, saved):
    assert "reasons for ClickHouse" in refused(saved(), "--dialect", "clickhouse", "--reasons", 2)
