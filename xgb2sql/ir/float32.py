"""Comparisons in float32, restated for engines that only have doubles."""

import math
import struct
from array import array
from collections.abc import Iterable
from functools import lru_cache

LARGEST = (2 - 2**-23) * 2.0**127
ROUNDOFF = 2.0**-24  # the largest relative error of one rounding
REMEMBERED = 2**17  # a model is written again for each form, part and dialect that is tried


def rounded(value: float) -> float:
    return array("f", [value])[0]


def all_rounded(values: Iterable[float]) -> list[float]:
    return array("f", values).tolist()


def above(value: float) -> float:
    """The smallest float32 that is larger."""
    nearest = rounded(value)
    return nearest if nearest > value else -_previous(-nearest) + 0.0


def midpoint(threshold: float) -> tuple[float, bool]:
    """Where doubles start rounding to the threshold, and whether that point itself stays below.

    `float32(x) < threshold` is `x <= point` when it does, and `x < point` otherwise.
    The threshold is a float32 above -inf.
    """
    # Overflow rounds as if the exponent went on, to 2**128.
    point = (max(_previous(threshold), -(2.0**128)) + min(threshold, 2.0**128)) / 2
    return point, rounded(point) < threshold


def boundary(threshold: float) -> float:
    """The smallest double that rounds to the threshold or above."""
    if threshold == -math.inf:
        return threshold
    point, stays_below = midpoint(threshold)
    return math.nextafter(point, math.inf) if stays_below else point


def rounding_interval(value: float) -> tuple[float, float]:
    """The smallest and the largest double that round to this float32."""
    return boundary(value), -boundary(-value)


def shortest(value: float) -> float:
    """A float32 in the few digits that a model file shows. Any other double stays as it is."""
    return value and _shortest(value)  # a cache would take 0.0 and -0.0 for one key


@lru_cache(REMEMBERED)
def _shortest(value: float) -> float:
    if rounded(value) == value:
        for digits in ("%.7g", "%.8g", "%.9g"):
            if rounded(short := float(digits % value)) == value:
                return short
    return value


def short_boundary(threshold: float) -> float:
    """A double of few digits that has the same float32s below it as the threshold."""
    below = _previous(threshold)
    nearby = (float(f"{(below + threshold) / 2:.{digits}g}") for digits in (7, 8, 9))
    return next((x for x in nearby if below < x <= threshold), threshold)


def _previous(value: float) -> float:
    if value == 0:
        return -(2.0**-149)
    (bits,) = struct.unpack("I", struct.pack("f", value))
    return float(struct.unpack("f", struct.pack("I", bits - 1 if value > 0 else bits + 1))[0])
