"""Notes on reasons that are right, but are not what the user may think they asked for."""

import sqlite3
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing

import sqlglot
from sqlglot import exp

from xgb2sql.common.errors import flag, note
from xgb2sql.common.text import listed, suggest
from xgb2sql.ir.decisions import MAX_LOG_ODDS
from xgb2sql.ir.model import Label
from xgb2sql.ir.scorer import Scorer
from xgb2sql.sql.job import Job


def advise_on_explanation(job: Job) -> None:
    if not (explanation := job.explanation):
        return
    if job.options.reason_labels is not None and (bare := explanation.without_words):
        note(
            f"{flag('reason_labels')} has no words for {listed(bare, most=20)}, so a reason will "
            "show such a column's name."
        )
    if job.options.explain_where is None:
        return
    condition = sqlglot.parse_one(job.options.explain_where, read=job.dialect.sqlglot)
    _advise_on_labels(job.scorer, condition)
    if explanation.places and job.scorer.scores == 1:
        _advise_on_direction(job.scorer, condition, explanation.direction)


def _advise_on_labels(scorer: Scorer, condition: exp.Expr) -> None:
    known: dict[str, Sequence[Label]] = {
        "predicted_class": scorer.classes,
        "band": [band.name for band in scorer.bands],
    }
    for test in condition.find_all(exp.EQ, exp.NEQ, exp.In):
        name = test.this.name.lower() if isinstance(test.this, exp.Column) else ""
        labels = [label for label in known.get(name, ()) if isinstance(label, str)]
        for value in test.iter_expressions():
            if labels and value.is_string and value.name not in labels:
                note(
                    f"{flag('explain_where')} compares {name} with {value.name!r}, which it never "
                    f"is. {suggest(value.name, labels)}"
                )


def _advise_on_direction(scorer: Scorer, condition: exp.Expr, direction: int) -> None:
    """The rows are at the far end if the condition holds there, and not where the reasons lead."""
    near, far = (_holds(condition, _extreme_row(scorer, end)) for end in (direction, -direction))
    if near or not far:
        return
    subject = "prediction"
    if scorer.classes:
        subject = f"probability of class {scorer.classes[-1]!r}"
    level, verb, other = ("low", "raises", "down") if direction > 0 else ("high", "lowers", "up")
    note(
        f"{flag('explain_where')} chooses rows with a {level} {subject}, and the reasons are what "
        f"{verb} it. For why those rows are so {level}, pass {flag('reason_direction', other)}."
    )


def _extreme_row(scorer: Scorer, end: int) -> dict[str, Label | None]:
    """The score columns of a row with the highest margin, or for -1 with the lowest."""
    margin, is_high = end * sys.float_info.max, end > 0
    score = float(is_high) if scorer.gives_probabilities else margin
    row: dict[str, Label | None] = {"margin": margin, "probability": score, "prediction": score}
    if scorer.classes:
        row["predicted_class"] = scorer.classes[is_high]
    if points := scorer.points:
        row["points"] = score = points.at_even_odds - points.factor * end * MAX_LOG_ODDS
    reached = (name for name, bound in scorer.bands if bound is None or score >= bound)
    return row | {"band": next(reached, None)}


def _holds(condition: exp.Expr, row: Mapping[str, Label | None]) -> bool:
    """Asks SQLite, which comes with Python. A condition that it cannot run holds nowhere."""
    columns = ", ".join(f":{name} AS {name}" for name in row)
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            sql = condition.sql("sqlite", unsupported_level=sqlglot.ErrorLevel.IGNORE)
            return bool(
                connection.execute(f"SELECT {sql} FROM (SELECT {columns})", row).fetchone()[0]
            )
        except sqlite3.Error:
            return False
