"""Put a few rows through a live pipeline, and through our reading of it, whenever it is compiled.

That needs no engine, and catches a release of scikit-learn that computes otherwise than we know.
"""

from dataclasses import replace

import numpy as np

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends.source import Batch
from xgb2sql.verification.answers import finished
from xgb2sql.verification.oracles import oracle_for
from xgb2sql.verification.probes import MIN_ROWS, make_probes
from xgb2sql.verification.replay import replay


def spot_check(compiled: Compiled) -> None:
    scorer, oracle = compiled.scorer, oracle_for(compiled)
    probes = make_probes(scorer, ())
    [(rows, positions)] = replace(probes, rows=[{}] * MIN_ROWS).positions(MIN_ROWS)
    values = probes.values(positions)
    theirs, ours = oracle.predict(Batch(values, rows)), replay(scorer, values, rows)
    assert theirs.margins is not None
    agrees = (np.abs(theirs.margins - ours.margins) <= ours.tolerance).all(axis=1)
    if scorer.finish:
        link = scorer.model.objective.link
        with np.errstate(all="ignore"):
            scores, tolerance = finished(scorer.finish, link, ours.margins, ours.tolerance)
            agrees &= (np.abs(theirs.values - scores) <= tolerance).all(axis=1)
    if agrees.mean() < 0.5:  # single rows are a matter for verify
        raise Xgb2SqlError(
            f"On {np.sum(~agrees)} of {rows} generated rows, {oracle.name} gives other scores than "
            "its steps should. Its libraries may be newer than xgb2sql knows: upgrade xgb2sql."
        )
