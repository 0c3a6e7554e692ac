"""A LightGBM model, and what only this library's habits say about it."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed, suggest
from xgb2sql.frontends.categories import as_labels, how_to_give_labels, load_categories
from xgb2sql.frontends.lightgbm import trees
from xgb2sql.frontends.lightgbm.labels import Evidence, Labels, pairings
from xgb2sql.frontends.lightgbm.objectives import resolve
from xgb2sql.frontends.lightgbm.text import ModelText
from xgb2sql.frontends.limits import within_limit
from xgb2sql.frontends.source import ModelOracle, Shown, TrainedModel
from xgb2sql.ir import float32
from xgb2sql.ir.model import Below, Feature, Library, Link, Model, Objective, Tree
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data, ModelOptions
from xgb2sql.passes.edit import scaled

LIBRARY = Library(
    "LightGBM",
    "double",
    sparse_is_missing=False,
    unseen_is_missing=True,
    unnamed="Column_{}",
    space="_",
    shrinkers=trees.SHRINKERS,
    explainer="pred_contrib",
)
RELEASES = {"v2": "2.x", "v3": "2.3 to 3.x", "v4": "4.x"}  # by the version of the format


@dataclass(frozen=True, kw_only=True)
class Booster(TrainedModel):
    text: ModelText
    options: ModelOptions  # those that it was read with
    in_doubt: frozenset[int]  # the features that may have labels, if the file would only say which
    live: Any = None  # the user's own Booster

    @classmethod
    def of(cls, text: ModelText, options: ModelOptions, shown: Shown | None = None) -> Self:
        header = text.header
        if header["version"] not in RELEASES:
            raise Xgb2SqlError(
                f"This LightGBM model has the format {header['version'][:20]!r}, and xgb2sql reads "
                f"{listed(RELEASES)}. Upgrade xgb2sql."
            )
        objective, sigmoid = _objective(text)
        outputs = within_limit(int(header["num_tree_per_iteration"]), "outputs")
        is_multiclass = objective.classifies and not objective.binary
        if outputs < 1 or len(text.trees) % outputs or outputs != int(header["num_class"]):
            raise ValueError("its trees do not make whole rounds")
        if objective.name != "custom" and is_multiclass != (outputs > 1):
            raise ValueError(f"{objective.name} cannot have {outputs} outputs")
        is_forest = "average_output" in header
        if is_forest and header["version"] == "v2" and objective.link is not Link.IDENTITY:
            raise Xgb2SqlError(
                "LightGBM changed what a forest's leaves mean in 2.2.3, and this file does not say "
                "on which side of that it was written. Train it again with a later release."
            )

        names = header["feature_names"].split(" ")
        has_names = names != list(map(LIBRARY.unnamed.format, range(len(names))))
        features, in_doubt = _features(text, options, shown)
        zero = 0.0 if shown and shown.keeps_tiny else trees.ZERO
        roots = (trees.read_tree(block, features, zero) for block in text.trees)
        own = tuple(Tree(root, n % outputs, n // outputs) for n, root in enumerate(roots))
        model = Model(objective, tuple(features), (0.0,) * outputs, own, library=LIBRARY)
        model = _with_flags(model, header["feature_infos"].split(" "))
        factor = sigmoid / max(model.rounds, 1) if is_forest else sigmoid
        weight = text.parameters.get("scale_pos_weight", "1") if objective.binary else "1"
        return cls(
            model=scaled(model, [factor] * outputs),
            has_names=has_names,
            class_weight=float(weight),
            margin_scale=factor,
            text=text,
            options=options,
            in_doubt=in_doubt,
            shown=shown,
        ).named(options.feature_names or (shown.names if shown and has_names else None))

    @property
    def version(self) -> str:
        return RELEASES[self.text.header["version"]]

    def describe(self, used: Model) -> str:
        return f"LightGBM {super().describe(used)}"

    def configured(self, options: ModelOptions) -> Model:
        if options.missing is not None and not math.isnan(options.missing):
            raise Xgb2SqlError(
                f"LightGBM has no setting like {flag('missing')}, and its file records "
                f"zero_as_missing. If your code turns a value into NaN, say so with "
                f"{flag('columns')} and NULLIF."
            )
        model = self.chosen_rounds(self.model, options)
        return scaled(model, [self.scale_of(model) / self.margin_scale] * model.outputs)

    def scale_of(self, used: Model) -> float:
        """Our margin over LightGBM's raw score. A forest is the mean of the rounds in use."""
        is_cut = "average_output" in self.text.header and used.rounds < self.model.rounds
        return self.margin_scale * self.model.rounds / used.rounds if is_cut else self.margin_scale

    def labelled_by(self, data: Data, options: ModelOptions) -> Self:
        """A table shows where the spaces in names were, and which columns are categories."""
        columns = getattr(data, "column_names", getattr(data, "columns", ()))
        spelled = {LIBRARY.stored_name(name): str(name) for name in columns}
        own = [feature.name for feature in self.model.features]
        names, categories = [spelled.get(name, name) for name in own], None
        if self.text.label_lists and hasattr(data, "select_dtypes"):
            labelled = set(map(str, data.select_dtypes("category")))
            found = [index for index, name in enumerate(names) if name in labelled]
            categories = found if len(found) == len(self.text.label_lists) else None
        return self.as_shown(Shown(names, categories)) if categories or names != own else self

    def fed_by(self, features: Callable[[], Any], layout: str) -> Self:
        if rounding := self._on_rounding():
            note(rounding)
        if _keeps_tiny(layout):
            return self.as_shown(Shown([f.name for f in self.model.features], keeps_tiny=True))
        if not self.in_doubt or not self.text.label_lists:
            return self
        known = self.labelled_by(features(), self.options)
        if lacking := known.lacking_labels(known.model).values():
            raise Xgb2SqlError(
                f"LightGBM does not record which of {listed(lacking)} were categories. Pass some "
                f"rows as {flag('data')}, in a pandas frame with the types of training."
            )
        return known

    def as_shown(self, shown: Shown) -> Self:
        again = self.of(self.text, self.options, shown)
        return replace(again, content=self.content, live=self.live, classes=self.classes)

    def lacking_labels(self, model: Model) -> dict[int, str]:
        return {index: f.name for index, f in model.used.items() if index in self.in_doubt}

    def require_labels(self, model: Model) -> None:
        if lacking := self.lacking_labels(model).values():
            raise Xgb2SqlError(
                f"LightGBM's file does not show whether {listed(lacking)} had labels, or which. "
                f"{how_to_give_labels(lacking)}"
            )

    def needs(self, model: Model, options: ModelOptions) -> Iterator[str]:
        yield from super().needs(model, options)
        if lacking := self.lacking_labels(model).values():
            yield (
                f"{flag('categories')} or {flag('category_codes', True)}: the file does not show "
                f"the labels of {listed(lacking)}"
            )

    def advice(self, scorer: Scorer) -> Iterator[str]:
        yield from super().advice(scorer)
        if any("_" in feature.name for feature in scorer.model.used.values()):
            yield f"{flag('feature_names')} restores any spaces in names, which LightGBM makes _"
        if scorer.model.objective.link is Link.EXP and scorer.offset is None:
            yield f"{flag('offset', 'LN(exposure)')} is needed if training used an init_score"

    def warnings(self, scorer: Scorer, options: ModelOptions) -> Iterator[str]:
        is_weighted = self.text.parameters.get("is_unbalance") == "1"
        if is_weighted and scorer.model.objective.binary and not scorer.shifts:
            yield (
                "is_unbalance distorts this model's probabilities. To correct them, pass "
                f"{flag('train_rate', 0.5)} and the real share of positives as {flag('true_rate')}."
            )
        if scorer.offset is not None and (sigmoid := _objective(self.text)[1]) != 1:
            yield (
                f"{flag('offset')} is added to the log-odds, which sigmoid={sigmoid:g} has already "
                f"scaled. So give it as {sigmoid:g} times the init_score."
            )
        if rounding := self._on_rounding():
            yield rounding

    def _on_rounding(self) -> str | None:
        """An array of integers leaves a trace: all ranges are whole, and end on a float32."""
        ends = [
            [float(end) for end in info.strip("[]").split(":")] if info.startswith("[") else [0.0]
            for info in self.text.header["feature_infos"].split(" ")
        ]
        was_array = self.text.header["feature_names"].startswith(LIBRARY.unnamed.format(0))
        fit = all(x.is_integer() and x == float32.rounded(x) for own in ends for x in own)
        large = [f.name for i, f in self.model.used.items() if max(map(abs, ends[i])) > 2**24]
        if not (was_array and fit and large):
            return None
        return (
            "LightGBM rounds an array of integers to float32, which changes the large values of "
            f"{listed(large)}. The SQL does not round, so it gives what predict does on float64."
        )

    def oracle(self, scorer: Scorer) -> ModelOracle:
        from xgb2sql.frontends.lightgbm.oracle import BoosterOracle  # LightGBM is optional

        return BoosterOracle(self, scorer)

    def margins(self, estimator: Any, features: Any, **keywords: Any) -> Any:
        return estimator.predict(features, raw_score=True) * self.margin_scale


