"""Take the features that pd.get_dummies made, such as home_rent, from their raw columns."""

import math
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from itertools import groupby

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed, suggest
from xgb2sql.ir.columns import SPELLED_MISSING, Column
from xgb2sql.ir.formulas import Formula, Input, Lookup, Preparation, StepFunction
from xgb2sql.ir.model import Below, Feature, Library, Model

# As Python prints a float. Whole numbers are matched as text, which suits either type.
NUMBER = re.compile(r"-?(\d+\.\d+|\d(\.\d+)?e[+-]\d+|inf)")
# xgboost forbids these in a feature's name, and people most often put _ in their place.
FORBIDDEN = re.compile(r"[<\[\]]")
BELOW = re.compile(r"_=? ?[-$€£]?\d.*")  # was < 1 year, or <=50K
INTERVAL = re.compile(r"[(_]-?(inf|\d[\d.e+-]*)(, ?|-)-?(inf|\d[\d.e+-]*)[)_]")  # was (0, 10]


def from_dummies(
    model: Model, names: Sequence[str], own: Container[int]
) -> tuple[tuple[Column, ...], Preparation]:
    """The features in `own` come from columns of their own, whatever their names."""
    owners = [None if i in own else _owner(model, i, names) for i in range(len(model.features))]
    if lacking := [name for name in names if name not in owners]:
        stems = {f.name.rpartition("_")[0] for f in model.features} - {""}
        hint = suggest(lacking[0], sorted(stems)) if stems else "Leave it out."
        raise Xgb2SqlError(
            f"{flag('dummies')}: no feature's name starts with {lacking[0] + '_'!r}. {hint}"
        )
    if both := [f.name for f in model.features if f.name in names]:
        raise Xgb2SqlError(
            f"{flag('dummies')}: {listed(both)} is a feature itself. Make its dummies with "
            f"{flag('columns')}."
        )

    runs = Counter(owner for owner, _ in groupby(owners))
    for name in (name for name in names if runs[name] > 1):
        note(
            f"get_dummies puts a column's features side by side, and those of {name!r} are not. If "
            f"one, such as {model.features[owners.index(name)].name!r}, is a column of its own, "
            f"name it in {flag('columns')}."
        )

    pairs = list(zip(model.features, owners, strict=True))
    labels: dict[str, list[str]] = {name: [] for name in names}
    for feature, owner in pairs:
        if owner:
            labels[owner].append(feature.name[len(owner) + 1 :])
    columns = {
        owner or f.name: _column(owner, labels[owner], model.library)
        if owner
        else Column(f.name, f.kind, f.labels)
        for f, owner in pairs
    }
    inputs = {name: Input(index) for index, name in enumerate(columns)}
    features = [
        _dummy(inputs[owner], columns[owner], f, model.library) if owner else inputs[f.name]
        for f, owner in pairs
    ]
    return tuple(columns.values()), Preparation(tuple(features))


def spellings(name: object, library: Library) -> tuple[str, str]:
    """A name as pandas makes it, and as it may have had to become for the library."""
    return str(name), FORBIDDEN.sub("_", library.stored_name(name))


def likely_dummies(model: Model) -> list[str]:
    """Such as `job`, if the trees treat `job_a` and `job_b` as if they were only ever 0 or 1."""
    stems = [
        [name[:end] for end in range(1, len(name)) if name[end] == "_"]
        for index, feature in enumerate(model.features)
        if _may_be_a_dummy(model, index) and (name := feature.name)
    ]
    shared = Counter(stem for own in stems for stem in own)
    tested = {f.name.partition("_")[0] for f in model.used.values()}
    chosen = (max(own, key=lambda stem: (shared[stem], len(stem))) for own in stems if own)
    return [
        stem
        for stem in dict.fromkeys(chosen)
        if shared[stem] > 1 and stem not in ("is", "has") and stem.partition("_")[0] in tested
    ]


