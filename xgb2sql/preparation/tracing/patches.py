"""Replace, while a trace lasts, the functions that would not hand a stand-in its own calls.

numpy's functions do that through __array_function__. pandas' top-level functions, constructors and
fitted objects have no such protocol. Each replacement acts as the original unless it is given a
stand-in, so other threads are not disturbed.
"""

import functools
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from pandas import DataFrame
from sklearn.base import BaseEstimator
from sklearn.preprocessing import FunctionTransformer

from xgb2sql.preparation.estimators import is_library
from xgb2sql.preparation.tracing import fitted, joins, selection
from xgb2sql.preparation.tracing.dummies import with_surplus
from xgb2sql.preparation.tracing.scalars import Scalar, of_math
from xgb2sql.preparation.tracing.standin import StandIn, perform, run, stand_ins
from xgb2sql.preparation.tracing.state import nested, own_functions, preserving
from xgb2sql.preparation.tracing.tables import RowSelection, Traced, checked, columns_in, spread
from xgb2sql.preparation.tracing.trace import CURRENT, Trace

PANDAS = ["to_numeric", "to_datetime", "to_timedelta", "get_dummies", "cut", "qcut", "concat"]
PANDAS += ["merge", "isna", "isnull", "notna", "notnull", "unique", "factorize"]
MATH = ["log", "log1p", "log2", "log10", "exp", "sqrt", "pow", "sin", "cos", "fabs"]
MATH += ["isnan", "isinf"]
MISSING_TESTS = ("pandas.isna", "pandas.isnull", "pandas.notna", "pandas.notnull")
ONE_AT_A_TIME = threading.RLock()  # two traces at once would restore each other's replacements


@contextmanager
def tracing(trace: Trace, steps: Sequence[Any]) -> Iterator[None]:
    """The user's modules may have imported an original by name, and a step may hold one."""
    functions = own_functions(steps)
    namespaces = [f.__globals__ for f in functions]
    namespaces += (vars(x) for x in nested(steps) if isinstance(x, FunctionTransformer))
    with ONE_AT_A_TIME, ExitStack() as undo:
        undo.callback(CURRENT.reset, CURRENT.set(trace))
        undo.enter_context(preserving(functions, trace.refitted))
        for owner, name, replacement in list(_replacements()):
            trace.replacements[id(original := vars(owner)[name])] = replacement
            undo.callback(setattr, owner, name, original)
            setattr(owner, name, replacement)
        for namespace in {id(own): own for own in namespaces}.values():
            for name, value in list(namespace.items()):
                if (replacement := trace.replaced(value)) is not value:
                    undo.callback(operator.setitem, namespace, name, value)
                    namespace[name] = replacement
        yield


def _replacements() -> Iterator[tuple[Any, str, Any]]:
    for name in PANDAS:
        original = with_surplus(pd.get_dummies) if name == "get_dummies" else getattr(pd, name)
        yield pd, name, _function(f"pandas.{name}", original)
    for name in "array", "asarray":
        yield np, name, _function(f"numpy.{name}", getattr(np, name))
    for name in "DataFrame", "Series", "Categorical", "DatetimeIndex":
        yield pd, name, _Constructor(getattr(pd, name))
    yield scipy.sparse, "csr_matrix", _Constructor(scipy.sparse.csr_matrix)
    for name in MATH:
        yield math, name, partial(of_math, name, getattr(math, name))
    yield np, "c_", _Columns(np.c_)
    yield scipy.sparse, "hstack", _function("numpy.hstack", scipy.sparse.hstack)
    owner = next(kind for kind in DataFrame.__mro__ if "align" in vars(kind))
    yield owner, "align", _Method(vars(owner)["align"], _align)
    for kind in {base for leaf in _subclasses(BaseEstimator) for base in leaf.__mro__}:
        is_own = not is_library(kind.__module__)
        for name, method in (
            ("transform", _transform),
            ("fit", _fit),
            ("fit_transform", _fit_transform),
        ):
            if name in vars(kind) and not (is_own and name == "transform"):
                yield kind, name, _Method(vars(kind)[name], _remember if is_own else method)


def _function(name: str, original: Any) -> Any:
    @functools.wraps(original)
    def replacement(*arguments: Any, **settings: Any) -> Any:
        if not (trace := CURRENT.get(None)) or (trace.depth and name.startswith("numpy")):
            return original(*arguments, **settings)
        if name in MISSING_TESTS and type(x := arguments[0]) is Scalar:
            missing = x.compute("isnan", x)
            return missing if ".is" in name else x.compute("logical_not", missing)
        return perform(name, original, *arguments, **settings)

    return replacement


