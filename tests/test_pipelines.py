"""Whole pipelines: over raw rows, the SQL gives what their own predict_proba and predict give."""

import re
import warnings

import category_encoders as ce
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from feature_engine import encoding, imputation, outliers
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import VotingClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union

import xgb2sql
from tests import engines, pipelines, zoo
from tests.conftest import skip_if_refused, where
from tests.pipelines import (
    Case,
    before,
    case,
    classifier,
    columns,
    filled,
    function,
    one_hot,
    usual,
)
from xgb2sql.ir.formulas import call

# One for each shape of SQL.
SHAPES = ["sparse", "strict", "bins", "weights", "pca_in_a_branch", "linear", "classes_isotonic"]
SHAPES += ["temperature", "fixed_threshold", "amount_logged"]
RATES = {"train_rate": 0.5, "true_rate": 0.05}


def fit(estimator, numbers="float64", kind="binary"):
    rows = pipelines.frame(400, seed=0, numbers=numbers)
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(rows, pipelines.target(kind, rows)), rows


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "numbers"),
    [(kind, "float64") for kind in pipelines.KINDS]
    + [pytest.param(kind, "float32", marks=pytest.mark.slow) for kind in pipelines.PER_COLUMN],
)
def test_every_kind_of_pipeline(duck, kind, numbers):
    found = case(kind, numbers)
    found.check(found.score(duck))
    report = found.predictor.verify()
    assert report.ok, report
    assert report.leaves_reached >= report.leaves_reachable * (
        0.75 if kind in pipelines.MIXING else 1
    )


@where(lambda dialect: dialect.name != "duckdb")
@pytest.mark.parametrize("kind", SHAPES)
def test_on_every_engine(engine, kind):
    found = case(kind).within(engine)
    found.check(found.score(engine))


@pytest.mark.parametrize("kind", ["sparse", "bins", "pca"])
def test_the_compact_form(duck, kind, compact):
    assert "bins AS" in case(kind).predictor.sql()
    case(kind).check(case(kind).score(duck))


@pytest.mark.parametrize("kind", ["sparse", "isotonic_folds"])
def test_merged_trees_and_look_ups(duck, kind, monkeypatch):
    monkeypatch.setattr("xgb2sql.sql.trees.lookups.MIN_SPLITS", 0)
    monkeypatch.setattr("xgb2sql.sql.trees.lookups.SPLITS_PER_STEP", 0)
    assert "nodes_1" in case(kind).predictor.sql()
    case(kind).check(case(kind).score(duck, merge_trees=True))


@pytest.mark.thorough
@pytest.mark.parametrize("keep", ["id", "*"])
def test_a_table_in_parts_and_its_checks(engine, keep):
    skip_if_refused(engine, keep)
    found = case("sigmoid_folds").within(engine)
    options = {"dialect": engine.dialect, "keep": keep, "statement": "table", "name": "scores"}
    size = next(s for s in found.predictor.inspect().sizes if s.dialect == engine.dialect)
    options["max_bytes"] = min(size.bytes, size.compact_bytes) - 500
    engine.load("features", found.table)
    statements = found.predictor.statements(**options)
    assert sum("-- Part" in statement for statement in statements) > 1
    for statement in statements:
        engine.run(statement)
    scores = zoo.by_id(engine.run("SELECT * FROM scores"))
    found.check({name: values for name, values in scores.items() if name not in found.rows})
    if keep == "id":
        for query in found.predictor.verification_sql(**options):
            assert engine.run(query)["mismatches"] == [0]


@pytest.mark.slow
@pytest.mark.xdist_group("postgres")
def test_a_postgres_function_and_view_take_raw_values(postgres):
    found = case("strict")
    postgres.load("features", found.table)
    postgres.run(found.predictor.sql(dialect="postgres", statement="function", name="score"))
    called = "score(income, debt, age, term, job, home)"
    found.check(zoo.by_id(postgres.run(f"SELECT id, s.* FROM features, {called} AS s")))
    postgres.run(found.predictor.sql(dialect="postgres", statement="view", name="v", keep="id"))
    found.check(zoo.by_id(postgres.run("TABLE v")))
    assert found.predictor.verify(connection=postgres.address)
    assert found.predictor.verify(connection=postgres.address, table="features")


