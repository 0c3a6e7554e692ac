"""The stages after the scores: choose rows, bin their features, and join their explanations.

The user's rows need no key. The dialect's `row_key` says what stands in for one:

- "none": the subquery is lateral, and sees one row at a time.
- "number": rows are numbered, in a step that the engine promises to run only once.
- "bins": rows with the same bins have the same explanation, so the bins as text are the key.
  That holds however often the engine reads the rows, and in whatever order.
"""

from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from xgb2sql.ir.explanation import BASELINE, Explanation
from xgb2sql.ir.formulas import Number
from xgb2sql.ir.model import Feature
from xgb2sql.ir.scorer import Scorer
from xgb2sql.passes.twigs import FIRST_BIN, MISSING_BIN, Bins
from xgb2sql.sql.explain.request import require_support
from xgb2sql.sql.explain.subquery import MISSING, add_results, add_terms
from xgb2sql.sql.explain.tables import lines_of, stored_lines
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.query.columns import cleaned, number_in
from xgb2sql.sql.query.inputs import features
from xgb2sql.sql.syntax.dialect import Dialect, raw
from xgb2sql.sql.syntax.names import PREFIX, Names
from xgb2sql.sql.syntax.query import Lines, indented
from xgb2sql.sql.syntax.stage import Stage, Stages, chained, unchanged
from xgb2sql.sql.trees.cases import if_template

ALIAS = f"{PREFIX}explained"


class ExplanationWriter:
    def __init__(self, job: Job, explanation: Explanation, stages: Stages, scores: list[str]):
        require_support(job.dialect)
        self.job, self.explanation, self.stages, self.scores = job, explanation, stages, scores
        self.dialect, self.names = job.dialect, stages.names
        self.output = self.names.new("output")  # the margin to explain, or NULL for none
        # A text with 1 or 0 for each column that has words for a missing value, if any has.
        self.missing = [self.names.new("missing")] if explanation.when_missing else []

    def write(self, values: Mapping[int, str], part: Part, tables: Sequence[str]) -> list[Stage]:
        """`values` has the raw columns, which the stage with the scores has carried along."""
        inputs, offset = self._add_inputs(values, part.compact)
        wanted = self.explanation.contributions or ()
        shares = [self.names.new("share", f"_{n}") for n, _ in enumerate(wanted, start=1)]
        places = [
            (self.names.new("reason", f"_{n}"), self.names.new("push", f"_{n}"))
            for n in range(1, self.explanation.places + 1)
        ]
        joined = [*shares, *(name for pair in places for name in pair)]
        if inputs and joined:
            clauses, key = self._join(inputs, joined, part, tables)
            joined += key
        else:  # a model without splits
            null, clauses, joined = self.dialect.cast("NULL", "DOUBLE"), (), []
            shares, places = [self.dialect.number(0.0)] * len(shares), [(null, null)] * len(places)

        results = [*shares, self._baseline(offset)] if BASELINE in self._names else []
        for reason, push in places:
            results += self._words(reason), push
        columns = dict(zip(map(self.dialect.identifier, self._names), results, strict=True))
        last = Stage("explained", unchanged(self.scores) | columns, clauses=clauses, joined=joined)
        return [*self.stages.done, last]

    @property
    def _names(self) -> list[str]:
        return [output.name for output in self.job.outputs[len(self.scores) :]]

    def _add_inputs(self, values: Mapping[int, str], compact: bool) -> tuple[list[str], str | None]:
        """Returns the columns that the terms read, and the one with the offset."""
        scorer, terms, stages = self.job.scorer, self.job.terms, self.stages
        whole = Part(scorer.model, range(len(scorer.model.trees)), last=False)
        carried = unchanged(self.scores) | {self.output: self._chosen_output()}
        carried |= {name: self._missing_flags(values) for name in self.missing}
        found = features(scorer, whole, values, carried, stages)
        described = {index: found.model.features[index] for index in terms.features}
        named = {
            i: self.names.short() if compact else self.names.new(feature.name, "_value")
            for i, feature in described.items()
        }
        columns = {named[index]: found.values[index] for index in named}
        stages.add("values", found.carried | columns, fenced=True)
        stages.carried = list(found.carried)

        # As a key, the bins of rows that are not explained spread those rows over the workers.
        may_skip = self.explanation.where and self.dialect.row_key != "bins"
        skipped = f"{self.output} IS NULL" if may_skip else None
        inputs = {
            self.names.new(feature.name, "_bin" if terms.bins else "_term"): (
                _bin_of(named[index], feature, terms.bins[index], skipped, self.dialect)
                if terms.bins
                else _weighable(named[index], self.dialect)
            )
            for index, feature in described.items()
        }
        stages.add("binned", inputs, fenced=True)
        return list(inputs), found.offset

    def _chosen_output(self) -> str:
        scorer, dialect, explanation = self.job.scorer, self.dialect, self.explanation
        output = str(explanation.output)
        if explanation.output is None:
            cases = (f"WHEN {dialect.label(c)} THEN {i}" for i, c in enumerate(scorer.classes))
            output = f"CASE {dialect.identifier('predicted_class')} {' '.join(cases)} END"
        conditions = [f"{self.scores[0]} IS NOT NULL"] if scorer.may_reject else []
        conditions += [f"({explanation.where})"] if explanation.where else []
        return f"CASE WHEN {' AND '.join(conditions)} THEN {output} END" if conditions else output

    def _missing_flags(self, values: Mapping[int, str]) -> str:
        flags = []
        for each in self.explanation.when_missing:
            tests = (_is_missing(self.job.scorer, i, values[i], self.dialect) for i in each.columns)
            flags.append(f"CASE WHEN {' OR '.join(tests)} THEN '1' ELSE '0' END")
        return self.dialect.concat(*flags)

    def _join(
        self, inputs: list[str], results: list[str], part: Part, tables: Sequence[str]
    ) -> tuple[Lines, list[str]]:
        """The clauses that join the subquery, and the key that it brings, if any."""
        dialect, terms, stored = self.dialect, self.job.terms, f"{PREFIX}lines"
        inner = Stages(dialect, Names(dialect, (), PREFIX))
        add_terms(inner, terms, stored if part.term_tables else lines_of(terms.lines, dialect))
        chosen = f"WHERE {self.output} IS NOT NULL"

        def row(read: Callable[[str], str]) -> dict[str, str]:
            array = exp.Array(expressions=[raw(read(name)) for name in inputs])
            flags = {MISSING: read(*self.missing)} if self.missing else {}
            return {"output": read(self.output), "inputs": dialect.sql(array), **flags}

        def subquery(key: list[str]) -> Lines:
            add_results(inner, self.explanation, terms, key, results)
            query = chained(inner.done, dialect)
            if part.term_tables:
                query = stored_lines(self.job, part, tables).then(stored, query)
            return indented(query.lines)

        if dialect.row_key == "none":
            inner.add("rows", row(str), True, relation="", clauses=(chosen,))
            return ("CROSS JOIN LATERAL (", *subquery([]), f") AS {ALIAS}"), []

        own, key = self._add_key(inputs), self.names.new("explained_key")
        grouped = row("MIN({})".format)
        clauses = chosen, "GROUP BY 1"
        if dialect.row_key == "bins":  # Spark would copy the trees into a WHERE, many times over
            clauses = "GROUP BY 1", f"HAVING MIN({self.output}) IS NOT NULL"
        inner.add("rows", {key: own} | grouped, relation=self.stages.last, clauses=clauses)
        ending = [f") AS {ALIAS} ON {key} = {own}"]
        ending += [f"ORDER BY {own}"] if dialect.row_key == "number" else []
        return ("LEFT JOIN (", *subquery([key]), *ending), [key]

    def _add_key(self, inputs: list[str]) -> str:
        name, is_number = self.names.new("key"), self.dialect.row_key == "number"
        numbers = f"COALESCE({self.output}, -1)", *inputs
        parts = *(self.dialect.cast(number, "TEXT") for number in numbers), *self.missing
        # For a key that might be NULL, Spark adds a filter, and never finishes planning it.
        text = "COALESCE(CONCAT({}), '')".format(", ',', ".join(parts))
        sql = "ROW_NUMBER() OVER ()" if is_number else text
        self.stages.add("keyed", unchanged(inputs) | {name: sql}, materialized=is_number)
        if not (barrier := self.dialect.filter_barrier(name)):
            return name
        same = self.names.new("key")
        self.stages.add("fenced", unchanged(inputs) | {same: barrier})
        return same

    def _baseline(self, offset: str | None) -> str:
        starts = map(self.job.scorer.model.library.written, self.job.scorer.intercepts)
        means = [start + mean for start, mean in zip(starts, self.job.terms.means, strict=True)]
        cases = (f"WHEN {i} THEN {self.dialect.number(means[i])}" for i in self.job.explained)
        baseline = f"CASE {self.output} {' '.join(cases)} END"
        return f"{offset} + {baseline}" if offset else baseline

    def _words(self, reason: str) -> str:
        labels = map(self.dialect.label, self.explanation.words)
        cases = " ".join(f"WHEN {n} THEN {label}" for n, label in enumerate(labels, start=1))
        return self.dialect.cast(f"CASE {reason} {cases} END" if cases else "NULL", "TEXT")


