"""Whatever a file holds, the outcome is a model or one clear message."""

import json
import pickle
import struct
from contextlib import suppress
from pathlib import Path

import joblib
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

import xgb2sql
from tests import zoo


def raw(style="json", kind="binary"):
    return bytes(zoo.case(kind).booster.save_raw(style))


def changed(*path, to):
    document = place = json.loads(raw())
    for key in ["learner", *path[:-1]]:
        place = place[key]
    place[path[-1]] = to
    return json.dumps(document).encode()


def in_tree(array, node, to):
    return changed("gradient_booster", "model", "trees", 2, array, node, to=to)


def compressed_joblib():
    joblib.dump(zoo.case("binary").booster, "model.joblib", compress=3)
    return Path("model.joblib").read_bytes()


def chain(levels):
    lines = (
        f"{2 * i}:[x<{i}] yes={2 * i + 1},no={2 * i + 2},missing={2 * i + 1}\n{2 * i + 1}:leaf=1\n"
        for i in range(levels)
    )
    return ("".join(lines) + f"{2 * levels}:leaf=2\n").encode()


def with_huge_count():
    data = raw("ubj")
    start = data.index(b"[$d#L") + 5
    return data[:start] + struct.pack(">q", 2**60) + data[start + 8 :]


FILES = {
    "empty": (lambda: b" \n", "is empty"),
    "cut JSON": (lambda: raw()[:2000], "cut off"),
    "cut UBJSON": (lambda: raw("ubj")[:2000], "cut off"),
    "huge count": (with_huge_count, "cannot hold"),
    "config": (lambda: zoo.case("binary").booster.save_config().encode(), "save_config"),
    "other JSON": (lambda: b'{"name": "package"}', "not an XGBoost model"),
    "list": (lambda: b"[1, 2]", "not an XGBoost model"),
    "nested": (lambda: b"[" * 200_000, "nested too deeply"),
    "CSV": (lambda: b"a,b\n1,2\n", "starts with 'a,b"),
    "LightGBM text": (lambda: b"tree\nversion=v4\nnum_class=1\n", "LightGBM"),
    "LightGBM JSON": (lambda: b'{"max_feature_idx": 3, "tree_info": []}', "LightGBM"),
    "pickle": (lambda: pickle.dumps(zoo.case("binary").booster), 'save_model("model.json")'),
    "joblib": (compressed_joblib, "never loaded"),
    "LFS": (lambda: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "child too high": (lambda: in_tree("left_children", 1, 999), "tree 2, node 1 has children out"),
    "child negative": (lambda: in_tree("right_children", 1, -2), "out of range"),
    "cycle": (lambda: in_tree("left_children", 1, 0), "in a cycle"),
    "NaN leaf": (lambda: in_tree("split_conditions", -1, float("nan")), "is nan"),
    "NaN threshold": (lambda: in_tree("split_conditions", 0, float("nan")), "is NaN"),
    "feature": (lambda: in_tree("split_indices", 0, 4), "feature that does not exist"),
    "output": (lambda: changed("gradient_booster", "model", "tree_info", 0, to=1), "output that"),
    "objective": (lambda: changed("objective", "name", to="reg:novel"), "'reg:novel' is unknown"),
    "booster": (lambda: changed("gradient_booster", "name", to="gbnet"), "'gbnet' is unknown"),
    "outputs": (lambda: changed("learner_model_param", "num_class", to="9" * 12), "10,000 outputs"),
    "features": (lambda: changed("learner_model_param", "num_feature", to="9" * 12), "2,000,000"),
}


@pytest.mark.parametrize("name", FILES)
def test_one_message_and_the_output_file_untouched(refused, name):
    content, message = FILES[name]
    Path("model").write_bytes(content())
    Path("out.sql").write_text("precious")
    assert message in refused("model", "-o", "out.sql")
    assert Path("out.sql").read_text() == "precious"


def test_a_pickle_is_never_loaded(refused):
    class Trap:
        def __reduce__(self):
            return Path("loaded").touch, ()

    Path("model.pkl").write_bytes(pickle.dumps(Trap()))
    refused("model.pkl")
    assert not Path("loaded").exists()


def test_paths(refused, saved):
    assert "is a folder" in refused(".")
    assert "No such file" in refused("nowhere.json")
    assert "one of the inputs" in refused(saved(), "-o", "model.json")
    assert "Cannot write" in refused(saved(), "-o", "model.json/out.sql")
    with Path("huge.json").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "limit of 1 GiB" in refused("huge.json")


@pytest.mark.parametrize(
    "flags", [[], ["--merge-trees"], ["--dialect", "bigquery", "--max-bytes", 15_000]]
)
def test_the_limit_on_depth(cli, refused, flags):
    flags = ["--objective", "reg:squarederror", "--base-score", "0", *flags]
    Path("deep.txt").write_bytes(chain(300))
    assert cli("inspect", "deep.txt", *flags).exit_code == 0
    Path("deep.txt").write_bytes(chain(301))
    assert "300 levels" in refused("deep.txt", *flags)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "ascii"])
