"""Formulas for what follows the trees: a calibrator, or the inverse of a target's transformer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xgb2sql.ir.formulas import Formula, Input, Ramp, Shared, call
from xgb2sql.preparation.estimators import RELEASE, TRANSFORMING, inside, kind_of, refusal, unknown
from xgb2sql.preparation.steps.sklearn import centre_and_scale

SCALERS = ("sklearn.StandardScaler", "sklearn.RobustScaler", "sklearn.MaxAbsScaler")
TARGET_STEPS = {*SCALERS, "sklearn.MinMaxScaler", "sklearn.FunctionTransformer", "sklearn.Pipeline"}
# From 1.10 a sigmoid takes a probability's logit, and logs are kept finite by clipping.
TAKES_LOGITS = RELEASE >= (1, 10)
EPSILON, LOG_FLOOR = 2.0**-23, 1e-12


@dataclass
class Postprocessor:
    shared: list[Formula] = field(default_factory=list)

    def share(self, formula: Formula) -> Shared:
        self.shared.append(formula)
        return Shared(len(self.shared) - 1)

    def calibrated(
        self, fitted: Any, place: str, calibrators: list[Any], given: list[Shared]
    ) -> list[Formula]:
        each: list[Formula]
        if fitted.method == "temperature":
            beta = float(calibrators[0].beta_)
            shares = given if given[1:] else [self._complement(given[0]), *given]
            logs = map(self._log, shares)
            each = self.probabilities([call("multiply", log, beta) for log in logs])
            return each[-len(given) :]
        pairs = zip(given, calibrators, strict=True)
        if fitted.method == "sigmoid":
            lines = (
                call("sum", call("multiply", self._sigmoids_input(p), float(c.a_)), float(c.b_))
                for p, c in pairs
            )
            each = list(map(self._falling, lines))
        elif fitted.method == "isotonic":
            each = [
                Ramp(p, tuple(c.X_thresholds_.tolist()), tuple(c.y_thresholds_.tolist()))
                for p, c in pairs
            ]
        else:
            raise refusal(fitted, place, f"its method is {fitted.method!r}", "Use 'sigmoid'.")
        if len(each) == 1:
            return each
        each = list(map(self.share, each))
        total = self.share(call("without", self.share(call("sum", *each)), 0.0, 0.0))
        return [call("coalesce", call("divide", p, total), 1 / len(each)) for p in each]

    def _sigmoids_input(self, p: Shared) -> Formula:
        return call("subtract", self._log(p), self._log(self._complement(p))) if TAKES_LOGITS else p

    def _complement(self, p: Shared) -> Shared:
        return self.share(call("clip", self.share(call("subtract", 1.0, p)), 0.0, 1.0))

    def _log(self, p: Shared) -> Formula:
        positive = (
            call("clip", p, EPSILON, 1 - EPSILON) if TAKES_LOGITS else call("sum", p, LOG_FLOOR)
        )
        return call("ln", self.share(positive))

    def _falling(self, x: Formula) -> Formula:
        return call("divide", 1.0, call("sum", 1.0, call("exp", self.share(x))))

    def probabilities(self, margins: Sequence[Formula]) -> list[Formula]:
        """The logistic of one margin, or the softmax of several."""
        if len(margins) == 1:
            return [self._falling(call("subtract", 0.0, margins[0]))]
        margins = [m if isinstance(m, Input) else self.share(m) for m in margins]
        top = self.share(call("greatest", *margins))
        odds = [self.share(call("exp", self.share(call("subtract", m, top)))) for m in margins]
        total = self.share(call("sum", *odds))
        return [call("divide", each, total) for each in odds]

    def inverse(self, x: Formula, i: int, fitted: Any, place: str) -> Formula:
        """Output i, taken back through a target's transformer."""
        kind = kind_of(fitted, TARGET_STEPS, TRANSFORMING)
        remedy = "Transform the target with numpy's log or log1p, or with a scaler."
        if kind == "sklearn.Pipeline":
            for name, step in reversed(fitted.steps):
                x = self.inverse(x, i, step, inside(place, name))
            return x
        if kind in SCALERS:
            centre, scale = centre_and_scale(fitted)
            x = x if scale is None else call("multiply", x, float(scale[i]))
            return x if centre is None else call("sum", x, float(centre[i]))
        if kind == "sklearn.MinMaxScaler":
            return call(
                "divide", call("subtract", x, float(fitted.min_[i])), float(fitted.scale_[i])
            )
        if kind is None:
            raise unknown(fitted, place, TARGET_STEPS, remedy)
        if fitted.inverse_func not in (None, np.exp, np.expm1) or fitted.inv_kw_args:
            raise refusal(fitted, place, "its inverse is not numpy's exp or expm1", remedy)
        if fitted.inverse_func:
            x = call("exp", x if isinstance(x, Input) else self.share(x))
        return call("subtract", x, 1.0) if fitted.inverse_func is np.expm1 else x
