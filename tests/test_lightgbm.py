import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xgb2sql
from tests import engines
from tests.conftest import explaining, on
from tests.libraries import (
    BINARY,
    DOUBLES,
    JOBS,
    NUMBERS,
    POSITIVE,
    ROWS,
    SIGNAL,
    THREE,
    TRAIN,
    assert_same,
    contributions,
    run,
)
from xgb2sql import Note, Xgb2SqlError

USUAL = {"n_estimators": 5, "num_leaves": 8, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
USUAL |= {"min_data_per_group": 5, "cat_smooth": 1, "learning_rate": 0.4}
FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
KINDS = {
    "binary": (BINARY, {"sigmoid": 0.5}),
    "multiclass": (THREE, {}),
    "ova": (THREE, {"objective": "multiclassova"}),
    "forest": (BINARY, FOREST),
    "zeros": (SIGNAL, {"zero_as_missing": True}),
    "no_missing": (SIGNAL, {"use_missing": False}),
    "dart": (SIGNAL, {"boosting_type": "dart", "objective": "huber"}),
    "sqrt": (SIGNAL, {"reg_sqrt": True}),
    "tweedie": (POSITIVE, {"objective": "tweedie"}),
    "entropy": (THREE / 2, {"objective": "cross_entropy"}),
    "softplus": (THREE / 2, {"objective": "cross_entropy_lambda"}),
    "linear": (SIGNAL, {"linear_tree": True}),
}


def estimator(y=BINARY, **settings):
    kind = lightgbm.LGBMRegressor if y.dtype.kind == "f" else lightgbm.LGBMClassifier
    return kind(**USUAL | settings)


@cache
def fitted(kind):
    y, settings = KINDS[kind]
    return estimator(y, **settings).fit(TRAIN[columns_of(kind)], y)


def columns_of(kind):
    return [*NUMBERS, "job"] if kind == "linear" else list(TRAIN)


def text_of(kind="binary"):
    return fitted(kind).booster_.model_to_string()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_scores_and_verifies(duck, kind):
    rows, predictor = ROWS[columns_of(kind)], xgb2sql.compile(fitted(kind))
    assert_same(duck, fitted(kind), rows, predictor, merge_trees=kind == "zeros")
    report = predictor.verify()
    assert report.ok, report
    assert report.leaves_reached == report.leaves_reachable
    assert str(report).startswith("OK: the SQL gives LightGBM's answer")


@pytest.mark.parametrize("kind", ["ova", "linear"])
def test_on_every_engine(engine, kind):
    assert_same(engine, fitted(kind), ROWS[columns_of(kind)])


@on("duck", "postgres")
@pytest.mark.parametrize("kind", [bool, int])
def test_a_column_of_0_and_1_may_hold_booleans_or_numbers(engine, kind):
    rows = TRAIN[["debt"]].assign(old=TRAIN.age > 50)
    assert_same(engine, estimator().fit(rows, BINARY), rows.astype({"old": kind})[:50])


@pytest.mark.usefixtures("compact")
@pytest.mark.parametrize("kind", ["linear", "zeros"])
def test_the_compact_form(duck, kind):
    assert_same(duck, fitted(kind), ROWS[columns_of(kind)])


def test_linear_leaves_are_read_back_from_trino():
    assert xgb2sql.verify(fitted("linear"), dialect="trino").ok


def test_verify_sees_an_error_that_float32_would_hide():
    expected = fitted("dart").predict(ROWS)
    assert xgb2sql.verify(fitted("dart"), data=ROWS, expected=expected).ok
    assert not xgb2sql.verify(fitted("dart"), data=ROWS, expected=expected + 1e-9).ok


@pytest.mark.thorough
@settings(max_examples=30)
@given(
    pools=st.lists(
        st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=8), min_size=1, max_size=3
    ),
    kind=st.sampled_from([kind for kind in KINDS if kind != "linear"]),
    leaves=st.integers(2, 20),
    ordered=st.booleans(),
    merge=st.booleans(),
    seed=st.integers(0, 99),
)
def test_random_models(pools, kind, leaves, ordered, merge, seed):
    rng, (y, own) = np.random.default_rng(seed), KINDS[kind]

    def rows(*more):
        numbers = {f"x{i}": rng.choice([*pool, *more], 500) for i, pool in enumerate(pools)}
        codes = rng.integers(-1, 6, 500)
        return pd.DataFrame(numbers).assign(
            k=pd.Categorical.from_codes(codes, [*"fedcba"], ordered)
        )

    train = rows(*[np.nan] * (seed % 2))
    model = estimator(y, num_leaves=leaves, **own).fit(train, y)
    predictor = xgb2sql.compile(model, data=train)
    assert_same(engines.DuckDB(), model, rows(np.nan, 0, 1e-36), predictor, merge_trees=merge)
    report = predictor.verify(merge_trees=merge)
    assert report.ok, report


