"""From margins to the output columns, with only functions that every engine spells alike.

Margins are never NULL here, so it does not matter that engines disagree on GREATEST(1, NULL).
"""

from collections.abc import Callable
from dataclasses import dataclass

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.ir.decisions import LEAST_PROBABILITY, MAX_LOG_ODDS, Points
from xgb2sql.ir.formulas import Formulas
from xgb2sql.ir.model import Link
from xgb2sql.ir.scorer import Cut
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.formulas import EXP_LIMIT, FormulaWriter, clamped
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.stage import Stages
from xgb2sql.sql.syntax.sums import inline_total

EXPECTILE_GAP = 1e-6
MAX_ORDERED_OUTPUTS = 200  # their SQL grows with the square of their number


@dataclass
class LinkWriter:
    """Adds the stages that the outputs need before the last one."""

    job: Job
    margins: list[str]
    stages: Stages

    @property
    def dialect(self) -> Dialect:
        return self.job.dialect

    def outputs(self) -> list[str]:
        """SQL for each of the job's output columns."""
        scorer = self.job.scorer
        link = scorer.model.objective.link
        if link in (Link.SORTED, Link.EXPECTILES) and len(self.margins) > MAX_ORDERED_OUTPUTS:
            raise Xgb2SqlError(
                f"The model has {len(self.margins)} quantiles or expectiles, and the limit is "
                f"{MAX_ORDERED_OUTPUTS}. Train fewer in one model."
            )
        links: dict[Link, Callable[[], list[str]]] = {
            Link.IDENTITY: self._identity,
            Link.EXP: self._exp,
            Link.EXP_MINUS_ONE: lambda: [f"{e} - {self.dialect.number(1.0)}" for e in self._exp()],
            Link.STEP: lambda: [self._class_above(margin, Cut(0.0)) for margin in self.margins],
            Link.LOGISTIC: self._logistic,
            Link.SOFTMAX: self._softmax,
            Link.SORTED: self._sorted,
            Link.EXPECTILES: self._expectiles,
            Link.SOFTPLUS: lambda: list(map(self._softplus, self.margins)),
            Link.SIGNED_SQUARE: lambda: [f"{m} * ABS({m})" for m in self.margins],
        }
        linked = links[link]()
        if scorer.postprocessing:
            linked = self._finished(linked, scorer.postprocessing)
        score = linked[0]
        if scorer.points:
            score = self._named("scorecard", "points", self._points(scorer.points, score))
            linked = [*linked, score]
        elif scorer.bands and score not in self.stages.done[-1].columns:
            score = self._named("predictions", "prediction", score)
            linked = [score]
        bands = [self._band(score)] if scorer.bands else []
        return [*linked, *bands, *self._shown_margins]

    def _named(self, stage: str, stem: str, formula: str) -> str:
        """Add a stage with one more column, and return that column's name."""
        return self.stages.compute(stage, stem, [formula], self.stages.done[-1].columns)[0]

    def _points(self, points: Points, probability: str) -> str:
        number, greatest = self.dialect.number, self.dialect.greatest
        if self.job.scorer.margin_is_log_odds:  # it keeps digits that a probability near 1 loses
            floored = greatest(self.margins[0], number(-MAX_LOG_ODDS))
            log_odds = self.dialect.least(floored, number(MAX_LOG_ODDS))
        else:
            least, rest = number(LEAST_PROBABILITY), f"{number(1.0)} - {probability}"
            log_odds = f"LN({greatest(probability, least)} / {greatest(rest, least)})"
        sign = "-" if points.factor > 0 else "+"
        return f"{number(points.at_even_odds)} {sign} {number(abs(points.factor))} * {log_odds}"

    def _band(self, score: str) -> str:
        branches = []
        for name, bound in self.job.scorer.bands:
            test = "IS NOT NULL" if bound is None else f">= {self.dialect.number(bound)}"
            branches.append(f"WHEN {score} {test} THEN {self.dialect.label(name)}")
        # Without a cast, a table's column may be too narrow for the names of a later run.
        return self.dialect.cast(f"CASE {' '.join(branches)} END", self.dialect.version_type)

    def _finished(self, linked: list[str], postprocessing: Formulas) -> list[str]:
        if linked != self.margins:
            linked = self.stages.compute("linked", "linked", linked, self._shown_margins, True)
        writer = FormulaWriter(dict(enumerate(linked)), self.stages)
        writer.share(postprocessing, postprocessing.results, [*linked, *self._shown_margins])
        return self._with_classes(list(map(writer.sql, postprocessing.results)), fenced=True)

    def _with_classes(self, formulas: list[str], fenced: bool = False) -> list[str]:
        scorer, passed = self.job.scorer, self._shown_margins
        if not scorer.classes:
            return formulas
        if scorer.points and scorer.margin_is_log_odds:
            passed = self.margins
        scores = self.stages.compute("probabilities", "probability", formulas, passed, fenced)
        if scorer.multiclass:
            return [*scores, self._class_of(self.dialect.greatest(*scores), scores)]
        return [*scores, *(self._class_above(score, scorer.cut) for score in scores)]

    def _identity(self) -> list[str]:
        """The margins of a forest of classifiers are probabilities already."""
        return self.margins if self.job.scorer.postprocessing else self._with_classes(self.margins)

    def _exp(self) -> list[str]:
        return [f"EXP({clamped(margin, self.dialect)})" for margin in self.margins]

    def _logistic(self) -> list[str]:
        one = self.dialect.number(1.0)
        formulas = [f"{one} / ({one} + EXP(-{clamped(m, self.dialect)}))" for m in self.margins]
        return self._with_classes(formulas)

    def _softmax(self) -> list[str]:
        largest = self.dialect.greatest(*self.margins)
        (top,) = self.stages.compute("peaks", "top_margin", [largest], self.margins)
        floor = self.dialect.number(-EXP_LIMIT)
        formulas = [f"EXP({self.dialect.greatest(f'{m} - {top}', floor)})" for m in self.margins]
        odds = self.stages.compute("odds", "odds", formulas, [top, *self.margins], fenced=True)
        (total,) = self.stages.compute(
            "totals", "total_odds", [inline_total(odds)], [top, *self.margins, *odds]
        )
        return [*(f"{name} / {total}" for name in odds), self._class_of(top, self.margins)]

    def _sorted(self) -> list[str]:
        """A margin's rank is the number of margins that come before it."""
        ranks = [
            inline_total(
                [
                    f"CASE WHEN {other} {'<=' if j < i else '<'} {margin} THEN 1 ELSE 0 END"
                    for j, other in enumerate(self.margins)
                    if j != i
                ]
            )
            for i, margin in enumerate(self.margins)
        ]
        named = self.stages.compute("ranks", "rank", ranks, self.margins, fenced=True)
        choice = " ".join(f"WHEN {r} THEN {m}" for r, m in zip(named, self.margins, strict=True))
        return [f"CASE {place} {choice} END" for place in range(len(named))]

    def _expectiles(self) -> list[str]:
        """Each later margin is, through softplus, the gap to the expectile before it."""
        first, *later = self.margins
        if not later:
            return [first]
        formulas = [f"{self.dialect.number(EXPECTILE_GAP)} + {self._softplus(m)}" for m in later]
        gaps = self.stages.compute("gaps", "gap", formulas, self.margins, fenced=True)
        return [inline_total([first, *gaps[:count]]) for count in range(len(self.margins))]

    def _softplus(self, margin: str) -> str:
        zero, one, limit = map(self.dialect.number, (0.0, 1.0, EXP_LIMIT))
        size = self.dialect.least(f"ABS({margin})", limit)
        return f"{self.dialect.greatest(margin, zero)} + LN({one} + EXP(-{size}))"

    @property
    def _shown_margins(self) -> list[str]:
        return self.margins if self.job.options.margin else []

    def _class_above(self, score: str, cut: Cut) -> str:
        labels = list(map(self.dialect.label, self.job.scorer.class_values))
        if not cut.positive:
            score = f"{self.dialect.number(1.0)} - {score}"
        test = f"{score} {'>=' if cut.inclusive else '>'} {self.dialect.number(cut.threshold)}"
        return f"CASE WHEN {test} THEN {labels[cut.positive]} ELSE {labels[1 - cut.positive]} END"

    def _class_of(self, top: str, values: list[str]) -> str:
        """On a tie the first class wins, as in every library."""
        winners = zip(values, map(self.dialect.label, self.job.scorer.classes), strict=True)
        return (
            f"CASE {top} {' '.join(f'WHEN {value} THEN {label}' for value, label in winners)} END"
        )
