"""The values that options take: their types, and how they are read from text and checked."""

import csv
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

from xgb2sql.common.errors import Xgb2SqlError, flag

FilePath: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | Sequence[str]
Numbers: TypeAlias = float | Sequence[float]
Data: TypeAlias = Any  # a path, or a table of pandas, polars or Arrow, none of which we import


def as_names(names: Names | None) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    return () if names is None else tuple(dict.fromkeys(names))


def as_tuple(numbers: Numbers) -> tuple[float, ...]:
    return tuple(map(float, numbers)) if hasattr(numbers, "__iter__") else (float(numbers),)


def parse_names(text: str) -> list[str]:
    """Split at commas. A name that has one goes in double quotes, as in a CSV file."""
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))


def parse_numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.strip("[]").split(",")]
    except ValueError:
        raise ValueError(
            f"{text!r} is not a number such as 0.055, or a list such as 0.2,0.8"
        ) from None


def require_positive(**counts: int | None) -> None:
    for keyword, count in counts.items():
        if count is not None and count < 1:
            raise Xgb2SqlError(f"{flag(keyword)} is {count}. Give a number of 1 or more.")


def converted(value: Any, hint: Any) -> Any:
    """The value as a plain one of this type, where its meaning is obvious. Or a TypeError."""
    kind, inner = get_origin(hint) or hint, get_args(hint)
    number = hasattr(value, "__float__") and not getattr(value, "ndim", 0) and value is not True
    if kind in (Union, UnionType):
        for choice in inner:
            try:
                return converted(value, choice)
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
        # A set or a Series stays as it is, so that an option whose order matters can refuse it.
        unordered = isinstance(value, Set) or hasattr(value, "keys")
        return value if unordered else tuple(converted(item, *inner) for item in value)
    elif kind not in (int, float, str, Sequence) and (kind is Any or isinstance(value, kind)):
        return value
    raise TypeError


def described(hint: Any) -> str:
    """A type in the words of a message, such as "a string or a list"."""
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return " or ".join(described(choice) for choice in inner if choice is not NoneType)
    if kind is Literal:
        return " or ".join(inner)
    words = {bool: "True or False", int: "a whole number", float: "a number", str: "a string"}
    return (words | {Sequence: "a list", Mapping: "a dict", PathLike: "a path"}).get(
        kind, f"a {kind.__name__}"
    )
