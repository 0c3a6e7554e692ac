"""The steps of the scoring query: inputs, any for the trees, margins, and those of the link."""

from collections.abc import Iterable

from xgb2sql.job import Job
from xgb2sql.sql.compact import BinnedConditions, CompactTreeWriter
from xgb2sql.sql.conditions import Conditions, FilledConditions
from xgb2sql.sql.dialect import Dialect
from xgb2sql.sql.inputs import prepared
from xgb2sql.sql.links import LinkWriter, Stage
from xgb2sql.sql.lookups import LookupWriter, is_large
from xgb2sql.sql.names import PREFIX, Names, column
from xgb2sql.sql.parts import Handover, Part, handover
from xgb2sql.sql.source import Source, dialect_of
from xgb2sql.sql.trees import TreeWriter, total


def scoring_stages(job: Job, part: Part, source: Source) -> list[Stage]:
    dialect, model = dialect_of(job), part.model
    handed = Handover({}, []) if part.whole else handover(job)
    values = source.values if part.first else handed.values
    # Helpers and stages avoid every known name: engines would take one for a missing column, for
    # a kept one, or for the source table.
    taken = [*(source.names or ()), *handed.columns, *(f.name for f in job.model.used.values())]
    names = Names(dialect, taken, PREFIX if source.names is None else "")
    margins = names.numbered("margin", model.outputs) if part.last else handed.sums

    inputs = {i: prepared(f, values[i], model.missing, dialect) for i, f in model.used.items()}
    writer = _tree_writer(part, inputs, dialect, names)
    terms: list[list[str]] = [[] for _ in margins]
    for tree in model.trees:
        terms[tree.output].append(writer.term(tree.root))
    for weight in model.weights:
        terms[weight.output].append(writer.weighted(weight))

    # What a split model brings from the statement before, and passes to the one after.
    brought = [] if part.first else handed.sums
    passed = {} if part.last else {name: values[i] for i, name in handed.values.items()}
    starts = brought or [writer.leaf(intercept) for intercept in model.intercepts]
    sums = {name: total(starts[i], terms[i], dialect) for i, name in enumerate(margins)}

    first = passed | _unchanged(brought) | writer.conditions.inputs
    stages = [Stage(names.new("inputs"), first, fenced=True)]
    for name, columns in writer.stages.items():
        stages.append(
            Stage(names.new(name), _unchanged([*passed, *brought]) | columns, fenced=True)
        )
    stages.append(Stage(names.new("margins"), _unchanged(passed) | sums, fenced=part.last))
    if not part.last:
        return [*stages, Stage("handover", _unchanged(handed.columns) | {**source.constants})]

    link = LinkWriter(job, margins, dialect, names)
    remedy = "Choose other --class-labels."
    outputs = [column(name, dialect, remedy) for name in job.output_columns]
    scores = Stage("scores", dict(zip(outputs, link.outputs(), strict=True)) | {**source.constants})
    return [*stages, *link.stages, scores]


def _tree_writer(part: Part, inputs: dict[int, str], dialect: Dialect, names: Names) -> TreeWriter:
    if part.compact and part.model.trees:
        return CompactTreeWriter(BinnedConditions(part.model, inputs, dialect, names))
    if not dialect.fill_missing:
        return TreeWriter(Conditions(part.model, inputs, dialect, names))
    filled = FilledConditions(part.model, inputs, dialect, names)
    if dialect.lookup_levels and is_large(part.model):
        return LookupWriter(filled, names)
    return TreeWriter(filled)


def _unchanged(columns: Iterable[str]) -> dict[str, str]:
    return {name: name for name in columns}
