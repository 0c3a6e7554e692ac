"""The steps of the scoring query: columns, inputs, any for the trees, margins, and the link's."""

from xgb2sql.common.errors import flag
from xgb2sql.ir.model import Model
from xgb2sql.sql.explain.stages import ExplanationWriter
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Handover, Part, handover
from xgb2sql.sql.query.inputs import features
from xgb2sql.sql.query.links import LinkWriter
from xgb2sql.sql.query.source import Source
from xgb2sql.sql.syntax.names import PREFIX, Names, column
from xgb2sql.sql.syntax.stage import Stage, Stages, unchanged
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.compact import BinnedConditions, CompactTreeWriter
from xgb2sql.sql.trees.conditions import Conditions


def scoring_stages(job: Job, part: Part, source: Source) -> list[Stage]:
    scorer, dialect = job.scorer, job.dialect
    handed = Handover({}, []) if part.whole else handover(job)
    values = source.values if part.first else handed.values
    # Helpers and stages avoid every known name: engines would take one for a missing column, for
    # a kept one, or for the source table.
    taken = [*(source.names or ()), *handed.columns, *(c.name for c in scorer.used.values())]
    # The SQL of traced code reads like that code, with the columns under their own names.
    is_plain = scorer.preparation and scorer.preparation.traced and not scorer.expressions
    avoided = {name.lower() for name in source.names or ()}
    reusable = {c.name for c in scorer.used.values() if is_plain} - avoided
    names = Names(dialect, taken, PREFIX if source.names is None else "", reusable)
    margins = names.numbered("margin", part.model.outputs) if part.last else handed.sums

    # What a split model brings from the statement before, and passes to the one after.
    brought = [] if part.first else handed.sums
    onward = handover(job).values if job.explanation or not part.last else {}
    passed = {name: values[i] for i, name in onward.items()}
    stages = Stages(dialect, names)
    inputs = features(scorer, part, values, passed | unchanged(brought), stages)

    writer = _tree_writer(inputs.model, inputs.values, part.compact, stages)
    terms: list[list[str]] = [[] for _ in margins]
    shown: list[list[str]] = [[] for _ in margins]  # the same, with any comments
    is_numbered = part.numbers_trees and writer.has_separate_terms and not part.merged_trees
    for number, tree in enumerate(inputs.model.trees, part.trees.start):
        terms[tree.output].append(term := writer.term(tree.root))
        shown[tree.output].append(f"/* tree {number} */ {term}" if is_numbered else term)
    for weight in inputs.model.weights:
        terms[weight.output].append(term := writer.weighted(weight))
        shown[weight.output].append(term)
    starts = brought or [inputs.offset_plus(writer.leaf(i)) for i in scorer.intercepts]
    sums = {name: writer.total(starts[i], shown[i]) for i, name in enumerate(margins)}

    stages.add("inputs", inputs.carried | writer.conditions.inputs, fenced=True)
    stages.carried = list(inputs.carried)
    for name, columns in writer.stages.items():
        stages.add(name, columns, fenced=True)
    stages.carried = [name for name in stages.carried if name not in (*brought, inputs.offset)]
    apart = writer.has_separate_terms
    summed = {name: own if apart else [] for name, own in zip(margins, terms, strict=True)}
    stages.add("margins", sums, fenced=part.last or dialect.needs_short_sums, terms=summed)
    if not part.last:
        return [*stages.done, Stage("handover", unchanged(handed.columns))]

    if divisors := scorer.model.divisors:
        counts = zip(margins, map(float, divisors), strict=True)
        stages.add("means", {name: f"{name} / {dialect.number(count)}" for name, count in counts})
    outputs = LinkWriter(job, margins, stages).outputs()
    if inputs.scorable:
        outputs = [f"CASE WHEN {inputs.scorable} THEN {sql} END" for sql in outputs]
    remedy = f"Choose other {flag('class_labels')}."
    named = [column(output.name, dialect, remedy) for output in job.outputs[: len(outputs)]]
    scores = dict(zip(named, outputs, strict=True))
    if not job.explanation:
        return [*stages.done, Stage("scores", scores)]

    stages.carried = list(passed)
    stages.add("scores", scores)
    taken += [name for stage in stages.done for name in (stage.name, *stage.columns)]
    later = Stages(dialect, Names(dialect, taken, PREFIX), done=stages.done)
    return ExplanationWriter(job, job.explanation, later, named).write(
        onward, part, source.term_tables
    )


def _tree_writer(model: Model, inputs: dict[int, str], compact: bool, stages: Stages) -> TreeWriter:
    dialect, names = stages.dialect, stages.names
    if compact and model.trees and dialect.compacts:
        return CompactTreeWriter(BinnedConditions(model, inputs, dialect, names))
    own = dialect.tree_writer(model, inputs, names)
    return own or TreeWriter(Conditions(model, inputs, dialect, names))
