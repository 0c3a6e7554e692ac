"""A small model of every kind, with hard rows and xgboost's own answers for them."""

import json
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import xgb2sql

RELEASE = tuple(map(int, xgboost.__version__.split(".")[:2]))
TOLERANCE = 5e-6  # relative to max(1, |expected|): some twenty float32 roundings
CITIES = [
    "Oslo",
    "l'Hay",
    'a "b"',
    "back\\slash",
    "new\nline",
    "$$",
    "${x}",
    "*/ --",
    "",
    "{{ x }}",
    "cr\r\n",
    "$xgb2sql$",
]
CITIES += ["Zürich", "東京", "🙂"]
STORES = [30, -5, 1000, 7, 0, 2**53 + 1, 2**53]
EXTREMES = [np.inf, -np.inf, 1e300, -1e300, 5e-324, -0.0, 1e-45, 3.4028235677973366e38]


def frame(rows, seed, categorical=False):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "price": rng.lognormal(3, 1, rows).round(2),
            "ratio": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "stamp": rng.integers(20240101, 20240131, rows),  # past 2**24, so float32 rounds it
            "flag": rng.random(rows) < 0.5,
        }
    )
    if categorical:
        data["city"] = pd.Categorical.from_codes(rng.integers(-1, len(CITIES), rows), CITIES)
        data["store"] = pd.Categorical.from_codes(rng.integers(-1, len(STORES), rows), STORES)
    return data


def signal(data):
    value = (
        np.log(data.price) - 3 + data.ratio.fillna(1.5) + (data.stamp % 7 - 3) / 3 + data.flag - 0.5
    )
    for name in {"city", "store"} & set(data):
        value += np.sin(data[name].cat.codes * 2.0 + 1) * 2
    return value.to_numpy()


LABELS = {
    "real": lambda y: y,
    "positive": lambda y: np.exp(y / 2),
    "zeros": np.zeros_like,
    "binary": lambda y: y > 0,
    "classes": lambda y: np.digitize(y, [-0.7, 0.9]),
    "targets": lambda y: np.column_stack([y, np.abs(y)]),
    "tags": lambda y: np.column_stack([y > 0, np.abs(y) > 1]),
}
BINARY = {"objective": "binary:logistic"}
MULTI = {"objective": "multi:softprob", "num_class": 3}
KINDS = {
    "regression": ("real", {}),
    "binary": ("binary", BINARY),
    "multiclass": ("classes", MULTI),
    "softmax": ("classes", MULTI | {"objective": "multi:softmax"}),
    "hinge": ("binary", {"objective": "binary:hinge"}),
    "logitraw": ("binary", {"objective": "binary:logitraw"}),
    "fraction": ("binary", {"objective": "reg:logistic"}),
    "poisson": ("positive", {"objective": "count:poisson"}),
    "cox": ("positive", {"objective": "survival:cox"}),
    "ranking": ("classes", {"objective": "rank:pairwise"}),
    "quantiles": ("real", {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}),
    "expectiles": ("real", {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.5, 0.9]}),
    "log1p": ("positive", {"objective": "reg:squaredlog1perror"}),
    "normal": ("real", {"objective": "reg:normal"}),
    "zero_counts": ("zeros", {"objective": "count:poisson"}),
    "dart": ("real", {"booster": "dart", "rate_drop": 0.5}),
    "forest": ("classes", MULTI | {"num_parallel_tree": 2, "subsample": 0.7}),
    "linear": ("classes", MULTI | {"booster": "gblinear", "updater": "coord_descent"}),
    "targets": ("targets", {}),
    "multilabel": ("tags", BINARY),
    "vector_leaves": ("classes", MULTI | {"multi_strategy": "multi_output_tree"}),
    "pruned": ("real", {"tree_method": "exact", "gamma": 12, "max_depth": 6}),
    "no_splits": ("binary", BINARY | {"gamma": 1e9}),
    "stumps": ("real", {"max_depth": 1}),
    "monotone": ("real", {"monotone_constraints": "(1,-1,0,0)"}),
    "categorical": ("binary", BINARY | {"max_depth": 5}),
    "weighted": ("binary", BINARY | {"scale_pos_weight": 5}),
    "sentinel": ("real", {}),
}
FIRST_RELEASE = {"expectiles": (3, 3), "log1p": (3, 5), "normal": (3, 5), "zero_counts": (3, 5)}


