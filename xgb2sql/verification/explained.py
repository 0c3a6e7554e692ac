"""What the contributions and reasons should be, given the library's own contributions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.ir.columns import Value
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.explanation import Explanation
from xgb2sql.ir.features import evaluator
from xgb2sql.ir.formulas import Input, Number
from xgb2sql.ir.model import depth, leaves
from xgb2sql.ir.scorer import Scorer
from xgb2sql.passes.edit import averaged
from xgb2sql.verification.answers import Answers, Classes, Numbers
from xgb2sql.verification.replay import SLACK, SMALLEST_FLOAT32


@dataclass(frozen=True)
class Pushes(Numbers):
    """A reason's contribution. NULL stands for 0, and a number must push the right way."""

    direction: int

    def errors(self, actual: Any) -> Array:
        return super().errors(
            [0 if x is None else x if x * self.direction > 0 else math.nan for x in actual]
        )


@dataclass(frozen=True)
class Judge:
    scorer: Scorer
    explanation: Explanation

    def answers(
        self, values: Mapping[int, Sequence[Value]], contributions: Array, classes: Array
    ) -> Answers:
        """For raw rows, the oracle's contributions, and the predicted classes by position."""
        explanation, rows = self.explanation, np.arange(len(contributions))
        outputs = classes if explanation.output is None else np.full(len(rows), explanation.output)
        shares = contributions[rows, outputs]

        def summed(features: Sequence[int]) -> Numbers:
            return self._sum(shares[:, list(features)], self._noise[outputs])

        found: Answers = {}
        if explanation.contributions is not None:
            baseline = summed([-1])
            shifts = np.array(self.scorer.shifts or [0.0] * self.scorer.model.outputs)[outputs]
            columns = map(summed, explanation.contributions.values())
            numbers = *columns, Numbers(baseline.expected + shifts, baseline.tolerance)
            found |= zip(explanation.contribution_names, numbers, strict=True)
        if explanation.places:
            groups = self._by_words(shares, values)
            sums = [self._sum(group, self._noise[outputs]) for group in groups]
            found |= self._reasons([*sums, summed([])])
        return found

    def _by_words(self, shares: Array, values: Mapping[int, Sequence[Value]]) -> list[Array]:
        """For each of the words, the contributions that count for it, as rows by features."""
        usual, groups = shares.copy(), {words: list[Array]() for words in self.explanation.words}
        for words, features, columns in self.explanation.when_missing:
            lacks = np.any([_is_missing(self.scorer, i, values[i]) for i in columns], axis=0)
            groups[words].append(shares[:, features] * lacks[:, np.newaxis])
            usual[:, features] *= ~lacks[:, np.newaxis]
        for words, features in self.explanation.reasons.items():
            groups[words].append(usual[:, features])
        return list(map(np.hstack, groups.values()))

    def require_sound(self, contributions: Array, margins: Array | None) -> None:
        """Refuse reference contributions that do not add up to their own margin."""
        if margins is None:
            return
        total = self._sum(contributions, self._noise)
        errors = np.abs(total.expected - margins)
        if (missed := errors[np.isfinite(margins) & (errors > total.tolerance)]).size:
            library = self.scorer.model.library
            known = ", as those of releases before 3.3 do" * (library.name == "xgboost")
            raise Xgb2SqlError(
                f"{library.name}'s own {library.explainer} miss its margin by {missed.max():.2g}"
                f"{known} for deep trees, so they cannot check the explanations. This says nothing "
                "against the SQL. Install a later release, or train shallower trees."
            )

    def _sum(self, shares: Array, noise: Array) -> Numbers:
        steps = math.sqrt(len(self.scorer.model.trees) + 2)  # adding each tree's part rounds
        size = noise * math.sqrt(shares.shape[-1]) + steps * np.abs(shares).sum(axis=-1)
        roundoff = self.scorer.model.library.roundoff
        return Numbers(shares.sum(axis=-1), SLACK * roundoff * size + SMALLEST_FLOAT32)

    def _reasons(self, sums: list[Numbers]) -> Answers:
        """The last sum is 0, for no reason. Sums within the tolerance may change places."""
        direction, labels = self.explanation.direction, (*self.explanation.words, None)
        pushes = direction * np.column_stack([total.expected for total in sums])
        tolerance = np.max([total.tolerance for total in sums], axis=0)
        order, rows = np.argsort(-pushes, axis=1, kind="stable"), np.arange(len(pushes))
        found: Answers = {}
        for place, (words, amount) in enumerate(self.explanation.reason_names):
            winner = order[:, min(place, len(labels) - 1)]
            push = np.maximum(pushes[rows, winner], 0)
            tied = np.abs(pushes - push[:, np.newaxis]) <= 2 * tolerance[:, np.newaxis]
            found[words] = Classes(labels, np.where(push > 0, winner, len(labels) - 1), tied)
            found[amount] = Pushes(direction * push, tolerance, direction)
        return found

    @cached_property
    def _noise(self) -> Array:
        """For each output, the size of the numbers that the library rounds within the trees."""
        model = averaged(self.scorer.model)
        squares = np.array(model.intercepts) ** 2
        for tree in model.trees:
            largest = max(abs(leaf) for leaf in leaves(tree.root) if isinstance(leaf, float))
            squares[tree.output] += ((depth(tree.root) + 1) * largest) ** 2
        roots: Array = np.sqrt(squares)
        return roots


def _is_missing(scorer: Scorer, index: int, values: Sequence[Value]) -> Array:
    reading, evaluate = scorer.reading(index), evaluator(scorer, {index: values}, len(values))
    numbers = evaluate(reading if isinstance(reading, Number) else Input(index))
    absent: Array = np.isnan(numbers)
    if (ends := scorer.feature_of(index).missing_range) and not scorer.columns[index].labels:
        absent |= (ends[0] <= numbers) & (numbers <= ends[1])
    return absent
