"""What xgb2sql dbt writes, without dbt."""

import re
from pathlib import Path

import jinja2
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
import yaml
from hypothesis import given
from hypothesis import strategies as st

import xgb2sql
from tests import loans, zoo
from tests.conftest import skip_if_refused, where
from tests.test_snowflake import assert_follows_the_rules
from xgb2sql.dbt.jinja import literal, template
from xgb2sql.sql.parts import part_of
from xgb2sql.sql.syntax.dialect import NAMES, load_dialect

FLAGS = ["--name", "scores", "--ref", "features", "--keep", "id"]

BUILT_BY_DBT = {"duckdb", "postgres", "sqlite"}
without_dbt_itself = where(
    lambda dialect: dialect.has_dbt_adapter and dialect.name not in BUILT_BY_DBT
)


@pytest.fixture(autouse=True)
def project(cli, tmp_path):
    (tmp_path / "dbt_project.yml").write_text("name: shop\n")


def snapshot():
    return {
        str(path): path.read_bytes()
        for path in Path().rglob("*")
        if path.is_file() and path.suffix != ".json"
    }


def rendered(path, stored=()):
    """`stored` are the columns of the model's table, if it is there to be added to."""
    macros = "".join(macro.read_text("utf-8") for macro in Path("macros").glob("score_*"))
    jinja = jinja2.Environment(undefined=jinja2.StrictUndefined, extensions=["jinja2.ext.do"])
    return jinja.from_string(macros + path.read_text("utf-8")).render(
        ref=str,
        config=lambda **_: "",
        execute=False,
        this=path.stem,
        is_incremental=lambda: bool(stored),
        adapter={"get_columns_in_relation": lambda _: [{"name": name} for name in stored]},
    )


@given(st.text(st.sampled_from("{}%#'\"\\\r\n -é🙂x")))
def test_any_text_survives_jinja(text):
    assert jinja2.Template(f"<{template(text)}>").render() == f"<{text}>"
    assert jinja2.Template(f"<{{{{ {literal({'k': [text]})}['k'][0] }}}}>").render() == f"<{text}>"


@given(st.text())
def test_a_literal_has_only_the_escapes_that_dbt_fusion_decodes(text):
    assert re.sub(r"\\u(....)", lambda m: chr(int(m[1], 16)), literal(text)[1:-1]) == text


def written(case="long_multiclass", **options):
    xgb2sql.write_dbt(zoo.case(case).booster, name="scores", ref="features", **options)
    return {path.stem: path.read_text() for path in Path("models").glob("*.sql")}


def test_snowflake_keeps_grants():
    assert "copy_grants=True" in written("binary", dialect="snowflake")["scores"]


def test_delta_gets_column_mapping_where_a_name_needs_it():
    for labels, mapped in (["low risk", "b", "c"], True), (["a", "b", "c"], False):
        model = written("multiclass", dialect="databricks", class_labels=labels)["scores"]
        assert ("tblproperties={'delta.columnMapping.mode': 'name'}" in model) == mapped


def test_a_row_too_wide_for_postgres_is_refused():
    model = xgboost.train(zoo.MULTI | {"num_class": 600}, xgboost.DMatrix([[0]], [0]), 1)
    with pytest.raises(xgb2sql.Xgb2SqlError, match="a row in Postgres has room"):
        xgb2sql.write_dbt(model, name="s", ref="f", dialect="postgres", margin=True)


def test_on_spark_a_part_with_other_columns_is_another_table():
    options = {"dialect": "spark", "materialized": "incremental", "unique_key": "id"}
    versions = [written(**options, max_bytes=22_000, keep=keep) for keep in ("a", "a", ())]
    first, again, fewer = (re.search("alias=(.*)", v["scores_part_1"])[1] for v in versions)
    assert first == again != fewer
    assert "alias" not in versions[0]["scores"]
    assert "EXCEPT" not in versions[0]["scores"]  # which Spark 3 lacks


