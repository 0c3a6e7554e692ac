"""From the input columns to the values that the trees test."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.formulas import Call, Formula, Input, Lookup, Preparation, Shared, StepFunction
from xgb2sql.ir.model import Model
from xgb2sql.ir.scorer import Scorer
from xgb2sql.passes.fold import fold
from xgb2sql.sql.parts import Part
from xgb2sql.sql.query.columns import cleaned
from xgb2sql.sql.query.formulas import MANY_LABELS, FormulaWriter, repeating
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.stage import Stages, unchanged

TERMS_PER_COLUMN = 50  # Trino compiles a column into one method, and takes minutes for 300


class Inputs(NamedTuple):
    """What goes into the stage `inputs`."""

    model: Model  # the part's, with its preparation folded into the splits
    values: dict[int, str]  # SQL for each feature that it uses
    carried: dict[str, str]  # SQL, by name, for the columns that later stages need
    offset: str | None  # the name of one of those
    scorable: str | None  # a condition on those, true for a row that gets a score

    def offset_plus(self, intercept: str) -> str:
        return f"{self.offset} + {intercept}" if self.offset else intercept


def features(
    scorer: Scorer, part: Part, values: Mapping[int, str], carried: dict[str, str], stages: Stages
) -> Inputs:
    """`values` is SQL for each input column. A preparation adds the stages that it needs."""
    dialect, names = stages.dialect, stages.names
    preparation = scorer.preparation or Preparation(())
    model, formulas = fold(part.model, scorer)
    columns = {
        index: cleaned(column, values[index], scorer.feature_of(index), dialect)
        for index, column in scorer.used.items()
    }
    required: Sequence[Formula] = preparation.required if part.last else ()
    writer = FormulaWriter(columns, stages, scorer.columns)
    if required or not all(isinstance(f, Input) for f in formulas.values()):
        named = {index: names.once_read(scorer.columns[index].name) for index in columns}
        stages.add("raw_columns", carried | {named[index]: sql for index, sql in columns.items()})
        carried, columns = unchanged(carried), named
        writer = FormulaWriter(columns, stages, scorer.columns)
        if preparation.traced:
            wanted = [*formulas.values(), *required]
            preparation, wanted = _guarded(preparation, wanted, dialect)
            formulas, required = dict(zip(formulas, wanted, strict=False)), wanted[len(formulas) :]
        preparation, formulas = _with_tables_shared(preparation, formulas, model)
        if dialect.needs_short_sums:
            preparation, formulas = _with_short_sums(preparation, formulas)
        offsets = [] if scorer.offset is None else [Input(scorer.offset)]
        writer.share(
            preparation, [*formulas.values(), *required, *offsets], carried, preparation.names
        )
        if dialect.max_steps and len(stages.done) > dialect.max_steps:
            raise Xgb2SqlError(
                f"The features take {len(stages.done)} steps, one after the other, and "
                f"{dialect.title} allows {dialect.max_steps}. Compute some of them in the table, "
                f"and name them in {flag('columns')}."
            )

    conditions, offset, scorable = list(map(writer.is_present, required)), None, None
    if scorer.offset is not None:
        conditions.append(f"{columns[scorer.offset]} IS NOT NULL")
        if part.first:
            offset = names.new("base_margin")
            carried = carried | {offset: f"COALESCE({columns[scorer.offset]}, {writer.sql(0.0)})"}
    if conditions and part.last:
        starts = range(0, len(conditions), TERMS_PER_COLUMN)
        groups = (writer.all_of(conditions[i : i + TERMS_PER_COLUMN]) for i in starts)
        flags = dict(zip(names.numbered("scorable", len(starts)), groups, strict=True))
        carried, scorable = carried | flags, " AND ".join(flags)
    sql = {index: writer.sql(formula) for index, formula in formulas.items()}
    return Inputs(model, sql, carried, offset, scorable)


def _guarded(
    preparation: Preparation, wanted: list[Formula], dialect: Dialect
) -> tuple[Preparation, list[Formula]]:
    from xgb2sql.passes.guards import guarded  # numpy takes longer to load than most jobs

    return guarded(preparation, wanted, dialect.has_infinity, repeating(dialect))


def _with_tables_shared(
    preparation: Preparation, wanted: dict[int, Formula], model: Model
) -> tuple[Preparation, dict[int, Formula]]:
    """A long table of values gets a step of its own, since `inputs` may need a feature twice."""
    shared, names, wanted = list(preparation.shared), dict(preparation.names), dict(wanted)
    for index, formula in wanted.items():
        if isinstance(formula, Lookup | StepFunction) and len(formula.values) > MANY_LABELS:
            names[len(shared)], wanted[index] = model.features[index].name, Shared(len(shared))
            shared.append(formula)
    return replace(preparation, shared=tuple(shared), names=names), wanted


def _with_short_sums(
    preparation: Preparation, wanted: dict[int, Formula]
) -> tuple[Preparation, dict[int, Formula]]:
    """The pieces of a long sum become shared values, and so columns of their own."""
    pieces: list[Formula] = []

    def short(formula: Formula) -> Formula:
        if not isinstance(formula, Call):
            return formula
        terms = tuple(map(short, formula.arguments))
        if formula.function == "sum" and len(terms) > TERMS_PER_COLUMN:
            first, starts = len(pieces), range(0, len(terms), TERMS_PER_COLUMN)
            pieces.extend(Call("sum", terms[i : i + TERMS_PER_COLUMN]) for i in starts)
            terms = tuple(Shared(len(preparation.shared) + i) for i in range(first, len(pieces)))
        return Call(formula.function, terms)

    shared, wanted = list(map(short, preparation.shared)), {i: short(f) for i, f in wanted.items()}
    return replace(preparation, shared=(*shared, *pieces)), wanted
