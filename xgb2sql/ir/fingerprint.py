"""A short name for a scoring function. Users store it, so the recipe must never change.

It is the start of the SHA-256 of a text of facts, and then of each tree as little-endian doubles.
Every field is spelled out here, so that renaming or reordering one elsewhere changes nothing.
What a scorer has beyond a bare model enters only when it is there.
"""

import hashlib
import struct

from xgb2sql.ir.formulas import spelled
from xgb2sql.ir.model import Below, Linear, Link, Node, Split
from xgb2sql.ir.scorer import Cut, Scorer

LINKS = {
    Link.IDENTITY: "IDENTITY",
    Link.LOGISTIC: "LOGISTIC",
    Link.SOFTMAX: "SOFTMAX",
    Link.EXP: "EXP",
    Link.EXP_MINUS_ONE: "EXP_MINUS_ONE",
    Link.STEP: "STEP",
    Link.SORTED: "SORTED",
    Link.EXPECTILES: "EXPECTILES",
    Link.SOFTPLUS: "SOFTPLUS",
    Link.SIGNED_SQUARE: "SIGNED_SQUARE",
}


def fingerprint(scorer: Scorer) -> str:
    """The same for every file format, and different whenever a score can differ."""
    model = scorer.model
    settings = (sorted(scorer.expressions.items()), scorer.classes, scorer.cut.threshold)
    facts = (
        (model.objective.name, LINKS[model.objective.link], model.missing, settings),
        [f"{intercept:.12g}" for intercept in scorer.intercepts],  # libms differ in the last digit
        [(index, f.name, f.kind, f.labels) for index, f in model.used.items()],
        [(weight.feature, weight.output, weight.value) for weight in model.weights],
        *_around_the_trees(scorer),
    )
    digest = hashlib.sha256(ascii(facts).encode())
    for tree in model.trees:
        numbers: list[float] = [tree.output]
        _flatten(tree.root, numbers)
        digest.update(struct.pack(f"<{len(numbers)}d", *numbers))
    return digest.hexdigest()[:12]


def _flatten(node: Node, numbers: list[float]) -> None:
    while isinstance(node, Split):
        rule = node.rule
        if isinstance(rule, Below):
            numbers += (rule.feature, rule.threshold, rule.missing_left)
        else:
            numbers += (rule.feature, len(rule.codes), *sorted(rule.codes), rule.missing_left)
        _flatten(node.left, numbers)
        node = node.right
    if isinstance(node, Linear):
        numbers += (-2, len(node.terms), node.constant, *(x for term in node.terms for x in term))
        node = node.fallback
    numbers += (-1, node)


def _around_the_trees(scorer: Scorer) -> list[object]:
    facts: list[object] = []
    if preparation := scorer.preparation:
        columns = [(index, c.name, c.kind, c.coded or None) for index, c in scorer.used.items()]
        formulas = *map(scorer.formula, scorer.model.used), *preparation.required
        facts.append(("preparation", columns, *map(spelled, (*formulas, *preparation.shared))))
    if doubles := [i for i, f in scorer.model.used.items() if f.precision == "double"]:
        facts.append(("doubles", doubles))
    if zeros := [(i, f.zero_band) for i, f in scorer.model.used.items() if f.zero_band]:
        facts.append(("zeros", zeros))
    if scorer.model.divisors:
        facts.append(("divisors", scorer.model.divisors))
    if scorer.offset is not None:
        facts.append(("offset", scorer.offset))
    if after := scorer.postprocessing:
        facts.append(("finish", *map(spelled, (*after.results, *after.shared))))
    if scorer.cut != Cut(scorer.cut.threshold):
        facts.append(("cut", scorer.cut.inclusive, scorer.cut.positive))
    if points := scorer.points:
        facts.append(("points", points.base, points.odds, points.to_double))
    if scorer.bands:
        facts.append(("bands", [(band.name, band.bound) for band in scorer.bands]))
    return facts
