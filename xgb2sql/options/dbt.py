"""The options of a dbt model, and the keys of xgb2sql.yml."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from xgb2sql.options.declaration import Options, option
from xgb2sql.options.sql import ExplainOptions, JitOptions, QueryOptions
from xgb2sql.options.values import Data, FilePath, Names
from xgb2sql.options.verification import VerifyFirstOptions

Materialized: TypeAlias = Literal["table", "view", "incremental"]

MODEL, TESTS, FILE_ONLY = "The dbt model", "Its tests", "Only in xgb2sql.yml"


class RunOptions(Options):
    """For one run of the command. They are not recorded."""

    name: str | None = option(MODEL, "The dbt model's name, such as churn_scores.", "NAME")
    project_dir: FilePath = option(
        MODEL, "The folder with dbt_project.yml. Default: this one.", "DIR", default="."
    )
    force: bool = option(
        MODEL, "Overwrite files that were edited, or that xgb2sql did not write.", default=False
    )
    check: bool = option(
        MODEL, "Write nothing, and tell whether the files are out of date.", default=False
    )


class TargetOptions(Options):
    """What to build, and how to test it."""

    ref: str | None = option(
        MODEL,
        "The dbt model or seed to score, or PROJECT.MODEL for one of another project.",
        "MODEL",
    )
    source: str | None = option(
        MODEL, "Or: the source to score, such as raw.customers.", "SOURCE.TABLE"
    )
    materialized: Materialized = option(MODEL, "How dbt builds it.", default="table")
    unique_key: Names | None = option(
        MODEL, "The key of an incremental model.", "COLUMN", repeatable=True
    )
    model_version: str | None = option(
        MODEL, "For the model_version column. Default: the fingerprint.", "TEXT"
    )
    scored_at: bool = option(
        MODEL, "Add a scored_at column, with the time at which each row was scored.", default=False
    )
    parity_test: bool = option(
        TESTS,
        "Add the test against the model's library, which a dump cannot have.",
        default=True,
    )
    warn_unseen: float = option(
        TESTS,
        "Warn if more than this share of a column's labels are unseen in training. Default: 0.",
        "SHARE",
        default=0.0,
    )
    fail_unseen: float = option(TESTS, "Fail if more than this share are.", "SHARE", default=0.5)
    reference: FilePath | Data = option(
        TESTS, "Rows like those of training. Adds a model and a test for drift from them.", "FILE"
    )
    max_psi: float = option(
        TESTS, "The population stability index above which that test warns.", "X", default=0.25
    )


# With the model's own options, these are what xgb2sql.yml records.
RECORDED = TargetOptions, JitOptions, ExplainOptions, QueryOptions
DBT_OPTIONS = (
    RunOptions,
    TargetOptions,
    VerifyFirstOptions,
    QueryOptions,
    JitOptions,
    ExplainOptions,
)


class ModelKey(Options):
    model: FilePath = option(FILE_ONLY, "The model's file.")


class TeamKeys(Options):
    """What people add to xgb2sql.yml themselves. No flag sets these, or takes them away."""

    description: str | None = option(FILE_ONLY, "Of the dbt model.")
    column_descriptions: Mapping[str, str] | None = option(
        FILE_ONLY, "By the name of an output column."
    )
    owner: str | None = option(FILE_ONLY, "Goes under meta.")
    schema: str | None = option(FILE_ONLY, "dbt's custom schema.")
    tags: Names | None = option(FILE_ONLY, "dbt's tags.")
    config: Mapping[str, Any] | None = option(FILE_ONLY, "Any other dbt config.")