def _keeps_tiny(layout: str) -> bool:
    """Only in an array does LightGBM make 0 of tiny numbers. Its wrappers made one before 4.7."""
    if layout in ("polars", "arrow"):
        release = getattr(sys.modules.get("lightgbm"), "__version__", "0.0").split(".")
        return tuple(map(int, release[:2])) >= (4, 7)
    return layout == "sparse"


def _objective(text: ModelText) -> tuple[Objective, float]:
    return resolve(text.header.get("objective", "custom"))


def _features(
    text: ModelText, options: ModelOptions, shown: Shown | None
) -> tuple[list[Feature], frozenset[int]]:
    """The features, and the positions of those whose labels are in doubt."""
    names = text.header["feature_names"].split(" ")
    infos = text.header["feature_infos"].split(" ")
    if not len(names) == len(infos) == int(text.header["max_feature_idx"]) + 1:
        raise ValueError("its lists of features disagree")
    if len(set(names)) != len(names):
        raise ValueError("two features have the same name")
    kinds, categorical = defaultdict[int, set[int]](set), set[int]()
    for block in text.trees:
        for decision in trees.decisions_of(block, len(names)):
            kinds[decision.feature].add(decision.missing)
            categorical |= {decision.feature} if decision.is_categorical else set()
    declared = set(text.parameters.get("categorical_feature", "").split(","))
    seen = [Evidence.of(x, i in categorical or str(i) in declared) for i, x in enumerate(infos)]

    given, lists = _given_labels(names, options), list(map(tuple, text.label_lists or ()))
    ways: dict[int, set[Labels | None]] | None = None  # the labels that each feature may have
    if shown and shown.categories:
        ways = {index: {own} for index, own in zip(shown.categories, lists, strict=True)}
    elif text.label_lists is not None:
        ways = pairings(seen, lists, given)
    features, in_doubt = [], set()
    for index, (name, own) in enumerate(zip(names, seen, strict=True)):
        labels = given.get(index)
        if not labels and not options.category_codes:
            found = {None} if ways is None else ways.get(index, {None})
            if len(found) > 1 or (ways is None and own.is_categorical):
                in_doubt.add(index)
            elif stored := found.pop():
                labels = as_labels(name, stored) if index in kinds else stored
        if labels and index in given:
            _check_labels(name, labels, own, lists)
        is_categorical = index in categorical or (own.is_categorical and index not in kinds)
        features.append(_feature(name, labels, is_categorical, kinds.get(index, set())))
    return features, frozenset(in_doubt)


