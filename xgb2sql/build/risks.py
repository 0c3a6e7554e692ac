"""Signs, in the model itself, that the SQL may not give what its user expects."""

import math
import re
from collections.abc import Collection, Iterator, Mapping

from xgb2sql.common.errors import flag, note
from xgb2sql.common.text import listed
from xgb2sql.frontends.source import Origin
from xgb2sql.ir.columns import SPELLED_MISSING, Column
from xgb2sql.ir.model import Link, Objective
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import ModelOptions
from xgb2sql.passes.dummies import renamed
from xgb2sql.passes.sparse import Span, sparse_features


def warn(scorer: Scorer, origin: Origin, options: ModelOptions) -> None:
    trained = origin.trained
    for message in () if origin.pipeline else trained.warnings(scorer, options):
        note(message)
    if trained.classes and not scorer.classes and scorer.model.objective.log_odds:
        note(_on_lacking_classes(scorer.model.objective))
    for message in input_risks(scorer, origin):
        note(message)


def class_weight_risk(scorer: Scorer, origin: Origin) -> str | None:
    """For whoever is about to use the probabilities. A check of the SQL has no need of it."""
    weight = origin.trained.class_weight
    if scorer.shifts or not scorer.model.objective.log_odds or weight == 1:
        return None
    return (
        f"scale_pos_weight={weight:g} distorts this model's probabilities; "
        f"{flag('undo_class_weight', True)} corrects them."
    )


class OnInfinity(str):
    """A remark on infinite numbers alone. It is true of nearly every pipeline, and so is noise."""


def plain_remarks(scorer: Scorer) -> list[str]:
    return [remark for remark in scorer.remarks if not isinstance(remark, OnInfinity)]


def _on_lacking_classes(objective: Objective) -> str:
    message = (
        f"A classifier with {objective.name} gives only the column prediction. For probability and "
        f"predicted_class, pass {flag('threshold', 0.5)}."
    )
    if objective.link is Link.LOGISTIC:
        return message
    return (
        f"{message} Its own predict compares the log-odds with 0.5, and not the probability: to "
        f"match that, pass {flag('threshold', 1 / (1 + math.exp(-0.5)))}."
    )


def input_risks(scorer: Scorer, origin: Origin) -> Iterator[str]:
    if not origin.pipeline and (risk := sparse_risk(scorer)):
        yield risk
    for index, column in scorer.used.items():
        if column.is_text and index not in scorer.expressions and (risk := spelled(column)):
            yield risk


def sparse_risk(scorer: Scorer, spans: Mapping[int, Span] | None = None) -> str | None:
    if scorer.states_missing or not (found := sparse_features(scorer.model, spans)):
        return None
    names = listed((scorer.model.features[index].name for index in found), most=3)
    sign = "as missing, and these rows hold 0 and no gap" if spans else "as missing, and never as 0"
    return (
        f"This model seems to have been trained on a sparse matrix: it often saw {names} {sign}. "
        f"If so, the scores are wrong without {flag('missing', 0)}. If not, say so with "
        f"{flag('missing', 'nan')}."
    )


def only_rows_can_show_sparse(scorer: Scorer) -> bool:
    return not (scorer.preparation or scorer.states_missing or sparse_risk(scorer))


def renaming_risk(column: Column, values: Collection[object]) -> str | None:
    """`values` are those that the user's rows hold in this column."""
    if not (pair := renamed(column, values)):
        return None
    value, label = pair
    return (
        f"{column.name!r} holds {value!r}, which sets none of its dummies. xgboost forbids <, [ "
        f"and ] in names, so that dummy seems to have been renamed to {column.name}_{label}. "
        f"Turn {value!r} into {label!r} with {flag('columns')} and REPLACE."
    )


def spelled(column: Column) -> str | None:
    """A warning if the labels look like Python's spelling of values that are not text."""
    labels = set(map(str, column.labels or ()))
    values, name = labels - SPELLED_MISSING - {"None"}, column.name
    if values and values <= {"True", "False"}:
        kind, remedy = "booleans", f"CASE WHEN {name} THEN 'True' WHEN NOT {name} THEN 'False' END"
    elif values and all(re.fullmatch(r"-?\d+\.\d+(e[+-]\d+)?", value) for value in values):
        label = min(values)
        kind, remedy = "floats", f"CASE {name} WHEN {label} THEN '{label}' ... END"
    elif (absent := labels & SPELLED_MISSING) and not column.may_lack_first:  # NULL sets a dummy
        kind, remedy = "missing values", f"COALESCE({name}, '{min(absent)}')"
    else:
        return None
    return (
        f"The labels of {name!r} ({listed(sorted(labels))}) look like {kind} that went through "
        f"astype(str). SQL spells {kind} otherwise, so unless the table holds these very texts, "
        f'make them with {flag("columns")}, as in "{remedy}".'
    )
