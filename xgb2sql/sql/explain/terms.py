"""A model as a table of terms, each a line of text, which the query joins to every row.

As text, the table is a fraction of the size of its literals, and is parsed far faster.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.model import Model
from xgb2sql.passes.twigs import Bins, Condition, Twig, twigs

MAX_PATH_FEATURES = 40  # the SQL grows with the square of their number
MAX_SLOTS = 2_000_000  # of all twigs together: each is a step of the work for every row
MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Terms:
    features: list[int]  # a term names a feature by its position here, from 1
    fields: dict[str, str]  # the type of each, by name
    lines: list[str]
    means: list[float]  # what the trees add to each margin, on average over the training rows
    bins: dict[int, Bins] | None = None  # None for a linear model
    slots: int = 0  # the features on a twig's path, without its own


def terms_of(model: Model, outputs: Sequence[int]) -> Terms:
    """The terms of these outputs. Each gets at least one, so that the join loses no row."""
    features = list(model.used)
    if model.trees and features:
        return _TwigWriter(model, outputs).terms()
    lines = [
        f"{w.output},{features.index(w.feature) + 1},{model.library.written(w.value)!r}"
        for w in model.weights
        if w.output in outputs
    ]
    lines += [f"{output},1,0" for output in outputs]
    fields = {"output": "INT", "feature": "INT", "weight": "DOUBLE"}
    return Terms(features, fields, lines, _constants(model))


def digest(texts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(texts)).encode()).hexdigest()[:12]


def _smaller() -> str:
    return f"Explain a smaller model: train fewer or shallower trees, or pass {flag('iterations')}."


def _constants(model: Model) -> list[float]:
    """The sums of the trees that are a single leaf."""
    sums = [0.0] * model.outputs
    for tree in model.trees:
        if isinstance(tree.root, float):
            sums[tree.output] += model.library.written(tree.root)
    return sums


class _TwigWriter:
    """A line has a slot for each feature on the path, and then the split with its two sides."""

    def __init__(self, model: Model, outputs: Sequence[int]) -> None:
        self._model, self._outputs = model, outputs
        self._bins = {feature: Bins(model.rules[feature]) for feature in model.used}
        self._positions = {feature: place for place, feature in enumerate(self._bins, start=1)}
        self._has_flags = any(bins.codes[1:] for bins in self._bins.values())
        self._first = min(self._bins)
        self._neutral = Condition(self._bins[self._first].all, 1.0)  # changes no product

    def terms(self) -> Terms:
        found, slots = self._twigs()
        means, lines, size = _constants(self._model), [], 0
        for twig in found:
            line, mean = self._line(twig, slots)
            lines.append(line)
            means[twig.output] += mean
            if (size := size + len(line)) > MAX_BYTES:
                raise Xgb2SqlError(
                    f"Explaining this model takes about {size * len(found) // len(lines):,} bytes "
                    f"of SQL, and the limit is {MAX_BYTES:,}. {_smaller()}"
                )
        return Terms(list(self._bins), self._fields(slots), lines, means, self._bins, slots)

    def _twigs(self) -> tuple[list[Twig], int]:
        found, slots = [], 0
        trees = [tree for tree in self._model.trees if tree.output in self._outputs]
        for twig in twigs(trees, self._bins, self._model.library):
            found.append(twig)
            slots = max(slots, len(twig.path))
            if slots >= MAX_PATH_FEATURES:
                raise Xgb2SqlError(
                    f"A path in one of the trees tests {slots + 1} different features, and "
                    f"explanations allow {MAX_PATH_FEATURES}. Train with a max_depth within that."
                )
            if len(found) * (slots + 1) > MAX_SLOTS:
                raise Xgb2SqlError(
                    f"Explaining one row would take over {MAX_SLOTS:,} steps, which is the limit: "
                    f"the model has {len(trees):,} trees, and paths that test {slots + 1} features "
                    f"or more. {_smaller()}"
                )
        blank = (self._neutral, 0.0), (self._neutral, 0.0)
        bare = sorted(set(self._outputs) - {twig.output for twig in found})
        return found + [Twig(output, {}, self._first, blank) for output in bare], slots

    def _fields(self, slots: int) -> dict[str, str]:
        def test(suffix: object) -> dict[str, str]:
            bounds = dict.fromkeys((f"{n}_{suffix}" for n in ("low", "high", "also")), "INT")
            return bounds | ({f"flags_{suffix}": "TEXT"} if self._has_flags else {})

        fields = {"output": "INT"}
        for slot in range(1, slots + 1):
            fields |= {f"feature_{slot}": "INT", **test(slot), f"ratio_{slot}": "DOUBLE"}
        fields["feature_0"] = "INT"
        for side in "left", "right":
            fields |= {**test(side), f"leaf_{side}": "DOUBLE"}
        return fields | {"leaf_mean": "DOUBLE"}

    def _line(self, twig: Twig, slots: int) -> tuple[str, float]:
        """The twig's line, and its part of the mean. Both use the same rounding, to add up."""
        path = [*twig.path.items(), *[(self._first, self._neutral)] * (slots - len(twig.path))]
        digits = ".8g" if self._model.library.precision == "float32" else ""
        ratios = [f"{1 / condition.share:{digits}}" for _, condition in path]
        mean = f"{sum(condition.share * leaf for condition, leaf in twig.sides):{digits}}"
        cells: list[object] = [twig.output]
        for (feature, condition), ratio in zip(path, ratios, strict=True):
            cells += self._positions[feature], *self._test(feature, condition), ratio
        cells.append(self._positions[twig.feature])
        for condition, leaf in twig.sides:
            cells += *self._test(twig.feature, condition), leaf or 0
        return ",".join(map(str, [*cells, mean])), float(mean) / math.prod(map(float, ratios))

    def _test(self, feature: int, condition: Condition) -> Iterable[object]:
        """The bins that pass: a range, less any flagged 0, and also the missing bin or none."""
        present = condition.bins >> 1
        bounds = (
            (present & -present).bit_length() or 1,
            present.bit_length(),
            (condition.bins & 1) - 1,
        )
        if not self._has_flags:
            return bounds
        flags = f"{present:b}"[::-1].rstrip("1") if self._bins[feature].codes else ""
        return *bounds, flags