def test_a_chain_of_views_leaves_a_level_for_its_source(monkeypatch):
    def parts(count):
        return lambda job, write, **_: [
            write(part_of(job, range(i, i + 1 if i < count - 1 else 120), i + 1))
            for i in range(count)
        ]

    options = {"dialect": "bigquery", "materialized": "view", "parity_test": False}
    monkeypatch.setattr("xgb2sql.dbt.chain.lay_out", parts(14))
    assert len(written(**options)) == 14
    monkeypatch.setattr("xgb2sql.dbt.chain.lay_out", parts(15))
    with pytest.raises(xgb2sql.Xgb2SqlError, match="needs 15 views"):
        written(**options)
    assert len(written(**options | {"dialect": "snowflake"})) == 15


@pytest.mark.parametrize("keep", ["id", "*"])
@pytest.mark.parametrize(
    ("kind", "max_bytes"), [("categorical", None), ("long_multiclass", 22_000)]
)
@without_dbt_itself
def test_the_rendered_sql_runs_where_no_adapter_is_tested(engine, kind, max_bytes, keep):
    skip_if_refused(engine, keep)
    case = zoo.case(kind)
    xgb2sql.write_dbt(
        case.booster,
        name="scores",
        ref="features",
        **case.settings(engine, max_bytes=max_bytes, keep=keep),
    )
    engine.load("features", case.table)
    models = [*sorted(Path("models").glob("*_part_*.sql")), Path("models/scores.sql")]
    assert (len(models) > 1) == bool(max_bytes)
    for model in models:
        sql, test = rendered(model), rendered(Path(f"tests/{model.stem}_matches_xgboost.sql"))
        assert max(len(sql.encode()), len(test.encode())) <= (max_bytes or 1_000_000)
        if engine.dialect == "snowflake":
            assert_follows_the_rules(sql)
        engine.run(f"CREATE TABLE {model.stem} AS {sql}")
        assert engine.run(test)["mismatches"] == []
    result = zoo.by_id(engine.run("SELECT * FROM scores"))
    kept = ["model_version", *(case.rows if keep == "*" else ())]
    zoo.assert_close({k: v for k, v in result.items() if k not in kept}, case.expected())


@pytest.mark.parametrize("keep", ["remark", "*"])
@without_dbt_itself
def test_changed_rows_and_labels_show_where_no_adapter_is_tested(engine, keep):
    skip_if_refused(engine, keep)
    if (engine.dialect, keep) == ("snowflake", "*"):
        pytest.skip("sqlglot cannot translate OBJECT_CONSTRUCT_KEEP_NULL(*)")
    rows = loans.rows(60)
    loans.train(loans.rows(), rounds=5, path="risk.json")
    options = {"materialized": "incremental", "unique_key": "id", "keep": keep, "reference": rows}
    options |= {"categories": "labels.json", "dialect": engine.dialect}
    options["scored_at"] = engine.dialect != "bigquery"  # its executor here stores no timestamps
    xgb2sql.write_dbt("risk.json", name="risk", ref="loans", **options)
    engine.load("loans", loans.table(rows))
    engine.run(f"CREATE TABLE risk AS {rendered(Path('models/risk.sql'))}")
    rows.loc[1, "income"] += 1e-9
    rows.loc[2, "remark"] = ""
    rows.loc[3, "job"] = "pilot"
    engine.load("loans", loans.table(rows))
    again = engine.run(rendered(Path("models/risk.sql"), ["XGB_ROW_HASH"]))
    assert (sorted(again["id"]), list(again)[-1]) == ([1, 2, 3], "xgb_row_hash")
    if keep != "*":
        strangers = engine.run(rendered(Path("tests/risk_knows_its_labels.sql")))
        assert list(strangers.values()) == [["job"], ["pilot"], [1], [1 / 60]]
        drift = engine.run(rendered(Path("models/risk_drift.sql")))
        assert (drift["column"][0], drift["outside_share"][0]) == ("job", 1 / 60)


@pytest.mark.parametrize(
    ("homes", "limits", "strangers"),
    [
        ("flat flat own rent", {}, []),
        ("flat flat own villa", {}, ["villa"]),
        ("flat flat own villa", {"warn_unseen": 0.25}, []),
        ("flat flat own barn", {}, ["barn"]),
        ("own OWN OWN villa", {}, ["OWN", "villa"]),
        ("false false true", {}, ["false", "true"]),
        ("barn barn own", {"reference": pd.DataFrame({"home": ["flat", "own"]})}, ["barn"]),
    ],
)
def test_the_label_that_drop_first_dropped_is_no_stranger(duck, homes, limits, strangers):
    dummies = pd.get_dummies(pd.DataFrame({"home": ["flat", "own", "rent"]}), drop_first=True)
    model = xgboost.XGBRegressor(n_estimators=1).fit(dummies, [0, 1, 5])
    xgb2sql.write_dbt(model, name="s", ref="homes", dummies="home", parity_test=False, **limits)
    duck.load("homes", pa.table({"home": homes.split()}))
    assert duck.run(rendered(Path("tests/s_knows_its_labels.sql")))["label"] == strangers


