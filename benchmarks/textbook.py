"""The baseline: SQL as converters usually write it.

It has decimal literals, `OR x IS NULL`, CASEs that are never folded, and one long sum. Only its
thresholds are ours, because with the usual ones its answers would be wrong.
"""

import xgboost

from xgb2sql.frontends.xgboost import read_live
from xgb2sql.ir import float32
from xgb2sql.ir.model import Below, Node, Split
from xgb2sql.options import ModelOptions


def to_sql(booster: xgboost.Booster) -> str:
    """For a binary model with numeric features."""
    model = read_live(booster, ModelOptions()).model

    def case(node: Node) -> str:
        if not isinstance(node, Split):
            return f"{float32.shortest(node):.10f}"
        assert isinstance(node.rule, Below)
        name = model.features[node.rule.feature].name
        point, stays_below = float32.midpoint(node.rule.threshold)
        test = f"{name} {'<=' if stays_below else '<'} {point:.17e}"
        if node.rule.missing_left:
            test += f" OR {name} IS NULL"
        return f"CASE WHEN {test} THEN {case(node.left)} ELSE {case(node.right)} END"

    total = " + ".join([f"{model.intercepts[0]:.10f}", *(case(tree.root) for tree in model.trees)])
    return f"SELECT id, 1 / (1 + EXP(-CAST({total} AS FLOAT8))) AS probability FROM features"
