"""The README's first screen does what it shows."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from xgboost import XGBClassifier

from tests.conftest import on
from tests.zoo import assert_close, by_id

README = (Path(__file__).parent.parent / "README.md").read_text()


@on("postgres")
def test_from_a_fitted_model_to_a_scored_table(engine, cli, capsys):
    rng, count = np.random.default_rng(0), 2_000
    raw = pd.DataFrame({"months": rng.integers(1, 72, count)})
    raw["plan"] = rng.choice(["basic", "family", "pro"], count)
    raw[["debt", "income"]] = rng.uniform(0, 100, (count, 2))
    _, python, sql, shell, *_ = re.findall(r"(?s)```\w+\n(.*?)```", README)
    exec(python.partition("predictor =")[0], names := {})
    X = names["features"](raw)
    risk = X.plan_basic * 2 - X.months / 25 + (X.burden > 1) * 2 + rng.logistic(size=count)
    model = XGBClassifier(n_estimators=3, max_depth=1, learning_rate=1).fit(X, risk > 0)

    exec(python, {"model": model, "raw": raw})
    printed = " ".join(capsys.readouterr().out.split())
    assert "OK" in printed
    assert re.search(".*".join(re.escape(" ".join(x.split())) for x in sql.split("...")), printed)

    engine.load("customers", pa.table({"id": raw.index, **{name: list(raw[name]) for name in raw}}))
    assert cli(*shlex.split(shell.replace("\\\n", "").split("&&")[0])[1:]).exit_code == 0
    engine.run(Path("churn.sql").read_text())
    expected = {"probability": model.predict_proba(X)[:, 1], "predicted_class": model.predict(X)}
    assert_close(by_id(engine.run("TABLE churn_scores")), expected)
