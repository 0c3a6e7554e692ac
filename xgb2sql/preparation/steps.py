"""What must be declared about each kind of step, because calling it cannot show it.

A step that works on one column at a time is called for its results, so all it has to declare is
which column each output comes from, and where it is not monotone. Its arithmetic is written out
only for what needs the value itself: a step that mixes columns, or a linear model.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from xgb2sql.ir.formulas import Formula, call

Share: TypeAlias = Callable[[Formula], Formula]
Arithmetic: TypeAlias = Callable[[int, Formula, Share], Formula]  # an output, from its input
Mixing: TypeAlias = Callable[[int, Callable[[int], Formula]], Formula]  # from any of the inputs

NOISE = 1e-7  # a component this much smaller than the first is the rounding error of a solver
NORMAL = np.linspace(-2.5, 2.5, 21)


class UnsupportedError(Exception):
    """The reason why a step, with these settings or in this use, has no exact SQL."""


@dataclass(frozen=True)
class Step:
    origins: Sequence[int | None]  # for each output, its input; None if it mixes several
    arithmetic: Arithmetic | None = None  # None if every input keeps its value
    discrete: Sequence[bool] | bool = False  # an output that is constant between the breaks
    labels: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by input
    breaks: Mapping[int, Sequence[float]] = field(default_factory=dict)  # by input
    keeps_labels: bool = False
    checks_each_column: bool = False  # a value that it refuses in one may be fine in another
    on_training_values: bool = False  # its output jumps at values that training saw
    mixing: Mixing | None = None
    approximate: bool = False  # its last digits depend on the batch
    likely: Mapping[int, Sequence[float]] = field(default_factory=dict)  # inputs to try in verify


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
    return Step(_all(fitted), functions[fitted.func], breaks=breaks, keeps_labels=not fitted.func)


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


def _encoder(origins: Sequence[int], labels: Mapping[int, Sequence[Any]]) -> Step:
    discrete = [origin in labels for origin in origins]
    return Step(
        origins,
        None,
        discrete,
        labels,
        keeps_labels=True,
        checks_each_column=True,
        on_training_values=True,
    )


def encoder(fitted: Any) -> Step:
    several = getattr(fitted, "target_type_", None) == "multiclass"
    counts = [len(fitted.classes_) if several else 1] * fitted.n_features_in_
    return _encoder(_repeated(counts), dict(enumerate(fitted.categories_)))


def one_hot_encoder(fitted: Any) -> Step:
    nothing = [None] * fitted.n_features_in_
    rare = getattr(fitted, "infrequent_categories_", nothing)
    dropped = nothing if fitted.drop_idx_ is None else fitted.drop_idx_
    counts = [
        len(labels) - (0 if few is None else len(few) - 1) - (drop is not None)
        for labels, few, drop in zip(fitted.categories_, rare, dropped, strict=True)
    ]
    return _encoder(_repeated(counts), dict(enumerate(fitted.categories_)))


def category_encoder(fitted: Any) -> Step:
    for setting in "composite_cols", "hierarchy":
        if getattr(fitted, setting, None) is not None and len(getattr(fitted, setting)):
            raise UnsupportedError(f"its {setting} is set")
    if callable(fitted.handle_unknown) or callable(fitted.handle_missing):
        raise UnsupportedError("it calls a function of yours for unknown or missing labels")
    inputs = {name: column for column, name in enumerate(fitted.feature_names_in_)}
    ordinal = getattr(fitted, "ordinal_encoder", fitted).mapping or ()
    labels = {inputs[each["col"]]: list(each["mapping"].keys()) for each in ordinal}
    if fitted is not getattr(fitted, "ordinal_encoder", fitted) and isinstance(
        fitted.mapping, list
    ):
        dummies = {name: each["col"] for each in fitted.mapping for name in each["mapping"]}
        inputs |= {name: inputs[column] for name, column in dummies.items()}
    return _encoder([inputs[name] for name in fitted.feature_names_out_], labels)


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


NOT_FLOAT64 = "its arithmetic is in float32 or a narrower type, which SQL cannot repeat"

STEPS: dict[str, Callable[[Any], Step]] = {
    "sklearn.SimpleImputer": imputer,
    "sklearn.MissingIndicator": missing_indicator,
    "sklearn.StandardScaler": scaler,
    "sklearn.RobustScaler": scaler,
    "sklearn.MaxAbsScaler": scaler,
    "sklearn.MinMaxScaler": min_max_scaler,
    "sklearn.PowerTransformer": power_transformer,
    "sklearn.QuantileTransformer": quantile_transformer,
    "sklearn.FunctionTransformer": function_transformer,
    "sklearn.KBinsDiscretizer": discretizer,
    "sklearn.Binarizer": binarizer,
    "sklearn.OneHotEncoder": one_hot_encoder,
    "sklearn.OrdinalEncoder": encoder,
    "sklearn.TargetEncoder": encoder,
    "sklearn.SelectorMixin": selector,
    "sklearn.PCA": projection,
    "sklearn.TruncatedSVD": projection,
    "sklearn.PolynomialFeatures": polynomial,
    "category_encoders.OneHotEncoder": category_encoder,
    "category_encoders.OrdinalEncoder": category_encoder,
    "category_encoders.TargetEncoder": category_encoder,
    "category_encoders.CountEncoder": category_encoder,
    "category_encoders.WOEEncoder": category_encoder,
}
