"""The share of a model that one statement scores, and what it hands to the next."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from xgb2sql.ir.model import Model, Tree
from xgb2sql.sql.job import Job
from xgb2sql.sql.syntax.names import PREFIX, Names


@dataclass(frozen=True)
class Part:
    model: Model  # with this part's trees only, merged if the job asks for that
    trees: range  # their positions among the job's trees
    last: bool = True
    compact: bool = False
    number: int = 1
    term_tables: tuple[range, ...] = ()  # the lines in each, if explanations read tables
    numbers_trees: bool = False  # a comment gives each tree's position

    @property
    def first(self) -> bool:
        return self.number == 1

    @property
    def merged_trees(self) -> tuple[Tree, ...]:
        """The trees after merging, or none if merging did not reduce their number."""
        return self.model.trees if len(self.model.trees) < len(self.trees) else ()

    @property
    def whole(self) -> bool:
        return self.first and self.last


class Handover(NamedTuple):
    """The columns of a staging table. The input columns travel along, so no key is needed."""

    values: dict[int, str]
    sums: list[str]

    @property
    def columns(self) -> list[str]:
        return [*self.values.values(), *self.sums]


def part_of(job: Job, trees: range, number: int = 1, compact: bool = False) -> Part:
    model, last = job.scorer.model, trees.stop == len(job.scorer.model.trees)
    if len(trees) < len(model.trees):
        model = replace(model, trees=model.trees[trees.start : trees.stop])
    if job.options.merge_trees:
        from xgb2sql.passes.merge import merge_trees

        model = merge_trees(model)
    return Part(model, trees, last, compact, number)


def handover(job: Job) -> Handover:
    used = job.scorer.used
    taken = [*job.options.kept, *(column.name for column in used.values())]
    names = Names(job.dialect, taken, PREFIX)
    values = {index: names.new(column.name, "_raw") for index, column in used.items()}
    return Handover(values, names.numbered("partial_sum", job.scorer.model.outputs))