@explaining
def test_contributions_equal_pred_contrib(engine):
    model = fitted("zeros")
    result = run(engine, xgb2sql.compile(model), ROWS[:20], contributions=True)
    expected = model.predict(ROWS[:20], pred_contrib=True)
    np.testing.assert_allclose(contributions(result, TRAIN), expected, 0, DOUBLES)


@pytest.mark.parametrize("kind", ["forest", "multiclass"])
def test_contributions_verify(kind):
    report = xgb2sql.verify(fitted(kind), contributions=True, reasons=2)
    assert report.ok, report
    assert "against pred_contrib" in report.method


def test_linear_trees_have_no_contributions():
    with pytest.raises(Xgb2SqlError, match="Linear trees have no exact SHAP values"):
        xgb2sql.to_sql(fitted("linear"), contributions=True)


def test_rebalancing_and_class_weights(duck):
    model = estimator(scale_pos_weight=3, sigmoid=2).fit(TRAIN, BINARY)
    predictor = xgb2sql.compile(model, undo_class_weight=True, negative_fraction=0.1)
    bad, good = model.predict_proba(ROWS).T
    found = run(duck, predictor, ROWS)["probability"]
    np.testing.assert_allclose(found, good / (good + 30 * bad), DOUBLES)
    assert predictor.verify().ok
    with pytest.warns(Note, match="is_unbalance"):
        xgb2sql.compile(estimator(is_unbalance=True).fit(TRAIN, BINARY))


def test_fewer_rounds_of_a_forest_and_an_init_score(duck):
    predictor = xgb2sql.compile(fitted("forest"), iterations=2)
    expected = fitted("forest").predict_proba(ROWS, num_iteration=2)[:, 1]
    np.testing.assert_allclose(run(duck, predictor, ROWS)["probability"], expected, DOUBLES)
    assert predictor.verify(contributions=True).ok

    predictor = xgb2sql.compile(fitted("tweedie"), offset="LN(age)")
    found = np.array(run(duck, predictor, ROWS)["prediction"], float)
    np.testing.assert_allclose(found, fitted("tweedie").predict(ROWS) * ROWS.age, DOUBLES)
    assert predictor.verify().ok


def spaced(rows):
    return pd.get_dummies(rows.assign(burden=rows.debt / rows.age), columns=["job"]).drop(
        columns="job_pilot", errors="ignore"
    )


def encoded():
    steps = (OneHotEncoder(handle_unknown="ignore"), ["job"]), (StandardScaler(), NUMBERS)
    return make_column_transformer(*steps, sparse_threshold=1)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(encoded(), estimator(zero_as_missing=True)),
        make_pipeline(encoded().set_params(sparse_threshold=0), estimator(linear_tree=True)),
        CalibratedClassifierCV(estimator(), cv=2),
    ],
    ids=["sparse", "linear", "calibrated"],
)
def test_pipelines_and_saving(duck, tmp_path, model):
    xgb2sql.compile(model.fit(TRAIN, BINARY), data=TRAIN).save(tmp_path / "saved.json")
    assert_same(duck, model, ROWS, saved := xgb2sql.compile(tmp_path / "saved.json"))
    assert saved.verify().ok


def test_own_code_with_spaces_in_its_names(duck):
    model = estimator(n_estimators=12).fit(spaced(TRAIN), BINARY)
    predictor = xgb2sql.compile(model.booster_, prepare=spaced, data=TRAIN)
    rows = ROWS[ROWS.job != "pilot"]
    expected = model.predict_proba(spaced(rows))[:, 1]
    np.testing.assert_allclose(run(duck, predictor, rows)["probability"], expected, DOUBLES)
    assert "'blue collar'" in predictor.sql()
    assert predictor.verify().ok
    assert predictor.verify(data=ROWS, reasons=2).ok