def raw_columns(model: Model, lacking: Collection[str], present: Iterable[str]) -> list[str]:
    """The columns that are present, and whose dummies seem to be among those lacking."""
    dummies = [
        feature.name
        for index, feature in model.used.items()
        if feature.name in lacking and _may_be_a_dummy(model, index)
    ]
    return [name for name in present if any(dummy.startswith(f"{name}_") for dummy in dummies)]


def renamed(column: Column, values: Collection[object]) -> tuple[str, str] | None:
    """A value that xgboost would forbid in a name, and the label that it seems to have become.

    Such a label has the same numbers and words, perhaps with a further one such as lt, and does
    not itself occur among the values.
    """
    if not column.may_lack_first:
        return None
    absent = [str(label) for label in column.labels or () if label not in values]
    for value in sorted(map(str, values)):
        if FORBIDDEN.search(value) and value not in (column.labels or ()):
            numbers, words = _parts(value)
            alike = (x for x in absent if _parts(x)[0] == numbers and _parts(x)[1] >= words)
            if label := next(alike, None):
                return value, label
    return None


def _parts(label: str) -> tuple[list[str], set[str]]:
    return re.findall(r"\d+", label), set(re.findall(r"[^\W\d_]+", label.lower()))


def _owner(model: Model, index: int, names: Sequence[str]) -> str | None:
    name = model.features[index].name
    owner = max((stem for stem in names if name.startswith(f"{stem}_")), key=len, default=None)
    if owner and not _may_be_a_dummy(model, index):
        note(
            f"{name!r} is not one of the dummies of {owner!r}: it takes other values than 0 and 1."
        )
        return None
    return owner


def _may_be_a_dummy(model: Model, index: int) -> bool:
    """A split between 0 and 1 lies just above 0, at 0.5 or at 1. One for missing lies outside."""
    return model.features[index].kind != "category" and all(
        isinstance(rule, Below)
        and (rule.threshold in (0, 0.5, 1, -math.inf) or _just_outside(rule.threshold))
        for rule in model.rules.get(index, ())
    )


def _just_outside(threshold: float) -> bool:
    return -1e-4 < threshold < 1e-30 or 2 < threshold < 2.001


def _column(name: str, labels: list[str], library: Library) -> Column:
    present = [label for label in labels if label not in SPELLED_MISSING]
    if present and set(present) <= {"True", "False"}:
        return Column(name, "boolean")
    if present and all(NUMBER.fullmatch(x) and repr(float(x)) == x for x in present):
        return Column(name)
    # dummy_na puts its dummy last. One that sorts among the others was made from a text.
    if texts := [label for label in labels[:-1] if label in SPELLED_MISSING]:
        note(
            f"{name}_{texts[0]} was made from the text {texts[0]!r}, which astype(str) makes of a "
            "missing value, so both that text and NULL set it. If training left NULL as it was, "
            f"turn it into '' with {flag('columns')} and COALESCE."
        )
    originals = [original for label in present if (original := _original(label)) != label]
    # Where the library has turned spaces into _, the label may have had either.
    originals += [spaced for x in present if (spaced := x.replace(library.space, " ")) != x]
    known = (*present, *texts, *originals) if present else tuple(labels)
    return Column(name, "category", known, may_lack_first=True)


def _original(label: str) -> str:
    """The label before _ took the place of a forbidden sign, where its form leaves no doubt."""
    if INTERVAL.fullmatch(label):
        return re.sub("_$", "]", re.sub("^_", "[", label))
    return f"<{label[1:]}" if BELOW.fullmatch(label) else label


def _dummy(source: Input, column: Column, feature: Feature, library: Library) -> Formula:
    label, (low, high) = feature.name[len(column.name) + 1 :], feature.missing_range or (2, 2)
    no, yes = (None if low <= value <= high else value for value in (0.0, 1.0))
    if column.labels:
        values = tuple(yes if label in spellings(own, library) else no for own in column.labels)
        return Lookup(source, values, no, yes if label in SPELLED_MISSING else no)
    if label in SPELLED_MISSING:
        return StepFunction(source, (), (no,), yes)
    point = float(label == "True" if column.kind == "boolean" else label)
    return StepFunction(source, (point, math.nextafter(point, math.inf)), (no, yes, no), no)
