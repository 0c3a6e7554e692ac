"""From a pipeline and its models to a Scorer, with what a reader of the SQL should know."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from xgb2sql.build.risks import OnInfinity
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import counted, listed
from xgb2sql.frontends.source import Origin, Pipeline
from xgb2sql.ir.formulas import Input, Lookup, StepFunction
from xgb2sql.ir.model import Feature, Link
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import ModelOptions
from xgb2sql.passes.edit import side_by_side

INFINITE = "an infinite number in"
KNOWN_TO_A_PIPELINE = (
    *("categories", "category_codes", "missing", "iterations"),
    *("objective", "base_score", "num_class", "num_parallel_tree"),
)


def wrapped(origin: Origin, pipeline: Pipeline, options: ModelOptions) -> Scorer:
    _check_options(origin, pipeline, options)
    trained = origin.trained
    models = [
        each.configured(options if pipeline.is_bare else ModelOptions()) for each in origin.models
    ]
    model, count = side_by_side(models), len(trained.class_labels)
    features = tuple(
        Feature(name, "category" if own.kind == "category" else "number", precision=own.precision)
        for name, own in zip(pipeline.feature_names, model.features, strict=True)
    )
    model = replace(model, features=features)  # the preparation applies a value for missing
    description = trained.describe(models[0])
    if pipeline.ensemble:
        model = replace(model, objective=pipeline.ensemble)
        each = Counter(own.describe(m) for own, m in zip(origin.models, models, strict=True))
        members = "; ".join(f"{f'{n} of ' * (n > 1)}{text}" for text, n in each.items())
        description = f"{pipeline.ensemble.name} ({members})"
    elif pipeline.postprocessing and count:  # a calibrator takes the margins, and links them itself
        model = replace(
            model, objective=replace(model.objective, link=Link.IDENTITY, log_odds=False)
        )
    if pipeline.is_bare or pipeline.kind != model.objective.name:
        description += ", after its Python code" if pipeline.is_bare else f", in a {pipeline.kind}"
    if len(models) > 1 and not pipeline.ensemble:
        description += f", averaged over {counted(len(models), 'model')}"
    named = pipeline.ensemble or (pipeline.classes and len(pipeline.classes) == count)
    return Scorer(
        model,
        pipeline.columns,
        pipeline.preparation,
        postprocessing=pipeline.postprocessing,
        is_ensemble=pipeline.ensemble is not None,
        classes=(pipeline.classes or ()) if named else trained.class_labels,
        cut=pipeline.cut,
        description=description,
        remarks=(
            *(pipeline.remarks if pipeline.preparation.traced else _on_rejections(pipeline)),
            *_on_types(pipeline),
            *_on_assumptions(pipeline),
        ),
    )


def warn(scorer: Scorer, pipeline: Pipeline) -> None:
    for message in _on_assumptions(pipeline):
        note(message)
    if pipeline.samplers and not scorer.shifts and not scorer.calibrated:
        note(
            f"{', '.join(pipeline.samplers)} changed the class rates in training, and does nothing "
            "at prediction, so the probabilities need rebalancing. Pass the share of positives "
            f"after sampling (0.5 by default) as {flag('train_rate')}, and the real one as "
            f"{flag('true_rate')}."
        )


def _check_options(origin: Origin, pipeline: Pipeline, options: ModelOptions) -> None:
    # The options of a bare model are settled too, once the code in front of it is traced.
    settled = (
        origin.options if origin.recording else options if pipeline.is_bare else ModelOptions()
    )
    differing = [
        key
        for key in KNOWN_TO_A_PIPELINE
        if repr(getattr(options, key)) != repr(getattr(settled, key))
    ]
    if options.dummies:
        raise Xgb2SqlError(
            f"{flag('dummies')} is for a bare model of XGBoost or LightGBM. For any other, give "
            f"the code that makes the dummies as {flag('prepare')}."
        )
    if differing:
        holder = "the Python code" if pipeline.is_bare else f"a {pipeline.kind}"
        raise Xgb2SqlError(
            f"{flag(differing[0])} is for a bare model of XGBoost or LightGBM, and {holder} "
            "settles that itself. Leave it out."
        )
    if options.transform and pipeline.ensemble and not pipeline.ensemble.classifies:
        raise Xgb2SqlError(
            f"{flag('transform')} could come before or after the models are joined. Say which, "
            "with a TransformedTargetRegressor around each or around all."
        )
    if origin.recording:
        stored = origin.options
        if options.feature_names != stored.feature_names or (options.offset and not stored.offset):
            raise Xgb2SqlError(
                f"A saved pipeline's {flag('feature_names')} and {flag('offset')} are settled when "
                f"it is saved. Save it again with them, or rename a column with {flag('columns')}."
            )
    elif (
        options.offset
        and not pipeline.is_bare
        and not (
            pipeline.kind == "Pipeline"
            and origin.trained.takes_base_margin
            and not pipeline.ensemble
        )
    ):
        raise Xgb2SqlError(f"The {pipeline.kind} takes no base_margin. Leave out {flag('offset')}.")


def _on_rejections(pipeline: Pipeline) -> Iterator[str]:
    causes: dict[str, list[str]] = {}
    for formula in pipeline.preparation.required:
        assert isinstance(formula, StepFunction | Lookup)
        names = [
            pipeline.columns[i].name for i in sorted(pipeline.preparation.inputs_of([formula]))
        ]
        found = {"NULL in": formula.when_missing is None}
        if not isinstance(formula.source, Input):
            found = {"a value out of range computed from": True}
        elif isinstance(formula, Lookup):
            found["an unseen label in"] = formula.when_unseen is None or None in formula.values
        else:
            only_extremes = all(abs(cut) > 1e30 for cut in formula.cuts)
            cause = INFINITE if only_extremes else "a number that a step refuses in"
            found[cause] = None in formula.values
        for cause in filter(found.__getitem__, found):
            causes[cause] = list(dict.fromkeys([*causes.get(cause, ()), *names]))
    if causes:
        reasons = "; ".join(f"{cause} {_some(names)}" for cause, names in sorted(causes.items()))
        remark = f"Where the pipeline would raise an error, every output is NULL: for {reasons}."
        yield OnInfinity(remark) if causes.keys() == {INFINITE} else remark


def _on_types(pipeline: Pipeline) -> Iterator[str]:
    for kind in sorted({*filter(None, pipeline.types)} - {"float64", "object", "category", "bool"}):
        names = _some(_typed(pipeline, kind))
        yield f"As in training, the pipeline is taken to get {names} as {kind}."


def _on_assumptions(pipeline: Pipeline) -> Iterator[str]:
    if names := _typed(pipeline, None):
        yield (
            f"Assumed: the pipeline gets {_some(names)} as float64. On float32 it would round "
            "otherwise and give other scores. To settle the types, give compile some rows as data."
        )


def _typed(pipeline: Pipeline, kind: str | None) -> list[str]:
    return [c.name for c, own in zip(pipeline.columns, pipeline.types, strict=True) if own == kind]


def _some(names: Sequence[str]) -> str:
    return listed(names, most=8)
