"""From what a front end read, and the options, to a Scorer."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from xgb2sql.build import decisions, pipelines
from xgb2sql.build.risks import warn
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import suggest
from xgb2sql.frontends.source import Origin, TrainedModel
from xgb2sql.ir.columns import Column
from xgb2sql.ir.formulas import Formulas, Input, call
from xgb2sql.ir.model import Label, Link
from xgb2sql.ir.scorer import Cut, Scorer
from xgb2sql.options import ModelOptions, as_names, as_tuple
from xgb2sql.options.sql import ExplainOptions
from xgb2sql.passes.dummies import from_dummies
from xgb2sql.passes.labels import refuse_too_many
from xgb2sql.passes.rebalance import margin_shifts

OFFSET = "xgb_offset"


@dataclass(frozen=True, eq=False)
class Compiled:
    """A scorer, and what it was made from, which is what it is checked against."""

    origin: Origin
    options: ModelOptions
    path: Path | None = None  # of the model, unless it is a live object
    files: tuple[Path, ...] = ()  # all that it was read from, which no output may replace
    explaining: ExplainOptions = field(default_factory=ExplainOptions)  # as given to compile

    @cached_property
    def effective_options(self) -> ModelOptions:
        """The options given, over any that were saved."""
        return self.options.over(self.origin.options)

    @cached_property
    def provisional_scorer(self) -> Scorer:
        """A scorer that may still lack category labels."""
        scorer = _scorer(self.origin, self.effective_options)
        return replace(scorer, explain_options=_explain_options(self.origin, self.explaining))

    @cached_property
    def scorer(self) -> Scorer:
        if self.origin.pipeline:
            pipelines.warn(self.provisional_scorer, self.origin.pipeline)
        elif not self.effective_options.category_codes:
            self.origin.trained.require_labels(self.provisional_scorer.model)
        warn(self.provisional_scorer, self.origin, self.effective_options)
        return self.provisional_scorer


def _scorer(origin: Origin, options: ModelOptions) -> Scorer:
    pipeline = origin.pipeline
    scorer = (
        pipelines.wrapped(origin, pipeline, options) if pipeline else _bare(origin.trained, options)
    )
    for column in scorer.columns:
        refuse_too_many(column.name, len(column.coded))
    scorer = replace(scorer, expressions=_expressions(scorer.columns, options))
    if options.threshold is not None:
        scorer = _as_classifier(scorer, origin.trained)
    if options.offset is not None:
        scorer = _with_offset(scorer, options.offset)
    if options.transform:
        scorer = replace(scorer, postprocessing=_inverse(scorer, options.transform))
    scorer = replace(scorer, shifts=_shifts(scorer, origin.trained, options))
    scorer = replace(scorer, classes=_classes(scorer, options), cut=_cut(scorer, options))
    scorer = decisions.with_decisions(scorer, options)
    return replace(
        scorer,
        states_threshold=options.threshold is not None,
        states_missing=(options.missing, scorer.model.missing) != (None, None)
        or not scorer.model.library.sparse_is_missing,
        transform=options.transform,
        settings=_settings(scorer, origin.trained, options),
    )


def _explain_options(origin: Origin, given: ExplainOptions) -> dict[str, Any]:
    """Those given, over any that were saved. A file of words is read now, so that it is saved."""
    saved = ExplainOptions.among(vars(origin.options)).stated
    merged = replace(given, reason_labels=given.labels()).with_saved(saved)
    return {keyword: value for keyword, value in merged.items() if value not in (0, False)}


def _bare(trained: TrainedModel, options: ModelOptions) -> Scorer:
    model = trained.configured(options)
    columns, preparation = tuple(Column(f.name, f.kind, f.labels) for f in model.features), None
    if dummies := as_names(options.dummies):
        columns, preparation = from_dummies(model, dummies, _own_columns(columns, dummies, options))
    own_names = {column.name for column in columns}
    return Scorer(
        model,
        columns,
        preparation,
        classes=trained.class_labels,
        description=trained.describe(model),
        dummies=tuple(f.name for f in model.used.values() if f.name not in own_names),
    )


def _own_columns(
    features: Sequence[Column], dummies: Sequence[str], options: ModelOptions
) -> Container[int]:
    """The features that --column names. It may name the dummies' raw columns too."""
    return _expressions([*features, *map(Column, dummies)], options)


def _expressions(columns: Sequence[Column], options: ModelOptions) -> dict[int, str]:
    if not options.columns:
        return {}
    indices = {column.name: index for index, column in enumerate(columns)}
    if isinstance(options.columns, Mapping):
        pairs = list(options.columns.items())
    else:
        entries = [options.columns] if isinstance(options.columns, str) else options.columns
        pairs = [_split_entry(entry, indices) for entry in entries]
    expressions: dict[int, str] = {}
    for name, sql in pairs:
        if name not in indices:
            raise Xgb2SqlError(
                f"{flag('columns')}: there is no feature {name!r}. {suggest(name, indices)}"
            )
        if expressions.setdefault(indices[name], sql) != sql:
            raise Xgb2SqlError(f"{flag('columns')} is given twice for {name!r}. Keep one.")
    return expressions


def _split_entry(entry: str, names: Mapping[str, int]) -> tuple[str, str]:
    """Both the name and the SQL may hold `=`, so the longest known name wins."""
    cuts = [(entry[:i], entry[i + 1 :]) for i, sign in enumerate(entry) if sign == "="]
    if not cuts:
        raise Xgb2SqlError(f"{flag('columns')} {entry!r} has no '='. Write it as FEATURE=SQL.")
    known = (cut for cut in reversed(cuts) if cut[0] in names)
    return next(known, (cuts[0][0].strip(), cuts[0][1]))


