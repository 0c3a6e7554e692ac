"""The SQL files: the macro that scores, the model that calls it, and the test that does too."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from xgb2sql.dbt.chain import DBT_OVERHEAD, HASH_COLUMN, REF_BYTES, TIME_COLUMN, PartModel
from xgb2sql.dbt.incremental import NEW_HASH, WHOLE_ROW, unscored_rows
from xgb2sql.dbt.jinja import hole, literal, template
from xgb2sql.dbt.project import checksum
from xgb2sql.dbt.target import Target
from xgb2sql.ir.outputs import Role, named
from xgb2sql.sql.explain.tables import loads
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import handover
from xgb2sql.sql.publish.header import header
from xgb2sql.sql.publish.layout import query_limit
from xgb2sql.sql.publish.publisher import publisher_for
from xgb2sql.sql.query.source import Source, probe_names, users_table
from xgb2sql.sql.syntax.query import aliased, verbatim

if TYPE_CHECKING:
    from xgb2sql.verification.check import Check

TUNING = """
{{# An incremental run may score few rows, and with --empty or --sample the relation is a query. #}}
{{% macro {name}(relation) %}}
{{% if is_incremental() or relation | string != relation.render() %}}
{fixed}
{{% else %}}
{choosing}
{{% endif %}}
{{% endmacro %}}
"""
RELATION_NAME = """'{{ relation | string | replace("'", "''") }}'"""


def macro_file(job: Job, model: PartModel) -> str:
    defaults, parameters = users_table(job), ["relation"]
    holes = {hole("relation"): "{{ relation }}"}
    keep = defaults.keep
    if not defaults.keeps_all:
        parameters.append(f"keep={literal(keep)}")
        keep = (hole("keep"),)
        holes[hole("keep") + ","] = "{% for column in keep %}{{ column }}, {% endfor %}"

    values = dict(defaults.values)
    if mapped := _mapped(job, model):
        parameters.append(f"columns={literal({name: values[i] for i, name in mapped.items()})}")
        for index, name in mapped.items():
            values[index] = hole(f"feature {index}")
            holes[values[index]] = f"{{{{ columns[{literal(name)}] }}}}"

    # The parity test asks for the margins, which show what a saturated probability would hide.
    tables = {hole(name): f"{{{{ ref({literal(name)}) }}}}" for name in model.term_models}
    source, holes = Source(hole("relation"), values, keep, term_tables=(*tables,)), holes | tables
    scores = model.scoring(job.with_margins(), source)
    query = scores.query
    if model.part.last and not job.options.margin:
        parameters.append("margin=false")
        final = scores.stages[-1].columns
        names = map(job.dialect.identifier, named(scores.job.outputs, Role.MARGIN))
        margins = [aliased(final[name], name) for name in names]
        query = query.enclosing(margins, hole("if"), hole("endif"))
        holes |= {hole("if"): "{% if margin %}", hole("endif"): "{% endif %}"}

    body = template(f"{header(job, model.part)}{query}", holes)
    return f"{{% macro {model.macro}({', '.join(parameters)}) %}}\n{body}\n{{% endmacro %}}\n"


def model_head(
    job: Job,
    target: Target,
    materialized: str,
    hook: str | None = None,
    more: Mapping[str, object] = {},
) -> str:
    config = {"materialized": materialized, **more, **job.dialect.dbt_config}
    # What stands here would override the team's config. Hooks add up.
    config = {key: x for key, x in config.items() if key == "alias" or key not in target.config}
    if hook := job.dialect.dbt_setup if hook is None else hook:
        config["pre_hook"] = hook
    settings = ",\n".join(f"    {name}={literal(value)}" for name, value in config.items())
    guard = f"{{% if execute %}}{{{{ {target.guard}() }}}}{{% endif %}}"
    return f"{{{{ config(\n{settings}\n) }}}}\n{guard}\n\n"


class Hook(NamedTuple):
    text: str
    macro: str = ""  # the definition of the one that it calls


def pre_hook(job: Job, target: Target, model: PartModel) -> Hook:
    """Suits the engine's settings, such as Postgres's JIT, to the table's build alone."""
    if not job.dialect.dbt_setup or target.materialized == "view":
        return Hook("")
    query = model.scoring(job, users_table(job)).query
    code = publisher_for(job).tuning(model.part, query, hole("name"))
    if hole("name") not in code:
        return Hook(code)
    name, choosing = f"choose_jit_{model.name}", template(code, {hole("name"): RELATION_NAME})
    upstream = f"ref({literal(model.previous.name)})" if model.previous else target.upstream
    macro = TUNING.format(name=name, fixed=job.dialect.dbt_setup, choosing=choosing)
    return Hook(f"{{{{ {name}({upstream}) }}}}", macro)


class _Call(NamedTuple):
    """How a model calls its macro."""

    arguments: list[str]  # Jinja
    columns: list[str]  # what it takes from the result
    joined_to: str = ""


def model_file(job: Job, target: Target, model: PartModel, hook: str) -> str:
    dialect, source = job.dialect, users_table(job)
    stored = [dialect.identifier(HASH_COLUMN)] if target.unique_key else []
    upstream, passed, current = target.upstream, "*", ""
    if before := model.previous:
        upstream = f"ref({literal(before.name)})"
        passed = dialect.all_but([before.version_column, *stored]) if source.keeps_all else "*"
        tests = [f"{before.version_column} = {before.version}"]
        current = "\n    WHERE " + " AND ".join(tests + [f"{name} IS NOT NULL" for name in stored])

    unscored, call = "", _Call([literal("source_rows")], ["*"])
    if target.unique_key:
        hashed, call = _with_hash(job, target, model, passed)
        unscored, passed = f",\n\n{unscored_rows(job, target, model, hashed)}", "*"
    columns = list(call.columns)
    if target.scored_at and model.part.last:
        now = dialect.now(updated=bool(target.unique_key))
        columns.append(f"{now} AS {dialect.identifier(TIME_COLUMN)}")
    columns += [f"{NEW_HASH} AS {name}" for name in stored]

    listed = " * " if columns == ["*"] else template("\n    " + ",\n    ".join(columns) + "\n")
    return (
        f"{model_head(job, target, target.materialized, hook, _storage(job, target, model))}"
        "WITH source_rows AS (\n"
        f"    SELECT {template(passed)} FROM {{{{ {upstream} }}}}{template(current)}\n"
        f"){unscored}\n\nSELECT{listed}FROM {call.joined_to}(\n"
        f"    {{{{ {model.macro}({', '.join(call.arguments)}) }}}}\n) AS scores\n"
    )


def _with_hash(job: Job, target: Target, model: PartModel, passed: str) -> tuple[str, _Call]:
    """The columns to put beside each row's hash, and a call after which the hash can come last."""
    dialect, source, rows = job.dialect, users_table(job), literal("unscored_rows")
    if not source.keeps_all:
        outputs = [dialect.identifier(output.name) for output in job.outputs]
        results = outputs if model.part.last else handover(job).columns
        keep = f"keep={literal([*source.keep, NEW_HASH])}"
        return passed, _Call([rows, keep], [*source.keep, *results, model.version_column])
    if dialect.keeps_all_by == "except":
        return passed, _Call([rows], [dialect.all_but([NEW_HASH])])
    # The hash could not be taken out of a *, so the macro sees each row without it.
    packed = ", ".join([f"source_rows AS {WHOLE_ROW}", *map(dialect.identifier, target.unique_key)])
    one_row = literal(f"(SELECT (unscored_rows.{WHOLE_ROW}).*)")
    return packed, _Call([one_row], ["scores.*"], "unscored_rows CROSS JOIN LATERAL ")


def term_files(job: Job, target: Target, model: PartModel) -> dict[str, str]:
    """The text of each model that holds terms for explanations, by name."""
    # The guard looks upstream of the model that calls it.
    head = f"{model_head(job, target, 'table')}-- depends_on: {{{{ {target.upstream} }}}}\n"
    queries = zip(model.term_models, loads(job, model.part), strict=True)
    return {name: f"{head}{template(str(query))}\n" for name, query in queries}


def _storage(job: Job, target: Target, model: PartModel) -> dict[str, object]:
    names = [*job.options.kept, *(output.name for output in job.outputs)]
    config = job.dialect.dbt_table_config(names) if target.statement == "table" else {}
    if not (keys := [job.dialect.identifier(key) for key in target.unique_key]):
        return config
    config["unique_key"] = keys if keys[1:] else keys[0]
    config |= {"on_schema_change": "sync_all_columns", **job.dialect.dbt_incremental}
    if not model.part.last and not job.dialect.dbt_drops_columns:
        columns = ", ".join([*job.options.kept, *handover(job).columns])
        config["alias"] = f"{model.name}_{checksum(columns)[:6]}"  # other columns, another table
    return config


def parity_file(job: Job, model: PartModel, check: "Check") -> str:
    arguments = [literal(check.source.relation)]
    if not users_table(job).keeps_all:
        arguments.append(f"keep={literal(check.source.keep)}")
    if mapped := _mapped(job, model):
        arguments.append(
            f"columns={literal({n: check.source.values[i] for i, n in mapped.items()})}"
        )

    if model.part.last and not job.options.margin:
        arguments.append("margin=true")

    def query(scoring: str, rows: int) -> str:
        summary = check.query(verbatim(scoring), rows)
        return f"SELECT * FROM (\n{summary}\n) AS parity\nWHERE mismatches > 0\n"

    compiled = f"{header(job, model.part)}{model.scoring(job.with_margins(), check.source).query}"
    overhead = DBT_OVERHEAD + REF_BYTES * len(model.term_models)
    rows = check.most_rows(lambda n: len(query(compiled, n).encode()) + overhead, query_limit(job))
    call = f"{{{{ {model.macro}({', '.join(arguments)}) }}}}"
    lines = [
        f"-- Fails if {model.macro} stops agreeing with {check.library} in this warehouse.",
        *(f"-- {template(remark)}" for remark in check.remarks(rows)),
        f"-- depends_on: {{{{ ref({literal(model.name)}) }}}}",
    ]
    if job.dialect.dbt_setup:  # tests take no hooks
        lines.append(f"{{% call statement() %}}{job.dialect.dbt_setup}{{% endcall %}}")
    return "\n".join([*lines, template(query(hole("scoring"), rows), {hole("scoring"): call})])


def _mapped(job: Job, model: PartModel) -> dict[int, str]:
    """The features that the model and its parity test take from different columns."""
    if not model.part.first:
        return {}
    probed = probe_names(job)
    return {i: column.name for i, column in job.scorer.used.items() if probed[i] != column.name}
