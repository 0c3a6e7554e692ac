"""The public functions that judge a model: against another, and on a page for a reviewer."""

from collections.abc import Mapping
from typing import Any

from xgb2sql.api import compile
from xgb2sql.build.risks import class_weight_risk
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.frontends import ModelSource
from xgb2sql.options import FilePath, ModelOptions
from xgb2sql.options.declaration import declared, takes
from xgb2sql.options.model import CodeOptions
from xgb2sql.options.reports import CompareOptions, ReportOptions
from xgb2sql.options.sql import ExplainOptions, QueryOptions
from xgb2sql.predictor import Predictor
from xgb2sql.reports.comparison.result import Comparison
from xgb2sql.reports.page.document import Page


@takes(CompareOptions, ModelOptions, CodeOptions)
def compare(old: ModelSource, new: ModelSource, **options: Any) -> Comparison:
    """Score the same rows with two models. Show what changes, and with a `label` which is better.

    Each is a Predictor, or anything that `compile` takes. Any options of `compile` apply to both.
    """
    from xgb2sql.reports.comparison import measure

    jobs = []
    for side, model in ("old", old), ("new", new):
        try:
            predictor = _compiled(model, options)
            jobs.append(predictor._job({"dialect": options.get("dialect")}))
        except Xgb2SqlError as error:
            raise Xgb2SqlError(f"For the {side} model: {error}") from error.__cause__
        if risk := class_weight_risk(jobs[-1].scorer, predictor._compiled.origin):
            note(f"For the {side} model: {risk}")
    return measure.compare(jobs[0], jobs[1], CompareOptions.among(options))


@takes(ReportOptions, ExplainOptions, QueryOptions, ModelOptions, CodeOptions)
def report(model: ModelSource, path: FilePath, **options: Any) -> Page:
    """Write one HTML file on the model and its scores of `data`, with none of those rows in it."""
    own = {key: x for key, x in options.items() if key not in declared(ModelOptions, CodeOptions)}
    return _compiled(model, options).report(path, **own)


def _compiled(model: ModelSource, options: Mapping[str, Any]) -> Predictor:
    given = {key: x for key, x in options.items() if key in declared(ModelOptions, CodeOptions)}
    if not isinstance(model, Predictor):
        return compile(model, data=options["data"], **given)
    if given:
        raise Xgb2SqlError(f"A Predictor is already compiled. Pass {flag(min(given))} to compile.")
    return model
