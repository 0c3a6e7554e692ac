"""What the terms read of each feature: its bin, or for a linear model its value."""

from xgb2sql.ir import float32
from xgb2sql.ir.model import Feature
from xgb2sql.passes.twigs import FIRST_BIN, MISSING_BIN, Bins
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.trees.cases import if_template


def bin_of(value: str, feature: Feature, bins: Bins, skipped: str | None, dialect: Dialect) -> str:
    """No time is spent on a row that meets the condition `skipped`."""
    cases = [f"WHEN {value} IS NULL{f' OR {skipped}' if skipped else ''} THEN {MISSING_BIN}"]
    for number, code in enumerate(bins.codes, start=FIRST_BIN + 1):
        label = dialect.member(feature.labels[code] if feature.labels else code)
        cases.append(f"WHEN {value} = {label} THEN {number}")
    starts = [t if feature.exact else float32.boundary(t) for t in bins.thresholds]
    return f"CASE {' '.join(cases)} ELSE {_rank(value, starts, dialect)} END"


def _rank(value: str, starts: list[float], dialect: Dialect) -> str:
    if dialect.count_reached and starts[1:]:
        reached = dialect.count_reached.format(value=value, starts=",".join(map(repr, starts)))
        return dialect.cast(f"{FIRST_BIN} + {reached}", "INT")
    choice = if_template(dialect, ",")

    def search(low: int, high: int) -> str:
        if low == high:
            return str(FIRST_BIN + low)
        middle = (low + high) // 2
        below = f"{value} < {dialect.number(starts[middle])}"
        return choice.format(below, search(low, middle), search(middle + 1, high))

    return search(0, len(starts))


def weighable(value: str, dialect: Dialect) -> str:
    """What is missing, or 0 as a float32, counts as 0."""
    tiny, zero = dialect.number(1e-46), dialect.number(0.0)
    return f"CASE WHEN ABS({value}) > {tiny} THEN {value} ELSE {zero} END"
