"""When Postgres compiles the trees, as its own plans tell."""

import re

import pytest

import xgb2sql
from tests import engines, zoo
from tests.dbt_project import Project
from tests.test_dbt_build import assert_all_pass
from tests.zoo import assert_close, by_id
from xgb2sql.dialects import postgres as jit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("postgres")]

# Every plan goes to the log, and left to itself the server would compile each that has trees.
EAGER = (
    "shared_preload_libraries=auto_explain",
    "auto_explain.log_min_duration=0",
    "auto_explain.log_nested_statements=on",
    "jit_above_cost=150",
    "jit_inline_above_cost=150",
    "jit_optimize_above_cost=150",
    "max_parallel_workers_per_gather=0",
    "autovacuum=off",
)
FEW, SOME, MANY = 1_000, 5_000, 12_000
SETTINGS = "SELECT name, setting FROM pg_settings WHERE name ~ '^jit'"


class Server(engines.Postgres):
    def __init__(self, address):
        super().__init__(address)
        self.case, self._read = zoo.case("long_binary"), 0
        self.load("hard_rows", self.case.table)
        self.compiled()

    def fill(self, name, count):
        """With the hard rows, over and over, and without statistics."""
        self.run(
            f"CREATE TABLE IF NOT EXISTS {name} (LIKE hard_rows);"
            f"INSERT INTO {name} SELECT n, price, ratio, stamp, flag"
            f" FROM GENERATE_SERIES(0, {count - 1}) AS n"
            f" JOIN hard_rows ON id = MOD(n, {len(self.case.rows)})"
        )

    def score(self, **options):
        """What became of the trees of each statement. No setting outlasts one."""
        options = self.case.settings(self, statement="table", name="scores", **options)
        with self.connection.transaction(force_rollback=True):
            before = self.run(SETTINGS)
            for statement in xgb2sql.to_statements(self.case.booster, **options):
                self.run(statement)
                assert self.run(SETTINGS) == before
            self.check("scores")
        return list(self.compiled().values())

    def check(self, name):
        expected, found = self.case.expected(), by_id(self.run(f"TABLE {name}"))
        rows = [i % len(self.case.rows) for i in range(len(next(iter(found.values()))))]
        assert_close({k: found[k] for k in expected}, {k: v[rows] for k, v in expected.items()})

    def compiled(self):
        """By the name of each table that trees have filled since the last call."""
        (log,) = self.run("SELECT PG_READ_FILE('../log') AS log")["log"]
        self.plans, self._read = log[self._read :].split("Query Text:"), len(log)
        return {
            made[1]: "optimized"
            if "Optimization true" in plan
            else ("plain" if "JIT:" in plan else "no")
            for plan in self.plans
            if (made := re.search(r"create\s+(?:temporary\s+)?table\s+(\S+)", plan, re.I))
            and "margins AS" in plan
        }


@pytest.fixture(scope="module")
def address():
    with engines.postgres_server(*EAGER) as address:
        yield address


@pytest.fixture
def server(address, monkeypatch):
    """A hundredth of the rows repay compiling."""
    monkeypatch.setattr(jit, "PAYS_UNOPTIMIZED", jit.PAYS_UNOPTIMIZED / 100)
    monkeypatch.setattr(jit, "PAYS_OPTIMIZED", jit.PAYS_OPTIMIZED / 100)
    server = Server(address)
    with server.connection:
        yield server


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (FEW, {}, "no"),
        (SOME, {}, "plain"),
        (SOME, {"refresh": True}, "plain"),
        (SOME, {"replace": True, "keep": "*"}, "plain"),
        (MANY, {}, "optimized"),
        (MANY, {"jit": "never"}, "no"),
    ],
)
def test_the_rows_decide(server, rows, options, expected):
    server.fill("features", rows)
    server.run("ANALYZE features")
    assert server.score(**options) == [expected]


def test_as_shipped_it_takes_hundreds_of_thousands(address):
    server = Server(address)
    with server.connection:
        server.fill("features", 400_000)
        server.run("CREATE TABLE fewer AS TABLE features LIMIT 100000; ANALYZE")
        for table, expected in ("fewer", "no"), ("features", "plain"):
            server.run(server.case.sql(server, table=table, statement="table", name=f"{table}_2"))
            assert server.compiled() == {f"{table}_2": expected}


@pytest.mark.parametrize(
    "cause",
    [
        f"ANALYZE features; DELETE FROM features WHERE id >= {FEW}",  # stale statistics
        f"DELETE FROM features WHERE id >= {FEW}",  # none, and many pages
        "ALTER TABLE features RENAME TO stored; CREATE VIEW features AS TABLE stored; ANALYZE",
        "SET jit = off",
        "SET jit_above_cost = -1",
        "SET max_parallel_workers_per_gather = 8",
    ],
)
def test_what_keeps_a_large_source_from_jit(server, cause):
    server.fill("features", MANY)
    server.run(cause)
    assert server.score() == ["no"]


