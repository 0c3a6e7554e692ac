"""Put statements in a file, or in a folder with one numbered file for each."""

import os
from pathlib import Path

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.files import Destination, Kind, read_bytes, remove_abandoned_drafts, write_files
from xgb2sql.options import FilePath
from xgb2sql.sql.publish.header import MARK

SQL = Kind("SQL", (".sql",), f"-- {MARK}")


def is_folder(path: FilePath) -> bool:
    return os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir()


def write_statements(statements: list[str], path: FilePath, *inputs: object) -> list[Path]:
    if not is_folder(path):
        write_files({Destination(path, SQL, *inputs): "\n".join(statements).encode()})
        return [Path(path)]

    digits = max(3, len(str(len(statements))))
    files = {Path(path, f"{i:0{digits}}.sql"): sql.encode() for i, sql in enumerate(statements, 1)}
    # A numbered file left from a longer run would be run with the new ones.
    earlier = sorted(file for file in Path(path).glob("*.sql") if file.stem.isdecimal())
    for file in earlier:
        if not read_bytes(file).startswith(f"-- {MARK}".encode()):
            raise Xgb2SqlError(f"xgb2sql did not write {file}. Move it, or choose another folder.")
    contents = {Destination(file, SQL, *inputs): sql for file, sql in files.items()}
    write_files(contents, remove=[file for file in earlier if file not in files])
    remove_abandoned_drafts(Path(path), "[0-9][0-9][0-9]*.sql")
    return list(files)
