"""The subquery that gives one row of contributions and reasons for each row to explain."""

from collections.abc import Callable, Iterable, Sequence

from xgb2sql.ir.explanation import Explanation
from xgb2sql.sql.explain.shares import add_sums, group_by
from xgb2sql.sql.explain.terms import Terms
from xgb2sql.sql.syntax.stage import Stages

MISSING = "missing_flags"  # a text, with 1 for each of `when_missing` that holds for the row


def add_terms(stages: Stages, terms: Terms, lines: str) -> None:
    dialect = stages.dialect
    cells = {
        name: dialect.cast(dialect.nth_field.format(line="line", position=position), kind)
        for position, (name, kind) in enumerate(terms.fields.items(), start=1)
    }
    stages.add("fields", cells, fenced=True, relation=lines)
    ratios = " * ".join(name for name in terms.fields if name.startswith("ratio"))
    scaled = {
        name: f"{name} / ({ratios})" if ratios and name.startswith("leaf") else name
        for name in terms.fields
    }
    # A subquery that runs for each row must not read the text each time.
    stages.add("terms", scaled, materialized=dialect.row_key == "none")


def add_results(
    stages: Stages, explanation: Explanation, terms: Terms, key: Sequence[str], names: Sequence[str]
) -> None:
    """Call it after the stages for terms and rows. `names` are for contributions, then reasons."""
    dialect, (of_terms, of_rows) = stages.dialect, (stage.name for stage in stages.done[-2:])
    pairs = f"{of_rows} AS chosen CROSS JOIN {of_terms} AS terms"
    if explanation.output is None:
        pairs = f"{of_rows} AS chosen JOIN {of_terms} AS terms ON terms.output = chosen.output"
    add_sums(stages, terms, pairs, [*key, MISSING] if explanation.when_missing else key)
    positions = {feature: place for place, feature in enumerate(terms.features, start=1)}

    def among(features: Iterable[int]) -> str:
        listed = ", ".join(str(positions[feature]) for feature in features)
        return f"feature IN ({listed})" if listed else "FALSE"

    results = [
        f"SUM(CASE WHEN {among(features)} THEN contribution ELSE {dialect.number(0.0)} END)"
        for features in (explanation.contributions or {}).values()
    ]
    if explanation.places:
        _add_places(stages, explanation, among, key)
        pushes = f"push {'>' if explanation.direction > 0 else '<'} {dialect.number(0.0)}"
        for place in range(1, explanation.places + 1):
            results += (
                f"MAX(CASE WHEN place = {place} AND {pushes} THEN {column} END)"
                for column in ("reason", "push")
            )
    stages.add(
        "results", dict(zip(names, results, strict=True)), kept=key, clauses=group_by(len(key))
    )


def _add_places(
    stages: Stages,
    explanation: Explanation,
    among: Callable[[Iterable[int]], str],
    key: Sequence[str],
) -> None:
    """Each feature's row gets the number of its reason, and that reason's sum and place."""
    numbers = {words: number for number, words in enumerate(explanation.words, start=1)}
    tests = [
        (words, f"{among(features)} AND SUBSTR({MISSING}, {place}, 1) = '1'")
        for place, (words, features, _) in enumerate(explanation.when_missing, start=1)
    ]
    tests += ((words, among(features)) for words, features in explanation.reasons.items())
    cases = " ".join(f"WHEN {test} THEN {numbers[words]}" for words, test in tests)
    stages.add("reasons", {"reason": f"CASE {cases} END"}, kept=["*"])
    push = f"SUM(contribution) OVER (PARTITION BY {', '.join([*key, 'reason'])})"
    is_alone = all(len(features) == 1 for features in explanation.reasons.values())
    is_alone &= len(tests) == len(numbers)  # no words for a missing value are shared
    stages.add("pushes", {"push": "contribution" if is_alone else push}, kept=["*"])
    order = f"ORDER BY push{' DESC' if explanation.direction > 0 else ''}, reason"
    window = " ".join([*(f"PARTITION BY {column}" for column in key), order])
    stages.add("places", {"place": f"DENSE_RANK() OVER ({window})"}, kept=["*"])