PER_COLUMN = [
    SimpleImputer(add_indicator=True),
    SimpleImputer(strategy="constant", fill_value=0),
    SimpleImputer(missing_values=0, strategy="most_frequent"),
    pre.StandardScaler(),
    pre.MinMaxScaler((-1, 1)),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.PowerTransformer(),
    pre.QuantileTransformer(n_quantiles=20),
    pre.KBinsDiscretizer(4),
    pre.KBinsDiscretizer(5, encode="ordinal", strategy="uniform"),
    pre.Binarizer(threshold=0.1),
    *map(function, (np.log, np.log1p, np.sqrt)),
]
MIXING = [PCA(2), TruncatedSVD(2, random_state=0), pre.PolynomialFeatures(interaction_only=True)]
ENCODERS = [one_hot(), one_hot(drop="first"), pre.OrdinalEncoder(), pre.TargetEncoder(), "drop"]


def chains(steps):
    chain = st.lists(st.sampled_from(steps).map(clone), min_size=1, max_size=3)
    return chain.map(lambda chosen: make_pipeline(*chosen))


@pytest.mark.slow
@settings(max_examples=25, phases=[Phase.generate], report_multiple_bugs=False)  # fits are slow
@given(st.data(), st.sampled_from(["float64", "float32"]), st.sampled_from([0, 1]))
def test_random_chains_of_steps(data, numbers, sparse):
    steps = PER_COLUMN + MIXING * (numbers == "float64")
    branch = chains(steps) | st.builds(make_union, chains(steps), chains(PER_COLUMN))
    encoder = st.sampled_from(ENCODERS).map(lambda step: clone(step, safe=False))
    first = [SimpleImputer()] * data.draw(st.booleans())
    branches = make_pipeline(*first, data.draw(branch)), data.draw(encoder), data.draw(encoder)
    later = data.draw(st.lists(st.sampled_from(steps).map(clone), max_size=1))
    np.random.seed(0)
    try:
        fitted, rows = fit(before(columns(*branches, sparse_threshold=sparse), *later), numbers)
    except (ValueError, TypeError):
        assume(False)
    try:
        found = Case(fitted, pipelines.hard_rows(rows))
    except xgb2sql.Xgb2SqlError as error:
        assume(not re.search("needs its values|does not reproduce|rounding noise", str(error)))
        raise
    found.check(found.score(engines.DuckDB()))


def test_per_column_steps_leave_only_thresholds_in_the_columns_own_units():
    sql = case("usual").predictor.sql(dialect="bigquery")
    trees = sql.split("margins AS")[1].split("FROM inputs")[0]
    ages = [float(x) for x in re.findall(r"age_value [<>]=? ([\d.]+)", trees)]
    assert ages and all(abs(age - round(age)) < 1e-4 and 18 <= age <= 70 for age in ages)
    assert "job_value IN ('fixed')" in trees
    assert not re.search(r"[-*/] ", sql.split("WITH")[1].split("margins AS")[0])


def test_rows_that_the_pipeline_refuses_are_null_and_counted():
    found = case("strict")
    refused = found.expected()["probability"].count(None)
    header = " ".join(re.findall(r"(?m)^-- +(.*)", found.predictor.sql()))
    assert "every output is NULL" in header and "an unseen label in 'job', 'home'" in header
    assert found.predictor.verify(data=found.rows).rows_without_score == refused > 3
    result = found.predictor.calibrate(data=found.rows.assign(y=1), label="y")
    assert (result.rows, result.rows_without_score) == (len(found.rows) - refused, refused)


def test_verify_fails_if_the_sql_scores_a_row_that_the_pipeline_refuses(duck, monkeypatch):
    monkeypatch.setattr("xgb2sql.sql.query.formulas.FormulaWriter.all_of", lambda *_: "TRUE")
    predictor = case("strict").predictor
    assert not predictor.verify()
    assert duck.run(*predictor.verification_sql())["mismatches"] != [0]


def test_float32_is_taken_from_the_data_and_otherwise_float64_is_assumed_aloud(tmp_path):
    found = case("usual", "float32")
    with pytest.warns(xgb2sql.Note, match="Assumed.*'income', 'debt', 'age' as float64"):
        assuming = xgb2sql.compile(found.fitted)
    assert "-- Assumed" in assuming.sql() and "Assumed" in str(assuming.verify())
    assert not assuming.verify(data=found.rows)
    assert found.predictor.verify(data=found.rows) and "Assumed" not in found.predictor.sql()
    found.rows.to_parquet(tmp_path / "rows.parquet")
    for data in tmp_path / "rows.parquet", tmp_path, found.table:
        assert xgb2sql.compile(found.fitted, data=data).fingerprint == found.predictor.fingerprint
    assert found.predictor.verify(data=found.table)
    assert assuming.fingerprint != found.predictor.fingerprint


