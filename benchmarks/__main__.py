"""Run all sections, or those named: python -m benchmarks [duckdb] [postgres] ..."""

import os
import platform
import sys
import warnings
from importlib.metadata import version

import xgb2sql
from benchmarks import (
    compiling,
    explaining,
    growth,
    in_duckdb,
    in_postgres,
    in_spark,
    jit_costs,
    other_engines,
    other_libraries,
    pipelines,
    verifying,
)
from xgb2sql.common.text import table

SECTIONS = {
    "duckdb": in_duckdb.speed,
    "scaling": in_duckdb.scaling,
    "libraries": other_libraries.speed,
    "postgres": in_postgres.speed,
    "postgres-5m": in_postgres.at_size,
    "jit": jit_costs.costs,
    "spark": in_spark.speed,
    "engines": other_engines.speed,
    "pipelines": pipelines.speed,
    "own-code": pipelines.own_code,
    "tracing": pipelines.tracing,
    "explain": explaining.speed,
    "planning": in_duckdb.planning,
    "verify": verifying.growth,
    "growth": growth.tenfold,
    "compile": compiling.speed,
    "size": compiling.size,
}

if unknown := set(sys.argv[1:]) - SECTIONS.keys():
    sys.exit(f"There is no section {min(unknown)!r}. Choose from {', '.join(SECTIONS)}.")
warnings.simplefilter("ignore", xgb2sql.Note)
libraries = ", ".join(f"{name} {version(name)}" for name in ("xgboost", "duckdb", "sqlglot"))
print(
    f"Python {platform.python_version()}, {libraries}, {os.cpu_count()} {platform.machine()} cores"
)
for name in sys.argv[1:] or SECTIONS:
    section = SECTIONS[name]
    print("", section.__doc__, *table(list(section()), left=1), sep="\n", flush=True)
