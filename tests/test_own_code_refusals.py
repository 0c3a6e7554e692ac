"""Code without one exact answer for each row is refused by its line, and nothing is disturbed."""

import copy
import itertools
import math
import re
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import preprocessing as pre
from sklearn.impute import KNNImputer

import xgb2sql
from tests import zoo
from tests.preparations import NUMBERS
from tests.traced import TRAIN, behind, example, new_rows
from xgb2sql import Xgb2SqlError


def making(column):
    return lambda df: df[["age", "amount"]].assign(x=column(df))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("batch_fillna_median", r"X\.median.*\): median is a statistic.*freeze=True"),
        ("batch_rescaled_on_scored_rows", r'X\["income"\] = .*mean is a statistic'),
        ("batch_lag_and_rolling", r"groupby needs other rows.*window function"),
        ("batch_drops_rows", r"drop_duplicates needs other rows"),
        ("case_str_accessors", r"'email' is free text.*columns=\{'dot_com'"),
    ],
)
def test_a_refusal_shows_the_file_the_line_and_a_remedy(name, message):
    with pytest.raises(Xgb2SqlError, match=rf"preparations\.py, line \d+ \(.*{message}"):
        example(name).predictor.sql()


NEIGHBOURS = KNNImputer().fit(TRAIN[["age", "score"]])


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (lambda d: d.amount.shift(), "shift needs other rows"),
        (lambda d: d.amount.rank(), "rank needs other rows"),
        (lambda d: d.score.ffill(), "ffill needs other rows"),
        (lambda d: d.amount.cumsum(), "cumsum needs other rows"),
        (lambda d: d.duplicated("age"), "duplicated needs other rows"),
        (lambda d: d.amount / d.amount.max(), "max is a statistic"),
        (lambda d: d.amount - np.mean(d.amount.values), "mean is a statistic"),
        (lambda d: d.amount - float(d.amount.mean()), "mean is a statistic"),
        (lambda d: d.amount * (2 if d.score.isna().any() else 1), "any is a statistic"),
        (lambda d: d.amount.apply(lambda x: x > d.amount.median()), "whole column|statistic"),
        (lambda d: d.plan.map(d.plan.value_counts()), "value_counts is a statistic"),
        (lambda d: d.amount / len(d), "number of rows"),
        (lambda d: pd.qcut(d.amount, 4, labels=False), "qcut depends on the other rows"),
        (lambda d: pd.cut(d.amount, 4, labels=False), "cut depends on the other rows"),
        (lambda d: d.contract.astype("category").cat.codes, "order of the categories"),
        (lambda d: pd.factorize(d.contract)[0], "factorize"),
        (lambda d: pre.LabelEncoder().fit_transform(d.contract), "fits the LabelEncoder"),
        (lambda d: NEIGHBOURS.transform(d[["age", "score"]])[:, 1], "KNNImputer"),
        (lambda d: np.arange(len(d)) % 7, "come from no column"),
        (lambda d: d.index % 7, "come from no column"),
        (lambda d: np.random.default_rng(0).random(len(d)), "come from no column"),
        (lambda d: [x > 50 for x in d.amount], "a loop takes the values out"),
        (lambda d: d.amount.sort_values().values, "by their place in the batch"),
        (lambda d: d.amount.apply(hash) % 9, "value itself"),
        (lambda d: np.log(d.age.astype("float32")), "log in float32"),
        (lambda d: d.email.map(len, na_action="ignore"), "'email' is free text"),
        (lambda d: d.email.isin(TRAIN.email[:300]), "'email' is free text"),
        (lambda d: d.last_seen.dt.tz_localize("UTC").dt.tz_convert("CET").dt.hour, "tz_convert"),
    ],
)
def test_what_has_no_exact_sql(column, reason):
    with pytest.raises(Xgb2SqlError, match=rf"test_own_code_refusals\.py, line \d+.*({reason})"):
        behind(making(column)).predictor.sql()


def test_a_line_that_the_model_does_not_depend_on_is_no_obstacle(duck):
    def prepare(df):
        df = df.assign(rank=df.amount.rank(), host=df.email.str.split("@").str[1])
        print(f"{int(df.score.isna().sum())} rows lack a score")
        df["constant"] = df.amount.mean() * 0  # no tree splits on it
        return df[["age", "amount", "constant"]]

    behind(prepare).check(duck, new_rows())


def with_a_host(df):
    df["at_example"] = df.email.str.lower().str.endswith("example.com", na=False).astype(int)
    return df.assign(spent=df.amount * df.at_example)[["age", "at_example", "spent"]]


