"""All that is kept of the reference rows: each column's bins, and the share of rows in each."""

import json
import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.files import read_bytes
from xgb2sql.ir import float32
from xgb2sql.ir.model import Label

FORMAT, VERSION = "xgb2sql reference", 1


@dataclass(frozen=True)
class Ranges:
    """Bins for numbers. The first and the last are open, so they reach past `low` and `high`."""

    edges: tuple[float, ...]
    low: float
    high: float

    @property
    def names(self) -> list[str]:
        if not self.edges:
            return ["any value"]
        values = {edge: edge for edge in self.edges}  # both edges of a value's own bin show as it
        for low, high in pairwise(self.edges):
            if (low, high) == edges_around(value := _shown(low)):
                values[low] = values[high] = value
        spellings = ([f"{x:.{digits}g}" for x in values.values()] for digits in range(4, 18))
        edges = next(each for each in spellings if len(set(each)) == len(set(values.values())))
        inner = [low if low == high else f"{low} to {high}" for low, high in pairwise(edges)]
        above = ">" if inner[-1:] == edges[-1:] else ">="
        return [f"< {edges[0]}", *inner, f"{above} {edges[-1]}"]


def edges_around(value: float) -> tuple[float, float]:
    """Those of a bin for this value alone. Above zero, some engines cannot read the next double."""
    return widened(value), math.nextafter(-widened(-value), math.inf) if value else 1e-30


def widened(low: float) -> float:
    """Down to where xgboost's float32 would first see a difference. Whole numbers stay exact."""
    if low == int(low):
        return float(low) + 0.0
    return float32.boundary(float32.rounded(low))


def _shown(low: float) -> float:
    """The value whose own bin would start at this edge."""
    return low if low == int(low) else float32.shortest(float32.rounded(low))


@dataclass(frozen=True)
class Labels:
    """A bin for each of these, one for the model's other labels, and one for unseen ones."""

    labels: tuple[Label, ...]

    @property
    def names(self) -> list[str]:
        return [*map(str, self.labels), "(other)", "(unseen)"]


def as_label(value: Any) -> Label:
    """Queries read a number as a double, so a whole one is made an integer again."""
    return value if isinstance(value, str) or value != int(value) else int(value)


Bins = Ranges | Labels


@dataclass(frozen=True)
class Distribution:
    column: str
    bins: Bins
    shares: tuple[float, ...]  # of NULL, and then of each bin


@dataclass(frozen=True)
class Reference:
    fingerprint: str  # of the model that gave the scores
    rows: int
    columns: tuple[Distribution, ...]  # in the order of `watched`

    @property
    def bins(self) -> dict[int, Bins]:
        return {position: each.bins for position, each in enumerate(self.columns)}

    def to_json(self) -> str:
        """A line for each column, so that a change can be reviewed."""
        head = {"format": FORMAT, "version": VERSION, "model": self.fingerprint, "rows": self.rows}
        lines = ",\n".join(
            f"  {json.dumps({'column': each.column, **vars(each.bins), 'shares': each.shares})}"
            for each in self.columns
        )
        return f'{json.dumps(head)[:-1]}, "columns": [\n{lines}\n]}}\n'


def read_reference(path: Path) -> Reference:
    try:
        stored = json.loads(read_bytes(path))
        if stored["format"] != FORMAT:
            raise ValueError
        if stored["version"] > VERSION:
            raise Xgb2SqlError(f"A later release wrote {path}. Upgrade xgb2sql.")
        columns = tuple(map(_distribution, stored["columns"]))
        return Reference(str(stored["model"]), int(stored["rows"]), columns)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise Xgb2SqlError(
            f"{path} is not a reference as xgb2sql dbt stores it. Give {flag('reference')} the "
            "rows themselves, as CSV or Parquet."
        ) from None


def _distribution(stored: dict[str, Any]) -> Distribution:
    bins: Bins
    if "labels" in stored:
        bins = Labels(tuple(map(as_label, stored["labels"])))
    else:
        bins = Ranges(
            tuple(map(float, stored["edges"])), *(float(stored[k]) for k in ("low", "high"))
        )
    shares = tuple(map(float, stored["shares"]))
    if len(shares) != len(bins.names) + 1 or not math.isclose(sum(shares), 1, abs_tol=1e-6):
        raise ValueError
    return Distribution(str(stored["column"]), bins, shares)
