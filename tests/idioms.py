"""Single lines of feature preparation. Each makes one column, or a few, of preparations.raw()."""

import math
from collections import defaultdict
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import boxcox1p, expit

from tests.traced import behind

PLANS = {"Basic": 1, "Plus": 2, "Premium": 3}
RATES = pd.DataFrame({"region": ["North", "South", "East"], "rate": [0.1, 0.2, np.nan]})
FEES = pd.DataFrame({"num_products": [0, 1, 2], "contract": "Annual", "fee": [5, 7, 9]})
AS_OF = pd.Timestamp("2025-03-01")


def band(x):
    if pd.isna(x):
        return -1
    if x < 500:
        return 0
    if 500 <= x < 650 and x != 600:
        return x / 100
    return math.log(x)


def risk(row):
    if row["contract"] == "Monthly" and row.age < 40:
        return row["amount"] * 2
    return max(row["tenure"], 10) if row["is_active"] else 0


def amount(text):
    try:
        return float(text.strip("$")) if isinstance(text, str) else -1
    except ValueError:
        return 0


def assigned(df):
    df = df.copy()
    df["x"] = 0.0
    df.loc[df.age > 40, "x"] = df.income / 12
    df.loc[(df.contract == "Monthly") & df.score.isna(), "x"] = -5
    df.loc[df.balance < 0, ["x", "amount"]] = np.nan
    return df[["x", "amount"]]


def in_place(df):
    df = df[["income", "score", "region", "age"]].copy()
    df.fillna({"income": 0, "score": 600}, inplace=True)
    df.rename(columns=str.upper, inplace=True)
    df.drop("REGION", axis=1, inplace=True)
    df["AGE"] -= 18
    df.insert(0, "first", df.pop("INCOME") / 1000)
    return df


def by_array(df):
    X = df[["age", "amount", "income"]].to_numpy(float, copy=True)
    X[:, 1] = np.log1p(np.abs(X[:, 1]))
    X[np.isnan(X)] = -1
    return np.delete(np.append(X, X[:, [0]] * X[:, [1]], axis=1), 0, axis=1)


def by_views(df):
    X = df[["age", "amount", "tenure"]].to_numpy(float, copy=True)
    first, last = X[:, :2], X[:, 2]
    first[np.isnan(first)] = 20
    X[X < 0] = 40
    last *= 1.05
    np.nan_to_num(X, copy=False, nan=9)
    return np.c_[X, last + 1]


