"""The stock steps that xgb2sql knows, in a module for each library."""

from xgb2sql.preparation.steps import category_encoders, feature_engine, sklearn
from xgb2sql.preparation.steps.step import NORMAL, NOT_FLOAT64, Share, Step, UnsupportedError

__all__ = ["NORMAL", "NOT_FLOAT64", "STEPS", "Share", "Step", "UnsupportedError"]

STEPS = {
    f"{library.__name__.rpartition('.')[2]}.{name}": declaration
    for library in (sklearn, category_encoders, feature_engine)
    for name, declaration in library.STEPS.items()
}
