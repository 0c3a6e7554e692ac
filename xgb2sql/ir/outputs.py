"""The output columns: one list, for the SQL, dbt's YAML, a function's signature and verify."""

import enum
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from xgb2sql.ir.decisions import Points
from xgb2sql.ir.explanation import Explanation
from xgb2sql.ir.model import Link
from xgb2sql.ir.scorer import Scorer


class Role(enum.Enum):
    SCORE = enum.auto()
    CLASS = enum.auto()
    POINTS = enum.auto()
    BAND = enum.auto()
    MARGIN = enum.auto()
    CONTRIBUTION = enum.auto()
    REASON = enum.auto()
    REASON_CONTRIBUTION = enum.auto()


class Output(NamedTuple):
    name: str
    role: Role
    type: Literal["DOUBLE", "BIGINT", "TEXT"] = "DOUBLE"
    description: str = ""  # for documentation, where the role does not say it all
    optional: bool = False  # it may be NULL on a row that has a score


def outputs_of(scorer: Scorer, margin: bool) -> list[Output]:
    def each(stem: str, count: int = scorer.scores) -> list[str]:
        labelled = (scorer.multiclass or scorer.multi_label) and count == scorer.scores
        suffixes: Sequence[object] = scorer.classes if labelled else range(count)
        return [stem] if count == 1 else [f"{stem}_{suffix}" for suffix in suffixes]

    outputs = []
    if scorer.model.objective.link is not Link.STEP:
        stem = "probability" if scorer.classes else "prediction"
        outputs += [Output(name, Role.SCORE) for name in each(stem)]
    if scorer.classes:
        is_text = isinstance(scorer.class_values[0], str)
        names = each("predicted_class", scorer.scores if scorer.multi_label else 1)
        outputs += [Output(name, Role.CLASS, "TEXT" if is_text else "BIGINT") for name in names]
    if scorer.points:
        outputs.append(Output("points", Role.POINTS, description=_scale(scorer, scorer.points)))
    if scorer.bands:
        is_partial = scorer.bands[-1].bound is not None
        outputs.append(
            Output("band", Role.BAND, "TEXT", _bounds(scorer, outputs[0].name), is_partial)
        )
    if margin:
        outputs += [Output(name, Role.MARGIN) for name in each("margin", scorer.model.outputs)]
    return outputs


def _scale(scorer: Scorer, points: Points) -> str:
    label, more = scorer.classes[-1] if scorer.classes else 1, points.to_double > 0
    return (
        f"{points.base:.9g} at odds of {points.odds:.9g} to 1 against class {label}, and "
        f"{abs(points.to_double):.9g} {'more' if more else 'fewer'} each time those odds double."
    )


def _bounds(scorer: Scorer, score: str) -> str:
    bounded = [f"{name} from {bound:.9g}" for name, bound in scorer.bands if bound is not None]
    rest = "NULL" if len(bounded) == len(scorer.bands) else scorer.bands[-1].name
    return (
        f"By {'points' if scorer.points else score}: {', '.join(bounded)}, and {rest} below that."
    )


def explaining(explanation: Explanation) -> list[Output]:
    """The output columns of an explanation. They come after the scores."""
    share = "A SHAP value, or the baseline. Together they sum to the margin."
    partial = explanation.where is not None
    outputs = [
        Output(name, Role.CONTRIBUTION, description=share, optional=partial)
        for name in explanation.contribution_names
    ]
    for words, amount in explanation.reason_names:
        outputs += (
            Output(words, Role.REASON, "TEXT", optional=True),
            Output(amount, Role.REASON_CONTRIBUTION, "DOUBLE", f"What {words} adds.", True),
        )
    return outputs


def named(outputs: Iterable[Output], role: Role) -> list[str]:
    return [output.name for output in outputs if output.role is role]