def test_sql_can_stand_for_a_refused_line_and_verify_checks_it(duck):
    right = "CASE WHEN LOWER(email) LIKE '%example.com' THEN 1 ELSE 0 END"
    case = behind(with_a_host, columns={"at_example": right})
    case.check(duck, new_rows())
    assert case.predictor.verify(data=new_rows())
    wrong = behind(with_a_host, columns={"at_example": right.replace("LOWER", "TRIM")})
    assert not wrong.predictor.verify(data=new_rows())


def test_a_name_that_is_both_raw_and_made_means_the_raw_column(duck):
    case = behind(
        lambda df: df[["age"]].assign(amount=df.amount * 2), columns={"amount": "cents / 100"}
    )
    rows = new_rows()
    scores = case.scores(duck, rows.assign(cents=rows.amount * 100).drop(columns="amount"))
    np.testing.assert_allclose(scores, case.expected(rows), 0, zoo.TOLERANCE)


@pytest.mark.parametrize("name", ["batch_fillna_median", "batch_rescaled_on_scored_rows"])
def test_freeze_takes_the_statistics_from_the_data_and_lists_them(duck, name):
    case = example(name, freeze=True)
    with pytest.warns(xgb2sql.Note, match=r"Frozen from your data, at .*preparations\.py, line"):
        sql = xgb2sql.compile(case.model, prepare=case.prepare, data=TRAIN, freeze=True).sql()
    assert "Frozen from the training rows" in sql
    # The rows keep the scores that they have in the whole batch.
    np.testing.assert_allclose(case.scores(duck, TRAIN[:50]), case.expected(TRAIN)[:50], 0, 1e-6)
    assert case.predictor.verify() and case.predictor.verify(data=TRAIN)
    with pytest.raises(Xgb2SqlError, match="only on the rows that it was compiled with"):
        case.predictor.verify(data=new_rows())


def test_freeze_does_not_make_a_lag_compile():
    with pytest.raises(Xgb2SqlError, match="needs other rows"):
        example("batch_lag_and_rolling", freeze=True).predictor.sql()


@pytest.mark.parametrize(
    "column",
    [lambda d: (datetime.now() - d.last_seen).dt.days, lambda d: datetime.now().year - d.age],
)
def test_todays_date_gets_a_note(column):
    with pytest.warns(xgb2sql.Note, match="line .* looks like today's date"):
        behind(making(column)).predictor.sql()


def test_no_free_text_enters_the_sql_or_the_file(tmp_path):
    def prepare(df):
        paid = pd.to_numeric(df.total_charges, errors="coerce")
        joined = pd.to_datetime(df.signup_date).dt.dayofyear
        return df[["age"]].assign(has_email=df.email.fillna("") != "", paid=paid, joined=joined)

    predictor = behind(prepare).predictor
    predictor.save(tmp_path / "saved.json")
    texts = predictor.sql(), *predictor.verification_sql(), (tmp_path / "saved.json").read_text()
    assert not any("@" in text for text in texts)
    amounts = {x for x in TRAIN.total_charges.dropna() if re.fullmatch(r"\d{3,}\.\d[1-9]", x)}
    assert not amounts & set(re.findall(r"[\d.]+", " ".join(texts)))


@pytest.mark.parametrize("fails", [False, True])
def test_tracing_leaves_everything_as_it_was(fails):
    scaler, armed = pre.StandardScaler().fit(TRAIN[NUMBERS][:99]), []

    def prepare(df):
        df.drop(columns="email", inplace=True)
        df[NUMBERS] = scaler.fit_transform(df[NUMBERS])
        encoders["plan"] = pre.LabelEncoder().fit(df.contract)
        if armed:
            raise KeyError("wage")
        return df[NUMBERS]

    encoders = {}
    model, rows = behind(prepare).model, TRAIN.copy()
    encoders["plan"] = "the user's own"
    scaler.fit(TRAIN[NUMBERS][:99])
    owners = pd, np, math, pd.DataFrame, pd.Series, pre.StandardScaler
    before, state = [dict(vars(owner)) for owner in owners], copy.deepcopy(vars(scaler))
    if fails:
        armed.append(True)
        with pytest.raises(Xgb2SqlError, match=r'line \d+ \(raise KeyError\("wage"\)\): KeyError'):
            xgb2sql.compile(model, prepare=prepare, data=rows, freeze=True)
    else:
        assert xgb2sql.compile(model, prepare=prepare, data=rows, freeze=True).verify(data=rows)
    pd.testing.assert_frame_equal(rows, TRAIN)
    np.testing.assert_equal(vars(scaler), state)
    assert encoders == {"plan": "the user's own"}
    for owner, names in zip(owners, before, strict=True):
        assert all(vars(owner)[name] is value for name, value in names.items())


