"""Score a file once in DuckDB, and take every figure from that."""

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import listed
from xgb2sql.data.rows import load, name_of
from xgb2sql.engines import duck
from xgb2sql.engines.read_back import for_duckdb
from xgb2sql.ir.model import Label
from xgb2sql.options import Data
from xgb2sql.reports.calibration.query import (
    bins_query,
    class_position,
    label_text,
    labelled_scoring,
    outcomes_query,
)
from xgb2sql.reports.calibration.result import Bin, Calibration, Curve, Metrics, Top
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import part_of
from xgb2sql.sql.syntax.query import verbatim

SMALLEST_PROBABILITY = 1e-15  # keeps the log loss of a confident mistake finite


def measure(job: Job, data: Data, label: str, bins: int, top: int | None) -> Calibration:
    with duck.connect(name_of(data)) as connection:
        total = load(connection, data, job, labels=[label])
        job = for_duckdb(job)
        labelled = _count_labels(connection, job, label)
        scores = labelled_scoring(job, part_of(job, range(len(job.scorer.model.trees))))
        outcomes = outcomes_query(scores, duck.TABLE, label)
        connection.execute(f"CREATE TABLE outcomes AS {outcomes}")
        if not (scored := len(connection.table("outcomes")) // job.scorer.scores):
            raise Xgb2SqlError("No row with a label gets a score. Run verify on them to see why.")
        query = bins_query(job, verbatim("FROM outcomes"), bins)
        result = connection.execute(str(query))
        names = [name for name, *_ in result.description]
        by_class: dict[Label | None, list[Bin]] = {}
        for row in result.fetchall():
            cells = dict(zip(names, row, strict=True))
            by_class.setdefault(cells.pop("class", None), []).append(Bin(**cells))

        several, curves = job.scorer.scores > 1, []
        for position in range(job.scorer.scores) if several else [1]:
            name = (job.scorer.classes or (0, 1))[position]
            own = tuple(by_class[name if several else None])
            rows = f"(FROM outcomes WHERE class_position = {position})"
            before = _metrics(connection, rows, own, adjusted=False) if job.scorer.shifts else None
            after = _metrics(connection, rows, own, adjusted=True)
            best = (
                _top(connection, rows, min(top, scored), bool(job.scorer.shifts)) if top else None
            )
            curves.append(Curve(name, own, after, before, best))
    return Calibration(scored, total - labelled, tuple(curves), labelled - scored)


def _count_labels(connection: duck.Connection, job: Job, label: str) -> int:
    dialect = job.dialect
    position = class_position(job, label, "-1", dialect)
    found = f"SELECT {label_text(label, dialect)} AS text, {position} AS class FROM {duck.TABLE}"
    query = f"SELECT DISTINCT text FROM ({found}) WHERE class = -1 ORDER BY text LIMIT 6"
    if unknown := [text for (text,) in connection.execute(query).fetchall()]:
        raise Xgb2SqlError(
            f"{flag('label')} {label} holds "
            f"{listed(unknown[:5])}{' and more' if unknown[5:] else ''}, and the model's classes "
            f"are {listed(job.scorer.classes or (0, 1))}. Give {flag('class_labels')} in the order "
            "of training, the positive class last, and leave unknown labels empty."
        )
    [(count,)] = connection.execute(f"SELECT COUNT(class) FROM ({found})").fetchall()
    if not count:
        raise Xgb2SqlError(
            f"{flag('label')} {label} is empty in every row. Name the column of outcomes."
        )
    return int(count)


def _metrics(
    connection: duck.Connection, rows: str, bins: tuple[Bin, ...], adjusted: bool
) -> Metrics:
    p = "predicted" if adjusted else "unadjusted"
    [(mean, rate, brier, log_loss)] = connection.execute(
        f"""
        SELECT FAVG({p}), AVG(happened), FAVG(({p} - happened) ** 2),
            -FAVG(LN(GREATEST(IF(happened = 1, {p}, 1 - {p}), {SMALLEST_PROBABILITY})))
        FROM {rows}
        """
    ).fetchall()
    gaps = (
        b.count * abs((b.predicted if adjusted else b.predicted_unadjusted or 0) - b.actual)
        for b in bins
    )
    error = sum(gaps) / sum(b.count for b in bins)
    ranking = _ranking(connection, rows, p) if 0 < rate < 1 else ()
    return Metrics(mean, rate, error, brier, log_loss, *ranking)


def _ranking(connection: duck.Connection, rows: str, p: str) -> tuple[float, float, float]:
    """AUC, Gini and KS. A positive and a negative of equal score count as half a correct pair."""
    [(auc, ks)] = connection.execute(
        f"""
        WITH by_score AS (
            SELECT {p} AS score, SUM(happened) AS yes, SUM(1 - happened) AS no
            FROM {rows} GROUP BY 1
        ), so_far AS (
            SELECT yes, no, SUM(yes) OVER w AS yeses, SUM(no) OVER w AS noes,
                SUM(yes) OVER () AS all_yes, SUM(no) OVER () AS all_no
            FROM by_score WINDOW w AS (ORDER BY score ROWS UNBOUNDED PRECEDING)
        )
        SELECT SUM(yes * (2 * noes - no)) / MAX(2 * all_yes * all_no),
            MAX(ABS(noes / all_no - yeses / all_yes))
        FROM so_far
        """
    ).fetchall()
    return auc, 2 * auc - 1, ks


def _top(connection: duck.Connection, rows: str, count: int, rebalanced: bool) -> Top:
    """Rows that tie at the cut count in proportion, so that their order does not matter."""
    [(expected, actual, unadjusted)] = connection.execute(
        f"""
        WITH by_score AS (
            SELECT predicted, AVG(happened) AS rate, FAVG(unadjusted) AS unadjusted, COUNT(*) AS n,
                SUM(COUNT(*)) OVER (ORDER BY predicted DESC) - COUNT(*) AS above
            FROM {rows} GROUP BY predicted
        ), taken AS (
            SELECT *, LEAST(n, {count} - above) AS share FROM by_score WHERE above < {count}
        )
        SELECT FSUM(share * predicted), FSUM(share * rate), FSUM(share * unadjusted) FROM taken
        """
    ).fetchall()
    return Top(count, expected, actual, unadjusted if rebalanced else None)