ARITHMETIC = {
    "ratio": lambda d: (d.balance / d.tenure).clip(-1e6, 1e6),
    "ratio without infinities": lambda d: (d.amount / d.income).replace([np.inf, -np.inf], np.nan),
    "methods": lambda d: d.amount.mul(3).sub(d.age).div(7).add(d.score, fill_value=0),
    "floor division": lambda d: d.balance // 250 + d.age // 10,
    "remainder": lambda d: d.balance % 7.3 + d.age % 5,
    "powers": lambda d: d.age**2 + d.amount**0.5 + d.score**1.5,
    "power of two columns": lambda d: (d.age / 40) ** (d.num_products / 2),
    "logs": lambda d: np.log1p(d.amount.abs()) + np.log(d.age + 1),
    "log of any sign": lambda d: np.log(d.balance).replace(-np.inf, -99),
    "log10": lambda d: np.floor(np.log10(d.amount.clip(lower=1))) + np.log2(d.age + 1),
    "signed log": lambda d: np.sign(d.balance) * np.log1p(d.balance.abs()),
    "roots": lambda d: np.sqrt(d.balance).fillna(0) + np.cbrt(d.amount),
    "exp": lambda d: np.exp(-d.tenure / 12) + expit(d.balance / 1000) + np.tanh(d.age / 50),
    "sines": lambda d: np.sin(2 * np.pi * d.tenure / 12.3) + np.cos(np.radians(d.age)),
    "arcs": lambda d: np.arccos(d.age / 50 - 1) + np.arcsin(d.tenure / 80),
    "angle": lambda d: np.arctan2(d.balance, d.amount) + np.hypot(d.age, d.tenure),
    "round": lambda d: d.amount.round(1) + (d.age / 2).round() + round(d.balance, -2),
    "truncation": lambda d: (d.balance.fillna(0) / 100).astype(int),
    "small integers": lambda d: (d.age * 3).astype("int8"),
    "float32": lambda d: d.amount.astype("float32") / 3 + d.age,
    "nullable integers": lambda d: (d.score.round().astype("Int64") + 1).astype(float),
    "bounds from columns": lambda d: d.amount.clip(d.tenure, d.age * 2),
    "largest of two": lambda d: np.maximum(d.balance, d.amount) - np.fmin(d.score, d.age),
    "box-cox": lambda d: boxcox1p(d.amount.abs(), 0.15),
    "np.divide": lambda d: np.divide(d.amount, d.tenure, np.zeros(len(d)), where=d.tenure > 0),
    "nan_to_num": lambda d: np.nan_to_num(d.balance / d.tenure, posinf=9e5, neginf=-9e5),
    "row sums": lambda d: d[["income", "balance", "amount"]].sum(axis=1),
    "sum of at least one": lambda d: d[["income", "score"]].sum(axis=1, min_count=1),
    "a constant like the count of rows": lambda d: d.amount / 800 if len(d) else 0,
    "row means": lambda d: d[["score", "balance"]].mean(axis=1),
    "row spread": lambda d: d[["score", "age", "amount"]].std(axis=1),
    "row extremes": lambda d: (
        d[["score", "balance"]].max(axis=1) - d[["age", "amount"]].min(axis=1)
    ),
    "count of missing": lambda d: d.isna().sum(axis=1),
    "weighted sum": lambda d: d[["age", "tenure"]].dot([0.5, 2]),
    "shares of a row": lambda d: d[["age", "amount"]].div(d.age + d.amount.abs() + 1, axis=0),
}
CHOICES = {
    "flags": lambda d: ((d.age > 30) & ~(d.score >= 600) | (d.balance == 0)).astype(int),
    "not equal to NULL": lambda d: (d.balance != 0) * 1 + d.score.ne(600),
    "between": lambda d: d.amount.between(20, 100) + d.age.between(30, 50, "left") * 2,
    "any of a row": lambda d: (d[["balance", "income"]] > 3000).any(axis=1),
    "np.where": lambda d: np.where(d.tenure > 0, d.balance / d.tenure, d.amount),
    "where and mask": lambda d: d.income.where(d.income > 0).mask(d.age > 70, 1),
    "select": lambda d: np.select([d.age < 25, d.score > 650], [d.amount, 2], default=-1),
    "select of labels": lambda d: pd.get_dummies(
        pd.Series(np.select([d.age < 30, d.age < 50], ["young", "mid"], "old"), d.index)
    ).reindex(columns=["mid", "old", "young"], fill_value=False),
    "case_when": lambda d: d.amount.case_when([(d.age < 30, 0), (d.score > 650, d.tenure)]),
    "loc": assigned,
    "in place": in_place,
    "arrays": by_array,
    "views": by_views,
    "na_value": lambda d: d[["age", "amount"]].to_numpy(float, na_value=20),
    "booleans replaced": lambda d: d.is_active.replace({True: 3, False: 1}).astype(float),
    "sentinel": lambda d: d.num_products.replace(-1, np.nan),
    "numbers mapped": lambda d: d.num_products.map({1: 10, 2: 5, 3: 0.5}),
    "numbers listed": lambda d: d.num_products.isin([0, 2, 5]),
    "cut": lambda d: pd.cut(d.age, [18, 30, 45, 60, 200], labels=False, right=False),
    "cut's codes": lambda d: pd.cut(d.amount, [0, 20, 50, np.inf], include_lowest=True).cat.codes,
    "cut's dummies": lambda d: pd.get_dummies(pd.cut(d.age, [0, 30, 60, 99], labels=[*"abc"])),
    "digitize": lambda d: np.digitize(d.score, [500, 600, 700]),
    "another column for NULL": lambda d: d.income.fillna(d.amount * 500).combine_first(d.score),
    "apply with if": lambda d: d.score.apply(band),
    "apply with min": lambda d: d.balance.apply(lambda x: min(x, 4000) if x > 0 else 0),
    "apply to rows": lambda d: d.apply(risk, axis=1),
    "apply with int": lambda d: d.age.apply(lambda x: int(x > 40) + int(x / 10)),
    "apply with round": lambda d: (d.amount / 2).apply(lambda x: round(x, 2) * 100 % 3),
    "apply with type": lambda d: d.score.apply(lambda x: 1 if type(x) is float and x != x else x),
    "parts of a row": lambda d: d.apply(
        lambda r: r[["income", "score"]].max() + r.isna().sum(), axis=1
    ),
    "count in a row": lambda d: d[["paperless", "contract"]].apply(
        lambda r: (r == "Yes").sum(), axis=1
    ),
    "transposed": lambda d: np.array([d.age, d.amount]).T,
    "searchsorted": lambda d: np.searchsorted([10, 50], d.amount),
    "apply with a list": lambda d: d.num_products.apply(lambda n: 1 if n in (1, 3) else 0),
    "apply to columns": lambda d: d[["age", "amount"]].apply(lambda c: c.clip(0, 60) / 2),
    "apply with float": lambda d: d.score.apply(lambda x: float(x) if isinstance(x, float) else 0),
    "pipe": lambda d: d.pipe(lambda t: t.assign(x=lambda u: u.age * 2)).filter(["x", "score"]),
}
LABELS = {
    "map": lambda d: d.plan.map(PLANS),
    "map with a default": lambda d: d.plan.map(defaultdict(lambda: 9, PLANS)),
    "map by get": lambda d: d.region.map(lambda r: {"North": 1, "East": 2}.get(r, 0)),
    "yes and no": lambda d: d.paperless.map({"Yes": True, "No": False}).astype(float),
    "replace": lambda d: d.paperless.replace({"Yes": 1, "No": 0}).astype(float),
    "cleaned": lambda d: d.plan.str.strip().str.lower().eq("basic"),
    "contains": lambda d: d.contract.str.contains("al|ly", na=False) + d.region.str.len(),
    "rare labels": lambda d: pd.get_dummies(
        d.region.where(d.region.isin(["North", "South"]), "other")
    ).reindex(columns=["North", "South", "other"], fill_value=False),
    "two labels joined": lambda d: (d.contract + "/" + d.paperless).map({"Annual/Yes": 1}),
    "two labels compared": lambda d: d.region.str[0] < d.contract.str[0],
    "fixed categories": lambda d: pd.Categorical(d.contract, ["Two-year", "Annual"]).codes,
    "dummies of a number": lambda d: pd.get_dummies(d[["num_products"]], columns=["num_products"]),
    "dummies joined": lambda d: d[["age"]].join(pd.get_dummies(d.region, prefix="in", dtype=int)),
    "dummies beside": lambda d: pd.concat([d.age, pd.get_dummies(d.contract)], axis=1),
    "merge": lambda d: d.merge(RATES, how="left")[["rate"]],
    "merge on two keys": lambda d: pd.merge(d, FEES, "left", ["num_products", "contract"]).fee,
    "map by a table": lambda d: d.region.map(RATES.set_index("region").rate),
    "number in a text": lambda d: pd.to_numeric(d.total_charges, errors="coerce"),
    "text with signs": lambda d: pd.to_numeric(
        d.total_charges.str.replace("€", "").str.strip("$"), errors="coerce"
    ),
    "signs by a pattern": lambda d: pd.to_numeric(
        d.total_charges.replace(r"[\$,]", "", regex=True), errors="coerce"
    ),
    "blanks by a pattern": lambda d: pd.to_numeric(
        d.total_charges.replace(r"^\s*$", np.nan, regex=True).fillna("-1"), errors="coerce"
    ),
    "float of a text": lambda d: d.total_charges.apply(amount),
    "blank after strip": lambda d: d.total_charges.str.strip().eq(""),
    "number in a label": lambda d: d.term.str.split().str[0].astype(float),
    "free text is given": lambda d: d.email.notna() & (d.email != ""),
}
TIMES = {
    "parts": lambda d: d.last_seen.dt.quarter * 100 + d.last_seen.dt.day + d.last_seen.dt.hour / 24,
    "weekend": lambda d: d.last_seen.dt.dayofweek.isin([5, 6]),
    "day's name": lambda d: d.last_seen.dt.day_name().map({"Monday": 1, "Friday": 2}),
    "days since": lambda d: (AS_OF - pd.to_datetime(d.signup_date)).dt.days,
    "years since": lambda d: (AS_OF - d.last_seen) / pd.Timedelta(days=365.25),
    "hours between": lambda d: (
        (d.last_seen - pd.to_datetime(d.signup_date)).dt.total_seconds() / 3600
    ),
    "numpy's days": lambda d: (AS_OF - d.last_seen) // np.timedelta64(1, "D"),
    "after a day": lambda d: (
        (d.last_seen > "2024-07-01") * 1 + (d.last_seen.dt.date < date(2024, 3, 1))
    ),
    "shifted": lambda d: (d.last_seen + timedelta(days=45)).dt.month,
    "shifted by a column": lambda d: (d.last_seen - pd.to_timedelta(d.age, unit="D")).dt.dayofyear,
    "bad dates": lambda d: pd.to_datetime(d.signup_date, errors="coerce").dt.year,
    "year in a text": lambda d: d.signup_date.str[:4].astype(float),
    "time of day": lambda d: d.last_seen.apply(lambda t: 1 if t.hour < 6 else t.weekday()),
    "DatetimeIndex": lambda d: pd.DatetimeIndex(d.signup_date).month.to_numpy(),
    "holidays": lambda d: d.last_seen.dt.normalize().isin(pd.date_range("2024-06", periods=40)),
    "strftime": lambda d: d.last_seen.dt.strftime("%m").astype(float),
    "UTC": lambda d: (
        (pd.Timestamp("2025", tz="UTC") - pd.to_datetime(d.signup_date, utc=True)).dt.days
    ),
    "named months": lambda d: (
        pd.to_datetime(
            d.contract.map({"Annual": "Dec-2011", "Monthly": "Jan-2015"}), format="%b-%Y"
        ).dt.year
    ),
    "midnight": lambda d: (d.last_seen - d.last_seen.dt.normalize()).dt.seconds,
}
# This one raises an error on some rows, and so would hide the others of a group there.
RAISING = {
    "float unless blank": lambda d: d.total_charges.apply(
        lambda text: 0 if pd.isna(text) or text.strip() == "" else float(str(text).replace("$", ""))
    ),
}
GROUPS = {"arithmetic": ARITHMETIC, "choices": CHOICES, "labels": LABELS, "times": TIMES}
IDIOMS = ARITHMETIC | CHOICES | LABELS | TIMES | RAISING


def preparing(*names):
    """A function that gives the columns of these idioms."""

    def prepare(df):
        parts = [pd.DataFrame(IDIOMS[name](df), index=df.index) for name in names]
        return pd.concat([x.add_prefix(f"c{i}_") for i, x in enumerate(parts)], axis=1)

    return prepare


@cache
def together(group):
    return behind(preparing(*GROUPS[group]), trees=30)


@cache
def varied():
    """Few idioms, whose SQL has every function that traced code can need."""
    numbers = "ratio", "power of two columns", "sines", "angle", "round", "roots", "exp", "float32"
    return behind(preparing(*numbers, "text with signs", "blanks by a pattern", "hours between"))
