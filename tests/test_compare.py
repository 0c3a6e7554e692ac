"""Old against new. The figures are checked against scikit-learn's, on the models' own scores."""

import json

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.stats import norm, spearmanr
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import xgb2sql
from tests import zoo

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(900, 3)).round(1), columns=["a", "b", "c"])
SIGNAL = ROWS.a + ROWS.b / 2 + ROWS.c + RNG.normal(size=900)
Y, THREE = (SIGNAL > 0.5).astype(int), pd.Series(np.digitize(SIGNAL, [-1, 1]))
OLD, NEW = ["a", "b"], ["a", "c"]


def fitted(columns, y=Y, kind=xgboost.XGBClassifier):
    """So few trees leave many equal scores."""
    return kind(n_estimators=4, max_depth=2, n_jobs=1).fit(ROWS[columns], y)


@pytest.fixture(scope="module")
def models():
    return fitted(OLD), fitted(NEW)


def probabilities(models, rows=ROWS):
    return [model.predict_proba(rows[model.feature_names_in_]).astype(float) for model in models]


def in_order(scores, is_positive):
    """For every pair of a positive and a negative row: 1, or a half for a tie, or 0."""
    return (np.sign(scores[is_positive, None] - scores[None, ~is_positive]) + 1) / 2


def delong(old, new, y):
    """As in DeLong, DeLong and Clarke-Pearson (1988), from the matrices of all pairs."""
    pairs = np.array([in_order(scores, np.asarray(y == 1)) for scores in (old, new)])
    positives, negatives = pairs.shape[1:]
    covariance = np.cov(pairs.mean(axis=2)) / positives + np.cov(pairs.mean(axis=1)) / negatives
    return np.sqrt([-1, 1] @ covariance @ [-1, 1])


def test_the_measures_are_scikit_learns(models):
    found = xgb2sql.compare(*models, data=ROWS, label=Y)
    for measures, both in zip(
        (found.measures_old, found.measures_new), probabilities(models), strict=True
    ):
        p = both[:, 1]
        false_rate, true_rate, _ = metrics.roc_curve(Y, p)
        wanted = {
            "auc": metrics.roc_auc_score(Y, p),
            "ks": max(abs(true_rate - false_rate)),
            "log_loss": metrics.log_loss(Y, p),
            "brier_score": metrics.brier_score_loss(Y, p),
        }
        assert {name: measures[name] for name in wanted} == pytest.approx(wanted, abs=1e-6)
    alone = xgb2sql.calibrate(models[1], data=ROWS, label=Y).curves[0].metrics
    assert found.measures_new["calibration_error"] == pytest.approx(alone.calibration_error)
    assert (found.inputs_added, found.inputs_dropped) == (("c",), ("b",))


def test_the_change_in_auc_gets_delongs_test(models):
    old, new = (p[:, 1] for p in probabilities(models))
    assert len(set(old)) < 100  # so ties matter
    found = xgb2sql.compare(*models, data=ROWS, label=Y).auc_change
    change = metrics.roc_auc_score(Y, new) - metrics.roc_auc_score(Y, old)
    error = delong(old, new, Y)
    interval = norm.interval(0.95, change, error)
    wanted = change, error, *interval, 2 * norm.sf(abs(change) / error)
    assert list(vars(found).values()) == pytest.approx(wanted, rel=1e-9)
    assert found.beyond_chance and "is beyond chance" in str(found)


