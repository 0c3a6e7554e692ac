"""A calibration table, its summary figures, and how they print."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

from xgb2sql.common.text import counted, table
from xgb2sql.ir.model import Label
from xgb2sql.reports.exports import csv_text


@dataclass(frozen=True)
class Bin:
    bin: int  # from 1, the lowest scores
    count: int
    predicted: float
    actual: float
    predicted_unadjusted: float | None = None
    min_score: float | None = None
    max_score: float | None = None
    # These two are None if no row is positive.
    lift: float | None = None  # the bin's actual rate over that of all rows
    cumulative_share: float | None = None  # of all positives, in this bin and those above it


@dataclass(frozen=True)
class Metrics:
    mean_prediction: float
    actual_rate: float
    calibration_error: float  # the mean gap between predicted and actual, over the bins by count
    brier_score: float
    log_loss: float
    # These are None unless both outcomes occur.
    auc: float | None = None
    gini: float | None = None
    ks: float | None = None


@dataclass(frozen=True)
class Top:
    rows: int
    expected: float
    actual: float
    expected_unadjusted: float | None


@dataclass(frozen=True)
class Curve:
    """One class against the rest. The unadjusted figures exist only with rebalancing."""

    label: Label
    bins: Sequence[Bin]
    metrics: Metrics
    metrics_unadjusted: Metrics | None
    top: Top | None


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` found: one curve for a binary model, else one for each class."""

    rows: int
    rows_without_label: int
    curves: Sequence[Curve]
    rows_without_score: int = 0  # those with a label that the pipeline would refuse

    def to_csv(self) -> str:
        several = len(self.curves) > 1
        rows = ([c.label] * several + row for c in self.curves for row in _rows(c))
        return csv_text([["class"] * several + _heading(self.curves[0]), *rows])

    def __str__(self) -> str:
        lines = []
        for curve in self.curves:
            if len(self.curves) > 1:
                lines += [f"Class {curve.label}", ""]
            lines += table(
                [_heading(curve), *(list(map(_shown, row)) for row in _rows(curve))], left=0
            )
            lines += ["", *_summary(curve), ""]
        lacking = {"label": self.rows_without_label, "score": self.rows_without_score}
        left_out = [
            f", and {n:,} left out for lack of a {what}" for what, n in lacking.items() if n
        ]
        return "\n".join([*lines, "".join([counted(self.rows, "row"), *left_out])])


def _heading(curve: Curve) -> list[str]:
    names = [field.name for field in fields(Bin)]
    return [name for name in names if curve.metrics_unadjusted or name != "predicted_unadjusted"]


def _rows(curve: Curve) -> list[list[Label | float | None]]:
    names = _heading(curve)
    return [[getattr(bin_, name) for name in names] for bin_ in curve.bins]


def _shown(cell: Label | float | None) -> str:
    return "-" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else str(cell)


def _summary(curve: Curve) -> list[str]:
    before, top = curve.metrics_unadjusted, curve.top
    names = ["mean prediction", "actual rate", "calibration error", "Brier score", "log loss"]
    names += ["AUC", "Gini", "KS"]
    columns = [astuple(metrics) for metrics in (before, curve.metrics) if metrics]
    rows = [[name, *(_shown(column[i]) for column in columns)] for i, name in enumerate(names)]
    if top:
        expected = [count for count in (top.expected_unadjusted, top.expected) if count is not None]
        rows.append([f"top {top.rows:,}: expected positives", *(f"{n:,.1f}" for n in expected)])
        rows.append(
            [f"top {top.rows:,}: actual positives", *(f"{top.actual:,.1f}" for _ in expected)]
        )
    return table([["", "before", "after"], *rows] if before else rows, left=1)
