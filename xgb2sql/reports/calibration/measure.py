"""Take every figure of a calibration from one query, which scores each row once."""

from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import listed
from xgb2sql.engines.engine import Row
from xgb2sql.options.reports import CalibrationOptions
from xgb2sql.reports.calibration.query import (
    Sums,
    labels_query,
    measures_query,
    unadjusted_position,
)
from xgb2sql.reports.calibration.result import Bin, Calibration, Curve, Metrics, Top
from xgb2sql.reports.tables import SourceTable, located
from xgb2sql.sql.job import Job

MAX_UNKNOWN_LABELS = 5  # to name in a message


class Measured(NamedTuple):
    """A row of the query."""

    bin: Bin
    sums: Sums


def measure(job: Job, options: CalibrationOptions) -> Calibration:
    label, bins, top = options.label, options.bins, options.top
    with located(job, options.data, options.connection, [label]) as table:
        total, labelled = _count_labels(table, label)
        rows = table.summed_up(lambda part: measures_query(table, part, label, bins, top or 0))
    scorer, by_position = job.scorer, dict[int, list[Measured]]()
    for row in rows:
        position, measured = _measured(row, bool(scorer.shifts))
        by_position.setdefault(position, []).append(measured)
    if not by_position:
        raise Xgb2SqlError("No row with a label gets a score. Run verify on them to see why.")

    curves = []
    for position in range(scorer.scores) if scorer.scores > 1 else [1]:
        own = by_position[position]
        found = tuple(each.bin for each in own)
        scored = sum(each.count for each in found)
        after, before = _metrics(own, found, [each.predicted for each in found]), None
        if scorer.shifts:
            unadjusted = [each.predicted_unadjusted or 0.0 for each in found]
            before = _metrics(by_position[unadjusted_position(scorer, position)], found, unadjusted)
        best = _top(own, min(top, scored), bool(scorer.shifts)) if top else None
        curves.append(Curve((scorer.classes or (0, 1))[position], found, after, before, best))
    return Calibration(scored, total - labelled, tuple(curves), labelled - scored)


def _count_labels(table: SourceTable, label: str) -> tuple[int, int]:
    """The number of rows, and of those with a label. Refuses a label that is no class."""
    classes = table.job.scorer.classes or (0, 1)
    query = labels_query(table, label, limit=len(classes) + MAX_UNKNOWN_LABELS + 2)
    counts = table.engine.rows(str(query))
    if not counts:
        raise Xgb2SqlError(f"{table.relation} has no rows. Check {flag('table')}.")
    if unknown := [text for _, text, _ in counts if text is not None]:
        more = " and more" if unknown[MAX_UNKNOWN_LABELS:] else ""
        raise Xgb2SqlError(
            f"{flag('label')} {label} holds {listed(unknown[:MAX_UNKNOWN_LABELS])}{more}, and the "
            f"model's classes are {listed(classes)}. Give {flag('class_labels')} in the order "
            "of training, the positive class last, and leave unknown labels empty."
        )
    if not (labelled := sum(int(count) for position, _, count in counts if position is not None)):
        raise Xgb2SqlError(
            f"{flag('label')} {label} is empty in every row. Name the column of outcomes."
        )
    return sum(int(count) for *_, count in counts), labelled


def _measured(row: Row, rebalanced: bool) -> tuple[int, Measured]:
    """Drivers differ in the types that they return for numbers."""
    names = [f.name for f in fields(Bin) if rebalanced or f.name != "predicted_unadjusted"]
    number, count, *rates, position = row[-len(names) - 1 - len(Sums._fields) : -len(Sums._fields)]
    cells = {n: float(x) for n, x in zip(names[2:], rates, strict=True) if x is not None}
    sums = Sums(*map(float, row[-len(Sums._fields) :]))
    return int(position), Measured(Bin(int(number), int(count), **cells), sums)


def _metrics(
    measured: Sequence[Measured], bins: Sequence[Bin], predicted: Sequence[float]
) -> Metrics:
    """`predicted` has the mean probability of each of the `bins`."""
    rows, sums = sum(each.count for each in bins), [each.sums for each in measured]
    positives = round(sum(each.count * each.actual for each in bins))
    pairs = list(zip(bins, predicted, strict=True))
    mean = sum(each.count * p for each, p in pairs) / rows
    error = sum(each.count * abs(p - each.actual) for each, p in pairs) / rows
    brier = sum(each.squared_error for each in sums) / rows
    log_loss = sum(each.log_loss for each in sums) / rows
    if not (mixed_pairs := positives * (rows - positives)):
        return Metrics(mean, positives / rows, error, brier, log_loss)
    auc = sum(each.ordered_pairs for each in sums) / mixed_pairs
    ks = max(each.largest_gap for each in sums) / mixed_pairs
    return Metrics(mean, positives / rows, error, brier, log_loss, auc, 2 * auc - 1, ks)


def _top(measured: Sequence[Measured], rows: int, rebalanced: bool) -> Top:
    sums = [each.sums for each in measured]
    unadjusted = sum(each.top_unadjusted for each in sums) if rebalanced else None
    expected = sum(each.top_expected for each in sums)
    return Top(rows, expected, sum(each.top_actual for each in sums), unadjusted)
