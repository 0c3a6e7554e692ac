"""Decode the binary format of releases up to 3.0 into the document that JSON files hold.

It is xgboost's C structs as they lay in memory, one after another. Later releases took fields
from the reserved bytes, which were zero, so one layout reads them all.
"""

import json
import re
import struct
from typing import Any

from xgb2sql.common.errors import flag, note

MARKER = b"binf"  # which most releases before 1.1 leave out
LAST_WRITER = (3, 0)

# base_score, features, classes, whether attributes follow, major and minor release, targets
LEARNER = struct.Struct("<fIII4xIII104x")
FOREST = struct.Struct("<II152x")  # trees, and from 1.6 trees for each class and round
TREE = struct.Struct("<4xI140x")  # nodes
NODE = struct.Struct("<4xiiIf")  # children, feature and default direction, threshold or leaf
STATISTICS = struct.Struct("<4xf8x")  # cover
LINEAR = struct.Struct("136x")
COUNT, INTEGER, FLOAT, BYTE = map(struct.Struct, ("<Q", "<i", "<f", "c"))
DEFAULT_LEFT = 1 << 31


def is_binary(data: bytes) -> bool:
    """By its marker, or else by the reserved bytes and the start of the objective's name."""
    return data.startswith(MARKER) or bool(re.match(rb"(?s).{36}\0{100}[^\0]\0{7}[a-z]", data))


def loads(data: bytes) -> dict[str, Any]:
    """Decode a model, or raise ValueError."""
    stream = _Stream(data.removeprefix(MARKER))
    base_score, features, classes, has_attributes, major, minor, targets = stream.record(LEARNER)
    if (major, minor) > LAST_WRITER:
        raise ValueError(f"it names release {major}.{minor}, which cannot write this format")
    objective = stream.text().removeprefix("gpu:")
    booster = _booster(stream, records_forests=(major, minor) >= (1, 6))
    pairs = range(stream.count() if has_attributes else 0)
    attributes = {stream.text(): stream.text() for _ in pairs}
    return {
        "version": _release(major, minor, objective),
        "learner": {
            "learner_model_param": {
                "base_score": repr(base_score),
                "num_feature": features,
                "num_class": classes,
                "num_target": targets,
            },
            "objective": json.loads(attributes.pop("objective", "{}")) | {"name": objective},
            "gradient_booster": booster,
            "attributes": attributes,
        },
    }


def _release(major: int, minor: int, objective: str) -> tuple[int, ...]:
    if (major, minor, objective) == (1, 3, "binary:logitraw"):
        note(
            "The file does not say which xgboost 1.3 wrote it. Assumed: 1.3.1 or later, since "
            "1.3.0 gives binary:logitraw another intercept. Check with: xgb2sql verify "
            f"{flag('data', 'FILE')} {flag('expected', 'COLUMN')}"
        )
        return (1, 3, 1)
    return (major, minor) if major else (0,)


def _booster(stream: "_Stream", records_forests: bool) -> dict[str, Any]:
    name = stream.text()
    if name == "gblinear":
        stream.record(LINEAR)
        return {"name": name, "model": {"weights": stream.column(FLOAT, stream.count())}}
    if name not in ("gbtree", "dart"):
        return {"name": name}
    count, parallel = stream.record(FOREST)
    model = {
        "gbtree_model_param": {
            "num_trees": count,
            "num_parallel_tree": parallel if records_forests else None,
        },
        "trees": [_tree(stream) for _ in range(stream.holds(count, TREE))],
        "tree_info": stream.column(INTEGER, count),
    }
    if name == "dart" and count:
        model["weight_drop"] = stream.column(FLOAT, stream.count())
        if not model["weight_drop"]:
            raise ValueError("dart's weights are missing")
    return {"name": name, "model": model}


def _tree(stream: "_Stream") -> dict[str, Any]:
    (count,) = stream.record(TREE)
    if not count:
        raise ValueError("a tree has no nodes")
    lefts, rights, indices, values = zip(*NODE.iter_unpack(stream.take(NODE, count)), strict=True)
    return {
        "tree_param": {},
        "left_children": lefts,
        "right_children": rights,
        "split_indices": [index & ~DEFAULT_LEFT for index in indices],
        "default_left": [index >= DEFAULT_LEFT for index in indices],
        "split_conditions": values,
        "sum_hessian": stream.column(STATISTICS, count),
    }


class _Stream:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def record(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(self.take(layout))

    def column(self, layout: struct.Struct, count: int) -> list[Any]:
        return [value for (value,) in layout.iter_unpack(self.take(layout, count))]

    def count(self) -> int:
        return self.holds(self.record(COUNT)[0], BYTE)

    def text(self) -> str:
        return self.take(BYTE, self.count()).decode(errors="replace")

    def holds(self, count: int, layout: struct.Struct) -> int:
        if count * layout.size > len(self.data) - self.position:
            raise ValueError("it is cut off, or announces more than it can hold")
        return count

    def take(self, layout: struct.Struct, count: int = 1) -> bytes:
        start = self.position
        self.position += self.holds(count, layout) * layout.size
        return self.data[start : self.position]
