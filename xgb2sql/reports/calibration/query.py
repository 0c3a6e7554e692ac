"""The SQL of a calibration table. The same text runs in DuckDB and in the warehouse."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.model import Label
from xgb2sql.ir.outputs import Role, named
from xgb2sql.ir.scorer import Scorer
from xgb2sql.reports.tables import SourceTable
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.query.scoring import SOURCE, Scoring, scoring
from xgb2sql.sql.query.source import Source, column_values
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.names import column
from xgb2sql.sql.syntax.query import Query, select
from xgb2sql.sql.syntax.sums import inline_total

SMALLEST_PROBABILITY = 1e-15  # keeps the log loss of a confident mistake finite
TRUTH, SEGMENT = "xgb_truth", "xgb_segment"  # a row's class, by position, and its value of --by


class Sums(NamedTuple):
    """What one bin contributes to the measures of its class."""

    squared_error: float
    log_loss: float
    ordered_pairs: float  # of a positive here and a negative with a lower score; a tie counts half
    largest_gap: float  # KS within this bin, times the numbers of all positives and all negatives
    top_expected: float
    top_actual: float
    top_unadjusted: float


def require_probabilities(scorer: Scorer) -> None:
    objective = scorer.model.objective
    if not scorer.gives_probabilities:
        raise Xgb2SqlError(
            f"Calibration compares probabilities, and {objective.name} gives none. It takes "
            "a model with a logistic or softmax objective."
        )
    if scorer.scores > 1 and not scorer.multiclass:
        raise Xgb2SqlError(
            "Calibration takes one label column, and this model predicts several labels. "
            "Train one model for each label to check it."
        )


def label_text(label: str, dialect: Dialect) -> str:
    return dialect.cast(column(label, dialect, f"Check {flag('label')}."), "TEXT")


def class_position(classes: Sequence[Label], label: str, otherwise: str, dialect: Dialect) -> str:
    """SQL for the position of a row's class, which is NULL for a row without a label."""
    text = f"LOWER(TRIM({label_text(label, dialect)}))"
    branches = []
    for position, name in enumerate(classes):
        if isinstance(name, str):
            spellings = [f"LOWER({dialect.label(name.strip())})"]
        else:
            truth = [str(bool(name)).lower()] if set(classes) == {0, 1} else []
            spellings = [f"'{text}'" for text in (name, f"{name}.0", f"{name}.00", *truth)]
            if dialect.casts_to_exponents:
                spellings.append(f"LOWER({dialect.cast(dialect.number(float(name)), 'TEXT')})")
        branches.append(f"WHEN {text} IN ({', '.join(spellings)}) THEN {position}")
    branches.append(f"WHEN COALESCE({text}, '') NOT IN ('', 'nan') THEN {otherwise}")
    return "\n    ".join(["CASE", *branches]) + "\n  END"


def segment_text(by: str, dialect: Dialect) -> str:
    return dialect.cast(column(by, dialect, f"Check {flag('by')}."), "TEXT")


def labelled_scores(
    job: Job, part: Part, relation: str, truth: str, by: str | None
) -> tuple[Scoring, Query]:
    """For each row: its TRUTH, any SEGMENT, and the outputs."""
    added = {TRUTH: truth}
    if by is not None:
        added[SEGMENT] = segment_text(by, job.dialect)
    scores = scoring(job, part, Source("xgb_labelled", column_values(job), tuple(added)))
    # Without the alias, BigQuery would take a label of the table's name for the table.
    columns = ["*", *(f"{sql} AS {name}" for name, sql in added.items())]
    rows = select(columns, f"{relation} AS {SOURCE}")
    return scores, rows.then("xgb_labelled", scores.query.nested())


def refusal(label: str, dialect: Dialect) -> str:
    """SQL that raises an error which shows the row's label."""
    return dialect.fail.format(dialect.concat("'unknown label: '", label_text(label, dialect)))


