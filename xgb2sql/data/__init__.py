"""The user's own rows, from files and data frames."""
