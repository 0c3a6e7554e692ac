"""scikit-learn's own models, and ensembles of any library's."""

import json
import subprocess
import sys
import warnings
from functools import cache, partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble as e
from sklearn import linear_model as lm
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import xgb2sql
from tests import engines, zoo
from tests.libraries import (
    BINARY,
    DOUBLES,
    NUMBERS,
    POSITIVE,
    ROWS,
    SIGNAL,
    THREE,
    TRAIN,
    TWO_TARGETS,
    WHOLE,
    assert_same,
    contributions,
    run,
)
from xgb2sql import Xgb2SqlError

FEW = {"n_estimators": 4, "random_state": 0}
SMALL = FEW | {"max_depth": 4}
LIGHT = SMALL | {"verbose": -1, "n_jobs": 1}
HIST = {"max_iter": 4, "max_depth": 4, "min_samples_leaf": 5}


def prepared(model, encoder=None):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, ["job"]), (numbers, NUMBERS)), model)


def three_libraries():
    return [
        ("x", xgboost.XGBClassifier(**SMALL, n_jobs=1)),
        ("l", lightgbm.LGBMClassifier(**LIGHT)),
        ("f", e.RandomForestClassifier(**SMALL)),
        ("r", lm.LogisticRegression()),
    ]


CODES = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=99)
REGRESSIONS = [
    ("p", lightgbm.LGBMRegressor(objective="poisson", **LIGHT)),
    ("t", TransformedTargetRegressor(lm.Ridge(), func=np.log, inverse_func=np.exp)),
    ("d", "drop"),
    ("e", e.ExtraTreesRegressor(**SMALL)),
]
ALL = list(TRAIN)
# Each with its target and its columns.
MODELS = {
    "tree": (DecisionTreeClassifier(random_state=0), THREE, NUMBERS),
    "float32_leaves": (DecisionTreeRegressor(random_state=0), SIGNAL.astype("float32"), NUMBERS),
    "forest": (e.RandomForestClassifier(10, random_state=0), BINARY, NUMBERS),
    "extra_trees": (e.ExtraTreesClassifier(**FEW), THREE, WHOLE),
    "two_targets": (e.RandomForestRegressor(**SMALL), TWO_TARGETS * 1.5, NUMBERS),
    "two_labels": (e.RandomForestClassifier(**SMALL), TWO_TARGETS, NUMBERS),
    "boosting": (e.GradientBoostingClassifier(**SMALL), THREE, WHOLE),
    "exponential": (e.GradientBoostingClassifier(loss="exponential", **SMALL), BINARY, WHOLE),
    "quantile": (e.GradientBoostingRegressor(loss="quantile", **SMALL), SIGNAL, WHOLE),
    "histogram": (e.HistGradientBoostingClassifier(**HIST), BINARY, ALL),
    "poisson": (e.HistGradientBoostingRegressor(loss="poisson", **HIST), POSITIVE, NUMBERS),
    "codes": (
        prepared(e.HistGradientBoostingClassifier(categorical_features=[0], **HIST), CODES),
        THREE,
        ALL,
    ),
    "linear": (lm.LinearRegression(), TWO_TARGETS * 1.5, WHOLE),
    "lasso": (prepared(lm.Lasso(0.1)), SIGNAL, ALL),
    "logistic": (prepared(lm.LogisticRegression()), BINARY, ALL),
    "softmax": (lm.LogisticRegression(), THREE, WHOLE),
    "gamma": (prepared(lm.GammaRegressor()), POSITIVE, ALL),
    "calibrated": (CalibratedClassifierCV(lm.LogisticRegression(), cv=2), THREE, WHOLE),
    "calibrated_forest": (
        CalibratedClassifierCV(e.RandomForestClassifier(**SMALL), cv=2),
        BINARY,
        NUMBERS,
    ),
    "calibrated_one_vs_rest": (
        CalibratedClassifierCV(OneVsRestClassifier(lm.LogisticRegression()), cv=2),
        THREE,
        WHOLE,
    ),
    "voting": (
        prepared(e.VotingClassifier(three_libraries(), voting="soft", weights=[1, 2, 3, 0.5])),
        THREE,
        ALL,
    ),
    "voting_regression": (e.VotingRegressor(REGRESSIONS), POSITIVE, WHOLE),
    "stacking": (e.StackingClassifier(three_libraries()[1:], cv=2), BINARY, WHOLE),
    "stacking_regression": (e.StackingRegressor(REGRESSIONS, cv=2), POSITIVE, WHOLE),
    "one_vs_rest": (OneVsRestClassifier(lightgbm.LGBMClassifier(**LIGHT)), THREE, ALL),
    "multi_label": (OneVsRestClassifier(lm.LogisticRegression()), TWO_TARGETS, WHOLE),
    "multi_output": (MultiOutputClassifier(lightgbm.LGBMClassifier(**LIGHT)), TWO_TARGETS, NUMBERS),
    "multi_output_regression": (MultiOutputRegressor(lm.Ridge()), TWO_TARGETS * 1.5, WHOLE),
}


