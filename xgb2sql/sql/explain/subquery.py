"""The subquery that gives one row of contributions and reasons for each row to explain."""

from collections.abc import Iterable, Sequence

from xgb2sql.ir.explanation import Explanation
from xgb2sql.sql.explain.shares import add_sums, group_by
from xgb2sql.sql.explain.terms import Terms
from xgb2sql.sql.syntax.stage import Stages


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
    add_sums(stages, terms, pairs, key)
    positions = {feature: place for place, feature in enumerate(terms.features, start=1)}

    def among(features: Iterable[int]) -> str:
        listed = ", ".join(str(positions[feature]) for feature in features)
        return f"feature IN ({listed})" if listed else "FALSE"

    results = [
        f"SUM(CASE WHEN {among(features)} THEN contribution ELSE {dialect.number(0.0)} END)"
        for features in (explanation.contributions or {}).values()
    ]
    if explanation.places:
        _add_places(stages, explanation, list(map(among, explanation.reasons.values())), key)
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
    stages: Stages, explanation: Explanation, tests: list[str], key: Sequence[str]
) -> None:
    """Each feature's row gets the number of its reason, and that reason's sum and place."""
    cases = " ".join(f"WHEN {test} THEN {number}" for number, test in enumerate(tests, start=1))
    stages.add("reasons", {"reason": f"CASE {cases} END"}, kept=["*"])
    push = f"SUM(contribution) OVER (PARTITION BY {', '.join([*key, 'reason'])})"
    is_alone = all(len(features) == 1 for features in explanation.reasons.values())
    stages.add("pushes", {"push": "contribution" if is_alone else push}, kept=["*"])
    order = f"ORDER BY push{' DESC' if explanation.direction > 0 else ''}, reason"
    window = " ".join([*(f"PARTITION BY {column}" for column in key), order])
    stages.add("places", {"place": f"DENSE_RANK() OVER ({window})"}, kept=["*"])
