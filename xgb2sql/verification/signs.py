"""Signs that a bare model's rows were scaled, or had their gaps filled, before training.

The trees remember a little of training. A feature's thresholds lie among its values, each split's
covers say how much of training went each way, and a split learns where to send a missing value
only if it met one. benchmarks/preparation_signs.py measures how well that tells.
"""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from xgb2sql.common.errors import flag
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import as_seen
from xgb2sql.ir.formulas import Input
from xgb2sql.ir.model import Below, Feature, Split, splits
from xgb2sql.ir.scorer import Scorer
from xgb2sql.passes.sparse import tests_presence

FEWEST_THRESHOLDS = 3  # with fewer, their range says little of training's
FEWEST_VALUES = 5
# A range without rows is a sign if it held this share of training, and a sample of training would
# miss it by no more than this chance.
COMMON_SHARE, CHANCE = 0.25, 1e-4
# A column is far when most values are so many times larger than every threshold. An honest segment
# can be far in its long-tailed columns. So a failure takes one column that is very far, or several
# far ones, with this share of all, whose thresholds look like a scaler's output.
FAR, VERY_FAR, FAR_SHARE = 10, 1_000, 0.25
LARGEST_SCALED = 20  # standard scores and logarithms are hardly ever larger
FEWEST_SPLITS = 4  # that all send a missing value the same way, to show that training had none


