"""Every option, declared once, in the file of its topic. declaration.py says how to add one."""

from xgb2sql.options.model import Categories, ModelOptions
from xgb2sql.options.sql import Quote, SqlOptions, Statement
from xgb2sql.options.values import Data, FilePath, as_names, as_tuple, require_positive

__all__ = [
    "Categories",
    "Data",
    "FilePath",
    "ModelOptions",
    "Quote",
    "SqlOptions",
    "Statement",
    "as_names",
    "as_tuple",
    "require_positive",
]
