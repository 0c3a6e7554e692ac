"""What we tell the user: errors that stop the work, and notes that do not."""

import inspect
import warnings
from collections.abc import Callable
from contextvars import ContextVar

# Messages are written with flags. A call from Python has them reworded to name keywords.
wording: ContextVar[Callable[[str], str]] = ContextVar("wording")


def worded(message: str) -> str:
    return wording.get(str)(message)


class Xgb2SqlError(Exception):
    """Bad input or usage. The message names the cause and the remedy."""


class Note(UserWarning):
    """Something to know about a result that is still correct."""


def note(message: str) -> None:
    """Warn, pointing at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("xgb2sql."):
        frame, level = frame.f_back, level + 1
    warnings.warn(worded(message), Note, stacklevel=level)
