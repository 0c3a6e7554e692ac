"""Each objective's link."""

import math
from dataclasses import replace

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.ir.model import Link, Objective

OLD_NAMES = {"xentropy": "cross_entropy", "xentlambda": "cross_entropy_lambda"}
PLAIN = "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg custom"
OBJECTIVES = {
    objective.name: objective
    for objective in (
        Objective("binary", Link.LOGISTIC, classifies=True, log_odds=True, binary=True),
        Objective("multiclass", Link.SOFTMAX, classifies=True, log_odds=True),
        Objective("multiclassova", Link.LOGISTIC, classifies=True, log_odds=True),
        Objective("cross_entropy", Link.LOGISTIC, log_odds=True),
        Objective("cross_entropy_lambda", Link.SOFTPLUS),
        *(Objective(name, Link.EXP) for name in ("poisson", "gamma", "tweedie")),
        *(Objective(name, Link.IDENTITY) for name in PLAIN.split()),
    )
}


def resolve(line: str) -> tuple[Objective, float]:
    """For a line such as `binary sigmoid:2`: the objective, and its factor on the raw score."""
    name, *words = line.split()
    if (objective := OBJECTIVES.get(OLD_NAMES.get(name, name))) is None:
        raise Xgb2SqlError(
            f"xgb2sql does not know LightGBM's objective {name[:40]!r}. Upgrade xgb2sql."
        )
    settings = {key: value for key, _, value in (word.partition(":") for word in words)}
    if settings.keys() - {"sqrt", "sigmoid", "num_class"}:
        raise ValueError(f"its objective is {line[:60]!r}")
    if "sqrt" in settings:
        objective = replace(objective, link=Link.SIGNED_SQUARE)
    factor = float(settings["sigmoid"]) if name in ("binary", "multiclassova") else 1.0
    if not 0 < factor < math.inf:
        raise ValueError(f"its sigmoid is {factor}")
    return objective, factor
