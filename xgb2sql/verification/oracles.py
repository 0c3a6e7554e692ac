"""Which oracle judges a scorer, and on which generated rows."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.frontends.source import Batch, Oracle, Recording
from xgb2sql.ir.model import Tree
from xgb2sql.options import Data
from xgb2sql.verification.choice import best_rows
from xgb2sql.verification.probes import Probes, make_probes

FEWEST_RECORDED, MOST_RECORDED = 1_000, 10_000  # between these, as many as reach new leaves

_STARTED: WeakKeyDictionary[Compiled, Oracle] = WeakKeyDictionary()  # starting one can be slow
_LATEST: WeakKeyDictionary[Compiled, tuple[object, Probes]] = WeakKeyDictionary()


def oracle_for(compiled: Compiled, own_rows: bool = False, data: Data = None) -> Oracle:
    origin = compiled.origin
    if own_rows and origin.recording:
        raise Xgb2SqlError(
            "A saved predictor holds the pipeline's answers for generated rows only. Add its "
            f"predictions to your rows and name them with {flag('expected')}, or verify the "
            "pipeline itself in Python."
        )
    if origin.oracle:
        return origin.oracle(compiled.scorer, data)
    if compiled not in _STARTED:
        _STARTED[compiled] = origin.trained.oracle(compiled.scorer)
    return _STARTED[compiled]


def probes_for(compiled: Compiled, trees: Sequence[Tree], merged: Sequence[Tree] = ()) -> Probes:
    """They are kept, since one command may need them for several checks and a parity test."""
    wanted = tuple(trees), tuple(merged)
    if compiled not in _LATEST or _LATEST[compiled][0] != wanted:
        _LATEST[compiled] = wanted, make_probes(compiled.scorer, *wanted)
    probes, recording = _LATEST[compiled][1], compiled.origin.recording
    if not recording or not recording.columns:
        return probes
    candidates = {index: list(values) for index, values in recording.columns.items()}
    rows = [dict.fromkeys(candidates, row) for row in range(len(recording.answers[0] or ()))]
    return replace(probes, candidates=candidates, accepted={i: [0] for i in candidates}, rows=rows)


def recording_of(compiled: Compiled) -> Recording | None:
    """Generated rows with a pipeline's answers, which stand in for it once it is saved."""
    origin, scorer = compiled.origin, compiled.scorer
    if origin.recording or not origin.oracle:
        return origin.recording
    trees = scorer.model.trees
    rows, reached = best_rows(scorer, trees, probes_for(compiled, trees), MOST_RECORDED)
    count = min(len(reached), max(FEWEST_RECORDED, reached.index(reached[-1]) + 1))
    columns = {index: values[:count] for index, values in rows.items()}
    answers = origin.oracle(replace(scorer, transform=None), None).predict(Batch(columns, count))
    return Recording(columns, [None if x is None else x.tolist() for x in answers])
