"""A model together with what else its file tells."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.text import counted
from xgb2sql.ir import float32
from xgb2sql.ir.model import Label, Link, Model

Release: TypeAlias = tuple[int, ...]

NEWEST_RELEASE = (3, 5)
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
LIMITS = {"outputs": 10_000, "features": 2_000_000, "levels in a tree": 300}


class Change(NamedTuple):
    """Only releases on the file's side of this one predict the file as its writer did."""

    release: Release
    subject: str


@dataclass(frozen=True)
class Booster:
    model: Model
    data: bytes | None = None  # the file as it came, for xgboost; None for a dump
    release: Release | None = None
    changes: tuple[Change, ...] = ()
    has_names: bool = True
    best_iteration: int | None = None
    stops_at_best: bool = True
    class_weight: float = 1.0
    classes: tuple[Label, ...] | None = None
    content: bytes = b""  # the same, but for a dump too
    damaged_labels: Mapping[int, tuple[bytes, ...]] = field(default_factory=dict)

    @property
    def class_labels(self) -> tuple[Label, ...]:
        objective, outputs = self.model.objective, self.model.outputs
        if not objective.classifies:
            return ()
        count = outputs if outputs > 1 or objective.link is Link.SOFTMAX else 2
        return self.classes if self.classes and len(self.classes) == count else (*range(count),)

    def describe(self, used: Model) -> str:
        """What a header says of the model, of which some rounds may be left out."""
        rounds = self.model.rounds
        size = counted(len(used.trees), "tree") if rounds else counted(len(used.weights), "weight")
        cut = f" (the first {used.rounds:,} of {rounds:,} rounds)" if used.rounds < rounds else ""
        return f"{used.objective.name}, {size}{cut}"


def dotted(release: Release) -> str:
    """A file from before 1.0 does not record its release."""
    return "0.x" if release == (0,) else ".".join(map(str, release))


def within_limit(count: int, what: str) -> int:
    if count > LIMITS[what]:
        raise Xgb2SqlError(
            f"The model has more than {LIMITS[what]:,} {what}, which is the limit. "
            "Train a smaller model."
        )
    return count


def own_missing(value: float | None) -> float | None:
    """The value as xgboost matches it, or None if it adds nothing to NaN."""
    return None if value is None or math.isnan(value) else float32.rounded(value)


def own_classes(classes: Iterable[Any] | None) -> tuple[Label, ...] | None:
    """A classifier's labels, or None if they are just 0, 1, 2, ..."""
    labels = [] if classes is None else list(classes)
    if labels == list(range(len(labels))):
        return None
    whole = all(not isinstance(label, str) and label == int(label) for label in labels)
    return tuple(map(int if whole else str, labels))
