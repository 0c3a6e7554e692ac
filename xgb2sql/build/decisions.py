"""From the options `points` and `bands` to the scorer's, or to the reason why they cannot be."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.ir.decisions import Band, Points
from xgb2sql.ir.model import Link
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import ModelOptions
from xgb2sql.options.model import Bands
from xgb2sql.options.values import parse_names

MAX_BANDS = 1_000
MAX_NAME = 255  # characters, past which MySQL's cast would cut a name short
LARGEST, SMALLEST = 1e15, 1e-15  # for the three numbers of the points, so that nothing overflows


def with_decisions(scorer: Scorer, options: ModelOptions) -> Scorer:
    if options.points is not None:
        _require_one_score(scorer, "points")
        scorer = replace(scorer, points=_points(scorer, options.points))
    if options.bands is not None:
        _require_one_score(scorer, "bands")
        scorer = replace(scorer, bands=_bands(options.bands))
        _check_scale(scorer)
    return scorer


def as_text(bands: Sequence[Band]) -> str:
    """The bands as the flag takes them, to the last digit."""

    def entry(name: str, bound: float | None) -> str:
        number = "" if bound is None else repr(bound).removesuffix(".0")
        text = f"{name}:{number}" if number or ":" in name else name
        return '"' + text.replace('"', '""') + '"' if {",", '"'} & set(text) else text

    return ",".join(entry(*band) for band in bands)


def _require_one_score(scorer: Scorer, keyword: str) -> None:
    if scorer.model.objective.link is Link.STEP:
        found = f"{scorer.model.objective.name} gives only a class"
    elif scorer.scores > 1:
        found = f"this model has {scorer.scores} {'classes' if scorer.multiclass else 'outputs'}"
    else:
        return
    raise Xgb2SqlError(
        f"{flag(keyword)} needs one score for each row, as from a binary classifier, and {found}. "
        "Leave it out."
    )


def _points(scorer: Scorer, given: Sequence[float]) -> Points:
    if not scorer.gives_probabilities and not scorer.margin_is_log_odds:
        raise Xgb2SqlError(
            f"{flag('points')} rescales a probability, and {scorer.model.objective.name} does not "
            f"predict one. Leave it out: {flag('bands')} works on the prediction itself."
        )
    if len(given) == 3:
        points = Points(*map(float, given))
        sizes = points.odds, abs(points.to_double)
        if abs(points.base) <= LARGEST and all(SMALLEST <= size <= LARGEST for size in sizes):
            return points
    raise Xgb2SqlError(
        f"{flag('points')} is {','.join(f'{x:g}' for x in given) or 'empty'}. Give three numbers, "
        "such as 600,50,20: the points, the odds against class 1 at which they hold (above 0), and "
        "the points that each doubling of the odds adds (not 0)."
    )


def _bands(given: Bands) -> tuple[Band, ...]:
    pairs = map(_split, parse_names(given)) if isinstance(given, str) else given.items()
    bands = tuple(_band(*pair) for pair in pairs)
    if len(bands) > MAX_BANDS:
        raise Xgb2SqlError(
            f"{flag('bands')} has {len(bands):,} bands, and the limit is {MAX_BANDS:,}. Give fewer."
        )
    if all(band.bound is None for band in bands):
        raise Xgb2SqlError(
            f"{flag('bands')} has no bound. Give each band's name and lower bound, from the "
            "highest down, as in A:720,B:660,C."
        )
    seen = set()
    for name, _ in bands:
        if name.casefold() in seen:  # some engines compare text without regard to case
            raise Xgb2SqlError(f"{flag('bands')} has {name!r} twice. Give each band its own name.")
        seen.add(name.casefold())
    for higher, lower in pairwise(bands):
        if higher.bound is None:
            raise Xgb2SqlError(
                f"{flag('bands')}: {higher.name!r} has no lower bound, which only the last band "
                "may lack. List the bands from the highest down, as in A:720,B:660,C."
            )
        if lower.bound is not None and lower.bound >= higher.bound:
            raise Xgb2SqlError(
                f"{flag('bands')}: no row could be in {lower.name!r}, from {lower.bound:g}, since "
                f"{higher.name!r}, from {higher.bound:g}, comes before it. List the bands from the "
                "highest bound down."
            )
    return bands


def _split(entry: str) -> tuple[str, str | None]:
    """A name may hold colons, so the bound follows the last one."""
    name, colon, bound = entry.rpartition(":")
    return (name, bound.strip() or None) if colon else (entry, None)


def _band(key: Any, bound: Any) -> Band:
    name = str(key).strip()
    if key is None or not name or not name.isprintable():
        raise Xgb2SqlError(
            f"{flag('bands')} has a band named {key!r}. Give each a name, of printable characters."
        )
    if len(name) > MAX_NAME:
        raise Xgb2SqlError(
            f"{flag('bands')} has a name of {len(name):,} characters, and the limit is {MAX_NAME}. "
            "Shorten it."
        )
    try:
        number = None if bound is None else float(bound)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if number is None or number == -math.inf:
        return Band(name, None)
    if not math.isfinite(number) or isinstance(bound, bool):
        raise Xgb2SqlError(
            f"{flag('bands')}: the lower bound of {name!r} is {bound!r}. Give a finite number."
        )
    return Band(name, number)


def _check_scale(scorer: Scorer) -> None:
    """Bounds in points are easily given for a probability, and the other way round."""
    bounds = [band.bound for band in scorer.bands if band.bound is not None]
    outside = [bound for bound in bounds if not 0 <= bound <= 1]
    if scorer.points:
        if not outside and abs(scorer.points.base) > 5 * abs(scorer.points.to_double):
            note(
                f"With {flag('points')}, the bounds of {flag('bands')} are points, and these look "
                "like probabilities."
            )
    elif scorer.gives_probabilities and outside:
        raise Xgb2SqlError(
            f"{flag('bands')} has the bound {outside[0]:g}, and the score is a probability. Give "
            f"bounds from 0 to 1, or add {flag('points')}, such as 600,50,20."
        )