class _Constructor:
    """It stands for a class, and differs from it only when it is called."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __call__(self, *arguments: Any, **settings: Any) -> Any:
        return _construct(self._original, *arguments, **settings)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._original)

    def __subclasscheck__(self, other: Any) -> bool:
        return issubclass(other, self._original)

    def __mro_entries__(self, _: Any) -> tuple[type]:
        return (self._original,)

    def __or__(self, other: Any) -> Any:
        return self._original | other

    __ror__ = __or__


def _construct(original: Any, /, *arguments: Any, **settings: Any) -> Any:
    trace = CURRENT.get(None)
    if original.__name__ == "DatetimeIndex" and list(map(type, arguments)) == [StandIn]:
        return pd.to_datetime(*arguments, **settings).dt  # people make one only for its parts
    if original.__name__ not in ("DataFrame", "Series") or not trace or trace.depth:
        return perform(original.__name__, original, *arguments, **settings)
    index = settings.get("index", arguments[1] if arguments[1:] else None)
    rows = trace.indexes.get(id(index), (None, None))[1]

    def handler(real: Any, data: Any = None, *_: Any, **__: Any) -> Traced:
        return _constructed(real, data, rows, index is not None)

    if any(True for _ in stand_ins((arguments, settings))):
        return perform("pandas.DataFrame", original, *arguments, **settings, handler=handler)
    real = original(*arguments, **settings)
    if is_library(sys._getframe(2).f_globals.get("__name__")):  # pandas makes many for itself
        return real
    if not arguments and not settings and original is DataFrame:
        rows = RowSelection(np.arange(0), trace.inputs.values[0])
    return StandIn(handler(real, *arguments, **settings)) if rows else real


def _constructed(real: Any, data: Any, rows: RowSelection | None, has_index: bool) -> Traced:
    parts = list(data.values()) if isinstance(data, dict) else [data]
    traced = [x for x in parts if isinstance(x, Traced) and x.rows]
    if rows is None:
        own = next(x.rows for x in traced if x.rows)
        rows = own if any(hasattr(x.real, "index") for x in traced) else own.renumbered()
        rows = own._replace(numbering=object()) if has_index else rows
    columns = list(columns_in(real))
    if isinstance(data, dict):
        values = [spread(data[name], column, rows)[0] for name, column in real.items()]
    else:
        values = spread(data, real, rows)[: len(columns)]
    values = [
        x if x.dtype == c.dtype != float else checked(x, c, rows)
        for x, c in zip(values, columns, strict=True)
    ]
    if isinstance(data, dict):
        values = [selection.made(x, c.name, c, rows) for x, c in zip(values, columns, strict=True)]
    return Traced(real, values, rows)


class _Columns:
    """np.c_"""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, tables: Any) -> Any:
        tables = tables if type(tables) is tuple else (tables,)
        return perform("numpy.c_", self._original.__getitem__, tables)


class _Method:
    """A replaced method. It binds the original first, which raises if this step lacks it."""

    def __init__(self, original: Any, traced: Callable[..., Any]) -> None:
        self._original, self._traced = original, traced

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        bound = self._original.__get__(instance, owner)
        if instance is None or not CURRENT.get(None):
            return bound
        return functools.wraps(bound)(lambda *a, **k: self._traced(instance, bound, *a, **k))


def _align(frame: Any, original: Any, other: Any, *arguments: Any, **settings: Any) -> Any:
    if type(other) is StandIn:
        return joins.align(frame, other, **settings)
    return original(other, *arguments, **settings)


def _transform(estimator: Any, original: Any, *arguments: Any, **settings: Any) -> Any:
    def handler(real: Any, X: Traced) -> Traced:
        return fitted.transform(real, estimator, X)

    return perform("transform", original, *arguments, **settings, handler=handler)


def _remember(estimator: Any, original: Any, *arguments: Any, **settings: Any) -> Any:
    """Any state that a fit replaces is put back at the end."""
    CURRENT.get().refitted.setdefault(id(estimator), (estimator, dict(vars(estimator))))
    return original(*arguments, **settings)


def _fit(estimator: Any, original: Any, *arguments: Any, **settings: Any) -> Any:
    trace = CURRENT.get()
    if any(True for _ in stand_ins((arguments, settings))):
        return run(partial(_remember, estimator, original), *arguments, **settings)
    is_within_a_fit = trace.depth > 0
    fit = partial(_remember, estimator, original) if is_within_a_fit else original
    return fit(*arguments, **settings)


def _fit_transform(estimator: Any, original: Any, *arguments: Any, **settings: Any) -> Any:
    if not arguments or type(arguments[0]) is not StandIn:
        return _fit(estimator, original, *arguments, **settings)
    return estimator.fit(*arguments, **settings).transform(arguments[0])


def _subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_subclasses, kind.__subclasses__()))
