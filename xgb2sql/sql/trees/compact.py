"""The compact form: each feature becomes a small integer once, and the trees compare those."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping

from xgb2sql.ir.model import Among, Below, Model, Rule, splits
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.syntax.stage import unchanged
from xgb2sql.sql.trees.cases import TreeWriter, if_template
from xgb2sql.sql.trees.conditions import Conditions, separates_values


class BinnedConditions(Conditions):
    """A number's bin is the count of thresholds that it has reached. A text's is its code."""

    def __init__(self, model: Model, prepared: Mapping[int, str], dialect: Dialect, names: Names):
        super().__init__(model, prepared, dialect, names)
        self.bins: dict[str, str] = {}
        self._if = if_template(dialect, ",")
        self._aliases: dict[int, str] = {}
        self._thresholds: dict[int, list[float]] = {}
        uses = Counter(split.rule.feature for tree in model.trees for split in splits(tree.root))
        for feature, _ in uses.most_common():  # the busiest features get the shortest names
            self._aliases[feature] = alias = names.short()
            self.bins[alias] = self._bin(feature)

    def _bin(self, feature: int) -> str:
        value, described = self.value(feature), self.model.features[feature]
        rules = [rule for rule in self.model.rules[feature] if separates_values(rule)]
        if described.kind != "category":
            thresholds = sorted({rule.threshold for rule in rules if isinstance(rule, Below)})
            self._thresholds[feature] = thresholds
            search = self._search(feature, 0, len(thresholds))
            return f"CASE WHEN {value} IS NOT NULL THEN {search} END"
        if not described.labels:
            return value
        codes = sorted({code for rule in rules if isinstance(rule, Among) for code in rule.codes})
        known = [
            f"WHEN {value} = {self.dialect.member(described.labels[c])} THEN {c}" for c in codes
        ]
        return " ".join(["CASE", *known, f"WHEN {value} IS NOT NULL THEN -1 END"])

    def _search(self, feature: int, low: int, high: int) -> str:
        if low == high:
            return str(low)
        middle = (low + high) // 2
        return self._if.format(
            self._compare(self.value(feature), feature, self._thresholds[feature][middle], True),
            self._search(feature, low, middle),
            self._search(feature, middle + 1, high),
        )

    def _column(self, feature: int) -> str:
        return self._aliases[feature]

    def _test(self, column: str, rule: Rule, left: bool) -> str:
        if isinstance(rule, Among):
            return self.dialect.among(column, ",".join(map(str, sorted(rule.codes))), left)
        last_left = bisect_left(self._thresholds[rule.feature], rule.threshold)
        return f"{column}<{last_left + 1}" if left else f"{column}>{last_left}"


class CompactTreeWriter(TreeWriter):
    """IF(a,b,c) where the dialect has it, and no leading zeros."""

    conditions: BinnedConditions

    def __init__(self, conditions: BinnedConditions) -> None:
        super().__init__(conditions)
        self._if = if_template(conditions.dialect, ",")

    @property
    def stages(self) -> dict[str, dict[str, str]]:
        weighed = map(self.conditions.value, sorted(self.conditions.model.weighed))
        return {"bins": self.conditions.bins | unchanged(weighed)}

    def number(self, value: float) -> str:
        literal = super().number(value)
        return literal.replace("0.", ".", 1) if literal.lstrip("-").startswith("0.") else literal
