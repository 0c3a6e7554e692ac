"""What rebalancing mends after downsampling, and what it does not. See docs/rebalancing.md."""

from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from matplotlib.figure import Figure

import xgb2sql

FEATURES = ["x1", "x2", "x3"]


def simulate() -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """700,000 training rows with 5.4% positives, a 50/50 sample of them, and 300,000 test rows."""
    rng, count = np.random.default_rng(0), 1_000_000
    x1, x2, x3 = rng.random(count), rng.integers(0, 2, count), rng.poisson(5, count)
    log_odds = -1 + 0.3 * x1 + 0.1 * x2 - 0.5 * x3 + 0.05 * x1 * x2 - 0.03 * x2 * x3
    y = rng.random(count) < 1 / (1 + np.exp(-log_odds))
    rows = pd.DataFrame({"x1": x1, "x2": x2, "x3": x3, "y": y})

    train, test = rows[:700_000], rows[700_000:].reset_index(drop=True)
    positives = np.flatnonzero(train.y)
    negatives = rng.choice(np.flatnonzero(~train.y), len(positives), replace=False)
    return train, train.iloc[np.concatenate([positives, negatives])], test


def fit(rows: pd.DataFrame) -> xgboost.XGBClassifier:
    return xgboost.XGBClassifier(n_estimators=1000).fit(rows[FEATURES], rows.y)


def draw(sampled: pd.DataFrame, full: pd.DataFrame, path: Path) -> None:
    curves = [
        ("trained at 50/50, unadjusted", sampled.predicted_unadjusted, sampled.actual, "#d55e00"),
        ("trained at 50/50, rebalanced", sampled.predicted, sampled.actual, "#0072b2"),
        ("trained on everything", full.predicted, full.actual, "#009e73"),
    ]
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color="#999999", linestyle="--", label="perfect calibration")
    for name, predicted, actual, colour in curves:
        axes.plot(predicted, actual, "o-", color=colour, markersize=3, linewidth=1, label=name)
    axes.set(xlabel="Predicted probability", ylabel="Actual rate", xlim=(0, 1), ylim=(0, 0.32))
    axes.set_title(f"{full['count'].sum():,} test rows scored in SQL, in 60 bins", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#ececec")
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.68, 1.02))
    figure.savefig(path, dpi=130)


def main() -> None:
    folder = Path("build/downsampling")
    folder.mkdir(parents=True, exist_ok=True)
    train, sample, test = simulate()
    test.to_csv(folder / "test.csv", index=False)

    tables = []
    rates = {"train_rate": 0.5, "true_rate": train.y.mean()}
    for title, rows, options in ("the 50/50 sample", sample, rates), ("everything", train, {}):
        result = xgb2sql.calibrate(
            fit(rows), data=folder / "test.csv", label="y", bins=60, merge_trees=True, **options
        )
        print(f"Trained on {title}\n\n{result}\n")
        tables.append(pd.DataFrame(result.curves[0].bins))
    draw(*tables, folder / "downsampling.png")
    print(f"The figure is in {folder}/downsampling.png.")


if __name__ == "__main__":
    main()
