"""The properties file, with descriptions and data tests, and the generic tests that it names."""

import json
import re
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.text import suggest
from xgb2sql.dbt.chain import HASH_COLUMN, TIME_COLUMN, VERSION_COLUMN, PartModel, added_columns
from xgb2sql.dbt.jinja import template
from xgb2sql.dbt.target import RECORD, Target
from xgb2sql.ir.explanation import Explanation
from xgb2sql.ir.model import Link
from xgb2sql.ir.outputs import Output, Role
from xgb2sql.options import as_tuple
from xgb2sql.sql.job import Job

SHARED_CONFIG = ("database", "schema", "tags", "enabled", "group", "meta")  # with helper models
ADDED = {
    VERSION_COLUMN: "The version of the model that scored this row.",
    TIME_COLUMN: "When this row was last scored.",
    HASH_COLUMN: "A hash of all that this row came from. It is scored again when that changes.",
}
DRIFT = {
    "column": "An input column, or a score.",
    "psi": "Its population stability index against the reference rows.",
    "null_share_reference": "The share of the reference rows in which it is NULL.",
    "null_share": "The share of today's rows in which it is NULL.",
    "outside_share": "The share of today's rows outside the reference's range or the known labels.",
}


def properties_file(job: Job, target: Target, chain: list[PartModel]) -> str:
    import yaml

    origin = target.ref or target.source
    rebalanced = (
        " Probabilities are corrected to the true class rates." if job.scorer.shifts else ""
    )
    library = job.scorer.model.library.name
    kind = "an XGBoost model" if library == "xgboost" else f"a {library} model"
    kind = "an ensemble" if job.scorer.is_ensemble else kind
    described = (
        f"One row for each row of {origin}, scored by {kind} "
        f"({job.scorer.description}).{rebalanced}"
    )
    config = target.config
    scores = {
        "name": target.name,
        "description": _prose(target.team.get("description", described)),
        "config": config | {"meta": _meta(job) | config["meta"]},
        "columns": _columns(job, target),
    }
    helpers: list[dict[str, Any]] = [
        {
            "name": model.name,
            "description": f"A step towards {target.name}: the features, and the sums over its "
            f"first {model.part.trees.stop:,} trees. Not for other use.",
        }
        for model in chain[:-1]
    ]
    terms = f"Part of the model, from which {target.name} explains its scores. Not for other use."
    helpers += ({"name": name, "description": terms} for name in chain[-1].term_models)
    if target.reference is not None:
        helpers.append(
            {
                "name": target.drift,
                "description": f"How far each input and score of {target.name} has drifted.",
                "columns": [
                    {"name": name, "description": text}
                    | ({"quote": True} if name == "column" else {})
                    for name, text in DRIFT.items()
                ],
            }
        )
    shared = {key: value for key, value in config.items() if key in SHARED_CONFIG and value != {}}
    models = [scores, *(helper | ({"config": shared} if shared else {}) for helper in helpers)]
    # By way of JSON, or YAML would write what the models share as anchors.
    plain = json.loads(json.dumps({"version": 2, "models": models}, default=str))
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, width=96)


def _prose(text: str) -> str:
    """Text stays text, but for dbt's own way to include a docs block."""
    pieces = re.split(r"""(\{\{ *doc\([\w'", ]+\) *\}\})""", text)
    return "".join(piece if i % 2 else template(piece) for i, piece in enumerate(pieces))


def range_test_file(job: Job, target: Target) -> str | None:
    if not job.scorer.gives_probabilities:
        return None
    return _generic_test(target.range_test, "BETWEEN 0 AND 1")


def band_test_file(job: Job, target: Target) -> str | None:
    """In place of dbt's accepted_values, which does not escape the values."""
    names = ", ".join(job.dialect.label(band.name) for band in job.scorer.bands)
    return _generic_test(target.band_test, template(f"IN ({names})")) if names else None


