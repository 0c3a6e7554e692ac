"""Formulas for what follows the trees: an ensemble, a calibrator, or a target's transformer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xgb2sql.ir.formulas import Formula, Input, Ramp, Shared, call
from xgb2sql.ir.model import Link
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
        if isinstance(formula, Shared):
            return formula
        self.shared.append(formula)
        return Shared(len(self.shared) - 1)

    def linked(self, link: Link, margins: list[Formula]) -> list[Formula] | None:
        """None for a link that has no formula."""
        if link is Link.LOGISTIC:
            return [self.probabilities([margin])[0] for margin in margins]
        if link is Link.SOFTMAX:
            return self.probabilities(margins)
        if link is Link.EXP:
            return [call("exp", margin) for margin in margins]
        return margins if link is Link.IDENTITY else None

    def mean(
        self, members: Sequence[Sequence[Formula]], weights: Sequence[float] | None = None
    ) -> list[Formula]:
        """Of each output. It divides last, as numpy does, so that ties stay ties."""
        factors = [1.0] * len(members) if weights is None else list(map(float, weights))

        def total(own: Sequence[Formula]) -> Formula:
            pairs = zip(map(self.share, own), factors, strict=True)
            return call("sum", *(x if w == 1 else call("multiply", x, w) for x, w in pairs))

        return [call("divide", total(own), sum(factors)) for own in zip(*members, strict=True)]

    def normalized(self, scores: Sequence[Formula], when_all_zero: float | None) -> list[Formula]:
        each = list(map(self.share, scores))
        total = self.share(call("without", self.share(call("sum", *each)), 0.0, 0.0))
        shares = [call("divide", p, total) for p in each]
        if when_all_zero is None:
            return list(shares)
        return [call("coalesce", share, when_all_zero) for share in shares]

    def calibrated(
        self,
        fitted: Any,
        place: str,
        calibrators: list[Any],
        scores: list[Formula],
        are_probabilities: bool,
    ) -> list[Formula]:
        each: list[Formula]
        given = list(map(self.share, scores))
        if fitted.method == "temperature":
            beta = float(calibrators[0].beta_)
            logs: list[Formula] = [*given] if given[1:] else [call("subtract", 0.0, *given), *given]
            if are_probabilities:
                logs = list(
                    map(self._log, given if given[1:] else [self._complement(*given), *given])
                )
            each = self.probabilities([call("multiply", log, beta) for log in logs])
            return each[-len(given) :]
        pairs = zip(given, calibrators, strict=True)
        if fitted.method == "sigmoid":
            taken = self._logit if are_probabilities and TAKES_LOGITS else self.share
            lines = (
                call("sum", call("multiply", taken(p), float(c.a_)), float(c.b_)) for p, c in pairs
            )
            each = list(map(self._falling, lines))
        elif fitted.method == "isotonic":
            each = [
                Ramp(p, tuple(c.X_thresholds_.tolist()), tuple(c.y_thresholds_.tolist()))
                for p, c in pairs
            ]
        else:
            raise refusal(fitted, place, f"its method is {fitted.method!r}", "Use 'sigmoid'.")
        return each if len(each) == 1 else self.normalized(each, 1 / len(each))

    def _logit(self, p: Shared) -> Formula:
        return call("subtract", self._log(p), self._log(self._complement(p)))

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
