"""The Python interface."""

import pydoc
from inspect import signature

import numpy as np
import polars as pl
import pytest

import xgb2sql
from tests import zoo
from xgb2sql.common.errors import flag, spelling_options
from xgb2sql.verification import run

METHODS = {"to_sql": "sql", "to_statements": "statements", "measure_drift": "drift"}


@pytest.fixture
def booster():
    return zoo.case("binary").booster


def test_each_function_is_compile_and_then_a_method(booster):
    predictor = xgb2sql.compile(booster, train_rate=0.5, true_rate=0.055)
    where = {"dialect": "postgres", "table": "customers", "keep": "id"}
    assert predictor.sql(**where) == xgb2sql.to_sql(
        booster, train_rate=0.5, true_rate=0.055, **where
    )
    assert predictor.fingerprint == predictor.inspect().fingerprint
    assert predictor.fingerprint in repr(predictor)
    for name in filter(str.islower, set(xgb2sql.__all__) - {"compile", "compare"}):
        method = signature(getattr(predictor, METHODS.get(name, name))).parameters
        assert method.keys() - {"rows"} <= signature(getattr(xgb2sql, name)).parameters.keys()


def test_help_shows_every_keyword_with_its_meaning():
    methods = [m for name, m in vars(xgb2sql.Predictor).items() if hasattr(m, "__signature__")]
    functions = [getattr(xgb2sql, name) for name in xgb2sql.__all__ if name.islower()]
    for function in *functions, *methods:
        shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
        for name in signature(function).parameters.keys() - {
            "self",
            "model",
            "path",
            "rows",
            "old",
            "new",
        }:
            assert f"  {name}: " in shown
    assert "true_rate: The share of positives in the population." in xgb2sql.compile.__doc__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treshold": 0.2}, "Did you mean 'threshold'"),
        ({"iterations": 2.5}, "iterations` cannot be 2.5. Give best or all or a whole number"),
        ({"iterations": True}, "cannot be True"),
        ({"threshold": "0.2"}, "Give a number"),
        ({"margin": "no"}, "Give True or False"),
        ({"keep": [["id"]]}, "Give a string or a list"),
        ({"train_rate": 0.5}, "`train_rate` and `true_rate` go together"),
        ({"statement": "table"}, "statement='table' needs a name. Pass name=NAME"),
        ({"columns": {"--keep": "x"}}, "there is no feature '--keep'"),
    ],
)
def test_messages_name_keywords(booster, options, message):
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        xgb2sql.to_sql(booster, **options)


def test_a_keyword_of_another_call_says_so_and_is_still_a_type_error(booster):
    with pytest.raises(TypeError, match="belongs to another call"):
        xgb2sql.compile(booster, dialect="postgres")


def test_the_command_line_keeps_its_flags(refused, saved):
    assert "--train-rate and --true-rate" in refused(saved(), "--train-rate", 0.5)


def test_an_option_is_spelled_as_its_reader_would_type_it():
    options = [("statement", "table"), ("verify", True), ("columns", {"a b": "c"}), ("keep", None)]
    in_python = ["statement='table'", "verify=True", "columns={'a b': 'c'}", "`keep`"]
    assert [flag(*option) for option in options] == in_python
    with spelling_options(as_flags=True):
        assert [flag(*option) for option in options] == [
            *("--as table", "--verify", "--column 'a b=c'", "--keep")
        ]


def test_a_users_text_that_looks_like_a_flag_stays_as_it_is():
    with pytest.raises(xgb2sql.Xgb2SqlError, match="Cannot read my --margin model"):
        xgb2sql.compile("my --margin model.json")


def test_values_with_an_obvious_meaning(booster):
    plain = xgb2sql.to_sql(booster, iterations=2, threshold=0.25)
    loose = {
        "keep": None,
        "dialect": None,
        "iterations": np.float64(2),
        "threshold": np.float32(0.25),
    }
    assert xgb2sql.to_sql(booster, **loose) == plain


def test_a_frames_columns_can_name_a_dumps_features(booster, tmp_path):
    booster.dump_model(tmp_path / "dump.txt")
    names, dump = zoo.frame(1, 0).columns, {"objective": "binary:logistic", "base_score": 0.5}
    sql = xgb2sql.to_sql(tmp_path / "dump.txt", feature_names=names, **dump)
    assert sql == xgb2sql.to_sql(tmp_path / "dump.txt", feature_names=list(names), **dump)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_data_may_be_a_table_and_expected_an_array(library):
    case = zoo.case("categorical")
    data = {"pandas": case.rows, "polars": pl.from_arrow(case.table), "arrow": case.table}[library]
    predictor, mine = xgb2sql.compile(case.booster, **case.options), case.predict()[:, 0]
    assert predictor.verify(data=data).rows == len(mine)
    for expected in mine, mine.tolist(), np.column_stack([1 - mine, mine]):
        assert predictor.verify(data=data, expected=expected)
    assert not predictor.verify(data=data, expected=mine[::-1])
    with pytest.raises(xgb2sql.Xgb2SqlError, match="has 5 rows"):
        predictor.verify(data=data, expected=mine[:5])


def test_the_same_query_is_verified_once(monkeypatch):
    case, checked, honest = zoo.case("binary"), [], run.require_verified
    monkeypatch.setattr(run, "require_verified", lambda *given: checked.append(honest(*given)))
    rows = zoo.frame(50, seed=3)
    predictor = xgb2sql.compile(
        case.booster, data=rows, expected=case.booster.inplace_predict(rows)
    )
    predictor.sql(table="customers", keep="id")
    assert len(checked) == 1
    predictor.sql(margin=True)
    predictor.sql(margin=True, dialect="bigquery")
    assert len(checked) == 3
