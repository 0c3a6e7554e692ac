"""What must be declared about each kind of step, because calling it cannot show it.

A step that works on one column at a time is called for its results, so all it has to declare is
which column each output comes from, and where it is not monotone. Its arithmetic is written out
only for what needs the value itself: a step that mixes columns, or a linear model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np

from xgb2sql.ir.formulas import Formula

Share: TypeAlias = Callable[[Formula], Formula]
Arithmetic: TypeAlias = Callable[[int, Formula, Share], Formula]  # an output, from its input
Mixing: TypeAlias = Callable[[int, Callable[[int], Formula]], Formula]  # from any of the inputs
Declarations: TypeAlias = dict[str, Callable[[Any], "Step"]]  # by the name of a fitted step's class

NORMAL = np.linspace(-2.5, 2.5, 21)
NOT_FLOAT64 = "its arithmetic is in float32 or a narrower type, which SQL cannot repeat"


class UnsupportedError(Exception):
    """The reason why a step, with these settings or in this use, has no exact SQL."""


@dataclass(frozen=True)
class Step:
    origins: Sequence[int | None]  # for each output, its input; None if it mixes several
    arithmetic: Arithmetic | None = None  # None if every input keeps its value
    discrete: Sequence[bool] | bool = False  # an output that is constant between the breaks
    labels: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by input
    breaks: Mapping[int, Sequence[float]] = field(default_factory=dict)  # by input
    keeps_labels: bool = False
    checks_each_column: bool = False  # a value that it refuses in one may be fine in another
    ranges: Mapping[int, tuple[float, float]] = field(
        default_factory=dict
    )  # it may refuse the rest
    on_training_values: bool = False  # its output jumps at values that training saw
    calls_numpy: bool = False  # on the column as it is, with no conversion to floats first
    mixing: Mixing | None = None
    approximate: bool = False  # its last digits depend on the batch
    likely: Mapping[int, Sequence[float]] = field(default_factory=dict)  # inputs to try in verify


def encoding(origins: Sequence[int], labels: Mapping[int, Sequence[Any]]) -> Step:
    """A step that encodes the inputs which have labels, and passes the others on."""
    discrete = [origin in labels for origin in origins]
    return Step(
        origins,
        None,
        discrete,
        labels,
        keeps_labels=True,
        checks_each_column=True,
        on_training_values=True,
    )


def refused(reason: str) -> Callable[[Any], NoReturn]:
    """Declares a kind of step that never has exact SQL."""

    def refuse(_: Any) -> NoReturn:
        raise UnsupportedError(reason)

    return refuse
