"""Read each input column once: as a double or a text, with NULL for whatever is missing."""

from sqlglot import exp

from xgb2sql.ir.columns import EXACT_IN_A_DOUBLE, Column
from xgb2sql.ir.formulas import INFINITIES, Digits, Number
from xgb2sql.ir.model import Feature
from xgb2sql.sql.syntax.dialect import Dialect, raw


def value_type(column: Column) -> str:
    if column.is_text:
        return "TEXT"
    too_wide = any(isinstance(x, int) and abs(x) >= EXACT_IN_A_DOUBLE for x in column.labels or ())
    return "BIGINT" if too_wide else "DOUBLE"


def is_padded(column: Column) -> bool:
    """Whether its labels may be those of a CHAR(n) column, as a driver returns them."""
    return column.is_text and any(str(label).endswith(" ") for label in column.labels or ())


def typed(column: Column, sql: str, dialect: Dialect) -> str:
    kind = value_type(column)
    if (column.is_boolean or column.kind == "flag") and dialect.read_boolean:
        return dialect.read_boolean.format(sql)
    if is_padded(column) and dialect.padded_text:
        return dialect.padded_text.format(sql)
    template = {"TEXT": dialect.read_text, "DOUBLE": dialect.read_number}.get(kind)
    if not template:
        return dialect.cast(sql, kind)
    return template.format(sql, message=dialect.label(f"not a number in {column.name}: "))


def cleaned(column: Column, sql: str, feature: Feature, dialect: Dialect) -> str:
    value = typed(column, sql, dialect)
    if value_type(column) == "TEXT":
        return value
    result, absent = value, []
    if value_type(column) == "DOUBLE":
        if dialect.nan_equals_nan:
            result = f"NULLIF({value}, {dialect.number(float('nan'))})"
        elif dialect.is_nan:
            absent.append(dialect.is_nan.format(value))
    # The model sees a label's code, and so a label that equals the value for missing is kept.
    if feature.missing_range and feature.missing not in (column.labels or ()):
        low, high = map(dialect.number, feature.missing_range)
        absent.append(f"{value} BETWEEN {low} AND {high}")
    if absent:
        result = f"CASE WHEN {' OR '.join(absent)} THEN NULL ELSE {result} END"
    if column.kind != "category" or column.labels:
        return result
    if feature.numbers == "truncate":
        zero = dialect.number(0.0)
        result = f"CASE WHEN {value} > -1 AND {value} < 0 THEN {zero} ELSE {result} END"
    return f"FLOOR({result})"


def without_nan(sql: str, dialect: Dialect) -> str:
    if dialect.nan_equals_nan:
        return f"NULLIF({sql}, {dialect.number(float('nan'))})"
    if dialect.is_nan:
        return f"CASE WHEN {dialect.is_nan.format(sql)} THEN NULL ELSE {sql} END"
    return sql


def number_in(formula: Number, text: str, dialect: Dialect) -> str:
    """Only a text that looks like a number reaches the cast, which would fail on any other."""
    if dialect.ignores_trailing_spaces:  # take off the mark that read_text has added
        text = f"REPLACE({text}, ' |', '')"
    for kind, first, *rest in formula.edits:
        if kind == "replace":
            text = f"REPLACE({text}, {dialect.label(first)}, {dialect.label(*rest)})"
        elif kind == "from":
            text = _substring(text, first, *rest)
        else:
            character = raw(dialect.label(first))
            text = dialect.sql(exp.Trim(this=raw(text), expression=character, position=kind))
    text = f"TRIM({text})"
    number = dialect.cast(f"CASE WHEN {dialect.is_number(text)} THEN {text} END", "DOUBLE")
    if any(kind == "from" for kind, *_ in formula.edits):  # a part of a date or of a code
        return number
    infinite = (
        f"WHEN LOWER({text}) IN ({', '.join(map(dialect.label, words))}) THEN {dialect.number(x)}"
        for x, words in INFINITIES.items()
    )
    return f"COALESCE({number}, CASE {' '.join(infinite)} END)"


def digits_in(formula: Digits, text: str, dialect: Dialect) -> str:
    digits = dialect.concat(*[_substring(text, *span) for span in formula.spans] or ["0"])
    fitting = f"CASE WHEN {dialect.matches(text, formula.pattern)} THEN {digits} END"
    return dialect.cast(fitting, "DOUBLE")


def _substring(text: str, start: int, length: int) -> str:
    return f"SUBSTRING({text}, {start}, {length})"
