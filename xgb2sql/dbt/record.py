"""xgb2sql.yml: how each model of a project is generated, and what its team adds."""

import json
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

import yaml

from xgb2sql.common.errors import Xgb2SqlError, note, spelling_options
from xgb2sql.common.files import read_bytes
from xgb2sql.common.text import suggest
from xgb2sql.dbt import yaml_text
from xgb2sql.dbt.target import RECORD
from xgb2sql.options import ModelOptions
from xgb2sql.options.dbt import RECORDED, ModelKey, TeamKeys
from xgb2sql.options.declaration import checked, declared, without_python_only

VERSION = 1
EMPTY = f"""\
# How each model is generated. After an edit or a retraining, run: xgb2sql dbt
# A model may also have {", ".join(declared(TeamKeys))}.
version: {VERSION}
models:
"""
KEYS = without_python_only(declared(ModelKey, TeamKeys, *RECORDED, ModelOptions))
# The dialect's default is the project's, so any dialect is worth recording.
DEFAULTS = {key: option.default for key, option in KEYS.items()} | {"dialect": None}

Entry = dict[str, Any]  # by the names in KEYS


class Record:
    """Paths are relative to the project in the file, and to the working folder in an entry."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / RECORD
        content = read_bytes(self.path) if self.path.exists() else b""
        with self._reading():
            self._encoding = yaml.reader.Reader(content).encoding or "utf-8"
            text = content.decode(self._encoding).removeprefix("\ufeff")
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text.replace("\r\n", "\n").removesuffix("\n") + "\n" if text.strip() else EMPTY
        self._models = self._parse(self._text)

    @property
    def names(self) -> list[str]:
        return list(self._models)

    def entry(self, name: str) -> Entry:
        """Empty for a model that is not listed."""
        return {
            key: self.path.parent / value if _is_path(key, value) else value
            for key, value in self._models.get(name, {}).items()
        }

    def replaced(self, name: str, entry: Entry) -> bytes | None:
        """The file with these options in place of the model's, if they differ."""
        old, text = self._models.get(name, {}), self._text
        new = _stated({k: self._relative(v) if _is_path(k, v) else v for k, v in entry.items()})
        keys = sorted({*old, *new}, key=lambda key: (key != "model", list(KEYS).index(key)))
        changed = [key for key in keys if _shown(old.get(key)) != _shown(new.get(key))]
        if not changed:
            return None
        with suppress(Xgb2SqlError, yaml.YAMLError, ValueError):
            for key in sorted(changed, key=lambda key: key not in new):
                text = yaml_text.with_value(text, ["models", name, key], new.get(key))
            if _shown(self._parse(text)) == _shown(self._models | {name: new}):
                for key in changed if old else ():
                    was, now = (
                        _shown(each[key]) if key in each else "unset" for each in (old, new)
                    )
                    note(f"{name}: {key} changes from {was} to {now}.")
                mark = "" if self._encoding == "utf-8" else "\ufeff"
                return (mark + text).replace("\n", self._newline).encode(self._encoding)
        raise Xgb2SqlError(
            f"{self.path} is written in a way, such as with anchors, that keeps xgb2sql from "
            f"changing {', '.join(changed)} for {name}. Edit it, and run xgb2sql dbt without MODEL."
        )

    def lost(self, name: str, entry: Entry) -> list[str]:
        """The recorded options of the model that this entry lacks."""
        stated = _stated(entry)
        return [key for key in self._models.get(name, {}) if key not in stated]

    @contextmanager
    def blamed(self, name: str) -> Iterator[None]:
        """What goes wrong here is mended in the file, so messages name its keys, not flags."""
        try:
            with spelling_options(as_flags=False):
                yield
        except Xgb2SqlError as error:
            if isinstance(error.args[0], str):
                error.args = (f"{name} in {self.path}: {error.args[0]}",)
            raise

    def _relative(self, path: Any) -> str:
        # The file itself may be a link, such as latest.json, which is to stay one.
        full = Path(path).parent.resolve() / Path(path).name
        with suppress(ValueError):  # another drive
            full = Path(os.path.relpath(full, self.path.parent.resolve()))
        return full.as_posix()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            cause = "save it as UTF-8, without control characters"
            if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
                cause = f"line {error.problem_mark.line + 1}: {error.problem}"
            raise Xgb2SqlError(f"{self.path} is not valid YAML ({cause}). Mend it.") from None

    def _parse(self, text: str) -> dict[str, Entry]:
        with self._reading():
            document = yaml_text.load(text)
            top = _mapping(document, str(self.path), "version: 1, and then models:")
            if str(top.get("version")).isdecimal() and int(top["version"]) > VERSION:
                raise Xgb2SqlError(f"A later release wrote {self.path}. Upgrade xgb2sql.")
            for key in top.keys() - {"version", "models"}:
                hint = suggest(key, ["version", "models"])
                raise Xgb2SqlError(f"{self.path} has no key {key!r} at its top. {hint}")
            if top.get("version") != str(VERSION):
                raise Xgb2SqlError(f"{self.path} must start with version: {VERSION}. Add that.")
            models, shape = {}, "each model's name, with its keys indented below it"
            for name, given in _mapping(top.get("models"), f"models in {self.path}", shape).items():
                with self.blamed(name):
                    models[name] = _entry(_mapping(given, "It", "model: FILE, and its options"))
            return models