@cache
def fitted(name):
    model, y, columns = MODELS[name]
    return clone(model).fit(TRAIN[columns], y)


def check(engine, name, predictor=None, **options):
    tolerance = zoo.TOLERANCE if name == "voting" else DOUBLES  # it has a model of xgboost
    assert_same(engine, fitted(name), ROWS[MODELS[name][2]], predictor, tolerance, **options)


@pytest.mark.thorough
@pytest.mark.parametrize("name", MODELS)
def test_every_kind_scores_verifies_and_is_saved(duck, tmp_path, name):
    live = xgb2sql.compile(fitted(name))
    live.save(tmp_path / "saved.json")
    saved = xgb2sql.compile(tmp_path / "saved.json")
    assert saved.sql() == live.sql()
    check(duck, name, saved)
    for report in live.verify(data=ROWS[MODELS[name][2]]), saved.verify(margin=True):
        assert report.ok, report


def test_an_ensemble_on_every_engine(engine):
    check(engine, "stacking")


@cache
def deep():
    """Each split peels off a few rows, to the left and to the right in turn."""
    x = np.array([(-1) ** n * 2.5 ** (n // 2) for n in range(170)])
    rows = pd.DataFrame({"x": np.arange(170.0) * np.sign(x)})
    return DecisionTreeRegressor(random_state=0).fit(rows, np.abs(x) * (2 + np.sign(x))), rows


def test_a_deep_tree_on_every_engine(engine):
    model, rows = deep()
    assert model.get_depth() >= 69
    assert_same(engine, model, rows)


def test_a_forests_ties_are_exact(duck):
    """Ten times 0.1 is not 1, so the votes are counted before they are divided."""
    model, rows = fitted("forest"), ROWS[NUMBERS]
    expected = model.predict_proba(rows)[:, 1]
    assert 0.5 in expected
    assert run(duck, xgb2sql.compile(model), rows)["probability"] == expected.tolist()


def test_a_forest_in_parts(duck):
    predictor = xgb2sql.compile(fitted("forest"))
    options = {"max_bytes": 20_000, "statement": "table", "name": "scores", "keep": "id"}
    expected = run(duck, predictor, ROWS[NUMBERS])
    statements = predictor.statements(**options)
    assert len(statements) > 2
    for statement in statements:
        duck.run(statement)
    assert zoo.by_id(duck.run("FROM scores")) == expected
    assert predictor.verify(max_bytes=20_000).ok
    for query in predictor.verification_sql(max_bytes=20_000):
        assert duck.run(query)["mismatches"] == [0]
    with pytest.raises(Xgb2SqlError, match="lower max_depth, max_leaf_nodes or n_estimators"):
        predictor.sql(max_bytes=20_000)


@pytest.mark.thorough
@settings(max_examples=20)
@given(
    pools=st.lists(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=8), min_size=1, max_size=3),
    name=st.sampled_from(["tree", "extra_trees", "boosting", "quantile", "poisson", "linear"]),
    merge=st.booleans(),
    seed=st.integers(0, 99),
)
def test_random_models(pools, name, merge, seed):
    rng, (model, y, _) = np.random.default_rng(seed), MODELS[name]
    rows = pd.DataFrame({f"x{i}": rng.choice([*pool, 1], 60) for i, pool in enumerate(pools)})
    model = clone(model).fit(rows, y[:60])
    predictor = xgb2sql.compile(model)
    # On so few values classes tie to the last digit, and verify judges those.
    result = run(engines.DuckDB(), predictor, rows, merge_trees=merge)
    found = [own for name, own in result.items() if name != "predicted_class"]
    expected = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
    np.testing.assert_allclose(np.transpose(found), expected.reshape(60, -1), DOUBLES, DOUBLES)
    report = predictor.verify(merge_trees=merge)
    assert report.ok, report


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["forest", "quantile", "poisson", "extra_trees"])
def test_contributions_equal_shaps(duck, name):
    import shap

    model, rows = fitted(name), ROWS[MODELS[name][2]][11:60]
    predictor, explainer = xgb2sql.compile(model), shap.TreeExplainer(model)
    options = {"contributions": True} | ({"explain_output": "2"} if name == "extra_trees" else {})
    expected = explainer.shap_values(rows).reshape(*rows.shape, -1)[:, :, -1]
    expected = np.column_stack([expected, [np.ravel(explainer.expected_value)[-1]] * len(rows)])
    found = contributions(run(duck, predictor, rows, **options), rows)
    np.testing.assert_allclose(found, expected, 0, DOUBLES)
    report = predictor.verify(**options)
    assert report.ok, report
    assert "against shap" in report.method


def test_contributions_that_shap_cannot_check_are_said_to_be_so():
    report = xgb2sql.verify(fitted("histogram"), reasons=2)
    assert report.ok, report
    assert "the shap package cannot" in report.not_covered[0]


def test_rebalancing_is_for_log_odds(duck):
    model, rows = fitted("exponential"), ROWS[WHOLE][11:]
    bad, good = model.predict_proba(rows).T
    predictor = xgb2sql.compile(model, negative_fraction=0.1)
    found = run(duck, predictor, rows)["probability"]
    np.testing.assert_allclose(found, good / (good + 10 * bad), DOUBLES)
    assert predictor.verify().ok
    for name in "forest", "stacking":
        with pytest.raises(Xgb2SqlError, match="Rebalancing corrects log-odds"):
            xgb2sql.compile(fitted(name), negative_fraction=0.1)


def ratios(rows):
    return rows[["job"]].assign(burden=rows.debt / rows.age, size=np.log(rows.income), one=1.0)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["softmax", "boosting", "histogram", "stacking"])