def test_dummies_and_names_with_spaces(duck):
    rows = {"train": TRAIN, "new": ROWS}
    rows = {key: own[["age", "job"]].rename(columns={"age": "my age"}) for key, own in rows.items()}
    train = pd.get_dummies(rows["train"])
    model = estimator().fit(train, BINARY)
    expected = model.predict_proba(pd.get_dummies(rows["new"])[list(train)])[:, 1]
    predictor = xgb2sql.compile(model, dummies="job", data=rows["train"])
    np.testing.assert_allclose(run(duck, predictor, rows["new"])["probability"], expected, DOUBLES)
    assert predictor.verify().ok


def test_labels_that_could_be_those_of_either_column(duck):
    """An ordered category of numbers, beside a categorical column of as many integers."""
    rng = np.random.default_rng(0)
    size = pd.Categorical(rng.choice([10, 20, 30], 500), ordered=True)
    rows = pd.DataFrame({"size": size, "shop": rng.integers(0, 3, 500)})
    y = rng.normal(size=500) + size.codes + (rows.shop == 1).to_numpy()
    model = estimator(y).fit(rows, y, categorical_feature=["shop"])
    with pytest.raises(Xgb2SqlError, match="does not show whether 'size', 'shop' had labels"):
        xgb2sql.compile(model)
    for told in {"data": rows}, {"categories": {"size": [10, 20, 30]}}:
        assert_same(duck, model, rows, xgb2sql.compile(model, **told))


def zones(ordered):
    """The last zone never occurs, so that the list of zones fits the numbers of children best."""
    rng = np.random.default_rng(0)
    zone = pd.Categorical(rng.choice([1, 2, 3, 4], 500), [1, 2, 3, 4, 5], ordered)
    rows = pd.DataFrame({"own children": rng.integers(0, 5, 500), "zone": zone})
    y = rng.normal(size=500) + rows["own children"].to_numpy() + 3 * (zone == 2)
    return rows, y


@pytest.mark.parametrize("ordered", [False, True])
def test_a_frame_settles_labels_and_spaces_and_they_are_saved(duck, tmp_path, ordered):
    rows, y = zones(ordered)
    model = estimator(y).fit(rows, y)
    search = GridSearchCV(estimator(y), {}, cv=2).fit(rows, y)
    for whole in model, search, [model.booster_] * 2:
        with pytest.raises(Xgb2SqlError, match=r"LightGBM.* 'own_children', 'zone'"):
            xgb2sql.compile(whole)
        xgb2sql.compile(whole, data=rows).save(tmp_path / "saved.json")
        assert_same(duck, model, rows, xgb2sql.compile(tmp_path / "saved.json"))


def test_own_code_settles_labels_and_keeps_its_objects(duck):
    rows, y = zones(ordered=True)
    model, raw, scaler = estimator(y).fit(rows, y), rows.astype(int), StandardScaler().fit([[7]])

    def prepare(table):
        scaler.fit(table)
        return table.astype({"zone": rows.zone.dtype})

    found = run(duck, xgb2sql.compile(model, prepare=prepare, data=raw), raw)
    np.testing.assert_allclose(found["prediction"], model.predict(rows), DOUBLES)
    assert scaler.mean_.tolist() == [7]


def test_a_sparse_matrix_keeps_the_numbers_next_to_zero(duck):
    steps = (OneHotEncoder(handle_unknown="ignore"), ["job"]), ("passthrough", NUMBERS)
    model = make_pipeline(make_column_transformer(*steps, sparse_threshold=1), estimator(SIGNAL))
    predictor = xgb2sql.compile(model.fit(TRAIN, SIGNAL))
    assert "e-35" in predictor.sql()
    assert_same(duck, model, ROWS, predictor)
    assert predictor.verify(contributions=True).ok


def test_so_may_a_table_of_arrow():
    rows = pa.table(TRAIN[NUMBERS])
    search = GridSearchCV(estimator(SIGNAL), {}, cv=2).fit(TRAIN[NUMBERS], SIGNAL)
    assert xgb2sql.compile(search, data=rows).verify().ok


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ({"job": sorted(JOBS)}, "in another order than the model stores: 'clerk'"),
        ({"grade": ["C", "B"]}, "training saw more values"),
        ({"age": [1, 2, 3]}, "leave the feature out if it is a number"),
    ],
)
def test_labels_that_contradict_the_file(categories, message):
    with pytest.raises(Xgb2SqlError, match=message):
        xgb2sql.compile(fitted("binary"), categories=categories)


