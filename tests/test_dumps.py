import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import xgb2sql
from tests import zoo
from tests.zoo import assert_close, by_id
from xgb2sql.frontends import read
from xgb2sql.ir.model import splits
from xgb2sql.options import ModelOptions

BINARY = ["--objective", "binary:logistic", "--base-score", "0.5"]


def dump(case, path, **how):
    """Writes the dump, and returns the options that make up for what it lacks."""
    case.booster.dump_model(path, **how)
    config = json.loads(case.booster.save_config())["learner"]
    params, forest = config["learner_model_param"], config["gradient_booster"]["gbtree_model_param"]
    return {
        "objective": config["objective"]["name"],
        "base_score": json.loads(params["base_score"]),
        "num_class": max(int(params["num_class"]), int(params["num_target"])),
        "num_parallel_tree": int(forest["num_parallel_tree"]),
        "categories": {"city": zoo.CITIES, "store": zoo.STORES},
    }


@pytest.mark.parametrize("statistics", [False, True])
@pytest.mark.parametrize("style", ["text", "json"])
@pytest.mark.parametrize(
    "kind", ["binary", "forest", "categorical", "poisson", "targets", "monotone", "no_splits"]
)
def test_a_dump_scores_as_its_model(duck, tmp_path, kind, style, statistics):
    case = zoo.case(kind)
    options = dump(case, tmp_path / "dump", dump_format=style, with_stats=statistics)
    duck.load("features", case.table)
    sql = xgb2sql.to_sql(tmp_path / "dump", keep="id", margin=True, **options)
    assert_close(by_id(duck.run(sql)), case.expected())


@pytest.mark.parametrize("style", ["text", "json"])
def test_infinite_thresholds_odd_names_and_booleans_that_send_missing_left(duck, tmp_path, style):
    def edit(learner):
        learner["feature_names"] = ["a: {b}", "yes=1,no=2", "größe", "it's"]
        first, *others = zoo.trees_of(learner)
        first["split_conditions"][0], first["default_left"][0] = -float("inf"), 1
        for tree in others:
            tree["default_left"] = [1] * len(tree["default_left"])

    original = zoo.case("regression")
    booster = zoo.edited(original.booster, edit)
    rows = original.rows.astype({"flag": float}).set_axis(booster.feature_names, axis=1)
    rows.iloc[::4, 3] = None
    case = zoo.Case(booster, rows)
    options = dump(case, tmp_path / "dump", dump_format=style)
    duck.load(
        "features", case.table.set_column(4, "it's", pa.array(rows["it's"], from_pandas=True))
    )
    sql = xgb2sql.to_sql(tmp_path / "dump", keep="id", margin=True, **options)
    assert_close(by_id(duck.run(sql)), case.expected())


def test_a_dump_without_names_takes_feature_names(duck, tmp_path):
    case = zoo.case("regression")
    bare = case.booster.copy()
    bare.feature_names = bare.feature_types = None
    options = dump(zoo.Case(bare, None), tmp_path / "dump")
    duck.load("features", case.table)
    sql = xgb2sql.to_sql(
        tmp_path / "dump", keep="id", margin=True, feature_names=list(case.rows), **options
    )
    assert_close(by_id(duck.run(sql)), case.expected())


@pytest.mark.parametrize(
    ("kind", "columns"), [("binary", 1), ("multiclass", 3), ("softmax", 1), ("hinge", 1)]
)
def test_a_dump_is_verified_against_own_predictions(tmp_path, kind, columns):
    case, names = zoo.case(kind), [f"mine_{i}" for i in range(columns)]
    options = dump(case, tmp_path / "dump")
    rows = case.rows.assign(**dict(zip(names, case.predict().astype("float32").T, strict=True)))
    rows.to_csv(tmp_path / "rows.csv")
    options |= {"data": tmp_path / "rows.csv", "expected": names}
    assert xgb2sql.verify(tmp_path / "dump", **options)
    assert not xgb2sql.verify(tmp_path / "dump", iterations=1, **options)


def test_names_that_may_be_positions_are_not_shifted(cli, refused):
    def drop_last_feature(learner):
        for tree in zoo.trees_of(learner):
            tree["split_indices"] = [index % 2 for index in tree["split_indices"]]

    booster = zoo.edited(zoo.case("binary").booster, drop_last_feature)
    booster.feature_names = ["f1", "f2", "f3", "f4"]
    booster.dump_model("dump.txt")
    assert "can be positions" in refused("dump.txt", *BINARY, "--feature-names", "f1,f2,f3,f4")
    assert "Needs numbers: f1, f2\n" in cli("dump.txt", *BINARY).stdout


def test_a_boolean_that_is_split_twice_is_refused(refused):
    Path("dump.txt").write_text(
        "booster[0]:\n0:[vip] yes=1,no=2\n\t1:[vip] yes=4,no=3\n"
        "\t\t3:leaf=1\n\t\t4:leaf=2\n\t2:leaf=3\n"
    )
    assert "whether the boolean 'vip' is missing" in refused("dump.txt", *BINARY)


