"""The SQL condition for each side of a rule, and the columns that those conditions read."""

import math
from collections.abc import Mapping

from xgb2sql.ir.model import Among, Below, Model, Rule
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.names import Names


class Conditions:
    """Conditions on the features' own values. A NULL fails them all, and so falls to ELSE."""

    def __init__(self, model: Model, prepared: Mapping[int, str], dialect: Dialect, names: Names):
        self.model = model
        self.dialect = dialect
        self._inputs: dict[str, str] = {}
        self._prepared = prepared
        self._names = names
        self._columns: dict[tuple[int, str], str] = {}
        self._by_sql: dict[tuple[str, str], str] = {}  # folded features may share a column
        self._known: dict[tuple[Rule, bool], str] = {}

    @property
    def inputs(self) -> dict[str, str]:
        """SQL for the columns asked for so far, by name, in the order of the features."""
        return {name: self._inputs[name] for _, name in sorted(self._columns.items())}

    def when(self, rule: Rule, left: bool) -> str:
        """True for exactly the rows that go to this side."""
        known = self._known.get((rule, left))
        return known or self._known.setdefault((rule, left), self._when(rule, left))

    def takes_either_side(self, rule: Rule) -> bool:
        """Whether even the side that missing values take needs no IS NULL."""
        return False

    def value(self, feature: int) -> str:
        return self._input(feature, "_value", self._prepared[feature])

    def _when(self, rule: Rule, left: bool) -> str:
        column, takes_missing = self._column(rule.feature), rule.missing_left == left
        if not separates_values(rule):
            if isinstance(rule, Among) == left:  # every value goes here
                return "TRUE" if takes_missing else f"{column} IS NOT NULL"
            return f"{column} IS NULL" if takes_missing else "FALSE"
        test = self._test(column, rule, left)
        return f"{test} OR {column} IS NULL" if takes_missing else test

    def _column(self, feature: int) -> str:
        return self.value(feature)

    def _test(self, column: str, rule: Rule, left: bool) -> str:
        if isinstance(rule, Below):
            return self._compare(column, rule.feature, rule.threshold, left)
        labels = self.model.features[rule.feature].labels
        members = (
            self.dialect.member(labels[code] if labels else code) for code in sorted(rule.codes)
        )
        return self.dialect.among(column, ", ".join(members), left)

    def _compare(self, column: str, feature: int, threshold: float, left: bool) -> str:
        """`float32(x) < threshold`, or its opposite, for a double x."""
        point, stays_below = self.model.features[feature].comparison(threshold)
        below, above = ("<=", ">") if stays_below else ("<", ">=")
        return f"{column} {below if left else above} {self.dialect.number(point)}"

    def _input(self, feature: int, suffix: str, sql: str) -> str:
        if (feature, suffix) not in self._columns:
            key = hint, _ = self.model.features[feature].name, sql
            name = self._by_sql[key] = self._by_sql.get(key) or self._names.new(hint, suffix)
            self._columns[feature, suffix], self._inputs[name] = name, sql
        return self._columns[feature, suffix]


class FilledConditions(Conditions):
    """Numbers come in two copies, in which a missing value is below or above every threshold."""

    def takes_either_side(self, rule: Rule) -> bool:
        return isinstance(rule, Below) and separates_values(rule)

    def filled(self, rule: Rule) -> str:
        """The copy in which a missing value takes this rule's default side."""
        suffix, filler = ("_or_low", -math.inf) if rule.missing_left else ("_or_high", math.inf)
        return self._columns.get((rule.feature, suffix)) or self._input(
            rule.feature,
            suffix,
            f"COALESCE({self._prepared[rule.feature]}, {self.dialect.number(filler)})",
        )

    def _when(self, rule: Rule, left: bool) -> str:
        if not self.takes_either_side(rule):
            return super()._when(rule, left)
        return self._test(self.filled(rule), rule, left)


def separates_values(rule: Rule) -> bool:
    """False if the rule only tells missing values from the rest."""
    return rule.threshold > -math.inf if isinstance(rule, Below) else bool(rule.codes)
