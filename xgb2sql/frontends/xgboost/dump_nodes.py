"""Parse text and JSON dumps into one shape: for each tree, its nodes by number."""

import json
import re
from typing import Any, TypeAlias

from xgb2sql.common.errors import Xgb2SqlError, note
from xgb2sql.common.json_files import parse_json
from xgb2sql.frontends.xgboost.formats import SAVE_MODEL, spell_infinity
from xgb2sql.ir import float32

Nodes: TypeAlias = dict[int, dict[str, Any]]  # with the keys that a JSON dump uses

STATISTICS = r"(?:,gain=[^,]+)?(?:,cover=(?P<cover>[^,]+))?"
LEAF = re.compile(rf"(?P<nodeid>\d+):leaf=(?P<leaf>\[.*\]|[^,]+){STATISTICS}")
SPLIT = re.compile(
    r"(?P<nodeid>\d+):\[(?P<test>.+)\] yes=(?P<yes>\d+),no=(?P<no>\d+)"
    rf"(?:,missing=(?P<missing>\d+))?{STATISTICS}"
)
ESCAPE = re.compile(r'\\(["\\bfnrt]|u00[01][0-9a-f])')


def parse_trees(content: str | list[Any], origin: str) -> list[Nodes]:
    if isinstance(content, str):
        if not content.rstrip(" \t").endswith(("\n", "\r")):
            note(f"{origin} does not end with a line break, as dumps do. Check that it is whole.")
        trees = _from_text(content)
    else:
        trees = [nodes for tree in content for nodes in _from_item(tree, origin)]
    if not trees:
        raise Xgb2SqlError(f"{origin} holds no trees. Give the file written by {SAVE_MODEL}")
    if _lost_digits(trees):
        note(
            "The dump's numbers have six digits, and a threshold needs nine. Digits were lost, so "
            "rows near a threshold can go the wrong way: many rows, if a column holds long "
            "numbers such as 20240131. If you can, give the file written by save_model."
        )
    return trees


def _lost_digits(trees: list[Nodes]) -> bool:
    """Whether some numbers are not a float32 in full, and all of those have just six digits."""
    numbers = (
        node.get("leaf", node.get("split_condition")) for nodes in trees for node in nodes.values()
    )
    shortened = [
        number
        for number in numbers
        if isinstance(number, float)
        and number not in (value := float32.rounded(number), float(f"{value:.9g}"))
    ]
    return bool(shortened) and all(number == float(f"{number:.6g}") for number in shortened)


def _from_item(tree: Any, origin: str) -> list[Nodes]:
    if isinstance(tree, str):  # the list that get_dump returns
        if not tree.lstrip().startswith("{"):
            return _from_text(tree)
        tree = parse_json(spell_infinity(tree), origin)
    if isinstance(tree, dict) and "bias" in tree:
        raise _unsupported("a linear model")
    if not isinstance(tree, dict) or "nodeid" not in tree:
        raise Xgb2SqlError(
            f"{origin} is JSON, but not an XGBoost model. Give the file written by {SAVE_MODEL}"
        )
    nodes: Nodes = {}
    pending = [tree]
    while pending:
        node = pending.pop()
        _add(nodes, node)
        pending += node.get("children", ())
    return [nodes]


def _from_text(text: str) -> list[Nodes]:
    trees: list[Nodes] = []
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), start=1):
        if line == "bias:":
            raise _unsupported("a linear model")
        if heading := re.fullmatch(r"booster\[(\d+)\]:?", line):
            if int(heading[1]) != len(trees):
                raise ValueError(f"line {number} starts tree {heading[1]}, not tree {len(trees)}")
        elif line:
            try:
                node = _parse_line(line)
            except ValueError:
                raise ValueError(f"line {number} is not a node: {line[:60]!r}") from None
            if node["nodeid"] == 0 or not trees:
                trees.append({})
            _add(trees[-1], node)
    if text.rstrip().endswith(("]:", "]")):
        raise ValueError("it is cut off")
    return trees


def _parse_line(line: str) -> dict[str, Any]:
    if not (match := LEAF.fullmatch(line) or SPLIT.fullmatch(line)):
        raise ValueError(line)
    fields = {key: text for key, text in match.groupdict().items() if text}
    if fields.get("leaf", "").startswith("["):
        raise _unsupported("vector leaves")
    test = fields.pop("test", None)
    node = {key: (float if key in ("leaf", "cover") else int)(text) for key, text in fields.items()}
    if test is None:
        return node
    if "missing" not in node:
        if "<" in test:  # not a boolean, but a line that is cut off
            raise ValueError(line)
        return node | {"split": _unescaped(test)}
    if test.endswith("}"):
        name, codes = test[:-1].rsplit(":{", 1)
        return node | {
            "split": _unescaped(name),
            "split_condition": list(map(int, codes.split(","))),
        }
    name, threshold = test.rsplit("<", 1)
    return node | {"split": _unescaped(name), "split_condition": float(threshold)}


def _unescaped(name: str) -> str:
    """Newer releases escape a name as JSON does, but for \\u. Older ones print it as it is."""
    if re.search(r'["\t]|\\(?!u)', ESCAPE.sub("", name)):
        return name
    return ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), name)


def _add(nodes: Nodes, node: dict[str, Any]) -> None:
    if isinstance(node.get("leaf"), list):
        raise _unsupported("vector leaves")
    if nodes.setdefault(node["nodeid"], node) is not node:
        raise ValueError(f"a tree has node {node['nodeid']} twice")


def _unsupported(what: str) -> Xgb2SqlError:
    return Xgb2SqlError(f"A dump of {what} cannot be read. Give the file written by {SAVE_MODEL}")
