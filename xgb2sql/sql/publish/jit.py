"""Whether Postgres compiles the trees to machine code, which pays only over enough rows.

Postgres decides by a plan's cost, and so would compile a model for a few thousand rows. Our
statements weigh the rows against the model when they run. Left to choose, they only ever take away
from what the server's settings allow. docs/benchmarks.md has the measurements behind the numbers.
"""

import re
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.model import Node, Split
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part

# Compiling takes time for each operation in the query, and saves some for each comparison that a
# row meets. One operation is paid for, with room to spare, by so many comparisons:
PAYS_UNOPTIMIZED, PAYS_OPTIMIZED = 75_000, 250_000
OPERATION = re.compile(r"WHEN | [-+*/] |,\n")  # a test, arithmetic, or a column
STARTUP = 50  # loading LLVM takes as long as so many operations
MAX_OPERATIONS = 10_000  # for these, LLVM takes about 0.6 GB in each process
MIN_COMPARISONS = 50  # in a row; with fewer, counting the rows would eat into the gain

ALWAYS = {"jit": "on", **{f"jit{step}_above_cost": "0" for step in ("", "_inline", "_optimize")}}

# A view could be costly to count, or bring a large query of its own to compile. The count is there
# because an estimate from missing or stale statistics can be far too high.
CHOOSING = """\
-- Each process compiles the trees for itself, so JIT pays only if each gets enough rows.
DECLARE
  source REGCLASS := TO_REGCLASS({source});
  width INT := (SELECT relnatts FROM pg_class WHERE oid = source AND relkind IN ('r', 'm', 'p'));
  processes INT := 1 + LEAST(
    CURRENT_SETTING('max_parallel_workers_per_gather')::INT,
    CURRENT_SETTING('max_parallel_workers')::INT
  );
  plan JSONB;
  operations BIGINT;
  to_compile BIGINT;
  to_optimize BIGINT;
  counted BIGINT := 0;
BEGIN
  IF width IS NOT NULL AND CURRENT_SETTING('jit')::BOOLEAN THEN -- a table, and JIT is allowed
    EXECUTE 'EXPLAIN (FORMAT JSON) SELECT FROM ' || source INTO plan;
    operations := {operations} + (width + {inputs}) -- for each partition
      * JSONB_ARRAY_LENGTH(JSONB_PATH_QUERY_ARRAY(plan, 'strict $.**."Relation Name"'));
    to_compile := processes * operations * {to_compile};
    to_optimize := processes * operations * {to_optimize};
    IF operations <= {most} AND (plan -> 0 -> 'Plan' ->> 'Plan Rows')::FLOAT8 >= to_compile THEN
      EXECUTE 'SELECT COUNT(*) FROM (SELECT FROM ' || source || ' LIMIT $1) AS enough'
        INTO counted USING to_optimize; -- the estimate may be stale
    END IF;
  END IF;
  IF counted = 0 OR counted < to_compile THEN
    SET LOCAL jit = off;
  ELSIF counted < to_optimize THEN
    SET LOCAL jit_optimize_above_cost = -1;
  END IF;
END"""


class Choice(NamedTuple):
    code: str  # PL/pgSQL, whose effect lasts until the transaction ends
    settings: tuple[str, ...]  # those that it may change


OFF = Choice("SET LOCAL jit = off", ("jit",))


def choice(job: Job, part: Part, query: str, source: str) -> Choice:
    """For the query that scores this part. `source` is SQL for the name of the table it reads."""
    if job.options.jit == "always":
        code = ";\n".join(f"SET LOCAL {name} = {value}" for name, value in ALWAYS.items())
        return Choice(code, tuple(ALWAYS))
    if job.options.jit == "never" or (part.last and job.explanation):
        return OFF
    model, operations = part.model, STARTUP + len(OPERATION.findall(query))
    if operations > MAX_OPERATIONS:
        return OFF
    comparisons = len(model.weights) + sum(_mean_depth(tree.root) for tree in model.trees)
    if comparisons < MIN_COMPARISONS:
        return OFF
    code = CHOOSING.format(
        source=source,
        operations=operations,
        inputs=len(job.scorer.used),
        to_compile=round(PAYS_UNOPTIMIZED / comparisons),
        to_optimize=round(PAYS_OPTIMIZED / comparisons),
        most=MAX_OPERATIONS,
    )
    return Choice(code, ("jit", "jit_optimize_above_cost"))


def check_option(job: Job) -> None:
    if job.options.jit == "auto":
        return
    if not job.dialect.jit_advice:
        raise Xgb2SqlError(f"{flag('jit')} is for Postgres. For {job.dialect.title}, leave it out.")
    if job.options.statement != "table":
        raise Xgb2SqlError(
            f"{flag('jit')} is for tables, and this is a {job.options.statement}. Leave it out."
        )


def _mean_depth(root: Node) -> float:
    """Over the rows of training, or as if each split halved them."""
    total, pending = 0.0, [(root, 1.0)]
    while pending:
        node, share = pending.pop()
        if isinstance(node, Split):
            _, left, right = node.covers or (0, 0, 0)
            to_left = left / (left + right) if left > 0 and right > 0 else 0.5
            total += share
            pending += (node.left, share * to_left), (node.right, share * (1 - to_left))
    return total
