"""The four seeded workloads that the benchmark and the slow tests share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost

TRAINING_ROWS = 40_000


@dataclass(frozen=True)
class Workload:
    booster: xgboost.Booster
    rows: pd.DataFrame  # unseen in training


def mixed_features(count: int, seed: int) -> pd.DataFrame:
    """Ten normal columns, ten amounts and ten counts. Every third column is 10% missing."""
    rng = np.random.default_rng(seed)
    columns = {f"score_{i}": rng.normal(size=count) for i in range(10)}
    columns |= {f"amount_{i}": rng.lognormal(3, 1, count).round(2) for i in range(10)}
    columns |= {f"count_{i}": rng.poisson(2 + i, count).astype(float) for i in range(10)}
    for name in list(columns)[::3]:
        columns[name][rng.random(count) < 0.1] = np.nan
    return pd.DataFrame(columns)


def _noisy_scores(features: pd.DataFrame, outputs: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    x = ((features - features.mean()) / features.std()).fillna(0).to_numpy()
    signal = x @ rng.normal(0, 0.3, (30, outputs))
    signal += (x[:, :15] * x[:, 15:]) @ rng.normal(0, 0.2, (15, outputs))
    return signal + rng.logistic(size=signal.shape)


def _mixed(rounds: int, depth: int, classes: int = 2) -> Workload:
    features = mixed_features(TRAINING_ROWS, seed=0)
    params: dict[str, object] = {"max_depth": depth, "eta": 0.1}
    if classes == 2:
        params["objective"] = "binary:logistic"
        labels = _noisy_scores(features, 1)[:, 0] > 0
    else:
        params |= {"objective": "multi:softprob", "num_class": classes}
        labels = _noisy_scores(features, classes).argmax(axis=1)
    booster = xgboost.train(params, xgboost.DMatrix(features, labels), rounds)
    return Workload(booster, mixed_features(200_000, seed=2))


def medium() -> Workload:
    return _mixed(rounds=100, depth=6)


def large() -> Workload:
    return _mixed(rounds=500, depth=8)


def multiclass() -> Workload:
    return _mixed(rounds=40, depth=5, classes=5)


def downsampled() -> Workload:
    """1,000 trees on three features, trained at 50% positives where the true rate is 5.5%."""
    rng, count = np.random.default_rng(0), 1_000_000
    x1, x2, x3 = rng.random(count), rng.integers(0, 2, count), rng.poisson(5, count)
    log_odds = -1 + 0.3 * x1 + 0.1 * x2 - 0.5 * x3 + 0.05 * x1 * x2 - 0.03 * x2 * x3
    labels = rng.random(count) < 1 / (1 + np.exp(-log_odds))
    features = pd.DataFrame({"x1": x1, "x2": x2, "x3": x3})

    positives = np.flatnonzero(labels[:700_000])
    negatives = rng.choice(np.flatnonzero(~labels[:700_000]), len(positives), replace=False)
    sample = np.concatenate([positives, negatives])
    model = xgboost.XGBClassifier(n_estimators=1000).fit(features.iloc[sample], labels[sample])
    return Workload(model.get_booster(), features.iloc[700_000:].reset_index(drop=True))
