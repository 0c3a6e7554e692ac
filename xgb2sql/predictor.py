"""The object that `compile` returns. Each command is a thin layer over one of its methods.

xgboost, DuckDB and numpy take longer to load than most models take to compile, so the modules
that need them are imported where they are used.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xgb2sql.build.risks import class_weight_risk
from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.files import Destination, write_files
from xgb2sql.dbt.project import DbtChanges
from xgb2sql.engines.connections import dialect_for
from xgb2sql.frontends import saved
from xgb2sql.ir.fingerprint import fingerprint
from xgb2sql.options import Data, FilePath, SqlOptions
from xgb2sql.options.dbt import DBT_OPTIONS
from xgb2sql.options.declaration import takes
from xgb2sql.options.reports import (
    CalibrationOptions,
    CalibrationSqlOptions,
    DriftOptions,
    DriftSqlOptions,
    PredictOptions,
    ReportOptions,
)
from xgb2sql.options.sql import ExplainOptions, QueryOptions
from xgb2sql.options.verification import (
    Rows,
    VerifyFirstOptions,
    VerifyOptions,
)
from xgb2sql.reports import calibration, summary
from xgb2sql.reports.calibration.result import Calibration
from xgb2sql.reports.drift import compare, drift_sql
from xgb2sql.reports.drift.result import Drift
from xgb2sql.reports.page.document import Page
from xgb2sql.sql.job import Job
from xgb2sql.sql.publish.script import is_folder, write_statements
from xgb2sql.sql.publish.statements import advise, laid_out, statements
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.verification.report import Report


class Predictor:
    """A model with everything that decides its scores. Make one with `xgb2sql.compile`."""

    def __init__(self, compiled: Compiled, rows: Rows) -> None:
        self._compiled, self._rows = compiled, rows
        self._verified: list[str] = []  # the queries that last passed
        self._noted_weight = False

    def __repr__(self) -> str:
        return f"<Predictor {self.fingerprint}: {self._compiled.scorer.description}>"

    @property
    def fingerprint(self) -> str:
        """Twelve hex digits that change whenever a score can."""
        return fingerprint(self._compiled.scorer)

    @takes(SqlOptions, VerifyFirstOptions)
    def sql(self, **options: Any) -> str:
        """SQL that scores a table. With `verify`, raise VerificationError unless it is right."""
        return "\n".join(self._statements(options, may_split=False))

    @takes(SqlOptions, VerifyFirstOptions)
    def statements(self, **options: Any) -> list[str]:
        """Like `sql`, as statements to run in order. A table may then be too large for one."""
        return self._statements(options, may_split=True)

    @takes(SqlOptions, VerifyFirstOptions)
    def write_sql(self, path: FilePath, **options: Any) -> list[Path]:
        """Write the SQL to a file, or to a folder as one numbered file for each statement."""
        script = self._statements(options, may_split=is_folder(path))
        inputs = *self._compiled.files, self._rows.data, options.get("reason_labels")
        return write_statements(script, path, *inputs)

    @takes(PredictOptions)
    def predict(self, rows: Data = None, **options: Any) -> Any:
        """What the SQL gives for these rows, as a pandas DataFrame with their index."""
        from xgb2sql.reports.scores import predictions

        if (data := with_rows(options, rows).get("data")) is None:
            raise Xgb2SqlError("predict needs rows to score. Give it a data frame or a file.")
        self._note_class_weight()
        return predictions(self._job(options), data)

    @takes(VerifyOptions, SqlOptions)
    def verify(self, rows: Data = None, **options: Any) -> Report:
        """Run the SQL and compare every output column with the model's own predictions.

        The rows are generated, unless you give `rows` or `data`, or a `connection` with a `table`.
        """
        from xgb2sql.verification.run import run

        own = VerifyOptions.among(with_rows(options, rows))
        # Through a connection, the rows to check are part of each query's text.
        job, connected = self._job(options), own.connection is not None
        parts = laid_out(job, may_split=True, must_leave_room=connected)
        return run(self._compiled, [part.scoring for part in parts], own, own.progress)

    @takes(SqlOptions)
    def verification_sql(self, **options: Any) -> list[str]:
        """Queries that hold probe rows and their answers: one, or one per part of a large model.

        Each returns one row, with rows_checked, mismatches and largest_error.
        """
        from xgb2sql.verification.check import check_statements

        job = self._job(options)
        parts = laid_out(job, may_split=True, must_leave_room=True)
        if len(parts) > 1:
            note(f"The model is checked in {len(parts)} parts. Run each query by itself.")
        return [sql for one in parts for sql in check_statements(self._compiled, job, one.part)]

    @takes(QueryOptions)
    def inspect(self, **options: Any) -> summary.Summary:
        """What the model is, which columns it needs, and where it fits."""
        self._look_over_rows(Job(self._compiled.provisional_scorer, SqlOptions(**options)))
        return summary.summarize(self._compiled, SqlOptions(**options))

    @takes(*DBT_OPTIONS)
    def write_dbt(self, **options: Any) -> DbtChanges:
        """Write or update a dbt model. The result is true if any file changed, or would."""
        from xgb2sql.dbt.commands import write

        self._note_class_weight()
        return write(self._compiled, self._rows, options)

    @takes(CalibrationOptions, QueryOptions)
    def calibrate(self, rows: Data = None, **options: Any) -> Calibration:
        """Score `data`, or `table` through a `connection`. Compare predicted with actual rates."""
        self._note_class_weight()
        own = CalibrationOptions.among(with_rows(options, rows))
        return calibration.calibrate(self._job(options), own, self._compiled.files)

    @takes(CalibrationSqlOptions, QueryOptions)
    def calibration_sql(self, **options: Any) -> str:
        """A query that makes the same table of bins from `table`, inside the warehouse."""
        self._note_class_weight()
        return calibration.sql(self._job(options), CalibrationSqlOptions.among(options))

    @takes(DriftOptions, QueryOptions)
    def drift(self, rows: Data = None, **options: Any) -> Drift:
        """Compare `data`, or `table` through a `connection`, and its scores with `reference`."""
        own = DriftOptions.among(with_rows(options, rows))
        return compare(self._job(options), own, self._compiled.files)

    @takes(DriftSqlOptions, QueryOptions)
    def drift_sql(self, **options: Any) -> str:
        """A query that makes the same table from `table`, inside the warehouse, in one scan."""
        return drift_sql(self._job(options), DriftSqlOptions.among(options))

    @takes(ReportOptions, ExplainOptions, QueryOptions)
    def report(self, path: FilePath, **options: Any) -> Page:
        """Write one HTML file on the model and its scores of `data`, with none of those rows."""
        from xgb2sql.reports.page.sections import write_report

        job, own = self._job(options), ReportOptions.among(options)
        return write_report(self._compiled, job, path, own, self._rows.data)

    def save(self, path: FilePath) -> None:
        """Write a JSON file that `compile` and every command take as the model.

        It holds none of your rows and no pickle, and replaces only another such file.
        """
        from xgb2sql.verification.oracles import recording_of

        compiled, destination = self._compiled, Destination(path, saved.PREDICTOR)
        recording = recording_of(compiled)
        content = saved.dumps(
            compiled.origin, compiled.scorer, compiled.effective_options, recording
        )
        write_files({destination: content})

    def _job(self, options: Mapping[str, Any]) -> Job:
        if (connection := options.get("connection")) is not None:
            options = {**options, "dialect": dialect_for(connection, options.get("dialect"))}
        return Job(self._compiled.scorer, SqlOptions.among(options))

    def _statements(self, options: Mapping[str, Any], may_split: bool) -> list[str]:
        job = self._job(options)
        parts = laid_out(job, may_split and job.options.statement == "table")
        self._note_class_weight()
        advise(job)
        if options.get("verify") or self._rows.expected is not None:
            self._require_verified([part.scoring for part in parts])
        else:
            self._look_over_rows(job)
        return statements(job, parts)

    def _note_class_weight(self) -> None:
        """Once, and only where the probabilities are put to use."""
        risk = class_weight_risk(self._compiled.scorer, self._compiled.origin)
        if risk and not self._noted_weight:
            note(risk)
            self._noted_weight = True

    def _require_verified(self, delivered: list[Scoring]) -> None:
        from xgb2sql.verification.queries import as_checked
        from xgb2sql.verification.run import require_verified

        if (checked := as_checked(delivered)) != self._verified:
            require_verified(self._compiled, delivered, self._rows)
            self._verified = checked

    def _look_over_rows(self, job: Job) -> None:
        if self._rows.data is not None and not self._compiled.origin.pipeline:
            from xgb2sql.data.rows import look_over

            look_over(self._rows.data, job)


def with_rows(options: dict[str, Any], rows: Data) -> dict[str, Any]:
    """`data` may come first and without its name, as `X` does in scikit-learn."""
    if rows is not None and options.get("data") is not None:
        raise Xgb2SqlError(f"The rows are given twice. Leave out {flag('data')}.")
    return options if rows is None else {**options, "data": rows}
