"""A pipeline computes differently on each kind of table and type. The SQL follows the user's own.

The right answer is always one plain call of the pipeline on the table as the user has it.
"""

import os
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xgboost
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import xgb2sql
from tests import zoo
from tests.pipelines import before, classifier, function, one_hot

EXAMPLES = int(os.environ.get("XGB2SQL_EXAMPLES", 21))  # ask for more to look for faults
NULLABLE = {
    **{pa.type_for_alias(f"int{n}"): pd.api.types.pandas_dtype(f"Int{n}") for n in (8, 16, 32, 64)},
    pa.uint8(): pd.UInt8Dtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype(),
}
# Each makes the user's table from the one that the database holds.
TABLES = {
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pyarrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "parquet": lambda table: table.to_pandas(),
    "array": lambda table: table.to_pandas().to_numpy(),
}
NUMBERS = ["float64", "float32", "float32", "int64", "int32", "int16", "int8", "uint8", "bool"]
WIDENED_BY_NULL = ["int16", "int8", "uint8", "bool"]
FOR_NUMBERS = [
    SimpleImputer(),
    SimpleImputer(strategy="most_frequent", add_indicator=True),
    pre.StandardScaler(),
    pre.StandardScaler(),
    pre.MinMaxScaler(),
    pre.RobustScaler(),
    pre.PowerTransformer(),
    pre.QuantileTransformer(n_quantiles=20),
    pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"),
    function(np.log1p),
    pre.PolynomialFeatures(interaction_only=True),
    PCA(1),
]
FILLERS = [
    "passthrough",
    SimpleImputer(strategy="most_frequent"),
    SimpleImputer(strategy="constant", fill_value="none"),
]
ENCODERS = [
    one_hot(sparse_output=False),
    one_hot(),
    pre.OneHotEncoder(drop="if_binary", sparse_output=False),
    pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    pre.TargetEncoder(),
]
DOCUMENTED_REFUSALS = "needs its values|does not reproduce|rounding noise"


def pick(rng, choices):
    return clone(choices[rng.integers(len(choices))], safe=False)


def random_rows(rng, types, nulls):
    """Few distinct values, so that many rows lie right on a threshold."""
    columns, signal = {}, rng.normal(0, 0.3, 150)
    for name, kind in types.items():
        codes = rng.integers(0, {"bool": 2, "string": 4}.get(kind, 12), len(signal))
        values = np.array(list("abcd"))[codes] if kind == "string" else codes * 7
        values = values * 1.1 if "float" in kind else values.astype(kind.replace("string", "O"))
        absent = (rng.random(len(signal)) < 0.15) & (name in nulls)
        columns[name] = pa.array(values, mask=absent).cast(kind)
        signal += np.where(absent, 1, np.sin(codes * 2))
    return pa.table(columns), (signal > np.median(signal)).astype(int)


def random_pipeline(rng, types):
    def chain(fewest, most):
        return [pick(rng, FOR_NUMBERS) for _ in range(rng.integers(fewest, most + 1))]

    labels = [i for i, kind in enumerate(types.values()) if kind == "string" or rng.random() < 0.2]
    numbers = [i for i in range(len(types)) if i not in labels]
    if not labels and rng.random() < 0.7:
        return before(*chain(1, 3))
    branches = [(make_pipeline(pick(rng, FILLERS), pick(rng, ENCODERS)), labels)]
    branches.append((make_pipeline(*chain(1, 2)), numbers[: rng.integers(4)]))
    joined = make_column_transformer(*branches, remainder="passthrough")
    joined.set_output(transform=pick(rng, ["default", "default", "default", "pandas", "polars"]))
    return before(joined, *chain(0, 1))


def random_example(seed, kind):
    """The first drawn that scikit-learn can fit and predict with, and rows from a later day."""
    rng = np.random.default_rng(seed)
    while True:
        types = {name: pick(rng, NUMBERS) for name in "xyz"}
        types |= dict.fromkeys(["plan", "town"][: rng.integers(3)], "string")
        nulls = [name for name in types if rng.random() < 0.3]
        table, y = random_rows(rng, types, nulls)
        np.random.seed(seed)
        try:
            fitted = random_pipeline(rng, types).fit(TABLES[kind](table), y)
            fitted.predict_proba(TABLES[kind](table))
        except (ValueError, TypeError, AttributeError, KeyError, pl.exceptions.PolarsError):
            continue
        return fitted, table, random_rows(rng, types, [*nulls, pick(rng, list(types))])[0]


