"""Compare batches of the SQL's results with the answers, and keep count."""

from collections.abc import Mapping, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import Any

import numpy as np

from xgb2sql.frontends.source import Predictions
from xgb2sql.ir.evaluation import Array
from xgb2sql.sql.job import Job
from xgb2sql.verification.answers import Answers, Classes, Numbers, answers, refused
from xgb2sql.verification.explained import Judge
from xgb2sql.verification.replay import replay
from xgb2sql.verification.report import Difference

WORST_ROWS = 5
CHOSEN = "xgb_chosen"  # among the results: whether the row meets --explain-where

Results = Mapping[str, Sequence[Any]]


class Tally:
    def __init__(self, job: Job) -> None:
        self.scorer = job.scorer
        self.outputs = {output.name for output in job.outputs}  # a margin may be only a step's
        self.judge = job.explanation and Judge(job.scorer, job.explanation)
        self.rows = self.differing = self.ties = self.without_score = 0
        self.largest_error = 0.0
        self.leaves: set[tuple[int, int]] = set()
        self.worst: list[tuple[float, Difference]] = []

    def add(
        self,
        values: Mapping[int, Sequence[Any]],
        variants: Sequence[Results],
        predictions: Predictions,
        contributions: Array | None = None,
    ) -> None:
        """One batch: the raw columns, the outputs of each variant of the SQL, and the source's."""
        rows, unscored = len(predictions.values), refused(self.scorer, predictions)
        replayed = replay(self.scorer, values, rows)
        scores = answers(self.scorer, predictions, replayed)
        cases = [(n, a, r[n], unscored) for n, a in scores.items() for r in variants if n in r]
        if self.judge and contributions is not None:
            self.judge.require_sound(contributions, predictions.margins)
            for results in variants:
                cases += self._explanations(values, results, contributions, scores, unscored)

        wrong, tied = np.zeros(rows, bool), np.zeros(rows, bool)
        for name, answer, actual, absent in cases:
            if isinstance(answer, Numbers):
                severity = self._compare_numbers(answer, actual, absent)
            else:
                severity, ties = _compare_classes(answer, actual)
                tied |= ties & ~absent
            for row in np.flatnonzero(absent).tolist():
                severity[row] = np.inf if actual[row] is not None and name in self.outputs else 0
            wrong |= severity > 0
            ranked = np.argsort(-severity, kind="stable")[: np.count_nonzero(severity)]
            for row in ranked[:WORST_ROWS]:
                raw = {self.scorer.columns[i].name: own[row] for i, own in values.items()}
                wanted = (None, 0.0) if absent[row] else _wanted(answer, row)
                found = Difference(self.rows + int(row) + 1, name, actual[row], *wanted, raw)
                self._remember(float(severity[row]), found)

        self.leaves |= replayed.leaves
        self.rows += rows
        self.differing += int(wrong.sum())
        self.ties += int((tied & ~wrong).sum())
        self.without_score += int(unscored.sum())

    def _explanations(
        self,
        values: Mapping[int, Sequence[Any]],
        results: Results,
        contributions: Array,
        scores: Answers,
        unscored: Array,
    ) -> list[tuple[str, Numbers | Classes, Sequence[Any], Array]]:
        """They are of the class that this variant chose, which is itself checked as a score."""
        if not self.judge or CHOSEN not in results:
            return []
        classes = np.zeros(len(unscored), int)
        if isinstance(answer := scores.get("predicted_class"), Classes):
            classes = answer.positions(results["predicted_class"])
        absent = unscored | ~np.array(results[CHOSEN], bool)
        found = self.judge.answers(values, contributions, classes)
        return [(name, answer, results[name], absent) for name, answer in found.items()]

    def _compare_numbers(self, answer: Numbers, actual: Sequence[Any], unscored: Array) -> Array:
        errors = answer.errors(actual)
        self.largest_error = float(errors[~unscored].max(initial=self.largest_error))
        return np.where(errors <= answer.tolerance, 0, errors)

    def _remember(self, severity: float, found: Difference) -> None:
        if all(severity > known for known, other in self.worst if other.row == found.row):
            others = [pair for pair in self.worst if pair[1].row != found.row]
            self.worst = nlargest(WORST_ROWS, [*others, (severity, found)], key=itemgetter(0))


def _compare_classes(answer: Classes, actual: Sequence[Any]) -> tuple[Array, Array]:
    """A wrong class ranks below every wrong number, which says more about the cause."""
    found, rows = answer.positions(actual), np.arange(len(actual))
    other = found != answer.expected
    tie = other & (found >= 0) & answer.tied[rows, found] & answer.tied[rows, answer.expected]
    return np.where(other & ~tie, np.finfo(float).tiny, 0), tie


def _wanted(answer: Numbers | Classes, row: int) -> tuple[float | str | None, float]:
    if isinstance(answer, Numbers):
        return float(answer.expected[row]), float(answer.tolerance[row])
    return answer.labels[answer.expected[row]], 0.0