@dataclass
class Case:
    booster: xgboost.Booster
    rows: pd.DataFrame
    options: dict = field(default_factory=dict)

    @property
    def table(self):
        """The rows with an id. Half of the missing numbers are NULL, and half NaN."""
        columns = {"id": pa.array(range(len(self.rows)))}
        for name, values in self.rows.items():
            if isinstance(values.dtype, pd.CategoricalDtype):
                labels = values.cat.categories.tolist()
                columns[name] = pa.array([labels[c] if c >= 0 else None for c in values.cat.codes])
            else:
                nulls = values.isna().to_numpy() & (np.arange(len(values)) % 2 == 0)
                columns[name] = pa.array(values.to_numpy(), mask=nulls)
        return pa.table(columns)

    def renamed(self, names):
        """The case with other feature names."""
        booster = self.booster.copy()
        booster.feature_names = names
        return Case(booster, self.rows.set_axis(names, axis=1), self.options)

    def predict(self, margin=False, rounds=0):
        missing = self.options.get("missing", np.nan)
        if "gblinear" in self.booster.save_config():
            values = self.booster.predict(xgboost.DMatrix(self.rows), output_margin=margin)
        else:
            kind = "margin" if margin else "value"
            values = self.booster.inplace_predict(
                self.rows, iteration_range=(0, rounds), predict_type=kind, missing=missing
            )
        return values.reshape(len(self.rows), -1).astype(float)

    def expected(self, rounds=0):
        """Every output column with --margin, by name, in order."""
        objective = json.loads(self.booster.save_config())["learner"]["objective"]["name"]
        values, margins = self.predict(rounds=rounds), self.predict(True, rounds)
        if objective.startswith("multi:"):
            odds = np.exp(margins - margins.max(axis=1, keepdims=True))
            shares = (
                values if objective == "multi:softprob" else odds / odds.sum(axis=1, keepdims=True)
            )
            columns = named("probability", shares) | {"predicted_class": margins.argmax(axis=1)}
        elif objective == "binary:logistic":
            columns = named("probability", values) | named("predicted_class", values > 0.5)
        else:
            columns = named(
                "predicted_class" if objective == "binary:hinge" else "prediction", values
            )
        return columns | named("margin", margins)

    def sql(self, engine, **options):
        return xgb2sql.to_sql(self.booster, **self.settings(engine, **options))

    def settings(self, engine, **options):
        return {"dialect": engine.dialect, "keep": "id", "margin": True} | self.options | options

    def score(self, engine, **options):
        engine.load("features", self.table)
        return by_id(engine.run(self.sql(engine, **options)))


@cache
def case(kind):
    if FIRST_RELEASE.get(kind, RELEASE) > RELEASE:
        pytest.skip(f"this needs xgboost {FIRST_RELEASE[kind]}")
    rounds = 60 if kind == "stumps" else 40 if kind.startswith("long_") else 6
    kind = kind.removeprefix("long_")
    labels, params = KINDS[kind]
    data = frame(500, seed=0, categorical=kind == "categorical")
    target, options = LABELS[labels](signal(data)), {}
    if kind == "linear":
        data["stamp"] -= 20240115
    if kind == "categorical" and RELEASE < (3, 4):
        options["categories"] = {"city": CITIES, "store": STORES}
    if kind == "sentinel":
        options["missing"] = -999.9
        data.loc[::5, "price"] = -999.9
    matrix = xgboost.DMatrix(data, target, enable_categorical=True, missing=options.get("missing"))
    params = ({} if kind == "linear" else {"max_depth": 3}) | params | {"nthread": 1}
    booster = xgboost.train(params, matrix, rounds)
    return Case(
        booster, data[:80] if kind == "linear" else hard_rows(data, booster, options), options
    )


