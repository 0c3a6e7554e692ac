"""From the user's own pandas code to formulas, by running it on stand-ins for the raw columns.

standin.py is what the code is given, and patches.py catches the calls that go around it. The
handlers in selection.py, joins.py, methods.py, dummies.py, branching.py and fitted.py work on whole
tables, and apply the functions of numeric.py, labels.py, text.py and dates.py to each column's
Value. features.py turns the last table into a Preparation. docs/development.md follows one line.
"""

import copy
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.expressions import Expressions
from xgb2sql.options import Data, ModelOptions
from xgb2sql.preparation.estimators import Member, is_library, transformed
from xgb2sql.preparation.schema import read
from xgb2sql.preparation.tracing import branching, methods
from xgb2sql.preparation.tracing.features import TracedCode, features_of, summarize
from xgb2sql.preparation.tracing.inputs import RawColumns
from xgb2sql.preparation.tracing.patches import tracing
from xgb2sql.preparation.tracing.standin import StandIn
from xgb2sql.preparation.tracing.tables import RowSelection, Traced
from xgb2sql.preparation.tracing.trace import CURRENT, Line, Trace
from xgb2sql.preparation.tracing.values import TRUE

__all__ = ["TracedCode", "branching", "methods", "trace"]  # importing those two registers handlers

TRACED_ROWS = 20_000  # and one more for each label that those lack
MAX_RUNS = 5


def trace(
    members: Sequence[Member], front: int, options: ModelOptions, data: Data, freeze: bool
) -> TracedCode:
    """The code runs again whenever it names a label that the data lacks, to learn of that too."""
    rows = _rows(read(data), members[0], options)
    frame = rows.reset_index(drop=True) if freeze else _sample(rows)
    is_array = isinstance(data, np.ndarray)
    mentioned: dict[str, set[str]] = {}
    steps = [step for member in members for _, step in member.steps]
    given = dict.fromkeys(_made_columns(options, frame), False)

    for run in count(1):
        graph, known = Expressions(), copy.deepcopy(mentioned)
        current = Trace(RawColumns(graph, len(frame), mentioned), graph, freeze, front, given)
        with tracing(current, steps):
            values = [current.inputs.add(name, series) for name, series in frame.items()]
            tables = []
            for member in members:
                real = frame.to_numpy(copy=True) if is_array else frame.copy()
                start = Traced(real, list(values), RowSelection(np.arange(len(frame)), TRUE))
                tables.append(_run(member, StandIn(start)))
            features = [features_of(*pair) for pair in zip(members, tables, strict=True)]

            inputs = {column.name for column in current.inputs.columns}
            untaken = dict.fromkeys(current.assigned & given.keys() - inputs, True)
            learned = any(own - known.get(name, set()) for name, own in mentioned.items())
            if run == MAX_RUNS or not (learned or untaken):
                return summarize(members, tables[0], features, frame, is_array)
        given |= untaken
    raise AssertionError


def _run(member: Member, rows: StandIn) -> Any:
    steps = [step for _, step in member.steps]
    with suppress(Exception):  # the code may keep what it is given in its own objects
        steps = [step if hasattr(step, "__code__") else copy.deepcopy(step) for step in steps]
    try:
        return transformed(rows, map(CURRENT.get().replaced, steps))
    except Xgb2SqlError:
        raise
    except Exception as error:
        frames = [f for f, _ in traceback.walk_tb(error.__traceback__)]
        places = zip(frames, traceback.extract_tb(error.__traceback__), strict=True)
        own = [at for frame, at in places if not is_library(frame.f_globals.get("__name__"))]
        line = (
            f" at {Line(own[-1].filename, own[-1].lineno or 0, own[-1].line or '')}" if own else ""
        )
        remedy = (
            "Give raw rows that it can prepare. If it can prepare these, write that line in "
            "another way."
        )
        if "RangeIndex" in str(error):
            remedy = "A table has no index, so the code gets none. Make it a column."
        raise Xgb2SqlError(
            f"The code in front of the model raises an error on {flag('data')}{line}: "
            f"{type(error).__name__}: {' '.join(str(error).split())[:200].rstrip('.')}. {remedy}"
        ) from None


def _rows(rows: Any, member: Member, options: ModelOptions) -> Any:
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        names = options.feature_names if member.place else None
        rows = pd.DataFrame(rows, columns=names or [f"f{i}" for i in range(rows.shape[1])])
    if not isinstance(rows, pd.DataFrame) or rows.empty:
        raise Xgb2SqlError(
            f"To compile your own code, xgb2sql runs it. Give {flag('data')} some raw rows, as the "
            "pandas frame that the code takes, or as a Parquet file."
        )
    if not all(isinstance(name, str) for name in rows):
        raise Xgb2SqlError(f"The columns of {flag('data')} need names. Give them the table's.")
    # A pipeline that knows its columns may be given others too, such as a key or the label.
    known = getattr(member.steps[0][1], "feature_names_in_", ())
    return rows[list(known)] if len(known) and set(known) <= set(rows) else rows


def _sample(rows: Any) -> Any:
    chosen = np.arange(len(rows)) < TRACED_ROWS
    if not chosen.all():
        for _, column in rows.items():
            with suppress(TypeError):  # a column of lists has no labels
                firsts = ~column.duplicated().to_numpy()
                chosen |= firsts & (
                    firsts.sum() < (TRACED_ROWS if column.dtype.kind == "O" else 500)
                )
    return rows[chosen].reset_index(drop=True)


def _made_columns(options: ModelOptions, frame: Any) -> list[str]:
    given = options.columns or ()
    entries = [given] if isinstance(given, str) else given
    names = entries if isinstance(entries, Mapping) else [x.partition("=")[0] for x in entries]
    return [name for name in names if name not in frame]