def _is_missing(scorer: Scorer, index: int, sql: str, dialect: Dialect) -> str:
    """It tests the column and not its features, which an imputer may have filled."""
    value = cleaned(scorer.columns[index], sql, scorer.feature_of(index), dialect)
    if isinstance(reading := scorer.reading(index), Number):
        value = number_in(reading, value, dialect)
    return f"({value}) IS NULL"


def _bin_of(value: str, feature: Feature, bins: Bins, skipped: str | None, dialect: Dialect) -> str:
    """SQL for the value's bin. A row that meets the condition `skipped` is not searched."""
    cases = [f"WHEN {value} IS NULL{f' OR {skipped}' if skipped else ''} THEN {MISSING_BIN}"]
    for number, code in enumerate(bins.codes, start=FIRST_BIN + 1):
        label = dialect.member(feature.labels[code] if feature.labels else code)
        cases.append(f"WHEN {value} = {label} THEN {number}")
    starts = list(map(feature.boundary, bins.thresholds))
    return f"CASE {' '.join(cases)} ELSE {_rank(value, starts, dialect)} END"


def _rank(value: str, starts: list[float], dialect: Dialect) -> str:
    if dialect.count_reached and starts[1:]:
        reached = dialect.count_reached.format(value=value, starts=",".join(map(repr, starts)))
        return dialect.cast(f"{FIRST_BIN} + {reached}", "INT")
    choice = if_template(dialect, ",")

    def search(low: int, high: int) -> str:
        if low == high:
            return str(FIRST_BIN + low)
        middle = (low + high) // 2
        below = f"{value} < {dialect.number(starts[middle])}"
        return choice.format(below, search(low, middle), search(middle + 1, high))

    return search(0, len(starts))


def _weighable(value: str, dialect: Dialect) -> str:
    """A feature as a linear model weighs it: 0 if it is missing, or too small for a float32."""
    tiny, zero = dialect.number(1e-46), dialect.number(0.0)
    return f"CASE WHEN ABS({value}) > {tiny} THEN {value} ELSE {zero} END"
