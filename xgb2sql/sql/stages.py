"""The steps of the scoring query: inputs, bins if compact, margins, and those of the link."""

from collections.abc import Iterable

from xgb2sql.job import Job
from xgb2sql.sql.compact import BinnedConditions, CompactTreeWriter
from xgb2sql.sql.conditions import Conditions, FilledConditions
from xgb2sql.sql.inputs import prepared
from xgb2sql.sql.links import LinkWriter, Stage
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
    if part.compact and model.trees:
        writer: TreeWriter = CompactTreeWriter(BinnedConditions(model, inputs, dialect, names))
    else:
        kind = FilledConditions if dialect.fill_missing else Conditions
        writer = TreeWriter(kind(model, inputs, dialect, names))
    terms: list[list[str]] = [[] for _ in margins]
    for tree in model.trees:
        terms[tree.output].append(writer.write(tree.root))
    for weight in model.weights:
        terms[weight.output].append(writer.weighted(weight))

    # What a split model brings from the statement before, and passes to the one after.
    brought = [] if part.first else handed.sums
    passed = {} if part.last else {name: values[i] for i, name in handed.values.items()}
    starts = brought or [writer.leaf(intercept) for intercept in model.intercepts]
    sums = {name: total(starts[i], terms[i], dialect) for i, name in enumerate(margins)}

    conditions = writer.conditions
    stages = [
        Stage(names.new("inputs"), passed | _unchanged(brought) | conditions.inputs, fenced=True)
    ]
    if isinstance(conditions, BinnedConditions):
        stages.append(
            Stage(names.new("bins"), _unchanged([*passed, *brought]) | conditions.bins, fenced=True)
        )
    stages.append(Stage(names.new("margins"), _unchanged(passed) | sums, fenced=part.last))
    if not part.last:
        return [*stages, Stage("handover", _unchanged(handed.columns) | {**source.constants})]

    link = LinkWriter(job, margins, dialect, names)
    remedy = "Choose other --class-labels."
    outputs = [column(name, dialect, remedy) for name in job.output_columns]
    scores = Stage("scores", dict(zip(outputs, link.outputs(), strict=True)) | {**source.constants})
    return [*stages, *link.stages, scores]


def _unchanged(columns: Iterable[str]) -> dict[str, str]:
    return {name: name for name in columns}
