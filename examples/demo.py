"""From a raw table and a pandas function to Postgres SQL, scores in DuckDB, and a check."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import xgb2sql

rng, count = np.random.default_rng(0), 5_000
customers = pd.DataFrame(
    {
        "joined": pd.Timestamp("2025-01-01") - pd.to_timedelta(rng.integers(0, 2_000, count), "D"),
        "monthly_fee": rng.uniform(10, 90, count).round(2),
        "support_calls": np.where(rng.random(count) < 0.2, np.nan, rng.poisson(2, count)),
        "plan": rng.choice(["basic", "family", "pro"], count),
    }
)


def features(df):
    df = df.assign(months=(pd.Timestamp("2025-01-01") - df.joined).dt.days // 30)
    df["calls_per_month"] = df.support_calls.fillna(0) / df.months.clip(lower=1)
    return pd.get_dummies(df.drop(columns=["joined", "support_calls"]))


X = features(customers)
risk = X.monthly_fee / 40 - X.months / 20 + X.plan_basic + X.calls_per_month.clip(upper=1) - 2
model = XGBClassifier(n_estimators=20, max_depth=3).fit(X, risk + rng.logistic(size=count) > 0)

predictor, folder = xgb2sql.compile(model, prepare=features, data=customers), Path("build/demo")
target = {"dialect": "postgres", "statement": "table", "name": "churn_scores"}
predictor.write_sql(folder / "churn.sql", table="customers", keep="id", **target)
predictor.save(folder / "churn.json")
print(f"The predictor is in {folder}/churn.json, and its Postgres SQL in {folder}/churn.sql.\n")

print("The first customers, scored in DuckDB:")
duckdb.from_df(customers.astype({"plan": object}).reset_index(names="id")).create("customers")
scores = duckdb.sql(predictor.sql(table="customers", keep="*")).df()
print(scores.head().to_string(index=False), end="\n\n")

report = predictor.verify(data=customers)
print(report)
raise SystemExit(0 if report.ok else 1)
