"""A comparison of two models, and how it prints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import zip_longest
from typing import Any

from xgb2sql.common.display import STABLE_DIGITS, Block, Result, Section, Table, as_frame, as_json
from xgb2sql.common.errors import flag
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.model import Label
from xgb2sql.reports.calibration.result import METRIC_NAMES, Curve

MAX_TRANSITIONS = 40  # to print
MOVEMENT = (
    *("mean, old", "mean, new", "mean size of a change", "rank correlation"),
    *("lowest change", "5th percentile", "median change", "95th percentile", "highest change"),
)


@dataclass(frozen=True)
class Movement:
    """How one score moved. A change is a row's new value less its old one."""

    column: str
    mean_old: float
    mean_new: float
    mean_absolute_change: float
    rank_correlation: float | None  # Spearman's; None if a model gives every row the same score
    min_change: float
    p5_change: float
    median_change: float
    p95_change: float
    max_change: float


@dataclass(frozen=True)
class Transition:
    """The rows that had one class or band and now get another, or the same."""

    old: Label | None  # None for a score below every band
    new: Label | None
    rows: int
    # Over those with a label: the share of positives, or the mean of a regression's target. With
    # more than two classes, the share that is truly of the new class.
    actual: float | None


@dataclass(frozen=True)
class AucChange:
    """New less old, with DeLong's paired test. With too few rows, there is only the `change`."""

    change: float
    standard_error: float | None
    low: float | None  # the ends of the 95% interval
    high: float | None
    p_value: float | None  # two-sided

    @property
    def beyond_chance(self) -> bool:
        return self.p_value is not None and self.p_value < 0.05

    def __str__(self) -> str:
        if self.p_value is None:
            return f"The AUC changed by {self.change:+.4f}, on too few rows to test that."
        if not self.change and not self.standard_error:
            return "The AUC is the same."
        p = "p < 0.0001" if self.p_value < 0.0001 else f"p = {self.p_value:.2g}"
        return (
            f"The AUC {'fell' if self.change < 0 else 'rose'} by {abs(self.change):.4f}, which "
            f"{'is beyond' if self.beyond_chance else 'may be'} chance "
            f"(DeLong's test: {p}, 95% interval {self.low:+.4f} to {self.high:+.4f})."
        )


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """What `compare` found. It is true unless the new model fails the gate of `max_auc_drop`.

    It does so if its AUC is lower by more than that, or if it leaves rows without a score that the
    old model scores. Those are missing from both AUCs, and may be just the hard ones.
    """

    old: str  # the fingerprint
    new: str
    rows: int  # those that get a score from both models, and that every figure is of
    rows_with_label: int
    rows_scored_by_old_only: int
    rows_scored_by_new_only: int
    rows_without_score: int
    inputs_added: Sequence[str]
    inputs_dropped: Sequence[str]
    scores: Sequence[Movement]
    classes: Sequence[Transition]  # empty unless both models have classes
    bands: Sequence[Transition]  # or bands
    # The rest needs a label.
    measures_old: Mapping[str, float | None]
    measures_new: Mapping[str, float | None]
    auc_change: AucChange | None
    max_auc_drop: float | None
    # These are only shown. Each has the old model's and the new one's.
    _descriptions: Sequence[str]
    _curves: Sequence[Sequence[Curve]]

    @property
    def changed_class(self) -> int | None:
        """The number of rows that get another class. None unless both models have classes."""
        return _changed(self.classes) if self.classes else None

    @property
    def changed_band(self) -> int | None:
        return _changed(self.bands) if self.bands else None

    @property
    def auc_old(self) -> float | None:
        return self.measures_old.get("auc")

    @property
    def auc_new(self) -> float | None:
        return self.measures_new.get("auc")

    @property
    def ok(self) -> bool:
        return not self._failures()

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> str:
        names = "ok", "changed_class", "changed_band", "auc_old", "auc_new"
        found = {name: getattr(self, name) for name in names}
        found |= {name: x for name, x in asdict(self).items() if not name.startswith("_")}
        if self.auc_change:
            found["auc_change"]["beyond_chance"] = self.auc_change.beyond_chance
        return as_json(found, STABLE_DIGITS)

    def to_frame(self) -> Any:
        """The mean scores and the measures, side by side, as a pandas DataFrame."""
        rows = [(f"mean_{x.column}", x.mean_old, x.mean_new) for x in self.scores]
        frame = as_frame([*rows, *self._measures()], ["measure", "old", "new"])
        frame = frame.astype({"old": float, "new": float})
        return frame.assign(change=frame["new"] - frame["old"])

    def _failures(self) -> list[str]:
        if (limit := self.max_auc_drop) is None:
            return []
        lost = counted(self.rows_scored_by_old_only, "row")
        has_failed = {
            f"the AUC fell by more than {limit:g}": self.auc_change is None
            or -self.auc_change.change > limit,
            f"{lost} would no longer get a score": self.rows_scored_by_old_only > 0,
        }
        return [failure for failure, holds in has_failed.items() if holds]

    def _measures(self) -> list[tuple[str, float | None, float | None]]:
        return [(name, x, self.measures_new[name]) for name, x in self.measures_old.items()]

    def _blocks(self) -> list[Block]:
        facts = {
            "old": f"{self.old}: {self._descriptions[0]}",
            "new": f"{self.new}: {self._descriptions[1]}",
            "rows": f"{self.rows:,}"
            + f", {self.rows_with_label:,} with a label" * bool(self.rows_with_label),
            "inputs added": listed(self.inputs_added, most=20) or "none",
            "inputs dropped": listed(self.inputs_dropped, most=20) or "none",
        }
        old, new = self._curves
        if len(old) == 1:
            facts["rates"] = f"of the class {old[0].label!r}"
        blocks: list[Block] = [Table(list(facts.items()))]
        if self.scores:
            figures = list(zip(MOVEMENT, *(astuple(x)[1:] for x in self.scores), strict=True))
            heading = ["", *(x.column for x in self.scores)]
            blocks.append(Section("How the scores moved", [Table(figures, heading, left=1)]))
        for name, moves in ("class", self.classes), ("band", self.bands):
            blocks += [self._transitions(name, moves)] if moves else []
        if len(old) == 1:
            blocks.append(Section("Calibration", [_bins(old[0], new[0])]))
        if self.measures_old:
            blocks.append(Section("Against the outcomes", [self._side_by_side()]))
        return [*blocks, *filter(None, ["\n".join(self._conclusions())])]

    def _transitions(self, name: str, moves: Sequence[Transition]) -> Section:
        changed = _changed(moves)
        title = (
            f"{changed:,} of {counted(self.rows, 'row')} change {name} ({changed / self.rows:.1%})"
        )
        actual = {0: "actual mean", 1: "actual rate"}.get(len(self._curves[0]), "new is right")
        heading = ["old", "new", "rows", *[actual] * bool(self.rows_with_label)]
        largest = set(sorted(moves, key=lambda x: (x.old == x.new, -x.rows))[:MAX_TRANSITIONS])
        rows = [
            (x.old, x.new, f"{x.rows:,}", x.actual)[: len(heading)] for x in moves if x in largest
        ]
        rest = f"and {len(moves) - len(rows):,} more ({flag('json')} has them all)"
        return Section(title, [Table(rows, heading, left=2), *[rest] * (len(rows) < len(moves))])

    def _side_by_side(self) -> Table:
        rows = [
            (
                METRIC_NAMES.get(name, name.replace("_", " ")),
                *(old, new, None if old is None or new is None else f"{new - old:+.4f}"),
            )
            for name, old, new in self._measures()
        ]
        return Table(rows, ["", "old", "new", "change"], left=1)

    def _conclusions(self) -> Iterator[str]:
        for count, why in (
            (self.rows_scored_by_old_only, "the new model gives no score, and the old one does"),
            (self.rows_scored_by_new_only, "the old model gives no score, and the new one does"),
            (self.rows_without_score, "neither model gives a score"),
        ):
            if count:
                yield f"Left out: {counted(count, 'row')} for which {why}."
        if self.auc_change:
            yield str(self.auc_change)
        if failures := self._failures():
            yield f"FAILED: {', and '.join(failures)}."
        elif self.max_auc_drop is not None:
            yield f"OK: the AUC did not fall by more than {self.max_auc_drop:g}."


def _changed(moves: Sequence[Transition]) -> int:
    return sum(move.rows for move in moves if move.old != move.new)


def _bins(old: Curve, new: Curve) -> Table:
    """Each model has its own bins, and one with many equal scores has fewer."""
    sides = ([(x.predicted, x.actual) for x in curve.bins] for curve in (old, new))
    rows = enumerate(zip_longest(*sides, fillvalue=(None, None)), start=1)
    heading = ["bin", "old: predicted", "actual", "new: predicted", "actual"]
    return Table([(number, *before, *after) for number, (before, after) in rows], heading, left=0)