def test_where_predict_does_more_than_the_file_says(duck):
    with pytest.raises(Xgb2SqlError, match="pred_early_stop=False"):
        xgb2sql.compile(estimator(pred_early_stop=True).fit(TRAIN, BINARY))
    seconds = TRAIN[["age"]].to_numpy(int) * 1001 + 1_700_000_000
    with pytest.warns(Note, match="rounds an array of integers to float32.* 'Column_0'"):
        xgb2sql.compile(estimator().fit(seconds, BINARY))
    with pytest.warns(Note, match="0.5 times the init_score"):
        predictor = xgb2sql.compile(fitted("binary"), offset="0.5 * age / 50")
    raw = fitted("binary").predict(ROWS, raw_score=True) + ROWS.age / 50
    found = np.array(run(duck, predictor, ROWS)["probability"], float)
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-0.5 * raw)), DOUBLES)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub("tree_sizes=.*", "tree_sizes=1 2", text).encode(),
    ],
)
def test_a_file_as_editors_save_it(cli, resave):
    Path("clean.txt").write_text(text_of())
    Path("other.txt").write_bytes(resave(text_of()))
    assert cli("other.txt").stdout == cli("clean.txt").stdout != ""
    assert cli("verify", "other.txt").exit_code == 0


def test_a_cut_file_is_refused_wherever_it_is_cut(tmp_path):
    text, path = text_of().rstrip(), tmp_path / "model.txt"
    for length in range(20, len(text), 37):
        path.write_text(text[:length])
        with pytest.raises(Xgb2SqlError, match=r"is damaged|does not show whether"):
            xgb2sql.compile(path)


@settings(max_examples=300)
@given(
    kind=st.sampled_from(["binary", "linear", "multiclass"]),
    place=st.floats(0, 1, exclude_max=True),
    word=st.sampled_from(["", "-1", "0", "1", "7", "99999999999", "nan", "inf", "x", "1 1", "\n"]),
)
def test_a_damaged_file_compiles_or_is_refused(tmp_path_factory, kind, place, word):
    trees, end, rest = text_of(kind).partition("end of trees")
    words = list(re.finditer(r"[^\s=:]+", trees))
    start, stop = words[int(place**2 * len(words))].span()
    path = tmp_path_factory.getbasetemp() / "damaged.txt"
    path.write_text(trees[:start] + word + trees[stop:] + end + rest)
    try:
        assert "SELECT" in xgb2sql.to_sql(path)
    except Xgb2SqlError as error:
        assert "\n" not in str(error)


def test_a_file_needs_no_library_and_loads_no_xgboost(tmp_path):
    (path := tmp_path / "model.txt").write_text(text_of())
    program = """
import sys, xgb2sql
sys.modules.update(lightgbm=None, xgboost=None, sklearn=None)
xgb2sql.to_sql(sys.argv[1])
try:
    xgb2sql.verify(sys.argv[1])
except xgb2sql.Xgb2SqlError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert "needs LightGBM: pip install lightgbm" in done.stdout, done.stderr


def test_what_it_prints_names_lightgbm(cli):
    Path("model.txt").write_text(text_of())
    Path("dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    TRAIN.assign(y=BINARY == "good").to_csv("rows.csv", index=False)
    printed = [
        cli("model.txt", "--contributions"),
        cli("verify", "model.txt", "--data", "rows.csv"),
        cli("verify", "model.txt", "--emit-sql"),
        cli("inspect", "model.txt"),
        cli("calibration", "model.txt", "--data", "rows.csv", "--label", "y"),
        cli("drift", "model.txt", "--data", "rows.csv", "--reference", "rows.csv"),
        cli("dbt", "model.txt", "--name", "scores", "--ref", "features", "--dialect", "duckdb"),
    ]
    assert [done.exit_code for done in printed] == [0] * len(printed)
    files = [path.read_text() for path in Path().glob("*/**/scores*") if path.is_file()]
    assert Path("tests/scores_matches_lightgbm.sql").exists()
    assert "xgboost" not in "".join([*(done.output for done in printed), *files]).lower()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"CBM1\0\0", "is a CatBoost model"),
        (b'{"model_info": {}, "features_info": {}}', "is a CatBoost model"),
        (b'{"tree_info": [], "max_feature_idx": 3}', "LightGBM's dump_model"),
        (b'{"boosters": [], "best_iteration": -1}', "the folds of lightgbm.cv"),
    ],
)
def test_other_files_are_refused_by_name(refused, content, message):
    Path("model").write_bytes(content)
    assert message in refused("model")
