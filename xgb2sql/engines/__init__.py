"""The databases in which our own commands run SQL."""
