"""Take every figure of a comparison from the stored pairs of scores. DuckDB does the sums."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.engines.duck import KEY
from xgb2sql.engines.engine import Engine
from xgb2sql.engines.read_back import for_duckdb
from xgb2sql.ir.outputs import Role, named
from xgb2sql.options.reports import CompareOptions
from xgb2sql.reports.calibration import require_bins, require_share
from xgb2sql.reports.calibration.measure import rows_in
from xgb2sql.reports.calibration.query import SMALLEST_PROBABILITY, TRUTH, by_class
from xgb2sql.reports.calibration.result import Curve, mean_of
from xgb2sql.reports.comparison.pairs import PAIRS, SIDES, require_comparable, store_pairs
from xgb2sql.reports.comparison.result import AucChange, Comparison, Movement, Transition
from xgb2sql.reports.scores import errors, is_regression, stored_curves, truth_of
from xgb2sql.reports.tables import SourceTable, loaded
from xgb2sql.sql.job import Job
from xgb2sql.sql.publish.summaries import scores_only
from xgb2sql.sql.syntax.query import select

MEASURES = "auc", "gini", "ks", "log_loss", "brier_score", "calibration_error"


def compare(old: Job, new: Job, options: CompareOptions) -> Comparison:
    _check_usage(old, options)
    require_comparable(old, new)
    old, new = scores_only(old), scores_only(new)
    with loaded(old, options.data, options.label, others=[new]) as table:
        engine, pairs = table.engine, store_pairs(table, for_duckdb(new), truth_of(table))
        scores = [_movement(engine, name, i, pairs.rows) for i, name in enumerate(pairs.numbers)]
        choices = {name: _transitions(table, name, new) for name in pairs.choices}
        [(labelled,)] = engine.rows(f"SELECT COUNT({TRUTH}) FROM {PAIRS}")
        if table.label is not None and not labelled:
            raise Xgb2SqlError("No row with a label gets a score from both models. Give others.")
        ranks = labelled and not is_regression(old.scorer)
        curves = {side: _curves(table, side, options.bins) if ranks else () for side in SIDES}
        before, after = (_measures(table, x, curves[x]) if labelled else {} for x in SIDES)
        change = _auc_change(engine, curves["old"], curves["new"])
    _check_aucs(before.get("auc"), after.get("auc"), is_gate=options.max_auc_drop is not None)
    was, now = _inputs(old), _inputs(new)
    return Comparison(
        old=old.fingerprint,
        new=new.fingerprint,
        rows=pairs.rows,
        rows_with_label=labelled,
        rows_scored_by_old_only=pairs.only_old,
        rows_scored_by_new_only=pairs.only_new,
        rows_without_score=pairs.neither,
        inputs_added=tuple(name for name in now if name not in was),
        inputs_dropped=tuple(name for name in was if name not in now),
        scores=tuple(scores),
        classes=choices.get("class", ()),
        bands=choices.get("band", ()),
        measures_old=before,
        measures_new=after,
        auc_change=change,
        max_auc_drop=options.max_auc_drop,
        _descriptions=(old.scorer.description, new.scorer.description),
        _curves=(curves["old"], curves["new"]),
    )


def _check_usage(old: Job, options: CompareOptions) -> None:
    require_bins(options.bins)
    require_share(max_auc_drop=options.max_auc_drop)
    if options.max_auc_drop is not None and options.label is None:
        raise Xgb2SqlError(
            f"{flag('max_auc_drop')} needs the outcomes. Name their column with {flag('label')}."
        )
    if options.max_auc_drop is not None and is_regression(old.scorer):
        raise Xgb2SqlError(
            f"{old.scorer.model.objective.name} gives no probability, and so has no AUC. Leave out "
            f"{flag('max_auc_drop')}."
        )


def _check_aucs(old: float | None, new: float | None, is_gate: bool) -> None:
    if old is None or new is None:
        if is_gate:
            raise Xgb2SqlError(
                f"{flag('max_auc_drop')} needs an AUC, and all rows have the same outcome. Give "
                "rows of each class."
            )
    elif max(old, new) < 0.5:  # with the outcomes reversed, the worse model has the higher AUC
        message = (
            f"Both models rank worse than chance, with AUCs of {old:.4f} and {new:.4f}. Check that "
            f"{flag('label')} is in the order of the rows, and does not have its classes reversed."
        )
        if is_gate:
            raise Xgb2SqlError(message)
        note(message)


def _inputs(job: Job) -> list[str]:
    return [column.name for i, column in job.scorer.used.items() if i != job.scorer.offset]


def _rank(score: str, *partition: str) -> str:
    """SQL for a row's rank, from 1. Rows that tie share the mean of their ranks."""
    window = f"{'PARTITION BY ' * bool(partition)}{', '.join(partition)} ORDER BY {score}"
    return f"(RANK() OVER ({window}) + COUNT(*) OVER ({window})) / 2"


