"""A query as a list of stages, each of which becomes a CTE and reads the one before it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.syntax.query import Cte, Lines, Query, aliased, select, where


@dataclass(frozen=True)
class Stage:
    name: str
    columns: dict[str, str]  # SQL by name
    fenced: bool = False  # its columns are costly, and used more than once
    materialized: bool = False  # it must run only once, however often it is read
    kept: Sequence[str] = ()  # SQL that is selected as it is, before the columns, such as *
    relation: str | None = None  # what it reads in place of the stage before; "" for nothing
    clauses: Lines = ()  # what follows its FROM, such as a join
    conditions: Sequence[str] = ()  # for its WHERE, which follows those clauses
    joined: Sequence[str] = ()  # the columns that a join brings
    # For each column that is a sum, those of its terms that are expressions of their own.
    terms: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass
class Stages:
    dialect: Dialect
    names: Names
    carried: list[str] = field(default_factory=list)  # columns that each new stage passes on
    done: list[Stage] = field(default_factory=list)

    @property
    def last(self) -> str:
        return self.done[-1].name

    def add(self, name: str, columns: Mapping[str, str], fenced: bool = False, **more: Any) -> None:
        """`more` sets the other fields of the Stage."""
        columns = {**unchanged(self.carried), **columns}
        self.done.append(Stage(self.names.new(name), columns, fenced, **more))

    def compute(
        self, name: str, stem: str, formulas: list[str], passed: Iterable[str], fenced: bool = False
    ) -> list[str]:
        """Add a stage with a column for each formula, and return their names."""
        added = self.names.numbered(stem, len(formulas))
        self.add(name, unchanged(passed) | dict(zip(added, formulas, strict=True)), fenced)
        return added


def chained(stages: Iterable[Stage], dialect: Dialect, relation: str = "") -> Query:
    """The first stage reads the relation, and the last gives the results."""
    ctes = []
    for stage in stages:
        columns = [*stage.kept, *(aliased(sql, name) for name, sql in stage.columns.items())]
        fence = [dialect.fence] if stage.fenced and dialect.fence else []
        read = relation if stage.relation is None else stage.relation
        body = select(columns, read, *stage.clauses, *where(stage.conditions), *fence).final
        ctes.append(Cte(relation := stage.name, body, stage.materialized))
    return Query(tuple(ctes[:-1]), ctes[-1].body, dialect.nests_ctes)


def unchanged(columns: Iterable[str]) -> dict[str, str]:
    return {name: name for name in columns}
