"""Count what verify makes of a bare model's rows: python -m benchmarks.preparation_signs [CSV...]

Each model is trained on half of a table, raw or prepared by hand, and the signs are read from raw
rows of the other half. A CSV file adds a table: its columns of numbers, with a made-up target.
"""

import sys
import warnings
from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd
import xgboost
from sklearn import datasets

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.text import table
from xgb2sql.frontends import read
from xgb2sql.options import ModelOptions
from xgb2sql.verification.signs import Signs

ROWS = 4000
MODELS = [("hist", 3, 20), ("hist", 6, 100), ("exact", 4, 40)]


def with_target(frame, random):
    ranks = frame.rank(pct=True).fillna(0.5).to_numpy() - 0.5
    signal = ranks @ random.normal(size=frame.shape[1])
    return frame, signal + random.normal(0, signal.std() / 2, len(frame)) > 0


def tables():
    random = np.random.default_rng(0)
    wealth, day = random.normal(size=ROWS), np.sort(random.integers(0, 1000, ROWS))

    def amount(level, spread):
        return np.exp(level + spread * (0.8 * wealth + 0.6 * random.normal(size=ROWS))).round(2)

    loans = {
        "age": random.integers(18, 80, ROWS),
        "income": amount(10.5, 0.6),
        "debt": amount(8, 1) * (random.random(ROWS) < 0.4),
        "term": random.choice([12, 24, 36, 48, 60], ROWS),
        "rate": random.uniform(0.02, 0.25, ROWS),
        "late": random.poisson(0.5, ROWS),
    }
    long_tails = {name: amount(5, 2) for name in ("spent", "balance", "limit", "refunds")}
    counts = {name: amount(0, 1.5).round() for name in ("calls", "orders", "clicks")}
    counts |= {name: amount(0, 1.5) for name in ("debt_ratio", "usage")}
    dated = {"id": np.arange(ROWS), "year": 2020 + day // 200, "time": 1.6e9 + day * 86400.0}
    dated |= {"visits": random.poisson(1 + day / 20), "price": amount(3, 0.5)}
    coded = {name: np.where(wealth < 0.5, -999, amount(0, 0.5)) for name in ("v1", "v2", "v3")}
    coded |= {name: random.beta(0.05, 1, ROWS) for name in ("topic1", "topic2")}
    for made in loans, long_tails, counts, dated, coded:
        yield with_target(pd.DataFrame(made, dtype=float), random)
    for load in datasets.load_breast_cancer, datasets.load_wine, datasets.load_digits:
        frame, target = load(return_X_y=True, as_frame=True)
        yield frame, (target > target.mean()).to_numpy()
    frame, target = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    yield frame, (target > target.median()).to_numpy()
    for path in sys.argv[1:]:
        yield with_target(pd.read_csv(path).select_dtypes("number").astype(float), random)


def scorer_of(frame, target, method, depth, rounds):
    params = {"objective": "binary:logistic", "tree_method": method, "max_depth": depth}
    booster = xgboost.train(
        params | {"nthread": 1}, xgboost.DMatrix(frame.to_numpy(), target), rounds
    )
    return Compiled(read(booster, ModelOptions()), ModelOptions()).scorer


def said(scorer, rows):
    """Whether the rows fail, and the notes."""
    signs = Signs(scorer)
    signs.add({index: rows.iloc[:, index].to_numpy() for index in scorer.used})
    return bool(signs.problem(())), list(signs.notes(()))


def preparations(frame, scorer):
    splits = {index: len(rules) for index, rules in scorer.model.rules.items()}
    main = frame.columns[max(splits, key=splits.get)]
    yield "All columns standardized", (frame - frame.mean()) / frame.std().replace(0, 1)
    yield "All columns scaled to 0..1", frame.sub(frame.min()) / np.ptp(frame, axis=0).replace(0, 1)
    yield "The most used column through log1p", frame.assign(**{main: np.log1p(frame[main].abs())})
    yield "The most used column times 100", frame.assign(**{main: frame[main] * 100})


def honest_rows(rows, random):
    yield "Honest: all rows", rows
    for size, _ in product((5, 30), range(10)):
        yield f"Honest: {size} rows at random", rows.sample(size, random_state=random)
    for name, share in product(rows.columns[:10], (0.1, 0.01)):
        size = max(5, int(share * len(rows)))
        for segment in rows.nlargest(size, name), rows.nsmallest(size, name):
            yield f"Honest: the top or bottom {share:.0%} by a column", segment


def main():
    warnings.simplefilter("ignore")
    random, scales, gaps = np.random.default_rng(1), defaultdict(list), defaultdict(list)

    def count(case, scorer, rows):
        fails, notes = said(scorer, rows)
        scales[case].append((fails, any("another scale" in note for note in notes)))

    for (frame, target), settings in product(tables(), MODELS):
        train, test, known = frame[::2], frame[1::2], target[::2]
        scorer = scorer_of(train, known, *settings)
        for case, prepared in preparations(train, scorer):
            model = scorer_of(prepared, known, *settings)
            count(case, model, test)
            count(f"{case}, 30 rows", model, test.sample(30, random_state=random))
        for case, rows in honest_rows(test, random):
            count(case, scorer, rows)
        if "time" in frame:
            earliest = scorer_of(frame[:400], target[:400], *settings)
            count("Honest: trained on the first tenth in time", earliest, frame[-400:])

        complete = train.dropna(axis=1)
        for share, telling in (0.01, 1), (0.1, 1), (0.1, 3):
            chance = share * np.where(known, telling, 1)[:, np.newaxis]
            holed = complete.mask(random.random(complete.shape) < chance)
            cases = {"Training filled them": holed.fillna(holed.median()), "Honest": holed}
            for case, rows in cases.items():
                model = scorer_of(rows, known, *settings)
                for index in list(model.used)[:10]:
                    one = complete[:20].copy()
                    one.iloc[0, index] = np.nan
                    named = any("NULLs" in note for note in said(model, one)[1])
                    gaps[f"{case}: {share:.0%} gaps"].append(named)

    lines = [(case, len(found), *np.sum(found, axis=0)) for case, found in scales.items()]
    print(*table([("Rows", "Cases", "Fail", "Note"), *lines], left=1), "", sep="\n")
    lines = [(case, len(found), sum(found)) for case, found in sorted(gaps.items())]
    print(*table([("NULLs", "Columns", "Named"), *lines], left=1), sep="\n")


if __name__ == "__main__":
    main()
