"""The page for a reviewer."""

import hashlib
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xgb2sql
from tests import zoo
from xgb2sql.reports.page.charts import ticks
from xgb2sql.sql.trees.cases import TreeWriter

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(400, 3)).round(3), columns=["a", "b", "c"])
Y = (2 * ROWS.a + ROWS.b + ROWS.c / 2 + RNG.logistic(size=400) > 0.5).astype(int)
BANDS = {"A": 540, "B": 480, "C": None}


class Read(HTMLParser):
    """A page's tags, and for each section its text and the rows of its tables."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text = set(), set(), {}, {}
        self._open = self._section = None
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self._open = tag
        if tag == "tr":
            self.rows.setdefault(self._section, []).append([])

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        if self._open == "h2":
            self._section = data
        elif self._open in ("td", "th"):
            self.rows[self._section][-1].append(data)
        self.text[self._section] = self.text.get(self._section, "") + data

    def table(self, section):
        return {first: rest for first, *rest in self.rows[section]}


def classifier():
    return xgboost.XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1)


@pytest.fixture(scope="module")
def model():
    return classifier().fit(ROWS, Y)


@pytest.fixture(scope="module")
def page(model, tmp_path_factory):
    predictor = xgb2sql.compile(model, points=(600, 50, 20), bands=BANDS, threshold=0.3)
    path = tmp_path_factory.mktemp("report") / "r.html"
    assert predictor.report(
        path, data=ROWS, label=Y, reference=ROWS.assign(b=ROWS.b + 1), reasons=2
    )
    return Read(path)


def test_the_measures_are_scikit_learns(page, model):
    p, rows = model.predict_proba(ROWS)[:, 1], page.rows["Calibration and ranking"]
    shown = dict(zip(rows[0], rows[1], strict=True))
    for name, measure in (
        ("AUC", roc_auc_score),
        ("Log loss", log_loss),
        ("Brier score", brier_score_loss),
    ):
        assert shown[name] == f"{measure(Y, p):.4f}"


def test_the_rates_of_the_bands_and_the_classes(page, model):
    p = model.predict_proba(ROWS)[:, 1]
    points = 600 + 20 * np.log2((1 - p) / p / 50)
    for band, y in Y.groupby(np.select([points >= 540, points >= 480], ["A", "B"], "C")):
        wanted = [str(len(y)), f"{p[y.index].mean():.2%}", f"{y.mean():.2%}"]
        assert [page.table("Bands")[band][i] for i in (1, 3, 4)] == wanted
    declined, policy = p > 0.3, page.table("Decision policy")
    assert policy["1"] == [
        str(declined.sum()),
        f"{declined.mean():.2%}",
        f"{Y[declined].mean():.2%}",
    ]
    assert policy["class"] == ["1 where its probability is above 0.3, and otherwise 0."]
    assert policy["bands"] == ["By points: A from 540, B from 480, C below that."]
    assert "Up to 2 reasons that raise" in policy["reasons"][0]


def test_importance_is_how_far_the_models_own_score_moves(page, model):
    order = sorted(ROWS.index, key=lambda i: hashlib.md5(b"%d" % (i + 1)).hexdigest())
    rows, shown = ROWS.loc[order], page.table("Importance")
    assert list(shown)[1:] == ["a", "b", "c"]
    for name in ROWS:
        shuffled = rows.assign(**{name: np.roll(rows[name], -1)})
        change = abs(model.predict_proba(shuffled) - model.predict_proba(rows))[:, 1].mean()
        assert float(shown[name][0]) == pytest.approx(change, abs=6e-5)


def test_drift_verification_and_versions(page, model):
    assert [page.table("Drift")[name][0] for name in "ab"] == ["none", "large"]
    assert page.text["Verification"].count("OK: the SQL gives") == 2
    assert page.table("Versions")["data"] == ["a DataFrame: 400 rows, 400 of them with a score"]


def test_it_needs_nothing_from_outside(page):
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"url\(|@import", page.text[None])


def test_what_is_done_to_each_column(tmp_path):
    rows = ROWS.assign(home=np.where(ROWS.c > 0, "own", "rent"), b=ROWS.b.where(ROWS.c < 1))
    steps = make_column_transformer(
        (OneHotEncoder(drop="first"), ["home"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["b"]),
        ("passthrough", ["a"]),
    )
    pipeline = make_pipeline(steps, classifier()).fit(rows, Y)
    shown = Read(xgb2sql.report(pipeline, tmp_path / "r.html", data=rows).path).table("Inputs")
    assert shown["a"] == ["number", "used as it is", "the model's own rule"]
    assert shown["b"] == ["number", "rescaled or binned", "filled in"]
    assert shown["home"] == ["text label: 'own', 'rent'", "encoded", "no score", "no score"]

    def prepare(rows):
        return pd.DataFrame({"burden": (rows.a + 2) / rows.c.clip(lower=1), "b": rows.b.fillna(0)})

    model = classifier().fit(prepare(rows), Y)
    page = xgb2sql.report(model, tmp_path / "r.html", data=rows, prepare=prepare)
    assert page.ok and Read(page.path).table("Inputs")["burden"] == ["(a + 2) / clip(c, 1, inf)"]


def test_frozen_code_is_verified_on_the_rows_that_it_was_compiled_with(tmp_path):
    def prepare(rows):
        return rows - rows.mean()

    model = classifier().fit(prepare(ROWS), Y)
    predictor = xgb2sql.compile(model, prepare=prepare, data=ROWS, freeze=True)
    text = Read(predictor.report(tmp_path / "r.html", data=ROWS[:50]).path).text["Verification"]
    assert re.search(r"this report\s+Not run.*compiled with\s+resultOK: .* 400 rows", text, re.S)


def test_users_text_stays_text_and_no_row_enters(tmp_path):
    odd = "\"'></svg></td><script>alert(1)</script>&amp;"
    rows = ROWS.assign(**{odd: np.where(ROWS.a > 0, odd, "plain")}).drop(columns="a")
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [odd]), ("passthrough", ["b"])
    )
    pipeline = make_pipeline(steps, classifier()).fit(rows, Y)
    predictor = xgb2sql.compile(
        pipeline, data=rows, class_labels=["no", odd], bands={odd: 0.5, "B": None}
    )
    today = rows.assign(b=rows.b.where(rows.index > 0, 987654.25), name="Secret Name")
    today.loc[100:, odd] = "Secret Label"
    found = predictor.report(
        tmp_path / "r.html",
        data=today,
        label=np.where(Y, odd, "no"),
        reference=today,
        reasons=1,
        reason_labels={"b": odd},
    )
    page = Read(found.path)
    assert "script" not in page.tags and "<script" not in found._repr_html_()
    assert all(odd in page.table(name) for name in ("Inputs", "Decision policy", "Bands", "Drift"))
    assert not re.search(r"Secret|987,?654", found.path.read_text("utf-8"))


def test_a_failed_verification_is_on_the_page_without_its_rows(cli, model, monkeypatch):
    model.save_model("m.json")
    ROWS.assign(a=123.456).to_csv("r.csv")
    leaf = TreeWriter.leaf
    monkeypatch.setattr(TreeWriter, "leaf", lambda self, value: leaf(self, value + 0.1))
    result = cli("report", "m.json", "--data", "r.csv", "-o", "r.html")
    assert result.exit_code == 1 and "Worst rows" in result.stderr
    assert "FAILED" in Read("r.html").text[None] and "123.4" not in Path("r.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("kind", "why"),
    [
        ("regression", "Mean absolute error"),
        ("hinge", "binary:hinge gives none"),
        ("multilabel", "several labels"),
        ("quantiles", "gives none"),
        ("linear", "2: AUC"),
        ("fraction", "1: AUC"),
        ("no_splits", "1: AUC 0.500"),
    ],
)
def test_every_kind_of_model_gets_every_section(tmp_path, kind, why):
    rows = zoo.frame(60, seed=1).assign(y=[0, 1, 2 if kind == "linear" else 1] * 20)
    found = xgb2sql.report(zoo.case(kind).booster, tmp_path / "r.html", data=rows, label="y")
    page = Read(found.path)
    assert found.ok and len(page.text) == 10
    assert why in page.text["Calibration and ranking"]
    assert "no bands" in page.text["Bands"] and "no rows to compare with" in page.text["Drift"]


def test_the_command_writes_the_same_bytes_and_replaces_only_a_report(cli, refused, model):
    model.save_model("m.json")
    ROWS.assign(y=Y).to_csv("r.csv")
    Path("index.html").write_text("<!DOCTYPE html>\n<p>mine")
    command = "report", "m.json", "--data", "r.csv", "--label", "y", "-o"
    assert cli(*command, "r.html").exit_code == 0
    first = Path("r.html").read_bytes()
    assert cli(*command, "r.html").exit_code == 0
    assert "the model's classes are" in refused(*command, "r.html", "--label", "a")
    assert Path("r.html").read_bytes() == first

    assert "is not a report that xgb2sql wrote" in refused(*command, "index.html")
    assert Path("index.html").read_text().endswith("mine")
    for name in "r.csv", "m.json":
        assert "one of the inputs" in refused(*command, name)
    assert "Pass -o" in refused(*command[:-1])
    for name in "r.pdf", "-":
        assert "End its name in .html" in refused(*command, name) and not Path(name).exists()


def test_the_page_names_no_folder_and_counts_rows_without_a_score(model, tmp_path):
    (folder := tmp_path / "private").mkdir()
    rows = ROWS[model.feature_names_in_].dropna()
    rows.to_parquet(data := folder / "r.parquet")
    first = rows.columns[0]
    cut = float(rows[first].median())
    predictor = xgb2sql.compile(model, prepare=lambda raw: raw[raw[first] > cut], data=rows)
    html = predictor.report(folder / "r.html", data=data, reference=data).path.read_text("utf-8")
    assert "r.parquet" in html and "private" not in html
    assert f"<b>{(rows[first] <= cut).sum():,}</b><span>without a score" in html


@given(st.floats(-(2.0**60), 2.0**60, width=32), st.floats(0, 2.0**60, width=32))
def test_ticks_are_few_and_cover_the_range(low, span):
    found = ticks(low, high := low + span)
    slack = 1e-6 * (found[1] - found[0])
    assert 2 <= len(found) <= 9 and found[0] <= low + slack and high - slack <= found[-1]
