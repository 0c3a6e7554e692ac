"""What the user wants in the dbt project."""

import re
from collections.abc import Mapping
from dataclasses import field
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.dbt.jinja import literal, template
from xgb2sql.options import Statement
from xgb2sql.options.dbt import TargetOptions
from xgb2sql.reports.drift import require_limit

RECORD, STORE = "xgb2sql.yml", "xgb2sql_files"  # beside dbt_project.yml
MAX_NAME_LENGTH = 42  # with _part_NN and dbt's __dbt_backup, that is Postgres's 63 bytes


def part_name(name: str, number: int) -> str:
    return f"{name}_part_{number}"


def terms_name(name: str, number: int) -> str:
    return f"{name}_term_{number}"


def drift_name(name: str) -> str:
    return f"{name}_drift"


class Target(TargetOptions):
    name: str
    unique_key: tuple[str, ...] = ()  # the option, in one spelling
    ref_is_local: bool = False  # a model's own name may have a dot
    team: Mapping[str, Any] = field(default_factory=dict)  # by TeamKeys

    def __post_init__(self) -> None:
        if (
            not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", self.name)
            or len(self.name) > MAX_NAME_LENGTH
        ):
            raise Xgb2SqlError(
                f"{flag('name')} {self.name!r} will not do for a dbt model. Use up to "
                f"{MAX_NAME_LENGTH} letters, digits and underscores, as in churn_scores."
            )
        if bool(self.ref) == bool(self.source):
            raise Xgb2SqlError(
                f"Say what to score, with one of {flag('ref', 'MODEL')} and "
                f"{flag('source', 'SOURCE.TABLE')}."
            )
        if re.search(r"[(){}]|^\.|\.(sql|csv|)$", given := self.ref or self.source or ""):
            raise Xgb2SqlError(
                f"{given!r} is not a bare name. Write {flag('ref')} customers or {flag('source')} "
                "raw.customers."
            )
        if self.source and not re.fullmatch(r"[^.]+\..+", self.source):
            raise Xgb2SqlError(
                f"{flag('source')} {self.source!r} lacks a part. Write it as raw.customers."
            )
        if self.ref and self.ref.lower() == self.name.lower():
            raise Xgb2SqlError(
                f"{flag('name')} and {flag('ref')} are the same model. Give the scores their own "
                "name."
            )
        if (self.materialized == "incremental") != bool(self.unique_key):
            raise Xgb2SqlError(
                f"{flag('materialized', 'incremental')} and {flag('unique_key')} go together. Give "
                "both."
            )
        if self.scored_at and self.materialized == "view":
            raise Xgb2SqlError(
                f"A view scores its rows whenever it is read. Leave out {flag('scored_at', True)}."
            )
        for keyword, share in ("warn_unseen", self.warn_unseen), ("fail_unseen", self.fail_unseen):
            if not 0 <= share <= 1:
                raise Xgb2SqlError(f"{flag(keyword)} is {share:g}. Give a share, from 0 to 1.")
        require_limit(self.max_psi)
        if self.reference is None and self.max_psi != Target.max_psi:
            raise Xgb2SqlError(
                f"{flag('max_psi')} limits the drift from {flag('reference')}. Give that too."
            )

    @property
    def upstream(self) -> str:
        """Jinja for the relation to score."""
        names = (self.source or self.ref or "").split(".", 0 if self.ref_is_local else 1)
        return f"{'source' if self.source else 'ref'}({', '.join(map(literal, names))})"

    @property
    def config(self) -> dict[str, Any]:
        """The team's dbt config."""
        config = dict(self.team.get("config", {}))
        if ours := sorted(config.keys() & {"materialized", "unique_key"}):
            raise Xgb2SqlError(f"{ours[0]} shapes the SQL. Move it out of config, one level up.")
        if both := sorted(config.keys() & self.team.keys() & {"schema", "tags"}):
            raise Xgb2SqlError(f"{both[0]} stands both in config and beside it. Keep one.")
        if not isinstance(meta := config.pop("meta", None) or {}, Mapping):
            raise Xgb2SqlError("meta in config is not a mapping. Write it as {key: value}.")
        owner = {"owner": template(self.team["owner"])} if "owner" in self.team else {}
        beside = {key: self.team[key] for key in ("schema", "tags") if key in self.team}
        return beside | config | {"meta": {**meta, **owner}}

    @property
    def drift(self) -> str:
        return drift_name(self.name)

    @property
    def stored_predictor(self) -> str:
        return f"{STORE}/{self.name}.predictor.json"

    @property
    def stored_reference(self) -> str:
        return f"{STORE}/{self.name}.reference.json"

    @property
    def statement(self) -> Statement:
        return "view" if self.materialized == "view" else "table"

    @property
    def guard(self) -> str:
        return f"guard_{self.name}"

    @property
    def range_test(self) -> str:
        return f"{self.name}_is_probability"

    @property
    def band_test(self) -> str:
        return f"{self.name}_is_band"
