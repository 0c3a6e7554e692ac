"""xgb2sql.yml: what it records, what people do to it, and the commands that read it."""

import shutil
import subprocess
from pathlib import Path

import pytest
import xgboost
import yaml
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xgb2sql
from tests import loans, zoo
from tests.test_dbt_files import rendered, snapshot
from tests.test_released import RELEASED

RECORD = Path("xgb2sql.yml")
FLAGS = ["--name", "scores", "--ref", "features", "--dialect", "duckdb", "--no-parity-test"]
EDITED = """\
# Ours.
version: 1
models:
    scores:   # the important one
        description: >
            Uses {{ braces }} and {{ doc('scores') }}.
        # Approved in March.
        negative_fraction: 1e-1  # of the negatives
        keep:
            - id  # the key
            # - name
            - stamp
        # The bottom half.
        class_labels: [no, yes]
        ref: features
        model: model.json
        parity_test: no
        column_descriptions: {probability: Of leaving.}
        schema: marts
        config:
            on_schema_change: fail
            meta: {level: 2}
# The end.
"""


@pytest.fixture(autouse=True)
def project(cli, tmp_path, saved, monkeypatch):
    monkeypatch.delenv("DBT_PROFILES_DIR", raising=False)
    monkeypatch.delenv("DBT_TARGET", raising=False)
    (tmp_path / "dbt_project.yml").write_text("name: shop\n")
    saved()


def recorded(name="scores"):
    return yaml.safe_load(RECORD.read_bytes())["models"][name]


def test_retraining_keeps_the_options_wherever_the_project_lies(cli, tmp_path):
    Path("repo/dbt").mkdir(parents=True)
    Path("dbt_project.yml").rename("repo/dbt/dbt_project.yml")
    loans.train(loans.rows(), 2, "repo/risk.json")
    flags = ["--categories", "repo/labels.json", "--undo-class-weight", "--keep", "id"]
    cli("dbt", tmp_path / "repo/risk.json", *FLAGS, *flags, "--project-dir", "repo/dbt")
    Path("repo").rename("clone")
    assert yaml.safe_load(Path("clone/dbt/xgb2sql.yml").read_bytes()) == {
        "version": 1,
        "models": {
            "scores": {
                "model": "../risk.json",
                "ref": "features",
                "parity_test": False,
                "dialect": "duckdb",
                "keep": "id",
                "undo_class_weight": True,
                "categories": "../labels.json",
            }
        },
    }
    bare = ["dbt", "--project-dir", "clone/dbt"]
    assert cli(*bare, "--check").exit_code == 0
    loans.train(loans.rows(), 3, "clone/risk.json")
    assert cli(*bare, "--check").exit_code == 1
    assert xgb2sql.write_dbt(project_dir="clone/dbt")
    wanted = xgb2sql.compile("clone/risk.json", categories=loans.LABELS, undo_class_weight=True)
    assert wanted.fingerprint in Path("clone/dbt/macros/score_scores.sql").read_text()
    assert cli(*bare, "--check").exit_code == 0


@pytest.mark.parametrize(
    "options",
    [
        {"class_labels": ["no", "007"], "model_version": "1.10", "keep": ["on", "a: b #c"]},
        {"class_labels": [2, 1], "train_rate": [0.5], "true_rate": 1e-5, "missing": float("nan")},
        {"columns": {"price": "CASE WHEN city = 'Zürich'\nTHEN 1 END"}, "iterations": 2},
        {"columns": ["price=1 + ratio"], "threshold": 0, "missing": 0, "iterations": "all"},
        {"reasons": 2, "reason_labels": {"price": "no"}, "explain_where": "probability > 0.5"},
    ],
)
def test_every_kind_of_option_comes_back_as_it_was(options):
    assert xgb2sql.write_dbt("model.json", name="scores", ref="features", **options)
    assert not xgb2sql.write_dbt(check=True)
    assert not xgb2sql.write_dbt("model.json", name="scores", ref="features", **options)


