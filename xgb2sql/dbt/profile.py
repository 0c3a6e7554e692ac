"""What we read of dbt's own settings. Of a profile, only its kind of warehouse leaves this file."""

import ast
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import yaml

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import listed
from xgb2sql.sql.syntax.dialect import NAMES

FILTERS: dict[str, Callable[[str], str]] = {
    "as_text": str,
    "string": str,
    "lower": str.lower,
    "upper": str.upper,
    "trim": str.strip,
}


def rendered(setting: object) -> str | None:
    """The text with each {{ env_var(...) }} filled in, as dbt would.

    None if it is no text, has any other Jinja, or needs a variable that is not set.
    """
    if not isinstance(setting, str):
        return None
    pieces = re.split(r"\{\{-?\s*(.*?)\s*-?\}\}", setting, flags=re.DOTALL)
    if any("{" in plain for plain in pieces[::2]):
        return None
    with suppress(SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        pieces[1::2] = [_value(ast.parse(call, mode="eval").body) for call in pieces[1::2]]
        return "".join(pieces)
    return None


def _value(node: ast.expr) -> str:
    """So simple an expression of Jinja is one of Python, too. It is parsed, and never run."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.BinOp(op=ast.BitOr(), right=ast.Name(id=name)):
            return FILTERS[name](_value(node.left))
        case ast.Call(func=ast.Name(id="env_var"), args=[variable, *default]):
            default += (keyword.value for keyword in node.keywords)
            name = _value(variable)
            return os.environ[name] if name in os.environ else _value(default[0])
    raise ValueError


def profile_dialect(project: Path, profile: object) -> str | None:
    kind = None
    # An error's text may quote a line, and that line a password.
    with suppress(OSError, yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
        kind = _adapter(project, os.environ.get("DBT_PROFILE") or rendered(profile))
    if kind is None or not re.fullmatch("[a-z]+", kind):
        return None
    if kind not in NAMES:
        raise Xgb2SqlError(
            f"The project's profile is for {kind}, and there is no such dialect. If one of "
            f"{listed(NAMES, most=len(NAMES))} suits it, say so with {flag('dialect')}."
        )
    return kind


def _adapter(project: Path, profile: str | None) -> str | None:
    """The type of the target that dbt would use, from the profiles.yml that it would read."""
    if profile is None:
        return None
    beside = project if (project / "profiles.yml").exists() else Path("~/.dbt").expanduser()
    folder = project / os.environ.get("DBT_PROFILES_DIR", beside.absolute())
    own = yaml.safe_load((folder / "profiles.yml").read_bytes())[profile]
    kinds = {target: rendered(output["type"]) for target, output in own["outputs"].items()}
    if len(set(kinds.values())) == 1:
        return kinds.popitem()[1]
    return kinds[os.environ.get("DBT_TARGET") or rendered(own.get("target", "default"))]
