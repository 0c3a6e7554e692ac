"""What a model is, what it needs, and where it fits."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from xgb2sql.build.risks import input_risks, plain_remarks
from xgb2sql.build.scorer import Compiled
from xgb2sql.common.display import Block, Result, Section, Table, as_frame
from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.model import Label, count_splits, depth
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import SqlOptions
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, part_of
from xgb2sql.sql.publish.header import shown
from xgb2sql.sql.publish.statements import statement
from xgb2sql.sql.syntax.dialect import NAMES, load_dialect
from xgb2sql.sql.syntax.names import slug

# Programs may pick a size by its position, so later dialects come after the first six.
FIRST_DIALECTS = "bigquery", "databricks", "duckdb", "postgres", "snowflake", "spark"
VIEW_OVERHEAD = 200  # bytes for CREATE VIEW and a long name


@dataclass(frozen=True)
class Column:
    """A column that the table needs."""

    name: str
    type: str
    labels: Sequence[Label] | None


@dataclass(frozen=True)
class Size:
    """How large the SQL is in one dialect."""

    dialect: str
    bytes: int | None  # None if the dialect refuses the model, and then `refusal` says why
    compact_bytes: int | None
    fits_query: bool
    fits_view: bool
    refusal: str | None = None


@dataclass(frozen=True, repr=False)
class Summary(Result):
    """What `inspect` found."""

    fingerprint: str
    xgboost_version: str | None  # None for a dump, and for any other library
    objective: str
    trees: int
    rounds: int
    rounds_in_file: int
    splits: int
    depth: int
    best_iteration: int | None
    class_weight: float
    outputs: Sequence[str]
    columns: Sequence[Column]
    unused_features: Sequence[str]
    needs: Sequence[str]
    advice: Sequence[str]
    sizes: Sequence[Size]
    # The columns that your own code makes, each with the raw columns that it comes from.
    derived: Mapping[str, Sequence[str]] = field(default_factory=dict)
    points: tuple[float, float, float] | None = None  # as the option gives them
    bands: Mapping[str, float | None] = field(default_factory=dict)  # the lower bounds
    written_by: str = ""  # each library, with its release

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def to_frame(self) -> Any:
        """The columns that the table needs, as a pandas DataFrame."""
        return as_frame(
            ((c.name, c.type, c.labels) for c in self.columns), ["name", "type", "labels"]
        )

    def _facts(self) -> dict[str, object]:
        best = f"{self.best_iteration} (from 0; the file has {self.rounds_in_file:,} rounds)"
        facts: dict[str, object] = {
            "model": self.fingerprint,
            "written by": self.written_by,
            "objective": self.objective,
            "trees": f"{self.trees:,} in {counted(self.rounds, 'round')}",
            "splits": f"{self.splits:,}",
            "depth": self.depth,
            "best iteration": "none" if self.best_iteration is None else best,
            "class weight": "none" if self.class_weight == 1 else f"{self.class_weight:g}",
            "outputs": ", ".join(self.outputs),
        }
        if not self.trees:
            del facts["splits"], facts["depth"]
            facts["trees"] = "none"
        if self.points:
            base, odds, step = self.points
            facts["points"] = f"{base:g} at odds of {odds:g} to 1, {step:+g} when those double"
        if self.bands:
            facts["bands"] = ", ".join(
                shown(name) + (" below that" if bound is None else f" from {bound:.9g}")
                for name, bound in self.bands.items()
            )
        return facts

    def _blocks(self) -> list[Block]:
        columns = [(shown(c.name), c.type, listed(c.labels or (), most=8)) for c in self.columns]
        derived = [(shown(x), f"from {listed(raw, most=8)}") for x, raw in self.derived.items()]
        heading = "dialect", "bytes", "compact", "as a query", "as a view"
        sections: dict[str, Sequence[Block]] = {
            "Columns that the table needs": [Table(columns)] * bool(columns),
            "Columns that the SQL makes of them": [Table(derived)] * bool(derived),
            "Unused features": [listed(self.unused_features, 20)] * bool(self.unused_features),
            "Options that this model needs": self.needs or ["none"],
            "Worth knowing": self.advice,
            "Size": [
                Table(sorted(map(_size_row, self.sizes)), heading, left=1),
                *(f"{s.dialect}: {s.refusal}" for s in self.sizes if s.refusal),
            ],
        }
        filled = (Section(title, body) for title, body in sections.items() if body)
        return [Table(list(self._facts().items())), *filled]


def summarize(compiled: Compiled, options: SqlOptions, brief: bool = False) -> Summary:
    """A `brief` one lacks the advice and the sizes, which take nearly all of the time."""
    scorer, trained = compiled.provisional_scorer, compiled.origin.trained
    job, model = Job(scorer, options), scorer.model
    whole = part_of(job, range(len(model.trees)))
    settled = compiled.effective_options.category_codes or compiled.origin.pipeline
    lacking = {} if settled else trained.lacking_labels(model)
    dialects = {} if brief else dict.fromkeys([*FIRST_DIALECTS, *NAMES])
    unknown = "(a dump does not say which)"
    releases = (f"{own.library} {own.version or unknown}" for own in compiled.origin.models)
    return Summary(
        fingerprint=job.fingerprint,
        xgboost_version=trained.version if trained.library == "xgboost" else None,
        written_by=", ".join(dict.fromkeys(releases)),
        objective=model.objective.name,
        trees=len(model.trees),
        rounds=model.rounds,
        rounds_in_file=trained.model.rounds,
        splits=sum(count_splits(tree.root) for tree in model.trees),
        depth=max((depth(tree.root) for tree in model.trees), default=0),
        best_iteration=trained.best_iteration,
        class_weight=trained.class_weight,
        outputs=tuple(output.name for output in job.outputs),
        columns=tuple(
            Column(c.name, "category" if c.name in lacking.values() else c.description, c.labels)
            for index, c in scorer.used.items()
            if index != scorer.offset
        ),
        unused_features=tuple(c.name for i, c in enumerate(scorer.columns) if i not in scorer.used),
        needs=()
        if compiled.origin.pipeline
        else tuple(trained.needs(model, compiled.effective_options)),
        advice=() if brief else tuple(_advice(compiled, options)),
        sizes=tuple(_size(job, whole, name) for name in dialects),
        derived=_derived(scorer),
        points=scorer.points and (*scorer.points,),
        bands=dict(scorer.bands),
    )


def _derived(scorer: Scorer) -> dict[str, list[str]]:
    if not (preparation := scorer.preparation) or not preparation.traced:
        return {}
    made = [(name, preparation.shared[index]) for index, name in preparation.names.items()]
    made = [(name, formula) for name, formula in made if not name.startswith("_")]
    made += [(feature.name, scorer.formula(index)) for index, feature in scorer.model.used.items()]
    raw = {
        name: [scorer.columns[i].name for i in sorted(preparation.inputs_of([f]))]
        for name, f in made
    }
    return {name: columns for name, columns in raw.items() if columns != [name]}


def _advice(compiled: Compiled, options: SqlOptions) -> Iterator[str]:
    from xgb2sql.passes.merge import merge_trees

    scorer, trained = compiled.provisional_scorer, compiled.origin.trained
    model = scorer.model
    yield from plain_remarks(scorer)
    yield from input_risks(scorer, compiled.origin)
    if model.objective.log_odds and trained.class_weight != 1 and not scorer.shifts:
        yield f"{flag('undo_class_weight', True)} corrects the probabilities for scale_pos_weight"
    if not compiled.origin.pipeline:
        yield from trained.advice(scorer)
    if (
        not options.merge_trees
        and 2 * len(merged := merge_trees(model).trees) <= len(model.trees) > 0
    ):
        splits = sum(count_splits(tree.root) for tree in merged)
        yield (
            f"{flag('merge_trees', True)} would pay: it leaves {counted(len(merged), 'tree')} and "
            f"{counted(splits, 'split')}"
        )


def _size(job: Job, whole: Part, name: str) -> Size:
    dialect, scorer = load_dialect(name), job.scorer
    # A name that the engine does not allow takes a --column, which barely changes the size.
    renamed = {i: slug(c.name) + "_" for i, c in scorer.used.items() if dialect.objection(c.name)}
    options = replace(job.options, dialect=name)
    job = Job(replace(scorer, expressions=renamed | dict(scorer.expressions)), options)
    try:
        usual = statement(job, replace(whole, numbers_trees=True)).size
        compact = statement(job, replace(whole, compact=dialect.compacts)).size
    except Xgb2SqlError as error:
        return Size(name, None, None, False, False, str(error))
    smallest = min(usual, compact)
    query, view = (
        options.max_bytes or limit for limit in (dialect.max_query_bytes, dialect.max_view_bytes)
    )
    return Size(
        name,
        usual,
        compact,
        not query or smallest <= query,
        not view or smallest + VIEW_OVERHEAD <= view,
    )


def _size_row(size: Size) -> tuple[str, ...]:
    counts = ("-" if count is None else f"{count:,}" for count in (size.bytes, size.compact_bytes))
    return (
        size.dialect,
        *counts,
        *("fits" if fit else "no" for fit in (size.fits_query, size.fits_view)),
    )