def test_the_hash_changes_with_all_that_changes_a_rows_columns():
    def signature(**options):
        keyed = {"materialized": "incremental", "unique_key": "id", "parity_test": False}
        return re.search(r"ROW\('(\w+)'", written("binary", **keyed, **options)["scores"])[1]

    changes = [{}, {"margin": True}, {"scored_at": True}, {"threshold": 0.1}, {"keep": "a"}]
    changes += [{"reasons": 1}, {"reasons": 1, "reason_labels": {"price": "Cost"}}]
    changes += [{"reasons": 1, "explain_where": "probability > 0.5"}]
    assert len({signature(**change) for change in changes}) == len(changes)
    assert signature() == signature(dialect="postgres", merge_trees=True, fail_unseen=0.9)


def test_every_dialect_has_its_adapter_or_is_refused():
    assert [name for name in NAMES if not load_dialect(name).has_dbt_adapter] == ["mysql"]
    with pytest.raises(xgb2sql.Xgb2SqlError, match="no maintained adapter for MySQL"):
        written("binary", dialect="mysql")
    with pytest.raises(xgb2sql.Xgb2SqlError, match="SQLite cannot tell which rows"):
        written("binary", dialect="sqlite", materialized="incremental", unique_key="id")


@pytest.mark.parametrize(("own", "call"), [("x", "ref('core', 'f')"), ("core.f", "ref('core.f')")])
def test_a_ref_with_a_dot_is_of_another_project(cli, saved, own, call):
    Path("models").mkdir()
    Path(f"models/{own}.sql").touch()
    cli("dbt", saved(), "--name", "scores", "--ref", "core.f")
    assert call in Path("models/scores.sql").read_text()


def test_the_properties_file(cli, saved):
    cli("dbt", saved(), *FLAGS, "--negative-fraction", 0.1)
    (model,) = yaml.safe_load(Path("models/scores.yml").read_bytes())["models"]
    assert list(model["config"]["meta"]) == [
        "objective",
        "trees",
        "fingerprint",
        "negative_fraction",
    ]
    assert all(column["description"] for column in model["columns"])
    assert {column["name"]: column.get("data_tests") for column in model["columns"]} == {
        "id": None,
        "probability": ["not_null", "scores_is_probability"],
        "predicted_class": ["not_null"],
        "model_version": ["not_null"],
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_go_under_the_projects_paths(cli, saved, encoding):
    settings = "model-paths: [transform, other]\nmacro-paths: [lib]\ntest-paths: [checks]\n"
    Path("dbt_project.yml").write_text(settings, encoding, newline="\r\n")
    cli("dbt", saved(), *FLAGS)
    assert {name.split("/")[0] for name in snapshot()} == {
        "dbt_project.yml",
        "xgb2sql.yml",
        "transform",
        "lib",
        ".gitattributes",
        "checks",
    }


def test_retraining_updates_its_files_and_removes_those_not_needed(cli, saved):
    cli("dbt", saved("regression"), "--name", "scores_2", "--ref", "features")
    cli("dbt", saved("regression"), *FLAGS)
    fresh = snapshot()
    cli("dbt", saved("long_multiclass"), *FLAGS, "--max-bytes", 22_000)
    chained = snapshot()
    assert "models/scores_part_1.sql" in chained

    stale = cli("dbt", saved("regression"), *FLAGS, "--check")
    assert (stale.exit_code, snapshot()) == (1, chained)
    assert "models/scores_part_1.sql" in stale.stdout
    cli("dbt", saved("regression"), *FLAGS)
    assert snapshot() == fresh
    assert cli("dbt", saved("regression"), *FLAGS, "--check").exit_code == 0


def test_the_next_command_builds_the_parts_of_a_chain_too(cli, saved):
    whole = cli("dbt", saved("regression"), *FLAGS)
    assert whole.stdout.endswith("Next: dbt build --select scores\n")
    chained = cli("dbt", saved("long_multiclass"), *FLAGS, "--max-bytes", 22_000)
    assert chained.stdout.endswith("Next: dbt build --select +scores\n")


def test_moved_files_stay_where_they_are_and_line_ends_are_no_edit(cli, saved):
    cli("dbt", saved(), *FLAGS)
    Path("models/marts").mkdir()
    for name in "scores.sql", "scores.yml":
        moved = Path("models", name).rename(Path("models/marts", name))
        moved.write_bytes(moved.read_bytes().replace(b"\n", b"\r\n"))
    names = snapshot().keys()
    assert cli("dbt", saved(), *FLAGS, "--check").exit_code == 0
    assert cli("dbt", saved("multiclass"), *FLAGS, "--materialized", "view").exit_code == 0
    assert snapshot().keys() == names


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("macros/score_scores.sql", "was edited"),
        ("macros/test_scores_is_probability.sql", "was edited"),
    ],
    ids=["to be updated", "to be removed"],
)
def test_an_edited_file_needs_force(cli, refused, saved, path, message):
    cli("dbt", saved(), *FLAGS)
    Path(path).write_text(Path(path).read_text() + "-- mine\n")
    before = snapshot()
    assert message in refused("dbt", saved("regression"), *FLAGS)
    assert snapshot() == before
    assert cli("dbt", saved("regression"), *FLAGS, "--force").exit_code == 0
    assert not any(b"-- mine" in content for content in snapshot().values())


