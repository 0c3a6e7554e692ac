"""Literals, names and SELECTs, and the base class of the dialects."""
