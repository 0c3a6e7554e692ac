"""The commands. Each is a thin layer over a public function."""

import gc

import click

from xgb2sql.cli.commands import calibration, compare, compile_, dbt, drift, inspect, report, verify
from xgb2sql.cli.shell import Group


@click.group(
    cls=Group,
    commands=[compile_, verify, inspect, dbt, calibration, drift, compare, report],
    subcommand_metavar="[COMMAND] MODEL [OPTIONS]",
    options_metavar="",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="xgb2sql-compiler", message="xgb2sql %(version)s")
def main() -> None:
    """Compile an XGBoost model to SQL that gives your Python's answer on every row.

    \b
      xgb2sql model.json --dialect postgres --table customers --keep id
      xgb2sql verify model.json --dialect postgres

    Without a command, MODEL is compiled: see xgb2sql compile --help. The exit status is 1 when a
    check fails, and 2 for bad input.
    """
    gc.set_threshold(1_000_000)  # a model is many small objects, and none of them is garbage
