"""The table that has, for each row, what the old model gives and what the new one gives."""

from collections.abc import Sequence
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import counted, listed
from xgb2sql.engines.duck import DUCKDB, KEY
from xgb2sql.ir.outputs import Role, named
from xgb2sql.reports.calibration.query import TRUTH
from xgb2sql.reports.scores import store_scores
from xgb2sql.reports.tables import SourceTable
from xgb2sql.sql.job import Job

PAIRS = "xgb_pairs"
SIDES = "old", "new"


class Pairs(NamedTuple):
    """What PAIRS holds. Each shared output is two columns, such as old_0 and new_0, or old_band."""

    numbers: Sequence[str]  # the names of the scores and of any points, in the columns' order
    choices: Sequence[str]  # "class" and "band", where both models have them
    rows: int
    only_old: int  # rows that get a score from this model alone, and so are left out
    only_new: int
    neither: int


def require_comparable(old: Job, new: Job) -> None:
    kinds = [_kind(job) for job in (old, new)]
    if kinds[0] != kinds[1]:
        raise Xgb2SqlError(
            f"The old model gives {kinds[0]}, and the new one {kinds[1]}. Give two models of the "
            "same target."
        )
    before, after = old.scorer.classes, new.scorer.classes
    if set(before or (0, 1)) != set(after or (0, 1)):
        raise Xgb2SqlError(
            f"The old model's classes are {listed(before or (0, 1))}, and the new one's "
            f"{listed(after or (0, 1))}. Make them agree with {flag('class_labels')}."
        )


def _kind(job: Job) -> str:
    scorer = job.scorer
    if not named(job.outputs, Role.SCORE):
        return "only a class"
    if not scorer.gives_probabilities:
        return counted(scorer.scores, "number")
    if scorer.scores == 1:
        return "one probability"
    return f"probabilities of {scorer.scores} {'classes' if scorer.multiclass else 'labels'}"


def store_pairs(table: SourceTable, new: Job, truth: str) -> Pairs:
    """Score the rows with the table's own job and with `new`, once each, and make PAIRS."""
    jobs, engine = dict(zip(SIDES, (table.job, new), strict=True)), table.engine
    for side, job in jobs.items():
        store_scores(table, job, f"xgb_{side}", truth)
    engine.rows(f"DROP TABLE {table.relation}")
    joined = f"xgb_old JOIN xgb_new USING ({KEY})"
    before, after = (_outputs(job, table.job, f"xgb_{side}") for side, job in jobs.items())
    shared = [name for name in before if name in after]
    choices = [name for name in shared if name in ("class", "band")]
    numbers = [name for name in shared if name not in choices]
    columns = [KEY, f"xgb_old.{TRUTH}"]
    for suffix, name in [*enumerate(numbers), *zip(choices, choices, strict=True)]:
        columns += [f"{before[name]} AS old_{suffix}", f"{after[name]} AS new_{suffix}"]

    has_old, has_new = (f"{outputs[shared[0]]} IS NOT NULL" for outputs in (before, after))
    engine.rows(
        f"CREATE TABLE {PAIRS} AS SELECT {', '.join(columns)} FROM {joined} "
        f"WHERE {has_old} AND {has_new}"
    )
    found = engine.rows(f"SELECT {has_old}, {has_new}, COUNT(*) FROM {joined} GROUP BY ALL")
    counts = {(a, b): count for a, b, count in found}
    if (True, True) not in counts:
        raise Xgb2SqlError("No row gets a score from both models. Run verify on them to see why.")
    kinds = (True, True), (True, False), (False, True), (False, False)
    return Pairs(numbers, choices, *(counts.get(kind, 0) for kind in kinds))


def _outputs(job: Job, old: Job, relation: str) -> dict[str, str]:
    """SQL for the job's outputs under the old model's names, whatever the order of its classes."""

    def columns(role: Role) -> list[str]:
        return [f"{relation}.{DUCKDB.identifier(name)}" for name in named(job.outputs, role)]

    scores, points, classes = columns(Role.SCORE), columns(Role.POINTS), columns(Role.CLASS)
    own, wanted = job.scorer.classes or (0, 1), old.scorer.classes or (0, 1)
    if own != wanted and len(scores) == 1:  # its probability and its points are of the other class
        scores, points = [f"1 - {scores[0]}"], []
    elif own != wanted and scores:
        scores = [scores[own.index(label)] for label in wanted]
        classes = [classes[own.index(label)] for label in wanted] if classes[1:] else classes
    if classes[1:]:  # each of several labels has its own
        classes = [" || ',' || ".join(classes)]
    outputs = dict(zip(named(old.outputs, Role.SCORE), scores, strict=True))
    others = {"points": points, "class": classes, "band": columns(Role.BAND)}
    return outputs | {name: sql[0] for name, sql in others.items() if sql}
