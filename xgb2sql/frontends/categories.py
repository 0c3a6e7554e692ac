"""The labels that the user gives for categorical features."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.json_files import read_json
from xgb2sql.common.text import listed
from xgb2sql.ir.model import Label
from xgb2sql.options import Categories


def load_categories(categories: Categories | None) -> Mapping[str, Any]:
    if categories is None or isinstance(categories, Mapping):
        return categories or {}
    path = Path(categories)
    content = read_json(path)
    if not isinstance(content, dict):
        raise Xgb2SqlError(f'{path} should be of the form {{"feature": ["label of code 0", ...]}}.')
    return content


def as_labels(name: str, given: Any) -> tuple[Label, ...]:
    in_order = hasattr(given, "__getitem__") and not isinstance(given, str | Mapping)
    # numpy's scalars become Python's.
    labels = [x.item() if hasattr(x, "item") else x for x in given] if in_order else []
    if (kinds := set(map(type, labels))) == {int, float}:  # as R writes 1 and 1.5
        labels, kinds = list(map(float, labels)), {float}
    if kinds not in ({str}, {int}, {float}, {bool}) or any(x != x for x in labels):
        raise Xgb2SqlError(
            f"{flag('categories')}: the labels of {name!r} must be a list: all of text, all of "
            "numbers or all of booleans, and none missing."
        )
    if repeated := [label for label, times in Counter(labels).items() if times > 1]:
        raise Xgb2SqlError(
            f"{flag('categories')}: {name!r} repeats {listed(repeated)}. List each once."
        )
    return tuple(labels)


def how_to_give_labels(names: Collection[str]) -> str:
    name = json.dumps(next(iter(names)), ensure_ascii=False)
    return (
        f'Pass {flag("categories", "FILE")}, with JSON such as {{{name}: ["label of code 0", '
        f"...]}}, in the order of training: list(frame[{name}].cat.categories) in pandas, or "
        f"levels(frame[[{name}]]) in R. If the table holds the codes themselves, pass "
        f"{flag('category_codes', True)}. They start at 0, and R's start at 1: store as.integer(x) "
        "- 1."
    )
