# How each model is generated. After an edit or a retraining, run: xgb2sql dbt
# A model may also have description, column_descriptions, owner, schema, tags, config.
version: 1
models:
  scores:
    model: model.json
    source: raw.scores_rows
    parity_test: false
    dialect: duckdb
