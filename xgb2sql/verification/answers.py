"""What each output column should hold, given the model's predictions, and how far it may be off."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xgb2sql.frontends.source import Predictions
from xgb2sql.ir import float32
from xgb2sql.ir.decisions import LEAST_PROBABILITY, MAX_LOG_ODDS, Band, Points
from xgb2sql.ir.evaluation import LINKS, Array, bounds
from xgb2sql.ir.formulas import Formulas
from xgb2sql.ir.model import Label, Link, Model
from xgb2sql.ir.outputs import Role, named, outputs_of
from xgb2sql.ir.scorer import Scorer
from xgb2sql.verification.replay import Replay

LINK_STEPS = 4  # a link is an exponential and a few more operations, each of which rounds
UNDERFLOW = 2.0**-126  # below this a float32 loses digits


@dataclass(frozen=True)
class Numbers:
    expected: Array
    tolerance: Array

    def errors(self, actual: Any) -> Array:
        """NULL and NaN are infinitely wrong. Past float32's range, all numbers are alike."""
        limit = float32.LARGEST
        found = np.clip(np.array(actual, np.float64), -limit, limit)
        distance: Array = np.abs(found - np.clip(self.expected, -limit, limit))
        return np.nan_to_num(distance, nan=np.inf)


@dataclass(frozen=True)
class Classes:
    labels: tuple[Label | None, ...]
    expected: Array  # positions among the labels
    tied: Array  # rows by labels: those that win within the tolerance

    def positions(self, actual: Any) -> Array:
        by_label = {label: position for position, label in enumerate(self.labels)}
        return np.array([by_label.get(label, -1) for label in actual])


Answers = dict[str, Numbers | Classes]


def refused(scorer: Scorer, predictions: Predictions) -> Array:
    """The rows for which the source has no answer, and the SQL must have none."""
    absent = np.isnan(predictions.values).all(axis=1)
    found: Array = absent & (scorer.may_reject or predictions.margins is not None)
    return found


def answers(scorer: Scorer, predictions: Predictions, replayed: Replay) -> Answers:
    """A user's own predictions come without margins, so then ours only serve to judge ties."""
    link, slack, outputs = scorer.model.objective.link, replayed.tolerance, outputs_of(scorer, True)
    margins = replayed.margins if predictions.margins is None else predictions.margins
    shifted = margins + (scorer.shifts or 0.0)
    only_classes = predictions.values.shape[1] < scorer.scores
    roundoff = scorer.model.library.roundoff
    found: Answers = {}

    with np.errstate(all="ignore"):
        values = predictions.values
        if scorer.postprocessing:
            values, tolerance = finished(scorer.postprocessing, scorer.model, margins, slack)
            values = values if only_classes else predictions.values
        else:
            if link is Link.LOGISTIC and np.array_equal(values, margins, equal_nan=True):
                values = LINKS[link](values)  # the source gives log-odds, as binary:logitraw does
            values, rounding = _softmax(margins) if only_classes else values, np.array(1.0)
            if scorer.shifts:
                values, rounding = _rebalanced(values, link, np.array(scorer.shifts))
            tolerance = _tolerance(scorer.model, values, shifted, slack, rounding)
    if predictions.margins is not None or not only_classes:
        found |= _numbers(named(outputs, Role.SCORE), values, tolerance)

    # A source's own classes hold unless an option has moved the cut.
    own = predictions.values if only_classes else predictions.classes
    if scorer.shifts or scorer.states_threshold:
        own = None
    for i, column in enumerate(named(outputs, Role.CLASS)):
        if scorer.multiclass:
            level, margin = (values, tolerance) if scorer.postprocessing else (shifted, slack)
            winner = values.argmax(axis=1)
            tied = level + margin + LINK_STEPS * roundoff >= (level - margin).max(
                axis=1, keepdims=True
            )
        else:
            threshold, inclusive, positive = scorer.cut
            above = (values[:, i] if positive else 1 - values[:, i]) - threshold
            winner = np.where((above >= 0) if inclusive else (above > 0), positive, 1 - positive)
            close = np.abs(above) <= tolerance[:, i] + (0 if positive else roundoff)
            close = np.abs(shifted[:, i]) <= slack[:, i] if link is Link.STEP else close
            tied = np.column_stack([close, close])
        winner = winner if own is None else np.nan_to_num(own[:, i]).astype(int)
        found[column] = Classes(scorer.class_values, winner, tied)

    if predictions.margins is not None:
        found |= _numbers(named(outputs, Role.MARGIN), shifted, slack)
    return found | _decisions(scorer, found)


def finished(
    postprocessing: Formulas, model: Model, margins: Array, slack: Array
) -> tuple[Array, Array]:
    """Roughly the final scores, and how far the margins' tolerance can move them."""
    linked = LINKS.get(model.objective.link, np.asarray)(margins)
    reach = _tolerance(model, linked, margins, slack, 1.0)
    low, high = bounds(postprocessing, linked - reach, linked + reach, model.library.roundoff)
    return (low + high) / 2, np.nan_to_num((high - low) / 2) + UNDERFLOW


