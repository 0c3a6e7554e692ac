"""The steps of scikit-learn."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from xgb2sql.ir.formulas import Formula, call
from xgb2sql.preparation.steps.step import (
    NORMAL,
    NOT_FLOAT64,
    Arithmetic,
    Declarations,
    Share,
    Step,
    UnsupportedError,
    encoding,
)

NOISE = 1e-7  # a component this much smaller than the first is the rounding error of a solver


def _all(fitted: Any) -> range:
    return range(fitted.n_features_in_)


def _repeated(counts: Sequence[int]) -> list[int]:
    return [column for column, count in enumerate(counts) for _ in range(count)]


def _scaled(x: Formula, centre: Any, scale: Any, i: int) -> Formula:
    x = x if centre is None else call("subtract", x, float(centre[i]))
    return x if scale is None else call("divide", x, float(scale[i]))


def centre_and_scale(fitted: Any) -> tuple[Any, Any]:
    """Of the Standard, Robust and MaxAbs scalers."""
    centre = fitted.mean_ if getattr(fitted, "with_mean", False) else None
    return getattr(fitted, "center_", centre), fitted.scale_


def scaler(fitted: Any) -> Step:
    def arithmetic(i: int, x: Formula, share: Share) -> Formula:
        x = _scaled(x, *centre_and_scale(fitted), i)
        return call("clip", share(x), -1.0, 1.0) if getattr(fitted, "clip", False) else x

    return Step(_all(fitted), arithmetic)


def min_max_scaler(fitted: Any) -> Step:
    def arithmetic(i: int, x: Formula, share: Share) -> Formula:
        x = call("sum", call("multiply", x, float(fitted.scale_[i])), float(fitted.min_[i]))
        return call("clip", share(x), *map(float, fitted.feature_range)) if fitted.clip else x

    return Step(_all(fitted), arithmetic)


def power_transformer(fitted: Any) -> Step:
    def box_cox(x: Formula, power: float, share: Share) -> Formula:
        if abs(power) < np.spacing(1.0):
            return call("ln", x)
        raised = call("exp", share(call("multiply", call("ln", x), power)))
        return call("divide", call("subtract", raised, 1.0), power)

    def arithmetic(i: int, x: Formula, share: Share) -> Formula:
        power = float(fitted.lambdas_[i])
        if fitted.method == "box-cox":
            return box_cox(x, power, share)
        # Yeo-Johnson is one Box-Cox above zero, and another below.
        above = share(call("sum", 1.0, call("clip", x, 0.0, math.inf)))
        below = share(call("subtract", 1.0, call("clip", x, -math.inf, 0.0)))
        return call("subtract", box_cox(above, power, share), box_cox(below, 2 - power, share))

    return Step(_all(fitted), arithmetic)


def quantile_transformer(fitted: Any) -> Step:
    def arithmetic(*_: object) -> Formula:
        raise UnsupportedError("it can go into thresholds, but a later step needs its values")

    return Step(_all(fitted), arithmetic)


def function_transformer(fitted: Any) -> Step:
    functions: dict[Any, Arithmetic | None] = {
        None: None,
        np.log: lambda _, x, share: call("ln", x),
        np.log1p: lambda _, x, share: call("ln", share(call("sum", 1.0, x))),
        np.sqrt: lambda _, x, share: call("sqrt", x),
    }
    if fitted.func not in functions or (fitted.func and fitted.kw_args):
        raise UnsupportedError("its function is not numpy's log, log1p or sqrt")
    breaks = dict.fromkeys(_all(fitted), (-1.0,)) if fitted.func is np.log1p else {}
    return Step(
        _all(fitted),
        functions[fitted.func],
        breaks=breaks,
        keeps_labels=not fitted.func,
        calls_numpy=bool(fitted.func),
    )


def binarizer(fitted: Any) -> Step:
    return Step(
        _all(fitted), discrete=True, breaks=dict.fromkeys(_all(fitted), (fitted.threshold,))
    )


def discretizer(fitted: Any) -> Step:
    origins = _all(fitted) if fitted.encode == "ordinal" else _repeated(fitted.n_bins_)
    breaks = {column: edges[1:-1] for column, edges in enumerate(fitted.bin_edges_)}
    return Step(origins, discrete=True, breaks=breaks, on_training_values=True)


def imputer(fitted: Any) -> Step:
    fills, marker = fitted.statistics_, fitted.missing_values
    kept = [i for i in _all(fitted) if fitted.keep_empty_features or fills[i] == fills[i]]
    flagged = list(fitted.indicator_.features_) if fitted.add_indicator else []

    def arithmetic(i: int, x: Formula, _: Share) -> Formula:
        if isinstance(marker, int | float) and not math.isnan(marker):
            x = call("without", x, float(marker), float(marker))
        return call("coalesce", x, float(fills[kept[i]]))

    return Step(
        [*kept, *flagged],
        arithmetic,
        discrete=[False] * len(kept) + [True] * len(flagged),
        labels={i: [marker, *([f] if isinstance(f, str) else [])] for i, f in enumerate(fills)},
        keeps_labels=True,
    )


def missing_indicator(fitted: Any) -> Step:
    labels = dict.fromkeys(_all(fitted), (fitted.missing_values,))
    return Step(list(fitted.features_), discrete=True, labels=labels, checks_each_column=True)


def selector(fitted: Any) -> Step:
    return Step(list(fitted.get_support(indices=True)), keeps_labels=True)


def encoder(fitted: Any) -> Step:
    several = getattr(fitted, "target_type_", None) == "multiclass"
    counts = [len(fitted.classes_) if several else 1] * fitted.n_features_in_
    return encoding(_repeated(counts), dict(enumerate(fitted.categories_)))


def one_hot_encoder(fitted: Any) -> Step:
    nothing = [None] * fitted.n_features_in_
    rare = getattr(fitted, "infrequent_categories_", nothing)
    dropped = nothing if fitted.drop_idx_ is None else fitted.drop_idx_
    counts = [
        len(labels) - (0 if few is None else len(few) - 1) - (drop is not None)
        for labels, few, drop in zip(fitted.categories_, rare, dropped, strict=True)
    ]
    return encoding(_repeated(counts), dict(enumerate(fitted.categories_)))


def projection(fitted: Any) -> Step:
    """PCA and TruncatedSVD."""
    components, variances = np.asarray(fitted.components_), fitted.explained_variance_
    mean = getattr(fitted, "mean_", None)
    scale = np.sqrt(variances) if getattr(fitted, "whiten", False) else None

    def mixing(i: int, value: Callable[[int], Formula]) -> Formula:
        if components.dtype != np.float64:
            raise UnsupportedError(NOT_FLOAT64)
        if fitted.singular_values_[i] < NOISE * fitted.singular_values_.max():
            raise UnsupportedError(
                f"the trees use its component {i}, which is only rounding noise, and which it does "
                "not itself reproduce from one batch to the next; keep fewer components"
            )
        terms = [call("multiply", value(j), float(w)) for j, w in enumerate(components[i]) if w]
        centre = None if mean is None else components @ mean
        return _scaled(call("sum", *terms), centre, scale, i)

    spread = np.sqrt(variances @ components**2 + getattr(fitted, "noise_variance_", 0))
    likely = {} if mean is None else {j: mean[j] + spread[j] * NORMAL for j in _all(fitted)}
    return Step([None] * len(components), mixing=mixing, approximate=True, likely=likely)


def polynomial(fitted: Any) -> Step:
    powers = fitted.powers_

    def mixing(i: int, value: Callable[[int], Formula]) -> Formula:
        # From the last factor to the first, which is the order in which scikit-learn rounds.
        factors = [value(j) for j in np.repeat(_all(fitted), powers[i])[::-1]]
        return reduce(lambda a, b: call("multiply", a, b), factors) if factors else 1.0

    return Step([row.argmax() if row.sum() == 1 else None for row in powers], mixing=mixing)


STEPS: Declarations = {
    "SimpleImputer": imputer,
    "MissingIndicator": missing_indicator,
    "StandardScaler": scaler,
    "RobustScaler": scaler,
    "MaxAbsScaler": scaler,
    "MinMaxScaler": min_max_scaler,
    "PowerTransformer": power_transformer,
    "QuantileTransformer": quantile_transformer,
    "FunctionTransformer": function_transformer,
    "KBinsDiscretizer": discretizer,
    "Binarizer": binarizer,
    "OneHotEncoder": one_hot_encoder,
    "OrdinalEncoder": encoder,
    "TargetEncoder": encoder,
    "SelectorMixin": selector,
    "PCA": projection,
    "TruncatedSVD": projection,
    "PolynomialFeatures": polynomial,
}
