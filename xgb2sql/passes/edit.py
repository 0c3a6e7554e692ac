"""Simple edits: fewer rounds, a value for missing, and several models side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from xgb2sql.ir.model import Among, Leaf, Linear, Model, Node, Split, Tree, Weight, with_leaves


def first_rounds(model: Model, count: int) -> Model:
    if count >= model.rounds:
        return model
    return replace(model, trees=tuple(tree for tree in model.trees if tree.round < count))


def up_to_best(model: Model, best_iteration: int | None) -> Model:
    """Without the rounds after the best one, which the scikit-learn wrapper leaves out too."""
    return model if best_iteration is None else first_rounds(model, max(best_iteration, 0) + 1)


def with_missing(model: Model, missing: float | None) -> Model:
    """The value is matched against category codes too, which makes that label missing."""
    model = model.with_missing(missing)
    if missing is None or not missing.is_integer() or missing < 0:
        return model
    code = int(missing)
    affected = {i for i, feature in model.used.items() if code < len(feature.labels or ())}

    def rerouted(node: Node) -> Node:
        if not isinstance(node, Split):
            return node
        rule = node.rule
        if isinstance(rule, Among) and rule.feature in affected:
            codes = rule.codes - {code} if rule.missing_left else rule.codes | {code}
            rule = rule._replace(codes=codes)
        return Split(rule, rerouted(node.left), rerouted(node.right), node.covers)

    return replace(model, trees=tuple(t._replace(root=rerouted(t.root)) for t in model.trees))


def scaled(model: Model, factors: Sequence[float]) -> Model:
    """With the leaves of each output multiplied by its factor."""

    def times(factor: float, leaf: Leaf) -> Leaf:
        if not isinstance(leaf, Linear):
            return leaf * factor
        terms = tuple((feature, weight * factor) for feature, weight in leaf.terms)
        return Linear(leaf.constant * factor, terms, leaf.fallback * factor)

    if set(factors) <= {1}:
        return model
    trees = (
        tree._replace(root=with_leaves(tree.root, partial(times, factors[tree.output])))
        for tree in model.trees
    )
    return replace(model, trees=tuple(trees))


def averaged(model: Model) -> Model:
    """With any divisors taken into the leaves."""
    if not model.divisors:
        return model
    return replace(scaled(model, [1 / count for count in model.divisors]), divisors=())


def side_by_side(models: Sequence[Model]) -> Model:
    """Each keeps its own features and outputs, which follow those of the one before."""
    whole, *others = models
    for model in others:
        features, outputs = len(whole.features), whole.outputs
        trees = (Tree(_moved(t.root, features), t.output + outputs, t.round) for t in model.trees)
        weights = (Weight(w.feature + features, w.output + outputs, w.value) for w in model.weights)
        whole = replace(
            whole,
            features=whole.features + model.features,
            intercepts=whole.intercepts + model.intercepts,
            trees=(*whole.trees, *trees),
            weights=(*whole.weights, *weights),
        )
    if any(model.divisors for model in models):
        each = (model.divisors or (1,) * model.outputs for model in models)
        whole = replace(whole, divisors=tuple(count for own in each for count in own))
    libraries = [model.library for model in models]
    coarsest = max(libraries, key=lambda library: library.precision == "float32")
    is_mixed = len({library.name for library in libraries}) > 1
    return replace(whole, library=coarsest._replace(name="the ensemble") if is_mixed else coarsest)


def _moved(node: Node, by: int) -> Node:
    if isinstance(node, Linear):
        return node._replace(terms=tuple((feature + by, weight) for feature, weight in node.terms))
    if not isinstance(node, Split):
        return node
    rule = node.rule._replace(feature=node.rule.feature + by)
    return Split(rule, _moved(node.left, by), _moved(node.right, by), node.covers)