def assert_scores(duck, predictor, table, expected, column="probability"):
    duck.load("features", table)
    scores = np.array(duck.run(predictor.sql())[column], float)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=zoo.TOLERANCE)


def assert_exact(duck, fitted, table, rows, data=None):
    """The database holds `table`, and the user's Python has it as `rows`."""
    data = rows if data is None else data
    predictor = xgb2sql.compile(fitted, data=data, feature_names=table.column_names)
    assert_scores(duck, predictor, table, fitted.predict_proba(rows)[:, 1])
    assert predictor.verify(data=data) and predictor.verify()
    return predictor


def ages_and_fees(age="float32", fee="float32", null_from=None):
    """Whole numbers, so that every threshold has rows right on it."""
    rng = np.random.default_rng(1)
    ages, fees = rng.integers(18, 80, 500), rng.normal(50, 15, 500).round()
    absent = None if null_from is None else np.arange(500) >= null_from
    table = pa.table(
        {"age": pa.array(ages, mask=absent).cast(age), "fee": pa.array(fees).cast(fee)}
    )
    return table, (ages / 20 + fees / 15 + rng.normal(size=500) > 5.8).astype(int)


def scaled(*steps):
    return make_pipeline(*steps, pre.StandardScaler(), classifier(n_estimators=20))


@pytest.mark.parametrize("kind", ["polars", "arrow"])
@pytest.mark.parametrize(
    "types", [("float32", "float32"), ("int16", "float32", 490), ("int16", "int8", 490)], ids=str
)
def test_a_scaler_rounds_as_it_does_on_the_users_kind_of_table(duck, kind, types):
    table, y = ages_and_fees(*types)
    rows = TABLES[kind](table)
    assert_exact(duck, scaled().fit(rows, y), table, rows)


def test_a_frame_stands_for_the_array_that_a_pipeline_was_fitted_on(duck):
    table, y = ages_and_fees()
    frame = pl.from_arrow(table)
    if not hasattr(pre.StandardScaler().fit(frame), "feature_names_in_"):
        pytest.skip("this scikit-learn does not see the names in this polars")
    assert_exact(duck, scaled().fit(frame.to_numpy(), y), table, frame.to_numpy(), frame)


def test_numbered_columns_keep_their_own_types(duck):
    table, y = ages_and_fees("float32", "float64")
    rows = table.to_pandas().set_axis([0, 1], axis=1)
    steps = make_column_transformer((pre.StandardScaler(), [0]), remainder="passthrough")
    fitted = make_pipeline(steps, classifier(n_estimators=20)).fit(rows, y)
    predictor = xgb2sql.compile(fitted, data=rows, feature_names=table.column_names)
    assert_scores(duck, predictor, table, fitted.predict_proba(rows)[:, 1])
    assert predictor.verify()


def test_a_parquet_file_has_the_types_that_pandas_reads(duck, tmp_path):
    table, y = ages_and_fees("int16", null_from=490)
    pyarrow.parquet.write_table(table, tmp_path / "small_integers.parquet")
    table.to_pandas().astype("Float32").to_parquet(tmp_path / "nullable.parquet")
    for path in tmp_path.glob("*.parquet"):
        rows = pd.read_parquet(path)
        assert_exact(duck, scaled().fit(rows, y), table, rows, path)


def test_null_in_polars_is_none_which_an_imputer_does_not_fill(duck):
    rows, y = pl.DataFrame({"plan": ["a"] * 50 + ["b"] * 30 + ["c"] * 20}), [1] * 50 + [0] * 50
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot(sparse_output=False))
    fitted = before(make_column_transformer((steps, [0]))).fit(rows, y)
    later, predictor = pl.DataFrame({"plan": ["a", None]}), xgb2sql.compile(fitted, data=rows)
    known, missing = expected = fitted.predict_proba(later)[:, 1]
    assert known > 0.5 > missing
    assert_scores(duck, predictor, later.to_arrow(), expected)
    assert predictor.verify(data=later)