def test_how_the_scores_moved_and_who_changed(models):
    bands = {"high": 0.6, "middle": 0.3}  # the lowest scores are in none
    label = Y.where(ROWS.index % 7 > 0)
    found = xgb2sql.compare(*models, data=ROWS, label=label, bands=bands, threshold=0.4)
    old, new = (p[:, 1] for p in probabilities(models))
    quantiles = np.percentile(new - old, [0, 5, 50, 95, 100], method="inverted_cdf")
    wanted = old.mean(), new.mean(), abs(new - old).mean(), spearmanr(old, new)[0], *quantiles
    assert list(vars(found.scores[0]).values())[1:] == pytest.approx(wanted, abs=1e-6)
    assert (found.rows, found.rows_with_label) == (900, label.count())

    for moves, changed, choose in (
        (found.classes, found.changed_class, lambda p: (p > 0.4).astype(int).astype(str)),
        (
            found.bands,
            found.changed_band,
            lambda p: np.select([p >= 0.6, p >= 0.3], list(bands), "None"),
        ),
    ):
        groups = label.groupby([choose(old), choose(new)])
        assert {(str(x.old), str(x.new)): x.rows for x in moves} == groups.size().to_dict()
        rates = {(str(x.old), str(x.new)): x.actual for x in moves}
        assert rates == pytest.approx(groups.mean().to_dict())
        assert changed == (choose(old) != choose(new)).sum() > 0


def test_a_model_against_itself(models):
    found = xgb2sql.compare(models[0], models[0], data=ROWS, label=Y, max_auc_drop=0)
    assert found.ok and found.changed_class == 0 and found.auc_change.p_value == 1
    assert "The AUC is the same." in str(found)


def test_too_few_rows_for_the_test(models):
    found = xgb2sql.compare(*models, data=ROWS[:4], label=[1, 0, 0, 0])
    assert found.auc_change.p_value is None and "too few rows" in str(found)


def test_the_order_of_the_classes_does_not_matter(models):
    old = xgb2sql.compile(models[0], class_labels=["good", "bad"], points=(600, 50, 20))
    turned = fitted(NEW, 1 - Y)
    new = xgb2sql.compile(turned, class_labels=["bad", "good"], points=(600, 50, 20))
    found = xgb2sql.compare(old, new, data=ROWS, label=np.where(Y, "bad", "good"))
    bad = turned.predict_proba(ROWS[NEW])[:, 0]
    assert found.auc_new == pytest.approx(metrics.roc_auc_score(Y, bad))
    assert found.changed_class == (models[0].predict(ROWS[OLD]) == turned.predict(ROWS[NEW])).sum()
    assert [each.column for each in found.scores] == ["probability"]


def test_several_classes():
    both = fitted(OLD, THREE), fitted(NEW, THREE)
    found, (old, new) = xgb2sql.compare(*both, data=ROWS, label=THREE), probabilities(both)
    assert found.auc_new == pytest.approx(metrics.roc_auc_score(THREE, new, multi_class="ovr"))
    assert found.measures_old["log_loss"] == pytest.approx(-np.log(old[ROWS.index, THREE]).mean())
    right = (new.argmax(1) == THREE).groupby([old.argmax(1), new.argmax(1)]).mean()
    assert {(x.old, x.new): x.actual for x in found.classes} == pytest.approx(right.to_dict())

    # A bootstrap within each class is an independent estimate of the same standard error.
    rng, members = np.random.default_rng(0), [np.flatnonzero(k == THREE) for k in range(3)]
    gains = [
        in_order(new[:, k], np.array(k == THREE)) - in_order(old[:, k], np.array(k == THREE))
        for k in range(3)
    ]
    draws = np.array(
        [
            np.bincount(np.concatenate([rng.choice(m, len(m)) for m in members]), minlength=900)
            for _ in range(1000)
        ]
    )
    changes = [
        ((draws[:, k == THREE] @ gain) * draws[:, k != THREE]).sum(axis=1) / gain.size
        for k, gain in enumerate(gains)
    ]
    assert found.auc_change.standard_error == pytest.approx(np.mean(changes, 0).std(), rel=0.07)


