"""What turns a score into a decision: a scorecard's points, and named bands."""

import math
from typing import NamedTuple

# Odds count as at most 1e15 to 1 either way, so that a probability of 0 or 1 has finite points.
LEAST_PROBABILITY = 1e-15
MAX_LOG_ODDS = 34.538776394910684


class Points(NamedTuple):
    """`base` points at `odds` to 1 against class 1, and `to_double` more each time they double."""

    base: float
    odds: float
    to_double: float

    @property
    def factor(self) -> float:
        """The points for each unit of log-odds against class 1."""
        return self.to_double / math.log(2)

    @property
    def at_even_odds(self) -> float:
        return self.base - self.factor * math.log(self.odds)


class Band(NamedTuple):
    """A row is in the first band whose lower bound its score reaches."""

    name: str
    bound: float | None  # the last band may have none, and then takes all the rest
