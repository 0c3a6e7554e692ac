"""xgboost's own predictions, from the original file, when the installed release can be trusted."""

import json
import re
import warnings
from typing import Any

import numpy as np
import xgboost

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.frontends.oracle import LibraryOracle, fails_apart
from xgb2sql.frontends.source import Predictions, own_predictions
from xgb2sql.frontends.xgboost.binary import LAST_WRITER, is_binary
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.frontends.xgboost.formats import is_ubjson
from xgb2sql.frontends.xgboost.releases import Release, dotted
from xgb2sql.ir import float32
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.model import Link
from xgb2sql.ir.scorer import Scorer

INSTALLED: Release = tuple(map(int, re.findall(r"\d+", xgboost.__version__)[:3]))
OLDEST_SUPPORTED = (2, 1)
TRIAL = """
import numpy, xgboost
booster = xgboost.Booster(model_file=bytearray(sys.stdin.buffer.read()))
rows = xgboost.DMatrix(numpy.zeros((1, booster.num_features())))
booster.predict(rows, validate_features=False)
"""


class BoosterOracle(LibraryOracle):
    name = f"xgboost {dotted(INSTALLED)}"

    def __init__(self, saved: Booster, scorer: Scorer) -> None:
        if saved.release is None:
            raise Xgb2SqlError(f"xgboost cannot load a dump. Instead, {own_predictions()}.")
        super().__init__(scorer)
        self._stored, self._release = saved.model, saved.release
        for change in saved.changes:
            if (saved.release < change.release) != (change.release > INSTALLED):
                raise self._unfit(f"{change.subject} changed in {dotted(change.release)}")
        if is_binary(saved.content) and INSTALLED[:2] > LAST_WRITER:
            raise Xgb2SqlError(
                f"This model is in the old binary format, which xgboost {dotted(INSTALLED)} cannot "
                "load, so it cannot check the SQL. Install 'xgboost<3.1', or "
                f"{own_predictions()}."
            )
        data = _as_xgboost_writes(saved.content)
        # A file from another release can crash the process, so another process goes first.
        if saved.release[:2] != INSTALLED[:2] and fails_apart(TRIAL, data):
            raise self._unfit("it fails to load the file")
        try:
            with warnings.catch_warnings(), xgboost.config_context(verbosity=0):
                warnings.simplefilter("ignore")
                self._booster = xgboost.Booster(model_file=bytearray(data))
        except xgboost.core.XGBoostError as error:
            raise Xgb2SqlError(
                f"xgboost {dotted(INSTALLED)} cannot load this model: {_cause(error)}. "
                "If the file was edited, save it again from xgboost."
            ) from None

    def predict_features(self, features: Any, offset: Array | None = None) -> Predictions:
        settings, rows = self._settings(offset), features.shape[0]
        try:
            if not self._stored.trees:  # a linear model takes only a DMatrix
                data = xgboost.DMatrix(features, **settings)
                results = [
                    self._booster.predict(data, output_margin=margin, validate_features=False)
                    for margin in (False, True)
                ]
            else:
                settings["iteration_range"] = self._rounds
                results = [
                    self._booster.inplace_predict(
                        features, predict_type=kind, validate_features=False, **settings
                    )
                    for kind in ("value", "margin")
                ]
        except xgboost.core.XGBoostError as error:
            raise Xgb2SqlError(f"xgboost cannot score these rows: {_cause(error)}.") from None
        values, margins = (np.array(result, np.float64).reshape(rows, -1) for result in results)
        links = self._stored.objective.link, self._scorer.model.objective.link
        if links == (Link.IDENTITY, Link.LOGISTIC):
            values = np.exp(-np.logaddexp(0, -values))  # binary:logitraw as a probability
        if offset is not None:
            values[np.isnan(offset)] = margins[np.isnan(offset)] = np.nan
        return Predictions(values, margins)

    def explain_features(self, features: Array, offset: Array | None = None) -> Array:
        settings = self._settings(offset)
        finite = np.clip(features, -float32.LARGEST, float32.LARGEST)  # a DMatrix refuses infinity
        finite[np.isinf(features) & (features == settings["missing"])] = np.nan
        try:
            found = self._booster.predict(
                xgboost.DMatrix(finite, **settings),
                pred_contribs=True,
                iteration_range=self._rounds,
                validate_features=False,
            )
        except xgboost.core.XGBoostError as error:
            raise Xgb2SqlError(
                f"{self.name} has no contributions to check these against: {_cause(error)}. "
                f"Install a later release, or leave out {flag('contributions', True)} and "
                f"{flag('reasons')}."
            ) from None
        return np.array(found, np.float64).reshape(len(features), self._scorer.model.outputs, -1)

    def _settings(self, offset: Array | None) -> dict[str, Any]:
        missing = self._scorer.model.missing
        return {
            "missing": np.nan if missing is None else missing,
            "base_margin": None if offset is None else np.nan_to_num(offset),
        }

    @property
    def _rounds(self) -> tuple[int, int]:
        """By the share of the trees, since xgboost miscounts the rounds of old forests."""
        share = len(self._scorer.model.trees) * self._booster.num_boosted_rounds()
        return 0, share // max(len(self._stored.trees), 1)

    def _unfit(self, reason: str) -> Xgb2SqlError:
        release = dotted(self._release)
        remedy = f"Install xgboost=={release}, or {own_predictions()}."
        if self._release < OLDEST_SUPPORTED:
            remedy = f"Predict some rows with xgboost {release}, then {own_predictions()}."
        return Xgb2SqlError(
            f"Checking this model needs xgboost {release}, which wrote it. The installed "
            f"{dotted(INSTALLED)} cannot stand in: {reason}. "
            f"This says nothing against the SQL. {remedy}"
        )


def _as_xgboost_writes(data: bytes) -> bytes:
    """Undo what an editor may have done to the text, since xgboost's parser takes none of it."""
    if data.startswith(b'{"learner":{"') or is_ubjson(data) or is_binary(data):
        return data
    document = json.loads(data)
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _cause(error: Exception) -> str:
    return re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).split("\n")[0])[:200].rstrip(". ")