def hard_rows(data, booster, options):
    """Training rows, and copies with one number moved to where float32 rounding flips."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    tests = {
        (data.columns[feature], np.float32(threshold))
        for tree in model.get("gbtree", model)["model"]["trees"]
        for feature, threshold, left in zip(
            tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
        )
        if left != -1 and data.columns[feature] in ("price", "ratio") and np.isfinite(threshold)
    }
    changes = [
        (name, value) for name in ("price", "ratio") for value in [*EXTREMES, np.nan, np.nan]
    ]
    if "missing" in options:
        near = np.float32(options["missing"])
        tests |= {("price", near), ("price", np.nextafter(near, np.float32(np.inf)))}
    for name, threshold in sorted(tests)[:30]:
        middle = (float(threshold) + float(np.nextafter(threshold, np.float32(-np.inf)))) / 2
        changes += [
            (name, x) for x in (np.nextafter(middle, -np.inf), middle, np.nextafter(middle, np.inf))
        ]
    rows = data[: 80 + len(changes)].copy()
    for row, (name, value) in enumerate(changes, start=80):
        rows.loc[row, name] = value
    return rows


def named(stem, values):
    if values.shape[1] == 1:
        return {stem: values[:, 0]}
    return {f"{stem}_{i}": column for i, column in enumerate(values.T)}


def by_id(result):
    order = np.argsort(result["id"])
    assert [result["id"][i] for i in order] == list(range(len(order)))
    return {name: [values[i] for i in order] for name, values in result.items() if name != "id"}


def assert_close(actual, expected, tolerance=TOLERANCE):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        found, wanted = np.array(actual[name], float), np.array(values, float)
        assert found.shape == wanted.shape
        assert np.all(np.abs(found - wanted) <= tolerance * np.maximum(1, np.abs(wanted))), name


def edited(booster, edit):
    """The booster after `edit` has changed the "learner" of its JSON document."""
    document = json.loads(booster.save_raw("json"))
    edit(document["learner"])
    return xgboost.Booster(model_file=bytearray(json.dumps(document, ensure_ascii=False).encode()))


def trees_of(learner):
    return learner["gradient_booster"]["model"]["trees"]


@cache
def deep(levels=100):
    """One tree that is a chain, going on now to the left and now to the right."""
    rng, count = np.random.default_rng(0), 2 * levels + 1
    tree = {name: [-1] * count for name in ("left_children", "right_children")}
    tree |= {"split_conditions": rng.normal(size=count).tolist(), "parents": [2**31 - 1] * count}
    tree |= {name: [0] * count for name in ("split_indices", "split_type", "default_left")}
    tree |= {name: [1.0] * count for name in ("base_weights", "loss_changes", "sum_hessian")}
    node = 0
    for level in range(levels):
        left, goes_on_left = 2 * level + 1, level % 3 == 0
        tree["left_children"][node], tree["right_children"][node] = left, left + 1
        tree["parents"][left] = tree["parents"][left + 1] = node
        tree["split_conditions"][node] = float(levels - level) * (1 if goes_on_left else -1)
        tree["split_indices"][node] = level % 2
        # A missing price stays on the chain, and a missing ratio soon leaves it.
        tree["default_left"][node] = int(goes_on_left == (level % 2 == 0 or level < 20))
        node = left if goes_on_left else left + 1

    def replace_first_tree(learner):
        trees_of(learner)[0] |= tree
        trees_of(learner)[0]["tree_param"]["num_nodes"] = str(count)

    rows = frame(400, seed=1)
    rows["price"] = np.where(rng.random(400) < 0.2, np.nan, rng.normal(0, levels / 4, 400))
    rows["ratio"] *= levels / 10
    return Case(edited(case("regression").booster, replace_first_tree), rows)
