"""How an option is declared: as one field of a subclass of `Options`.

    class QueryOptions(Options):
        max_bytes: int | None = option(SCORING, "Override the limit on one statement.", "N")

From that line come the attribute that the code reads, the keyword of each public function that
takes the class, its entry in help(), the check of its value, the flag `--max-bytes N`, and the key
in xgb2sql.yml.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ParamSpec, Self, TypeVar, dataclass_transform

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import suggest
from xgb2sql.options.values import converted, described

P = ParamSpec("P")
T = TypeVar("T")

# The headings of --help that more than one topic uses.
SCORING, CHECKING = "Scoring", "Checking"
# In place of a heading, for an option that is neither a flag nor a key of xgb2sql.yml.
PYTHON_ONLY = "Python only"

_ALL_KEYWORDS: set[str] = set()


@dataclass(frozen=True)
class Option:
    heading: str
    meaning: str
    metavar: str
    default: Any
    required: bool
    repeatable: bool
    parse: Callable[[str], Any] | None
    hidden_in: tuple[str, ...]
    hint: Any = Any


def option(
    heading: str,
    meaning: str,
    metavar: str = "",
    *,
    default: Any = None,
    required: bool = False,
    repeatable: bool = False,
    parse: Callable[[str], Any] | None = None,
    hidden_in: tuple[str, ...] = (),
) -> Any:
    """Declare an option. A bool becomes a switch, and a Literal a choice.

    `heading` is the section of --help, and `metavar` stands for the value there. `parse` reads a
    flag's text, where the type is more than a number or a string. `hidden_in` names the commands
    in which the flag does nothing: they accept it, but do not list it.
    """
    if default is not None and not isinstance(default, bool) and "Default:" not in meaning:
        meaning += f" Default: {default}."
    declared = Option(heading, meaning, metavar, default, required, repeatable, parse, hidden_in)
    return field(default=default, metadata={"option": declared})


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Options:
    """A group of options that are taken together. Each subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)
        _ALL_KEYWORDS.update(declared(cls))

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        """This group's share of the keywords that a function was given."""
        return cls(**{name: given[name] for name in declared(cls) if given.get(name) is not None})


def declared(*groups: Any) -> dict[str, Option]:
    """The options of these groups, by keyword. Of two with one keyword, the later one counts."""
    return {
        each.name: replace(each.metadata["option"], hint=each.type)
        for group in groups
        for each in fields(group)
        if "option" in each.metadata
    }


def without_python_only(options: Mapping[str, Option]) -> dict[str, Option]:
    return {name: each for name, each in options.items() if each.heading != PYTHON_ONLY}


class KeywordError(Xgb2SqlError, TypeError):
    """A TypeError too, as for any other function that is called wrongly."""


def takes(*groups: type[Options]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """For a public function that ends in `**options`: check those, and show them in help()."""
    options = declared(*groups)

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()

        @functools.wraps(function)
        def checking(*arguments: Any, **given: Any) -> T:
            positional = {p.name: given.pop(p.name) for p in own if p.name in given}
            try:
                return function(*arguments, **positional, **checked(given, options))
            except Xgb2SqlError as error:
                error.__traceback__ = None  # the message says it all, and our frames would bury it
                raise

        keywords = [
            inspect.Parameter(name, rest.KEYWORD_ONLY, default=rest.empty if it.required else None)
            for name, it in options.items()
        ]
        checking.__dict__["__signature__"] = signature.replace(parameters=[*own, *keywords])
        checking.__dict__["_options"] = options
        meanings = (
            f"    {name}: {it.meaning}" + " Default: True." * (it.default is True)
            for name, it in options.items()
        )
        summary = inspect.getdoc(function) or ""
        checking.__doc__ = "\n".join([summary, "", "Keyword Args:", *meanings])
        return checking

    return decorate


def taken_by(function: Callable[..., Any]) -> dict[str, Option]:
    """The options of a function that has the decorator `takes`."""
    return dict(function.__dict__["_options"])


def checked(given: Mapping[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
    """The values as plain ones of their declared types. None means the default, and is left out."""
    values = {}
    for name, value in given.items():
        if name not in options:
            elsewhere = "It belongs to another call: see help() of compile and of Predictor."
            advice = elsewhere if name in _ALL_KEYWORDS else suggest(name, options)
            raise KeywordError(f"There is no keyword {name!r} here. {advice}")
        try:
            if value is not None:
                values[name] = converted(value, options[name].hint)
        except (TypeError, ValueError, OverflowError):
            shown = repr(value) if isinstance(value, str | Real) else f"a {type(value).__name__}"
            raise KeywordError(
                f"{flag(name)} cannot be {shown}. Give {described(options[name].hint)}."
            ) from None
    for name, each in options.items():
        if each.required and name not in values:
            raise KeywordError(f"{flag(name)} is needed. {each.meaning}")
    return values
