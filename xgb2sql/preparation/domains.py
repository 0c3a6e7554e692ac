"""What a pipeline's values come from: a raw column, or an output of a step that mixes columns.

A source's possible values are cut into pieces. Within one piece, every value that follows from it
is monotone, and every step either takes all of the piece or refuses all of it.
"""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xgb2sql.ir import float32
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.formulas import Formula

TINIEST = math.ulp(0.0)


@dataclass(eq=False)
class Source:
    """Its pieces are ranges of numbers, or labels and one unseen label. The last is NULL."""

    name: str
    formula: Callable[[], Formula]  # only some are needed, and only some can be written
    approximate: bool = False
    labels: list[Any] | None = None
    starts: Array = field(default_factory=lambda: np.array([-math.inf, 0.0, TINIEST]))
    possible: Array = field(default_factory=lambda: np.ones(4, bool))
    accepted: Array = field(default_factory=lambda: np.ones(4, bool))
    usual: Any = 1.0  # a value that every step so far takes

    @property
    def live(self) -> Array:
        """The numbers of the pieces that can occur, and that no step has refused."""
        return np.flatnonzero(self.possible & self.accepted)

    @property
    def ends(self) -> Array:
        return np.append(np.nextafter(self.starts[1:], -math.inf), math.inf)

    @property
    def examples(self) -> Array:
        """A value from each piece."""
        if self.labels is None:
            return np.append(np.clip(1.0, self.starts, self.ends), math.nan)
        if isinstance(self.labels[0], str):
            return np.array([*self.labels, max(self.labels, key=len) + "?", math.nan], object)
        return np.array([*self.labels, max(self.labels) + 1, math.nan], object)

    def label(self, labels: list[Any]) -> None:
        self.labels, self.usual = labels, labels[0]
        self.possible, self.accepted = np.ones((2, len(labels) + 2), bool)

    def cut(self, points: Iterable[float]) -> None:
        starts = np.union1d(self.starts, np.fromiter(points, float))
        old = np.append(np.searchsorted(self.starts, starts, side="right") - 1, -1)
        self.starts, self.possible, self.accepted = starts, self.possible[old], self.accepted[old]


def around(points: Iterable[float]) -> list[float]:
    """Cuts that give each point a piece of its own, as a double and as a float32."""
    with np.errstate(over="ignore"):
        exact = [x for point in points for x in (float(point), float(np.float32(point)))]
    return [*exact, *(math.nextafter(x, math.inf) for x in exact)]


# Where any step may change its mind: at zero, and where float32 and doubles end.
BEYOND_FLOAT32 = float32.boundary(math.inf)
EVERY_STEP = [
    *(-sys.float_info.max, math.nextafter(-BEYOND_FLOAT32, 0), 0.0),
    *(TINIEST, BEYOND_FLOAT32, math.inf),
]