def test_null_is_the_missing_marker_that_training_saw(duck):
    rows = pipelines.frame(400, seed=0)
    rows["job"] = rows.job.where(rows.job.notna(), None)
    fitted = before(columns(texts=one_hot())).fit(rows, pipelines.target("binary", rows))
    found, nan = Case(fitted, rows), rows.assign(job=rows.job.where(rows.job.notna(), np.nan))
    assert not np.allclose(fitted.predict_proba(rows), fitted.predict_proba(nan))
    found.check(found.score(duck))
    assert found.predictor.verify(data=rows) and not found.predictor.verify(data=nan)


@pytest.mark.parametrize("numbers", ["float64", "float32"])
def test_booleans_and_narrow_integers(duck, numbers):
    rows = pipelines.frame(400, seed=0, numbers=numbers)
    y = pipelines.target("binary", rows)
    rows = rows.assign(job=rows.job == "fixed", home=rows.home == "rent")
    rows = rows.astype({"age": "int8", "term": "int16"})
    found = Case(before(SimpleImputer(), pre.StandardScaler()).fit(rows, y), rows)
    found.check(found.score(duck))
    assert found.predictor.verify()
    assert "-- Needs booleans: job, home" in found.predictor.sql()


@pytest.mark.parametrize(
    ("dtype", "step"),
    [
        ("Float32", pre.StandardScaler()),
        ("float32[pyarrow]", pre.StandardScaler()),
        ("Int16", function(np.log1p)),
        ("Int64", pre.RobustScaler()),
    ],
)
def test_the_nullable_types_of_pandas(duck, dtype, step):
    rows = pipelines.frame(400, seed=0)
    y, rows = pipelines.target("binary", rows), rows[pipelines.NUMBERS]
    rows = (rows.round() if "Int" in dtype else rows).astype(dtype)
    found = Case(before(step).fit(rows, y), rows)
    found.check(found.score(duck))
    assert found.predictor.verify() and found.predictor.verify(data=rows)


@pytest.mark.parametrize("typed", [True, False])
def test_an_imputers_text_does_not_make_numbers_text(duck, typed):
    rows = pipelines.frame(400, seed=0)
    y = pipelines.target("binary", rows)
    rows = rows.assign(owes=rows.debt > 0, empty=pd.Series(np.nan, rows.index, object))
    filling = SimpleImputer(strategy="constant", fill_value="missing")
    steps = make_column_transformer(
        (make_pipeline(filling, one_hot()), ["job", "term", "owes"]), (one_hot(), ["home", "empty"])
    )
    found = Case(before(steps).fit(rows, y), rows)
    found.predictor = xgb2sql.compile(found.fitted, data=rows if typed else None)
    found.check(found.score(duck))
    assert found.predictor.verify()


@pytest.mark.parametrize(
    ("values", "step", "message"),
    [
        (["a", None, np.nan, "b"], one_hot(), "None and NaN for two labels"),
        ([12, 24, "long", 12], ce.OrdinalEncoder(), "not all text or all numbers"),
        (pd.date_range("2024-01-01", periods=4), pre.StandardScaler(), "holds dates"),
    ],
)
def test_a_column_that_no_table_can_match(values, step, message):
    rows = pd.DataFrame({"x": pd.Series(list(values) * 20, dtype=getattr(values, "dtype", object))})
    fitted = before(step).fit(rows, [0, 1] * 40)
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        xgb2sql.compile(fitted, data=rows)


def test_a_pipeline_does_not_vouch_for_an_expression_or_for_rows_that_it_refuses():
    found = case("usual")
    upper = xgb2sql.verify(found.fitted, data=found.rows, columns={"job": "UPPER(job)"})
    assert not upper and "labels that training never saw" in str(upper)
    assert found.predictor.verify(data=found.rows.assign(job="unseen"))
    nothing = case("strict").predictor.verify(data=found.rows.assign(job="unseen"))
    assert not nothing and "No row gets a score" in str(nothing)


def test_categories_that_xgboost_takes_itself(duck):
    rows = pipelines.frame(400, seed=0).replace({"l'été": "summer"})
    y, rows = (
        pipelines.target("binary", rows),
        rows.astype(dict.fromkeys(["job", "term"], "category")),
    )
    steps = make_column_transformer((pre.RobustScaler(), ["age"]), ("passthrough", ["job", "term"]))
    fitted = make_pipeline(
        steps.set_output(transform="pandas"), classifier(enable_categorical=True)
    )
    found = Case(fitted.fit(rows, y), rows)
    found.check(found.score(duck))
    assert found.predictor.verify() and found.predictor.verify(data=rows)


