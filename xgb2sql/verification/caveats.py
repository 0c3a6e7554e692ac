"""What matching numbers do not show: problems in the rows, and what a check did not cover."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from xgb2sql.build.risks import input_risks, plain_remarks, renaming_risk
from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import flag
from xgb2sql.common.text import listed
from xgb2sql.ir.columns import SPELLED_MISSING, Column
from xgb2sql.ir.features import UNSEEN, encoded
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.query.source import inexact_divisions, on_integers, option_for
from xgb2sql.verification.signs import Signs

MAX_UNSEEN_VALUES = 1_000  # distinct ones to remember for each column
INFINITIES = frozenset([math.inf, -math.inf])


class RowChecks:
    """Signs that the user's rows are not in the form that training saw.

    The model scores such rows just as the SQL does, so their agreeing proves nothing.
    """

    def __init__(self, job: Job) -> None:
        self._scorer = job.scorer
        self._columns = {
            index: column
            for index, column in job.scorer.used.items()
            if column.labels or column.kind == "boolean"
        }
        self._present: Counter[int] = Counter()
        self._nulls: Counter[int] = Counter()
        self._unseen: Counter[int] = Counter()
        self._unseen_values = {index: Counter[Any]() for index in self._columns}
        self._types = {index: set[type]() for index in self._columns}
        self._known_values = {index: set[Any]() for index in self._columns}
        self._signs = Signs(job.scorer)
        self._has_infinity = False
        self.rows_with_unseen_labels = 0

    def add(self, values: Mapping[int, Sequence[Any]]) -> None:
        self._signs.add(values)
        if self._scorer.may_reject and not self._has_infinity:
            self._has_infinity = any(not INFINITIES.isdisjoint(own) for own in values.values())
        rows = set[int]()
        for index, column in self._columns.items():
            own, unseen_values = values[index], self._unseen_values[index]
            codes = encoded(column, own, self._scorer.missing_in(index))
            present = codes == codes
            if column.labels:
                odd = (codes == UNSEEN).nonzero()[0].tolist()
            else:
                allowed = (codes == 0) | (codes == 1) | (codes == self._scorer.missing_in(index))
                odd = (present & ~allowed).nonzero()[0].tolist()
            if len(unseen_values) < MAX_UNSEEN_VALUES:
                unseen_values.update(own[row] for row in odd)
            if column.labels:
                self._known_values[index].update(set(column.labels).intersection(own))
                dropped = unseen_values.keys() - set(
                    column.unseen([x for x, _ in unseen_values.most_common()])
                )
                odd = [row for row in odd if own[row] not in dropped] if dropped else odd
                rows.update(odd)
            self._unseen[index] += len(odd)
            self._present[index] += int(present.sum())
            self._nulls[index] += int((~present).sum())
            self._types[index].update(map(type, own))
        self.rows_with_unseen_labels += len(rows)

    @property
    def unseen_labels(self) -> dict[str, int]:
        counts = ((self._columns[index], count) for index, count in self._unseen.items())
        return {column.name: count for column, count in counts if count and column.labels}

    def problems(self, confirmed: Container[int], spelling_may_differ: bool) -> Iterator[str]:
        for index, column in self._columns.items():
            spelled = self._types[index] & {bool, float} if column.is_text else set()
            if spelled and spelling_may_differ:
                yield (
                    f"{column.name!r} has text labels, such as {listed(column.labels or (), 3)}, "
                    f"and its column holds {'booleans' if bool in spelled else 'floats'}, which "
                    "SQL does not spell as Python's str does. Make those texts with "
                    f"{flag('columns')}."
                )
            elif index not in confirmed and (problem := self._problem(index, column)):
                yield f"{problem} {_if_right()}"
        if problem := self._signs.problem(confirmed):
            yield f"{problem} {_if_right()}"

    def notes(self, confirmed: Container[int]) -> Iterator[str]:
        """The signs that honest rows can show too, and that therefore fail no check."""
        yield from self._signs.notes(confirmed)
        if self._has_infinity:
            yield from (x for x in self._scorer.remarks if x not in plain_remarks(self._scorer))

    def _problem(self, index: int, column: Column) -> str | None:
        count, name = self._unseen[index], column.name
        examples = listed(value for value, _ in self._unseen_values[index].most_common(3))
        if count and not column.labels:
            return (
                f"{name!r} was a boolean in training, and {count:,} rows hold other numbers, such "
                f"as {examples}. Say with {flag('columns')} which of them are true."
            )
        known, unseen = self._known_values[index], self._unseen_values[index]
        if risk := renaming_risk(column, {*known, *unseen}):
            return risk
        if column.may_lack_first and self._nulls[index] and (texts := SPELLED_MISSING & known):
            return (
                f"{name!r} holds both NULL and the text {min(texts)!r}, and both set the same "
                f"dummy. If training kept them apart, turn NULL into '' with {flag('columns')} "
                "and COALESCE."
            )
        if column.may_lack_first and (texts := SPELLED_MISSING.intersection(unseen)):
            return (
                f"{name!r} holds the text {min(texts)!r}, which sets none of its dummies. If it "
                f"stands for a missing value, turn it into NULL with {flag('columns')} and NULLIF."
            )
        if 2 * count > self._present[index]:
            return (
                f"{count:,} of the {self._present[index]:,} values of {name!r} are labels that "
                f"training never saw, such as {examples}. It knows {listed(column.labels or ())}. "
                f"Mend their case or spelling with {flag('columns')}."
            )
        absent = SPELLED_MISSING.intersection(column.labels or ())
        if absent and self._nulls[index] and not column.may_lack_first:
            return (
                f"{name!r} holds NULL, and training saw the label {min(absent)!r}, which "
                f"astype(str) makes of a missing value. Supply it with {flag('columns')} and "
                "COALESCE."
            )
        return None


def _if_right() -> str:
    return f"If that is right, confirm the scores with {flag('expected')}."


def earlier_preparation() -> str:
    """What a check of a bare model on the user's rows cannot cover."""
    return (
        "any preparation before the model, such as scaling or filling gaps, since both sides took "
        "these rows as they are. If there was any, pass it as prepare= or compile the whole "
        f"pipeline, in Python. To check against your own predictions, pass {flag('expected')}."
    )


