"""What one run of the user's code has shown so far, and why a line of it may have no SQL."""

import inspect
import linecache
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.expressions import Expressions
from xgb2sql.ir.formulas import Formula
from xgb2sql.preparation.estimators import is_library

if TYPE_CHECKING:
    from xgb2sql.preparation.tracing.inputs import RawColumns
    from xgb2sql.preparation.tracing.tables import RowSelection
    from xgb2sql.preparation.tracing.values import Value

REWRITE = "Write it with the operations that docs/own-code.md lists."
FREEZE = "Use a value kept from training, or pass freeze=True with the training rows as data."
IN_THE_TABLE = "Compute it in the table, with a window function or a GROUP BY."


class UntraceableError(Exception):
    """The reason why an operation has no exact SQL, and a remedy."""

    def __init__(self, reason: str, remedy: str = REWRITE) -> None:
        super().__init__(reason)
        self.reason, self.remedy = reason, remedy


class Line(NamedTuple):
    file: str
    number: int
    statement: str

    @classmethod
    def of_the_user(cls) -> "Line":
        """The innermost line being run that is neither ours nor a library's."""
        frame = inspect.currentframe()
        while frame and frame.f_back and is_library(frame.f_globals.get("__name__")):
            frame = frame.f_back
        assert frame
        file, number = frame.f_code.co_filename, frame.f_lineno
        return cls(file, number, linecache.getline(file, number, frame.f_globals).strip())

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}" + f" ({self.statement})" * bool(self.statement)


class Refusal(NamedTuple):
    """It travels with the values that depend on its line, and is raised if the model uses one."""

    line: Line
    reason: str
    remedy: str
    column: str | None = None  # the first column to which such a value was assigned
    # A statistic such as isna().any() has one answer in every batch whose rows meet these.
    settled_if: frozenset[Formula] | None = None

    @classmethod
    def here(cls, reason: str, remedy: str = REWRITE) -> "Refusal":
        return cls(Line.of_the_user(), reason, remedy)

    def error(self, raw_names: list[str]) -> Xgb2SqlError:
        other = ""
        if self.column in raw_names:
            other = f" Or assign it to a new name, and give SQL for that with {flag('columns')}."
        elif self.column:
            other = f" Or give SQL for it: {flag('columns', {self.column: 'SQL'})}."
        return Xgb2SqlError(f"Cannot compile {self.line}: {self.reason}. {self.remedy}{other}")


@dataclass
class Trace:
    inputs: "RawColumns"
    graph: Expressions
    freeze: bool
    front: int  # so many of the steps come from `prepare`, and the rest from the user's pipeline
    # The made columns that the user gives SQL for. Each is True if that replaces traceable code.
    given: Mapping[str, bool]

    required: list[Formula] = field(default_factory=list)  # the code raises unless they hold
    unknown: set[Formula] = field(default_factory=set)  # what it does is unknown unless they hold
    kept: "Value | None" = None  # the condition for a row to take part in the current operation
    dates: dict[Formula, Any] = field(default_factory=dict)  # of the times made from digits
    hints: dict[Formula, str] = field(default_factory=dict)  # names, for where the code has none
    indexes: dict[int, tuple[Any, "RowSelection"]] = field(default_factory=dict)  # those given out
    samples: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))

    frozen: dict[Line, str] = field(default_factory=dict)  # the statistics taken from the data
    today: dict[Line, None] = field(default_factory=dict)  # with a constant like today's date
    assigned: set[str] = field(default_factory=set)
    refitted: dict[int, tuple[Any, dict[str, Any]]] = field(default_factory=dict)  # with old state

    # get_dummies, and to_datetime without a format, depend on the rows that come with a row.
    dummies: dict[str, "Value"] = field(default_factory=dict)  # by the start of their names
    dropped_first: set[str] = field(default_factory=set)
    # For each column that it encodes: the name of the last dummy, the column, and its labels.
    encoded: list[tuple[Any, "Value", list[str]]] = field(default_factory=list)
    surplus: Sequence[Any] = ()  # as a trial, get_dummies makes one dummy more after each of these
    companions: set[int] = field(default_factory=set)  # rows that make any batch act as data does

    # Values can leave the trace, as by list() or float(). They may then come back as constants.
    escapes: list[Refusal] = field(default_factory=list)
    accounted_for: int = 0  # the escapes up to here came back as a column, which is refused
    length: int | None = None  # a number of rows that the code has asked for
    tables: WeakSet[Any] = field(default_factory=WeakSet)  # all that the code still holds
    depth: int = 0  # above 0 while pandas itself is running
    touched: Refusal | None = None  # a stand-in that was used during such a run
    replacements: dict[int, Any] = field(default_factory=dict)  # by the id of the original

    def replaced(self, function: Any) -> Any:
        """What patches.py has put in place of a function that the user took hold of earlier."""
        if type(function) is partial and (inner := self.replacements.get(id(function.func))):
            return partial(inner, *function.args, **function.keywords)
        return self.replacements.get(id(function), function)


CURRENT = ContextVar[Trace]("trace")
