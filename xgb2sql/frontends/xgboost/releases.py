"""xgboost's releases."""

import math
from typing import NamedTuple, TypeAlias

from xgb2sql.ir import float32

Release: TypeAlias = tuple[int, ...]

NEWEST_RELEASE = (3, 5)


class Change(NamedTuple):
    """Only releases on the file's side of this one predict the file as its writer did."""

    release: Release
    subject: str


def dotted(release: Release) -> str:
    """A file from before 1.0 does not record its release."""
    return "0.x" if release == (0,) else ".".join(map(str, release))


def own_missing(value: float | None) -> float | None:
    """The value as xgboost matches it, or None if it adds nothing to NaN."""
    return None if value is None or math.isnan(value) else float32.rounded(value)
