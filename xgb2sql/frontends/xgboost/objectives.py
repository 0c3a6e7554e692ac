"""Each objective's link, and how its stored base_score becomes an intercept."""

import math
from collections.abc import Sequence
from itertools import pairwise

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.text import suggest
from xgb2sql.frontends.xgboost.releases import Change, Release
from xgb2sql.ir import float32
from xgb2sql.ir.model import Link, Objective

OLD_HINGE_IS_MISREAD = Change((1, 0), "the base_score of binary:hinge")
LOGITRAW_TAKES_A_MARGIN = Change((1, 3, 1), "the base_score of binary:logitraw")
BASE_SCORE_IS_CLAMPED = Change((3, 2), "a base_score this close to 0 or 1")
QUANTILES_ARE_SORTED = Change((3, 4), "the order of several quantiles")
ZERO_MEAN_IS_CLAMPED = Change((3, 5), "a base_score this close to 0")
EPSILON = float32.rounded(1e-6)

OBJECTIVES = {
    objective.name: objective
    for objective in (
        Objective("binary:logistic", Link.LOGISTIC, classifies=True, log_odds=True, binary=True),
        Objective("binary:logitraw", Link.IDENTITY, log_odds=True),
        Objective("binary:hinge", Link.STEP, classifies=True),
        Objective("multi:softprob", Link.SOFTMAX, classifies=True, log_odds=True),
        Objective("multi:softmax", Link.SOFTMAX, classifies=True, log_odds=True),
        Objective("reg:logistic", Link.LOGISTIC, log_odds=True),
        Objective("reg:squarederror", Link.IDENTITY),
        Objective("reg:linear", Link.IDENTITY),
        Objective("reg:squaredlogerror", Link.IDENTITY),
        Objective("reg:squaredlog1perror", Link.EXP_MINUS_ONE),
        Objective("reg:normal", Link.IDENTITY),
        Objective("reg:pseudohubererror", Link.IDENTITY),
        Objective("reg:absoluteerror", Link.IDENTITY),
        Objective("reg:quantileerror", Link.IDENTITY),
        Objective("reg:expectileerror", Link.EXPECTILES),
        Objective("reg:gamma", Link.EXP),
        Objective("reg:tweedie", Link.EXP),
        Objective("count:poisson", Link.EXP),
        Objective("survival:cox", Link.EXP),
        Objective("survival:aft", Link.EXP),
        Objective("rank:pairwise", Link.IDENTITY),
        Objective("rank:ndcg", Link.IDENTITY),
        Objective("rank:map", Link.IDENTITY),
    )
}


def resolve(
    name: str, base_score: Sequence[float], outputs: int, release: Release
) -> tuple[Objective, tuple[float, ...], list[Change]]:
    """The objective and intercepts as this release has them, and what other releases changed."""
    if name not in OBJECTIVES:
        raise Xgb2SqlError(
            f"The objective {name!r} is unknown, so its link cannot be written in SQL. "
            f"{suggest(name, OBJECTIVES)} If xgboost added it lately, upgrade xgb2sql."
        )
    if len(base_score) not in (1, outputs):
        raise Xgb2SqlError(
            f"The base score has {len(base_score)} values. Give one, or one for each of the "
            f"model's outputs ({outputs})."
        )
    objective, changes = OBJECTIVES[name], []
    scores = float32.all_rounded(base_score) * (outputs // len(base_score))
    stored_through = objective.link

    if release < (1, 0):  # it stores the margin itself
        if not math.isfinite(scores[0]):
            raise ValueError(f"its intercept is {scores[0]}")
        return objective, tuple(scores), [OLD_HINGE_IS_MISREAD] if name == "binary:hinge" else []
    if name == "reg:quantileerror" and outputs > 1:
        changes.append(QUANTILES_ARE_SORTED)
        if release >= QUANTILES_ARE_SORTED.release:
            objective = Objective(name, Link.SORTED)
    if name == "binary:logitraw":
        changes.append(LOGITRAW_TAKES_A_MARGIN)
        if release < LOGITRAW_TAKES_A_MARGIN.release:
            stored_through = Link.LOGISTIC
    if stored_through is Link.LOGISTIC and all(0 <= score <= 1 for score in scores):
        clamped = float32.all_rounded(min(max(score, EPSILON), 1 - EPSILON) for score in scores)
        if clamped != scores:
            changes.append(BASE_SCORE_IS_CLAMPED)
        if release >= BASE_SCORE_IS_CLAMPED.release:
            scores = clamped
    if name in ("count:poisson", "reg:tweedie") and min(scores) < EPSILON:
        changes.append(ZERO_MEAN_IS_CLAMPED)
        if release >= ZERO_MEAN_IS_CLAMPED.release:
            scores = [max(score, EPSILON) for score in scores]

    try:
        intercepts = float32.all_rounded(_margins(scores, stored_through))
    except (ValueError, ArithmeticError):
        intercepts = [math.nan]
    if not all(map(math.isfinite, intercepts)):
        raise Xgb2SqlError(
            f"A base score of {', '.join(f'{score:g}' for score in base_score)} gives {name} no "
            "finite intercept. It is a prediction, such as a probability or a mean, not a margin."
        )
    return objective, tuple(intercepts), changes


def _margins(scores: list[float], link: Link) -> list[float]:
    if link is Link.LOGISTIC:
        # Step by step in float32, as xgboost does it: near 1, that moves the result by 0.05.
        return [-math.log(float32.rounded(float32.rounded(1 / score) - 1)) for score in scores]
    if link is Link.EXP:
        return [math.log(score) for score in scores]
    if link is Link.EXP_MINUS_ONE:
        return [math.log1p(score) for score in scores]
    if link is Link.EXPECTILES:
        gaps = [max(float32.rounded(b - a) - EPSILON, EPSILON) for a, b in pairwise(scores)]
        return [scores[0], *(gap + math.log(-math.expm1(-gap)) for gap in gaps)]
    return scores
