"""One TOML file per SQL dialect. The settings are described in xgb2sql/sql/dialect.py."""
