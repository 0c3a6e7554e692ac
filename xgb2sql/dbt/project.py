"""Update our files in a dbt project, and leave everyone else's alone.

Each of our files starts with a stamp: the dbt model that it belongs to, and a checksum of the
rest. So there is no manifest to lose, and users can move the files to other subfolders.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from xgb2sql.common.display import Block, Result, Table
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.files import Destination, Kind, read_bytes, write_files
from xgb2sql.dbt.profile import rendered
from xgb2sql.dbt.target import RECORD
from xgb2sql.sql.publish.header import MARK

DEFAULT_PATHS = {"model-paths": "models", "macro-paths": "macros", "test-paths": "tests"}
STAMP = re.compile(rf"\W*{MARK} for dbt model (?P<owner>\w+)\..* Checksum (?P<checksum>\w+).*\n")
OURS = Kind("a generated file", (".sql", ".yml", ".json"))  # by their names and stamps
ATTRIBUTES = Kind("a list of attributes", start="")  # the user's too, and so only added to
FOLDED = "linguist-generated=true gitlab-generated=true"  # for GitHub, and for GitLab
FIRST_STAMP = "Do not edit. Checksum"


class File(NamedTuple):
    setting: str  # the setting in dbt_project.yml that says where it goes
    name: str
    text: str
    folded: bool = False  # too long to read in a code review


@dataclass(frozen=True, repr=False)
class DbtChanges(Result):
    """What `write_dbt` did, or with `check` would do. It is true if anything changed."""

    written: Sequence[Path]
    removed: Sequence[Path]
    unchanged: Sequence[Path]

    def __bool__(self) -> bool:
        return bool(self.written or self.removed)

    def _blocks(self) -> list[Block]:
        return [Table([(state, path) for state, paths in vars(self).items() for path in paths])]


class Project:
    """It collects what is to change, and `update` then changes all of that or nothing."""

    def __init__(self, folder: Path, check: bool) -> None:
        import yaml

        self.folder, self.check = folder, check
        file = folder / "dbt_project.yml"
        if not file.is_file():
            raise Xgb2SqlError(f"There is no {file}. Point {flag('project_dir')} at a dbt project.")
        try:
            settings = dict(yaml.safe_load(read_bytes(file)))
        except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
            cause = " ".join(str(error).split())[:160]
            raise Xgb2SqlError(
                f"{file} is not a valid project file ({cause}). Try dbt parse."
            ) from None
        self.profile = settings.get("profile")
        self._folders: dict[str, list[Path]] = {}
        for setting, default in DEFAULT_PATHS.items():
            paths = settings.get(setting, [default])
            names = list(map(rendered, paths)) if isinstance(paths, list) else []
            if not names or None in names:
                raise Xgb2SqlError(
                    f"{setting} in {file} is {paths!r}. Make it a list of folders. Of Jinja, only "
                    "env_var can be read, and its variable must be set or have a default."
                )
            self._folders[setting] = [folder / str(name) for name in names]

        self._present = {
            setting: sorted(
                path
                for folder in folders
                for path in folder.rglob("*")
                if path.suffix in (".sql", ".yml") and path.is_file()
            )
            for setting, folders in self._folders.items()
        }
        self._texts = {path: _text(path) for paths in self._present.values() for path in paths}
        self._wanted: dict[Path, str] = {}
        self._changed: dict[Path, str] = {}  # the owner of each that is to be written or removed
        self._stored: dict[Path, bytes] = {}
        self._folded: list[str] = []

    @property
    def owners(self) -> set[str]:
        return set(filter(None, map(_owner, self._texts.values())))

    def has_model(self, name: str) -> bool:
        return any(path.name == f"{name}.sql" for path in self._present["model-paths"])

    def place(self, owner: str, files: list[File]) -> None:
        """These are to be all the generated files of that dbt model."""
        ours = [path for path, text in self._texts.items() if _owner(text) == owner]
        wanted: dict[Path, str] = {}
        for file in files:
            # dbt knows a SQL file by its name, wherever it lies.
            rivals = [p for p in self._present[file.setting] if p.name == file.name]
            rivals = [p for p in rivals if p in ours] or [p for p in rivals if p.suffix == ".sql"]
            path = rivals[0] if rivals else self._folders[file.setting][0] / file.name
            if path in self._wanted:
                raise Xgb2SqlError(f"Two models need the file {path}. Rename {owner}.")
            wanted[path] = _stamped(file, owner)
        self._wanted |= wanted
        self._folded += (file.name for file in files if file.folded)
        self._changed |= {p: owner for p in [*wanted, *ours] if self._texts.get(p) != wanted.get(p)}
        if self.check and any(FIRST_STAMP in self._texts[path].partition("\n")[0] for path in ours):
            note(f"Release 0.1 wrote the files of {owner}. Regenerating will update them.")

    def store(self, path: Path, content: bytes, folded: bool = False) -> None:
        """A file that is ours by its name, and has no stamp."""
        self._folded += [path.name] * folded
        self._stored[path] = content

    def update(self, force: bool) -> DbtChanges:
        written = {p: self._wanted[p].encode() for p in self._changed if p in self._wanted}
        written |= {p: new for p, new in self._stored.items() if not _holds(p, new)}
        removed = [path for path in self._changed if path not in self._wanted]
        if not self.check:
            for path, owner in () if force else self._changed.items():
                _require_ours(path, self._texts.get(path), owner)
            contents = {Destination(p, OURS): new for p, new in written.items()}
            path = self.folder / ".gitattributes"
            if contents and (attributes := _with_folded(path, self._folded, removed)):
                contents[Destination(path, ATTRIBUTES)] = written[path] = attributes
            write_files(contents, removed)
        unchanged = [path for path in [*self._wanted, *self._stored] if path not in written]
        return DbtChanges(list(written), removed, unchanged)


def _with_folded(path: Path, names: list[str], removed: list[Path]) -> bytes | None:
    """A .gitattributes that has a line for each of these files, or None if it needs no change.

    A bare name matches in any folder, so the files can still be moved.
    """
    old = read_bytes(path) if path.exists() else b""
    stale = {f"{file.name} {FOLDED}".encode() for file in removed}
    lines = [line for line in old.splitlines() if line not in stale]
    named = {word for line in lines for word in line.split()[:1]}
    lines += (f"{name} {FOLDED}".encode() for name in names if name.encode() not in named)
    end = b"\r\n" if b"\r\n" in old else b"\n"
    return None if lines == old.splitlines() else b"".join(line + end for line in lines)


def _holds(path: Path, content: bytes) -> bool:
    return path.exists() and read_bytes(path).splitlines() == content.splitlines()


def _text(path: Path) -> str:
    """Git may have changed the line ends, and that is no edit."""
    return read_bytes(path).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _stamped(file: File, owner: str) -> str:
    stamp = f"{MARK} for dbt model {owner}. Edit {RECORD} instead. Checksum {checksum(file.text)}"
    return (
        f"# {stamp}\n{file.text}" if file.name.endswith(".yml") else f"{{# {stamp} #}}\n{file.text}"
    )


def _owner(text: str) -> str | None:
    return stamp["owner"] if (stamp := STAMP.match(text)) else None


def _require_ours(path: Path, text: str | None, owner: str) -> None:
    if text is None:
        return
    if not (stamp := STAMP.match(text)) or stamp["owner"] != owner:
        raise Xgb2SqlError(
            f"{path} exists, and xgb2sql did not write it for {owner}. Choose another "
            f"{flag('name')}, or overwrite it with {flag('force', True)}."
        )
    if stamp["checksum"] != checksum(text[stamp.end() :]):
        raise Xgb2SqlError(
            f"{path} was edited after xgb2sql wrote it. Move the edits to {RECORD}, which takes "
            f"descriptions and dbt config, or discard them with {flag('force', True)}."
        )
