"""Literals, names and SELECTs. Nothing here knows about models."""
