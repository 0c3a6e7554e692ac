"""The sections of a model.txt, as text."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

LABELS, END_OF_TREES = "pandas_categorical:", "end of trees"


class ModelText(NamedTuple):
    header: Mapping[str, str]
    trees: list[dict[str, str]]
    parameters: Mapping[str, str]
    # The labels of each pandas category, in column order. None unless Python wrote the file.
    label_lists: list[list[Any]] | None

    def __str__(self) -> str:
        """As LightGBM writes it, but without tree_sizes: when those are stale, it crashes."""

        def lines(fields: Mapping[str, str]) -> Iterator[str]:
            kept = (pair for pair in fields.items() if pair[0] != "tree_sizes")
            return (key if key == "average_output" else f"{key}={value}" for key, value in kept)

        trees = ([f"Tree={n}", *lines(tree)] for n, tree in enumerate(self.trees))
        last = [END_OF_TREES], [LABELS + json.dumps(self.label_lists)]
        return "\n\n".join(map("\n".join, (["tree", *lines(self.header)], *trees, *last))) + "\n"


def parse(text: str) -> ModelText:
    # A name may hold a tab, or another character at which splitlines would cut.
    lines = [line for line in (x.strip(" ") for x in re.split("[\r\n]", text)) if line]
    ends = END_OF_TREES, "feature importances:", "feature_importances:"
    end = next((number for number, line in enumerate(lines) if line in ends), None)
    if end is None:
        raise ValueError("it is cut off before the end of its trees")

    blocks: list[dict[str, str]] = [{}]
    for line in lines[lines.index("tree") + 1 : end]:
        key, _, value = line.partition("=")
        if key == "Tree":
            blocks.append({})
        elif key in blocks[-1]:
            raise ValueError(f"it has {key[:30]} twice in one block")
        else:
            blocks[-1][key] = value
    header, *trees = blocks

    rest = lines[end:]
    found = (re.fullmatch(r"\[(\w+): ?(.*)\]", line) for line in rest)
    parameters = {pair[1]: pair[2] for pair in found if pair}
    if rest[-1].startswith(LABELS):
        lists = json.loads(rest[-1].removeprefix(LABELS)) or []
        if not isinstance(lists, list) or not all(isinstance(own, list) for own in lists):
            raise ValueError("its labels are not lists")
        return ModelText(header, trees, parameters, lists)
    # The labels come last, and without them an ordered category would pass for a number.
    if header["version"] != "v2" and rest[-1] != "end of parameters":
        raise ValueError("it is cut off after its trees")
    return ModelText(header, trees, parameters, None)
