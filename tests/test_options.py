import re

import numpy as np
import pytest
import xgboost
from scipy.special import expit
from sklearn.pipeline import make_pipeline

import xgb2sql
from tests import zoo
from tests.zoo import Case, assert_close, by_id


@pytest.fixture(scope="module")
def stopped_early():
    rows, noise = zoo.frame(400, seed=0), np.random.default_rng(0).normal(0, 3, 400)
    target = zoo.signal(rows) + noise
    model = xgboost.XGBRegressor(early_stopping_rounds=4, missing=0.0, n_jobs=1)
    model.fit(rows[:200], target[:200], eval_set=[(rows[200:], target[200:])], verbose=False)
    return model, rows


def predictions(duck, model, rows, **options):
    duck.load("features", Case(None, rows).table)
    return by_id(duck.run(xgb2sql.to_sql(model, keep="id", **options)))


def test_a_wrapper_brings_its_best_iteration_and_missing_value(duck, stopped_early):
    model, rows = stopped_early
    assert_close(predictions(duck, model, rows), {"prediction": model.predict(rows)})


def test_a_booster_uses_every_tree_as_its_predict_does(duck, stopped_early):
    booster, rows = stopped_early[0].get_booster(), stopped_early[1]
    assert_close(predictions(duck, booster, rows), {"prediction": booster.inplace_predict(rows)})


def test_a_file_stops_at_its_best_iteration_and_says_so(duck, stopped_early, tmp_path):
    model, rows = stopped_early
    model.get_booster().save_model(tmp_path / "model.json")
    with pytest.warns(xgb2sql.Note, match="Stopping at the best iteration.*iterations='all'"):
        actual = predictions(duck, tmp_path / "model.json", rows, missing=0)
    assert_close(actual, {"prediction": model.predict(rows)})


@pytest.mark.parametrize("kind", ["forest", "dart", "vector_leaves"])
def test_iterations_counts_rounds(duck, kind):
    assert_close(zoo.case(kind).score(duck, iterations=2), zoo.case(kind).expected(rounds=2))


def test_threshold_and_binary_labels(duck):
    case = zoo.case("binary")
    result = case.score(duck, threshold=0.8, class_labels=["stays", "leaves"])
    assert (
        result["predicted_class"]
        == np.where(case.predict()[:, 0] > 0.8, "leaves", "stays").tolist()
    )


@pytest.mark.parametrize("objective", ["reg:logistic", "binary:logitraw"])
def test_a_threshold_gives_classes_to_a_classifier_whose_objective_has_none(
    duck, objective, tmp_path
):
    rows = zoo.frame(300, seed=0)
    model = xgboost.XGBClassifier(objective=objective, n_estimators=5, max_depth=3)
    model.fit(rows, zoo.signal(rows) > 0).save_model(tmp_path / "model.json")
    whole = make_pipeline("passthrough", model)
    for source in tmp_path / "model.json", whole, model:
        with pytest.warns(xgb2sql.Note, match=f"{objective} gives only the column") as caught:
            assert list(predictions(duck, source, rows)) == ["prediction"]
    advised = float(re.findall(r"threshold=([\d.]+)\.", str(caught[-1].message))[-1])

    # Older releases give the log-odds of binary:logitraw as its predict_proba.
    is_raw = (given := model.predict_proba(rows)[:, 1]).min() < 0
    expected = {
        "probability": expit(given) if is_raw else given,
        "predicted_class": model.predict(rows),
    }
    for source in model, whole:
        assert_close(predictions(duck, source, rows, threshold=advised), expected)
    assert xgb2sql.verify(model, threshold=advised) and xgb2sql.verify(
        model, threshold=0.5, data=rows
    )
    assert is_raw or xgb2sql.verify(whole, threshold=advised, data=rows)


def test_whole_numbers_as_labels_stay_numbers(duck):
    result = zoo.case("multiclass").score(duck, class_labels=["10", "20", "-1"])
    assert set(result["predicted_class"]) == {10, 20, -1}
    assert "probability_20" in result


