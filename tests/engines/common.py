"""What the executors share."""

import os
import shutil
import socket
from pathlib import Path

import pytest

INSTALLED = Path(__file__).parents[2] / ".engines"  # by make engines
OLDER = bool(os.environ.get("XGB2SQL_OLDER"))  # make older sets it, and puts their packages first


def require(present, remedy):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)


def columns_of(names, rows):
    assert len(set(names)) == len(names), names
    return {name: [row[i] for row in rows] for i, name in enumerate(names)}


def program(engine, name):
    return shutil.which(name, path=INSTALLED / engine / "bin") or shutil.which(name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
