"""The folders that BigQuery ML and Spark export, built here in their layouts."""

import json
import struct
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import xgb2sql
from tests import zoo
from tests.conftest import on

OLD_BINARY = Path(__file__).parent / "releases/binary/0.90/logistic.bin"


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def scores(engine, rows, model, **options):
    rows = rows.reset_index(names="id")
    engine.load("features", pa.table({n: pa.array(list(rows[n]), from_pandas=True) for n in rows}))
    return zoo.by_id(
        engine.run(xgb2sql.to_sql(model, dialect=engine.dialect, keep="id", **options))
    )


def notes_of(model, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        xgb2sql.compile(model, **options)
    return " ".join(str(warning.message) for warning in caught)


METADATA = {
    "model_type": "boosted_tree_classifier",
    "label_col": "churned",
    "class_names": ["1", "0"],
    "feature_names": ["visits", "plan", "region", "shop"],
    "features": {
        "visits": {},
        "plan": {"encode_type": "categorical_one_hot"},
        "region": {"encode_type": "ohe"},
        "shop": {"encode_type": "categorical_target"},
    },
}


@pytest.fixture
def export(tmp_path):
    """The folder, raw rows, their features, and each class's probability. Class 1 comes first."""
    random, count = np.random.default_rng(0), 600
    visits = np.where(random.random(count) < 0.05, np.nan, random.integers(0, 10, count))
    plan, region, shop = random.integers(0, 4, (3, count))  # 0 is NULL, and 3 is unseen
    rows = pd.DataFrame({"visits": visits})
    rows["plan"] = np.array([None, "basic", "pro", "new"])[plan]
    rows["region"] = np.array([None, "north", "Köln", "new"])[region]
    rows["shop"] = np.array([None, "a", "b", "new"])[shop]
    one_hot = np.where(np.eye(4, 3)[plan] == 1, 1, np.nan)
    means = np.array([[0.5, 0.5], [1, np.nan], [0.25, 0.75], [np.nan, np.nan]])[shop]
    features = np.column_stack([visits, one_hot, np.where(region == 3, np.nan, region), means])
    churned = (visits == 0) * 2 + plan % 3 - region % 2 + shop / 2 + random.normal(size=count) > 1
    params = {"objective": "multi:softprob", "num_class": 2, "tree_method": "exact", "max_depth": 4}
    booster = xgboost.train(params, xgboost.DMatrix(features, ~churned), 5)
    expected = booster.predict(xgboost.DMatrix(features))
    booster.set_attr(best_iteration="3")
    files = {
        "model.bst": bytes(booster.save_raw("ubj")),
        "assets/model_metadata.json": METADATA,
        "assets/1_categorical_one_hot.txt": "_null_filler\nbasic\npro\n",
        "assets/2.txt": "_null_filler\nnorth\nKöln\n",
        "assets/3_categorical_target.txt": "_null_filler,0.5,0.5\na,1,0\nb,0.25,0.75\n",
    }
    return write(tmp_path / "export", files), rows, features, expected


@on("duck", "sqlite", "bigquery")
def test_a_bigquery_export_scores_raw_rows_with_every_round(engine, export):
    folder, rows, _, expected = export
    columns = {"probability_1": expected[:, 0], "probability_0": expected[:, 1]}
    columns["predicted_class"] = 1 - expected.argmax(axis=1)
    zoo.assert_close(scores(engine, rows, folder), columns)


def test_a_bigquery_export_verifies_and_saves(duck, export, tmp_path):
    folder, rows, _, expected = export
    assert "mean from ML.FEATURE_INFO" in notes_of(folder)
    predictor = xgb2sql.compile(folder)
    assert predictor.verify(reasons=2) and predictor.verify(data=rows)
    assert predictor.verify(data=rows, expected=expected)
    predictor.save(tmp_path / "saved.json")
    assert xgb2sql.compile(tmp_path / "saved.json").fingerprint == predictor.fingerprint
    assert xgb2sql.verify(tmp_path / "saved.json")


def test_dbt_records_the_folder_of_an_export(cli, export):
    Path("dbt_project.yml").write_text("name: shop\n")
    assert cli("dbt", export[0], "--name", "scores", "--ref", "customers").exit_code == 0
    assert "model: export\n" in Path("xgb2sql.yml").read_text()
    assert cli("dbt", "--check").stdout == "All files are up to date.\n"


def test_the_model_of_a_bigquery_export_alone_keeps_its_columns_and_warns(duck, export):
    folder, _, features, expected = export
    said = notes_of(folder / "model.bst")
    assert f"Give the folder {folder}" in said and "sparse" not in said
    found = scores(duck, pd.DataFrame(features).add_prefix("f"), folder / "model.bst")
    zoo.assert_close(
        found, zoo.named("probability", expected) | {"predicted_class": expected.argmax(axis=1)}
    )


def with_encoding(kind):
    features = METADATA["features"] | {"plan": {"encode_type": kind}}
    return {"assets/model_metadata.json": METADATA | {"features": features}}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (with_encoding("mhe"), "'plan' has the encoding 'mhe'"),
        (with_encoding("array_struct"), "'plan' has the encoding 'array_struct'"),
        (with_encoding("categorical_label"), "1_categorical_label.txt: No such file"),
        ({"transform/saved_model.pb": b""}, "TRANSFORM clause"),
        ({"assets/1_categorical_one_hot.txt": "basic\npro\n"}, "describes 6 features"),
        ({"assets/2.txt": "a\na\n"}, "lists 'a' twice"),
        ({"assets/3_categorical_target.txt": "a,1\nb,1,2\n"}, "same count of numbers"),
        ({"assets/model_metadata.json": METADATA | {"class_names": ["a"]}}, "names 1 classes"),
        ({"assets/model_metadata.json": {}}, "lacks 'feature_names'"),
    ],
)
def test_bigquery_exports_that_are_refused(refused, export, files, message):
    assert message in refused(write(export[0], files))


