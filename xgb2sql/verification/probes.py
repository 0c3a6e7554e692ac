"""Rows made to find mistakes: on both sides of every split, as close as doubles allow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from xgb2sql.ir.columns import Value
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import goes_left, prepared
from xgb2sql.ir.formulas import Call, Formula, Preparation, Shared
from xgb2sql.ir.model import Below, Rule, Split, Tree, rules_by_feature, splits
from xgb2sql.ir.scorer import Scorer
from xgb2sql.verification.candidates import candidates
from xgb2sql.verification.label_choice import LabelChoice
from xgb2sql.verification.packing import Arriving, Packing, Row, bits, members

MIN_ROWS = 64
ROWS_PER_MIXED_SPLIT = 8  # no one column decides such a split, so its rows are drawn at random
MAX_RANDOM_ROWS = 20_000  # each of them tries every tree


@dataclass(frozen=True)
class Probes:
    candidates: dict[int, list[Value]]  # by column
    accepted: dict[int, list[int]]  # the positions of those that leave a row its score
    rows: list[Row]
    reachable_leaves: int

    def positions(self, batch: int) -> Iterator[tuple[int, dict[int, Array]]]:
        """Each batch's size, and its rows by column. What a row leaves open is drawn at random."""
        rng = np.random.default_rng(0)
        for start in range(0, len(self.rows), batch):
            rows = self.rows[start : start + batch]
            columns = {i: rng.choice(own, len(rows)).tolist() for i, own in self.accepted.items()}
            for number, row in enumerate(rows):
                for index, position in row.items():
                    columns[index][number] = position
            yield len(rows), {i: np.array(column, np.int32) for i, column in columns.items()}

    def values(self, positions: Mapping[int, Array]) -> dict[int, list[Value]]:
        return {
            index: list(map(self.candidates[index].__getitem__, column.tolist()))
            for index, column in positions.items()
        }


def make_probes(scorer: Scorer, trees: Sequence[Tree], extra_trees: Sequence[Tree] = ()) -> Probes:
    """Raw rows for every split of these trees. Leaves are counted for `trees` only."""
    rules = rules_by_feature([*trees, *extra_trees])
    required = _required_of_each(scorer)
    axes = {index: _Axis(scorer, index, rules, required[index]) for index in scorer.used}
    owners = {f: index for index, features in scorer.features_of.items() for f in features}
    packing = Packing({index: len(axis.values) for index, axis in axes.items()})
    is_traced = bool(scorer.preparation and scorer.preparation.traced)
    at_random: list[Row] = []
    on_threshold: set[Rule] = set()

    def visit(split: Split, allowed: dict[int, int], path: Row, arriving: Arriving) -> int:
        """`allowed` has a bit for each candidate that can get here, and `path` does get here.

        The result is the count of leaves.
        """
        rule, column = split.rule, owners.get(split.rule.feature)
        if column is None:
            at_random.extend([path] * ROWS_PER_MIXED_SPLIT)
            return sum(
                visit(child, allowed, path, arriving) if isinstance(child, Split) else 1
                for child in (split.left, split.right)
            )
        axis = axes[column]
        here = allowed.get(column, axis.accepted)
        left = here & axis.going_left(rule)
        picks = axis.one_missing(here, packing.probes)
        if isinstance(rule, Below) and rule not in on_threshold:
            on_threshold.add(rule)
            picks += axis.exactly(rule.threshold, here)
        leaves = 0
        for child, side, is_left in (split.left, left, True), (split.right, here ^ left, False):
            if not side:  # arithmetic may get there with a value that is no candidate
                is_computed = isinstance(scorer.formula(rule.feature), Call | Shared) and is_traced
                leaves += is_computed * (1 + sum(1 for _ in splits(child)))
                continue
            nearest = axis.nearest(rule, side, is_left, packing.probes)
            picks += nearest
            if isinstance(child, Split):
                fewer = packing.narrowed(arriving, column, side)
                leaves += visit(child, allowed | {column: side}, path | {column: nearest[0]}, fewer)
            else:
                leaves += 1
        packing.add(path, column, list(dict.fromkeys(picks)), arriving)
        return leaves

    roots = (tree.root for tree in (*trees, *extra_trees))
    leaves = [visit(root, {}, {}, Arriving()) if isinstance(root, Split) else 1 for root in roots]
    for column, axis in axes.items():  # each way of being missing, and of almost being so
        packing.add({}, column, axis.special, Arriving())
    # A value that denies a row its score would hide every other probe in that row.
    rows = packing.rows + [{i: position} for i, axis in axes.items() for position in axis.rejected]
    rows += at_random[:: len(at_random) // MAX_RANDOM_ROWS + 1]
    rows += [{} for _ in range(MIN_ROWS - len(rows))]
    values = {index: axis.values for index, axis in axes.items()}
    accepted = {index: members(axis.accepted) for index, axis in axes.items()}
    return Probes(values, accepted, rows, sum(leaves[: len(trees)]))


def _required_of_each(scorer: Scorer) -> dict[int, list[Formula]]:
    """For each column, the conditions for a score that depend on no other column."""
    found: dict[int, list[Formula]] = {index: [] for index in scorer.used}
    preparation = scorer.preparation or Preparation(())
    for formula in preparation.required:
        if len(columns := preparation.inputs_of([formula])) == 1:
            found[min(columns)].append(formula)
    return found


class _Axis:
    """The values worth trying for one column. A set of them is an integer, one bit for each."""

    def __init__(
        self, scorer: Scorer, index: int, rules: Mapping[int, list[Rule]], required: list[Formula]
    ) -> None:
        self.values, special = candidates(scorer, index, rules, required)
        seen, _, rejected = prepared(scorer, {index: self.values}, len(self.values), required)
        self.accepted = bits(~rejected)
        self._positions = {value: position for position, value in enumerate(self.values)}
        self.rejected = members(bits(rejected))
        self.special = [
            p for p in dict.fromkeys(map(self._positions.__getitem__, special)) if not rejected[p]
        ]
        is_category = scorer.columns[index].kind == "category"
        self._labels = LabelChoice(scorer, index, seen) if is_category else None
        absent = np.array([value is None or value != value for value in self.values])
        unprepared = [] if scorer.preparation else list(map(np.isnan, seen.values()))
        self._missing = bits(np.any([absent, *unprepared], axis=0))
        self.going_left = lru_cache(1024)(lambda rule: bits(goes_left(rule, seen[rule.feature])))

    def one_missing(self, allowed: int, turn: int) -> list[int]:
        return _rotated(members(allowed & self._missing), turn)[:1]

    def exactly(self, value: float, allowed: int) -> list[int]:
        position = self._positions.get(value)
        return [position] if position is not None and allowed >> position & 1 else []

    def nearest(self, rule: Rule, side: int, is_left: bool, turn: int) -> list[int]:
        """The value of this side that is closest to the other, or some of its labels."""
        present = side & ~self._missing or side
        if not self._labels:
            return [(present if is_left else present & -present).bit_length() - 1]
        return self._labels.to_try(rule, _rotated(members(present), turn), is_left)


def _rotated(items: list[int], turn: int) -> list[int]:
    cut = turn % len(items) if items else 0
    return items[cut:] + items[:cut]
