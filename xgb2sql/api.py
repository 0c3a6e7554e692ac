"""`compile`, and for each method of its result a function that does both steps in one."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.dbt.project import DbtChanges
from xgb2sql.frontends import ModelSource, read
from xgb2sql.options import Data, FilePath, ModelOptions, SqlOptions
from xgb2sql.options.dbt import DBT_OPTIONS
from xgb2sql.options.declaration import declared, takes
from xgb2sql.options.model import CodeOptions
from xgb2sql.options.reports import (
    CalibrationOptions,
    CalibrationSqlOptions,
    DriftOptions,
    DriftSqlOptions,
)
from xgb2sql.options.sql import ExplainOptions, QueryOptions
from xgb2sql.options.verification import (
    DataOptions,
    ExpectedOptions,
    Rows,
    VerifyFirstOptions,
    VerifyOptions,
)
from xgb2sql.predictor import Predictor, with_rows
from xgb2sql.reports.calibration.result import Calibration
from xgb2sql.reports.drift.result import Drift
from xgb2sql.reports.summary import Summary
from xgb2sql.sql.explain.advice import advise_on_explanation
from xgb2sql.sql.job import Job
from xgb2sql.verification.report import Report


@takes(ModelOptions, CodeOptions, ExplainOptions, VerifyFirstOptions, ExpectedOptions)
def compile(model: ModelSource, **options: Any) -> Predictor:
    """Read a model, and settle everything that decides its scores.

    `model` is a fitted pipeline, estimator or Booster, or the path of a model or a saved
    predictor. `prepare` is your own code in front of it. `data` shows the types of the raw columns,
    and `verify=True`, here or later, checks
    those rows too. They never enter a file.
    The options for explanations hold for all of the predictor's SQL, and `save` keeps them.
    """
    explaining = ExplainOptions.among(options)
    predictor, rest = _split(model, options, explaining)
    if rest.get("verify") or "expected" in options:
        predictor.sql(verify=True)
    scorer = predictor._compiled.scorer  # so that whatever is wrong with the options shows now
    if explaining.stated:
        job = Job(scorer, SqlOptions(margin=True, **scorer.explain_options))
        advise_on_explanation(job)
    return predictor


@takes(SqlOptions, VerifyFirstOptions, ExpectedOptions, ModelOptions, CodeOptions)
def to_sql(model: ModelSource, **options: Any) -> str:
    """SQL that scores a table with a model. Short for `compile(model, ...).sql(...)`."""
    predictor, rest = _split(model, options)
    return predictor.sql(**rest)


@takes(SqlOptions, VerifyFirstOptions, ExpectedOptions, ModelOptions, CodeOptions)
def to_statements(model: ModelSource, **options: Any) -> list[str]:
    """Like `to_sql`, as statements to run in order. A table may then be too large for one."""
    predictor, rest = _split(model, options)
    return predictor.statements(**rest)


@takes(SqlOptions, VerifyFirstOptions, ExpectedOptions, ModelOptions, CodeOptions)
def write_sql(model: ModelSource, path: FilePath, **options: Any) -> list[Path]:
    """Write the SQL to a file, or to a folder as one numbered file for each statement."""
    predictor, rest = _split(model, options)
    return predictor.write_sql(path, **rest)


@takes(VerifyOptions, SqlOptions, ModelOptions, CodeOptions)
def verify(model: ModelSource, rows: Data = None, **options: Any) -> Report:
    """Run the SQL and compare every output column with the model's own predictions.

    The rows are generated, unless you give `rows` or `data`, or a `connection` with a `table`.
    """
    options = with_rows(options, rows)
    predictor, rest = _split(model, options)
    return predictor.verify(**rest, data=options.get("data"), expected=options.get("expected"))


@takes(SqlOptions, DataOptions, ModelOptions, CodeOptions)
def verification_sql(model: ModelSource, **options: Any) -> list[str]:
    """Queries that hold probe rows and their answers: one, or one per part of a large model."""
    predictor, rest = _split(model, options)
    return predictor.verification_sql(**rest)


@takes(QueryOptions, DataOptions, ModelOptions, CodeOptions)
def inspect(model: ModelSource, **options: Any) -> Summary:
    """Describe a model. Unlike `compile`, this works while its category labels are lacking."""
    predictor, rest = _split(model, options)
    return predictor.inspect(**rest)


@takes(*DBT_OPTIONS, ExpectedOptions, ModelOptions, CodeOptions)
def write_dbt(model: ModelSource = None, **options: Any) -> DbtChanges:
    """Write or update a dbt model. The result is true if any file changed, or would.

    Without `model`, do that for every model that the project's xgb2sql.yml lists. With `model` and
    `name` but no `ref` or `source`, put it in a listed one's place, and keep that one's options.
    """
    from xgb2sql.dbt.commands import regenerate, with_recorded

    if model is None:
        return regenerate(options)
    predictor, rest = _split(model, with_recorded(options))
    return predictor.write_dbt(**rest)


@takes(CalibrationOptions, QueryOptions, ModelOptions, CodeOptions)
def calibrate(model: ModelSource, rows: Data = None, **options: Any) -> Calibration:
    """Score rows with the model's SQL, and compare predicted with actual rates."""
    options = with_rows(options, rows)
    predictor, rest = _split(model, options)
    return predictor.calibrate(**rest, data=options.get("data"))


