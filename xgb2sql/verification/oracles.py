"""Who judges a scorer, and on which generated rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.frontends.saved import Recording
from xgb2sql.frontends.source import Oracle, Predictions
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.frontends.xgboost.oracle import BoosterOracle, transformed
from xgb2sql.ir.arithmetic import evaluate
from xgb2sql.ir.columns import Value
from xgb2sql.ir.formulas import Steps
from xgb2sql.ir.model import Tree
from xgb2sql.ir.routing import Array
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data
from xgb2sql.verification.probes import Probes, make_probes
from xgb2sql.verification.replay import prepared
from xgb2sql.verification.values import encoded

_STARTED: WeakKeyDictionary[Compiled, Oracle] = WeakKeyDictionary()  # starting one can be slow
_LATEST: WeakKeyDictionary[Compiled, tuple[object, Probes]] = WeakKeyDictionary()


def oracle_for(compiled: Compiled, own_rows: bool = False, data: Data = None) -> Oracle:
    source: Any = compiled.origin.witness
    if source is None:
        if compiled not in _STARTED:
            _STARTED[compiled] = BoosterOracle(compiled.origin.booster, compiled.scorer)
        return _STARTED[compiled]
    if own_rows and isinstance(source, Recording):
        raise Xgb2SqlError(
            "A saved predictor holds the pipeline's answers for generated rows only. Add its "
            f"predictions to your rows and name them with {flag('expected')}, or verify the "
            "pipeline itself in Python."
        )
    return _OfPipeline(
        source if data is None else source.typed_as(data), compiled.origin.booster, compiled.scorer
    )


def probes_for(compiled: Compiled, trees: Sequence[Tree], merged: Sequence[Tree] = ()) -> Probes:
    """One command may ask thrice: for generated rows, the user's rows and a parity test."""
    wanted = tuple(trees), tuple(merged)
    if compiled not in _LATEST or _LATEST[compiled][0] != wanted:
        _LATEST[compiled] = wanted, make_probes(compiled.scorer, *wanted)
    probes, recording = _LATEST[compiled][1], compiled.origin.witness
    if not isinstance(recording, Recording) or not recording.columns:
        return probes
    candidates = {index: list(values) for index, values in recording.columns.items()}
    rows = [dict.fromkeys(candidates, row) for row in range(len(recording.answers[0] or ()))]
    return replace(probes, candidates=candidates, accepted={i: [0] for i in candidates}, rows=rows)


@dataclass(frozen=True)
class _OfPipeline:
    source: Any
    booster: Booster
    scorer: Scorer

    @property
    def name(self) -> str:
        return str(self.source.name)

    def predict(self, columns: Mapping[int, Sequence[Value]], rows: int) -> Predictions:
        return transformed(ask_pipeline(self.source, self.scorer, columns, rows), self.scorer)

    def contributions(self, columns: Mapping[int, Sequence[Value]], rows: int) -> Array:
        """A recording has no steps to ask, so its features are ours. Its margins vouch for them."""
        if isinstance(self.source, Recording):
            features = np.full((rows, len(self.scorer.model.features)), np.nan)
            for index, values in prepared(self.scorer, columns, rows).features.items():
                features[:, index] = values
        else:
            features = self.source.features(columns, rows, _suspects(self.scorer, columns, rows))
        return self._trees.contributions(columns, rows, features)

    @cached_property
    def _trees(self) -> BoosterOracle:
        return BoosterOracle(self.booster, self.scorer)


def ask_pipeline(
    source: Any, scorer: Scorer, columns: Mapping[int, Sequence[Value]], rows: int
) -> Predictions:
    if isinstance(source, Recording):
        return source.predict(columns, rows)
    predictions: Predictions = source.predict(columns, rows, _suspects(scorer, columns, rows))
    return predictions


def _suspects(scorer: Scorer, columns: Mapping[int, Sequence[Value]], rows: int) -> list[Array]:
    """The rows that should fail, by the reason. Those with fewest other reasons come first."""
    preparation = scorer.preparation
    assert preparation
    numbers = {i: encoded(scorer.columns[i], values, None) for i, values in columns.items()}
    failing = np.isnan(evaluate(preparation.required, preparation, numbers, rows)).reshape(-1, rows)
    order, groups = np.argsort(failing.sum(axis=0), kind="stable"), []
    for formula, fails in zip(preparation.required, failing, strict=True):
        (x,) = evaluate([formula.source], preparation, numbers, rows)
        reasons = np.searchsorted(formula.cuts, x, "right") if isinstance(formula, Steps) else x
        reasons = np.where(np.isnan(x), -1, reasons)
        groups += [order[(fails & (reasons == r))[order]] for r in np.unique(reasons[fails])]
    return groups
