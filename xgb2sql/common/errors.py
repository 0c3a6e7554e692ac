"""What we tell the user: errors that stop the work, and notes that do not."""

import inspect
import shlex
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

RENAMED_FLAGS = {"statement": "--as", "columns": "--column", "folder": "-o DIR/"}
# Python does these things with a method, and not with a keyword.
METHODS = {"emit_sql": "verification_sql", "json": "to_json()", "folder": "with to_statements()"}

_on_command_line = ContextVar("on_command_line", default=False)


class Xgb2SqlError(Exception):
    """Bad input or usage. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """What IPython and Jupyter show: the user's own lines, and none of this package's."""
        frames = traceback.walk_tb(self.__traceback__)
        own = traceback.StackSummary.extract(pair for pair in frames if not _is_wrapper(pair[0]))
        return [*(line.rstrip() for line in own.format()), f"{type(self).__name__}: {self}"]


class Note(UserWarning):
    """Something to know about a result that is still correct."""


class Caution(Note):
    """A note on something that was lost or did not pass. The shell calls it a warning."""


def _is_wrapper(frame: FrameType) -> bool:
    """Whether it lies between the user's own line and a note or an error of ours."""
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(("xgb2sql.", "functools", "contextlib", "IPython."))


def note(message: str, kind: type[Note] = Note) -> None:
    """Warn, pointing at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and _is_wrapper(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, kind, stacklevel=level)


def flag(keyword: str, value: object = None) -> str:
    """An option for a message, as its reader would type it: `--missing 0`, or `missing=0`.

    A value in capitals, such as FILE, is a placeholder.
    """
    if _on_command_line.get():
        return _as_flag(keyword, value)
    if value is None:
        return METHODS.get(keyword, f"`{keyword}`")
    is_bare = isinstance(value, str) and (value.isupper() or value == "nan")
    return f"{keyword}={value if is_bare else repr(value)}"


def flag_of(keyword: str) -> str:
    return RENAMED_FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")


@contextmanager
def spelling_options(as_flags: bool) -> Iterator[None]:
    """Choose how `flag` spells options. Python's keywords are the default."""
    token = _on_command_line.set(as_flags)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def _as_flag(keyword: str, value: object) -> str:
    if value is None or isinstance(value, bool):
        return flag_of(f"no_{keyword}" if value is False else keyword)
    if isinstance(value, Mapping):
        value = [f"{name}={sql}" for name, sql in value.items()]
    text = ",".join(value) if isinstance(value, list) else str(value)
    return f"{flag_of(keyword)} {shlex.quote(text)}"