def test_own_code(duck, name):
    """Most of these raise an error on a NULL, so such rows get no score."""
    histogram = name == "histogram"

    def prepare(rows):
        return ratios(rows) if histogram else ratios(rows).drop(columns="job").fillna({"size": 0})

    model = clone(MODELS[name][0]).fit(prepare(TRAIN), MODELS[name][1])
    predictor = xgb2sql.compile(model, prepare=prepare, data=TRAIN)
    rows = ROWS[ROWS.job != "pilot"]
    found = run(duck, predictor, rows)
    scored = np.array([x is not None for x in found["predicted_class"]])
    assert scored.tolist() == (histogram | rows[WHOLE].notna().all(axis=1)).tolist()
    expected = model.predict_proba(prepare(rows)[scored])[:, -1]
    last = np.array(found.get("probability") or found["probability_2"], float)
    np.testing.assert_allclose(last[scored], expected, DOUBLES)
    assert predictor.verify().ok


def test_a_list_is_averaged(duck, tmp_path):
    y, rows = (BINARY == "good").astype(int), ROWS[NUMBERS]
    models = [model.fit(TRAIN[NUMBERS], y) for _, model in three_libraries()[:3]]
    expected = np.mean([model.predict_proba(rows)[:, 1] for model in models], axis=0)
    models[0].save_model(tmp_path / "fold.json")
    for given_ in models, [tmp_path / "fold.json", models[1].booster_, models[2]]:
        predictor = xgb2sql.compile(given_)
        result = run(duck, predictor, rows)
        np.testing.assert_allclose(result["probability"], expected, 0, zoo.TOLERANCE)
        assert result["predicted_class"] == (expected > 0.5).tolist()
        assert predictor.verify().ok


