"""A module for each engine, whose class overrides what differs from sql/syntax/dialect.py.

An engine that makes its tables in its own way has a subclass of Publisher there too.
"""
