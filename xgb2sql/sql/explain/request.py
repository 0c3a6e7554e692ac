"""From the options to an Explanation, or to the reason why there can be none."""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import counted, listed, suggest
from xgb2sql.ir.explanation import Explanation, WhenMissing
from xgb2sql.ir.model import splits
from xgb2sql.ir.outputs import outputs_of
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import SqlOptions
from xgb2sql.options.values import require_positive
from xgb2sql.sql.syntax.dialect import Dialect, storable

LABEL_KEYS = ("text", "missing")


def requested(scorer: Scorer, options: SqlOptions, dialect: Dialect) -> Explanation | None:
    _check_usage(options)
    if not options.contributions and not options.reasons:
        return None
    _check_exact(scorer)
    features = {
        column.name: tuple(scorer.features_of[index])
        for index, column in scorer.used.items()
        if index != scorer.offset
    }
    if scorer.derived:  # a column may reach the model only within those
        features = {name: own for name, own in features.items() if own}
    for name, own in scorer.derived.items():
        features[name] = (*features.get(name, ()), *own)
    if options.reasons and options.reasons > len(_names(scorer)):
        raise Xgb2SqlError(
            f"{flag('reasons')} is {options.reasons:,}, and the model has only "
            f"{counted(len(_names(scorer)), 'input column')}. Ask for fewer."
        )
    labels, reasons = _labels(scorer, options), dict[str, tuple[int, ...]]()
    when_missing = []
    for name, made in features.items():
        label = labels.get(name, {})
        words = label.get("text", name)
        reasons[words] = (*reasons.get(words, ()), *made)
        if made and label.get("missing", words) != words:
            columns = sorted({column for feature in made for column in scorer.columns_of(feature)})
            when_missing += [WhenMissing(label["missing"], made, tuple(columns))] if columns else []
    explanation = Explanation(
        contributions=features if options.contributions else None,
        reasons={words: own for words, own in reasons.items() if own},
        places=options.reasons or 0,
        direction=-1 if options.reason_direction == "down" else 1,
        output=_output(scorer, options.explain_output),
        where=_condition(scorer, options, dialect),
        when_missing=tuple(when_missing),
        without_words=tuple(
            name for name, made in features.items() if made and "text" not in labels.get(name, {})
        ),
    )
    _check_names(explanation, dialect)
    return explanation


def require_support(dialect: Dialect) -> None:
    if dialect.row_key is None:
        raise Xgb2SqlError(
            f"xgb2sql writes no contributions or reasons for {dialect.title}. {_leave_out()} If "
            f"the predictor has saved them, pass {flag('reasons', 0)}."
        )


def _leave_out() -> str:
    return f"Leave out {flag('contributions', True)} and {flag('reasons')}."


def _names(scorer: Scorer) -> list[str]:
    return list(dict.fromkeys([*(column.name for column in scorer.columns), *scorer.derived]))


def _check_usage(options: SqlOptions) -> None:
    require_positive(reasons=options.reasons)
    explains = options.contributions or options.reasons
    for keyword, is_met, needed in (
        ("reason_labels", options.reasons, flag("reasons", "N")),
        ("reason_direction", options.reasons, flag("reasons", "N")),
        ("explain_output", explains, f"{flag('contributions', True)} or {flag('reasons', 'N')}"),
        ("explain_where", explains, f"{flag('contributions', True)} or {flag('reasons', 'N')}"),
    ):
        if getattr(options, keyword) is not None and not is_met:
            raise Xgb2SqlError(f"{flag(keyword)} does nothing without {needed}. Add that.")


def _check_exact(scorer: Scorer) -> None:
    model = scorer.model
    if scorer.is_ensemble:
        raise Xgb2SqlError(
            "An ensemble has no one margin, and so no exact contributions. Compile one of its "
            f"members to explain that. Or else: {_leave_out()}"
        )
    if model.weighed and model.library.precision == "double":
        kind = (
            "Linear trees have"
            if model.trees
            else "Without rows to average over, a linear model has"
        )
        raise Xgb2SqlError(f"{kind} no exact SHAP values. {_leave_out()}")
    if scorer.calibrated and model.outputs != scorer.scores:
        raise Xgb2SqlError(
            "An average of calibrated models has no one margin, and so no exact contributions. "
            f"Calibrate one model, with ensemble=False or FrozenEstimator. Or else: {_leave_out()}"
        )
    for feature in () if scorer.derived else model.used:
        if len(columns := sorted(scorer.columns_of(feature))) != 1:
            names = listed(scorer.columns[index].name for index in columns)
            raise Xgb2SqlError(
                f"A step of the pipeline mixes columns: {model.features[feature].name!r} comes "
                f"from {names or 'none'}, so no one column has its contribution. {_leave_out()}"
            )
    for split in (split for tree in model.trees for split in splits(tree.root)):
        if split.covers is None:
            raise Xgb2SqlError(
                "Contributions need each node's cover, and this model has none, as in a dump "
                "without statistics. Use save_model, or dump_model with with_stats=True."
            )
        if min(split.covers) < 0:
            raise Xgb2SqlError(
                f"A node's cover is {min(split.covers):g}, as when an objective gives negative "
                f"hessians, so the model has no contributions. {_leave_out()}"
            )


