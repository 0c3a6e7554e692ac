"""Gather what the page says, section by section, and write it."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from xgb2sql.build.risks import class_weight_risk, input_risks, plain_remarks
from xgb2sql.build.scorer import Compiled
from xgb2sql.common.display import Block, Section, Table
from xgb2sql.common.errors import Caution, Xgb2SqlError, flag, note
from xgb2sql.common.files import Destination, write_files
from xgb2sql.common.text import counted
from xgb2sql.ir.outputs import Role, named
from xgb2sql.options import Data, FilePath, as_tuple
from xgb2sql.options.reports import DriftOptions, ReportOptions
from xgb2sql.options.verification import Rows
from xgb2sql.reports import drift
from xgb2sql.reports.calibration import require_bins
from xgb2sql.reports.calibration.query import TRUTH
from xgb2sql.reports.calibration.result import mean_of
from xgb2sql.reports.page import outcomes
from xgb2sql.reports.page.charts import bar
from xgb2sql.reports.page.document import REPORT, Page, Tile, document
from xgb2sql.reports.page.importance import importance
from xgb2sql.reports.page.inputs import input_blocks
from xgb2sql.reports.page.outcomes import SCORES, has_score, percent
from xgb2sql.reports.page.policy import policy_blocks
from xgb2sql.reports.scores import (
    NO_TRUTH,
    errors,
    is_regression,
    store_scores,
    stored_curves,
    truth_of,
)
from xgb2sql.reports.summary import summarize
from xgb2sql.reports.tables import SourceTable, loaded
from xgb2sql.sql.job import Job
from xgb2sql.sql.publish.statements import laid_out
from xgb2sql.sql.publish.summaries import scores_only
from xgb2sql.sql.syntax.query import select
from xgb2sql.verification.oracles import oracle_for
from xgb2sql.verification.report import Report
from xgb2sql.verification.run import run

MAX_VERIFIED_ROWS = 1_000_000  # a pipeline's answers need its rows in memory
ROC_BINS = 100
ELSEWHERE = "model", "points", "bands"  # facts that other sections give
SOME_DRIFT, LARGE_DRIFT = 0.1, 0.25


def write_report(
    compiled: Compiled, job: Job, path: FilePath, options: ReportOptions, compiled_with: Data
) -> Page:
    """`compiled_with` has any rows that `compile` was given."""
    inputs = *compiled.files, options.data, options.reference, job.options.reason_labels
    destination = Destination(path, REPORT, *inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise Xgb2SqlError(
            f"The report is a web page, and cannot be {path}. End its name in .html."
        )
    require_bins(options.bins)
    policy = list(policy_blocks(job))  # first, so that bad options are refused before any scoring
    sections = Sections(compiled, job, options)
    with loaded(scores_only(job), options.data, options.label) as table:
        measured = sections.measured(table)
    drifted, verified = list(sections.drift()), list(sections.verification(compiled_with))
    bodies: dict[str, Iterable[Block]] = {
        "The model": sections.model(),
        "Inputs": input_blocks(job.scorer),
        "Importance": measured["importance"],
        "Decision policy": [*policy, *measured["decisions"]],
        "Verification": verified,
        "Calibration and ranking": measured["calibration"],
        "Bands": measured["bands"],
        "Drift": drifted,
        "Versions": sections.versions(),
    }
    title = f"Model report: {compiled.path.name}" if compiled.path else "Model report"
    subtitle = f"{job.scorer.description}. Fingerprint {job.fingerprint}."
    filled = [Section(name, list(body)) for name, body in bodies.items()]
    html = document(title, subtitle, sections.tiles, filled)
    write_files({destination: html.encode(errors="backslashreplace")})
    return Page(Path(path), sections.ok, html)


class Sections:
    """Each method gives the blocks of a section, and may add a tile to the top of the page."""

    def __init__(self, compiled: Compiled, job: Job, options: ReportOptions) -> None:
        self.compiled, self.job, self.options = compiled, job, options
        self.tiles: list[Tile] = []
        self.rows = self.scored = self.labelled = 0
        self.ok = True

    def model(self) -> Iterator[Block]:
        scorer, origin = self.job.scorer, self.compiled.origin
        facts = summarize(self.compiled, self.job.options, brief=True)._facts()
        facts["options"] = "; ".join(
            f"{name} = {x if isinstance(x, str) else ', '.join(f'{n:.9g}' for n in as_tuple(x))}"
            for name, x in scorer.settings.items()
            if name not in ELSEWHERE
        )
        stated = {name: fact for name, fact in facts.items() if fact not in ("", "none")}
        yield Table([(name, fact) for name, fact in stated.items() if name not in ELSEWHERE])
        yield from filter(None, [class_weight_risk(scorer, origin)])
        yield from (*plain_remarks(scorer), *input_risks(scorer, origin))

    def measured(self, table: SourceTable) -> dict[str, list[Block]]:
        """The sections that need the rows, which are scored once for all of them."""
        scorer = self.job.scorer
        has_one_outcome = scorer.scores == 1 or scorer.multiclass
        takes_label = is_regression(scorer) or (scorer.gives_probabilities and has_one_outcome)
        store_scores(table, table.job, SCORES, truth_of(table) if takes_label else NO_TRUTH)
        scored = f"FILTER ({has_score(table.job)})"
        [(self.rows, self.scored, self.labelled)] = table.engine.rows(
            f"SELECT COUNT(*), COUNT(*) {scored}, COUNT({TRUTH}) {scored} FROM {SCORES}"
        )
        if not self.scored:
            raise Xgb2SqlError("No row gets a score. Run verify on them to see why.")
        self.tiles.append(Tile("rows scored", f"{self.scored:,}"))
        if unscored := self.rows - self.scored:
            self.tiles.append(Tile("without a score", f"{unscored:,}"))
        return {
            "importance": list(self._importance(table)),
            "decisions": [*outcomes.distribution(table), *outcomes.classes(table)],
            "calibration": list(self._calibration(table, takes_label)),
            "bands": list(outcomes.bands(table, bool(self.labelled)))
            if scorer.bands
            else [f"The model has no bands. {flag('bands')} adds them."],
        }

    def _importance(self, table: SourceTable) -> Iterator[Block]:
        size, changes = importance(table)
        if not changes:
            yield "The model uses no column, so none has any importance."
            return
        scores = named(self.job.outputs, Role.SCORE)
        moves = {0: "the class", 1: f"the {''.join(scores)}"}.get(len(scores), "a score") + " moves"
        yield (
            f"How far {moves}, on average, when one column's values are shuffled among "
            f"{counted(size, 'row')}. Columns that carry the same information may each seem to "
            "matter less than they do together."
        )
        total, largest = sum(changes.values()), max(changes.values())
        rows = [
            (
                name,
                change,
                percent(change / total if total else None),
                bar(change, largest),
            )
            for name, change in changes.items()
        ]
        yield Table(rows, ["Column", "Mean change", "Share", ""], left=1)

    def _calibration(self, table: SourceTable, takes_label: bool) -> Iterator[Block]:
        scorer, known = self.job.scorer, counted(self.labelled, "row")
        if not scorer.gives_probabilities:
            yield f"These are for probabilities, and {scorer.model.objective.name} gives none."
            if self.labelled:
                found = errors(table, "prediction", SCORES)
                yield f"Its errors, on {known} whose true value is known:"
                yield Table(
                    [list(found.values())], [x.replace("_", " ").capitalize() for x in found]
                )
        elif not takes_label:
            yield "These take one column of outcomes, and the model predicts several labels."
        elif not self.labelled:
            yield f"No scored row has a known outcome. {flag('label')} names their column."
        else:
            scores = select(["*"], SCORES)
            curves, fine = (stored_curves(table, scores, n) for n in (self.options.bins, ROC_BINS))
            for name, metric in (
                ("AUC", "auc"),
                ("KS", "ks"),
                ("calibration error", "calibration_error"),
            ):
                if (figure := mean_of(curves, metric)) is not None:
                    self.tiles.append(Tile("mean " * (len(curves) > 1) + name, f"{figure:.3f}"))
            yield (
                f"On {known} with a known outcome. The figures flatter the model if it was trained "
                "on these rows."
            )
            yield from outcomes.calibration(curves, fine)

    def drift(self) -> Iterator[Block]:
        data, reference = self.options.data, self.options.reference
        if reference is None:
            yield f"There are no rows to compare with. {flag('reference')} gives those of training."
            return
        found = drift.compare(self.job, DriftOptions(data=data, reference=reference), ())
        worst = found.columns[0].psi
        self.tiles.append(
            Tile("largest drift (PSI)", f"{worst:.3f}", "bad" * (worst > LARGE_DRIFT))
        )
        yield (
            f"The population stability index (PSI) of {counted(found.rows, 'row')} against "
            f"{found.reference_rows:,} in the reference. By convention, an index below "
            f"{SOME_DRIFT} is no change, and one above {LARGE_DRIFT} a large one."
        )
        rows = [
            (
                x.column,
                ("none", "some", "large")[(x.psi >= SOME_DRIFT) + (x.psi > LARGE_DRIFT)],
                *map(percent, (x.null_share_reference, x.null_share, x.outside_share)),
                *(x.psi, bar(x.psi, max(worst, LARGE_DRIFT))),
            )
            for x in found.columns
        ]
        heading = "Column", "Change", "Missing then", "Missing now", "Out of range", "PSI", ""
        yield Table(rows, heading, left=2)

    def verification(self, compiled_with: Data) -> Iterator[Block]:
        yield "The SQL was run, and each of its outputs compared with the model's own answer."
        plain, data = scores_only(self.job), self.options.data
        checks = {"On generated rows, at and beside the thresholds": self._verified(self.job, None)}
        checks["On the rows of this report"] = own = self._verified(plain, data)
        # Code that looks at its batch can be asked only about the rows that it was frozen on.
        if isinstance(own, Xgb2SqlError) and compiled_with is not None:
            checks["On the rows that it was compiled with"] = self._verified(plain, compiled_with)
        for title, found in checks.items():
            yield Section(title, list(_findings(found)))
        reports = [found for found in checks.values() if isinstance(found, Report)]
        self.ok = all(reports)
        value, tone = ("OK", "good") if self.ok else ("FAILED", "bad")
        self.tiles.insert(0, Tile("verification", *((value, tone) if reports else ("not run", ""))))

    def _verified(self, job: Job, data: Data) -> Report | Xgb2SqlError | str:
        """The outcome of a check, or why there is none."""
        if data is not None and self.rows > MAX_VERIFIED_ROWS:
            return f"Not run, since there are more than {MAX_VERIFIED_ROWS:,}. Run verify."
        if data is not None and self.compiled.origin.recording:
            return "Not run, since a saved pipeline holds its answers for generated rows only."
        delivered = [part.scoring for part in laid_out(job, may_split=True)]
        try:
            oracle_for(self.compiled)
        except Xgb2SqlError as error:
            return f"Not run. {error}"
        try:
            report = run(self.compiled, delivered, Rows(data=data))
        except Xgb2SqlError as error:
            note(f"One check in the report did not run. {error}")
            return error
        if not report:
            note(f"The verification in the report did not pass.\n{report}", Caution)
        return report

    def versions(self) -> Iterator[Block]:
        rows = f"{counted(self.rows, 'row')}, {self.scored:,} of them with a score"
        facts = {
            "fingerprint": self.job.fingerprint,
            "with its reasons": self.job.version if self.job.explanation else None,
            "dialect": self.job.dialect.title,
            "data": f"{_name(self.options.data)}: {rows}",
            "label": self.options.label if isinstance(self.options.label, str) else None,
            "reference": None if self.options.reference is None else _name(self.options.reference),
            "xgb2sql": version("xgb2sql-compiler"),
            "DuckDB": version("duckdb"),
            "sqlglot": version("sqlglot"),
        }
        yield Table([(name, fact) for name, fact in facts.items() if fact is not None])
        yield "The fingerprint changes whenever a score can. It is also in the header of the SQL."


def _findings(report: Report | Xgb2SqlError | str) -> Iterator[Block]:
    """Only the counts, since errors, problems and differences may quote the values of rows."""
    if not isinstance(report, Report):
        unable = "Not run, since the model cannot be asked about these rows. verify says why."
        yield report if isinstance(report, str) else unable
        return
    verdict, facts = report._outcome()
    del facts["model"]
    yield Table([("result", verdict), *facts.items()])
    if not report:
        yield "The details quote rows, and so are left out here. verify shows them."
    yield from (f"Not covered: {gap}" for gap in report.not_covered)


def _name(data: Data) -> str:
    """Without the folder, so that the page is the same wherever it is made."""
    return Path(data).name if isinstance(data, str | PathLike) else f"a {type(data).__name__}"
