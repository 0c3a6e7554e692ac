"""Reading users' files, and writing ours so that a failure changes nothing."""

import glob
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError

MAX_FILE_BYTES = 2**30
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")


def read_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise Xgb2SqlError(f"{path} is a folder. Give the path of the file itself.")
    try:
        with path.open("rb") as file:
            # A pipe has no size until it is read.
            data = b"" if path.stat().st_size > MAX_FILE_BYTES else file.read(MAX_FILE_BYTES + 1)
            size = max(len(data), path.stat().st_size)
    except OSError as error:
        raise Xgb2SqlError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if size > MAX_FILE_BYTES:
        raise Xgb2SqlError(
            f"{path} is larger than the limit of 1 GiB. Check the path, or save the model as "
            "UBJSON, which is smaller."
        )
    return data


class Kind(NamedTuple):
    """A kind of file that we write, and how to know an earlier one, which it may replace."""

    title: str
    suffixes: tuple[str, ...] = ()
    start: str = "(?!)"  # a regular expression


class Destination:
    """A path that can be written with nothing lost. Make it early, to refuse before the work."""

    def __init__(self, path: str | os.PathLike[str], kind: Kind, *inputs: object) -> None:
        self.path = Path(path)
        with _writing(self.path):
            if any(_is_same(self.path, source) for source in inputs):
                raise Xgb2SqlError(f"{path} is one of the inputs. Write to another file.")
            if self.path.is_dir():
                raise Xgb2SqlError(f"{path} is a folder. Give the name of a file.")
            if self.path.exists() and not _is_stream(self.path):
                _require_replaceable(self.path, kind)


def write_files(contents: Mapping[Destination, bytes], remove: Collection[Path] = ()) -> None:
    """Write every file beside its place, and only then move them all in.

    An error or Ctrl-C while they move puts the old ones back, so the set is never a mix.
    """
    for path in remove:
        with _writing(path):
            _require_writable(path)
    with ExitStack() as undo:
        drafts = {}
        for place, content in contents.items():
            with _writing(path := place.path):
                if _is_stream(path):
                    _pour(path, content)
                else:
                    drafts[path] = _draft(path.resolve(), content, undo)
        moves = {path.resolve(): draft for path, draft in drafts.items()}
        backups = [_backed_up(path, undo) for path in [*moves, *remove]]
        for path, draft in moves.items():
            with _writing(path):
                draft.replace(path)
        for path in remove:
            with _writing(path):
                path.unlink()
        undo.pop_all()
    for backup in backups:
        backup.unlink(missing_ok=True)
    for path in map(Path.resolve, [*drafts, *remove]):
        remove_abandoned_drafts(path.parent, glob.escape(path.name))


def _backed_up(path: Path, undo: ExitStack) -> Path:
    """Have `undo` make the file what it is now. Its copy is named, and cleared, as a draft is."""
    backup = path.with_name(f".{path.name}.old.{os.getpid()}.draft")
    if not path.exists():
        undo.callback(path.unlink, missing_ok=True)
        return backup
    undo.callback(backup.unlink, missing_ok=True)
    with _writing(path):
        shutil.copy2(path, backup, follow_symlinks=False)
    undo.callback(_restore, backup, path)
    return backup


def _restore(backup: Path, path: Path) -> None:
    with _writing(path):
        shutil.move(backup, path)


def remove_abandoned_drafts(folder: Path, pattern: str) -> None:
    """Remove the drafts that a killed run left of the files that match the pattern."""
    for draft in folder.glob(f".{pattern}.*.draft"):
        process = draft.suffixes[-2][1:]
        with suppress(OSError, OverflowError):
            if process.isdecimal() and not _is_running(int(process)):
                draft.unlink()


def _is_running(process: int) -> bool:
    if os.name != "posix":  # there signal 0 is no mere question, and an open draft cannot go
        return False
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Xgb2SqlError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def _is_same(path: Path, source: object) -> bool:
    with suppress(OSError):
        return isinstance(source, str | os.PathLike) and path.samefile(source)
    return False


def _require_writable(path: Path) -> None:
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):  # root has access to all
        raise Xgb2SqlError(f"{path} is read-only. Make it writable, or write to another file.")


def _require_replaceable(path: Path, kind: Kind) -> None:
    _require_writable(path)
    if path.is_file() and path.resolve().suffix.lower() in kind.suffixes:
        return
    with path.open("rb") as file:
        start = file.read(1000).decode("utf-8-sig", errors="replace")
    if start and not re.match(kind.start, start):
        remedy = f"a {kind.suffixes[0]} file" if kind.suffixes else "another file"
        raise Xgb2SqlError(
            f"{path} looks like a model or data or another file of yours, and is not {kind.title} "
            f"that xgb2sql wrote. Write to {remedy}, or remove this one first."
        )


def _is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or path.is_char_device() or path.is_fifo()


def _descriptor(path: Path) -> int | None:
    """The file descriptor of this process that the path names, as /dev/stdout names 1."""
    if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    linked = path.is_symlink() and path.exists()
    return _descriptor(path.parent / path.readlink()) if linked else None


def _pour(path: Path, content: bytes) -> None:
    """Opening /dev/stdout anew would empty the file that the shell is appending to."""
    descriptor = _descriptor(path)
    with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
        stream.write(content)


def _draft(path: Path, content: bytes, undo: ExitStack) -> Path:
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    draft.touch()
    undo.callback(draft.unlink, missing_ok=True)
    draft.write_bytes(content)
    if path.exists():
        shutil.copymode(path, draft)
    return draft