def test_a_pipeline_from_pandas_takes_null_in_polars_for_an_unseen_label_and_a_note_says_so(duck):
    rows = pd.DataFrame({"plan": pd.Series(["a", "b", np.nan, "a"] * 25, dtype=object)})
    fitted = before(one_hot(sparse_output=False)).fit(rows, [0, 0, 1, 0] * 25)
    table = pa.table(rows)
    with pytest.warns(xgb2sql.Note, match="NaN .* in 'plan'.*polars.*None"):
        assert_exact(duck, fitted, table, pl.from_arrow(table))


def test_null_in_a_boolean_of_polars_is_none_beside_integers(duck):
    table, _ = ages_and_fees("int64", null_from=490)
    table = table.select(["age"]).append_column("vip", pa.array([True, True, False, None] * 125))
    rows, y = pl.from_arrow(table), [0, 0, 0, 1] * 125
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot(sparse_output=False))
    assert_exact(duck, before(make_column_transformer((steps, [0, 1]))).fit(rows, y), table, rows)


def test_a_linear_term_keeps_float32_through_polynomial_features(duck):
    table, y = ages_and_fees()
    table = table.select(["age"])
    rows = table.to_pandas()
    assert_exact(duck, scaled(pre.PolynomialFeatures(2)).fit(rows, y), table, rows)


def test_a_nullable_column_that_is_passed_through_costs_no_other_its_nulls(duck):
    table, y = ages_and_fees("int64", "int64", 400)
    table = table.append_column("plan", pa.array(["a", "b"] * 250))
    rows = TABLES["nullable"](table)
    steps = (one_hot(), ["plan"]), (SimpleImputer(), ["age"])
    fitted = before(make_column_transformer(*steps, remainder="passthrough")).fit(rows, y)
    assert_exact(duck, fitted, table, rows)


def test_an_imputer_over_a_text_and_a_nullable_boolean_fills_the_text(duck):
    plans = pd.Series(["a", "b", "a", np.nan] * 25, dtype=object)
    rows = pd.DataFrame({"plan": plans, "vip": pd.array([True, False] * 50, "boolean")})
    fitted = before(SimpleImputer(strategy="most_frequent"), pre.OrdinalEncoder())
    assert_exact(duck, fitted.fit(rows, [0, 1, 0, 0] * 25), pa.table(rows), rows)


def test_a_column_that_a_step_makes_na_costs_no_other_its_score(duck):
    """Below -1 the logarithm is pandas' NA, on which joining the branches raises an error."""
    table, y = ages_and_fees("float64", "float64")
    steps = (function(np.log1p), ["age"]), (SimpleImputer(), ["fee"])
    fitted = before(make_column_transformer(*steps)).fit(rows := TABLES["pyarrow"](table), y)
    later = pa.table({"age": [50.0, -0.5], "fee": [None, -5.0]})
    expected = fitted.predict_proba(TABLES["pyarrow"](later))[:, 1]
    assert_scores(duck, xgb2sql.compile(fitted, data=rows), later, expected)


def test_a_logarithm_whose_precision_depends_on_the_batch_is_refused():
    table, y = ages_and_fees("int8")
    fitted = scaled(function(np.log1p)).fit(rows := TABLES["pyarrow"](table.select(["age"])), y)
    with pytest.raises(xgb2sql.Xgb2SqlError, match=r"'age' is int8\[pyarrow\].*on float64"):
        xgb2sql.compile(fitted, data=rows)


def test_categories_that_xgboost_takes_itself_from_polars(duck):
    if not hasattr(xgboost.Booster, "get_categories"):
        pytest.skip("polars' categories need xgboost 3.1")
    table, y = ages_and_fees()
    table = table.append_column("plan", pa.array(np.array(["b", "a"])[y]))
    rows = pl.from_arrow(table).cast({"plan": pl.Enum(["b", "a"])})
    steps = make_column_transformer((pre.StandardScaler(), ["age"]), remainder="passthrough")
    fitted = make_pipeline(
        steps.set_output(transform="polars"), classifier(enable_categorical=True)
    )
    assert_exact(duck, fitted.fit(rows, y), table, rows)


