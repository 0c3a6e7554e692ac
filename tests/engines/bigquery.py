import re
from importlib.util import find_spec

from tests.engines.common import columns_of, require


class ZetaSQL:
    """Google's analyzer and evaluator. It stores nothing, so tables are kept here."""

    dialect = "bigquery"

    def __init__(self):
        require(find_spec("zetasql"), "ZetaSQL is missing: make engines")
        from zetasql import types
        from zetasql.core.exceptions import ZetaSQLError
        from zetasql.core.local_service import ZetaSqlLocalService

        self.types, self.Error = types, ZetaSQLError
        self.language = types.LanguageOptions.maximum_features()
        self.language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
        self.service = ZetaSqlLocalService.get_instance()
        self.stored = {}

    def load(self, name, table):
        from zetasql.api import create_table_content

        types = {
            "double": "FLOAT64",
            "float": "FLOAT64",
            "int64": "INT64",
            "bool": "BOOL",
            "string": "STRING",
            "timestamp[us]": "DATETIME",
            "date32[day]": "DATE",
        }
        text = self.types.Type(type_kind=self.types.TypeKind.TYPE_STRING)
        rows = zip(*table.to_pydict().values(), strict=True)
        self.stored["texts"] = (
            [self.types.SimpleColumn(name=f"c{i}", type=text) for i in range(table.num_columns)],
            create_table_content([[None if v is None else str(v) for v in row] for row in rows]),
        )
        columns = ", ".join(
            f"CAST(c{i} AS {types.get(str(field.type), 'NUMERIC')}) AS `{field.name}`"
            for i, field in enumerate(table.schema)
        )
        self.stored[name] = self._evaluate(f"SELECT {columns} FROM texts")
        del self.stored["texts"]

    def run(self, sql):
        sql = sql.replace("FROM shop.", "FROM ")  # the one dataset, which a view has to name
        # Its Python wrapper cannot return a time.
        sql = sql.replace("CURRENT_TIMESTAMP AS", "CAST(CURRENT_TIMESTAMP AS STRING) AS")
        if merge := re.search(r"^MERGE (\w+) USING (\(.*\)) ON FALSE", sql, re.M | re.S):
            self.service.parse(sql_statement=sql, options=self.language)
            self.stored[merge[1]] = self._evaluate(merge[2])
            return {}
        if insert := re.search(
            r"^INSERT INTO (\w+).*?\nSELECT .*? FROM (\(.*\))", sql, re.M | re.S
        ):
            self.service.parse(sql_statement=sql, options=self.language)
            self.stored[insert[1]] = self._evaluate(
                f"SELECT * FROM {insert[1]} UNION ALL {insert[2]}"
            )
            return {}
        if ddl := re.search(
            r"^(CREATE|DROP) (OR REPLACE |)\w+ (?:IF (?:NOT )?EXISTS )?(\w+)(?: AS)?", sql, re.M
        ):
            # The query is evaluated below. Its syntax tree can be too deep for protobuf to return.
            frame = sql if ddl[1] == "DROP" else f"{sql[: ddl.end()]} SELECT 1"
            self.service.parse(sql_statement=frame, options=self.language)
            if ddl[1] == "DROP":
                self.stored.pop(ddl[3], None)
            elif ddl[3] in self.stored and not ddl[2]:
                if "IF NOT EXISTS" not in ddl[0]:
                    raise self.Error(f"{ddl[3]} already exists")
            else:
                columns, content = self._evaluate(sql[ddl.end() :])
                if len({column.name.lower() for column in columns}) < len(columns):
                    raise self.Error("a table cannot have two columns of one name")
                self.stored[ddl[3]] = columns, content
            return {}
        columns, content = self._evaluate(sql)
        rows = [
            [next((value for _, value in cell.to_proto().ListFields()), None) for cell in row.cell]
            for row in (content.table_data.row if content.table_data else ())
        ]
        return columns_of([column.name for column in columns], rows)

    def tables(self):
        return set(self.stored)

    def _evaluate(self, sql):
        from zetasql.api import create_table_content

        types, contents = self.types, {}
        for name, (columns, content) in self.stored.items():
            if not (content and content.table_data and content.table_data.row):
                content = create_table_content([[None] * len(columns)])  # it takes no empty table
                sql = re.sub(rf"FROM {name}\b", f"FROM (SELECT * FROM {name} WHERE FALSE)", sql)
            contents[name] = content
        catalog = types.SimpleCatalog(
            name="warehouse",
            builtin_function_options=types.ZetaSQLBuiltinFunctionOptions(
                language_options=self.language
            ),
            table=[
                types.SimpleTable(name=name, column=columns)
                for name, (columns, _) in self.stored.items()
            ],
        )
        response = self.service.evaluate_query(
            sql=sql,
            simple_catalog=catalog,
            options=types.AnalyzerOptions(language_options=self.language),
            table_content=contents,
        )
        columns = [types.SimpleColumn(name=c.name, type=c.type) for c in response.prepared.columns]
        return columns, response.content
