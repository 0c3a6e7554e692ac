"""Take every figure of a calibration from one query, which scores each row once."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed
from xgb2sql.engines.engine import Row
from xgb2sql.ir.model import Label
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options.reports import CalibrationOptions
from xgb2sql.reports.calibration.query import (
    Sums,
    class_position,
    labelled_scores,
    labels_query,
    measures_query,
    segment_text,
    unadjusted_position,
)
from xgb2sql.reports.calibration.result import Bin, Calibration, Curve, Metrics, Segment, Top
from xgb2sql.reports.tables import GIVEN_SEGMENTS, SourceTable, located
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.query.scoring import SOURCE, Scoring
from xgb2sql.sql.syntax.query import Query

MAX_UNKNOWN_LABELS = 5  # to name in a message
MAX_SEGMENTS = 1_000


class Measured(NamedTuple):
    """A row of the query."""

    bin: Bin
    sums: Sums


def measure(job: Job, options: CalibrationOptions) -> Calibration:
    with located(job, options.data, options.connection, options.label, options.by) as table:
        truth, total, labelled = read_labels(table)
        if segmented := table.by is not None:
            _require_few_segments(table)

        def query(part: Part) -> tuple[Scoring, Query]:
            job = table.job
            scores, scored = labelled_scores(job, part, table.relation, truth, table.by)
            return scores, measures_query(job, scored, options.bins, options.top or 0, segmented)

        by_segment: dict[str | None, list[Row]] = {}
        for row in table.summed_up(query):
            by_segment.setdefault(row[0] if segmented else None, []).append(row)
    whole = curves_of(job.scorer, by_segment.pop(None, ()), options.top)
    segments = []
    for value in sorted(by_segment, key=_natural_order):
        curves = curves_of(job.scorer, by_segment[value], options.top)
        segments.append(Segment(value or None, rows_in(curves), curves))
    scored, by = rows_in(whole), "segment" if table.by == GIVEN_SEGMENTS else table.by
    return Calibration(
        scored, total - labelled, whole, labelled - scored, by, tuple(segments), options.min_auc
    )


def rows_in(curves: Sequence[Curve]) -> int:
    return sum(each.count for each in curves[0].bins)


def curves_of(scorer: Scorer, rows: Iterable[Row], top: int | None = None) -> tuple[Curve, ...]:
    """From the rows of `measures_query`."""
    by_position: dict[int, list[Measured]] = {}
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
    return tuple(curves)


def _require_few_segments(table: SourceTable) -> None:
    values = segment_text(table.by or "", table.job.dialect)
    [(count,)] = table.engine.rows(
        f"SELECT COUNT(DISTINCT {values}) FROM {table.relation} AS {SOURCE}"
    )
    if int(count) > MAX_SEGMENTS:
        raise Xgb2SqlError(
            f"{flag('by')} has {int(count):,} different values, and the limit is "
            f"{MAX_SEGMENTS:,}. Give a coarser column, such as the month in place of the day."
        )


def _natural_order(value: str | None) -> tuple[bool, float, list[str]]:
    """Numbers by size, then texts with Q2 before Q10, and the empty value last."""
    text = value or ""
    number = float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else float("inf")
    return not text, number, [re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text]


def read_labels(table: SourceTable) -> tuple[str, int, int]:
    """SQL for the position of a row's class, the number of rows, and of those with a label."""
    label, classes = table.label or "", table.job.scorer.classes or (0, 1)

    def counted_as(names: Sequence[Label]) -> list[Row]:
        limit = len(names) + MAX_UNKNOWN_LABELS + 2
        return table.engine.rows(str(labels_query(table, label, names, limit)))

    if not (counts := counted_as(classes)):
        raise Xgb2SqlError(f"{table.relation} has no rows. Check {flag('table')}.")
    # A model that was trained on 0 and 1 may have been given names for them since.
    if isinstance(classes[0], str) and all(position in (-1, None) for position, *_ in counts):
        by_number = counted_as(numbers := tuple(range(len(classes))))
        if by_number != counts and all(text is None for _, text, _ in by_number):
            note(f"In {table.label_option}, {listed(numbers)} are taken for {listed(classes)}.")
            classes, counts = numbers, by_number
    if unknown := [text for _, text, _ in counts if text is not None]:
        more = " and more" if unknown[MAX_UNKNOWN_LABELS:] else ""
        raise Xgb2SqlError(
            f"{table.label_option} holds {listed(unknown[:MAX_UNKNOWN_LABELS])}{more}, and the "
            f"model's classes are {listed(classes)}. Give {flag('class_labels')} in the order "
            "of training, the positive class last, and leave unknown labels empty."
        )
    if not (labelled := sum(int(count) for position, _, count in counts if position is not None)):
        raise Xgb2SqlError(
            f"{table.label_option} is empty in every row. Name the column of outcomes."
        )
    truth = class_position(classes, label, "NULL", table.job.dialect)
    return truth, sum(int(count) for *_, count in counts), labelled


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
