"""A SELECT with its named steps, which checks, calibration and dbt extend with their own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

# Only the start of each is indented: a line break inside one may be part of the user's text.
Lines: TypeAlias = tuple[str, ...]


class Cte(NamedTuple):
    name: str
    body: Lines
    materialized: bool = False


@dataclass(frozen=True)
class Query:
    ctes: tuple[Cte, ...]
    final: Lines
    may_nest: bool = True  # its engine allows a WITH inside a CTE

    def then(self, name: str, following: "Query", materialized: bool = False) -> "Query":
        """Make this query a CTE called `name`, and end with the query `following`."""
        own = Cte(name, self.final, materialized)
        return Query((*self.ctes, own, *following.ctes), following.final)

    def nested(self) -> "Query":
        """The same, with the names of its CTEs hidden from whatever is chained to it, if it may."""
        return Query((), self.lines) if self.may_nest else self

    @property
    def lines(self) -> Lines:
        lines: list[str] = []
        for name, body, materialized in self.ctes:
            opening = "AS MATERIALIZED (" if materialized else "AS ("
            lines += [f"{'),' if lines else 'WITH'} {name} {opening}", *indented(body)]
        return (*lines, ")", *self.final) if lines else self.final

    @property
    def operations(self) -> int:
        """Roughly how many tests, arithmetic operators and columns an engine has to compile."""
        return sum(map(str(self).count, ("WHEN ", " + ", " - ", " * ", " / ", ",\n")))

    def enclosing(self, columns: Sequence[str], before: str, after: str) -> "Query":
        """With text around these neighbouring columns of the SELECT that gives the results."""
        lines = list(self.final)
        first = max(i for i, line in enumerate(lines) if line.lstrip() == f"{columns[0]},")
        lines[first - 1] += before
        lines[first - 1 + len(columns)] += after
        return Query(self.ctes, tuple(lines))

    def __str__(self) -> str:
        return "\n".join(self.lines)


def select(columns: Iterable[str], relation: str | None, *clauses: str) -> Query:
    *earlier, last = columns
    listed = indented([*(f"{column}," for column in earlier), last])
    return Query((), ("SELECT", *listed, *([f"FROM {relation}"] if relation else []), *clauses))


def where(conditions: Sequence[str]) -> Lines:
    if len(conditions) > 1:
        conditions = [f"({condition})" for condition in conditions]
    return (f"WHERE {' AND '.join(conditions)}",) if conditions else ()


def aliased(sql: str, name: str) -> str:
    return sql if sql == name else f"{sql} AS {name}"


def verbatim(sql: str) -> Query:
    return Query((), (sql,))


def indented(lines: Iterable[str]) -> Lines:
    return tuple(f"  {line}" for line in lines)
