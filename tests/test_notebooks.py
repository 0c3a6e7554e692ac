"""What someone meets who works in a notebook, and is used to scikit-learn."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xgb2sql

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 2)), RNG.permutation(300) * 2, ["a", "b"])
Y = (X.a + X.b + RNG.normal(size=300) > 0).astype(int)


def classifier(**settings):
    return xgboost.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1, **settings)


@pytest.fixture(scope="module")
def model():
    return classifier().fit(X, Y)


@pytest.fixture(scope="module")
def pipeline():
    return make_pipeline(StandardScaler(), classifier()).fit(X, Y)


def notes(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    return [each for each in caught if each.category is xgb2sql.Note]


def test_predict_gives_a_frame_with_the_rows_index(model):
    predictor = xgb2sql.compile(model, class_labels=["no", "yes"])
    found = predictor.predict(X, margin=True, contributions=True)
    assert found.index.equals(X.index)
    np.testing.assert_allclose(found.probability, model.predict_proba(X)[:, 1], atol=1e-6)
    assert found.predicted_class.tolist() == np.where(model.predict(X), "yes", "no").tolist()
    shares = model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(found.filter(like="contribution_"), shares, atol=1e-5)


def test_predict_takes_any_kind_of_rows(model, tmp_path):
    X.to_parquet(tmp_path / "r.parquet")
    for rows in X.to_numpy(), pl.from_pandas(X), tmp_path / "r.parquet":
        found = xgb2sql.compile(model).predict(rows)
        assert list(found) == ["probability", "predicted_class"]
        np.testing.assert_allclose(found.probability, model.predict_proba(X)[:, 1], atol=1e-6)


def test_an_array_with_spare_columns_gets_a_note(model):
    predict = xgb2sql.compile(model).predict
    [found] = notes(predict, X.reset_index().to_numpy())
    assert "The array has 3 columns, and the model takes 2" in str(found.message)
    assert not notes(predict, X.to_numpy()) and not notes(predict, X.reset_index())


def test_the_functions_take_the_rows_as_the_methods_do(model):
    wanted = roc_auc_score(Y, model.predict_proba(X)[:, 1])
    assert xgb2sql.calibrate(model, X, label=Y).auc == pytest.approx(wanted)
    assert xgb2sql.measure_drift(model, X[:100], reference=X).rows == 100
    with pytest.raises(xgb2sql.Xgb2SqlError, match="Call its own method"):
        xgb2sql.verify(xgb2sql.compile(model), X)


def test_a_row_without_a_score_keeps_its_place(pipeline):
    rows = X.assign(a=X.a.mask(X.index == X.index[1], np.inf))
    found = xgb2sql.compile(pipeline, data=X).predict(rows)
    assert found.isna().sum(axis=1).tolist() == [0, 2] + [0] * 298


def test_the_rows_may_come_first(model):
    predictor = xgb2sql.compile(model)
    assert predictor.verify(X).rows == predictor.drift(X, reference=X).rows == 300
    assert xgb2sql.verify(model, X).rows == 300
    with pytest.raises(xgb2sql.Xgb2SqlError, match="given twice"):
        predictor.verify(X, data=X)


@pytest.mark.parametrize(
    "label",
    [
        Y,
        Y.to_numpy(),
        Y.tolist(),
        Y == 1,
        Y.to_frame(),
        Y.astype("Int64"),
        Y.astype("category"),
        pl.from_pandas(Y),
    ],
)
def test_the_label_may_be_the_values(model, label):
    found = xgb2sql.compile(model).calibrate(X, label=label)
    assert found.auc == pytest.approx(roc_auc_score(Y, model.predict_proba(X)[:, 1]))


def test_the_label_may_hold_the_numbers_that_the_classes_had_in_training(model):
    predictor = xgb2sql.compile(model, class_labels=["stays", "leaves"])
    with pytest.warns(xgb2sql.Note, match="0, 1 are taken for 'stays', 'leaves'"):
        assert predictor.calibrate(X, label=Y).curves[0].metrics.actual_rate == Y.mean()
    with pytest.raises(xgb2sql.Xgb2SqlError, match="holds '1', and"):
        predictor.calibrate(X, label=np.where(Y, "1", "stays"))


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_value_of_the_label_may_be_missing(model, gap):
    predictor = xgb2sql.compile(model, class_labels=["None", "Some"])
    found = predictor.calibrate(X, label=[gap, *np.where(Y, "Some", "None")[1:]])
    assert (found.rows, found.rows_without_label) == (299, 1)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (Y[1:], "has 299 values, and `data` has 300 rows"),
        (X, r"shape \(300, 2\)"),
        (Y + 1, "`label` holds '2'"),
    ],
)
def test_values_that_are_no_label(model, label, message):
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        xgb2sql.calibrate(model, data=X, label=label)


def test_a_label_in_another_order_gets_a_note_at_the_users_line(model):
    [note] = notes(xgb2sql.calibrate, model, data=X, label=Y.sort_index())
    assert "matched by position" in str(note.message) and note.filename == __file__


def test_results_show_as_tables(model):
    predictor = xgb2sql.compile(model, class_labels=["<b>", "$1 & $2"], columns={"a": '"<i>"'})
    rows = X.rename(columns={"a": "<i>"}).assign(y=np.where(Y, "$1 & $2", "<b>"))
    for result, first, length in (
        (predictor.inspect(), "name", 2),
        (predictor.verify(), "row", 0),
        (predictor.calibrate(rows, label="y", bins=4, by="y"), "segment", 8),
        (predictor.drift(rows, reference=rows), "column", 3),
        (xgb2sql.compare(predictor, predictor, data=rows, label="y"), "measure", 7),
    ):
        html, frame = result._repr_html_(), result.to_frame()
        assert "<table>" in html and "<b>" not in html
        assert repr(result) == str(result) and type(result).__name__ + "(" not in repr(result)
        assert (frame.columns[0], len(frame)) == (first, length)


def test_inspect_shows_points_and_bands(model):
    summary = xgb2sql.inspect(model, points=(600, 50, 20), bands={"A": 720, "B": None})
    assert (summary.points, summary.bands) == ((600, 50, 20), {"A": 720, "B": None})
    assert "600 at odds of 50 to 1" in str(summary) and "A from 720, B below that" in str(summary)


def test_a_refusal_shows_only_the_users_lines(model):
    with pytest.raises(xgb2sql.Xgb2SqlError) as raised:
        xgb2sql.compile(model, threshold=2)
    assert len(raised.traceback) == 1
    line, message = raised.value._render_traceback_()
    assert "threshold=2" in line and message.startswith("Xgb2SqlError: `threshold` is 2")


def test_infinite_numbers_are_mentioned_where_a_row_has_one(pipeline):
    predictor = xgb2sql.compile(pipeline, data=X)
    for result in predictor.inspect(), predictor.verify(), predictor.verify(X):
        assert "infinite" not in str(result)
    assert "an infinite number in" in str(predictor.verify(X.assign(a=X.a.mask(X.a > 2, np.inf))))


def test_a_class_weight_is_mentioned_where_the_probabilities_are_used():
    model = classifier(scale_pos_weight=3).fit(X, Y)
    assert not notes(xgb2sql.verify, model) + notes(
        xgb2sql.measure_drift, model, data=X, reference=X
    )
    predictor = xgb2sql.compile(model)
    [note] = notes(predictor.sql) + notes(predictor.predict, X)
    assert "scale_pos_weight=3" in str(note.message) and note.filename == __file__
    assert notes(xgb2sql.calibrate, model, data=X, label=Y)
