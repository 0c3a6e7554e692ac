"""Train a small model, write its Postgres SQL, score a table in DuckDB, and verify the SQL."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import xgboost

import xgb2sql

rng, count = np.random.default_rng(0), 5_000
features = pd.DataFrame(
    {
        "tenure_months": rng.integers(1, 72, count),
        "monthly_fee": rng.uniform(10, 90, count).round(2),
        "support_calls": np.where(rng.random(count) < 0.2, np.nan, rng.poisson(2, count)),
        "plan": pd.Categorical(rng.choice(["basic", "family", "pro"], count)),
    }
)
risk = features.eval("monthly_fee / 40 - tenure_months / 20 + (plan == 'basic') - 2")
churned = risk + features.support_calls.fillna(0) / 3 + rng.logistic(size=count) > 0
model = xgboost.XGBClassifier(n_estimators=20, max_depth=3, enable_categorical=True)
model.fit(features, churned)

folder = Path("build/demo")
target = {"dialect": "postgres", "statement": "table", "name": "churn_scores"}
xgb2sql.write_sql(model, folder / "churn.sql", table="customers", keep="id", **target)
model.save_model(folder / "model.json")
print(f"The model is in {folder}/model.json, and its Postgres SQL in {folder}/churn.sql.\n")

print("The first customers, scored in DuckDB:")
duckdb.register("customers", features.reset_index(names="id"))
scores = duckdb.sql(xgb2sql.to_sql(model, table="customers", keep="*")).df()
print(scores.head().to_string(index=False), end="\n\n")

report = xgb2sql.verify(model)
print(report)
raise SystemExit(0 if report.ok else 1)
