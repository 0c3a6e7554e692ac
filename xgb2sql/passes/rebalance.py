"""Correct for sampling and class weights. Each multiplies the odds, so it moves the intercept."""

import math

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import counted
from xgb2sql.ir.model import Link, Model

SUM_TOLERANCE = 0.002  # lets 0.333,0.333,0.333 pass; scaling all rates alike changes nothing


def margin_shifts(
    model: Model,
    train: tuple[float, ...] | None,
    true: tuple[float, ...] | None,
    fraction: float | None,
    class_weight: float | None,
) -> tuple[float, ...]:
    """What to add to each margin, for rates or a fraction of negatives, and for a class weight."""
    if not model.objective.log_odds:
        raise Xgb2SqlError(
            f"Rebalancing corrects log-odds, and the margin of {model.objective.name} is not one. "
            "Leave the correction out, or train with a logistic or softmax objective."
        )
    if (train is None) != (true is None):
        raise Xgb2SqlError(
            f"{flag('train_rate')} and {flag('true_rate')} go together. Give the share of "
            "positives in the training rows, and their share in the population."
        )

    shifts = [0.0] * model.outputs
    if train is not None and true is not None:
        if fraction is not None:
            raise Xgb2SqlError(
                f"{flag('negative_fraction')} and {flag('train_rate')} with {flag('true_rate')} "
                "describe the same sampling, so together they would correct twice. Give one or "
                "the other."
            )
        trained, actual = (
            _log_odds(model, flag("train_rate"), train),
            _log_odds(model, flag("true_rate"), true),
        )
        shifts = [after - before for before, after in zip(trained, actual, strict=True)]
    if fraction is not None:
        shifts = [_log_fraction(model, fraction)]
    if class_weight is not None:
        if not 0 < class_weight < math.inf or class_weight == 1:
            raise Xgb2SqlError(
                f"{flag('undo_class_weight', True)} found no scale_pos_weight in the model. Dumps "
                "lose it, and row weights are never saved: for those, give the weighted share of "
                f"positives as {flag('train_rate')}, with {flag('true_rate')}."
            )
        if train is not None:
            note(
                f"With {flag('undo_class_weight', True)}, {flag('train_rate')} must be the share "
                "of rows, unweighted."
            )
        shifts = [shift - math.log(class_weight) for shift in shifts]
    return tuple(shifts)


def _log_odds(model: Model, option: str, rates: tuple[float, ...]) -> list[float]:
    multiclass = model.objective.link is Link.SOFTMAX
    if len(rates) != model.outputs:
        wanted = "one for each class, in order" if model.outputs > 1 else "the share of positives"
        raise Xgb2SqlError(
            f"{option} has {counted(len(rates), 'rate')}, and the model needs {model.outputs}: "
            f"{wanted}."
        )
    for rate in rates:
        if not 0 < rate < 1:
            raise Xgb2SqlError(
                f"{option} is {rate:g}. Give a share above 0 and below 1, such as 0.055 for 5.5%."
            )
    if multiclass and abs(sum(rates) - 1) > SUM_TOLERANCE:
        raise Xgb2SqlError(f"{option} sums to {sum(rates):g}. Give class shares that sum to 1.")
    return [math.log(rate if multiclass else rate / (1 - rate)) for rate in rates]


def _log_fraction(model: Model, fraction: float) -> float:
    if model.outputs > 1:
        raise Xgb2SqlError(
            f"{flag('negative_fraction')} is for binary models. Give {flag('train_rate')} and "
            f"{flag('true_rate')}, each with one rate per class."
        )
    if not 0 < fraction <= 1:
        raise Xgb2SqlError(
            f"{flag('negative_fraction')} is {fraction:g}. Give the share of negatives that was "
            "kept, above 0 and at most 1."
        )
    return math.log(fraction)
