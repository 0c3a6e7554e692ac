"""A comment numbers each tree, unless that would cost the model its plain form."""

import re

import numpy as np
import pytest
import xgboost as xgb

import xgb2sql


@pytest.fixture(scope="module")
def model():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    classes = np.digitize(rows.sum(axis=1), [-1, 1])
    return xgb.XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1).fit(rows, classes)


def test_the_numbers_are_those_of_xgboost(model):
    trees = dict(re.findall(r"/\* tree (\d+) \*/ (.*)", xgb2sql.compile(model).sql()))
    dumps = model.get_booster().get_dump()
    assert sorted(map(int, trees)) == list(range(len(dumps)))
    for number, dump in enumerate(dumps):
        written = re.findall(r"(?:THEN|ELSE) (-?\d[\d.e-]*)", trees[str(number)])
        leaves = re.findall(r"leaf=(\S+)", dump)
        assert sorted(np.float32(written)) == sorted(np.float32(leaves))


def test_the_numbers_go_before_the_plain_form_does(model):
    predictor = xgb2sql.compile(model)
    numbered = predictor.sql(dialect="bigquery")
    plain = re.sub(r"/\* tree \d+ \*/ ", "", numbered)
    limits = range(len(plain) - 400, 2 * len(plain), 400)
    forms = [predictor.sql(dialect="bigquery", max_bytes=limit) for limit in limits]
    assert "Compact form" in forms[0]
    assert list(dict.fromkeys(forms))[1:] == [plain, numbered]


def test_merged_trees_have_no_numbers():
    rows = np.random.default_rng(0).normal(size=(300, 1))
    stumps = xgb.XGBRegressor(n_estimators=20, max_depth=1, n_jobs=1).fit(rows, rows[:, 0])
    assert "/* tree" not in xgb2sql.compile(stumps).sql(merge_trees=True)
