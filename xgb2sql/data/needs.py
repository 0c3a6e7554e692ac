"""The columns that a command needs of the user's rows, and where they are among those given."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import listed, suggest

# A name in the user's own SQL is "mentioned": it may be of any type, or no column at all.
Kind: TypeAlias = Literal["mentioned", "number", "text"]  # of two, the later one counts


class Need(NamedTuple):
    name: str
    kind: Kind
    texts: frozenset[str] = frozenset()  # those that the model or that SQL knows


class LackingColumns(Xgb2SqlError):
    def __init__(self, origin: str, lacking: Sequence[str], names: Sequence[str]) -> None:
        super().__init__(f"{origin} has no column {listed(lacking)}. {suggest(lacking[0], names)}")
        self.lacking, self.present = lacking, names


def positions(needs: Sequence[Need], names: Sequence[str], origin: str) -> dict[Need, int]:
    """The exact name wins over one with spaces around it, and that over one in another case."""
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        alike.setdefault(name.strip().lower(), []).append(position)
    found = {}
    for need in needs:
        near = alike.get(need.name.strip().lower(), [])
        best = (
            [i for i in near if names[i] == need.name]
            or [i for i in near if names[i].strip() == need.name]
            or near
        )
        if len(best) > 1:
            raise Xgb2SqlError(
                f"{origin} has {len(best)} columns that could be {need.name!r}: "
                f"{listed(names[i] for i in best)}. Rename or remove the others."
            )
        if best:
            found[need] = best[0]
    if lacking := [need.name for need in needs if need not in found and need.kind != "mentioned"]:
        raise LackingColumns(origin, lacking, names)
    return _merged(found, origin)


def _merged(found: Mapping[Need, int], origin: str) -> dict[Need, int]:
    """One need for each name, which DuckDB matches in any case."""
    merged: dict[str, tuple[Need, int]] = {}
    for need, position in found.items():
        other, its_position = merged.get(need.name.lower(), (need, position))
        if position != its_position:
            raise Xgb2SqlError(
                f"Both {other.name!r} and {need.name!r} are needed from {origin}, and DuckDB takes "
                "them for one column. Rename one there, and for a feature say so with "
                f"{flag('columns')}."
            )
        kind = max(other.kind, need.kind, key=get_args(Kind).index)
        merged[need.name.lower()] = Need(other.name, kind, other.texts | need.texts), position
    return dict(merged.values())