def test_what_people_write_reaches_the_generated_files(cli):
    RECORD.write_text(EDITED + "        materialized: incremental\n        unique_key: id\n")
    assert cli("dbt").exit_code == 0
    (model,) = yaml.safe_load(Path("models/scores.yml").read_bytes())["models"]
    assert model["description"] == "Uses {{ '{' }}{{ '{' }} braces }} and {{ doc('scores') }}.\n"
    meta = model["config"].pop("meta")
    assert (meta["level"], meta["negative_fraction"]) == (2, 0.1)
    assert model["config"] == {"schema": "marts", "on_schema_change": "fail"}
    assert "on_schema_change" not in Path("models/scores.sql").read_text()
    described = {column["name"]: column["description"] for column in model["columns"]}
    assert described["probability"] == "Of leaving."
    assert described["predicted_class"].endswith("otherwise no.")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_flags_replace_the_options_and_leave_the_rest_as_typed(cli, encoding, newline):
    RECORD.write_text(EDITED, encoding, newline=newline)
    result = cli("dbt", "model.json", *FLAGS, "--keep", "id", "--class-labels", "no,yes")
    *notes, warning = result.stderr.splitlines()
    assert warning.startswith("Warning: scores has lost its recorded negative_fraction.")
    assert notes == [
        'Note: scores: dialect changes from unset to "duckdb".',
        'Note: scores: keep changes from ["id", "stamp"] to "id".',
        "Note: scores: negative_fraction changes from 0.1 to unset.",
    ]
    old = EDITED[EDITED.index("negative_fraction") : EDITED.index("        # The bottom")]
    new = "# of the negatives\n        # the key\n        # - name\n        keep: id\n"
    wanted = EDITED.replace(old, new).replace("# The end.", "        dialect: duckdb\n# The end.")
    assert RECORD.read_bytes().decode(encoding) == wanted.replace("\n", newline)
    assert cli("dbt", "--check").exit_code == 0


def test_a_model_on_one_line_and_one_that_shares_by_an_anchor(cli, refused):
    RECORD.write_text(
        "version: 1\nmodels:\n  a: &a {model: model.json, ref: f, margin: true}\n"
        "  scores:\n    <<: *a\n  b: {model: model.json, ref: f}  # short\n"
    )
    assert cli("dbt", "model.json", "--name", "b", "--ref", "g").exit_code == 0
    assert recorded("b") == {"model": "model.json", "ref": "g"}
    before = snapshot()
    assert "anchors" in refused("dbt", "model.json", *FLAGS)
    assert snapshot() == before
    assert cli("dbt").exit_code == 0
    assert "AS margin" in Path("macros/score_scores.sql").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("negative_fraction", "negative_fracton", "Did you mean 'negative_fraction'?"),
        ("description:", "descripton:", "Did you mean 'description'?"),
        ("models:", "modles:", "Did you mean 'models'?"),
        ("{probability:", "{probabilty:", "Did you mean 'probability'?"),
        ("version: 1", "version: 2", "Upgrade xgb2sql"),
        ("version: 1", "", "version: 1"),
        ("1e-1", "0,1", "cannot be '0,1'"),
        ("schema: marts", "ref: other", "line 19: 'ref' stands twice"),
        ("        schema", "\tschema", "line 19"),
        ("model: model.json", "", "Add model: FILE"),
        ("model.json", "gone.json", "scores in xgb2sql.yml: Cannot read gone.json"),
        ("on_schema_change: fail", "materialized: view", "Move it out of config"),
        ("Of leaving.", "[a]", "is not text"),
        ("    scores:", "  - scores:", "is not a mapping"),
    ],
)
def test_a_slip_is_refused(refused, old, new, message):
    RECORD.write_text(EDITED.replace(old, new))
    before = snapshot()
    assert message in refused("dbt")
    assert snapshot() == before


def test_without_a_model_the_file_decides_and_one_failure_stops_all(cli, refused, saved):
    assert "No model is recorded" in refused("dbt", "--check")
    cli("dbt", "model.json", *FLAGS)
    cli("dbt", saved(name="other.json"), *FLAGS, "--name", "other")
    assert "Set margin there" in refused("dbt", "--margin")
    assert "Did you mean 'other'?" in refused("dbt", "--name", "othr")
    saved("regression")
    Path("other.json").unlink()
    before = snapshot()
    assert "other in xgb2sql.yml" in refused("dbt")
    assert snapshot() == before
    assert "wrote  macros/score_scores.sql" in cli("dbt", "--name", "scores").stdout


def test_the_released_check_needs_no_record(cli):
    shutil.copytree(RELEASED / "dbt", ".", dirs_exist_ok=True)
    before = snapshot()
    stale = cli("dbt", "model.json", *FLAGS, "--check")
    assert (stale.exit_code, snapshot()) == (1, before)
    assert "Regenerating will update them" in stale.stderr
    cli("dbt", "model.json", *FLAGS)
    assert cli("dbt", shutil.copy("model.json", "fetched.json"), *FLAGS, "--check").exit_code == 0
    RECORD.unlink()
    assert cli("dbt", "model.json", *FLAGS, "--check").exit_code == 0


