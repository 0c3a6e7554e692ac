"""The outcome of a verification."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from typing import Any

from xgb2sql.common.display import Block, Result, Section, Table, as_frame, as_json
from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import counted


@dataclass(frozen=True)
class Difference:
    """One output of one row that is off. `features` has the row's raw values."""

    row: int  # from 1
    column: str
    sql: float | str | None
    xgboost: float | str | None  # the answer of any library; None if the row should have none
    tolerance: float
    features: Mapping[str, float | str | None]


@dataclass(frozen=True, repr=False)
class Report(Result):
    """What `verify` found. It is true when no row differs and there are no `problems`."""

    fingerprint: str
    method: str
    rows: int
    rows_differing: int
    ties: int
    largest_error: float
    leaves_reached: int
    leaves_reachable: int
    rows_with_unseen_labels: int
    unseen_labels: Mapping[str, int]  # rows, by feature
    worst: Sequence[Difference]
    notes: Sequence[str]
    rows_without_score: int = 0  # the source refuses them, and the SQL gives NULL
    problems: Sequence[str] = ()  # signs that the rows are not in the form that training saw
    not_covered: Sequence[str] = ()
    library: str = "xgboost"

    @property
    def ok(self) -> bool:
        return self.rows_differing == 0 and not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> str:
        return as_json({"ok": self.ok, **asdict(self)})

    def to_frame(self) -> Any:
        """The `worst` differences, as a pandas DataFrame. It is empty if no row differs."""
        return as_frame(map(astuple, self.worst), [field.name for field in fields(Difference)])

    def __repr__(self) -> str:
        verdict, facts = self._outcome()
        lines = [verdict, *(f"  {name:<17} {fact}" for name, fact in facts.items())]
        return "\n".join([*lines, *self._details()])

    def _blocks(self) -> list[Block]:
        verdict, facts = self._outcome()
        return [Section(verdict, [Table(list(facts.items())), *self._details()])]

    def _outcome(self) -> tuple[str, dict[str, str]]:
        """The verdict and the counts, neither of which holds a value of any row."""
        rows = counted(self.rows, "row")
        verdict = f"OK: the SQL gives {self.library}'s answer on {rows}."
        if self.rows_differing:
            verdict = (
                f"FAILED: the SQL differs from {self.library} on {self.rows_differing:,} of {rows}."
            )
        elif self.problems:
            verdict = "FAILED: these rows do not reach the model as those of training did."
        facts = {
            "model": self.fingerprint,
            "checked": self.method,
            "leaves reached": f"{self.leaves_reached:,} of {self.leaves_reachable:,} reachable",
            "largest error": f"{self.largest_error:.2g}",
            "rows that differ": f"{self.rows_differing:,}",
        }
        if not self.leaves_reachable:
            del facts["leaves reached"]
        if self.ties:
            facts["ties"] = (
                f"{counted(self.ties, 'row')} where classes, bands or reasons tie within rounding"
            )
        if self.unseen_labels:
            each = ", ".join(f"{name}: {rows:,}" for name, rows in self.unseen_labels.items())
            facts["unseen labels"] = f"{counted(self.rows_with_unseen_labels, 'row')} ({each})"
        if self.rows_without_score:
            facts["without a score"] = f"{counted(self.rows_without_score, 'row')}, NULL in the SQL"
        return verdict, facts

    def _details(self) -> list[str]:
        lines = [*self.problems, *(f"Not covered: {x}" for x in self.not_covered), *self.notes]
        if self.worst:
            lines.append("Worst rows:")
        for found in self.worst:
            lines += [
                f"  row {found.row}: {found.column} is {found.sql!r}, and {self.library} gives "
                f"{found.xgboost!r} (tolerance {found.tolerance:.2g})",
                f"    {_some(found.features)}",
            ]
        return lines


class VerificationError(Xgb2SqlError):
    """`verify=True` found a difference. The `report` attribute has the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _some(features: Mapping[str, object], most: int = 12) -> str:
    shown = [
        f"{name}={'NULL' if value is None else repr(value)}" for name, value in features.items()
    ]
    return ", ".join(shown[:most]) + (
        f", ... ({flag('json')} has them all)" if shown[most:] else ""
    )