@pytest.mark.parametrize("order", [1, -1])
def test_a_ranker_leaves_out_its_query_ids(duck, order):
    table, y = ages_and_fees()
    table = table.append_column("qid", pa.array(np.arange(500) // 10))
    branches = [(pre.StandardScaler(), ["age", "fee"]), ("passthrough", ["qid"])][::order]
    steps = make_column_transformer(*branches, verbose_feature_names_out=False)
    ranker, rows = xgboost.XGBRanker(n_estimators=5, n_jobs=1), table.to_pandas()
    fitted = make_pipeline(steps.set_output(transform="pandas"), ranker).fit(rows, y)
    predictor = xgb2sql.compile(fitted, data=rows)
    assert_scores(duck, predictor, table, fitted.predict(rows), "prediction")
    assert predictor.verify(data=rows, contributions=True) and predictor.verify()


def test_a_softmax_of_two_classes(duck):
    table, y = ages_and_fees()
    model, rows = classifier(objective="multi:softprob", num_class=2), table.to_pandas()
    fitted = make_pipeline(pre.StandardScaler(), model).fit(rows, y)
    predictor, shares = xgb2sql.compile(fitted, data=rows), fitted.predict_proba(rows)
    assert_scores(duck, predictor, table, shares[:, 1], "probability_1")
    assert_scores(duck, predictor, table, shares.argmax(axis=1), "predicted_class")
    assert predictor.verify(data=rows) and predictor.verify()


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(EXAMPLES))
@pytest.mark.filterwarnings("ignore")
def test_random_pipelines_on_random_tables(duck, seed, tmp_path):
    kind = list(TABLES)[seed % len(TABLES)]
    fitted, table, later = random_example(seed, kind)
    data = rows = TABLES[kind](table)
    if kind == "parquet":
        pyarrow.parquet.write_table(table, data := tmp_path / "rows.parquet")
    try:
        predictor = xgb2sql.compile(fitted, data=data, feature_names=table.column_names)
    except xgb2sql.Xgb2SqlError as error:
        is_narrow = any(str(t) in ("float", *WIDENED_BY_NULL) for t in table.schema.types)
        if re.search(DOCUMENTED_REFUSALS + "|on float64" * is_narrow, str(error)):
            pytest.skip(str(error))
        raise
    assert_scores(duck, predictor, table, fitted.predict_proba(rows)[:, 1])
    assert predictor.verify(data=data)
    assert predictor.verify()

    rows = TABLES[kind](later)
    try:
        expected = fitted.predict_proba(rows)[:, 1]
    except (ValueError, TypeError):
        return  # it refuses the NULLs that training did not have
    # A first NULL may widen a column's type, or be None or NaN in a column of objects. The types in
    # `data` did not show that, so the SQL is right or verify says that it is not.
    has_objects = kind in ("pandas", "parquet", "array") and pd.Series(["a"]).dtype == object
    unknown = WIDENED_BY_NULL + ["string"] * has_objects
    first_nulls = [n for n in table.column_names if later[n].null_count and not table[n].null_count]
    if predictor.verify(data=rows):
        assert_scores(duck, predictor, later, expected)
    else:
        assert any(str(table[name].type) in unknown for name in first_nulls)


@pytest.mark.parametrize("is_bare", [True, False])
def test_compile_stops_if_the_library_scores_the_users_rows_otherwise(monkeypatch, is_bare):
    rows = pd.DataFrame({"x": np.arange(200.0)})
    model = classifier() if is_bare else before(pre.StandardScaler())
    model.fit(rows, rows.x % 50 > 25)
    assert xgb2sql.compile(model, data=rows).sql()

    def shifting(predict):
        def shifted(*arguments, **settings):
            found = predict(*arguments, **settings)
            return found + (len(found) == len(rows))  # generated rows come in other numbers

        return shifted

    for name in "predict", "inplace_predict":
        monkeypatch.setattr(xgboost.Booster, name, shifting(getattr(xgboost.Booster, name)))
    with pytest.raises(xgb2sql.Xgb2SqlError, match="On 200 of 200 rows of `data`"):
        xgb2sql.compile(model, data=rows)


def test_verify_fails_if_a_strict_encoder_leaves_most_rows_without_a_score():
    rows = pd.DataFrame({"job": np.resize(["clerk", "cook", "nurse"], 90)})
    model = before(pre.OneHotEncoder(sparse_output=False)).fit(rows, rows.job == "cook")
    rows.loc[2:, "job"] = rows.job.str.upper()
    report = xgb2sql.verify(model, data=rows)
    assert not report and "88 of 90 rows get no score" in str(report)