def test_only_bins_are_kept_and_they_serve_without_the_rows(cli, refused, saved):
    rows = zoo.frame(200, seed=3)
    rows.to_parquet("train.parquet")
    rows.to_parquet("checked.parquet")
    flags = [*FLAGS[:-1], "--reference", "train.parquet", "--data", "checked.parquet"]
    assert cli("dbt", "model.json", *flags).stdout.endswith("--select scores scores_drift\n")
    Path("train.parquet").unlink()
    text = "".join(path.read_text() for path in Path().rglob("*.[sjy]*"))
    assert "checked" not in RECORD.read_text()
    assert not [x for x in rows.ratio.dropna() if f"{x:.15f}"[:-3] in text]

    assert cli("dbt", "--check").exit_code == 0
    assert not xgb2sql.write_dbt()
    stored = "xgb2sql_files/scores.reference.json"
    assert xgb2sql.measure_drift("model.json", reference=stored, data=rows, max_psi=0).ok
    saved("weighted")
    assert cli("dbt", "--check").exit_code == 1
    assert "those of another model" in refused("dbt")


def test_a_live_model_and_a_frame_are_saved_for_the_next_run(cli):
    rows = loans.rows()
    model = loans.train(rows, 2, "unused.json")
    predictor = xgb2sql.compile(model, categories=loans.LABELS, undo_class_weight=True)
    predictor.write_dbt(name="scores", ref="features", reference=rows, dialect="postgres")
    assert recorded() == {
        "model": "xgb2sql_files/scores.predictor.json",
        "ref": "features",
        "reference": "xgb2sql_files/scores.reference.json",
        "dialect": "postgres",
    }
    assert predictor.fingerprint in Path("models/scores.sql").with_suffix(".yml").read_text()
    assert cli("dbt", "--check").exit_code == 0


def test_a_live_pipeline_is_watched_by_its_raw_columns(cli, duck):
    rows = loans.rows()
    steps = make_column_transformer((OneHotEncoder(), ["job"]), (StandardScaler(), ["income"]))
    pipeline = make_pipeline(steps, xgboost.XGBClassifier(n_estimators=3))
    pipeline.fit(rows, (rows.job == "fixed") & (rows.income > 50))
    options = {"name": "risk", "ref": "loans", "data": rows, "reference": rows}
    xgb2sql.write_dbt(pipeline, **options)
    assert not xgb2sql.write_dbt(pipeline, check=True, **options)
    assert cli("dbt", "--check", "--verify").exit_code == 0

    duck.load("loans", loans.table(rows.assign(job=["pilot", *rows.job[1:]])))
    duck.run(f"CREATE TABLE risk AS {rendered(Path('models/risk.sql'))}")
    assert duck.run(rendered(Path("tests/risk_matches_xgboost.sql")))["mismatches"] == []
    assert duck.run(rendered(Path("tests/risk_knows_its_labels.sql")))["label"] == ["pilot"]
    (model, _) = yaml.safe_load(Path("models/risk.yml").read_bytes())["models"]
    assert "not_null" in model["columns"][0]["data_tests"]  # which the row of the pilot fails
    drift = duck.run(rendered(Path("models/risk_drift.sql")))
    nulls = dict(zip(drift["column"], drift["null_share"], strict=True))
    assert nulls == {"job": 0, "income": 0, "probability": 1 / 400}


