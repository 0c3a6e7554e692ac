"""Random compositions of operations give the same scores in pandas and on the engines."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import on
from tests.traced import behind, new_rows

# Each is Python's own text, so that a failing example can be pasted and run.
LEAVES = [f"d.{name}" for name in ("age", "income", "balance", "amount", "score", "num_products")]
LEAVES += [
    "d.is_active.astype(int)",
    "d.region.map({'North': 1.5, 'East': -2, 'West': 0})",
    "d.contract.isin(['Annual', 'Monthly']).astype(float)",
    "pd.to_numeric(d.total_charges, errors='coerce')",
    "d.last_seen.dt.day",
    "(d.last_seen - pd.to_datetime(d.signup_date)).dt.days",
]
OPERATIONS = [
    *(f"({{x}} {sign} {{y}})" for sign in ("+", "-", "*")),
    *(f"({{x}} {sign} {{c}})" for sign in ("+", "*", "//", "%")),
    *(f"({{x}} {sign} {{y}}).astype(int)" for sign in ("<", ">=", "==", "!=")),
    "({x} / ({y} + 0.0))",  # adding 0 takes the sign off a zero, which SQL cannot see
    "({x} ** 2)",
    "{x}.abs()",
    "{x}.round(1)",
    "{x}.fillna({c})",
    "{x}.fillna({y})",
    "{x}.clip(lower={c})",
    "{x}.replace(0, np.nan)",
    "{x}.isna().astype(int)",
    "{x}.where({y} > {c}, {c})",
    "{x}.mask({y}.isna())",
    "{x}.apply(lambda v: v / 2 if v > {c} else -1)",
    "np.floor({x})",
    "np.sqrt({x})",
    "np.log1p({x}.astype(float))",
    "np.maximum({x}, {y})",
    "pd.cut({x}, [-5, 0, 20, 700], labels=False)",
    "pd.concat([{x}, {y}], axis=1, keys=['a', 'b']).sum(axis=1)",
]
CONSTANTS = st.sampled_from([-1, 0.5, 2, 30, 600])


def composed(inner):
    return st.builds(str.format, st.sampled_from(OPERATIONS), x=inner, y=inner, c=CONSTANTS)


EXPRESSIONS = composed(st.recursive(st.sampled_from(LEAVES), composed, max_leaves=5))


@pytest.mark.thorough
@on("duck", "sqlite", "postgres")
@settings(max_examples=20)
@given(st.lists(EXPRESSIONS, min_size=3, max_size=3))
def test_random_operations(engine, expressions):
    def prepare(d):
        columns = (eval(text, {"d": d, "np": np, "pd": pd}) for text in expressions)
        return (
            pd.DataFrame(dict(zip("abc", columns, strict=True))).clip(-1e30, 1e30).assign(age=d.age)
        )

    behind(prepare).check(engine, new_rows())
