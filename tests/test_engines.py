"""One suite over every engine: the SQL gives xgboost's answer."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sqlglot import Dialect

import xgb2sql
from tests import zoo
from tests.conftest import skip_if_refused, where
from tests.zoo import Case, assert_close, by_id
from xgb2sql.sql.syntax.dialect import load_dialect

with_a_compact_form = where(lambda dialect: dialect.compacts)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_every_kind_of_model(engine, kind):
    case = zoo.case(kind)
    assert_close(case.score(engine), case.expected())


@pytest.mark.parametrize("kind", ["binary", "forest", "categorical", "monotone", "sentinel"])
@with_a_compact_form
def test_the_compact_form(engine, kind, compact):
    case = zoo.case(kind)
    assert "bins AS" in case.sql(engine)
    assert_close(case.score(engine), case.expected())


def test_a_tree_100_levels_deep(engine):
    assert_close(zoo.deep().score(engine), zoo.deep().expected())


@with_a_compact_form
def test_a_deep_tree_in_the_compact_form(engine, compact):
    assert_close(zoo.deep().score(engine), zoo.deep().expected())


@pytest.mark.parametrize("threshold", [-np.inf, np.inf, 0.0, 1e-45, -3.4028235e38, 3.4028235e38])
def test_extreme_thresholds(engine, threshold):
    def move_roots(learner):
        for number, tree in enumerate(zoo.trees_of(learner)):
            tree["split_conditions"][0], tree["split_indices"][0] = threshold, 1
            tree["default_left"][0] = number % 2

    case = Case(zoo.edited(zoo.case("regression").booster, move_roots), zoo.case("regression").rows)
    assert_close(case.score(engine), case.expected())


@pytest.mark.parametrize("kind", ["binary", "multiclass", "poisson", "expectiles"])
def test_margins_of_1000_neither_fail_nor_give_nan(engine, kind):
    def inflate(learner):
        for tree in zoo.trees_of(learner)[:3]:
            for node in np.flatnonzero(np.array(tree["left_children"]) == -1):
                tree["split_conditions"][node] = [1000.0, -1000.0, 3000.0][(node + tree["id"]) % 3]

    case = Case(zoo.edited(zoo.case(kind).booster, inflate), zoo.case(kind).rows)
    actual, expected = case.score(engine), case.expected()
    assert case.predict(margin=True).min() < -999 and case.predict(margin=True).max() > 999
    assert all(np.isfinite(column).all() for column in actual.values())
    if kind == "poisson":  # xgboost overflows to infinity, and we stay finite
        actual["prediction"] = np.minimum(actual["prediction"], 1e38)
        expected["prediction"] = np.minimum(expected["prediction"], 1e38)
    # Between 2,048 and 4,096, each of the six float32 additions rounds by up to 1.2e-4.
    assert_close(actual, expected, tolerance=1.5e-3)


@pytest.mark.parametrize("number", [pa.float32(), pa.int64(), pa.decimal128(12, 2)], ids=str)
@pytest.mark.parametrize("boolean", [pa.int64(), pa.float64()], ids=str)
def test_column_types(engine, number, boolean):
    rows = zoo.frame(500, seed=0)  # training values, which lie on the thresholds
    if number == pa.int64():
        rows["price"] = rows.price.round()
    case = Case(zoo.case("regression").booster, rows)
    prices = pa.array([Decimal(str(price)) for price in rows.price])
    prices = (
        prices.cast(number) if number != pa.float32() else pa.array(rows.price, number, safe=False)
    )
    table = case.table.set_column(1, "price", prices)
    engine.load("features", table.set_column(4, "flag", table["flag"].cast(boolean)))
    assert_close(by_id(engine.run(case.sql(engine))), case.expected())


@pytest.mark.parametrize(
    "names",
    [
        ["unit price", "QTY", "select", "größe"],
        ["it's", "a-b: c%", "1st", "interval"],
        ['say "hi"', "back\\slash", "*/ $$ /*", "new\nline`"],
        ["margin", "probability_0", "top_margin", "odds_1"],
        ["x", "x_value", "x_or_low", "x_or_high"],
        ["inputs", "features", "user", "current_date"],
    ],
    ids=["spaces", "punctuation", "quotes", "outputs", "helpers", "stages"],
)
def test_awkward_feature_names(engine, names):
    case = zoo.case("multiclass").renamed(names)
    if engine.dialect in ("bigquery", "redshift") and '"' in names[0]:
        with pytest.raises(xgb2sql.Xgb2SqlError, match=r"(?s)No column in \w+ can.*columns="):
            case.sql(engine)
    else:
        assert_close(case.score(engine), case.expected())


def test_every_keyword_can_name_a_column(engine):
    dialect = load_dialect(engine.dialect)
    words = Dialect.get_or_raise(engine.dialect).tokenizer_class.KEYWORDS
    names = sorted({word.lower() for word in words if word.isidentifier()} | dialect.reserved_words)
    names = [name for name in names if not dialect.objection(name)]
    engine.load("features", pa.table({name: [i] for i, name in enumerate(names)}))
    if engine.dialect == "snowflake":  # the stand-in has other keywords than Snowflake
        names = sorted(dialect.reserved_words, key=names.index)
    sql = xgb2sql.to_sql(zoo.case("no_splits").booster, dialect=engine.dialect, keep=names)
    result = engine.run(sql)
    assert all(type(result[name][0]) is int for name in names)


def test_awkward_class_labels(engine):
    labels = ["it's", "b c", "Ü"] if engine.dialect == "bigquery" else ["it's", "a\\b", '$$ "*/']
    case = zoo.case("multiclass")
    result = case.score(engine, class_labels=labels, margin=False)
    assert list(result) == [*(f"probability_{label}" for label in labels), "predicted_class"]
    assert result["predicted_class"] == [labels[i] for i in case.expected()["predicted_class"]]


@pytest.mark.parametrize(
    "keep", ["*", ["id", "price", "margin", "price_value", "price_or_low", "top_margin", "margins"]]
)
def test_kept_columns_pass_unchanged(engine, keep):
    skip_if_refused(engine, keep)
    case = zoo.case("multiclass")
    table = case.table
    for name in "margin", "price_value", "price_or_low", "top_margin", "margins":
        table = table.append_column(name, pa.array([-7.0] * len(table)))
    engine.load("features", table)
    stored = by_id(engine.run("SELECT * FROM features"))  # not every engine has NaN, or -0.0
    result = by_id(engine.run(case.sql(engine, keep=keep)))
    kept = (table.column_names if keep == "*" else keep)[1:]
    assert list(result)[: len(kept)] == kept
    for name in kept:
        assert list(map(repr, result.pop(name))) == list(map(repr, stored[name]))
    assert_close(result, case.expected())


@pytest.mark.parametrize(
    "clash",
    ["probability", "xgb_margin", "xgb_price_value", "xgb_price_or_high", "xgb_source", "xgb_row"],
)
def test_keeping_all_with_a_clashing_column_works_or_is_refused(engine, clash):
    skip_if_refused(engine, "*")
    if engine.dialect == "snowflake":
        pytest.skip("the stand-in renames duplicate columns, where Snowflake refuses them")
    case = zoo.case("binary")
    engine.load("features", case.table.append_column(clash, pa.array([-7.0] * len(case.rows))))
    try:
        engine.run(case.sql(engine, keep="*", statement="table", name="scores"))
        result = by_id(engine.run("SELECT * FROM scores"))
    except engine.Error:
        assert engine.tables() == {"features"}
    else:
        assert result.pop(clash) == [-7.0] * len(case.rows)
        assert_close({k: v for k, v in result.items() if k not in case.rows}, case.expected())


def test_columns_from_expressions(engine):
    case = zoo.case("regression").renamed(["price", "a=b", "stamp", "flag"])
    engine.load("features", case.table.rename_columns(["id", "price", "r", "day", "flag"]))
    sql = case.sql(engine, columns=["a=b=r", "stamp=day - 1 + 1 -- a comment", "flag=flag = TRUE"])
    assert_close(by_id(engine.run(sql)), case.expected())


def test_a_column_may_name_its_table(duck):
    case = zoo.case("regression")
    result = case.score(duck, table="features", keep="*", columns={"price": "Features.price"})
    assert_close({name: result[name] for name in ("prediction", "margin")}, case.expected())


def test_a_table_with_the_name_of_a_stage(engine):
    case = zoo.case("binary")
    engine.load("inputs", case.table)
    assert_close(by_id(engine.run(case.sql(engine, table="inputs"))), case.expected())


@pytest.mark.parametrize("kind", ["stumps", "categorical"])
def test_merged_trees(engine, kind):
    assert_close(zoo.case(kind).score(engine, merge_trees=True), zoo.case(kind).expected())


@pytest.mark.xdist_group("spark")
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["multiclass", "categorical"])
def test_the_databricks_dialect_on_spark(spark, kind):
    assert_close(zoo.case(kind).score(spark, dialect="databricks"), zoo.case(kind).expected())
