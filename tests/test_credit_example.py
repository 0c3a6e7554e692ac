import re
import runpy
from pathlib import Path

import pytest

import xgb2sql

EXAMPLE = Path(__file__).parent.parent / "examples/credit.py"


@pytest.mark.thorough
def test_from_training_to_retraining(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made, printed = runpy.run_path(str(EXAMPLE)), capsys.readouterr().out
    assert "OK: the SQL gives" in printed and "FAILED" not in printed
    assert re.search(r"defaults +\d{3}\.\d+ +[DE] +(Card balances|Recent late|The amount)", printed)
    assert made["page"].ok and "Recent late payments" in made["page"].path.read_text("utf-8")
    assert made["comparison"].inputs_added == ("inquiries",)
    assert re.search(r"The AUC rose by .* is beyond chance", printed)

    # The two files hold the whole policy, so they compare as the live models did.
    files = "build/credit/champion.json", "build/credit/challenger.json"
    again = xgb2sql.compare(*files, data=made["test"], label="outcome")
    assert again.bands == made["comparison"].bands
