"""Run the SQL and compare it with xgboost itself, never with our own reading of the model."""