def test_feature_names_for_a_model_without_any(duck):
    case = zoo.case("regression")
    bare = case.booster.copy()
    bare.feature_names = None
    assert "f0, f1, f2" in xgb2sql.to_sql(bare)
    actual = Case(bare, case.rows).score(duck, feature_names=list(case.rows))
    assert_close(actual, case.expected())
    with pytest.raises(xgb2sql.Xgb2SqlError, match="has 2 names, and the model has 4"):
        xgb2sql.to_sql(bare, feature_names=["a", "b"])
    with pytest.raises(xgb2sql.Xgb2SqlError, match="repeats 'a'"):
        xgb2sql.to_sql(bare, feature_names=["a", "b", "a", "c"])


@pytest.mark.parametrize(
    "table", ["sales.customers", '"sales"."odd.name"', "sales.Order Lines", "sales.x; --"]
)
def test_qualified_and_odd_table_names(duck, table):
    case = zoo.case("binary")
    duck.run("CREATE SCHEMA sales")
    duck.load('sales."{}"'.format(table.split(".", 1)[1].strip('"')), case.table)
    assert_close(by_id(duck.run(case.sql(duck, table=table))), case.expected())


def test_features_that_differ_only_in_case_are_refused_where_columns_cannot():
    booster = zoo.case("regression").renamed(["age", "AGE", "c", "d"]).booster
    with pytest.raises(xgb2sql.Xgb2SqlError, match="'age' and 'AGE' would be one column"):
        xgb2sql.to_sql(booster)
    assert xgb2sql.verify(booster, dialect="postgres")
    assert xgb2sql.verify(booster, columns={"AGE": "other"})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (xgboost.XGBClassifier(), "not fitted"),
        (make_pipeline(xgboost.XGBClassifier()), "not fitted"),
        (None, "Cannot compile a NoneType"),
    ],
    ids=["unfitted", "pipeline", "none"],
)
def test_objects_that_are_no_model(model, message):
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        xgb2sql.to_sql(model)


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("binary", ["--dialect", "postgresql"], "Did you mean 'postgres'?"),
        ("binary", ["--keep", "Probability"], "name of an output column"),
        ("binary", ["--column", "prize=x"], "Did you mean 'price'?"),
        ("binary", ["--column", "price"], "FEATURE=SQL"),
        ("binary", ["--column", "price=unit price"], "may need quotes"),
        ("binary", ["--column", "price=1; DROP TABLE t"], "not one expression"),
        ("binary", ["--column", "price="], "not one expression"),
        ("binary", ["--column", "price=a", "--column", "price=b"], "twice"),
        ("binary", ["--feature-names", "a,b,c,d"], "names of its own"),
        ("binary", ["--iterations", "7"], "from 1 to 6"),
        ("binary", ["--iterations", "0"], "from 1 to 6"),
        ("binary", ["--iterations", "most"], "best or all"),
        ("binary", ["--threshold", "50"], "0 to 1"),
        ("binary", ["--threshold", "nan"], "0 to 1"),
        ("binary", ["--class-labels", "a,b,c"], "needs 2 different"),
        ("binary", ["--objective", "reg:gamma"], "for dumps"),
        ("binary", ["--max-bytes", "0"], "1 or more"),
        ("multiclass", ["--class-labels", "a,A,b"], "needs 3 different"),
        ("multiclass", ["--threshold", "0.2"], "is for a binary classifier"),
        ("regression", ["--class-labels", "a,b"], "has no classes"),
        ("linear", ["--iterations", "2"], "Give best or all."),
    ],
)
def test_refusals(refused, saved, kind, flags, message):
    assert message in refused(saved(kind), *flags)


def test_a_note_points_at_the_callers_line():
    with pytest.warns(xgb2sql.Note, match="jit") as caught:
        xgb2sql.to_sql(zoo.case("binary").booster, dialect="postgres")
    assert caught[-1].filename == __file__
