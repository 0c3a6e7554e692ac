"""The size of the largest model that is read."""

from xgb2sql.common.errors import Xgb2SqlError

LIMITS = {"outputs": 10_000, "features": 2_000_000, "levels in a tree": 300, "splits": 3_000_000}


def within_limit(count: int, what: str, shrinkers: str = "") -> int:
    if count > LIMITS[what]:
        raise Xgb2SqlError(
            f"The model has more than {LIMITS[what]:,} {what}, which is the limit. "
            f"Train a smaller model{shrinkers and f', with a lower {shrinkers}'}."
        )
    return count
