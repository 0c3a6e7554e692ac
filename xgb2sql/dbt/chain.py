"""One dbt model for each part of the scoring. Most models need only one."""

from dataclasses import dataclass, replace

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.dbt.target import Target, part_name, terms_name
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, handover
from xgb2sql.sql.publish.header import header
from xgb2sql.sql.publish.layout import COMPACT_NOTE, Written, advise_on_size, lay_out
from xgb2sql.sql.publish.publisher import require_storable
from xgb2sql.sql.query.scoring import Scoring, scoring
from xgb2sql.sql.query.source import Source, users_table
from xgb2sql.sql.syntax.names import PREFIX

VERSION_COLUMN, PART_VERSION_COLUMN = "model_version", f"{PREFIX}part_version"
HASH_COLUMN, TIME_COLUMN = f"{PREFIX}row_hash", "scored_at"
DBT_OVERHEAD = 800  # bytes for dbt's query comment, its CREATE and the incremental filter
REF_BYTES = 150  # for the database and schema that dbt puts before a name


@dataclass(frozen=True)
class PartModel:
    """The dbt model that scores one part of the trees."""

    part: Part
    name: str
    version_column: str  # SQL
    version: str  # SQL
    previous: "PartModel | None" = None

    @property
    def macro(self) -> str:
        return f"score_{self.name}"

    @property
    def term_models(self) -> list[str]:
        """The dbt models that hold the terms for explanations, if those do not fit in this one."""
        return [terms_name(self.name, n + 1) for n in range(len(self.part.term_tables))]

    def scoring(self, job: Job, source: Source) -> Scoring:
        # The macro's callers choose what to keep, so helper columns avoid every name.
        constants = {self.version_column: self.version}
        tables = source.term_tables or tuple(self.term_models)
        source = replace(source, names=None, constants=constants, term_tables=tables)
        return scoring(job, self.part, source)


def added_columns(target: Target) -> list[str]:
    """The columns that follow the scores in the finished table."""
    return [
        VERSION_COLUMN,
        *[TIME_COLUMN] * target.scored_at,
        *[HASH_COLUMN] * bool(target.unique_key),
    ]


def chain_of(job: Job, target: Target) -> list[PartModel]:
    source, dialect = users_table(job), job.dialect
    for name in added_columns(target):
        if name in map(str.lower, job.options.kept):
            raise Xgb2SqlError(
                f"{flag('keep')} {name} has the name of an output column. Leave it out."
            )
    overhead = DBT_OVERHEAD
    if target.unique_key:  # the hash and the last SELECT list the columns again
        names = [*source.keep * 4, *source.values.values(), *handover(job).columns]
        names += [output.name for output in job.outputs]
        overhead += 500 + sum(len(name.encode()) + 6 for name in names)

    def compiled(part: Part) -> Written:
        scores = _part_model(job, target, part, None).scoring(job, source)
        padding = " " * (overhead + REF_BYTES * len(part.term_tables))
        return Written(scores, f"{header(job, part)}{scores.query}{padding}")

    chain: list[PartModel] = []
    parts = lay_out(job, compiled, may_split=True, must_leave_room=True)
    advise_on_size(job, parts)
    for written in parts:
        if target.statement == "table":
            require_storable(job, written.part)
        chain.append(_part_model(job, target, written.part, chain[-1] if chain else None))

    if len(chain) > 1 and source.keeps_all and dialect.keeps_all_by == "row":
        raise Xgb2SqlError(
            f"In {dialect.title} a chain of models cannot {flag('keep', '*')}. Name the columns, "
            f"or leave out {flag('max_bytes')}."
        )
    most_views = dialect.max_nested_views
    if len(chain) > most_views and target.materialized == "view":
        raise Xgb2SqlError(
            f"The model needs {len(chain)} views, one on another, and the limit is {most_views}. "
            f"Use {flag('materialized', 'table')}."
        )
    if len(chain) > 1:
        note(f"Too large for one statement, the model is a chain of {len(chain)} dbt models.")
    elif chain[0].part.compact:
        note(COMPACT_NOTE)
    return chain


def _part_model(job: Job, target: Target, part: Part, previous: PartModel | None) -> PartModel:
    dialect = job.dialect
    name, column, version = target.name, VERSION_COLUMN, target.model_version or "fingerprint"
    version = job.version if version == "fingerprint" else version
    if not part.last:  # partial sums are stale as soon as the parts are cut elsewhere
        name, column = part_name(name, part.number), PART_VERSION_COLUMN
        version = f"{job.fingerprint}/{part.trees.stop}"
    typed = dialect.cast(dialect.label(version), "TEXT")
    return PartModel(part, name, dialect.identifier(column), typed, previous)
