"""Let probes share rows. Each fixes only a few columns, and every row runs through every tree.

A set of rows is an integer with one bit for each, as is a set of a column's candidates.
"""

from collections import defaultdict
from typing import TypeAlias

Row: TypeAlias = dict[int, int]  # for some columns, a position among their candidates

# The first probes get a row each. So few rows cost little, and their other columns, which are drawn
# at random, may find more mistakes.
UNSHARED = 1_000


class Packing:
    """Rows in the making. A column of a row is open until a probe fixes its value for good."""

    def __init__(self, sizes: dict[int, int]) -> None:
        """`sizes` has the number of candidates in each column."""
        self.rows: list[Row] = []
        self.probes = 0
        self._columns = {index: _Cells(size) for index, size in sizes.items()}

    def holding(self, column: int, candidates: int) -> int:
        """The rows in which this column is fixed at one of these."""
        return self._columns[column].holding(candidates)

    def add(self, path: Row, column: int, position: int, excluded: int = 0) -> None:
        """Put this value in a row that is not `excluded`, and the path in its open columns."""
        cells = self._columns[column]
        if self.probes < UNSHARED:
            number = len(self.rows)
        elif ready := cells.at[position] & ~excluded:
            number = (ready & -ready).bit_length() - 1
        else:
            taken = excluded | cells.fixed
            number = (taken ^ (taken + 1)).bit_length() - 1
        self.probes += 1
        if number == len(self.rows):
            self.rows.append({})
        row = self.rows[number]
        for index, value in (path | {column: position}).items():
            if index not in row:
                row[index] = value
                self._columns[index].fix(1 << number, value)


class _Cells:
    """One column's rows by candidate, and in a Fenwick tree for ranges of candidates."""

    def __init__(self, size: int) -> None:
        self.fixed = 0
        self.at: defaultdict[int, int] = defaultdict(int)
        self._ranges = [0] * (size + 1)

    def fix(self, row: int, position: int) -> None:
        self.fixed |= row
        self.at[position] |= row
        node = position + 1
        while node < len(self._ranges):
            self._ranges[node] |= row
            node += node & -node

    def holding(self, candidates: int) -> int:
        """The rows that hold one of these candidates.

        The tree gives the rows below any position. For a run of neighbouring candidates, we want
        those below its end and not below its start, which is the XOR of the two sets.
        """
        rows = 0
        for node in members(candidates ^ (candidates << 1)):
            while node:
                rows ^= self._ranges[node]
                node &= node - 1
        return rows


def members(bits: int) -> list[int]:
    """The positions of the bits that are set, from the highest."""
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found
