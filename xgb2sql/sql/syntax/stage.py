"""One step of the scoring query, and the list that collects them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.syntax.query import Lines


@dataclass(frozen=True)
class Stage:
    name: str
    columns: dict[str, str]  # SQL by name
    fenced: bool = False  # its columns are costly, and used more than once
    materialized: bool = False  # it must run only once, however often it is read
    clauses: Lines = ()  # what follows its FROM, such as a join
    joined: Sequence[str] = ()  # the columns that a join brings
    # For each column that is a sum, those of its terms that are expressions of their own.
    terms: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass
class Stages:
    dialect: Dialect
    names: Names
    carried: list[str] = field(default_factory=list)  # columns that each new stage passes on
    done: list[Stage] = field(default_factory=list)

    def add(self, name: str, columns: Mapping[str, str], fenced: bool = False, **more: Any) -> None:
        columns = {**unchanged(self.carried), **columns}
        self.done.append(Stage(self.names.new(name), columns, fenced, **more))

    def compute(
        self, name: str, stem: str, formulas: list[str], passed: Iterable[str], fenced: bool = False
    ) -> list[str]:
        """Add a stage with a column for each formula, and return their names."""
        added = self.names.numbered(stem, len(formulas))
        self.add(name, unchanged(passed) | dict(zip(added, formulas, strict=True)), fenced)
        return added


def unchanged(columns: Iterable[str]) -> dict[str, str]:
    return {name: name for name in columns}
