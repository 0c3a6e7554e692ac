"""The macro that stops a build before it does harm. Only dbt knows where each table will lie."""

from collections.abc import Sequence
from string import Template

from xgb2sql.dbt.chain import PART_VERSION_COLUMN, VERSION_COLUMN, PartModel
from xgb2sql.dbt.jinja import literal
from xgb2sql.dbt.target import Target
from xgb2sql.options import SqlOptions
from xgb2sql.sql.job import Job
from xgb2sql.sql.syntax.dialect import NAMES, Dialect, load_dialect

GUARD = """\
{% macro $macro() %}
  {%- if $wrong_adapter -%}
    {%- do exceptions.raise_compiler_error(
        model.name ~ ' is written in the SQL of $title, and this target is ' ~ target.type
        ~ '. Set its dialect in xgb2sql.yml, and run xgb2sql dbt.') -%}
  {%- endif -%}

  {#- No model may replace a table that it reads, however far upstream. -#}
  {%- set ours = graph.nodes.values() | selectattr('resource_type', 'eq', 'model')
      | selectattr('package_name', 'eq', model.package_name) | selectattr('name', 'in', $models)
      | list -%}
  {%- set seen = [] -%}
  {%- for id in model.depends_on.nodes recursive -%}
    {%- if id in graph.sources -%}
      {%- set input = graph.sources[id] -%}
      {%- for node in ours if node.alias | lower == input.identifier | lower | trim('"`') -%}
        {%- set same = node.schema | lower == input.schema | lower | trim('"`')
            and node.database | lower == (input.database or node.database) | lower | trim('"`') -%}
        {#- Under another schema it may still be this table, by way of a view or an alias. -#}
        {%- set table = adapter.get_relation(node.database, node.schema, node.alias) -%}
        {%- set columns = adapter.get_columns_in_relation(table) if table else [] -%}
        {%- set names = columns | map(attribute='name') | map('lower') | list -%}
        {%- if same or (table and not names | select('in', $marks) | list) -%}
          {%- do exceptions.raise_compiler_error(
              node.name ~ ' would replace ' ~ node.schema ~ '.' ~ node.alias ~ ', which '
              ~ ('is' if same else 'holds no scores and may be') ~ ' its source '
              ~ input.source_name ~ '.' ~ input.name ~ '. Give it another name or schema.') -%}
        {%- endif -%}
      {%- endfor -%}
    {%- elif id in graph.nodes and id not in seen -%}
      {%- do seen.append(id) -%}
      {{- loop(graph.nodes[id].depends_on.get('nodes', [])) -}}
    {%- endif -%}
  {%- endfor -%}
{% endmacro %}
"""


def guard_file(job: Job, target: Target, chain: Sequence[PartModel]) -> str:
    models = [name for model in chain for name in (*model.term_models, model.name)]
    models += [target.drift] * (target.reference is not None)
    parts = {
        "macro": target.guard,
        "wrong_adapter": _wrong_adapter(job.dialect),
        "title": job.dialect.title,
        "models": literal(models),
        "marks": literal([VERSION_COLUMN, PART_VERSION_COLUMN, "psi"]),  # of a table of ours
    }
    return Template(GUARD).substitute(parts)


def _wrong_adapter(dialect: Dialect) -> str:
    """An adapter that we do not know may speak a chosen dialect, but hardly the default one."""
    if dialect.name == SqlOptions.dialect:
        return f"target.type != {literal(dialect.name)}"
    others = [
        other.name
        for other in map(load_dialect, NAMES)
        if other.has_dbt_adapter
        and not (isinstance(other, type(dialect)) or isinstance(dialect, type(other)))
    ]
    return f"target.type in {literal(others)}"
