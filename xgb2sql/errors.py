"""What we tell the user: errors that stop the work, and notes that do not."""

import warnings


class Xgb2SqlError(Exception):
    """Bad input or usage. The message names the cause and the remedy."""


class Note(UserWarning):
    """Something to know about a result that is still correct."""


def note(message: str) -> None:
    warnings.warn(message, Note, stacklevel=2)