def _output(scorer: Scorer, chosen: str | None) -> int | None:
    count = scorer.model.outputs
    if count == 1:
        if chosen is not None:
            raise Xgb2SqlError(
                f"The model has one margin, so leave out {flag('explain_output')}. For the reasons "
                f"that lower it, pass {flag('reason_direction', 'down')}."
            )
        return 0
    names = list(map(str, scorer.classes or range(count)))
    if chosen is None and not scorer.multiclass:
        raise Xgb2SqlError(
            f"The model has {count} outputs, and no one predicted class. Say which to explain, "
            f"with {flag('explain_output')} and one of {listed(names)}."
        )
    if chosen is not None and chosen not in names:
        raise Xgb2SqlError(
            f"{flag('explain_output')}: there is no {chosen!r}. {suggest(chosen, names)}"
        )
    return None if chosen is None else names.index(chosen)


def _condition(scorer: Scorer, options: SqlOptions, dialect: Dialect) -> str | None:
    if (sql := options.explain_where) is None:
        return None
    names = [output.name for output in outputs_of(scorer, options.margin)]
    try:
        (parsed,) = sqlglot.parse(storable(sql), read=dialect.sqlglot)
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        parsed = None
    tests = exp.Predicate, exp.Connector, exp.Not, exp.Boolean
    if (
        not parsed
        or not isinstance(parsed.unnest(), tests)
        or parsed.find(exp.Query, exp.Window, exp.Avg, exp.Sum, exp.Min, exp.Max, exp.Rand)
    ):
        raise Xgb2SqlError(
            f"{flag('explain_where')} {sql!r} is not a condition on one row's scores in "
            f"{dialect.title}'s SQL. Write one such as '{dialect.identifier(names[0])} > 0.2'."
        )
    by_folded = {name.lower(): name for name in names}
    for column in list(parsed.find_all(exp.Column)):
        if column.table or (name := by_folded.get(column.name.lower())) is None:
            hint = (
                f"Add {flag('margin', True)}." if column.name.lower().startswith("margin") else ""
            )
            raise Xgb2SqlError(
                f"{flag('explain_where')} can test only the score columns, and {column.sql()!r} is "
                f"not one. {hint if hint and not options.margin else suggest(column.name, names)}"
            )
        column.set("this", exp.Identifier(this=name, quoted=dialect.quotes(name)))
    return dialect.escaped(dialect.sql(parsed))


def _labels(scorer: Scorer, options: SqlOptions) -> dict[str, Mapping[str, str]]:
    """By column, its words under `text`, `missing` or both."""
    names, labels = _names(scorer), {}
    for name, given in (options.labels() or {}).items():
        if name not in names:
            raise Xgb2SqlError(
                f"{flag('reason_labels')}: there is no input column {name!r}. "
                f"{suggest(str(name), names)}"
            )
        labels[name] = given if isinstance(given, Mapping) and given else {"text": given}
        for key, words in labels[name].items():
            if key not in LABEL_KEYS:
                raise Xgb2SqlError(
                    f"{flag('reason_labels')} has the key {key!r} for {name!r}. "
                    f"{suggest(str(key), LABEL_KEYS)}"
                )
            if not isinstance(words, str) or not words.strip():
                raise Xgb2SqlError(
                    f"{flag('reason_labels')} has {words!r} for {name!r}. Give it some words."
                )
    return labels


def _check_names(explanation: Explanation, dialect: Dialect) -> None:
    seen = set()
    for name in explanation.contribution_names:
        objection = "two outputs would have that name" if dialect.folded(name) in seen else None
        if objection := objection or dialect.objection(name):
            raise Xgb2SqlError(
                f"{flag('contributions', True)} needs a column {name!r}, which {dialect.title} "
                f"cannot have: {objection}. Rename the input column before training, or use "
                f"{flag('reasons')} alone."
            )
        seen.add(dialect.folded(name))
