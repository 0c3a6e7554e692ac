"""Which feature each list of labels belongs to.

The file has a list for each column of pandas' type `category`, in column order, without names.
Those need not be its categorical features: an ordered category is split as a number, and a column
of integers may be categorical without a list. Unless the user's frame shows them, each way of
pairing lists with features, in order, gets a score. A feature is in doubt if the best ways
disagree about it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

Labels: TypeAlias = tuple[Any, ...]
IMPOSSIBLE, WEAK, FAIR, STRONG, BEST, GIVEN = -math.inf, 1, 2, 3, 4, 1_000_000


class Evidence(NamedTuple):
    """What training saw in a feature."""

    is_categorical: bool
    highest: float | None  # its highest code; None if it was constant, infinite if it had no codes

    @classmethod
    def of(cls, info: str, is_categorical: bool) -> "Evidence":
        """`info` is `none`, a range such as [0:5], or codes such as -1:2:0:1."""
        if info == "none":
            return cls(is_categorical, None)
        numbers = list(map(float, info.strip("[]").split(":")))
        if not info.startswith("["):
            return cls(True, max(numbers))
        has_codes = min(numbers) >= 0 and all(number.is_integer() for number in numbers)
        return cls(is_categorical, max(numbers) if has_codes else math.inf)

    def score(self, labels: Labels, all_occurred: bool) -> float:
        """`all_occurred` supposes that an ordered category had no unused label at its end."""
        if self.highest is None:
            return STRONG if self.is_categorical else FAIR if len(labels) < 2 else WEAK
        if self.highest >= len(labels):
            return IMPOSSIBLE
        is_exact = self.highest == len(labels) - 1
        if isinstance(labels[0], str):
            if self.is_categorical:
                return BEST if is_exact else STRONG
            return FAIR if is_exact else WEAK
        # A wrong guess about texts makes the SQL fail. One about numbers would not show, so ties
        # are wanted here. LightGBM leaves rare codes out of a categorical feature's list.
        return STRONG if self.is_categorical or (is_exact and all_occurred) else WEAK


def pairings(
    features: Sequence[Evidence], lists: Sequence[Labels], given: Mapping[int, Labels]
) -> dict[int, set[Labels | None]] | None:
    """What each feature can have in the best pairings, where None is no list. None if none fits."""
    able = [i for i, seen in enumerate(features) if seen.highest != math.inf] if lists else []
    found: dict[int, set[Labels | None]] = {index: set() for index in able}
    for all_occurred in True, False:
        scores = [
            [
                GIVEN if given.get(i) == own else features[i].score(own, all_occurred)
                for own in lists
            ]
            for i in able
        ]
        before = _best_totals(scores, len(lists))
        after = _best_totals([row[::-1] for row in scores[::-1]], len(lists))[::-1]
        if (best := before[-1][-1]) == IMPOSSIBLE:
            return None
        for place, index in enumerate(able):
            rest = after[place + 1][::-1]  # by the first list that is left for the later features
            for used, total in enumerate(before[place]):
                if total + rest[used] == best:
                    found[index].add(None)
                if used < len(lists) and total + scores[place][used] + rest[used + 1] == best:
                    found[index].add(lists[used])
    return found


def _best_totals(scores: Sequence[Sequence[float]], lists: int) -> list[list[float]]:
    """The best total for the first so many features, with the first so many lists."""
    totals = [[0.0] + [IMPOSSIBLE] * lists]
    for row in scores:
        last = totals[-1]
        totals.append([0.0, *(max(last[n + 1], last[n] + row[n]) for n in range(lists))])
    return totals
