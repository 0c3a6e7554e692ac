"""Results as paragraphs and tables, which show as text in a terminal and as HTML in a notebook."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, TypeAlias

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.text import table

# Sums that an engine adds up in parallel differ from run to run in their last digits.
STABLE_DIGITS = 10


class Markup(str):
    """HTML of our own. Any other text is escaped."""


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[object]]
    heading: Sequence[str] = ()
    left: int | None = None  # columns past so many are aligned to the right


@dataclass(frozen=True)
class Section:
    title: str
    blocks: "Sequence[Block]"


Block: TypeAlias = str | Table | Section


class Result(ABC):
    """A dataclass that shows as its command's output. Subclasses pass `repr=False`."""

    @abstractmethod
    def _blocks(self) -> Sequence[Block]: ...

    def __repr__(self) -> str:
        return "\n\n".join(map(as_text, self._blocks()))

    def _repr_html_(self) -> str:
        # Without these classes, a notebook would take the text between two dollar signs for TeX.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{as_html(self._blocks(), 4)}\n</div>'


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1000 else f"{value:,.1f}"
    return "-" if value is None else str(value)


def as_text(block: Block) -> str:
    if isinstance(block, Section):
        body = "\n".join(map(as_text, block.blocks)).split("\n")
        return "\n".join([block.title, *(f"  {line}" for line in body)])
    if isinstance(block, Table):
        rows = [block.heading, *block.rows] if block.heading else block.rows
        return "\n".join(table([list(map(cell, row)) for row in rows], block.left))
    return block


def as_html(blocks: Iterable[Block], level: int) -> str:
    """`level` is that of the sections' headings."""
    return "\n".join(_html(block, level) for block in blocks)


def _html(block: Block, level: int) -> str:
    if isinstance(block, Section):
        title = f"<h{level}>{escape(block.title)}</h{level}>"
        return f"<section>\n{title}\n{as_html(block.blocks, level + 1)}\n</section>"
    if isinstance(block, Table):
        head = f"<thead>{_row(block.heading, 'th', block.left)}</thead>\n" if block.heading else ""
        body = "\n".join(_row(row, "td", block.left) for row in block.rows)
        return f"<table>\n{head}<tbody>\n{body}\n</tbody>\n</table>"
    if isinstance(block, Markup):
        return block
    return "\n".join(f"<p>{escape(line)}</p>" for line in block.split("\n"))


def _row(values: Sequence[object], tag: str, left: int | None) -> str:
    cells = []
    for position, value in enumerate(values):
        side = "left" if left is None or position < left else "right"
        content = value if isinstance(value, Markup) else escape(cell(value))
        cells.append(f'<{tag} style="text-align:{side}">{content}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>"


def as_json(value: Any, digits: int = 17) -> str:
    """JSON has no NaN, infinity or decimals, so those become text."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return list(map(plain, item))
        if isinstance(item, float):
            return float(f"{item:.{digits}g}") if math.isfinite(item) else str(item)
        return item if isinstance(item, int | str | None) else str(item)

    return json.dumps(plain(value), indent=2)


def pandas() -> Any:
    """The module, which only data frames need."""
    try:
        import pandas
    except ImportError:
        raise Xgb2SqlError("A data frame needs pandas: pip install pandas") from None
    return pandas


def as_frame(rows: Iterable[Sequence[object]], heading: Sequence[str]) -> Any:
    return pandas().DataFrame(list(rows), columns=list(heading))
