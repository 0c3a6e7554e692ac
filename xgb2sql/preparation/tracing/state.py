"""The user's own functions, and the objects that those can change when we run them."""

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from xgb2sql.preparation.estimators import is_library, transformed

States = Mapping[int, tuple[Any, dict[str, Any]]]  # estimators with their attributes, by their id


def nested(steps: Sequence[Any]) -> Iterator[Any]:
    """These steps, and their parameters at any depth, among which are the steps inside them."""
    for step in steps:
        yield step
        yield from step.get_params().values() if hasattr(step, "get_params") else ()


def own_functions(steps: Sequence[Any]) -> list[Any]:
    """Those among these steps at any depth, their `transform` methods, and those that they call."""
    pending, found = list[Any](), dict[Any, None]()
    for each in nested(steps):
        pending += [getattr(each, "func", each), getattr(type(each), "transform", None)]
    while pending:
        function = getattr(function := pending.pop(), "__func__", function)
        function = inspect.unwrap(function) if inspect.isfunction(function) else None
        if function and function not in found and not is_library(function.__module__):
            found[function] = None
            pending += _used_by(function)
    return list(found)


@contextmanager
def preserving(functions: Sequence[Any], refitted: States) -> Iterator[None]:
    """Put back the functions' globals, lists and dicts, and the estimators that they fit anew."""
    names = [(f.__globals__, name) for f in functions for name in f.__code__.co_names]
    bindings = [(space, name, space[name]) for space, name in names if name in space]
    used = (value for function in functions for value in _used_by(function))
    contents = [(value, copy.copy(value)) for value in used if type(value) in (dict, list)]
    try:
        yield
    finally:
        for space, name, value in bindings:
            space[name] = value
        # An estimator that was not fitted before stays as the code's last run left it.
        fitted = (pair for pair in refitted.values() if any(key[-1] == "_" for key in pair[1]))
        for value, before in (*contents, *((own.__dict__, state) for own, state in fitted)):
            value.clear()
            (value.update if type(value) is dict else value.extend)(before)


def tried(steps: Sequence[Any], rows: Any) -> Any:
    """What the steps make of real rows, with the rows and the user's objects left as they were."""
    functions = own_functions(steps)
    fitted = (x for function in functions for x in _used_by(function) if hasattr(x, "fit"))
    states = {id(x): (x, dict(vars(x))) for x in fitted if not inspect.isclass(x)}
    with preserving(functions, states):
        return transformed(copy.deepcopy(rows), copy.deepcopy(steps))


def _used_by(function: Any) -> Iterator[Any]:
    yield from map(function.__globals__.get, function.__code__.co_names)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            yield cell.cell_contents
