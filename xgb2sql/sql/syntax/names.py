"""Names: the user's, which we quote, and those of our helper columns, which we choose."""

import copy
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.sql.syntax.dialect import Dialect, load_dialect

PREFIX = "xgb_"
NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^."`(][^.(]*)')


class Names:
    """Hands out helper names that need no quotes and clash with nothing known."""

    def __init__(
        self, dialect: Dialect, taken: Iterable[str], prefix: str = "", reusable: Iterable[str] = ()
    ) -> None:
        """`reusable` are columns of the source that no later stage reads or keeps."""
        self._reusable = {name for name in reusable if name == slug(name)} - dialect.keywords
        self._taken = {name.lower() for name in taken} | dialect.keywords
        # A helper named like an output would be mistaken for it in the last SELECT.
        self._prefix = PREFIX if dialect.substitutes_aliases else prefix
        self._short = self._short_names()

    def new(self, hint: str, suffix: str = "") -> str:
        stem = self._prefix + slug(hint) + suffix
        return self._first_free(f"{stem}_{i}" if i > 1 else stem for i in count(1))

    def once_read(self, column: str) -> str:
        """For a column of the source, after its cast."""
        return column if column in self._reusable and not self._prefix else self.new(column, "_in")

    def numbered(self, stem: str, count: int) -> list[str]:
        return [self.new(stem, f"_{i}" if count > 1 else "") for i in range(count)]

    def short(self) -> str:
        return self._first_free(self._short)

    def _first_free(self, candidates: Iterator[str]) -> str:
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name

    def _short_names(self) -> Iterator[str]:
        lead = "_" if self._prefix else ""
        for round_ in count(-1):
            for letter in string.ascii_lowercase:
                yield f"{lead}{letter}{round_ if round_ >= 0 else ''}"


def slug(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    name = re.sub("[^a-z0-9]+", "_", letters).strip("_")[:36]
    return name if name[:1].isalpha() else f"x{name}"


def column(name: str, dialect: Dialect, remedy: str) -> str:
    if objection := dialect.objection(name):
        raise Xgb2SqlError(
            f"No column in {dialect.title} can be named {name!r}: {objection}. {remedy}"
        )
    return dialect.identifier(name)


class TableName:
    """A name as users type it, with dots between its parts. A part in quotes is taken exactly."""

    def __init__(self, text: str, dialect: Dialect, option: str) -> None:
        matches = list(NAME_PART.finditer(text))
        if not 1 <= len(matches) <= 3 or ".".join(match[0] for match in matches) != text:
            raise Xgb2SqlError(
                f"{option} {text!r} is not a name. Write table, schema.table or "
                "database.schema.table, with double quotes around a part with a dot or a bracket."
            )
        self._dialect = (
            load_dialect(dialect.name, "never") if dialect.quote == "columns" else dialect
        )
        self._parts: list[tuple[str, bool | None]] = []
        for double_quoted, backticked, bare in (match.groups("") for match in matches):
            if backticked:  # BigQuery users write `project.dataset.table`
                self._parts += [(part, True) for part in backticked.split(".")]
            else:
                self._parts.append(
                    (bare, None) if bare else (double_quoted.replace('""', '"'), True)
                )
        limit = dialect.max_name_bytes
        if limit and any(len(part.encode(errors="replace")) > limit for part, _ in self._parts):
            raise Xgb2SqlError(
                f"{option} {text!r} is longer than {limit} bytes. Choose a shorter name."
            )
        dialect.check_table_name(text, option)

    @property
    def last(self) -> str:
        return self._parts[-1][0]

    @property
    def qualifiers(self) -> list[str]:
        """The parts before the last."""
        return [part for part, _ in self._parts[:-1]]

    def sql(self, escaped: bool = True) -> str:
        return ".".join(self._dialect.identifier(*part, escaped) for part in self._parts)

    @property
    def last_sql(self) -> str:
        return self._dialect.identifier(*self._parts[-1])

    def beside(self, suffix: str) -> "TableName":
        """Another table in the same schema."""
        *schema, (name, quoted) = self._parts
        if self._dialect.max_name_bytes:
            room = self._dialect.max_name_bytes - len(suffix)
            name = name.encode()[:room].decode(errors="ignore")
        other = copy.copy(self)
        other._parts = [*schema, (name + suffix, quoted)]
        return other

    def quoted(self) -> "TableName":
        """The same, with quotes around its last part."""
        other, (name, quoted) = copy.copy(self), self._parts[-1]
        other._parts = [*self._parts[:-1], (name if quoted else self._dialect.folded(name), True)]
        return other

    def may_be(self, other: "TableName") -> bool:
        """Whether the two names may mean the same table, under some default schema."""

        def same(mine: str, theirs: str) -> bool:
            if theirs.endswith("*"):  # BigQuery reads all tables that start so
                return mine.startswith(theirs[:-1])
            return mine == theirs or self._dialect.default_catalog in (mine, theirs)

        pairs = zip(reversed(self._parts), reversed(other._parts), strict=False)
        return all(same(mine.lower(), theirs.lower()) for (mine, _), (theirs, _) in pairs)
