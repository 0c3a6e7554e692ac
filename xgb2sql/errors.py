"""What we tell the user: errors that stop the work, and notes that do not."""

import difflib
import warnings
from collections.abc import Iterable


class Xgb2SqlError(Exception):
    """Bad input or usage. The message names the cause and the remedy."""


class Note(UserWarning):
    """Something to know about a result that is still correct."""


def note(message: str) -> None:
    warnings.warn(message, Note, stacklevel=2)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else some of them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listed(by_folded.values(), most=8)}."


def listed(items: Iterable[object], most: int = 5) -> str:
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
