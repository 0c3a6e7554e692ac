"""Charts as inline SVG, so that the page needs no script, and writing it no matplotlib."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple, TypeAlias

from xgb2sql.common.display import Markup

Point: TypeAlias = tuple[float, float]

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"  # safe if colour-blind
HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 270, 50, 26, 16, 42
HALF, WHOLE = 380, 790  # widths


class Series(NamedTuple):
    name: str
    points: Sequence[Point]
    style: str = "line"  # or "dots", or "area"
    intervals: Sequence[Point] = ()  # for each point, a lowest and a highest y


def ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Round numbers, evenly spaced, from at most `low` to at least `high`."""
    size = max(abs(low), abs(high))
    if high - low <= 1e-9 * size:
        high = low + (size or 1.0)
    unit = 10 ** math.floor(math.log10((high - low) / most))
    step = next(unit * k for k in (1, 2, 5, 10, 20) if unit * k * most >= high - low)
    return [step * k for k in range(math.floor(low / step), math.ceil(high / step) + 1)]


def chart(
    title: str,
    axes: tuple[str, str],
    xs: Sequence[float],
    ys: Sequence[float],
    series: Sequence[Series],
    marks: Sequence[tuple[str, float]] | None = None,
) -> Markup:
    """`xs` and `ys` are the ticks. It has a diagonal, or is wide and has `marks` at values of x."""
    width, floor = HALF if marks is None else WHOLE, HEIGHT - BOTTOM

    def x(value: float) -> float:
        return round(LEFT + (value - xs[0]) / (xs[-1] - xs[0]) * (width - LEFT - RIGHT), 1)

    def y(value: float) -> float:
        return round(floor - (value - ys[0]) / (ys[-1] - ys[0]) * (floor - TOP), 1)

    def shapes(one: Series) -> Iterator[str]:
        path = " ".join(f"{x(a)},{y(b)}" for a, b in one.points)
        yield f'<polyline class="{one.style}" points="{path}"/>'
        for (a, _), (low, high) in zip(one.points, one.intervals, strict=False):
            yield _line(x(a), y(low), x(a), y(high), "interval")
        if one.style == "dots":
            yield from (f'<circle cx="{x(a)}" cy="{y(b)}" r="2.4"/>' for a, b in one.points)

    parts = [_text((LEFT + width - RIGHT) / 2, HEIGHT - 6, axes[0])]
    parts.append(f'<g transform="rotate(-90)">{_text(-(TOP + floor) / 2, 11, axes[1])}</g>')
    for tick in xs:
        parts += _line(x(tick), TOP, x(tick), floor), _text(x(tick), floor + 16, f"{tick:,.9g}")
    for tick in ys:
        parts.append(_line(LEFT, y(tick), width - RIGHT, y(tick)))
        parts.append(_text(LEFT - 6, y(tick) + 4, f"{tick:.9g}", "end"))
    if marks is None:
        parts.append(_line(LEFT, floor, width - RIGHT, TOP, "guide"))
    legend = []
    for one, colour in zip(series, COLOURS, strict=False):
        parts.append(f'<g color="{colour}">{"".join(shapes(one))}</g>')
        legend.append(f'<span><i style="background:{colour}"></i>{escape(one.name)}</span>')
    for name, at in marks or ():
        if xs[0] <= at <= xs[-1]:
            parts.append(_line(x(at), TOP - 12, x(at), floor, "guide"))
            parts.append(_text(x(at) + 4, TOP - 4, name, "start"))
    return Markup(
        f'<figure class="{"half" if marks is None else "whole"}">'
        f"<figcaption>{escape(title)}</figcaption>\n"
        f'<svg viewBox="0 0 {width} {HEIGHT}" role="img" aria-label="{escape(title)}">\n'
        + "\n".join(parts)
        + f'\n</svg>\n<div class="legend">{"".join(legend)}</div></figure>'
    )


def bar(value: float | None, largest: float) -> Markup:
    """For a cell of a table."""
    share = min(1.0, max(0.0, value / largest)) if value and largest else 0.0
    return Markup(
        '<svg class="bar" viewBox="0 0 100 5" preserveAspectRatio="none" aria-hidden="true">'
        f'<rect width="{100 * share:.1f}" height="5"/></svg>'
    )


def _line(x1: float, y1: float, x2: float, y2: float, kind: str = "grid") -> str:
    return f'<line class="{kind}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'
