"""Keyword arguments, each declared once: as a key of a TypedDict, with its meaning below it.

Editors read those declarations themselves. From the same ones come the signature that help()
shows, the checks of each value, and the text of --help.
"""

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import pairwise
from numbers import Integral, Real
from os import PathLike
from types import ModuleType, NoneType, UnionType
from typing import (
    Any,
    Literal,
    NamedTuple,
    ParamSpec,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import suggest

P = ParamSpec("P")
T = TypeVar("T")


class Keyword(NamedTuple):
    hint: Any
    meaning: str
    required: bool


class KeywordError(Xgb2SqlError, TypeError):
    """A TypeError too, as for any other function that is called wrongly."""


_DECLARED: set[str] = set()  # the keywords of every function


@functools.cache
def keywords_of(declaration: Any) -> dict[str, Keyword]:
    """Read from the source, since Python discards the meanings."""
    module = sys.modules[declaration.__module__]
    node, hints = _classes(module)[declaration.__name__], get_type_hints(declaration)
    keywords: dict[str, Keyword] = {}
    for key, below in pairwise(node.body):
        if isinstance(key, ast.AnnAssign) and isinstance(below, ast.Expr):
            name, meaning = ast.unparse(key.target), " ".join(ast.literal_eval(below.value).split())
            keywords[name] = Keyword(hints[name], meaning, name in declaration.__required_keys__)
            _DECLARED.add(name)
    for base in map(ast.unparse, node.bases):
        if base != "TypedDict":
            keywords |= keywords_of(getattr(module, base))
    return keywords


@functools.cache
def _classes(module: ModuleType) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(module))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def public(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that ends in `**options: Unpack[SomeKeywords]`. None means the default."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    keywords = keywords_of(*get_args(rest.annotation))

    @functools.wraps(function)
    def checked(*arguments: Any, **given: Any) -> T:
        positional = {p.name: given.pop(p.name) for p in own if p.name in given}
        return function(*arguments, **positional, **_checked(given, keywords))

    shown = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=rest.empty if key.required else None)
        for name, key in keywords.items()
    ]
    checked.__dict__["__signature__"] = signature.replace(parameters=[*own, *shown])
    meanings = (f"    {name}: {key.meaning}" for name, key in keywords.items())
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *meanings])
    return checked


def _checked(given: Mapping[str, Any], keywords: Mapping[str, Keyword]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name not in keywords:
            elsewhere = "It belongs to another call: see help() of compile and of Predictor."
            hint = elsewhere if name in _DECLARED else suggest(name, keywords)
            raise KeywordError(f"There is no keyword {name!r} here. {hint}")
        if value is not None:
            try:
                values[name] = _converted(value, keywords[name].hint)
            except (TypeError, ValueError, OverflowError):
                shown = (
                    repr(value) if isinstance(value, str | Real) else f"a {type(value).__name__}"
                )
                raise KeywordError(
                    f"{flag(name)} cannot be {shown}. Give {_described(keywords[name].hint)}."
                ) from None
    if lacking := [name for name, key in keywords.items() if key.required and name not in values]:
        raise KeywordError(f"{flag(lacking[0])} is needed. {keywords[lacking[0]].meaning}")
    return values


def _converted(value: Any, hint: Any) -> Any:
    """The value as a plain one of this type, where its meaning is obvious."""
    kind, inner = get_origin(hint) or hint, get_args(hint)
    number = hasattr(value, "__float__") and not getattr(value, "ndim", 0) and value is not True
    if kind in (Union, UnionType):
        for choice in inner:
            try:
                return _converted(value, choice)
            except (TypeError, ValueError):
                continue
    elif kind is Literal:
        return inner[inner.index(value)]
    elif kind is bool:
        return bool((False, True).index(value))
    elif kind in (int, float) and number and not isinstance(value, str):
        if kind is float or value == int(value):
            return kind(value)
    elif kind is str and isinstance(value, str | Integral) and not isinstance(value, bool):
        return str(value)
    elif kind is Sequence and isinstance(value, Iterable) and not isinstance(value, str):
        # The order of these is no sure thing, which the options that depend on it refuse.
        unordered = isinstance(value, Set) or hasattr(value, "keys")
        return value if unordered else tuple(_converted(item, *inner) for item in value)
    elif kind not in (int, float, str, Sequence) and (kind is Any or isinstance(value, kind)):
        return value
    raise TypeError


def _described(hint: Any) -> str:
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return " or ".join(_described(choice) for choice in inner if choice is not NoneType)
    if kind is Literal:
        return " or ".join(inner)
    words = {bool: "True or False", int: "a whole number", float: "a number", str: "a string"}
    return (words | {Sequence: "a list", Mapping: "a dict", PathLike: "a path"}).get(
        kind, f"a {kind.__name__}"
    )