def outcomes_query(job: Job, scored: Query, segmented: bool = False) -> Query:
    """For each labelled row, and each class of several: the probabilities, and what happened."""
    dialect, one = job.dialect, job.dialect.number(1.0)

    scores = [dialect.identifier(name) for name in named(job.outputs, Role.SCORE)]
    odds = [
        f"{p} * {dialect.number(math.exp(-s))}"
        for p, s in zip(scores, job.scorer.shifts or (), strict=False)
    ]
    if job.scorer.scores == 1:
        position, predicted, classes = "1", scores[0], ""
        unadjusted = f"{odds[0]} / ({odds[0]} + ({one} - {predicted}))" if odds else predicted
    else:
        each = dialect.constant_rows([[str(i)] for i in range(len(scores))], ["xgb_class"])
        position, predicted, classes = "xgb_class", by_class(scores), f"\nCROSS JOIN ({each}) AS c"
        unadjusted = f"{by_class(odds)} / ({inline_total(odds)})" if odds else predicted
    columns = [
        *[SEGMENT] * segmented,
        f"{position} AS class_position",
        f"{predicted} AS predicted",
        f"{unadjusted} AS unadjusted",
        f"CASE WHEN xgb_truth = {position} THEN 1 ELSE 0 END AS happened",
    ]
    known = "WHERE xgb_truth IS NOT NULL" + f" AND {scores[0]} IS NOT NULL" * job.scorer.may_reject
    return scored.then("xgb_scored", select(columns, f"xgb_scored{classes}", known))


def _keys(segmented: bool) -> str:
    """The columns that set one curve's rows apart."""
    return f"{SEGMENT}, class_position" if segmented else "class_position"


def _windows(segmented: bool) -> tuple[str, str]:
    """Over all of a curve's rows, and over those up to the current score."""
    curve = f"PARTITION BY {_keys(segmented)}"
    return f"OVER ({curve})", f"OVER ({curve} ORDER BY score ROWS UNBOUNDED PRECEDING)"


def bins_query(
    job: Job,
    outcomes: Query,
    bins: int,
    segmented: bool,
    by_score: Sequence[str] = (),
    by_bin: Sequence[str] = (),
) -> Query:
    """Rows of equal score stay together, in the bin where the middle one of them falls.

    `by_score` and `by_bin` are further columns, for each distinct score and for each bin.
    """
    dialect, keys, (of_curve, up_to_score) = job.dialect, _keys(segmented), _windows(segmented)

    def double(sql: str) -> str:
        return dialect.cast(sql, "DOUBLE")

    count, size = dialect.identifier("count"), double("SUM(row_count)")
    columns = [
        f"ROW_NUMBER() OVER (PARTITION BY {keys} ORDER BY slot) AS bin",
        f"{dialect.cast('SUM(row_count)', 'BIGINT')} AS {count}",
        f"SUM(score * row_count) / {size} AS predicted",
        f"{double('SUM(positives)')} / {size} AS actual",
    ]
    if job.scorer.shifts:
        columns.append(f"SUM(unadjusted_sum) / {size} AS predicted_unadjusted")
    all_positives = double(f"SUM(NULLIF(SUM(positives), 0)) {of_curve}")  # NULL if there are none
    from_top = f"OVER (PARTITION BY {keys} ORDER BY slot DESC ROWS UNBOUNDED PRECEDING)"
    columns += [
        "MIN(score) AS min_score",
        "MAX(score) AS max_score",
        f"SUM(positives) / {size} * SUM(SUM(row_count)) {of_curve}\n    / {all_positives} AS lift",
        f"SUM(SUM(positives)) {from_top}\n    / {all_positives} AS cumulative_share",
    ]
    if job.scorer.scores > 1:
        labels = by_class([dialect.label(label) for label in job.scorer.classes], "class_position")
        columns.insert(0, f"{labels} AS class")
    if segmented:
        columns.insert(0, f"{SEGMENT} AS {dialect.identifier('segment')}")
    so_far, in_all = f"SUM(row_count) {up_to_score}", f"SUM(row_count) {of_curve}"
    counts = f"{keys}, predicted AS score, COUNT(*) AS row_count"
    sums = "SUM(happened) AS positives, SUM(unadjusted) AS unadjusted_sum"
    middle = double(f"(2 * {so_far} - row_count) * {bins}")
    slot = f"FLOOR({middle}\n      / {double(f'2 * {in_all}')}) AS slot"
    by_slot = f"GROUP BY {keys}, slot", f"ORDER BY {keys}, slot"
    return (
        outcomes.then(
            "xgb_outcomes",
            select([counts, sums], "xgb_outcomes", f"GROUP BY {keys}, predicted"),
        )
        .then("xgb_by_score", select(["*", slot, *by_score], "xgb_by_score"))
        .then("xgb_slotted", select([*columns, *by_bin], "xgb_slotted", *by_slot))
    )