def _movement(engine: Engine, name: str, position: int, rows: int) -> Movement:
    """The quantiles come from a sort, since DuckDB's own would hold all rows in memory."""
    old, new = f"old_{position}", f"new_{position}"
    [(mean_old, mean_new, mean_size, correlation)] = engine.rows(
        f"""
        SELECT AVG({old}), AVG({new}), AVG(ABS({new} - {old})), NULLIF(CORR(a, b), 'NaN')
        FROM (SELECT {old}, {new}, {_rank(old)} AS a, {_rank(new)} AS b FROM {PAIRS})
        """
    )
    places = (max(1, math.ceil(rows * percent / 100)) for percent in (0, 5, 50, 95, 100))
    [quantiles] = engine.rows(
        f"""
        SELECT {", ".join(f"MIN(change) FILTER (place = {place})" for place in places)}
        FROM (SELECT {new} - {old} AS change, ROW_NUMBER() OVER (ORDER BY change) AS place
            FROM {PAIRS})
        """
    )
    return Movement(name, mean_old, mean_new, mean_size, correlation, *quantiles)


def _transitions(table: SourceTable, name: str, new: Job) -> tuple[Transition, ...]:
    scorer, actual = table.job.scorer, TRUTH
    if scorer.multiclass:
        labels = [table.job.dialect.label(label) for label in scorer.classes]
        actual = f"CAST({by_class(labels, TRUTH)} = new_class AS INTEGER)"
    found = table.engine.rows(
        f"SELECT old_{name}, new_{name}, COUNT(*), AVG({actual}) FROM {PAIRS} "
        "GROUP BY ALL ORDER BY 1, 2"
    )
    known = scorer.classes if name == "class" else [x.name for x in scorer.bands + new.scorer.bands]
    order = {value: place for place, value in enumerate(dict.fromkeys(known))}
    found.sort(key=lambda row: [order.get(value, len(order)) for value in row[:2]])
    return tuple(Transition(*row) for row in found)


def _curves(table: SourceTable, side: str, bins: int) -> Sequence[Curve]:
    names = map(table.job.dialect.identifier, named(table.job.outputs, Role.SCORE))
    scores = (f"{side}_{position} AS {name}" for position, name in enumerate(names))
    return stored_curves(table, select([TRUTH, *scores], PAIRS), bins)


def _measures(table: SourceTable, side: str, curves: Sequence[Curve]) -> dict[str, float | None]:
    if not curves:
        return errors(table, f"{side}_0", PAIRS)
    measures = {name: mean_of(curves, name) for name in MEASURES}
    if len(curves) > 1:  # a mean over the classes would not be the log loss that people know
        given = by_class([f"{side}_{position}" for position in range(len(curves))], TRUTH)
        [(measures["log_loss"],)] = table.engine.rows(
            f"SELECT -AVG(LN(GREATEST({given}, {SMALLEST_PROBABILITY}))) FROM {PAIRS} "
            f"WHERE {TRUTH} IS NOT NULL"
        )
    return measures


def _auc_change(engine: Engine, old: Sequence[Curve], new: Sequence[Curve]) -> AucChange | None:
    before, after = mean_of(old, "auc"), mean_of(new, "auc")
    if before is None or after is None:
        return None
    change, error = after - before, _standard_error(engine, old)
    if error is None:
        return AucChange(change, None, None, None, None)
    margin = NormalDist().inv_cdf(0.975) * error
    p_value = math.erfc(abs(change) / error / math.sqrt(2)) if error else float(not change)
    return AucChange(change, error, change - margin, change + margin, p_value)


def _standard_error(engine: Engine, curves: Sequence[Curve]) -> float | None:
    """DeLong's, of the change in AUC. It is None unless two classes have two rows each.

    AUC is the share of all pairs of a positive and a negative row that are in the right order. A
    row's rank among all, less its rank among those with its own outcome, is the number of rows with
    the other outcome that lie below it. The change in that number is the row's `share` of the
    change in AUC, and the variance follows from how those shares vary within each class.
    """
    ranked, count = [], rows_in(curves)
    for position, curve in enumerate(curves):
        positives = round(curve.metrics.actual_rate * count)
        if pairs := positives * (count - positives):
            outcome = f"{TRUTH} = {position if curves[1:] else 1}"
            old, new = (
                f"({_rank(score)} - {_rank(score, outcome)})"
                for score in (f"old_{position}", f"new_{position}")
            )
            ranked.append(
                f"SELECT {KEY}, {TRUTH}, IF({outcome}, 1, -1) * ({new} - {old}) / {pairs} AS share "
                f"FROM {PAIRS} WHERE {TRUTH} IS NOT NULL"
            )
    shares = " UNION ALL ".join(ranked)
    if ranked[1:]:
        shares = f"SELECT {TRUTH}, AVG(share) AS share FROM ({shares}) GROUP BY {KEY}, {TRUTH}"
    by_outcome = engine.rows(
        f"SELECT COUNT(*) * VAR_SAMP(share) FROM ({shares}) GROUP BY {TRUTH} HAVING COUNT(*) > 1"
    )
    return math.sqrt(math.fsum(x for (x,) in by_outcome)) if by_outcome[1:] else None
