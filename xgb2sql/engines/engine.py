"""The one way in which verify, calibration and drift run SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

Row: TypeAlias = Sequence[Any]


class Engine(ABC):
    """A database that runs the SQL of one dialect.

    Each comes from a context manager, which turns the database's errors into our own.
    """

    description: str  # where the SQL runs, for a report: "in SQLite 3.45"

    @abstractmethod
    def batches(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        """Run a query, and yield its rows as the driver returns them, `size` at a time."""

    def rows(self, sql: str) -> list[Row]:
        """Run a query whose result is small."""
        return [row for batch in self.batches(sql, 10_000) for row in batch]