@pytest.mark.parametrize(
    "new",
    [
        lightgbm.LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1),
        LogisticRegression(),
        VotingClassifier(
            [
                ("a", RandomForestClassifier(3, max_depth=3, random_state=0)),
                ("b", LogisticRegression()),
            ],
            voting="soft",
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_new_model_from_another_library(models, new, tmp_path):
    old, p = (x[:, 1] for x in probabilities([models[0], new.fit(ROWS, Y)]))
    found = xgb2sql.compare(models[0], new, data=ROWS, label=Y)
    assert found.auc_new == pytest.approx(metrics.roc_auc_score(Y, p))
    assert found.auc_change.standard_error == pytest.approx(delong(old, p, Y), rel=1e-4)
    page = xgb2sql.report(new, tmp_path / "r.html", data=ROWS, label=Y)
    assert (
        page.ok
        and f"AUC {found.auc_new:.3f}" in page.path.read_text("utf-8")
        and "xgboost" not in page.path.read_text("utf-8")
    )


@pytest.mark.thorough
def test_rows_beyond_memory(models, tmp_path, monkeypatch):
    """The rows and the two models' scores are several times what DuckDB may hold."""
    copies, connect = 1_500, duckdb.connect
    path, few = tmp_path / "r.parquet", xgb2sql.compare(*models, data=ROWS, label=Y)
    with connect() as connection:
        connection.register("few", ROWS.assign(y=Y))
        connection.sql(f"SELECT few.* FROM few, range({copies})").to_parquet(str(path))
    small = {"memory_limit": "48MB", "threads": "1"}
    monkeypatch.setattr(duckdb, "connect", lambda config: connect(config=config | small))
    found = xgb2sql.compare(*models, data=path, label="y")
    assert found.changed_class == copies * few.changed_class
    assert found.measures_new == pytest.approx(few.measures_new)
    error = few.auc_change.standard_error / copies**0.5
    assert found.auc_change.standard_error == pytest.approx(error, rel=0.005)
    page = xgb2sql.report(models[1], tmp_path / "r.html", data=path, label="y")
    assert f"AUC {few.auc_new:.3f}" in page.path.read_text("utf-8")


def test_regressions():
    both = [fitted(columns, SIGNAL, xgboost.XGBRegressor) for columns in (OLD, NEW)]
    found = xgb2sql.compare(*both, data=ROWS.assign(y=SIGNAL), label="y")
    new = both[1].predict(ROWS[NEW])
    wanted = (
        np.mean(new - SIGNAL),
        metrics.mean_absolute_error(SIGNAL, new),
        metrics.root_mean_squared_error(SIGNAL, new),
    )
    assert list(found.measures_new.values()) == pytest.approx(wanted, abs=1e-6)
    assert (found.changed_class, found.auc_new) == (None, None)
    with pytest.raises(xgb2sql.Xgb2SqlError, match="holds 'high', and the model predicts a number"):
        xgb2sql.compare(*both, data=ROWS, label=["high"] * 900)


def test_rows_that_one_model_refuses_are_counted_and_left_out(models):
    rows = ROWS.assign(home=np.where(ROWS.c > 0, "own", "rent"))
    steps = make_column_transformer((OneHotEncoder(), ["home"]), ("passthrough", ["a"]))
    new = make_pipeline(steps, xgboost.XGBClassifier(n_estimators=3, n_jobs=1)).fit(rows, Y)
    rows.loc[:49, "home"] = "boat"
    found = xgb2sql.compare(models[0], new, data=rows, label=Y)
    assert (found.rows, found.rows_scored_by_old_only) == (850, 50)
    old = models[0].predict_proba(rows[OLD][50:])[:, 1]
    assert found.auc_old == pytest.approx(metrics.roc_auc_score(Y[50:], old))
    assert "Left out: 50 rows for which the new model gives no score" in str(found)
    assert found.ok

    gated = xgb2sql.compare(models[0], new, data=rows, label=Y, max_auc_drop=1)
    assert not gated and json.loads(gated.to_json())["ok"] is False
    assert str(gated).endswith("\nFAILED: 50 rows would no longer get a score.")
    assert xgb2sql.compare(new, models[0], data=rows, label=Y, max_auc_drop=1)


def test_reversed_outcomes_do_not_let_the_worse_model_through(models):
    worse = fitted(["b"])
    assert not xgb2sql.compare(models[1], worse, data=ROWS, label=Y, max_auc_drop=0.01)
    with pytest.raises(xgb2sql.Xgb2SqlError, match="Both models rank worse than chance"):
        xgb2sql.compare(models[1], worse, data=ROWS, label=1 - Y, max_auc_drop=0.01)
    with pytest.warns(xgb2sql.Note, match="Both models rank worse than chance"):
        xgb2sql.compare(models[1], worse, data=ROWS, label=1 - Y)


def test_the_class_that_the_rates_are_of_is_named(models):
    given = {"data": ROWS, "label": np.where(Y, "good", "bad"), "class_labels": ["bad", "good"]}
    assert "of the class 'good'" in str(xgb2sql.compare(*models, **given))
    assert "of the class 'good'" in str(xgb2sql.calibrate(models[0], **given))


def test_a_class_weight_is_noted_for_the_model_that_has_it(models):
    weighted = xgboost.XGBClassifier(n_estimators=2, scale_pos_weight=3).fit(ROWS, Y)
    with pytest.warns(xgb2sql.Note, match="For the new model: scale_pos_weight=3"):
        xgb2sql.compare(models[0], weighted, data=ROWS)


@pytest.mark.parametrize("kind", ["hinge", "multilabel", "quantiles", "fraction", "no_splits"])
def test_other_kinds_of_model(kind):
    booster = zoo.case(kind).booster
    found = xgb2sql.compare(booster, booster, data=zoo.frame(50, seed=1))
    assert json.loads(found.to_json())["changed_class"] == (0 if found.classes else None)
    assert [x.mean_absolute_change for x in found.scores] == [0] * len(found.to_frame())
    assert "inputs added    none" in str(found)


@pytest.fixture
def files(cli, models):
    for name, model in zip(("old.json", "new.json"), models, strict=True):
        model.save_model(name)
    ROWS.assign(y=Y, one=1).to_csv("r.csv", index=False)


def test_the_command_is_a_gate(cli, files, models):
    flags = "--data", "r.csv", "--label", "y", "--max-auc-drop", "0.01"
    assert cli("compare", "old.json", "new.json", *flags).exit_code == 0
    worse = cli("compare", "new.json", "old.json", *flags)
    assert worse.exit_code == 1 and worse.stdout.endswith(
        "FAILED: the AUC fell by more than 0.01.\n"
    )

    found = json.loads(cli("compare", "new.json", "old.json", *flags, "--json").stdout)
    old, new = (p[:, 1] for p in probabilities(models))
    assert (found["ok"], found["changed_class"]) == (False, ((old > 0.5) != (new > 0.5)).sum())
    assert found["auc_new"] == pytest.approx(metrics.roc_auc_score(Y, old))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("old.json new.json --max-auc-drop 0.01", "needs the outcomes"),
        ("old.json new.json --label y --max-auc-drop -1", "from 0 to 1"),
        ("old.json new.json --label one --max-auc-drop 0", "same outcome"),
        ("old.json new.json --label a", "the model's classes are 0, 1"),
        ("old.json none.json", "For the new model: Cannot read none.json"),
        ("old.json regression.json", "gives one probability, and the new one 1 number"),
        ("old.json binary.json", "r.csv has no column 'price'"),
        ("old.json named.json", "Make them agree with --class-labels"),
    ],
)
def test_refusals(refused, saved, files, arguments, message):
    for kind in "regression", "binary":
        saved(kind, f"{kind}.json")
    xgb2sql.compile("new.json", class_labels=["no", "yes"]).save("named.json")
    assert message in refused("compare", *arguments.split(), "--data", "r.csv")


def test_a_predictor_takes_no_more_options(models):
    with pytest.raises(xgb2sql.Xgb2SqlError, match="Pass `threshold` to compile"):
        xgb2sql.compare(*map(xgb2sql.compile, models), data=ROWS, threshold=0.2)