def not_covered(job: Job, own_rows: bool) -> list[str]:
    """For a check without the user's own predictions."""
    scorer = job.scorer
    if not (given := [option_for(job, i) for i in scorer.used if i in scorer.expressions]):
        return []
    if own_rows:
        return [
            f"whether {', '.join(given)} computes what training saw, since both sides took its "
            f"result. Pass {flag('expected')} to check that."
        ]
    return [
        (
            f"generated rows bypass {', '.join(given)}. Pass {flag('data')} and {flag('expected')} "
            "to check that."
        )
    ]


def explanations(
    compiled: Compiled, delivered: Sequence[Scoring], differs: bool, has_expected: bool
) -> Iterator[str]:
    job = delivered[0].job
    if delivered[0].part.compact:
        yield "This is the compact form, as the size limit demands."
    if len(delivered) > 1:
        yield f"The model was scored in {len(delivered)} parts, as the size limit demands."
    yield from plain_remarks(job.scorer)
    yield from input_risks(job.scorer, compiled.origin)
    if not differs:
        return
    for index in job.scorer.used:
        if index in job.scorer.expressions and inexact_divisions(job, index):
            yield (
                f"{option_for(job, index)} divides. Of two integers, {on_integers(job.dialect)}, "
                "and Python does not."
            )
    if has_expected:
        yield (
            f"{flag('expected')} must hold your own predictions, unrounded and not rebalanced. If "
            f"it does, check {flag('missing')} (0 after training on a sparse matrix) and "
            f"{flag('iterations')}, and for a dump {flag('objective')} and {flag('base_score')}."
        )
    else:
        yield from compiled.origin.trained.on_differences()