@dataclass
class _Watched:
    """A column of numbers that the trees test as it is, and what the rows so far held in it."""

    name: str
    feature: Feature
    thresholds: set[float] = field(default_factory=set)
    missing_left: Counter[bool] = field(default_factory=Counter)  # its splits, by their direction
    tests_presence: bool = False
    # The splits that sent a common share of training to one side: the rule, that side, the share.
    branches: list[tuple[Below, bool, float]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    far_values: set[float] = field(default_factory=set)  # a few, to tell them from a code like -999
    smallest: float = math.inf
    largest: float = -math.inf

    def learn(self, rule: Below, split: Split, root: Split) -> None:
        self.missing_left[rule.missing_left] += 1
        if tests_presence(rule) or math.isinf(rule.threshold):
            self.tests_presence = True
            return
        self.thresholds.add(rule.threshold)
        if split.covers and root.covers and root.covers[0] > 0:
            for is_left, cover in (True, split.covers[1]), (False, split.covers[2]):
                if (share := cover / root.covers[0]) >= COMMON_SHARE:
                    self.branches.append((rule, is_left, share))

    def add(self, seen: Array) -> None:
        values = seen[np.isfinite(seen)].astype(float)
        self.counts.update(missing=int(np.isnan(seen).sum()), values=len(values))
        if len(self.thresholds) < FEWEST_THRESHOLDS or not len(values):
            return
        self.smallest = min(self.smallest, float(values.min()))
        self.largest = max(self.largest, float(values.max()))
        times = np.abs(values) / max(map(abs, self.thresholds))
        self.counts.update(far=int((times >= FAR).sum()), very_far=int((times >= VERY_FAR).sum()))
        if len(self.far_values) < FEWEST_VALUES:
            self.far_values.update(np.unique(values[times >= FAR])[:FEWEST_VALUES].tolist())

    @property
    def is_judged(self) -> bool:
        return len(self.thresholds) >= FEWEST_THRESHOLDS and self.counts["values"] >= FEWEST_VALUES

    @property
    def misses_a_common_range(self) -> bool:
        """Whether a branch that many training rows took is out of reach for all of these rows."""
        return any(
            (rule.threshold <= self.smallest if is_left else rule.threshold > self.largest)
            and not (rule.missing_left == is_left and self.has_gaps)
            and max(1 - share, 0) ** self.counts["values"] < CHANCE
            for rule, is_left, share in self.branches
        )

    @property
    def has_gaps(self) -> bool:
        """Whether a branch may owe its share to missing values, here or in training."""
        return bool(self.counts["missing"] or len(self.missing_left) > 1 or self.tests_presence)

    @property
    def seems_scaled(self) -> bool:
        """Whether training seems to have scaled it: its thresholds are small, and not a count's."""
        small = max(map(abs, self.thresholds)) <= LARGEST_SCALED
        return small and any(round(threshold, 9) % 0.5 for threshold in self.thresholds)

    def is_mostly(self, kind: str) -> bool:
        is_varied = len(self.far_values) >= FEWEST_VALUES
        return is_varied and 2 * self.counts[kind] >= self.counts["values"]

    def __str__(self) -> str:
        return (
            f"{self.name!r} runs from {self.smallest:.6g} to {self.largest:.6g} here, and the "
            f"model splits it from {min(self.thresholds):.6g} to {max(self.thresholds):.6g}"
        )


class Signs:
    """Give it the user's rows, batch by batch. Its memory does not grow with them."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._has_rows = scorer, False

    def add(self, values: Mapping[int, Sequence[Any]]) -> None:
        self._has_rows = True
        for index, watched in self._columns.items():
            watched.add(as_seen(np.array(values[index], float), watched.feature))

    def problem(self, confirmed: Container[int]) -> str | None:
        """Only what is all but certain. The `confirmed` columns are known to be right."""
        judged = [column for column in self._open(confirmed) if column.is_judged]
        far = [column for column in judged if column.is_mostly("far")]
        many = sum(column.seems_scaled for column in far) >= max(2, FAR_SHARE * len(judged))
        if not (many or any(column.is_mostly("very_far") for column in far)):
            return None
        return f"{_on_scale(far, 'is on', 'are on')} {_remedy()}"

    def notes(self, confirmed: Container[int]) -> Iterator[str]:
        columns = self._open(confirmed)
        odd = [
            c for c in columns if c.is_judged and (c.misses_a_common_range or c.is_mostly("far"))
        ]
        if odd and not self.problem(confirmed):
            yield (
                f"{_on_scale(odd, 'may be on', 'may be on')} That is fine for a segment of the "
                f"rows, or a date. {_remedy()}"
            )
        if filled := [c for c in columns if c.counts["missing"] and self._had_no_gaps(c)]:
            each = ", ".join(
                f"{c.name!r} ({counted(c.counts['missing'], 'row')})" for c in filled[:8]
            )
            yield (
                f"There are NULLs in {each}{', ...' * (len(filled) > 8)}, where training seems to "
                "have had none. If it filled them, as with fillna, those rows are wrong: pass that "
                f"code as prepare=, in Python, or fill them with {flag('columns')} and COALESCE."
            )

    def _open(self, confirmed: Container[int]) -> list[_Watched]:
        return [c for i, c in self._columns.items() if i not in confirmed] if self._has_rows else []

    def _had_no_gaps(self, column: _Watched) -> bool:
        """Without gaps to learn from, every split sends them the way that most splits do."""
        if column.feature.had_gaps is not None:
            return not column.feature.had_gaps
        usual = self._usual_direction
        unanimous = not column.missing_left[not usual] and not column.tests_presence
        return unanimous and column.missing_left[usual] >= FEWEST_SPLITS

    @cached_property
    def _usual_direction(self) -> bool:
        counts = sum((column.missing_left for column in self._columns.values()), Counter[bool]())
        return counts[True] > counts[False]

    @cached_property
    def _columns(self) -> dict[int, _Watched]:
        scorer = self._scorer
        sources = {
            index: formula.index
            for index, feature in scorer.model.used.items()
            if feature.kind == "number" and isinstance(formula := scorer.formula(index), Input)
        }
        columns = {
            source: _Watched(scorer.columns[source].name, scorer.model.features[index])
            for index, source in sources.items()
        }
        for root in (tree.root for tree in scorer.model.trees if isinstance(tree.root, Split)):
            for split in splits(root):
                if isinstance(split.rule, Below) and split.rule.feature in sources:
                    columns[sources[split.rule.feature]].learn(split.rule, split, root)
        return columns


def _on_scale(columns: Sequence[_Watched], one: str, several: str) -> str:
    names, verb = listed(column.name for column in columns), several if columns[1:] else one
    clearest = max(columns, key=lambda column: (column.counts["very_far"], column.counts["far"]))
    return f"{names} {verb} another scale than in training: {clearest}."


def _remedy() -> str:
    return (
        "If training scaled or transformed its rows, pass that code as prepare= or compile the "
        f"whole pipeline, in Python, or do the same with {flag('columns')}."
    )