def _mapping(value: Any, subject: str, shape: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise Xgb2SqlError(f"{subject} is not a mapping. Write {shape}.")
    return {str(key): item for key, item in (value or {}).items()}


def _entry(given: Mapping[str, Any]) -> Entry:
    entry = {}
    for key, value in given.items():
        if key not in KEYS:
            raise Xgb2SqlError(f"There is no key {key!r}. {suggest(key, KEYS)}")
        types, as_text = _types(KEYS[key].hint), _is_text(key)
        entry[key] = yaml_text.settled(value, as_text)
        if number := float if float in types else int if int in types else None:
            with suppress(ValueError, TypeError):  # in quotes, or 1e-3, which YAML takes for text
                entry[key] = list(map(number, value)) if isinstance(value, list) else number(value)
        if Mapping in types and as_text and isinstance(value, dict):
            for inner in (k for k, item in entry[key].items() if not _is_words(key, item)):
                raise Xgb2SqlError(f"{inner!r} under {key} is not text. Write it in quotes.")
    if entry.get("model") is None:
        raise Xgb2SqlError("It lacks its file. Add model: FILE.")
    return _stated(checked(entry, KEYS))


def _stated(entry: Entry) -> Entry:
    """In one spelling, as plain values, and without what goes without saying."""
    stated = {}
    for key, given in entry.items():
        value = _plain(given)
        if isinstance(value, list) and _is_text(key):
            value = list(map(str, value))
        if isinstance(value, list) and len(value) == 1 and _takes_one(KEYS[key].hint):
            (value,) = value
        if value not in (None, [], {}, DEFAULTS.get(key)):
            stated[key] = value
    return stated


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple | range | Set) else value


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


def _types(hint: Any) -> set[Any]:
    """Every type that it mentions, at any depth."""
    return {getattr(hint, "__origin__", hint)}.union(*map(_types, get_args(hint)))


def _is_text(key: str) -> bool:
    return not _types(KEYS[key].hint) & {bool, int, float} and key not in ("config", "categories")


def _is_words(key: str, value: Any) -> bool:
    """A reason's label may be a mapping of texts, which is checked where it is used."""
    return isinstance(value, str) or (key == "reason_labels" and isinstance(value, dict))


def _takes_one(hint: Any) -> bool:
    return bool({str, float} & set(get_args(hint)))


def _is_path(key: str, value: Any) -> bool:
    return os.PathLike in _types(KEYS[key].hint) and isinstance(value, str | os.PathLike)
