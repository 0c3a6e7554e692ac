"""What Postgres's JIT costs and saves as a model grows, for the numbers in dialects/postgres.py."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psycopg

import xgb2sql
from benchmarks import workloads
from benchmarks.in_postgres import ROWS, loaded
from benchmarks.measure import medians, processor_time

LEVELS = {"off": "jit = off", "unoptimized": "jit_optimize_above_cost = -1", "full": "jit = on"}


def costs() -> Iterator[tuple[str, ...]]:
    """Postgres's JIT on the first trees of two workloads, in processor time, on Linux"""
    medium, large = workloads.medium().booster, workloads.large().booster
    models = {"medium, 25 trees": medium[:25], "medium": medium, "large, 90 trees": large[:90]}
    yield "", "splits", "JIT", "to the first row", "each further row", "peak memory"
    with loaded() as server:
        for title, booster in models.items():
            sql = xgb2sql.to_sql(booster, dialect="postgres", keep="id")
            splits = f"{xgb2sql.inspect(booster).splits:,}"
            for level, setting in LEVELS.items():
                yield title, splits, level, *_measured(server.info.dsn, setting, sql)


def _measured(address: str, setting: str, sql: str) -> tuple[str, ...]:
    with psycopg.connect(address) as fresh:
        backend = fresh.info.backend_pid
        fresh.execute("SET jit_above_cost = 0; SET jit_inline_above_cost = 0")
        fresh.execute(f"SET jit_optimize_above_cost = 0; SET {setting}")
        steps = f"DECLARE scores CURSOR FOR {sql}; MOVE 1 scores", "MOVE ALL scores"
        runs = (partial(fresh.execute, step) for step in steps)
        first, rest = medians(*runs, repeats=1, clock=partial(processor_time, backend))
        (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{backend}/status").read_text())
    return f"{first:.2f} s", f"{rest / ROWS * 1e6:.1f} µs", f"{int(peak) / 1024:,.0f} MB"