def test_a_category_that_an_imputer_adds(duck):
    if not hasattr(xgboost.Booster, "get_categories"):
        pytest.skip("a model stores its labels from xgboost 3.1")
    rows = pipelines.frame(400, seed=0).replace({"l'été": "summer"})
    y, rows = pipelines.target("binary", rows), rows[["age", "job"]].astype({"job": "category"})
    fitted = make_pipeline(imputation.CategoricalImputer(), classifier(enable_categorical=True))
    found = Case(fitted.fit(rows, y), rows)
    found.check(found.score(duck))
    assert found.predictor.verify() and found.predictor.verify(data=rows)


def test_a_pipeline_fitted_on_an_array(duck):
    rows = pipelines.frame(400, seed=0)
    array, y = rows[pipelines.NUMBERS].to_numpy("float32"), pipelines.target("binary", rows)
    fitted = before(SimpleImputer(), pre.StandardScaler()).fit(array, y)
    predictor = xgb2sql.compile(fitted, data=array, feature_names=pipelines.NUMBERS)
    duck.load("features", case("usual").table[:400])
    scores = duck.run(predictor.sql())["probability"]
    np.testing.assert_allclose(scores, fitted.predict_proba(array)[:, 1], atol=zoo.TOLERANCE)
    assert predictor.verify(data=array)


def test_a_pipeline_fitted_on_a_sparse_matrix(duck):
    rows = pipelines.frame(400, seed=0)
    dense = pd.get_dummies(rows[pipelines.TEXTS], dtype=float).assign(debt=rows.debt)
    matrix = csr_matrix(dense.to_numpy())
    fitted = before(pre.MaxAbsScaler()).fit(matrix, pipelines.target("binary", rows))
    with pytest.warns(xgb2sql.Note, match="fitted on a sparse matrix"):
        xgb2sql.compile(fitted)
    duck.load("features", pa.table(dense))
    predictor = xgb2sql.compile(fitted, data=matrix, feature_names=dense.columns)
    scores = duck.run(predictor.sql())["probability"]
    np.testing.assert_allclose(scores, fitted.predict_proba(matrix)[:, 1], atol=zoo.TOLERANCE)
    assert predictor.verify(data=matrix)


@pytest.mark.parametrize("kind", ["sparse", "strict", "sigmoid", "linear"])
def test_explanations_are_verified_live_and_from_a_file(kind, tmp_path):
    found = case(kind)
    found.predictor.save(tmp_path / "saved.json")
    assert found.predictor.verify(contributions=True, reasons=2, data=found.rows)
    assert xgb2sql.verify(tmp_path / "saved.json", contributions=True)


def test_early_stopping_holds_inside_a_pipeline(duck):
    steps, rows = fit(usual())
    y = pipelines.target("binary", rows)
    model = classifier(n_estimators=50, early_stopping_rounds=3)
    model.fit(
        steps.transform(rows[:300]), y[:300], eval_set=[(steps.transform(rows[300:]), y[300:])]
    )
    found = Case(make_pipeline(steps, model), rows)
    assert "(the first" in found.predictor.sql()
    found.check(found.score(duck))


@pytest.mark.parametrize(
    ("kind", "name", "wrong"),
    [
        (
            "sigmoid",
            "frontends.sklearn.postprocessing.Postprocessor._falling",
            lambda _, x: call("multiply", x, 0.01),
        ),
        ("pca", "preparation.steps.sklearn._scaled", lambda x, *_: x),
    ],
)
def test_a_library_that_computes_otherwise_is_refused_without_verify(
    monkeypatch, kind, name, wrong
):
    found = case(kind)
    monkeypatch.setattr(f"xgb2sql.{name}", wrong)
    with pytest.raises(xgb2sql.Xgb2SqlError, match="gives other scores than its steps should"):
        xgb2sql.compile(found.fitted, data=found.rows)


def test_compiling_leaves_the_users_pipeline_as_it_was():
    assert "transform" not in vars(case("pca").fitted["pca"])


def test_a_sampler_asks_for_rebalancing(duck):
    found = case("sampled")
    with pytest.warns(xgb2sql.Note, match="RandomUnderSampler.*train_rate.*true_rate"):
        xgb2sql.compile(found.fitted, data=found.rows)
    with warnings.catch_warnings(action="error"):
        rebalanced = Case(found.fitted, found.rows[:400], RATES)
    odds = np.array(rebalanced.expected()["probability"])
    odds = odds / (1 - odds) * 0.05 / 0.95
    np.testing.assert_allclose(rebalanced.score(duck)["probability"], odds / (1 + odds), 1e-4)


def test_rebalancing_keeps_a_threshold_classifiers_decisions(duck):
    found = case("fixed_threshold")
    rebalanced = Case(found.fitted, found.rows, RATES)
    assert rebalanced.score(duck)["predicted_class"] == found.expected()["predicted_class"]
    assert rebalanced.predictor.verify()