@pytest.fixture(scope="module")
def zeros():
    """Rows with many zeros, and a classifier that takes those for missing."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(-2, 3, (300, 3)), columns=["a", "b", "c"], dtype=float)
    model = xgboost.XGBClassifier(n_estimators=4, max_depth=3, missing=0.0, n_jobs=1)
    return rows, model.fit(rows.to_numpy(), rows.a.abs() + rows.b + random.normal(size=300) > 1)


def stage(kind, **parameters):
    return {"metadata/part-00000": {"class": kind, "paramMap": parameters}, "metadata/_SUCCESS": ""}


IN_SCALA = "ml.dmlc.xgboost4j.scala.spark.XGBoostClassificationModel"
IN_PYTHON = "xgboost.spark.estimator.SparkXGBClassifierModel"


@pytest.mark.parametrize(
    ("kind", "file", "start", "end"),
    [
        (IN_SCALA, "data/XGBoostClassificationModel", struct.pack(">i", 2), b""),
        (IN_SCALA, "data/XGBoostClassificationModel", b"", b""),
        (IN_SCALA, "data/model", b"", b""),
        (IN_PYTHON, "model/part-00000-1f2e-c000.txt", b"", b"\n"),
    ],
)
def test_a_spark_folder_brings_its_value_for_missing(duck, tmp_path, zeros, kind, file, start, end):
    rows, model = zeros
    names = {"featuresCols" if kind == IN_SCALA else "features_cols": list(rows)}
    content = start + bytes(model.get_booster().save_raw("json")) + end
    folder = write(tmp_path / "saved", {file: content} | stage(kind, missing=0.0, **names))
    expected = model.predict_proba(rows.to_numpy())[:, 1]
    zoo.assert_close({"p": scores(duck, rows, folder)["probability"]}, {"p": expected})
    assert xgb2sql.verify(folder, data=rows)
    xgb2sql.compile(folder).save(tmp_path / "saved.json")
    assert xgb2sql.to_sql(tmp_path / "saved.json") == xgb2sql.to_sql(folder)
    assert f"folder that it saved, {folder}," in notes_of(folder / file)


def test_the_count_of_classes_before_a_binary_model(tmp_path):
    write(tmp_path, {"XGBoostClassificationModel": struct.pack(">i", 2) + OLD_BINARY.read_bytes()})
    assert "Spark keeps" in notes_of(tmp_path / "XGBoostClassificationModel")
    assert xgb2sql.to_sql(tmp_path / "XGBoostClassificationModel") == xgb2sql.to_sql(OLD_BINARY)


def test_json_that_spark_has_cut_into_lines(tmp_path, zeros):
    booster = zeros[1].get_booster().copy()
    booster.set_attr(padding="x" * 2**22)
    text = booster.save_raw("json").decode()
    write(tmp_path, {"part-00000": f"{text[: 2**22]}\n{text[2**22 :]}\n"})
    assert xgb2sql.to_sql(tmp_path / "part-00000") == xgb2sql.to_sql(booster)
    assert xgb2sql.verify(tmp_path / "part-00000")


def test_spark_for_scala_predicts_with_every_round_up_to_its_tree_limit(tmp_path, zeros):
    booster = zeros[1].get_booster().copy()
    booster.set_attr(best_iteration="0")
    for limit, trees in (0, 4), (3, 3), (9, 4):
        files = stage(IN_SCALA, missing="NaN", treeLimit=limit)
        write(tmp_path, files | {"data/model": bytes(booster.save_raw("ubj"))})
        assert xgb2sql.inspect(tmp_path).trees == trees


def pipeline(*stages):
    files = stage("org.apache.spark.ml.PipelineModel", stageUids=list(map(str, stages)))
    for number, own in enumerate(stages):
        files |= {f"stages/{number}_stage/{name}": content for name, content in own.items()}
    return files


MODEL = {"data/model": OLD_BINARY.read_bytes()}
SCALED = stage("org.apache.spark.ml.feature.StandardScalerModel")
ASSEMBLED = stage("org.apache.spark.ml.feature.VectorAssembler", inputCols=["all"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (pipeline(ASSEMBLED, SCALED, MODEL | stage(IN_SCALA)), "'StandardScalerModel', and only"),
        (pipeline(ASSEMBLED, MODEL | stage(IN_SCALA)), "some of those are vectors"),
        (pipeline(ASSEMBLED), "VectorAssembler of Spark, and holds no trained"),
        (stage(IN_PYTHON), "holds no trained XGBoost model"),
        (MODEL | stage(IN_PYTHON, base_margin_col="prior"), "Pass --offset prior"),
        (MODEL | stage(IN_PYTHON, iteration_range=[1, 2]), "starts at round 1"),
        (MODEL | {"metadata/part-00000": {}}, "lacks 'paramMap'"),
        (MODEL, "Give the model inside it"),
    ],
)
def test_spark_folders_that_are_refused(refused, tmp_path, files, message):
    assert message in refused(write(tmp_path / "saved", files))


@pytest.mark.slow
@pytest.mark.xdist_group("spark")
def test_a_pipeline_that_spark_itself_saves_and_scores(spark, duck, tmp_path, zeros, monkeypatch):
    from pyspark.ml import PipelineModel
    from pyspark.ml.feature import VectorAssembler
    from xgboost.spark import SparkXGBClassifier, SparkXGBClassifierModel

    rows, model = zeros
    monkeypatch.setattr(spark.session.sparkContext, "pythonExec", sys.executable)
    fitted = SparkXGBClassifier(missing=0.0)._copyValues(SparkXGBClassifierModel(model))
    whole = PipelineModel([VectorAssembler(inputCols=list(rows), outputCol="features"), fitted])
    whole.save(str(tmp_path / "saved"))
    spark.load("given", pa.table(rows))
    scored = whole.transform(spark.session.table("given")).collect()
    expected = {
        "probability": [row.probability[1] for row in scored],
        "predicted_class": [int(row.prediction) for row in scored],
    }
    zoo.assert_close(scores(duck, rows, tmp_path / "saved"), expected)
