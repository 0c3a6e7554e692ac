"""Let probes share rows. Each fixes only a few columns, and every row runs through every tree."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from xgb2sql.ir.evaluation import Array

Row: TypeAlias = dict[int, int]  # for some columns, a position among their candidates

# The first probes get a row each. So few rows cost little, and their other columns, which are drawn
# at random, may find more mistakes.
UNSHARED = 1_000
OPEN = -1
FEW = 20  # for so few values, a plain loop is the quickest way


class Arriving(NamedTuple):
    """The rows that can still get to a split: these, and all from the number `since` on."""

    rows: Array = np.zeros(0, int)
    since: int = 0


class Packing:
    """Rows in the making. A column of a row is open until a probe fixes its value for good."""

    def __init__(self, sizes: dict[int, int]) -> None:
        """`sizes` has the number of candidates in each column."""
        self.rows: list[Row] = []
        self.probes = 0
        self._sizes = sizes
        # The rows again, by column. An array's last cell is open, and stands for all later rows.
        self._cells = {index: np.full(1, OPEN, np.int32) for index in sizes}

    def narrowed(self, arriving: Arriving, column: int, candidates: int) -> Arriving:
        """Without the rows that hold another value than these candidates, which have a bit each."""
        rows, held = self._held(arriving, column)
        allowed = flags(candidates | 1 << self._sizes[column])  # the last one is for OPEN
        return Arriving(rows.compress(allowed.take(held)), len(self.rows))

    def add(self, path: Row, column: int, positions: Sequence[int], arriving: Arriving) -> None:
        """Put each of these values in a row that arrives, and the path in its open columns."""
        rows, held = self._held(arriving, column)
        holders = _holders(held, positions)
        free = iter(rows.compress(held == OPEN) if -1 in holders else ())
        for position, holder in zip(positions, holders, strict=True):
            if self.probes < UNSHARED:
                number = len(self.rows)
            else:
                number = int(next(free, len(self.rows))) if holder < 0 else rows.item(holder)
            self._fix(number, path, column, position)
            self.probes += 1

    def _held(self, arriving: Arriving, column: int) -> tuple[Array, Array]:
        rows, since = arriving
        if since < len(self.rows):
            rows = np.concatenate([rows, np.arange(since, len(self.rows))])
        return rows, self._cells[column].take(rows, mode="clip")

    def _fix(self, number: int, path: Row, column: int, position: int) -> None:
        if number == len(self.rows):
            self.rows.append({})
        row = self.rows[number]
        for index, value in (path | {column: position}).items():
            if index not in row:
                if number + 1 >= len(cells := self._cells[index]):
                    more = np.full(number + 2, OPEN, np.int32)
                    cells = self._cells[index] = np.concatenate([cells, more])
                row[index] = cells[number] = value


def _holders(held: Array, positions: Sequence[int]) -> list[int]:
    """Where each position first occurs among those held, or -1."""
    if len(positions) <= FEW:
        return [(held == position).tobytes().find(1) for position in positions]
    firsts = dict(zip(held[::-1].tolist(), range(len(held) - 1, -1, -1), strict=True))
    return [firsts.get(position, -1) for position in positions]


def bits(chosen: Array) -> int:
    """An integer with a bit for each element that is true."""
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")


def flags(chosen: int) -> Array:
    """The reverse, up to the highest bit that is set."""
    packed = np.frombuffer(chosen.to_bytes(chosen.bit_length() // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=chosen.bit_length(), bitorder="little").view(bool)


def members(chosen: int) -> list[int]:
    """The positions of the bits that are set, from the highest."""
    if chosen.bit_count() > FEW:
        return list(np.flatnonzero(flags(chosen))[::-1].tolist())
    found = []
    while chosen:
        found.append(chosen.bit_length() - 1)
        chosen ^= 1 << found[-1]
    return found
