"""The values that verify tries in each raw column of traced code."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.ir.formulas import Call, Preparation, StepFunction
from xgb2sql.preparation.tracing.text import sample_times
from xgb2sql.preparation.tracing.trace import CURRENT

TESTS = ("lt", "le", "eq", "clip", "without")  # whose constants verify tries from both sides
MAX_CONSTANTS = 40  # for each column
EARLIEST_TIME = 1e13  # in microseconds; a smaller constant is no date that the user wrote


def samples_of(preparation: Preparation, used: frozenset[int]) -> dict[int, tuple[Any, ...]]:
    """The code's constants, and round numbers spread as the data is. No row is copied."""
    trace, constants = CURRENT.get(), defaultdict[int, set[float]](set)
    for formula in (*preparation.shared, *preparation.results, *preparation.required):
        found = list(formula.cuts) if isinstance(formula, StepFunction) else []
        if isinstance(formula, Call) and formula.function in TESTS:
            found = [x for x in formula.arguments if isinstance(x, float)]
        for index in preparation.inputs_of([formula]) if found else ():
            constants[index].update(x for x in found if x == 0 or 1e-30 < abs(x) < 1e30)

    samples: dict[int, tuple[Any, ...]] = {}
    for index in sorted(used):
        column, series = trace.inputs.columns[index], trace.inputs.series[index]
        own = sorted(constants[index], key=abs)
        if column.kind == "time":
            steps = (-86_400e6, -1e6, 0, 1e6)
            edges = [
                pd.Timestamp(x + step, unit="us")
                for x in own
                if x > EARLIEST_TIME
                for step in steps
            ]
            is_day = pd.api.types.infer_dtype(series) == "date"
            layout = "%Y-%m-%d" if is_day else "%Y-%m-%d %H:%M:%S"
            values: list[Any] = [t.strftime(layout) for t in (*sample_times(series), *edges)]
        elif column.is_text:
            is_numeric = "0" in trace.samples[index]
            near = [f"{x + step:.12g}" for x in own[:MAX_CONSTANTS] for step in (-0.01, 0, 0.01)]
            values = trace.samples[index] + near * is_numeric
        elif column.kind == "number":
            numbers = (
                pd.to_numeric(series).astype(float).replace([np.inf, -np.inf], np.nan).dropna()
            )
            spread = numbers.quantile(np.linspace(0.01, 0.99, 40)) if len(numbers) else ()
            sides = [
                math.nextafter(x, to)
                for x in own[:MAX_CONSTANTS]
                for to in (-math.inf, x, math.inf)
            ]
            values = [-1.0, 0.0, 1.0, *(float(f"{x:.3g}") for x in spread), *sides]
        else:
            continue
        samples[index] = tuple(dict.fromkeys(values))
    return {index: values for index, values in samples.items() if values}