def labels_query(table: SourceTable, label: str, classes: Sequence[Label], limit: int) -> Query:
    """The number of rows with each class's position, and with each text that is no class."""
    dialect = table.job.dialect
    position = class_position(classes, label, "-1", dialect)
    read = [f"{position} AS xgb_truth", f"{label_text(label, dialect)} AS xgb_text"]
    counts = ["xgb_truth", "CASE WHEN xgb_truth = -1 THEN xgb_text END AS xgb_unknown", "COUNT(*)"]
    return select(read, f"{table.relation} AS {SOURCE}").then(
        "xgb_labels",
        select(counts, "xgb_labels", "GROUP BY 1, 2", "ORDER BY 1, 2", f"LIMIT {limit}"),
    )


def unadjusted_position(scorer: Scorer, position: int) -> int:
    """Probabilities before rebalancing rank rows differently, so they count as more classes."""
    return position + scorer.scores


def measures_query(job: Job, scored: Query, bins: int, top: int, segmented: bool) -> Query:
    """The table of bins. Each row ends with the position of its class, and its `Sums`.

    If it is `segmented`, each starts with its segment, which is NULL for the bins of all rows.
    """
    dialect, outcomes = job.dialect, outcomes_query(job, scored, segmented)
    of_curve, up_to_score = _windows(segmented)
    if segmented:
        twice = dialect.constant_rows([["0"], ["1"]], ["xgb_apart"])
        segment = f"CASE WHEN xgb_apart = 1 THEN COALESCE({SEGMENT}, '') END AS {SEGMENT}"
        columns = [segment, "class_position, predicted, unadjusted, happened"]
        outcomes = outcomes.then(
            "xgb_together", select(columns, "xgb_together", f"CROSS JOIN ({twice}) AS a")
        )
    if job.scorer.shifts:
        offsets = dialect.constant_rows([["0"], [str(job.scorer.scores)]], ["xgb_offset"])
        both = [
            *[SEGMENT] * segmented,
            "class_position + xgb_offset AS class_position",
            "CASE WHEN xgb_offset = 0 THEN predicted ELSE unadjusted END AS predicted",
            "unadjusted, happened",
        ]
        outcomes = outcomes.then(
            "xgb_once", select(both, "xgb_once", f"CROSS JOIN ({offsets}) AS o")
        )

    no = "(row_count - positives)"
    counts = {
        "yes": "positives",
        "no": no,
        "yes_so_far": f"SUM(positives) {up_to_score}",
        "no_so_far": f"SUM({no}) {up_to_score}",
        "all_yes": f"SUM(positives) {of_curve}",
        "all_no": f"SUM({no}) {of_curve}",
    }
    by_score = [f"{dialect.cast(sql, 'DOUBLE')} AS n_{name}" for name, sql in counts.items()]
    smallest, zero = dialect.number(SMALLEST_PROBABILITY), dialect.number(0.0)
    p, q = dialect.greatest("score", smallest), dialect.greatest("1 - score", smallest)
    # Rows that tie at the cut of the top count in proportion, so that their order does not matter.
    room = f"{dialect.number(float(top))} - (n_all_yes - n_yes_so_far + n_all_no - n_no_so_far)"
    taken = dialect.least("n_yes + n_no", dialect.greatest(room, zero))
    sums = {
        "squared_error": f"SUM(n_yes * {q} * {q} + n_no * {p} * {p})",
        "log_loss": f"-SUM(n_yes * LN({p}) + n_no * LN({q}))",
        "ordered_pairs": "SUM(n_yes * (n_no_so_far - n_no / 2))",
        "largest_gap": "MAX(ABS(n_no_so_far * n_all_yes - n_yes_so_far * n_all_no))",
        "top_expected": f"SUM({taken} * score)",
        "top_actual": f"SUM({taken} * n_yes / (n_yes + n_no))",
        "top_unadjusted": f"SUM({taken} * unadjusted_sum / (n_yes + n_no))",
    }
    by_bin = ["class_position", *(f"{sums[name]} AS {name}" for name in Sums._fields)]
    return bins_query(job, outcomes, bins, segmented, by_score, by_bin)


def by_class(choices: list[str], position: str = "xgb_class") -> str:
    return (
        f"CASE {position} {' '.join(f'WHEN {i} THEN {sql}' for i, sql in enumerate(choices))} END"
    )