def test_the_forms_that_people_save(cli):
    booster = zoo.case("binary").booster
    booster.dump_model("clean.txt")
    clean, text = cli("clean.txt", *BINARY), Path("clean.txt").read_text()
    assert "Assumed: the booster is not dart" in clean.stderr
    for content in (
        text.replace("\n", "\r\n").encode("utf-16"),
        text.replace("\t", "    ").replace("booster", "\nbooster").encode("utf-8-sig"),
        "".join(booster.get_dump()).encode(),
        json.dumps(booster.get_dump()).encode(),
        json.dumps(booster.get_dump(dump_format="json")).encode(),
    ):
        Path("other").write_bytes(content)
        assert cli("other", *BINARY).stdout == clean.stdout


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("binary", [], "save_config()"),
        ("binary", BINARY[:2], "--base-score"),
        ("binary", [*BINARY[:3], "-1.2"], "not a margin"),
        (
            "binary",
            ["--objective", "binary:logistik", *BINARY[2:]],
            "Did you mean 'binary:logistic'?",
        ),
        ("multiclass", ["--objective", "multi:softprob", *BINARY[2:]], "Pass --num-class"),
        (
            "multiclass",
            ["--objective", "multi:softprob", *BINARY[2:], "--num-class", 4],
            "whole rounds",
        ),
        ("linear", BINARY, "A dump of a linear model"),
    ],
)
def test_refusals(refused, kind, arguments, message):
    zoo.case(kind).booster.dump_model("dump.txt")
    assert message in refused("dump.txt", *arguments)


def test_verify_without_own_predictions_says_what_it_needs(refused):
    zoo.case("binary").booster.dump_model("dump.txt")
    assert "--expected" in refused("verify", "dump.txt", *BINARY)


def test_a_dump_cut_off_inside_a_tree_is_refused_or_noted(cli):
    zoo.case("binary").booster[:2].dump_model("whole.txt")
    text = Path("whole.txt").read_text()
    for end in range(text.index("booster[1]") + 1, len(text)):
        Path("cut.txt").write_text(text[:end])
        result = cli("cut.txt", *BINARY)
        assert result.exit_code == 2 or "Check that it is whole" in result.stderr


@pytest.mark.parametrize("style", ["text", "json"])
@pytest.mark.parametrize("kind", ["binary", "categorical"])
def test_statistics_give_the_covers(tmp_path, style, kind):
    def covers(source, **options):
        trees = read(source, ModelOptions(**options)).trained.model.trees
        return [split.covers for tree in trees for split in splits(tree.root)]

    case, path = zoo.case(kind), tmp_path / "dump"
    options = dump(case, path, dump_format=style, with_stats=True)
    assert covers(path, **options) == covers(case.booster)
    assert set(covers(path, **dump(case, path, dump_format=style))) == {None}


def test_names_with_quotes_backslashes_and_tabs(duck, tmp_path):
    names = ['say "hi"', "in\\out", "tab\there", 'C:\\users\\"', "a\\\\b", "end\\"]
    case = zoo.case("categorical").renamed(names)
    options = dump(case, tmp_path / "dump")
    options["categories"] = dict(zip(names[4:], options["categories"].values(), strict=True))
    duck.load("features", case.table)
    sql = xgb2sql.to_sql(tmp_path / "dump", keep="id", margin=True, **options)
    assert_close(by_id(duck.run(sql)), case.expected())


def stump(test, leaf="0.100000001"):
    text = f"booster[0]:\n0:[{test}] yes=1,no=2,missing=1\n\t1:leaf={leaf}\n\t2:leaf=2\n"
    Path("dump.txt").write_text(text)
    return "dump.txt", *BINARY


@pytest.mark.parametrize("name", ['12" pipe\\t', "in\\out\\now"])
def test_a_name_that_an_old_release_did_not_escape(cli, name):
    assert name.replace('"', '""') in cli(*stump(f"{name}<1")).stdout


@pytest.mark.parametrize("style", ["text", "json"])
def test_epoch_milliseconds_are_right_or_refused(duck, tmp_path, style):
    rows = pd.DataFrame({"ms": 1_700_000_000_000 + np.arange(200) * 10**8})
    case = zoo.Case(xgboost.train({}, xgboost.DMatrix(rows, np.arange(200) % 70), 2), rows)
    options = dump(case, tmp_path / "dump", dump_format=style)
    if zoo.RELEASE < (3, 5):
        with pytest.raises(xgb2sql.Xgb2SqlError, match="lost a threshold of 'ms'"):
            xgb2sql.to_sql(tmp_path / "dump", **options)
    else:
        duck.load("features", case.table)
        sql = xgb2sql.to_sql(tmp_path / "dump", keep="id", margin=True, **options)
        assert_close(by_id(duck.run(sql)), case.expected())


def test_an_overflowed_threshold_is_refused(cli, refused):
    assert "lost a threshold of 'ms'" in refused(*stump("ms<-2147483648"))
    assert "lost a threshold of 'ms'" in refused(*stump("ms<2147483647"))
    assert cli(*stump("ms<-2.14748365e+09")).exit_code == 0


@pytest.mark.parametrize("style", ["text", "json"])
def test_six_digits_get_a_note(cli, style):
    zoo.case("binary").booster.dump_model("dump", dump_format=style)
    assert "Digits were lost" not in cli("dump", *BINARY).stderr
    text = re.sub(r"\d+\.\d+(e.\d+)?", lambda x: f"{float(x[0]):g}", Path("dump").read_text())
    Path("dump").write_text(text)
    assert "Digits were lost" in cli("dump", *BINARY).stderr


def test_six_digits_show_in_the_leaves_when_the_threshold_looks_whole(cli):
    assert "Digits were lost" in cli(*stump("day<2.02401e+07", leaf="0.1")).stderr
    assert "Digits were lost" not in cli(*stump("day<20240100")).stderr
