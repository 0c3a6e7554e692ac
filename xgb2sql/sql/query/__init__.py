"""The scoring query, from the input columns to the output columns."""
