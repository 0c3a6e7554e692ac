"""A credit model from training, through points, reasons and a report, to its retraining.

The applications are simulated. The files go to build/credit.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import xgb2sql

FOLDER = Path("build/credit")
DECLINE_ABOVE = 0.15
# What a declined applicant reads.
WORDS = {
    "burden": "The amount is high for the income",
    "years_in_job": "Time in the current job is short",
    "late_payments": "Recent late payments",
    "card_use": "Card balances are high for their limits",
    "home": "Housing situation",
    "inquiries": "Many recent requests for credit",
}


def simulate(count: int, seed: int, card_use: float = 2.0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": rng.lognormal(10.6, 0.5, count).round(-2),
            "amount": rng.lognormal(9.2, 0.6, count).round(-2),
            "years_in_job": np.where(rng.random(count) < 0.1, np.nan, rng.poisson(5, count)),
            "late_payments": rng.poisson(0.5, count),
            "card_use": rng.beta(card_use, 3, count).round(2),
            "home": rng.choice(["own", "rent", "other"], count),
            "inquiries": rng.poisson(1.2, count),
            "quarter": rng.choice(["Q1", "Q2"], count),
        }
    )
    risk = rows.eval("log(amount / income) + 0.7 * late_payments + 3 * card_use + inquiries / 2")
    risk -= rows.years_in_job.fillna(0) / 5 + (rows.home == "own")
    defaults = risk + rng.logistic(size=count) > 2.8
    return rows.assign(outcome=np.where(defaults, "defaults", "repays"))


def features(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "burden": rows["amount"] / rows["income"].clip(lower=1),
            "years_in_job": rows["years_in_job"].fillna(0),
            "late_payments": rows["late_payments"],
            "card_use": rows["card_use"],
            "home": rows["home"].map({"own": 0, "other": 1, "rent": 2}),
        }
    )


def more_features(rows: pd.DataFrame) -> pd.DataFrame:
    return features(rows).assign(inquiries=rows["inquiries"])


def train(prepare, rows: pd.DataFrame) -> xgb2sql.Predictor:
    """Fit a model, and compile it with the code in front of it and the policy behind it."""
    inputs = prepare(rows)
    model = xgboost.XGBClassifier(n_estimators=60, max_depth=3, learning_rate=0.15)
    return xgb2sql.compile(
        model.fit(inputs, rows.outcome == "defaults"),
        prepare=prepare,
        data=rows,
        class_labels=["repays", "defaults"],
        threshold=DECLINE_ABOVE,
        points=(600, 50, 20),  # 600 at odds of 50 to 1, and 20 more each time they double
        bands={"A": 600, "B": 570, "C": 540, "D": 510, "E": None},
        reasons=2,
        reason_labels={column: WORDS[column] for column in inputs},
        explain_where="predicted_class = 'defaults'",
    )


past, recent, test = simulate(20_000, 0), simulate(20_000, 1, 2.5), simulate(8_000, 2, 2.5)
FOLDER.mkdir(parents=True, exist_ok=True)

print("== The model, as SQL that is checked against Python")
champion = train(features, past)
print(champion.verify(test.head(1_000)))
target = {"dialect": "postgres", "statement": "table", "name": "scores", "refresh": True}
champion.write_sql(FOLDER / "scores.sql", table="applications", keep="id", **target)
champion.save(FOLDER / "champion.json")

print("\n== Points, bands and reasons")
scores = champion.predict(test.head(8)).drop(
    columns=["reason_1_contribution", "reason_2_contribution"]
)
print(scores.round(3).to_string(na_rep=""))

print("\n== Calibration, by quarter")
print(champion.calibrate(test, label="outcome", by="quarter", bins=4, min_auc=0.75))

print("\n== A page for the reviewer")
page = champion.report(FOLDER / "report.html", data=test, label="outcome", reference=past)
print(page.path)

print("\n== Retrained on recent loans, with one more input")
challenger = train(more_features, recent)
comparison = xgb2sql.compare(
    champion, challenger, data=test, label="outcome", bins=5, max_auc_drop=0.005
)
print(comparison)
if comparison.ok and comparison.auc_change.beyond_chance:
    challenger.save(FOLDER / "challenger.json")
    print(f"\nSaved {FOLDER / 'challenger.json'}. To roll back, deploy champion.json again.")
