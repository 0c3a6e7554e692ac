"""A calibration table, its summary figures, and how they print."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from statistics import fmean
from typing import Any

from xgb2sql.common.display import STABLE_DIGITS, Block, Result, Section, Table, as_frame, as_json
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.model import Label
from xgb2sql.reports.exports import csv_text

METRIC_NAMES = {
    "mean_prediction": "mean prediction",
    "actual_rate": "actual rate",
    "calibration_error": "calibration error",
    "brier_score": "Brier score",
    "log_loss": "log loss",
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
}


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
class Segment:
    """The rows that share a value of the column `by`."""

    value: str | None  # as text, and None where the column is empty
    rows: int
    curves: Sequence[Curve]


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    """What `calibrate` found: one curve for a binary model, else one for each class.

    It is true unless `auc` falls short of `min_auc`.
    """

    rows: int
    rows_without_label: int
    curves: Sequence[Curve]
    rows_without_score: int = 0  # those with a label that the pipeline would refuse
    by: str | None = None
    segments: Sequence[Segment] = ()
    min_auc: float | None = None

    @property
    def auc(self) -> float | None:
        """Over all rows. With several classes, the mean of each one's AUC against the rest."""
        return mean_of(self.curves, "auc")

    @property
    def ok(self) -> bool:
        return self.min_auc is None or (self.auc is not None and self.auc >= self.min_auc)

    def __bool__(self) -> bool:
        return self.ok

    def to_csv(self) -> str:
        heading, rows = self._long_table()
        return csv_text([heading, *rows])

    def to_frame(self) -> Any:
        """The table of bins, as a pandas DataFrame. With `by`, it has those of each segment."""
        heading, rows = self._long_table()
        return as_frame(rows, heading)

    def to_json(self) -> str:
        return as_json({"ok": self.ok, "auc": self.auc, **asdict(self)}, STABLE_DIGITS)

    def _long_table(self) -> tuple[list[str], list[list[object]]]:
        split, several = bool(self.segments), len(self.curves) > 1
        rows = [
            [*[segment.value] * split, *[curve.label] * several, *row]
            for segment in self.segments or [Segment(None, self.rows, self.curves)]
            for curve in segment.curves
            for row in _bins(curve).rows
        ]
        return [*["segment"] * split, *["class"] * several, *_bins(self.curves[0]).heading], rows

    def _blocks(self) -> list[Block]:
        blocks = list(_tables(self.curves))
        if self.segments:
            parts = {f"{self.by} {_name(each)}": each.curves for each in self.segments}
            blocks = [
                Section(title, list(_tables(curves, bool(self.curves[0].top))))
                for title, curves in (parts | {"All rows": self.curves}).items()
            ]
            blocks.append(self._overview())
        lacking = {"label": self.rows_without_label, "score": self.rows_without_score}
        left_out = [
            f", and {n:,} left out for lack of a {what}" for what, n in lacking.items() if n
        ]
        lines = [counted(self.rows, "row") + "".join(left_out), *self._gate()]
        if len(self.curves) == 1 and isinstance(label := self.curves[0].label, str):
            lines.insert(0, f"The rates are of the class {label!r}.")
        return [*blocks, "\n".join(lines)]

    def _overview(self) -> Table:
        several = len(self.curves) > 1
        rows = [
            [_name(each), *[curve.label] * several, f"{each.rows:,}", *astuple(curve.metrics)]
            for each in [*self.segments, Segment("(all)", self.rows, self.curves)]
            for curve in each.curves
        ]
        heading = [self.by or "", *["class"] * several, "rows", *METRIC_NAMES.values()]
        return Table(rows, heading, left=1 + several)

    def _gate(self) -> Iterator[str]:
        if (least := self.min_auc) is None:
            return
        if self.auc is None:
            yield "FAILED: there is no AUC, since all rows have the same outcome."
        elif self.ok:
            yield f"OK: the AUC is {self.auc:.4f}, and so at least {least:g}."
        else:
            yield f"FAILED: the AUC is {self.auc:.4f}, which is below {least:g}."
        each = {_name(segment): mean_of(segment.curves, "auc") for segment in self.segments}
        if weak := [name for name, auc in each.items() if auc is not None and auc < least]:
            yield f"Only all rows together count. It is below {least:g} for {listed(weak)}."


def mean_of(curves: Sequence[Curve], metric: str) -> float | None:
    """Over the classes that have this figure."""
    known = [x for curve in curves if (x := getattr(curve.metrics, metric)) is not None]
    return fmean(known) if known else None


def _name(segment: Segment) -> str:
    return "(empty)" if segment.value is None else segment.value


def _tables(curves: Sequence[Curve], with_summary: bool = True) -> Iterator[Block]:
    for curve in curves:
        if len(curves) > 1:
            yield f"Class {curve.label}"
        yield _bins(curve)
        if with_summary:
            yield _summary(curve)


def _bins(curve: Curve) -> Table:
    names = [field.name for field in fields(Bin)]
    names = [name for name in names if curve.metrics_unadjusted or name != "predicted_unadjusted"]
    return Table([[getattr(bin_, name) for name in names] for bin_ in curve.bins], names, left=0)


def _summary(curve: Curve) -> Table:
    before, top = curve.metrics_unadjusted, curve.top
    columns = [astuple(metrics) for metrics in (before, curve.metrics) if metrics]
    rows = list(zip(METRIC_NAMES.values(), *columns, strict=True))
    if top:
        expected = [count for count in (top.expected_unadjusted, top.expected) if count is not None]
        rows.append((f"top {top.rows:,}: expected positives", *(f"{n:,.1f}" for n in expected)))
        rows.append(
            (f"top {top.rows:,}: actual positives", *(f"{top.actual:,.1f}" for _ in expected))
        )
    return Table(rows, ["", "before", "after"] if before else (), left=1)