@pytest.mark.parametrize(
    ("outputs", "dialect"),
    [
        ("{dev: {type: postgres, password: hunter2}, ci: {type: duckdb}}", "postgres"),
        ("{prod: {type: snowflake, password: hunter2}}", "snowflake"),
        ("{dev: {type: \"{{ env_var('hunter2') }}\"}}", None),
        ("{dev: {type: postgres, password: hunter2: [}", None),
    ],
)
def test_the_dialect_comes_from_the_profile_and_nothing_else_does(cli, outputs, dialect):
    Path("dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    Path("profiles.yml").write_text(f"shop:\n  target: dev\n  outputs: {outputs}\n")
    result = cli("dbt", "model.json", "--name", "scores", "--ref", "features")
    assert recorded().get("dialect") == dialect
    assert f"for {dialect or 'duckdb'}." in Path("macros/score_scores.sql").read_text().lower()
    assert ("Choose with --dialect" in result.stderr) == (dialect is None)
    Path("profiles.yml").write_text("")
    assert "hunter2" not in result.output + str(snapshot())
    assert cli("dbt", "--check").exit_code == 0


CHOSEN = ["--threshold", 0.2, "--train-rate", 0.5, "--true-rate", 0.1, "--fail-unseen", 0.1]


def test_promoting_a_model_changes_nothing_else(cli, saved):
    cli("dbt", "model.json", *FLAGS, *CHOSEN)
    before = recorded()
    zoo.case("binary").booster[:3].save_model("v2.json")
    result = cli("dbt", "--name", "scores", "--model", "v2.json")
    assert result.exit_code == 0
    assert "keeps train_rate: 0.5" in result.stderr
    assert "Warning" not in result.stderr
    assert recorded() == before | {"model": "v2.json"}
    assert cli("dbt", "v2.json", *FLAGS, *CHOSEN, "--check").exit_code == 0

    cli("dbt", "--name", "scores", "--model", "model.json", "--train-rate", 0.4)
    assert recorded() == before | {"train_rate": 0.4}


def test_promoting_from_python_a_file_or_a_live_model(cli):
    cli("dbt", "model.json", *FLAGS, *CHOSEN)
    (new := zoo.case("binary").booster[:3]).save_model("v2.json")
    wanted = xgb2sql.compile(new, threshold=0.2, train_rate=0.5, true_rate=0.1).fingerprint
    for model in "v2.json", new:
        xgb2sql.write_dbt(model=model, name="scores")
        assert wanted in Path("macros/score_scores.sql").read_text()
        assert recorded()["fail_unseen"] == 0.1

    # The live model's options went into its saved predictor, and so go with it.
    last_line = cli("dbt", "--name", "scores", "--model", "v2.json").stderr.splitlines()[-1]
    assert last_line.startswith("Warning: scores no longer has")
    assert "threshold" in last_line


def test_the_form_that_replaces_all_options_ends_with_a_warning(cli):
    assert "Warning" not in cli("dbt", "model.json", *FLAGS, *CHOSEN).stderr
    *_, last_line = lines = cli("dbt", "model.json", *FLAGS).stderr.splitlines()
    assert [line for line in lines if line.startswith("Warning:")] == [last_line]
    for word in "threshold", "true_rate", "fail_unseen", "xgb2sql dbt --name scores --model FILE":
        assert word in last_line


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model model.json", "--name is needed"),
        ("--model model.json --name score", "Did you mean 'scores'"),
        ("--model absent.json --name scores", "absent.json"),
        ("--model model.json --name scores --ref other", "Leave out MODEL, --ref"),
        ("model.json --model model.json --name scores", "Leave out MODEL"),
    ],
)
def test_a_promotion_that_is_refused_changes_nothing(cli, refused, flags, message):
    cli("dbt", "model.json", *FLAGS)
    before = snapshot()
    assert message in refused("dbt", *flags.split())
    assert snapshot() == before


@pytest.mark.parametrize(
    "spelling",
    [
        "{{{{ env_var('NOT_SET', '{0}') }}}}",
        '{{{{env_var("NOT_SET", default="{0}") | as_text}}}}',
        "{{{{ env_var('NOT_SET', env_var('SET_{0}')) | lower }}}}",
        "{{{{ env_var('SET_{0}', 'unused') | lower }}}}",
    ],
)
def test_env_var_in_the_settings_that_are_read(cli, monkeypatch, spelling):
    for word in "shop", "prod", "postgres", "marts":
        monkeypatch.setenv(f"SET_{word}", word.upper())
    shop, prod, postgres, marts = map(spelling.format, ("shop", "prod", "postgres", "marts"))
    outputs = {"dev": {"type": "duckdb"}, "prod": {"type": postgres}}
    settings = {"name": "shop", "profile": shop, "model-paths": [f"sql/{marts}"]}
    Path("dbt_project.yml").write_text(yaml.safe_dump(settings))
    Path("profiles.yml").write_text(yaml.safe_dump({"shop": {"target": prod, "outputs": outputs}}))
    assert cli("dbt", "model.json", "--name", "scores", "--ref", "features").exit_code == 0
    assert recorded()["dialect"] == "postgres"
    assert Path("sql/marts/scores.sql").exists()


@pytest.mark.parametrize("jinja", ["{{ env_var('NOT_SET') }}", "{{ var('x') }}", "{% if x %}"])
def test_a_folder_that_cannot_be_worked_out_is_refused(refused, jinja):
    Path("dbt_project.yml").write_text(yaml.safe_dump({"name": "shop", "model-paths": [jinja]}))
    assert "must be set or have a default" in refused("dbt", "model.json", *FLAGS)


def test_git_is_told_to_fold_the_long_files(cli):
    theirs = b"*.csv binary\r\nscores_matches_xgboost.sql -linguist-generated"
    Path(".gitattributes").write_bytes(theirs)
    for flags in [], ["--margin"]:
        cli("dbt", "model.json", *FLAGS[:-1], *flags)
    assert Path(".gitattributes").read_bytes().startswith(theirs + b"\r\n")
    assert len(Path(".gitattributes").read_bytes().splitlines()) == 3

    subprocess.run(["git", "init", "-q"], check=True)
    files = [
        "macros/moved/score_scores.sql",
        "tests/scores_matches_xgboost.sql",
        "models/scores.sql",
    ]
    said = subprocess.check_output(["git", "check-attr", "linguist-generated", *files], text=True)
    assert [line.split()[-1] for line in said.splitlines()] == ["true", "unset", "unspecified"]

    Path(".gitattributes").unlink()  # a project that does without it is not out of date
    assert cli("dbt", "--check").exit_code == 0
