"""Run the SQL and compare it with the model itself, never with our own reading of the model."""
