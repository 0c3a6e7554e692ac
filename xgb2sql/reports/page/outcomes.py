"""The sections that sum up the scores of the user's rows, and what really happened to those."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import Any

from xgb2sql.common.display import Block, Markup, Table
from xgb2sql.engines.duck import DUCKDB
from xgb2sql.ir.outputs import Role, named
from xgb2sql.reports.calibration.plot import wilson_interval
from xgb2sql.reports.calibration.query import TRUTH
from xgb2sql.reports.calibration.result import METRIC_NAMES, Curve
from xgb2sql.reports.page.charts import COLOURS, Series, bar, chart, ticks
from xgb2sql.reports.scores import is_regression
from xgb2sql.reports.tables import SourceTable
from xgb2sql.sql.job import Job

SCORES = "xgb_scores"
BARS_PER_TICK = 5
MAX_MARKS = 12  # of bands in a chart


def has_score(job: Job) -> str:
    """SQL that is true for a row of SCORES that gets one."""
    return f"{DUCKDB.identifier(job.outputs[0].name)} IS NOT NULL"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def distribution(table: SourceTable) -> Iterator[Block]:
    """A histogram of the points, or of the one score, for each outcome if those are known."""
    scorer, outputs = table.job.scorer, table.job.outputs
    names = named(outputs, Role.POINTS) or named(outputs, Role.SCORE)
    if len(names) != 1:
        return
    score, rows = DUCKDB.identifier(names[0]), f"{SCORES} WHERE ISFINITE({names[0]})"
    [(low, high)] = table.engine.rows(f"SELECT MIN({score}), MAX({score}) FROM {rows}")
    if low is None:
        return
    xs = ticks(low, high, most=10)
    bars = BARS_PER_TICK * (len(xs) - 1)
    step, outcome = (xs[-1] - xs[0]) / bars, "NULL" if is_regression(scorer) else TRUTH
    counts: dict[int | None, list[int]] = {}
    for truth, place, count in table.engine.rows(
        f"SELECT {outcome}, FLOOR(({score} - {DUCKDB.number(xs[0])}) / {DUCKDB.number(step)}), "
        f"COUNT(*) FROM {rows} GROUP BY 1, 2 ORDER BY 1"
    ):
        counts.setdefault(truth, [0] * bars)[max(0, min(bars - 1, int(place)))] += count
    series = []
    for truth, own in counts.items():
        if truth is not None or len(counts) == 1:
            shares, classes = [count / sum(own) for count in own], scorer.classes or (0, 1)
            top = [(xs[0] + step * (i + end), y) for i, y in enumerate(shares) for end in (0, 1)]
            name = "all rows" if truth is None else f"actually {classes[truth]}"
            series.append(Series(name, [(xs[0], 0), *top, (xs[-1], 0)], "area"))
    marks = [(name, bound) for name, bound in scorer.bands if bound is not None]
    ys = ticks(0, max(y for one in series for _, y in one.points), most=5)
    axes = names[0].capitalize(), "Share of rows"
    yield chart(
        "Distribution of the scores", axes, xs, ys, series, marks * (len(marks) <= MAX_MARKS)
    )


def classes(table: SourceTable) -> Iterator[Block]:
    """How many rows get each class, and how many of those truly have it."""
    scorer = table.job.scorer
    if not scorer.classes or scorer.multi_label:
        return
    found = table.engine.rows(
        f"SELECT predicted_class, {TRUTH}, COUNT(*) FROM {SCORES} "
        f"WHERE {has_score(table.job)} GROUP BY ALL"
    )
    total, is_labelled = sum(n for *_, n in found), any(x is not None for _, x, _ in found)
    rows = []
    for position, label in enumerate(scorer.classes):
        own = {truth: count for chosen, truth, count in found if chosen == label}
        count, labelled = sum(own.values()), sum(own.values()) - own.get(None, 0)
        hits = own.get(position if scorer.multiclass else 1, 0)
        actual = [percent(hits / labelled if labelled else None)] * is_labelled
        rows.append([label, f"{count:,}", percent(count / total), *actual])
    truly = "Actually of that class" if scorer.multiclass else f"Actually {scorer.classes[1]}"
    yield Table(rows, ["Predicted class", "Rows", "Share", *[truly] * is_labelled], left=1)


def bands(table: SourceTable, is_labelled: bool) -> Iterator[Block]:
    scorer, is_rate = table.job.scorer, table.job.scorer.gives_probabilities
    score = DUCKDB.identifier(table.job.outputs[0].name)
    predicted = f"AVG({score})" + f" FILTER ({TRUTH} IS NOT NULL)" * is_labelled
    found: dict[str | None, Sequence[Any]] = {
        band: figures
        for band, *figures in table.engine.rows(
            f"SELECT band, COUNT(*), {predicted}, AVG({TRUTH}), COUNT({TRUTH}) FROM {SCORES} "
            f"WHERE {has_score(table.job)} GROUP BY band"
        )
    }
    total, highest = (f(x[i] or 0 for x in found.values()) for f, i in ((sum, 0), (max, 2)))
    rows = []
    for name, bound in [*scorer.bands, *[(None, None)] * (None in found)]:
        count, mean, actual, labelled = found.get(name, (0, None, None, 0))
        row: list[object] = [
            name or "(none)",
            "-" if bound is None else f"{bound:,.9g}",
            f"{count:,}",
        ]
        row += [percent(count / total), percent(mean) if is_rate else mean]
        if is_labelled and is_rate:
            interval = wilson_interval(actual, labelled) if labelled else ()
            ends = (percent(max(0.0, end)) for end in interval)
            row += [percent(actual), " to ".join(ends) or "-", bar(actual, highest)]
        rows.append(row + [actual] * (is_labelled and not is_rate))
    heading = ["Band", "From", "Rows", "Share", "Predicted", "Actual", "95% interval", ""]
    yield Table(rows, heading[: len(rows[0])], left=1)


def calibration(curves: Sequence[Curve], fine: Sequence[Curve]) -> Iterator[Block]:
    """`fine` has the same curves in more bins, for the ROC curve."""
    is_binary, shown = len(curves) == 1, len(COLOURS)
    reliability = [
        Series(
            "bins, with 95% intervals" if is_binary else str(curve.label),
            [(x.predicted, x.actual) for x in curve.bins],
            "dots",
            [wilson_interval(x.actual, x.count) for x in curve.bins if is_binary],
        )
        for curve in curves[:shown]
    ]
    largest = max(max(pair) for one in reliability for pair in (*one.points, *one.intervals))
    edge, unit = ticks(0, min(1.0, largest), most=5), ticks(0, 1, most=5)
    axes = "Predicted probability", "Actual rate"
    figures = chart("Actual against predicted", axes, edge, edge, reliability)
    if roc := [_roc(curve) for curve in fine[:shown] if curve.metrics.auc is not None]:
        axes = "Share of negatives at or above a score", "Share of positives"
        figures = Markup(figures + chart("Ranking (ROC curve)", axes, unit, unit, roc))
    yield Markup(f'<div class="pair">{figures}</div>')
    if len(curves) > shown:
        yield f"The charts show the first {shown} classes."
    heading = ["Class", *(name[0].upper() + name[1:] for name in METRIC_NAMES.values())]
    yield Table([[curve.label, *astuple(curve.metrics)] for curve in curves], heading, left=1)
    yield (
        "AUC is the chance that a row of the class scores higher than another row. KS is the "
        "largest gap between the two kinds' shares up to a score. The calibration error is the "
        "mean gap between the predicted and the actual rate, over bins of near-equal count."
    )
    if is_binary:
        rows = [
            (
                *(x.bin, f"{x.count:,}", percent(x.predicted), percent(x.actual)),
                *(None if x.lift is None else f"{x.lift:.2f}", percent(x.cumulative_share)),
            )
            for x in curves[0].bins
        ]
        heading = ["Bin", "Rows", "Predicted", "Actual", "Lift", "Positives from here up"]
        yield Table(rows, heading, left=1)


def _roc(curve: Curve) -> Series:
    points, rate = [(0.0, 0.0)], curve.metrics.actual_rate
    rows = math.fsum(x.count for x in curve.bins)
    for x in reversed(curve.bins):
        negatives = x.count * (1 - x.actual) / (rows * (1 - rate))
        points.append((points[-1][0] + negatives, x.cumulative_share or 0.0))
    return Series(f"{curve.label}: AUC {curve.metrics.auc:.3f}", points)
