"""Run the trees of a large query in DuckDB a slice at a time.

sqlglot and DuckDB each need some 20 kB of memory for a split, so neither may see all the trees at
once. The sum of each slice is stored in a table, and the rest of the query adds up those sums.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from xgb2sql.engines.duck import KEY, DuckDBEngine
from xgb2sql.engines.emulator import Emulator
from xgb2sql.sql.query.scoring import Scoring, scoring
from xgb2sql.sql.syntax.stage import Stage
from xgb2sql.sql.syntax.sums import inline_total

SLICE_BYTES = 400_000
WHOLE_BYTES = 4_000_000  # DuckDB's own SQL needs no sqlglot, so more of it can run in one piece


def is_too_large(parts: Sequence[Scoring], engine: DuckDBEngine) -> bool:
    columns = (sql for part in parts for stage in part.stages for sql in stage.columns.values())
    return sum(map(len, columns)) > (SLICE_BYTES if isinstance(engine, Emulator) else WHOLE_BYTES)


def position_of_sums(stages: Sequence[Stage]) -> int:
    """Where the stage is that adds up the trees."""
    return next(position for position, stage in enumerate(stages) if stage.terms)


@dataclass
class Slices:
    """Collects the tables that must be stored before the rest of a query can run."""

    engine: DuckDBEngine
    _tables: dict[str, str] = field(default_factory=dict)  # each name, by the query for its rows

    def store(self) -> None:
        for query, name in self._tables.items():
            self.engine.store(name, query)

    def stored(self, scores: Scoring) -> str:
        """The name of a table with the rows of this query."""
        return self._table(self.engine.translated(str(scores.query)))

    def rest_of(self, scores: Scoring) -> Scoring:
        """The query from its margins on. It reads the sum of each slice from a column."""
        position = position_of_sums(scores.stages)
        stage, *later = scores.stages[position:]
        if not position or not any(stage.terms.values()):
            return scores
        before, starts = replace(scores, stages=scores.stages[:position]), _without_trees(scores)
        columns, tables = dict(stage.columns), list[str]()
        for margin, terms in stage.terms.items():
            sums = [self._sum(before, trees) for trees in _slices(terms)]
            columns[margin] = inline_total([starts[margin], *sums])
            tables += (table for table in sums if table not in tables)
        named = ", ".join(["xgb_inputs.*", *(f"{table}.total AS {table}" for table in tables)])
        joins = "".join(f" JOIN {table} USING ({KEY})" for table in tables)
        joined = self._table(f"SELECT {named} FROM {self._inputs(before, columns.values())}{joins}")
        return replace(scores, stages=[replace(stage, columns=columns), *later]).reading(
            joined, KEY
        )

    def _sum(self, before: Scoring, trees: Sequence[str]) -> str:
        total = inline_total(list(map(self.engine.translated_tree, trees)))
        return self._table(f"SELECT {KEY}, {total} AS total FROM {self._inputs(before, trees)}")

    def _inputs(self, before: Scoring, readers: Iterable[str]) -> str:
        """A relation with the columns that the SQL in `readers` needs.

        Look-ups have columns for each tree, so there each slice computes only those that it names.
        """
        if not before.job.dialect.lookup_levels:
            return f"{self.stored(before)} AS xgb_inputs"
        stages: list[Stage] = []
        for stage in reversed(before.stages):
            words = set(re.findall(r"\w+", " ".join(readers)))
            columns = {name: sql for name, sql in stage.columns.items() if name in words}
            stages.insert(0, replace(stage, columns=columns))
            readers = columns.values()
        query = replace(before, stages=stages).query
        return f"({self.engine.translated(str(query))}) AS xgb_inputs"

    def _table(self, query: str) -> str:
        return self._tables.setdefault(query, f"xgb_stored_{len(self._tables)}")


def _without_trees(scores: Scoring) -> dict[str, str]:
    """SQL for what each margin starts from: its intercept and offset, or an earlier part's sum."""
    part = replace(scores.part, model=replace(scores.part.model, trees=(), weights=()))
    stages = scoring(scores.job, part, scores.source).stages
    return stages[position_of_sums(stages)].columns


def _slices(terms: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for stop, term in enumerate(terms, start=1):
        size += len(term)
        if size > SLICE_BYTES or stop == len(terms):
            yield terms[start:stop]
            start, size = stop, 0
