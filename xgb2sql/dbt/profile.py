"""The kind of warehouse that a project's profile names. Nothing else in it leaves this file."""

import os
import re
from contextlib import suppress
from pathlib import Path

import yaml

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import listed
from xgb2sql.sql.syntax.dialect import NAMES


def profile_dialect(project: Path, profile: object) -> str | None:
    kind = None
    # An error's text may quote a line, and that line a password.
    with suppress(OSError, yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
        kind = _adapter(project, profile)
    if not isinstance(kind, str) or not re.fullmatch("[a-z]+", kind):  # such as Jinja
        return None
    if kind not in NAMES:
        raise Xgb2SqlError(
            f"The project's profile is for {kind}, and there is no such dialect. If one of "
            f"{listed(NAMES, most=len(NAMES))} suits it, say so with {flag('dialect')}."
        )
    return kind


def _adapter(project: Path, profile: object) -> object:
    """From the folder that dbt would look in, and the target that it would use."""
    if profile is None:
        return None
    beside = project if (project / "profiles.yml").exists() else Path("~/.dbt").expanduser()
    folder = project / os.environ.get("DBT_PROFILES_DIR", beside.absolute())
    own = yaml.safe_load((folder / "profiles.yml").read_bytes())[profile]
    kinds = {target: output["type"] for target, output in own["outputs"].items()}
    if len(set(kinds.values())) == 1:
        return kinds.popitem()[1]
    return kinds[os.environ.get("DBT_TARGET") or own.get("target", "default")]