@takes(CalibrationSqlOptions, QueryOptions, DataOptions, ModelOptions, CodeOptions)
def calibration_sql(model: ModelSource, **options: Any) -> str:
    """A query that makes the same table of bins from `table`, inside the warehouse."""
    predictor, rest = _split(model, options)
    return predictor.calibration_sql(**rest)


@takes(DriftOptions, QueryOptions, ModelOptions, CodeOptions)
def measure_drift(model: ModelSource, rows: Data = None, **options: Any) -> Drift:
    """Compare each input column of `data`, and its scores, with those of `reference`."""
    options = with_rows(options, rows)
    predictor, rest = _split(model, options)
    return predictor.drift(**rest, data=options.get("data"))


@takes(DriftSqlOptions, QueryOptions, DataOptions, ModelOptions, CodeOptions)
def drift_sql(model: ModelSource, **options: Any) -> str:
    """A query that makes the same table from `table`, inside the warehouse, in one scan."""
    predictor, rest = _split(model, options)
    return predictor.drift_sql(**rest)


def _split(
    model: ModelSource, options: Mapping[str, Any], explaining: ExplainOptions | None = None
) -> tuple[Predictor, dict[str, Any]]:
    """The predictor that these options make, and those of them that are for its method."""
    if isinstance(model, Predictor):
        raise Xgb2SqlError(
            "A Predictor is already compiled. Call its own method, such as .verify()."
        )
    taken = declared(ModelOptions, CodeOptions, ExpectedOptions)
    rest = {keyword: value for keyword, value in options.items() if keyword not in taken}
    rows = Rows(data=options.get("data"), expected=options.get("expected"))
    own, explaining = ModelOptions.among(options), explaining or ExplainOptions()
    paths = [
        Path(x) if isinstance(x, str | PathLike) else None
        for x in (model, own.categories, rows.data, explaining.reason_labels)
    ]
    origin = read(model, own, rows.data, CodeOptions.among(options))
    compiled = Compiled(origin, own, paths[0], tuple(filter(None, paths)), explaining)
    if rows.data is not None:
        from xgb2sql.data.rows import note_half_precision

        note_half_precision(rows.data, compiled.provisional_scorer)
    if (origin.oracle and not origin.recording) or (not paths[0] and rows.data is not None):
        from xgb2sql.verification.spot_check import spot_check

        spot_check(compiled, rows.data)
    return Predictor(compiled, rows), rest
