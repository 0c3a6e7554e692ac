"""What the table must have. One column may feed many features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from xgb2sql.ir.model import Label

Value: TypeAlias = float | str | None  # in a raw column

EXACT_IN_A_DOUBLE = 2**53
SPELLED_MISSING = {"nan", "<NA>"}  # what astype(str) and get_dummies make of a missing value
EITHER = {"time": "date or timestamp", "flag": "number or boolean"}


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    # A flag was 0 or 1 in training, and the model does not say whether as a boolean or a number.
    kind: Literal["number", "boolean", "flag", "category", "text", "time"] = "number"
    labels: tuple[Label, ...] | None = None  # None if a category column holds codes
    may_lack_first: bool = False  # as after get_dummies with drop_first
    sought: tuple[str, ...] = ()  # in free text, the values that traced code looks for

    @property
    def coded(self) -> tuple[Label, ...]:
        """The values that have a code, which is their position here."""
        return self.labels or self.sought

    @property
    def is_text(self) -> bool:
        return self.is_open or (self.labels is not None and isinstance(self.labels[0], str))

    @property
    def is_open(self) -> bool:
        """Whether it is read as text that has no fixed labels, as a date or a number may be."""
        return self.kind in ("text", "time")

    @property
    def is_boolean(self) -> bool:
        return isinstance(self.labels[0], bool) if self.labels else self.kind == "boolean"

    def unseen(self, unlisted: Sequence[Any]) -> list[Any]:
        """Which of these values, none of which is a label, training never saw.

        They come with the commonest first. One of them may be the label that drop_first dropped.
        """
        if self.may_lack_first and self.labels:
            first = min(self.labels, key=_order)
            dropped = next((x for x in unlisted if _order(x) < _order(first)), None)
            if str(dropped).lower() not in (str(label).lower() for label in self.labels):
                return [value for value in unlisted if value != dropped]
        return list(unlisted)

    @property
    def description(self) -> str:
        if self.kind != "category":
            return EITHER.get(self.kind, self.kind)
        if self.labels is None:
            return "category code"
        if self.is_boolean or self.is_text:
            return "boolean" if self.is_boolean else "text label"
        return "integer label" if isinstance(self.labels[0], int) else "float label"


def _order(label: object) -> tuple[int, str]:
    """Whole numbers sort as numbers, although a dummy's name holds them as text."""
    return (len(text), text) if (text := str(label)).isdecimal() else (0, text)