def _generic_test(name: str, condition: str) -> str:
    return (
        f"{{% test {name}(model, column_name) %}}\n"
        "SELECT * FROM {{ model }}\n"
        f"WHERE NOT ({{{{ column_name }}}} {condition})\n"
        "{% endtest %}\n"
    )


def _meta(job: Job) -> dict[str, Any]:
    settings = job.scorer.settings
    meta: dict[str, Any] = {
        "objective": job.scorer.model.objective.name,
        "trees": len(job.scorer.model.trees),
        "fingerprint": job.fingerprint,
    }
    for name in "train_rate", "true_rate", "negative_fraction":
        if isinstance(given := settings.get(name), float | tuple):
            rates = list(as_tuple(given))
            meta[name] = rates if rates[1:] else rates[0]
    if "undo_class_weight" in settings:
        meta["class_weight_undone"] = settings["undo_class_weight"]
    return meta


def _columns(job: Job, target: Target) -> list[dict[str, Any]]:
    key_tests = ["not_null"] if target.unique_key[1:] else ["not_null", "unique"]
    passed = f"Passed through from {target.ref or target.source}."
    kept = [name for name in (*target.unique_key, *job.options.kept) if name != "*"]
    described = dict.fromkeys(kept, passed) | {o.name: _meaning(job, o) for o in job.outputs}
    described |= {name: ADDED[name] for name in added_columns(target)}
    own = target.team.get("column_descriptions", {})
    for name in (name for name in own if name not in described and "*" not in job.options.kept):
        raise Xgb2SqlError(
            f"column_descriptions in {RECORD} names {name!r}, which is no column of "
            f"{target.name}. {suggest(name, described)}"
        )
    tests: dict[str, list[str]] = dict.fromkeys(target.unique_key, key_tests)
    tests |= {output.name: _tests(job, target, output) for output in job.outputs}
    tests[VERSION_COLUMN] = ["not_null"]
    return [
        {
            "name": template(name),
            "description": _prose(own[name]) if name in own else template(text),
        }
        | ({"quote": True} if job.dialect.quotes(name) else {})
        | ({"data_tests": tests[name]} if tests.get(name) else {})
        for name, text in (described | own).items()
    ]


def _tests(job: Job, target: Target, output: Output) -> list[str]:
    present = [] if output.optional else ["not_null"]
    in_range = output.role is Role.SCORE and job.scorer.gives_probabilities
    return (
        present + [target.range_test] * in_range + [target.band_test] * (output.role is Role.BAND)
    )


def _meaning(job: Job, output: Output) -> str:
    if output.role is Role.REASON and job.explanation:
        return _reason(job, job.explanation)
    if output.description:
        return output.description
    if output.role is Role.SCORE:
        return _score(job, job.outputs.index(output))
    if output.role is Role.CLASS:
        return _class(job)
    return "The sum of the trees, before the link function."


def _score(job: Job, output: int) -> str:
    if job.scorer.classes:
        label = job.scorer.classes[output if job.scorer.scores > 1 else -1]
        return f"The probability of class {label}."
    return f"The model's prediction{f' for output {output}' if job.scorer.scores > 1 else ''}."


def _reason(job: Job, explanation: Explanation) -> str:
    score = "the probability of the predicted class"
    if explanation.output is not None:
        score = "the" + _score(job, explanation.output).removeprefix("The").removesuffix(".")
    verb = "raise" if explanation.direction > 0 else "lower"
    unless = f", or unless {job.options.explain_where}" if explanation.where else ""
    return f"One of the columns that most {verb} {score}, in order. NULL if too few do{unless}."


def _class(job: Job) -> str:
    scorer, (threshold, inclusive, positive) = job.scorer, job.scorer.cut
    if scorer.multiclass:
        return "The class with the highest probability."
    test = f"its probability is {'at least' if inclusive else 'above'} {threshold:g}"
    if scorer.model.objective.link is Link.STEP:
        test = "the margin is above 0"
    return (
        f"{scorer.class_values[positive]} if {test}, otherwise {scorer.class_values[1 - positive]}."
    )
