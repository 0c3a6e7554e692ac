"""scikit-learn's own trees, forests, boosters and linear models.

fitted.py copies an estimator's arrays into a JSON document, which a saved predictor holds in place
of a pickle. document.py makes a Model of that, and needs no scikit-learn.
"""

import json
from dataclasses import replace
from typing import Any

from xgb2sql.frontends.sklearn_models.document import MARK, Estimator, read
from xgb2sql.frontends.source import own_classes

__all__ = ["is_model", "read", "read_live"]


def is_model(content: bytes) -> bool:
    return content.startswith(f'{{"{MARK}":'.encode())


def read_live(fitted: Any) -> Estimator | None:
    """None if it is not one of the models that we know."""
    from xgb2sql.frontends.sklearn_models.fitted import document_of

    if (document := document_of(fitted)) is None:
        return None
    trained = read(json.dumps(document, separators=(",", ":")).encode())
    return replace(trained, live=fitted, classes=own_classes(getattr(fitted, "classes_", None)))