def test_the_folds_of_lightgbms_cv_are_averaged(duck):
    settings = {"verbose": -1, "num_threads": 1, "num_leaves": 4}
    data = lightgbm.Dataset(TRAIN, SIGNAL)
    folds = lightgbm.cv(settings, data, 3, nfold=2, stratified=False, return_cvbooster=True)
    expected = np.mean(folds["cvbooster"].predict(ROWS), axis=0)
    found = run(duck, xgb2sql.compile(folds["cvbooster"]), ROWS)["prediction"]
    np.testing.assert_allclose(found, expected, DOUBLES)


@pytest.mark.parametrize(
    "model", [lightgbm.LGBMRegressor(**LIGHT), e.HistGradientBoostingRegressor(**HIST)]
)
def test_folds_that_know_different_labels(duck, model):
    kept = (TRAIN.job != "blue collar").to_numpy()
    fewer = TRAIN[kept].assign(job=TRAIN.job[kept].cat.remove_unused_categories())
    folds = [clone(model).fit(TRAIN, SIGNAL), clone(model).fit(fewer, SIGNAL[kept])]
    expected = np.mean([fold.predict(ROWS) for fold in folds], axis=0)
    for order in folds, folds[::-1]:
        found = run(duck, xgb2sql.compile(order), ROWS)["prediction"]
        np.testing.assert_allclose(found, expected, DOUBLES)


def test_a_category_for_one_model_and_a_number_for_another(duck):
    trees = e.HistGradientBoostingRegressor(categorical_features=["age"], **HIST)
    model = e.VotingRegressor([("r", lm.Ridge()), ("t", trees)]).fit(TRAIN[WHOLE], SIGNAL)
    assert_same(duck, model, ROWS[WHOLE].assign(age=ROWS.age + ROWS.index % 2 * 100))
    model.set_params(t=lightgbm.LGBMRegressor(**LIGHT))
    rows = TRAIN[WHOLE].astype({"age": "category"})
    with pytest.raises(Xgb2SqlError, match="'age' is taken both as a category and as a number"):
        xgb2sql.compile(model.fit(rows, SIGNAL), data=rows)


def test_a_category_that_was_always_missing(duck):
    model = e.HistGradientBoostingRegressor(**HIST)
    model.fit(TRAIN.assign(note=pd.Categorical([None] * len(TRAIN))), SIGNAL)
    assert_same(duck, model, ROWS.assign(note=pd.Categorical(["new"] * len(ROWS))))


@pytest.mark.parametrize("front", ["passthrough", make_column_transformer(("passthrough", WHOLE))])
def test_a_linear_model_of_narrow_types(duck, front):
    rows = TRAIN[WHOLE].astype({"age": "int8", "debt": "float32"})
    model = make_pipeline(front, lm.LogisticRegression()).fit(TRAIN[WHOLE], BINARY)
    assert_same(duck, model, rows, predictor := xgb2sql.compile(model, data=rows))
    assert predictor.verify().ok


@pytest.mark.parametrize("dummies", [pd.get_dummies, partial(pd.get_dummies, drop_first=True)])
def test_get_dummies_itself_in_front_of_a_linear_model(duck, dummies):
    rows = TRAIN.drop(columns="income")
    model = lm.Ridge().fit(dummies(rows), SIGNAL)
    found = run(duck, xgb2sql.compile(model, prepare=dummies, data=rows), rows)["prediction"]
    np.testing.assert_allclose(found, model.predict(dummies(rows)), DOUBLES)


