"""Count the warnings about sparse training: python -m benchmarks.sparse_warning FOLDER

sparse_models.py fills the folder.
"""

import sys
from pathlib import Path

import numpy as np

from xgb2sql.common.text import table
from xgb2sql.frontends import read
from xgb2sql.options import ModelOptions
from xgb2sql.passes.sparse import Span, sparse_features


def spans(rows: np.ndarray) -> dict[int, Span]:
    telling = ((i, x) for i, x in enumerate(rows.T) if 0 in x and np.isfinite(x).all())
    return {index: Span(x.min(), x.max(), len(x)) for index, x in telling}


lines = [("Trained on", "Table", "Models", "Warned", "With 1,000 rows", "With 30 rows")]
for place in sorted(Path(sys.argv[1]).glob("*/*")):
    rows = np.load(place / "rows.npy")
    models = [read(path, ModelOptions()).trained.model for path in place.glob("*.model")]
    samples = None, spans(rows[:1000]), spans(rows[:30])
    warned = (sum(bool(sparse_features(model, sample)) for model in models) for sample in samples)
    lines.append((place.parent.name, place.name, len(models), *warned))
print(*table(lines, left=2), sep="\n")