def _check_labels(name: str, given: Labels, seen: Evidence, lists: Sequence[Labels]) -> None:
    if given not in lists and (stored := [own for own in lists if set(own) == set(given)]):
        raise Xgb2SqlError(
            f"{flag('categories')} lists the labels of {name!r} in another order than the model "
            f"stores: {listed(stored[0])}. Give them in that order."
        )
    if (seen.highest or 0) >= len(given):
        raise Xgb2SqlError(
            f"{flag('categories')} lists {len(given)} labels for {name!r}, and training saw more "
            "values than that. List them all, or leave the feature out if it is a number."
        )


def _feature(name: str, labels: Labels | None, is_categorical: bool, kinds: set[int]) -> Feature:
    if labels or is_categorical:
        return Feature(name, "category", labels, "double", numbers="truncate")
    if kinds >= {trees.ZERO_IS_MISSING, trees.NAN_IS_MISSING}:
        raise Xgb2SqlError(
            f"Some trees take 0 in {name!r} for missing and others do not, as when training goes "
            "on with another zero_as_missing. Train with one setting throughout."
        )
    band = trees.ZERO if trees.ZERO_IS_MISSING in kinds else 0.0
    return Feature(name, precision="double", zero_band=band, had_gaps=kinds != {trees.NO_GAPS})


def _with_flags(model: Model, infos: Sequence[str]) -> Model:
    """A column of booleans shows only as one from 0 to 1, which is split nowhere but at 0."""

    def is_flag(index: int) -> bool:
        rules = model.rules.get(index, ())
        at_zero = all(isinstance(rule, Below) and rule.threshold < 1e-30 for rule in rules)
        return at_zero and infos[index] == "[0:1]" and model.features[index].kind == "number"

    features = (replace(f, kind="flag") if is_flag(i) else f for i, f in enumerate(model.features))
    return replace(model, features=tuple(features))


def _given_labels(names: Sequence[str], options: ModelOptions) -> Mapping[int, Labels]:
    if options.feature_names and len(options.feature_names) == len(names):
        names = options.feature_names
    positions = {LIBRARY.stored_name(name): index for index, name in enumerate(names)}
    given = {}
    for name, labels in load_categories(options.categories).items():
        if (index := positions.get(LIBRARY.stored_name(name))) is None:
            raise Xgb2SqlError(
                f"{flag('categories')}: there is no feature {name!r}. {suggest(name, names)}"
            )
        given[index] = as_labels(name, labels)
    return given
