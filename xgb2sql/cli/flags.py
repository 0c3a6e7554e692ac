"""Make a command whose flags are the options of a public function."""

from collections.abc import Callable, Container, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from xgb2sql.cli.shell import Command, Flag
from xgb2sql.common.errors import flag_of
from xgb2sql.options.declaration import Option, taken_by, without_python_only
from xgb2sql.sql.syntax.dialect import NAMES


def command(
    name: str,
    function: Callable[..., Any],
    *own: Flag,
    needs_model: bool = True,
    models: Sequence[str] = ("model",),
    without: Container[str] = (),
) -> Callable[[Callable[..., Any]], Command]:
    """`own` are the flags that Python has no keyword for, such as --json.

    `models` names the arguments, and `without` the keywords that get no flag.
    """
    options = without_python_only(taken_by(function))
    flags = [
        _flag(keyword, option, name)
        for keyword, option in options.items()
        if keyword not in without
    ]
    arguments = [click.Argument([model], required=needs_model) for model in models]
    return click.command(name, cls=Command, params=[*arguments, *flags, *own])


def _flag(keyword: str, option: Option, command: str) -> Flag:
    spelled, kind, text = flag_of(keyword), _without_none(option.hint), option.meaning
    settings: dict[str, Any] = {"metavar": option.metavar or None, "multiple": option.repeatable}
    if kind is bool:
        settings |= {"is_flag": True, "flag_value": not option.default}
        if option.default:
            spelled, text = flag_of(f"no_{keyword}"), f"Do not {text[0].lower()}{text[1:]}"
    elif get_origin(kind) is Literal:
        settings["type"] = click.Choice(get_args(kind), case_sensitive=False)
    else:
        settings["type"] = option.parse or (kind if kind in (int, float) else str)
    text += " Repeatable." * option.repeatable
    if keyword == "dialect":  # the options lie below the dialects, and cannot name them
        text += f" One of {', '.join(NAMES)}."
    hidden = command in option.hidden_in
    return Flag([spelled, keyword], option.heading, help=text, hidden=hidden, **settings)


def _without_none(hint: Any) -> Any:
    if get_origin(hint) not in (Union, UnionType):
        return hint
    first, *others = (choice for choice in get_args(hint) if choice is not NoneType)
    return hint if others else first