def test_code_that_hides_its_batch_from_the_trace_is_caught_on_the_rows():
    def prepare(df):
        return df[["age"]].assign(x=df.amount * next(calls))

    calls = itertools.count(1)
    with pytest.raises(Xgb2SqlError, match="gives other scores"):
        behind(prepare).predictor.sql()


def test_code_that_depends_on_the_index_is_refused():
    def prepare(df):
        return df[["age"]].assign(x=pd.DataFrame(df[["amount"]].values)[0])

    case, shuffled = behind(prepare), TRAIN.sample(frac=1, random_state=0)
    with pytest.raises(Xgb2SqlError, match="with their index"):
        xgb2sql.compile(case.model, prepare=prepare, data=shuffled)
    with pytest.raises(Xgb2SqlError, match="with their index"):
        case.predictor.verify(data=shuffled)
    assert behind(making(lambda df: df.score)).predictor.verify(data=shuffled)


def test_a_test_of_a_type_that_a_null_would_change_is_refused_with_a_remedy(duck):
    def prepare(df):
        return df[NUMBERS].apply(lambda x: x.fillna(20) if x.dtype == float else x)

    with pytest.raises(Xgb2SqlError, match=r"where 'age' is NULL.*floats for integers"):
        behind(prepare).predictor.sql()
    floats = TRAIN.astype(dict.fromkeys(NUMBERS, float))
    behind(prepare, floats).check(duck, new_rows().assign(age=np.nan))


@pytest.mark.parametrize("freeze", [False, True])
def test_a_row_that_would_change_a_test_of_the_whole_batch_gets_no_score(duck, freeze):
    def prepare(df):
        assert df.age.notna().all()
        return df[["age", "amount"]].fillna(0) if df.amount.isna().any() else df[["age", "amount"]]

    case, rows = behind(prepare, freeze=freeze), TRAIN[:9].copy()
    rows.loc[0, "amount"] = rows.loc[1, "age"] = np.nan
    expected = [np.nan, np.nan, *case.expected(TRAIN[2:9])]
    np.testing.assert_allclose(case.scores(duck, rows), expected, 0, zoo.TOLERANCE)


def test_an_unknown_call_that_works_in_place_is_refused():
    def prepare(df):
        df = df[["age", "amount"]].copy()
        df.update(df.fillna(20))
        return df

    with pytest.raises(Xgb2SqlError, match="no SQL for update"):
        behind(prepare, freeze=True).predictor.sql()


def test_rows_of_the_data_that_would_get_no_score_are_refused():
    unpadded = TRAIN.assign(day=TRAIN.last_seen.dt.strftime("%-m/%-d/%Y"))
    prepare = making(lambda df: pd.to_datetime(df.day, format="%m/%d/%Y").dt.day)
    with pytest.raises(Xgb2SqlError, match=r"would get no score.*'day'"):
        behind(prepare, unpadded).predictor.sql()


def test_addresses_are_free_text_even_where_they_repeat():
    repeated = TRAIN.assign(email=np.resize(TRAIN.email[:40], len(TRAIN)))
    with pytest.raises(Xgb2SqlError, match="'email' is free text"):
        behind(making(lambda df: df.email.str.len()), repeated).predictor.sql()


def test_verify_fails_if_most_rows_get_no_score():
    case = behind(making(lambda df: df.contract.map(len)))
    report = case.predictor.verify(
        data=new_rows().assign(contract=np.resize(["Annual", "a", "b"], 200))
    )
    assert not report and "133 of 200 rows get no score" in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": None}, "Give `data` some raw rows"),
        ({"prepare": "features.py"}, "`prepare` cannot be this str"),
        ({"prepare": lambda df: df[["age"]]}, "lacks 'amount', 'x'"),
        ({"prepare": lambda df: df[NUMBERS].values}, "returns 7 columns, and the model takes 3"),
        ({"prepare": lambda df: df.age}, "returns a Series"),
        ({"prepare": lambda df: None}, "returns a NoneType"),
        ({"prepare": lambda df: xgboost.DMatrix(df[NUMBERS])}, "returns a DMatrix"),
        ({"prepare": lambda df: df[["wage"]]}, "raises an error on `data` at .*KeyError"),
    ],
)
def test_bad_usage(options, message):
    case = behind(making(lambda df: df.score))
    with pytest.raises(Xgb2SqlError, match=message):
        xgb2sql.compile(case.model, **{"prepare": case.prepare, "data": TRAIN} | options)
