"""The pre-hook with which a table on Postgres chooses JIT. Its settings end with the build's."""

from typing import NamedTuple

from xgb2sql.dbt.chain import Step
from xgb2sql.dbt.jinja import hole, literal, template
from xgb2sql.dbt.target import Target
from xgb2sql.sql.job import Job
from xgb2sql.sql.publish import jit
from xgb2sql.sql.publish.postgres import do
from xgb2sql.sql.query.source import users_table

MACRO = """
{{# An incremental run may score few rows, and with --empty or --sample the relation is a query. #}}
{{% macro {name}(relation) %}}
{{% if is_incremental() or relation | string != relation.render() %}}
{off}
{{% else %}}
{choosing}
{{% endif %}}
{{% endmacro %}}
"""
NAME = """'{{ relation | string | replace("'", "''") }}'"""


class Hook(NamedTuple):
    text: str
    macro: str = ""  # the definition of the one that it calls


def jit_hook(job: Job, target: Target, step: Step) -> Hook:
    if not job.dialect.jit_advice or target.materialized == "view":
        return Hook("")
    query = str(step.scoring(job, users_table(job)).query)
    code = jit.choice(job, step.part, query, hole("name")).code
    if hole("name") not in code:
        return Hook(code)
    name, choosing = f"choose_jit_{step.name}", template(do(code), {hole("name"): NAME})
    upstream = f"ref({literal(step.previous.name)})" if step.previous else target.upstream
    macro = MACRO.format(name=name, off=jit.OFF.code, choosing=choosing)
    return Hook(f"{{{{ {name}({upstream}) }}}}", macro)
