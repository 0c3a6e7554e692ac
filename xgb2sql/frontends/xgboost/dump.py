"""Build a model from dump_model's output and the facts that a dump leaves out."""

import math
import re
from typing import Any, Literal

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import counted, listed
from xgb2sql.frontends.limits import within_limit
from xgb2sql.frontends.xgboost import objectives
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.frontends.xgboost.dump_nodes import Nodes, parse_trees
from xgb2sql.frontends.xgboost.releases import NEWEST_RELEASE, dotted
from xgb2sql.ir import float32
from xgb2sql.ir.model import Among, Below, Feature, Link, Model, Node, Rule, Split, Tree
from xgb2sql.options import ModelOptions, as_tuple

OVERFLOWED = (-(2**31), 2**31 - 1)  # on x86 and on ARM. No float32 is printed as either.


def read_dump(content: str | list[Any], origin: str, options: ModelOptions) -> Booster:
    dumped = parse_trees(content, origin)
    if options.objective is None or options.base_score is None:
        raise Xgb2SqlError(
            f"{origin} is a dump, which records neither the objective nor the intercept. Pass "
            f"{flag('objective')} and {flag('base_score')}, and {flag('num_class')} for several "
            'classes or targets. In json.loads(booster.save_config())["learner"] they are '
            "objective.name, and base_score and num_class under learner_model_param. If you still "
            "have the booster, its save_model writes a file that needs none of them."
        )
    usual = 2 if options.objective == "reg:normal" else 1  # a mean and a log variance
    outputs = within_limit(options.num_class or usual, "outputs")
    parallel = options.num_parallel_tree or 1
    if options.objective.startswith("multi:") and outputs == 1:
        raise Xgb2SqlError(
            f"A dump does not record the number of classes. Pass {flag('num_class')}."
        )
    objective, intercepts, _ = objectives.resolve(
        options.objective, as_tuple(options.base_score), outputs, NEWEST_RELEASE
    )
    if len(dumped) % (outputs * parallel):
        raise Xgb2SqlError(
            f"{origin} has {counted(len(dumped), 'tree')}, which do not make whole rounds of "
            f"{outputs * parallel}. Check {flag('num_class')} and {flag('num_parallel_tree')}, and "
            "that the file is not cut off."
        )

    features, has_names = _features(dumped, options)
    indices = {feature.name: index for index, feature in enumerate(features)}
    trees = []
    for number, nodes in enumerate(dumped):
        try:
            root = _link(nodes, 0, 1, indices)
            if nodes:
                raise ValueError(f"no split leads to node {min(nodes)}")
        except ValueError as error:
            raise ValueError(f"in tree {number}, {error}") from None
        _check_booleans(root, features, frozenset())
        trees.append(Tree(root, number // parallel % outputs, number // (parallel * outputs)))
    model = Model(objective, features, intercepts, tuple(trees))
    note(_assumptions(model, parallel))
    return Booster(model=model, has_names=has_names).named(options.feature_names)


def _kind(node: dict[str, Any]) -> Literal["number", "boolean", "category"]:
    if "split_condition" not in node:
        return "boolean"
    return "category" if isinstance(node["split_condition"], list) else "number"


def _features(dumped: list[Nodes], options: ModelOptions) -> tuple[tuple[Feature, ...], bool]:
    """The features, and whether the dump calls them by name or only by position."""
    seen: dict[str, Feature] = {}
    for node in (node for nodes in dumped for node in nodes.values() if "leaf" not in node):
        name = node["split"] = f"f{node['split']}" if type(node["split"]) is int else node["split"]
        name.encode()  # fails unless it is text
        if seen.setdefault(name, Feature(name, _kind(node))).kind != _kind(node):
            raise ValueError(f"it splits on {name!r} as two different types")

    given = options.feature_names
    has_names = not all(re.fullmatch("f(0|[1-9][0-9]{0,8})", name) for name in seen)
    if has_names:
        if given and (lacking := seen.keys() - set(given)):
            raise Xgb2SqlError(
                f"The dump has feature names of its own, and {flag('feature_names')} lacks "
                f"{listed(sorted(lacking))}. To rename a feature, use "
                f"{flag('columns', {'FEATURE': 'COLUMN'})}."
            )
        names = list(given or sorted(seen))
    else:
        if (
            given
            and seen.keys() <= set(given)
            and any(f"f{list(given).index(n)}" != n for n in seen)
        ):
            raise Xgb2SqlError(
                f"The dump's {listed(sorted(seen))} can be positions, or the names that "
                f"{flag('feature_names')} has in other positions. Leave out "
                f"{flag('feature_names')}, and rename any that need it with "
                f"{flag('columns', {'FEATURE': 'COLUMN'})}."
            )
        count = max([len(given or ()), *(int(name[1:]) + 1 for name in seen)])
        names = [f"f{index}" for index in range(within_limit(count, "features"))]
    return tuple(seen.get(name) or Feature(name) for name in names), has_names


def _link(nodes: Nodes, number: int, level: int, indices: dict[str, int]) -> Node:
    if number not in nodes:
        raise ValueError(f"node {number} is missing or part of a cycle; the file may be cut off")
    node = nodes.pop(number)
    if "leaf" in node:
        if not math.isfinite(value := float32.rounded(node["leaf"])):
            raise ValueError(f"leaf {number} is {value}, as when training diverges")
        return value
    within_limit(level, "levels in a tree")

    feature, yes, no = indices[node["split"]], node["yes"], node["no"]
    missing = node.get("missing", no)
    if missing not in (yes, no):
        raise ValueError(f"node {number} sends missing values to neither child")
    rule: Rule
    if _kind(node) == "boolean":  # "yes" does not mean true: false takes the lower number
        left, right = sorted((yes, no))
        rule = Below(feature, 1.0, missing == left)
    elif _kind(node) == "category":
        left, right = no, yes
        if not all(type(code) is int and 0 <= code < 2**24 for code in node["split_condition"]):
            raise ValueError(f"the categories of node {number} are out of range")
        rule = Among(feature, frozenset(node["split_condition"]), missing == left)
    else:
        left, right = yes, no
        if node["split_condition"] in OVERFLOWED:
            raise Xgb2SqlError(
                f"The dump lost a threshold of {node['split']!r}: up to 3.4, xgboost prints "
                f"{node['split_condition']:.0f} for any beyond 32 bits on an integer column. "
                "Give the file written by save_model."
            )
        rule = Below(feature, float32.rounded(node["split_condition"]), missing == left)
        if math.isnan(rule.threshold):
            raise ValueError(f"the threshold of node {number} is NaN")
    covers = None
    if "cover" in node and {left, right} <= nodes.keys():
        here, on_left, on_right = (part["cover"] for part in (node, nodes[left], nodes[right]))
        covers = float32.rounded(here), float32.rounded(on_left), float32.rounded(on_right)
    below = level + 1, indices
    return Split(rule, _link(nodes, left, *below), _link(nodes, right, *below), covers)


def _check_booleans(node: Node, features: tuple[Feature, ...], decided: frozenset[int]) -> None:
    """A dump omits a boolean's threshold. Two splits on one path show that it was not always 1."""
    if isinstance(node, Split):
        feature = node.rule.feature
        if feature in decided:
            raise Xgb2SqlError(
                f"The model splits on whether the boolean {features[feature].name!r} is missing, "
                "and a dump does not say where. Give the file written by save_model."
            )
        decided |= {feature} if features[feature].kind == "boolean" else set()
        _check_booleans(node.left, features, decided)
        _check_booleans(node.right, features, decided)


def _assumptions(model: Model, parallel: int) -> str:
    assumed = [
        "the booster is not dart, whose tree weights a dump loses",
        f"every round counts, {model.rounds:,} in all (after early stopping, pass "
        f"{flag('iterations')})",
    ]
    if model.outputs > 1 and parallel == 1:
        assumed.append(
            f"tree i adds to output i mod {model.outputs} (else {flag('num_parallel_tree')})"
        )
    if any(feature.kind == "boolean" for feature in model.features):
        assumed.append("each split on a boolean separates false from true")
    if model.objective.link is Link.SORTED:
        assumed.append(f"quantiles are sorted, as xgboost {dotted(NEWEST_RELEASE)} does")
    return (
        f"A dump does not tell everything. Assumed: {'; '.join(assumed)}. Check with: xgb2sql "
        f"verify {flag('data', 'FILE')} {flag('expected', 'COLUMN')}"
    )
