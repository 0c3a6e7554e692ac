"""How a score becomes a decision, in sentences."""

from collections.abc import Iterable, Iterator

from xgb2sql.common.display import Block, Table
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.outputs import Role, named
from xgb2sql.sql.job import Job


def policy_blocks(job: Job) -> Iterator[Block]:
    yield Table(list(_rules(job)))
    if (explanation := job.explanation) and explanation.places:
        rows = [(words, _sources(job, own)) for words, own in explanation.reasons.items()]
        rows += [
            (each.words, f"{_sources(job, each.features)}, if missing")
            for each in explanation.when_missing
        ]
        yield Table(rows, ["Reason", "From the columns"])


def _sources(job: Job, features: Iterable[int]) -> str:
    indices = {index for feature in features for index in job.scorer.columns_of(feature)}
    return ", ".join(job.scorer.columns[index].name for index in sorted(indices))


def _rules(job: Job) -> Iterator[tuple[str, str]]:
    scorer, cut, explanation = job.scorer, job.scorer.cut, job.explanation
    classes, scores = scorer.classes, named(job.outputs, Role.SCORE)
    if not scores:
        yield "score", "The model gives only a class."
    elif classes and len(scores) == 1:
        yield "score", f"The probability of the class {classes[1]!r}."
    elif classes:
        yield "score", f"A probability for each of {listed(classes, most=20)}."
    else:
        yield "score", f"The model's own {listed(scores)}. There are no classes."
    if scorer.postprocessing and not scorer.is_ensemble:
        step = "A fitted calibrator" if classes else "The inverse of the target's transform"
        yield "last step", f"{step} turns the model's output into that score."
    if scorer.shifts:
        shifts = ", ".join(f"{shift:+.4f}" for shift in scorer.shifts)
        yield "rebalancing", f"To correct for the class rates of training, log-odds get {shifts}."
    if scorer.multiclass:
        yield "class", "The one with the highest probability."
    elif classes and scores:
        test = f"{'at least' if cut.inclusive else 'above'} {cut.threshold:.9g}"
        chosen, other = scorer.class_values[cut.positive], scorer.class_values[1 - cut.positive]
        yield "class", f"{chosen!r} where its probability is {test}, and otherwise {other!r}."
    if points := scorer.points:
        odds = f"{points.odds:g} to 1 against {(classes or (0, 1))[1]!r}"
        more = f"{abs(points.to_double):g} {'more' if points.to_double > 0 else 'fewer'}"
        yield "points", f"{points.base:g} at odds of {odds}, and {more} each time those double."
    if scorer.bands:
        each = (
            f"{name} below that" if bound is None else f"{name} from {bound:.9g}"
            for name, bound in scorer.bands
        )
        yield "bands", f"By {'points' if scorer.points else scores[0]}: {', '.join(each)}."
    if explanation and explanation.places:
        effect = "raise" if explanation.direction > 0 else "lower"
        rows = f"where {explanation.where}" if explanation.where else "for every row"
        count = counted(explanation.places, "reason")
        score = "probability" if classes else "prediction"
        yield "reasons", f"Up to {count} that {effect} the {score} most, by SHAP value, {rows}."
    if scorer.offset is not None:
        yield "offset", f"The margin starts from {scorer.expressions[scorer.offset]}."
