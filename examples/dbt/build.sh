#!/bin/sh
# Build the features, train on them, add the model to the project, and build and test it all.
set -eu
cd "$(dirname "$0")"
export DBT_PROFILES_DIR=.

dbt run --select customer_features
python train.py
xgb2sql dbt churn.json --name churn_scores --ref customer_features --keep id \
    --negative-fraction 0.1 --threshold 0.2
dbt build
dbt show --select churn_scores
