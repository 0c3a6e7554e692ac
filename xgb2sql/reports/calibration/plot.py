"""Draw a calibration, with matplotlib."""

import math
from typing import TYPE_CHECKING

from xgb2sql.reports.calibration.result import Calibration, Curve
from xgb2sql.reports.exports import AFTER, BEFORE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 36
ACTUAL = "#222222"


def draw(calibration: Calibration, figure: "Figure") -> None:
    curves = calibration.curves
    across = 2 if len(curves) == 1 else min(len(curves), max(3, math.isqrt(len(curves))))
    down = math.ceil(len(curves) / across)
    figure.set_size_inches(5.2 * across, 4.4 * down + 0.4)
    if len(curves) == 1:
        _by_bin(figure.add_subplot(1, 2, 1), curves[0])
        _against_diagonal(figure.add_subplot(1, 2, 2), curves[0], "Actual against predicted")
    else:
        for place, curve in enumerate(curves, start=1):
            _against_diagonal(
                figure.add_subplot(down, across, place), curve, f"Class {curve.label}"
            )
    figure.suptitle(f"Calibration on {calibration.rows:,} rows", fontweight="bold")


def _series(curve: Curve) -> list[tuple[str, str, list[float], float]]:
    """Each line's name, colour, predictions and calibration error."""
    after = [b.predicted for b in curve.bins], curve.metrics.calibration_error
    if not curve.metrics_unadjusted:
        return [("predicted", AFTER, *after)]
    before = [b.predicted_unadjusted or 0.0 for b in curve.bins]
    error = curve.metrics_unadjusted.calibration_error
    return [("before rebalancing", BEFORE, before, error), ("after rebalancing", AFTER, *after)]


def _by_bin(axes: "Axes", curve: Curve) -> None:
    numbers, actual = [b.bin for b in curve.bins], [b.actual for b in curve.bins]
    for name, colour, predicted, _ in _series(curve):
        axes.plot(numbers, predicted, color=colour, linewidth=2, label=name)
    lows, highs = zip(*(wilson_interval(b.actual, b.count) for b in curve.bins), strict=True)
    axes.vlines(numbers, lows, highs, color=ACTUAL, linewidth=0.8, alpha=0.6)
    axes.plot(numbers, actual, "o", color=ACTUAL, markersize=3, label="actual, with 95% interval")
    axes.set_title("Rate by bin")
    axes.set(xlabel="Bin, from lowest to highest score", ylabel="Rate of positives", ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="upper left")


def _against_diagonal(axes: "Axes", curve: Curve, title: str) -> None:
    actual, series = [b.actual for b in curve.bins], _series(curve)
    edge = 1.04 * max(*actual, *(max(predicted) for _, _, predicted, _ in series))
    axes.plot([0, edge], [0, edge], "--", color="#999999", linewidth=1, label="perfect calibration")
    for name, colour, predicted, error in series:
        label = f"{name} (error {error:.3f})"
        axes.plot(predicted, actual, "o-", color=colour, markersize=3, linewidth=1, label=label)
    axes.set_title(title)
    axes.set(xlabel="Predicted probability", ylabel="Actual rate", xlim=(0, edge), ylim=(0, edge))
    axes.legend(loc="upper left")


def wilson_interval(rate: float, count: int, z: float = 1.96) -> tuple[float, float]:
    middle = rate + z**2 / (2 * count)
    half = z * math.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    return (middle - half) / (1 + z**2 / count), (middle + half) / (1 + z**2 / count)
