"""What is to be said about each score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

BASELINE = "contribution_baseline"


class WhenMissing(NamedTuple):
    """On a row that lacks a value in any of these columns, these features count for other words."""

    words: str
    features: tuple[int, ...]
    columns: tuple[int, ...]


@dataclass(frozen=True)
class Explanation:
    """Contributions are SHAP values of a margin. A column's is the sum of its features'."""

    contributions: Mapping[str, tuple[int, ...]] | None  # the features, by input column's name
    reasons: Mapping[str, tuple[int, ...]]  # the features, by a reason's words, in column order
    places: int  # how many reasons a row gets at most
    direction: int  # 1 if what raises the margin is a reason, -1 if what lowers it
    output: int | None  # whose margin; None for that of the predicted class
    where: str | None  # the user's SQL for the rows to explain
    when_missing: tuple[WhenMissing, ...] = ()
    without_words: tuple[str, ...] = ()  # the columns that a reason shows by their names

    @property
    def words(self) -> list[str]:
        """All that a reason can say. Of two that push alike, the earlier one comes first."""
        return list(dict.fromkeys([*self.reasons, *(each.words for each in self.when_missing)]))

    @property
    def contribution_names(self) -> list[str]:
        if self.contributions is None:
            return []
        return [*(f"contribution_{name}" for name in self.contributions), BASELINE]

    @property
    def reason_names(self) -> list[tuple[str, str]]:
        """For each place, the columns with its words and its contribution."""
        return [(f"reason_{n}", f"reason_{n}_contribution") for n in range(1, self.places + 1)]