@pytest.mark.parametrize("path", ["models/scores.yml", "models/marts/scores.sql"])
def test_a_file_of_the_users_is_not_overwritten(refused, saved, path):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text("mine")
    before = snapshot()
    assert "did not write it" in refused("dbt", saved(), *FLAGS)
    assert snapshot() == before


def test_a_failure_to_write_changes_nothing(refused, saved):
    Path("tests").write_text("a file where a folder should be")
    assert "Cannot write" in refused("dbt", saved(), *FLAGS)
    assert sorted(path.name for path in Path().iterdir()) == [
        "dbt_project.yml",
        "model.json",
        "tests",
    ]


def test_a_dump_goes_without_the_parity_test_only_when_asked(cli, refused):
    zoo.case("binary").booster.dump_model("dump.json", dump_format="json")
    command = ["dbt", "dump.json", *FLAGS, "--objective", "binary:logistic", "--base-score", 0.5]
    assert "--no-parity-test" in refused(*command)
    assert cli(*command, "--no-parity-test").exit_code == 0
    assert not Path("tests").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--name ../x --ref f", "letters, digits and underscores"),
        ("--ref f", "--name is needed"),
        ("--name s --ref f --fail-unseen 50", "from 0 to 1"),
        ("--name s --ref f --max-psi 1", "--reference"),
        ("--name s --ref f --reference gone.csv", "gone.csv"),
        ("--name s --ref f --scored-at --materialized view", "Leave out --scored-at"),
        ("--name s --ref f --scored-at --keep scored_at", "output column"),
        ("--name s", "one of --ref"),
        ("--name s --ref f --source raw.f", "one of --ref"),
        ("--name s --source raw", "raw.customers"),
        ("--name s --ref ref('f')", "not a bare name"),
        ("--name s --ref f.", "not a bare name"),
        ("--name s --ref f.sql", "not a bare name"),
        ("--name s --ref s", "the same model"),
        ("--name s --ref f --materialized incremental", "go together"),
        ("--name s --ref f --keep model_version", "output column"),
        ("--name s --ref f --project-dir elsewhere", "Point --project-dir"),
    ],
)
def test_refusals(refused, saved, flags, message):
    assert message in refused("dbt", saved(), *flags.split())


@pytest.mark.parametrize(
    "text", ["", "a: [", "model-paths: models", "model-paths: ['{{ env_var(\"M\") }}']"]
)
def test_a_project_file_that_cannot_be_followed(refused, saved, text):
    Path("dbt_project.yml").write_text(text)
    assert "dbt_project.yml" in refused("dbt", saved(), *FLAGS)