def test_a_model_saved_again_by_an_editor(cli, encoding):
    booster = zoo.case("binary").renamed(["größe", "b", "c", "d"]).booster
    booster.save_model("clean.json")
    text = json.dumps(
        json.loads(Path("clean.json").read_bytes()), indent=2, ensure_ascii=encoding == "ascii"
    )
    Path("edited.json").write_text(f"\n{text}\n", encoding, newline="\r\n")
    assert cli("edited.json").stdout == cli("clean.json").stdout
    assert cli("verify", "edited.json").exit_code == 0


def test_the_format_is_told_by_content_and_changes_nothing(cli):
    Path("a.ubj").write_bytes(raw("json"))
    Path("b.json").write_bytes(raw("ubj"))
    assert cli("a.ubj").stdout == cli("b.json").stdout != ""


def compiles_or_is_refused(folder, data, **options):
    (folder / "fuzzed").write_bytes(data)
    with suppress(xgb2sql.Xgb2SqlError):
        assert "SELECT" in xgb2sql.to_sql(folder / "fuzzed", category_codes=True, **options)


@pytest.mark.thorough
@pytest.mark.parametrize("style", ["ubj", "text dump", "json dump"])
@settings(max_examples=300)
@given(data=st.data())
def test_damaged_bytes(tmp_path, style, data):
    booster, options = zoo.case("categorical").booster[:1], {}
    if style == "ubj":
        content = booster.save_raw("ubj")
    else:
        booster.dump_model(tmp_path / "dump", dump_format=style.split()[0])
        content = bytearray((tmp_path / "dump").read_bytes())
        options = {"objective": "binary:logistic", "base_score": 0.5}
    pieces = st.binary(max_size=3) | st.sampled_from(
        [b"-", b"9", b"e99", b"[", b"}", b"\xff", b"L"]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.randoms(use_true_random=False)).randrange(len(content))
        piece = data.draw(pieces)
        content[start : start + data.draw(st.sampled_from([len(piece), 0, 8]))] = piece
    compiles_or_is_refused(tmp_path, content, **options)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["categorical", "vector_leaves", "linear", "dart"])
def test_every_field_with_a_value_of_the_wrong_kind(tmp_path, kind):
    booster = zoo.case(kind).booster
    document = json.loads((booster if kind == "linear" else booster[:1]).save_raw("json"))

    def visit(place):
        for key in list(place) if isinstance(place, dict) else {0, len(place) - 1} if place else ():
            original = place[key]
            for place[key] in None, -1, 0.5, float("inf"), "", "-1", "nan", [], [[]], {}, 10**400:
                compiles_or_is_refused(tmp_path, json.dumps(document).encode())
            place[key] = original
            if isinstance(original, dict | list):
                visit(original)

    visit(document)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: xgb2sql.verify(model, data=[[1, 2]]), "a table of pandas"),
        (lambda model: xgb2sql.calibrate(model, data=zoo.frame(5, 0), label="y"), "no column 'y'"),
        (
            lambda model: xgb2sql.calibration_sql(model, label=[0, 1]),
            "`label` cannot be a list",
        ),
        (lambda model: xgb2sql.to_sql(model, class_labels="a,b,c"), "Give a list"),
        (lambda model: xgb2sql.to_sql(model, true_rate=pd.Series([0.5, 0.3, 0.2])), "Give a list"),
        (lambda model: xgb2sql.to_sql(model, true_rate={0: 0.5, 1: 0.3, 2: 0.2}), "Give a list"),
        (lambda _: xgb2sql.to_sql(xgboost.Booster()), "holds no model"),
    ],
)
def test_what_a_notebook_has_at_hand(call, message):
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        call(zoo.case("multiclass").booster)


def test_another_model_is_not_overwritten_with_sql(refused, saved):
    other = saved("regression", "other.json")
    before = other.read_bytes()
    assert "looks like a model" in refused(saved(), "-o", other)
    assert other.read_bytes() == before


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv", "rows.parquet", "rows.pq", "rows.PARQ"])
def test_data_is_not_overwritten_with_sql(refused, saved, name):
    Path(name).write_bytes(b"rows")
    assert "looks like a model or data" in refused(saved(), "-o", name)
    assert Path(name).read_bytes() == b"rows"