def test_a_limit_that_the_server_sets_stands(server):
    server.fill("features", MANY)
    server.run("SET jit_optimize_above_cost = -1")
    assert server.score() == ["plain"]


def test_a_small_source_is_not_counted(server):
    server.fill("features", FEW)
    assert server.score() == ["no"]
    assert not any("AS enough" in plan for plan in server.plans)


def test_workers_compile_too_and_so_need_rows_of_their_own(server):
    server.fill("features", MANY)
    server.run(
        "SET max_parallel_workers_per_gather = 2; SET min_parallel_table_scan_size = 0;"
        "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0"
    )
    assert server.score() == ["plain"]
    assert any("Gather" in plan and "margins AS" in plan for plan in server.plans)


@pytest.mark.parametrize(("partitions", "expected"), [(2, "plain"), (100, "no")])
def test_each_partition_is_more_to_compile(server, partitions, expected):
    server.run("CREATE TABLE features (LIKE hard_rows) PARTITION BY HASH (id)")
    for i in range(partitions):
        bounds = f"FOR VALUES WITH (MODULUS {partitions}, REMAINDER {i})"
        server.run(f"CREATE TABLE piece_{i} PARTITION OF features {bounds}")
    server.fill("features", SOME)
    assert server.score() == [expected]


def test_a_model_that_is_too_large_is_compiled_only_in_parts(server, monkeypatch):
    monkeypatch.setattr(jit, "MAX_OPERATIONS", 320)
    monkeypatch.setattr(jit, "MIN_COMPARISONS", 1)
    server.fill("features", MANY)
    assert server.score() == ["no"]
    first, second, *_ = server.score(max_bytes=15_000)  # the second reads a scratch table
    assert "no" not in (first, second)


def test_explanations_are_not_compiled(server):
    server.fill("features", SOME)
    assert server.score(contributions=True, explain_where="probability > 2") == ["no"]


def test_names_stay_names(server):
    server.run('CREATE SCHEMA IF NOT EXISTS "it\'s"')
    name = '"it\'s"."50% ä $xgb2sql$"'
    server.fill(name, SOME)
    assert server.score(table=name) == ["plain"]
    server.run(f"DROP TABLE {name}")
    with pytest.raises(server.Error, match=r"relation .* does not exist"):
        server.score(table=name)


def test_a_server_without_jit():
    with engines.postgres_server(*EAGER, "jit_provider=absent") as address:
        server = Server(address)
        with server.connection:
            server.fill("features", FEW)
            assert server.score() == server.score(jit="always") == ["no"]


@pytest.mark.parametrize("kind", ["categorical", "multiclass", "sentinel", "linear", "quantiles"])
def test_always_compiles_whatever_the_settings_and_agrees_with_xgboost(server, kind):
    server.case = zoo.case(kind)
    server.load("features", server.case.table)
    server.run("SET jit = off; SET jit_above_cost = -1; SET jit_optimize_above_cost = -1")
    assert server.score(jit="always") == ["optimized"]


def test_dbt_chooses_too(server, tmp_path):
    project = Project(tmp_path, server)
    project.load("features", server.case.table.slice(0, 0))
    server.fill("features", SOME)
    for name, how in ("built", "table"), ("viewed", "view"), ("inlined", "ephemeral"):
        config = f"{{{{ config(materialized='{how}') }}}}"
        rows = "SELECT * FROM {{ source('raw', 'features') }}"
        (tmp_path / f"models/{name}.sql").write_text(config + rows)
    models = {
        "whole": {"ref": "built"},
        "never": {"ref": "built", "jit": "never"},
        "of_view": {"ref": "viewed"},
        "of_ephemeral": {"ref": "inlined"},
        "chain": {"ref": "built", "max_bytes": 18_000},
        "growing": {"source": "raw.features", "materialized": "incremental", "unique_key": "id"},
    }
    for name, options in models.items():
        options = server.case.settings(server, parity_test=False, **options)
        xgb2sql.write_dbt(server.case.booster, name=name, project_dir=tmp_path, **options)
    assert not xgb2sql.write_dbt(project_dir=tmp_path, check=True)

    def built(*arguments):
        assert_all_pass(project.build("--exclude-resource-type", "test", *arguments))
        return {re.search(r'(\w+?)(__dbt\w+)?"$', k)[1]: v for k, v in server.compiled().items()}

    compiled = dict.fromkeys(["whole", "growing", "chain_part_1"], "plain")
    assert built() == dict.fromkeys(models, "no") | compiled  # the chain ends in a few trees
    for name in models:
        server.check(name)
    assert built("--select", "growing") == {"growing": "no"}
    assert built("--select", "whole", "--empty") == {"whole": "no"}


def test_the_option_is_for_tables_on_postgres(refused, saved):
    flags = saved(), "--jit", "always"
    assert "is for Postgres" in refused(*flags, "--as", "table", "--name", "t")
    assert "this is a select" in refused(*flags, "--dialect", "postgres")