def test_a_forest_takes_no_null_in_a_sparse_matrix(duck):
    steps = (OneHotEncoder(), ["job"]), ("passthrough", WHOLE)
    encoder = make_column_transformer(*steps, sparse_threshold=1)
    model = make_pipeline(encoder, e.RandomForestRegressor(**SMALL)).fit(TRAIN, SIGNAL)
    predictor = xgb2sql.compile(model, prepare=lambda rows: rows.copy(), data=TRAIN)
    assert assert_same(duck, model, ROWS[2:11], predictor)["prediction"][0] is None


def test_one_vs_rest_where_no_tree_claims_a_row(duck):
    model = OneVsRestClassifier(DecisionTreeClassifier(random_state=0)).fit(TRAIN[WHOLE], THREE)
    with warnings.catch_warnings(action="ignore"):
        expected = model.predict_proba(rows := ROWS[WHOLE][11:])
        found = run(duck, xgb2sql.compile(model), rows)
    assert (np.nansum(expected, axis=1) == 0).any()
    scores = np.array([found[f"probability_{label}"] for label in range(3)], float)
    np.testing.assert_allclose(scores.T, expected, DOUBLES)


def test_a_saved_model_needs_no_library(tmp_path):
    xgb2sql.compile(fitted("voting")).save(path := tmp_path / "saved.json")
    assert json.loads(path.read_text())["xgb2sql_predictor"] == 2
    program = """
import sys, xgb2sql
sys.modules.update(lightgbm=None, xgboost=None, sklearn=None)
print(xgb2sql.verify(sys.argv[1]))
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert done.stdout.startswith("OK"), done.stderr


def test_only_a_category_of_an_array_refuses_infinity():
    rows = np.column_stack([TRAIN.grade.cat.codes, TRAIN.age])
    model = e.HistGradientBoostingRegressor(categorical_features=[0], **HIST).fit(rows, SIGNAL)
    report = xgb2sql.verify(model)
    assert report.ok, report
    assert report.rows_without_score


class Capped(lm.Ridge):
    def predict(self, rows):
        return super().predict(rows).clip(0, 1)


TWO = three_libraries()[2:]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(), "the SVC: xgb2sql does not know it. It compiles XGBoost, LightGBM"),
        (e.AdaBoostClassifier(n_estimators=2), "AdaBoostClassifier.*Use gradient boosting"),
        (lm.RidgeClassifier(), "no logistic probabilities. Fit a LogisticRegression"),
        (Capped(), "it overrides what Ridge computes"),
        (e.GradientBoostingRegressor(init=lm.Ridge(), **FEW), "Fit it without init"),
        (e.VotingClassifier(TWO), "Set voting='soft'"),
        (e.StackingClassifier(TWO, passthrough=True, cv=2), "Set passthrough=False"),
        (e.StackingClassifier(TWO, DecisionTreeClassifier(), cv=2), "End in one of .* linear"),
        (lm.SGDClassifier("log_loss"), "each class against the rest"),
    ],
    ids=lambda x: "" if isinstance(x, str) else type(x).__name__,
)
def test_other_models_are_refused_by_name(model, message):
    rows = TRAIN[WHOLE] / 100
    with pytest.raises(Xgb2SqlError, match=message):
        xgb2sql.compile(model.fit(rows, THREE))


def test_what_else_is_refused():
    other = lm.LogisticRegression().fit(TRAIN[WHOLE[::-1]], THREE)
    for model, options, message in (
        (e.RandomForestClassifier(), {}, "is not fitted"),
        ([], {}, "empty"),
        ([fitted("softmax"), fitted("exponential")], {}, "different classes"),
        ([fitted("softmax"), other], {}, "in another order"),
        (fitted("stacking"), {"reasons": 1}, "An ensemble has no one margin"),
        (fitted("logistic"), {"reasons": 1}, "a linear model has no exact SHAP values"),
        (fitted("logistic"), {"offset": "age"}, "takes no base_margin"),
        (fitted("softmax"), {"dummies": "job"}, "give the code that makes the dummies"),
        (fitted("voting_regression"), {"transform": "exp"}, "TransformedTargetRegressor around"),
    ):
        with pytest.raises(Xgb2SqlError, match=message):
            xgb2sql.to_sql(model, **options)
