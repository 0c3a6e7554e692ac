"""Run the trees of a large query a slice at a time.

sqlglot and DuckDB each take some 20 kB for a split, so neither may see all the trees at once.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from xgb2sql.engines.duck import KEY
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.stage import Stage
from xgb2sql.sql.syntax.sums import inline_total
from xgb2sql.verification.feeds import DuckDB, Engine

SLICE_BYTES = 400_000
WHOLE_BYTES = 4_000_000  # of DuckDB's own SQL, which runs whole for as long as memory allows
DOUBLE = r"(?<![\w.])(-?\d*\.\d+|-?\d+(?=e))(e[-+]?\d+)?"
TEXT = r"'[^'\\]*'(?!')"
LIST_OR_TEXT = re.compile(r"(\[[-+.\de]+,[-+.,\de]+\])|'(?:[^'\\]|\\.)*'")
# What means the same in every engine, and so needs no translation.
PLAIN = re.compile(
    rf"(?:[ <>=,()]|-?[\d.]+(?:e[-+]?\d+)?(?!\w)|[a-z_][a-z0-9_]*(?![\w('])|{TEXT}"
    r"|(?:CASE|WHEN|THEN|ELSE|END|IF|OR|IS|NOT|NULL|IN|TRUE|FALSE)\b)*+"
)


def is_too_large(parts: Sequence[Scoring], engine: Engine) -> bool:
    columns = (sql for part in parts for stage in part.stages for sql in stage.columns.values())
    limit = SLICE_BYTES if engine.stands_in else WHOLE_BYTES
    return isinstance(engine, DuckDB) and sum(map(len, columns)) > limit


@dataclass
class Slices:
    """The tables to make first, in our scratch DuckDB."""

    dialect: Dialect
    engine: Engine
    tables: dict[str, str] = field(default_factory=dict)  # each name, by the query for its rows
    _read: dict[str, str] = field(default_factory=dict)  # each translation, by the dialect's text

    def stored(self, scores: Scoring) -> str:
        return self._table(self._query(scores))

    def rest_of(self, scores: Scoring) -> Scoring:
        """The query from its sums on, in which a column takes the place of each slice."""
        summing = (i for i, stage in enumerate(scores.stages) if any(stage.terms.values()))
        if not (position := next(summing, None)):
            return scores
        stage, *later = scores.stages[position:]
        before = replace(scores, stages=scores.stages[:position])
        columns, totals = dict(stage.columns), list[str]()
        for name, terms in stage.terms.items():
            substitutes = []
            for run in _runs(terms):
                total = inline_total(list(map(self._translated, run)))
                inputs = self._inputs(before, run)
                totals.append(self._table(f"SELECT {KEY}, {total} AS total FROM {inputs}"))
                substitutes += [totals[-1], *[self.dialect.number(0.0)] * (len(run) - 1)]
            columns[name] = _substituted(columns[name], terms, substitutes)
        inputs = self._inputs(before, columns.values())
        named = ["xgb_inputs.*", *(f"{table}.total AS {table}" for table in dict.fromkeys(totals))]
        joins = (f" JOIN {table} USING ({KEY})" for table in dict.fromkeys(totals))
        relation = self._table(f"SELECT {', '.join(named)} FROM {inputs}{''.join(joins)}")
        stages = [replace(stage, columns=columns, terms={}), *later]
        return self.rest_of(replace(scores, stages=stages).reading(relation, KEY))

    def _inputs(self, before: Scoring, readers: Iterable[str]) -> str:
        """Look-ups have a column for each tree, so each slice makes only its own."""
        if not self.dialect.lookup_levels:
            return f"{self.stored(before)} AS xgb_inputs"
        stages: list[Stage] = []
        for stage in reversed(before.stages):
            read = set(re.findall(r"\w+", " ".join(readers)))
            columns = {name: sql for name, sql in stage.columns.items() if name in read}
            stages.insert(0, replace(stage, columns=columns))
            readers = columns.values()
        return f"({self._query(replace(before, stages=stages))}) AS xgb_inputs"

    def _query(self, scores: Scoring) -> str:
        if (sql := str(scores.query)) not in self._read:
            self._read[sql] = self._around_lists(sql)
        return self._read[sql]

    def _table(self, sql: str) -> str:
        return self.tables.setdefault(sql, f"xgb_stored_{len(self.tables)}")

    def _translated(self, term: str) -> str:
        """sqlglot would take most of verify's time, and most trees differ only in their doubles."""
        if not self.engine.stands_in:
            return term
        plain = self._doubles.sub(_in_duckdb, term)
        return plain if PLAIN.fullmatch(plain) else self._around_lists(term)

    def _around_lists(self, sql: str) -> str:
        """Translated, but for the long lists of numbers that look-ups have."""
        lists: list[str] = []

        def set_aside(found: re.Match[str]) -> str:
            if not found[1]:
                return found[0]
            lists.append(self._doubles.sub(_in_duckdb, found[1]))
            return f"[xgb_list_{len(lists) - 1}]"

        if not (self.dialect.lookup_levels and self.engine.stands_in):
            return self.engine.translated(sql)
        translated = self.engine.translated(LIST_OR_TEXT.sub(set_aside, sql))
        return re.sub(r"\[xgb_list_(\d+)\]", lambda found: lists[int(found[1])], translated)

    @cached_property
    def _doubles(self) -> re.Pattern[str]:
        """The dialect's literal for a double, or else a text, which is to stay as it is."""
        before, after = map(re.escape, re.split(r"\{\w+\}", self.dialect.double))
        return re.compile(rf"{before}{DOUBLE}{after}|{TEXT}|\bIFF(?=\()")


def _in_duckdb(found: re.Match[str]) -> str:
    if found[1]:
        return found[1] + (found[2] or "e0")
    return "IF" if found[0] == "IFF" else found[0]


def _runs(terms: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for stop, term in enumerate(terms, start=1):
        size += len(term)
        if size > SLICE_BYTES or stop == len(terms):
            yield terms[start:stop]
            start, size = stop, 0


def _substituted(sql: str, terms: Sequence[str], substitutes: Sequence[str]) -> str:
    """From the end, since the sum starts with an intercept that a constant tree may equal."""
    pieces, stop = list[str](), len(sql)
    for term, substitute in zip(reversed(terms), reversed(substitutes), strict=True):
        start = sql.rindex(term, 0, stop)
        pieces += sql[start + len(term) : stop], substitute
        stop = start
    return sql[:stop] + "".join(reversed(pieces))
