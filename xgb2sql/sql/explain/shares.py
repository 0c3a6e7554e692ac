"""From rows and terms to each feature's contribution to each row.

On a twig's path, let each feature's `met` be 0 if the row fails its tests, and otherwise 1 over
the share of training rows that pass them. Then a leaf gives that feature

    leaf * share of all rows that reach it * (met - 1) * integral of the product, over the other
    features, of (1 - t + t * met), for t from 0 to 1

The product is a polynomial in t, so a weighted sum at a few points is the integral exactly. With
t taken out of each factor and put in the weight, a factor is met + (1 - t) / t, and never 0.
"""

import math
from collections.abc import Iterable, Sequence

from xgb2sql.sql.explain.terms import Terms
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.stage import Stages
from xgb2sql.sql.syntax.sums import inline_total


def add_sums(stages: Stages, terms: Terms, pairs: str, key: Sequence[str]) -> None:
    """End in a stage with the key, `feature` and `contribution`. `pairs` joins rows and terms."""
    if terms.bins is None:
        value = _element("feature", "DOUBLE", stages.dialect)
        summed = {"feature": "feature", "contribution": f"SUM({value} * weight)"}
        stages.add("sums", summed, kept=key, relation=pairs, clauses=group_by(len(key) + 1))
        return

    slots = range(terms.slots + 1)  # 0 is the twig's own split
    features = [f"feature_{slot}" for slot in slots]
    _add_tests(stages, terms, pairs, key, features)
    _add_shares(stages, slots[1:], [*key, *features])

    def chosen(stem: str) -> str:
        return f"CASE slot {' '.join(f'WHEN {slot} THEN {stem}_{slot}' for slot in slots)} END"

    summed = {"feature": chosen("feature"), "contribution": f"SUM({chosen('share')})"}
    numbered = stages.dialect.values(([str(slot)] for slot in slots), "slots", ["slot"])
    each_slot = f"{stages.last} CROSS JOIN {numbered}"
    stages.add("sums", summed, kept=key, relation=each_slot, clauses=group_by(len(key) + 1))


def group_by(count: int) -> tuple[str, ...]:
    """The clause that groups by so many of the first columns, if by any."""
    return (f"GROUP BY {', '.join(map(str, range(1, count + 1)))}",) if count else ()


def _add_tests(
    stages: Stages, terms: Terms, pairs: str, key: Sequence[str], features: list[str]
) -> None:
    dialect, path = stages.dialect, range(1, len(features))
    zero = dialect.number(0.0)

    def when(slot: int, test: object, value: str) -> str:
        passes = f"bin_{slot} BETWEEN low_{test} AND high_{test}"
        if "flags_left" in terms.fields:
            passes += f" AND SUBSTR(flags_{test}, bin_{slot}, 1) <> '0'"
        return f"WHEN {passes} OR bin_{slot} = also_{test} THEN {value}_{test}"

    bins = {f"bin_{n}": _element(f, "INT", dialect) for n, f in enumerate(features)}
    stages.add("pairs", bins, fenced=True, kept=[*key, "terms.*"], relation=pairs)
    met = {f"met_{slot}": f"CASE {when(slot, slot, 'ratio')} ELSE {zero} END" for slot in path}
    reached = f"CASE {when(0, 'left', 'leaf')} {when(0, 'right', 'leaf')} ELSE {zero} END"
    stages.add(
        "tests", met | {"reached": reached}, fenced=True, kept=[*key, *features, "leaf_mean"]
    )


def _add_shares(stages: Stages, path: range, passed: list[str]) -> None:
    number = stages.dialect.number
    points = dict(enumerate(gauss_legendre(len(path) // 2 + 1), start=1))
    shifts = {n: number((1 - t) / t) for n, (t, _) in points.items()}

    def product(n: int) -> str:
        t, weight = points[n]
        factors = (f"(met_{slot} + {shifts[n]})" for slot in path)
        return " * ".join([number(weight * math.prod([t] * len(path))), *factors])

    def total(addends: Iterable[str]) -> str:
        return f"({inline_total(list(addends))})"

    stages.add("paths", {f"path_{n}": product(n) for n in points}, fenced=True, kept=["*"])
    wholes = {f"whole_{n}": f"path_{n} * (reached + leaf_mean * {shifts[n]})" for n in points}
    stages.add("wholes", wholes, fenced=True, kept=["*"])
    shares = {"share_0": f"(reached - leaf_mean) * {total(f'path_{n}' for n in points)}"}
    for slot in path:
        others = total(f"whole_{n} / (met_{slot} + {shifts[n]})" for n in points)
        shares[f"share_{slot}"] = f"(met_{slot} - {number(1.0)}) * {others}"
    stages.add("shares", shares, fenced=True, kept=passed)


def _element(position: str, kind: str, dialect: Dialect) -> str:
    return dialect.cast(dialect.element.format(array="inputs", position=position), kind)


def gauss_legendre(count: int) -> list[tuple[float, float]]:
    """Points from 0 to 1 and their weights, exact for polynomials of degree below 2 * count."""
    found = []
    for index in range(count):
        # Rounded, so that no difference between libms reaches the SQL.
        x = round(math.cos(math.pi * (index + 0.75) / (count + 0.5)), 6)
        for _ in range(6):  # Newton's method, for a root of Legendre's polynomial
            value, before = x, 1.0
            for degree in range(2, count + 1):
                value, before = (
                    ((2 * degree - 1) * x * value - (degree - 1) * before) / degree,
                    value,
                )
            slope = count * (x * value - before) / (x * x - 1)
            x -= value / slope
        found.append(((1 - x) / 2, 1 / ((1 - x * x) * slope * slope)))
    return found
