"""The options of the SQL: where the query runs, what it returns, and what is created from it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.json_files import read_json
from xgb2sql.options.declaration import SCORING, Options, declared, option
from xgb2sql.options.values import FilePath, Names, as_names, require_positive

Quote: TypeAlias = Literal["auto", "always", "never", "columns"]
Statement: TypeAlias = Literal["select", "table", "view", "function"]

EXPLAINING, CREATING = "Explanations", "What to create"


class QueryOptions(Options):
    """For everything that scores a table."""

    dialect: str = option(
        SCORING,
        "The SQL dialect, such as postgres. Default: duckdb, or in a dbt project its profile's.",
        "NAME",
        default="duckdb",
        parse=str.lower,
    )
    table: str | None = option(
        SCORING,
        "The source table, with its schema if needed. Default: features.",
        "NAME",
        hidden_in=("dbt",),
    )
    keep: Names | None = option(
        SCORING,
        "Columns to pass through, or '*' for all.",
        "COLUMN",
        repeatable=True,
        hidden_in=("calibration", "drift"),
    )
    margin: bool = option(
        SCORING, "Also output the raw margin.", default=False, hidden_in=("calibration", "drift")
    )
    quote: Quote = option(
        SCORING,
        "Which names to quote. Default: auto, all but plain lower-case ones.",
        default="auto",
    )
    merge_trees: bool = option(
        SCORING, "Merge trees where that makes the SQL smaller and faster.", default=False
    )
    max_bytes: int | None = option(SCORING, "Override the dialect's limit on one statement.", "N")

    @property
    def kept(self) -> tuple[str, ...]:
        names = as_names(self.keep)
        return ("*",) if "*" in names else names


class ExplainOptions(Options):
    """Why each row has its score."""

    contributions: bool | None = option(
        EXPLAINING,
        "Add each input column's SHAP value, and the baseline. They sum to the margin.",
    )
    reasons: int | None = option(
        EXPLAINING,
        "Add so many of the columns that raise the score most, each with its contribution. "
        "With 0, leave out the explanations that a predictor has saved.",
        "N",
    )
    reason_labels: FilePath | Mapping[str, str | Mapping[str, str]] | None = option(
        EXPLAINING,
        'Words for the reasons, as {"column": "words"} or {"column": {"text": "words", "missing": '
        '"words"}}. Columns with the same words are summed.',
        "FILE",
    )
    reason_direction: Literal["up", "down"] | None = option(
        EXPLAINING, "With down, reasons are what lowers the score most. Default: up."
    )
    explain_output: str | None = option(
        EXPLAINING, "The class or output to explain. Default: the predicted class.", "NAME"
    )
    explain_where: str | None = option(
        EXPLAINING, "Explain only the rows that meet this condition on the score columns.", "SQL"
    )

    def labels(self) -> Mapping[str, Any] | None:
        """The words for the reasons, read from their file if they are in one."""
        if self.reason_labels is None or isinstance(self.reason_labels, Mapping):
            return self.reason_labels
        if not isinstance(labels := read_json(path := Path(self.reason_labels)), dict):
            raise Xgb2SqlError(f'{path} should be of the form {{"column": "words", ...}}.')
        return labels

    @property
    def stated(self) -> dict[str, Any]:
        """By keyword, the options for explanations that are given."""
        return {k: v for k in declared(ExplainOptions) if (v := getattr(self, k)) is not None}

    def with_saved(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """The stated options, and the saved ones unless the stated ones turn explanations off."""
        if saved and self.reasons == 0:
            return replace(self, reasons=None).stated
        merged = {**saved, **self.stated}
        return merged if merged.get("contributions") or merged.get("reasons") else self.stated


class JitOptions(Options):
    """Apart from the other options of a statement, since a dbt model takes only this one."""

    jit: Literal["auto", "always", "never"] = option(
        SCORING,
        "Whether Postgres compiles the trees to make a table. Default: auto, if the rows repay it.",
        default="auto",
        hidden_in=("verify",),
    )


class SqlOptions(JitOptions, ExplainOptions, QueryOptions):
    """All of the above, and what to create from the query."""

    statement: Statement = option(
        CREATING, "What to create. Default: select. A function is for Postgres.", default="select"
    )
    name: str | None = option(CREATING, "The name of the table, view or function.", "NAME")
    replace: bool = option(
        CREATING, "Replace it if it exists.", default=False, hidden_in=("verify",)
    )
    refresh: bool = option(
        CREATING,
        "Create the table, or replace its rows and keep the table itself, with its grants.",
        default=False,
        hidden_in=("verify",),
    )
    append: bool = option(
        CREATING,
        "Create the table, or add the rows to those that it has.",
        default=False,
        hidden_in=("verify",),
    )
    min_rows: int | None = option(
        CREATING,
        "Fail, and leave the table as it is, if fewer rows than this get a score.",
        "N",
        hidden_in=("verify",),
    )
    where: str | None = option(
        SCORING, "Score only the source's rows that meet this condition.", "SQL"
    )
    scored_at: bool = option(
        CREATING,
        "Add a scored_at column, with the time at which each row was scored.",
        default=False,
        hidden_in=("verify",),
    )
    model_version: str | None = option(
        CREATING,
        "Add a model_version column with this text, or for 'fingerprint' with the model's.",
        "TEXT",
        hidden_in=("verify",),
    )

    def __post_init__(self) -> None:
        require_positive(max_bytes=self.max_bytes, min_rows=self.min_rows)

    @property
    def keeps_table(self) -> bool:
        """Whether the rows go into a table that may already exist, and that stays."""
        return self.refresh or self.append