def _as_classifier(scorer: Scorer, trained: TrainedModel) -> Scorer:
    """A threshold gives a probability and a class to a model that only predicts log-odds."""
    objective = scorer.model.objective
    if objective.classifies or not objective.log_odds or scorer.postprocessing:
        return scorer
    objective = replace(objective, link=Link.LOGISTIC, classifies=True, binary=True)
    model = replace(scorer.model, objective=objective)
    return replace(scorer, model=model, classes=replace(trained, model=model).class_labels)


def _with_offset(scorer: Scorer, sql: str) -> Scorer:
    if scorer.model.outputs > 1:
        raise Xgb2SqlError(
            f"{flag('offset')} gives one number, and the model has {scorer.model.outputs} margins. "
            "It is for models with one output."
        )
    index = len(scorer.columns)
    return replace(
        scorer,
        model=replace(scorer.model, intercepts=(0.0,)),
        columns=(*scorer.columns, Column(OFFSET)),
        expressions={**scorer.expressions, index: sql},
        offset=index,
    )


def _inverse(scorer: Scorer, transform: str) -> Formulas:
    objective = scorer.model.objective
    if (
        objective.classifies
        or objective.log_odds
        or objective.link is Link.EXP
        or scorer.postprocessing
    ):
        raise Xgb2SqlError(
            f"{flag('transform')} undoes a log of a regression's target, and {objective.name} does "
            "not predict one. Leave it out."
        )
    powers = [call("exp", Input(index)) for index in range(scorer.scores)]
    return Formulas(tuple(p if transform == "exp" else call("subtract", p, 1.0) for p in powers))


def _shifts(
    scorer: Scorer, trained: TrainedModel, options: ModelOptions
) -> tuple[float, ...] | None:
    train, true = (
        None if r is None else as_tuple(r) for r in (options.train_rate, options.true_rate)
    )
    weight = trained.class_weight if options.undo_class_weight else None
    if (train, true, options.negative_fraction, weight) == (None,) * 4:
        return None
    if scorer.is_ensemble:
        raise Xgb2SqlError(
            "Rebalancing corrects log-odds, and an ensemble has no one margin. Leave it out, and "
            "wrap the ensemble in a CalibratedClassifierCV, on rows with the true class rates."
        )
    if scorer.postprocessing:
        raise Xgb2SqlError(
            "Rebalancing corrects a model's own probabilities, and a calibrator or a transform has "
            "changed these. Leave it out, and calibrate on rows with the true class rates."
        )
    return margin_shifts(scorer.model, train, true, options.negative_fraction, weight)


def _classes(scorer: Scorer, options: ModelOptions) -> tuple[Label, ...]:
    given, count = options.class_labels, len(scorer.classes)
    if given is None:
        return scorer.classes
    if not count:
        name = scorer.model.objective.name
        raise Xgb2SqlError(f"{name} has no classes. Leave out {flag('class_labels')}.")
    labels = [str(label) for label in given]
    if len(labels) != count or len({label.casefold() for label in labels}) != count or "" in labels:
        raise Xgb2SqlError(
            f"{flag('class_labels')} needs {count} different labels, one for each class in order, "
            f"and has {', '.join(map(repr, labels))}."
        )
    whole = all(
        label.removeprefix("-").isdecimal() and str(int(label)) == label for label in labels
    )
    return tuple(map(int, labels)) if whole else tuple(labels)


def _cut(scorer: Scorer, options: ModelOptions) -> Cut:
    cut, name = scorer.cut, scorer.model.objective.name
    if options.threshold is None:
        if scorer.shifts and cut.inclusive and 0 < cut.threshold < 1:
            factor = math.exp(scorer.shifts[0] if cut.positive else -scorer.shifts[0])
            odds = cut.threshold / (1 - cut.threshold) * factor
            cut = cut._replace(threshold=odds / (1 + odds))
            note(
                f"Rebalancing moves the classifier's threshold to {cut.threshold:.4g}, so that "
                "every row keeps its class."
            )
        return cut
    if not scorer.model.objective.binary:
        raise Xgb2SqlError(
            f"{flag('threshold')} is for a binary classifier, and this is {name}. Leave it out."
        )
    if not 0 <= options.threshold <= 1:
        raise Xgb2SqlError(
            f"{flag('threshold')} is {options.threshold:g}. Give a probability, 0 to 1."
        )
    return Cut(options.threshold)


def _settings(scorer: Scorer, trained: TrainedModel, options: ModelOptions) -> dict[str, Any]:
    """The options that change a score, in the order in which a header lists them."""
    numbered = scorer.classes == tuple(range(len(scorer.classes)))
    settings = {
        "train_rate": options.train_rate,
        "true_rate": options.true_rate,
        "negative_fraction": options.negative_fraction,
        "threshold": options.threshold,
        "missing": "nan" if math.isnan(options.missing or 0) else scorer.model.missing,
        "base_score": options.base_score,
        "undo_class_weight": trained.class_weight if options.undo_class_weight else None,
        "iterations": None if options.iterations is None else str(options.iterations),
        "class_labels": None if numbered else ",".join(map(str, scorer.classes)),
        "dummies": ",".join(as_names(options.dummies)) or None,
        "offset": options.offset,
        "transform": options.transform,
        "points": scorer.points and tuple(scorer.points),
        "bands": decisions.as_text(scorer.bands) or None,
    }
    return {name: value for name, value in settings.items() if value is not None}
