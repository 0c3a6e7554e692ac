"""Put some rows through a live object, and through our reading of it, whenever it is compiled.

That needs no engine. It catches types that are not those of training, code that the trace could
not see all of, and a release of a library that computes otherwise than we know.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.frontends.source import Batch, Predictions
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import prepared
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data
from xgb2sql.verification.answers import finished
from xgb2sql.verification.oracles import oracle_for
from xgb2sql.verification.probes import MIN_ROWS, make_probes
from xgb2sql.verification.replay import replay

SAMPLE_ROWS = 1_000
ROWS_PER_NULL = 4


def spot_check(compiled: Compiled, data: Data) -> None:
    scorer, is_pipeline = compiled.provisional_scorer, compiled.origin.pipeline is not None
    if is_pipeline:
        _on_generated_rows(compiled)
    asked = _of_a_pipeline(compiled, data) if is_pipeline else _of_a_model(compiled, data)
    for batch, theirs in asked:
        if (wrong := np.flatnonzero(~_agreeing(scorer, batch, theirs))).size:
            raise Xgb2SqlError(
                f"On {len(wrong):,} of {batch.rows:,} rows of {flag('data')}, from row "
                f"{batch.start + wrong[0] + 1:,} on, your Python gives other scores than the SQL "
                "would. Give the rows with the types, categories and missing values of training, "
                "and see that your code treats each row by itself."
            )


def _of_a_pipeline(compiled: Compiled, data: Data) -> Iterator[tuple[Batch, Predictions]]:
    if (
        scorer := compiled.provisional_scorer
    ).expressions:  # only an engine can work out the user's SQL
        return
    for batch in compiled.origin.sample():
        try:
            oracle = oracle_for(compiled, data=data)
        except Xgb2SqlError:  # the installed library cannot load this file
            return
        batch = batch._replace(columns={index: batch.columns[index] for index in scorer.used})
        yield batch, oracle.predict(batch)


def _of_a_model(compiled: Compiled, data: Data) -> Iterator[tuple[Batch, Predictions]]:
    """If the rows are a frame of pandas or polars that the library takes as its features."""
    scorer, options = compiled.provisional_scorer, compiled.effective_options
    names = [feature.name for feature in scorer.model.features]
    is_plain = not (
        scorer.preparation or scorer.expressions or scorer.model.unlabelled or options.categories
    )
    if (
        not is_plain
        or not hasattr(data, "dtypes")
        or not set(names) <= set(getattr(data, "columns", ()))
    ):
        return
    rows = data[names].head(SAMPLE_ROWS)
    with suppress(Xgb2SqlError, ValueError, TypeError):  # it takes no text, for one
        theirs = compiled.origin.trained.oracle(scorer).predict_features(rows)
        columns = {
            i: [x if (x == x) is True else None for x in rows[names[i]].to_list()]
            for i in scorer.used
        }
        yield Batch(columns, len(rows)), theirs


def _on_generated_rows(compiled: Compiled) -> None:
    """Traced code also gets each column at NULL, since a test of a type can hide from the trace."""
    scorer, probes = compiled.scorer, make_probes(compiled.scorer, ())
    is_traced = scorer.preparation and scorer.preparation.traced
    nullable = [i for i, values in probes.candidates.items() if is_traced and None in values]
    chosen = [{i: probes.candidates[i].index(None)} for i in nullable for _ in range(ROWS_PER_NULL)]
    chosen += [{}] * MIN_ROWS
    [(rows, positions)] = replace(probes, rows=chosen).positions(len(chosen))
    batch = Batch(probes.values(positions), rows)
    try:
        oracle = oracle_for(compiled)
    except Xgb2SqlError:
        return
    differs = ~_agreeing(scorer, batch, oracle.predict(batch))
    if differs.mean() <= (0 if is_traced else 0.5):  # a stock step's single rows are for verify
        return
    cause = "Its libraries may be newer than xgb2sql knows: upgrade xgb2sql."
    if is_traced:
        nulls = {i: np.array([x is None for x in batch.columns[i]]) for i in nullable}
        shares = {i: differs[own].mean() for i, own in nulls.items() if differs[~own].mean() < 0.3}
        cause = (
            "The code may look at its batch, the index or the clock. docs/own-code.md says more."
        )
        if shares and shares[worst := max(shares, key=shares.__getitem__)] > 2 * differs.mean():
            cause = (
                f"That is mostly where {scorer.columns[worst].name!r} is NULL. If the code tests "
                f"types, give {flag('data')} with a NULL there, and so floats for integers."
            )
    raise Xgb2SqlError(
        f"On {differs.sum()} of {rows} generated rows, {oracle.name} gives other scores than its "
        f"steps should. {cause}"
    )


def _agreeing(scorer: Scorer, batch: Batch, theirs: Predictions) -> Array:
    ours = replay(scorer, batch.columns, batch.rows)
    assert theirs.margins is not None
    agrees = (np.abs(theirs.margins - ours.margins) <= ours.tolerance).all(axis=1)
    if scorer.postprocessing and scorer.preparation:
        with np.errstate(all="ignore"):
            scores, tolerance = finished(
                scorer.postprocessing, scorer.model, ours.margins, ours.tolerance
            )
            agrees &= (np.abs(theirs.values - scores) <= tolerance).all(axis=1)
    rejected = prepared(scorer, batch.columns, batch.rows).rejected
    return np.where(rejected, np.isnan(theirs.margins).all(axis=1), agrees)