def _numbers(columns: list[str], values: Array, tolerance: Array) -> Answers:
    return {name: Numbers(values[:, i], tolerance[:, i]) for i, name in enumerate(columns)}


def _decisions(scorer: Scorer, found: Answers) -> Answers:
    """Points and bands follow from a score, and from the two ends of its tolerance."""
    if not scorer.points and not scorer.bands:
        return {}
    # A margin keeps the digits that a float32 probability near 1 has lost.
    by_margin = bool(scorer.points) and scorer.margin_is_log_odds and "margin" in found
    score = found["margin" if by_margin else outputs_of(scorer, False)[0].name]
    assert isinstance(score, Numbers)
    decided: Answers = {}
    with np.errstate(all="ignore"):
        spread = score.expected + np.outer([0, -1, 1], np.nan_to_num(score.tolerance))
        if scorer.points:
            is_log_odds = by_margin or not scorer.gives_probabilities
            spread = _points(scorer.points, spread if is_log_odds else _log_odds(spread))
            decided["points"] = Numbers(spread[0], np.abs(spread - spread[0]).max(axis=0))
    if scorer.bands:
        decided["band"] = _bands(scorer.bands, spread)
    return decided


def _log_odds(probabilities: Array) -> Array:
    sides = np.maximum([probabilities, 1 - probabilities], LEAST_PROBABILITY)
    log_odds: Array = np.log(sides[0] / sides[1])
    return log_odds


def _points(points: Points, log_odds: Array) -> Array:
    """From the definition, and not from the two constants that the SQL has."""
    against = -np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)
    found = points.base + points.to_double * (against / np.log(2) - np.log2(points.odds))
    # The SQL adds in another order, which moves the last few digits of a double.
    rounding = 1e-14 * (abs(points.base) + abs(points.at_even_odds) + np.abs(found[0]))
    return np.array([found[0], found.min(axis=0) - rounding, found.max(axis=0) + rounding])


def _bands(bands: Sequence[Band], spread: Array) -> Classes:
    """A row ties between all the bands that its tolerance reaches into."""
    rising = [band.bound for band in reversed(bands) if band.bound is not None]
    labels = (*(band.name for band in bands), None)[: len(rising) + 1]
    places = len(rising) - np.searchsorted(rising, spread, side="right")
    every = np.arange(len(labels))[:, np.newaxis]
    tied = (places.min(axis=0) <= every) & (every <= places.max(axis=0))
    return Classes(labels, places[0], tied.T)


def _softmax(margins: Array) -> Array:
    odds: Array = np.exp(margins - margins.max(axis=1, keepdims=True))
    total: Array = odds.sum(axis=1, keepdims=True)
    return odds / total


def _rebalanced(values: Array, link: Link, shifts: Array) -> tuple[Array, Array]:
    """The a / (a + b) form, and how much it magnifies the rounding of the model's probability."""
    if link is Link.IDENTITY:
        return values + shifts, np.array(1.0)
    a = values * np.exp(shifts)
    if link is Link.SOFTMAX:
        return a / a.sum(axis=1, keepdims=True), np.array(2.0)
    b = 1 - values
    return a / (a + b), np.maximum(1, 1 / (a + b))


def _tolerance(
    model: Model, values: Array, margins: Array, slack: Array, rounding: Array | float
) -> Array:
    """The margins' tolerance, taken through the link."""
    link, roundoff = model.objective.link, model.library.roundoff
    size, link_error = np.minimum(np.abs(values), float32.LARGEST), LINK_STEPS * roundoff
    tolerance: Array
    if link is Link.LOGISTIC:
        tolerance = size * (np.expm1(slack) * (1 - size + link_error) + link_error * rounding)
    elif link is Link.EXP:
        tolerance = size * (np.expm1(slack) + link_error)
    elif link is Link.EXP_MINUS_ONE:
        slope = np.minimum(np.exp(margins), float32.LARGEST)
        tolerance = slope * np.expm1(slack) + size * link_error + np.finfo(float).eps
    elif link is Link.SOFTMAX:
        spread = np.ptp(margins, axis=1, keepdims=True)  # subtracting the largest rounds too
        drift = np.expm1(2 * slack.max(axis=1, keepdims=True) + roundoff * spread)
        tolerance = size * (drift + link_error * rounding)
    elif link is Link.SOFTPLUS:  # both sides take the logarithm of a sum with 1
        tolerance = slack + (1 + size) * link_error
    elif link is Link.SIGNED_SQUARE:
        tolerance = slack * (2 * np.abs(margins) + slack) + size * link_error
    elif link is Link.SORTED:
        return np.broadcast_to(slack.max(axis=1, keepdims=True), slack.shape)
    elif link is Link.EXPECTILES:
        tolerance = np.cumsum(slack + link_error * (size + np.abs(margins)), axis=1)
    else:
        return slack
    return np.asarray(np.nan_to_num(tolerance + UNDERFLOW * rounding))
