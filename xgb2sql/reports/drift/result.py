"""A drift table, and how it prints."""

import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields
from typing import Any

from xgb2sql.common.display import Block, Result, Table, as_frame
from xgb2sql.common.text import counted, listed
from xgb2sql.reports.exports import csv_text


@dataclass(frozen=True)
class BinShares:
    bin: str
    share_reference: float
    share: float


@dataclass(frozen=True)
class ColumnDrift:
    """An input column or a score. Each share is of all rows."""

    column: str
    psi: float  # the population stability index
    null_share_reference: float
    null_share: float
    outside_share: float  # beyond the reference's range, or with a label unseen in training
    bins: Sequence[BinShares]


@dataclass(frozen=True, repr=False)
class Drift(Result):
    """What `drift` found, the worst column first."""

    rows: int
    reference_rows: int
    columns: Sequence[ColumnDrift]
    max_psi: float | None = None

    @property
    def drifted(self) -> list[str]:
        """The columns past `max_psi`."""
        return [c.column for c in self.columns if self.max_psi is not None and c.psi > self.max_psi]

    @property
    def ok(self) -> bool:
        return not self.drifted

    def to_csv(self) -> str:
        return csv_text([HEADING, *self._rows()])

    def to_frame(self) -> Any:
        """The table, as a pandas DataFrame."""
        return as_frame(self._rows(), HEADING)

    def to_json(self) -> str:
        return json.dumps({"ok": self.ok, "drifted": self.drifted, **asdict(self)}, indent=2)

    def _rows(self) -> list[tuple[object, ...]]:
        return [astuple(column)[:-1] for column in self.columns]

    def _blocks(self) -> list[Block]:
        lines = [f"{counted(self.rows, 'row')}, against {self.reference_rows:,} in the reference"]
        if self.drifted:
            lines.append(
                f"DRIFTED: the index is above {self.max_psi:g} for {listed(self.drifted)}."
            )
        elif self.max_psi is not None:
            lines.append(f"OK: no index is above {self.max_psi:g}.")
        return [Table(self._rows(), HEADING, left=1), "\n".join(lines)]


HEADING = [field.name for field in fields(ColumnDrift)][:-1]