def test_an_offset_and_a_transform_apply_to_a_pipeline_too(duck):
    rows = pipelines.frame(400, seed=0)
    y, exposure = pipelines.signal(rows), np.log(rows.term.to_numpy())
    fitted = make_pipeline(usual(), pipelines.regressor())
    fitted.fit(rows, y, xgbregressor__base_margin=exposure)
    found = Case(fitted, rows, {"offset": "LN(term)", "transform": "expm1"})
    expected = np.expm1(fitted.predict(rows, base_margin=exposure))
    zoo.assert_close(found.score(duck), {"prediction": expected})
    assert found.predictor.verify() and found.predictor.verify(data=rows, expected=expected)


class Renamed(pre.StandardScaler):
    pass


class Cautious(xgboost.XGBClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X) / 2


def test_a_subclass_that_overrides_nothing_is_its_base(duck):
    found = Case(*fit(before(columns(Renamed()))))
    found.check(found.score(duck))


@pytest.mark.parametrize(
    ("estimator", "numbers", "message"),
    [
        (before(columns(filled(KNNImputer()))), 64, "KNNImputer at 'columntransformer__n__knnimp"),
        (
            before(columns(imputation.RandomSampleImputer())),
            64,
            "RandomSampleImputer at .*at random",
        ),
        (before(columns(texts=encoding.StringSimilarityEncoder())), 64, "Similarity.* compares"),
        (before(ce.HashingEncoder(cols=pipelines.TEXTS)), 64, "HashingEncoder at .* hashes"),
        (pipelines.fe_numbers(outliers.OutlierTrimmer(fold=99)), 64, "Trimmer at .* drops rows"),
        (make_pipeline(usual(), Cautious()), 64, "Cautious at 'cautious': it overrides"),
        (make_pipeline(usual(), KNeighborsClassifier()), 64, "KNeighborsClassifier at"),
        (make_pipeline(usual()), 64, "it makes no predictions"),
        (
            FixedThresholdClassifier(
                make_pipeline(usual(), classifier(objective="multi:softprob", num_class=2))
            ),
            64,
            "a margin for each class",
        ),
        (VotingClassifier([("a", before(usual()))]), 64, "the VotingClassifier: it counts votes"),
        (before(columns(filled(PCA(2)))), 32, "PCA at .*float32.*on float64"),
        (before(columns(filled(TruncatedSVD(2)))), 32, "TruncatedSVD at .*float32.*on float64"),
        (before(usual(), PCA(2)), 32, "float32.*on float64"),
        (before(columns(filled(pre.QuantileTransformer(), PCA(2)))), 64, "needs its values"),
        (before(columns(filled(PCA(2), pre.KBinsDiscretizer()))), 64, "does not reproduce"),
        (
            TransformedTargetRegressor(before(usual()), func=np.sqrt, inverse_func=np.square),
            64,
            "not numpy's exp or expm1",
        ),
        (
            CalibratedClassifierCV(
                make_pipeline(usual(), classifier(objective="binary:hinge")), cv=2
            ),
            64,
            "binary:hinge",
        ),
    ],
)
def test_what_has_no_exact_sql_is_refused_by_name_and_place(estimator, numbers, message):
    fitted, rows = fit(estimator, f"float{numbers}")
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message) as refusal:
        xgb2sql.compile(fitted, data=rows)
    assert "estimator inside" not in str(refusal.value)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: before(usual()), {}, "XGBClassifier is not fitted"),
        (
            lambda: make_pipeline(usual(), case("usual").fitted[-1]),
            {},
            "ColumnTransformer at 'columntransformer' is not fitted",
        ),
        (lambda: CalibratedClassifierCV(classifier()), {}, "is not fitted"),
        (lambda: case("sigmoid").fitted, RATES, "calibrate on rows with the true class rates"),
        (lambda: case("usual").fitted, {"missing": 0}, "`missing` is for a bare model"),
        (lambda: case("usual").fitted, {"feature_names": ["a"]}, "6 raw columns"),
        (lambda: case("usual").fitted, {"data": pd.Series([1])}, "data is a Series"),
        (lambda: case("amount_logged").fitted, {"transform": "exp"}, "Leave it out"),
    ],
)
def test_bad_usage(make, options, message):
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        xgb2sql.compile(make(), **options)


def test_inspect_speaks_of_raw_columns():
    summary = case("target").predictor.inspect()
    assert {"job", "term"} <= {column.name for column in summary.columns} <= {*case("target").rows}
    assert summary.needs == ()
