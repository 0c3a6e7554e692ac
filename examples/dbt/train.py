"""Train on every customer who left, and on a tenth of those who stayed."""

import duckdb
import xgboost

with duckdb.connect("warehouse.duckdb", read_only=True) as warehouse:
    rows = warehouse.sql("FROM customer_features WHERE churned OR id % 10 = 0").df()

features = rows[["tenure_months", "monthly_fee", "plan"]].astype({"plan": "category"})
model = xgboost.XGBClassifier(n_estimators=20, max_depth=3, enable_categorical=True)
model.fit(features, rows.churned).save_model("churn.json")
