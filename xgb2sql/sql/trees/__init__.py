"""The ways to write trees in SQL."""
