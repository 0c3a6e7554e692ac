"""An xgboost model, and what only this library's habits say about it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from xgb2sql.common.errors import flag
from xgb2sql.common.text import counted, listed
from xgb2sql.frontends.source import ModelOracle, TrainedModel
from xgb2sql.frontends.xgboost import labels
from xgb2sql.frontends.xgboost.releases import Change, Release, dotted, own_missing
from xgb2sql.ir.model import Model
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data, ModelOptions
from xgb2sql.passes.edit import with_missing

COUNTS = ("count:poisson", "reg:tweedie")


@dataclass(frozen=True, kw_only=True)
class Booster(TrainedModel):
    release: Release | None = None  # None for a dump, which xgboost cannot load
    changes: tuple[Change, ...] = ()
    damaged_labels: Mapping[int, tuple[bytes, ...]] = field(default_factory=dict)

    takes_base_margin = True

    @property
    def version(self) -> str | None:
        return dotted(self.release) if self.release else None

    def configured(self, options: ModelOptions) -> Model:
        model = self.chosen_rounds(labels.with_labels(self, options), options)
        missing = model.missing if options.missing is None else own_missing(options.missing)
        return with_missing(model, missing)

    def labelled_by(self, data: Data, options: ModelOptions) -> Self:
        return replace(self, model=labels.labelled_by(data, self, options))

    def require_labels(self, model: Model) -> None:
        labels.require_labels(model, self)

    def needs(self, model: Model, options: ModelOptions) -> Iterator[str]:
        yield from super().needs(model, options)
        if not options.category_codes and (lacking := model.unlabelled):
            state = "damaged" if lacking.keys() & self.damaged_labels.keys() else "not stored"
            names = listed(lacking.values())
            yield (
                f"{flag('categories')} or {flag('category_codes', True)}: the labels of {names} "
                f"are {state}"
            )

    def advice(self, scorer: Scorer) -> Iterator[str]:
        model = scorer.model
        if model.rounds < self.model.rounds:
            yield (
                f"{flag('iterations', 'all')} matches Booster.predict, which does not stop early, "
                "and is needed if training went on after the best iteration was recorded"
            )
        if not scorer.states_missing:
            yield (
                f"{flag('missing')} is needed if training used a stand-in such as -999, or a "
                "sparse matrix (0)"
            )
        yield from super().advice(scorer)
        if model.objective.name in COUNTS and scorer.offset is None:
            yield f"{flag('offset', 'LN(exposure)')} is needed if training used a base_margin"

    def warnings(self, scorer: Scorer, options: ModelOptions) -> Iterator[str]:
        if options.iterations in (None, "best") and scorer.model.rounds < self.model.rounds:
            yield (
                f"Stopping at the best iteration, after {scorer.model.rounds:,} of "
                f"{counted(self.model.rounds, 'round')}, as the scikit-learn wrapper does. "
                f"To match Booster.predict, pass {flag('iterations', 'all')}. Do so too if "
                "training went on after it had stopped early, since the file then keeps the old "
                "best iteration."
            )

    def on_differences(self) -> Iterator[str]:
        from xgb2sql.frontends.xgboost.oracle import INSTALLED

        if self.release and self.release[:2] != INSTALLED[:2]:
            yield (
                f"xgboost {self.version} wrote this model, and the SQL follows that release. "
                "Install it to rule out a change in xgboost."
            )

    def oracle(self, scorer: Scorer) -> ModelOracle:
        from xgb2sql.frontends.xgboost.oracle import BoosterOracle  # xgboost is slow to load

        return BoosterOracle(self, scorer)

    def margins(self, estimator: Any, features: Any, **keywords: Any) -> Any:
        return estimator.predict(features, output_margin=True, **keywords)
