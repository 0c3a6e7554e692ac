PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH):$(CURDIR)/.venv-dbt/bin

.PHONY: demo test quick engines older lint bench downsampling reasons dbt-example

demo: $(VENV)/has-examples
	$(VENV)/bin/python examples/demo.py

# Each engine's tests stay in one process, so that it starts once. The processes have a core each.
test quick: export OMP_NUM_THREADS = 1
test: $(VENV)/has-test
	$(VENV)/bin/pytest -q -n 2 --dist loadgroup

quick: $(VENV)/has-test
	$(VENV)/bin/pytest -q -n 2 -m 'not slow and not thorough'

engines: $(VENV)/has-engines .venv-dbt/bin/dbt .engines/mysql .engines/trino

# The oldest releases that we support, of the engines whose releases differ most.
older: $(VENV)/has-test $(VENV)/has-engines .engines/older-mysql .engines/older-packages
	XGB2SQL_OLDER=1 PYTHONPATH=$(CURDIR)/.engines/older-packages $(VENV)/bin/pytest -q -n 2 \
		--dist loadgroup -k 'spark or clickhouse or mysql' \
		tests/oldest_servers.py tests/test_servers.py tests/test_nightly.py \
		tests/test_spark.py::test_a_template_scores_categories_and_keeps_duplicate_rows

lint: $(VENV)/has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

bench: $(VENV)/has-test engines
	$(VENV)/bin/python -m benchmarks $(ONLY)

downsampling: $(VENV)/has-examples
	$(VENV)/bin/python examples/downsampling.py

reasons: $(VENV)/has-examples
	$(VENV)/bin/python examples/reasons.py

dbt-example: $(VENV)/has-examples .venv-dbt/bin/dbt
	sh examples/dbt/build.sh

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

# The package, with one of its extras.
$(VENV)/has-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -e '.[$*]'
	@touch $@

# Servers that PyPI lacks. https://mamba.readthedocs.io says how to get micromamba.
.engines/%:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge $*-server || { rm -rf $@; false; }

.engines/older-mysql:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge mysql-server=8.4 || { rm -rf $@; false; }

# chdb 3.7.2 is ClickHouse 25.8.
.engines/older-packages: | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q --no-deps --target $@ chdb==3.7.2 'pyspark==3.5.*' || { rm -rf $@; false; }

# dbt pins packages that mypy needs newer. Installing 1.12 downloads a program from outside PyPI.
# dbt-sqlite's own pins would hold the other adapters back.
.venv-dbt/bin/dbt:
	$(PYTHON) -m venv .venv-dbt
	.venv-dbt/bin/pip install -q 'dbt-core<1.12' dbt-duckdb dbt-postgres
	.venv-dbt/bin/pip install -q --no-deps 'dbt-sqlite>=1.10'
