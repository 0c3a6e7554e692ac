"""The values that a raw column can take, cut into pieces that a pipeline treats alike.

Within one piece, every value that a step computes from the column is monotone, and every step
either accepts the whole piece or raises an error on all of it. An output of a step that mixes
columns, such as a PCA component, gets a domain of its own. docs/development.md has an example.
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
class Domain:
    """The pieces are ranges of numbers, or else each label and an unseen one. NULL comes last."""

    name: str
    formula: Callable[[], Formula]  # called only if it is needed, since it may refuse
    approximate: bool = False  # its last digits depend on the batch
    labels: list[Any] | None = None
    starts: Array = field(default_factory=lambda: np.array([-math.inf, 0.0, TINIEST]))
    possible: Array = field(default_factory=lambda: np.ones(4, bool))
    accepted: Array = field(default_factory=lambda: np.ones(4, bool))
    typical: Any = 1.0  # a value that every step so far takes

    @property
    def usable(self) -> Array:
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
        self.labels, self.typical = labels, labels[0]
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


# Any step may behave differently from these on: zero, and the ends of float32 and of doubles.
BEYOND_FLOAT32 = float32.boundary(math.inf)
COMMON_BREAKPOINTS = [
    *(-sys.float_info.max, math.nextafter(-BEYOND_FLOAT32, 0), 0.0),
    *(TINIEST, BEYOND_FLOAT32, math.inf),
]
