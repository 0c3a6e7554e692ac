"""Follow rows through our reading of the model, to count leaves and to size the tolerance.

A library may add leaves in float32, and the SQL adds in doubles. Doing both here gives that drift
for each row. The slack on top covers single roundings and other orders of summation: three times
their root sum of squares, which is over five standard deviations.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xgb2sql.ir.columns import Value
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import goes_left, prepared
from xgb2sql.ir.model import Leaf, Linear, Link, Model, Node, Split
from xgb2sql.ir.scorer import Scorer

SLACK = 3
SMALLEST_FLOAT32 = 2.0**-149


@dataclass(frozen=True)
class Replay:
    margins: Array  # rows by outputs
    tolerance: Array
    leaves: set[tuple[int, int]]  # those reached, by tree and path


def replay(
    scorer: Scorer, values: Mapping[int, Sequence[Value]], rows: int, trees: int | None = None
) -> Replay:
    """Walk the trees in numpy for these rows: all trees, or only the given number of them."""
    model = replace(scorer.model, trees=scorer.model.trees[:trees])
    seen, offset, rejected = prepared(scorer, values, rows)
    intercepts = np.array(model.intercepts)[:, np.newaxis] + offset
    exact = intercepts.copy()
    running = exact.astype(np.float32 if model.library.precision == "float32" else float)
    # An expectile's intercept passes through a logarithm, whose error is not relative to it.
    squares = exact**2 + (model.objective.link is Link.EXPECTILES)
    divisors = np.array(model.divisors if model.divisors and trees is None else [1])[:, np.newaxis]

    def add(output: int, amounts: Array) -> None:
        exact[output] += amounts
        running[output] += amounts.astype(running.dtype)
        # Some releases add the intercept to each dart tree and take it off again.
        squares[output] += np.maximum(exact[output] ** 2, intercepts[output] ** 2) + amounts**2

    leaves = set()
    with np.errstate(over="ignore", invalid="ignore"):
        for number, tree in enumerate(model.trees):
            amounts = np.empty(rows)
            for path, value, arrived in walk(tree.root, seen, rows):
                if isinstance(value, Linear):
                    amounts[arrived], sizes = _linear(value, seen, arrived)
                    squares[tree.output, arrived] += sizes
                else:
                    amounts[arrived] = value
                if not scorer.may_reject or not rejected[arrived].all():
                    leaves.add((number, path))
            add(tree.output, amounts)
        for weight in model.weights:
            add(weight.output, np.nan_to_num(seen[weight.feature]).astype(float) * weight.value)
        slack = SLACK * model.library.roundoff * np.sqrt(squares)
        slack += (len(model.trees) + 1) * SMALLEST_FLOAT32 + _negligible(model)
        return Replay(
            (exact / divisors).T, ((np.abs(running - exact) + slack) / divisors).T, leaves
        )


def _linear(leaf: Linear, seen: Mapping[int, Array], rows: Array) -> tuple[Array, Array]:
    """What the leaf gives these rows, and the sum of the squares of its terms."""
    values = np.array([seen[feature][rows] for feature, _ in leaf.terms], float)
    terms = values * np.array([[factor] for _, factor in leaf.terms])
    found = np.where(np.isnan(values).any(axis=0), leaf.fallback, leaf.constant + terms.sum(axis=0))
    return found, leaf.constant**2 + np.nansum(terms**2, axis=0)


def _negligible(model: Model) -> float:
    """The SQL drops what a value below 1e-46 adds, and LightGBM what one below 1e-35 does."""
    return 1e-30 if model.weighed and model.library.precision == "double" else 0.0


def walk(root: Node, seen: Mapping[int, Array], rows: int) -> Iterator[tuple[int, Leaf, Array]]:
    """Each leaf that some row reaches: its path in binary, its value, and those rows."""
    pending = [(root, 1, np.arange(rows))]
    while pending:
        node, path, arrived = pending.pop()
        if not arrived.size:
            continue
        if isinstance(node, Split):
            left = goes_left(node.rule, seen[node.rule.feature].take(arrived))
            pending += (
                (node.left, 2 * path, arrived.compress(left)),
                (node.right, 2 * path + 1, arrived.compress(~left)),
            )
        else:
            yield path, node, arrived
