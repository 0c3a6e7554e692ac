"""verify and the emitted check pass on right explanations, and fail on wrong ones."""

import json

import pytest

import xgb2sql
from tests import explained, zoo
from tests.conftest import explaining
from xgb2sql.frontends.xgboost.oracle import BoosterOracle
from xgb2sql.passes import twigs
from xgb2sql.sql.explain import terms
from xgb2sql.sql.syntax.query import Query

BOTH = {"contributions": True, "reasons": 2}


def check(engine, case, **options):
    """The result of the last query among the emitted statements."""
    settings = case.settings(engine, keep=(), **options)
    results = [engine.run(sql) for sql in xgb2sql.verification_sql(case.booster, **settings)]
    found = [result for result in results if "mismatches" in result]
    return {name: values[0] for name, values in found[-1].items()}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {"train_rate": 0.5, "true_rate": 0.1, "threshold": 0.1}),
        ("binary", {"explain_where": "probability > 0.6", "reason_direction": "down"}),
        ("categorical", {"dialect": "bigquery"}),
        ("multiclass", {"dialect": "snowflake", "reason_labels": {"price": "x", "flag": "x"}}),
        ("linear", {"dialect": "spark"}),
        ("poisson", {"offset": "LN(price)", "dialect": "postgres"}),
        ("sentinel", {"dialect": "databricks"}),
        ("no_splits", {}),
        ("long_forest", {"max_bytes": 54_000}),
    ],
)
def test_verify_passes(kind, options):
    case = zoo.case(kind)
    report = xgb2sql.verify(case.booster, **BOTH, **case.options, **options)
    assert report.ok, report
    assert "pred_contribs" in report.method


@pytest.mark.slow
@pytest.mark.xdist_group("postgres")
def test_verify_on_a_server(postgres):
    options = {"connection": postgres.address, "explain_where": "predicted_class = 1", **BOTH}
    assert xgb2sql.verify(zoo.case("multiclass").booster, **options).ok


@explaining
def test_the_emitted_check_passes(engine):
    found = check(engine, zoo.case("binary"), explain_where="probability > 0.6", **BOTH)
    assert found["mismatches"] == 0
    assert 0 < found["rows_explained"] < found["rows_checked"]


@pytest.mark.filterwarnings("ignore::xgb2sql.Note")
def test_the_emitted_check_loads_and_drops_its_tables(duck):
    assert check(duck, zoo.case("long_forest"), max_bytes=54_000, **BOTH)["mismatches"] == 0
    assert duck.tables() == set()


def wrong_cover(step):
    return step._replace(share=step.share * 1.01)


def wrong_bound(step):
    """The highest bin that passes no longer does."""
    return step._replace(bins=step.bins ^ 1 << step.bins.bit_length() - 1)


@pytest.mark.parametrize("options", [{"contributions": True}, {"reasons": 2}])
@pytest.mark.parametrize("fault", [wrong_cover, wrong_bound])
def test_one_wrong_step_of_one_twig_fails(duck, monkeypatch, fault, options):
    def damaged(*arguments):
        first, *others = twigs.twigs(*arguments)
        feature, step = next(iter(first.path.items()))
        return [first._replace(path={**first.path, feature: fault(step)}), *others]

    monkeypatch.setattr(terms, "twigs", damaged)
    case = zoo.case("binary")
    report = xgb2sql.verify(case.booster, **options)
    assert not report.ok
    assert report.worst[0].column.startswith(("contribution", "reason"))
    assert check(duck, case, **options)["mismatches"] > 0
    assert not xgb2sql.verify(case.booster, explain_where="probability > 2", **options).ok


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("THEN 'price'", "THEN 'ratio'"),
        ("push DESC", "push"),
        ("push > 0.0e0", "TRUE"),
        ("(probability > 0.3)", "(probability > 0.4)"),
        ("(probability > 0.3)", "TRUE"),
    ],
)
def test_wrong_reasons_fail(duck, monkeypatch, right, wrong):
    monkeypatch.setattr(Query, "__str__", lambda self: "\n".join(self.lines).replace(right, wrong))
    case, options = zoo.case("binary"), {"reasons": 3, "explain_where": "probability > 0.3"}
    assert not xgb2sql.verify(case.booster, **options).ok
    assert check(duck, case, **options)["mismatches"] > 0


def test_contributions_that_miss_their_own_margin_are_no_judge(monkeypatch):
    own = BoosterOracle.contributions
    monkeypatch.setattr(BoosterOracle, "contributions", lambda *given: own(*given) * 1.001)
    for function in xgb2sql.verify, xgb2sql.verification_sql:
        with pytest.raises(xgb2sql.Xgb2SqlError, match="says nothing against the SQL"):
            function(zoo.case("binary").booster, reasons=1)


def test_a_dump_says_that_its_explanations_were_not_checked(tmp_path):
    case = zoo.case("regression")
    case.booster.dump_model(tmp_path / "dump.txt", with_stats=True)
    report = xgb2sql.verify(
        tmp_path / "dump.txt",
        objective="reg:squarederror",
        base_score=float(
            case.predict()[0, 0] - case.booster.inplace_predict(case.rows[:1], base_margin=[0])[0]
        ),
        data=case.rows[:50],
        expected=case.predict()[:50],
        reasons=1,
    )
    assert "Not covered: contributions and reasons" in str(report)
    assert "pred_contribs" not in report.method


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("binary", ["--reasons", 0], "--reasons is 0"),
        ("binary", ["--reasons", 5], "only 4 input columns"),
        ("binary", ["--explain-where", "probability > 0"], "does nothing without --contributions"),
        ("binary", ["--contributions", "--reason-direction", "down"], "without --reasons N"),
        ("binary", ["--reasons", 1, "--explain-output", 1], "--reason-direction"),
        ("multiclass", ["--reasons", 1, "--explain-output", 3], "there is no '3'"),
        ("targets", ["--reasons", 1], "Say which to explain"),
        ("binary", ["--reasons", 1, "--explain-where", "probabilty > 0"], "mean 'probability'"),
        ("binary", ["--reasons", 1, "--explain-where", "margin > 0"], "Add --margin"),
        ("binary", ["--reasons", 1, "--explain-where", "probability"], "is not a condition"),
        ("binary", ["--reasons", 1, "--explain-where", "1 = 1; SELECT 1"], "is not a condition"),
        ("binary", ["--reasons", 1, "--explain-where", "RANDOM() < 0.1"], "is not a condition"),
        ("binary", ["--reasons", 1, "--keep", "reason_1"], "name of an output column"),
    ],
)
def test_bad_options_are_refused(refused, saved, kind, flags, message):
    assert message in refused("compile", saved(kind), *flags)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"prise": "x"}', "Did you mean 'price'"),
        ('{"price": 3}', "Give it some words"),
        ('{"price": " "}', "Give it some words"),
        ('["price"]', "should be of the form"),
        ("price,Price", "labels.json"),
    ],
)
def test_bad_labels_are_refused(refused, saved, tmp_path, content, message):
    (tmp_path / "labels.json").write_text(content)
    assert message in refused("compile", saved(), "--reasons", 1, "--reason-labels", "labels.json")


def test_labels_from_a_file(cli, saved, tmp_path):
    labels = {"price": "Dépenses"}
    (tmp_path / "labels.json").write_text(json.dumps(labels, ensure_ascii=False), "utf-8-sig")
    result = cli("compile", saved(), "--reasons", 1, "--reason-labels", "labels.json")
    assert result.stdout == xgb2sql.to_sql(saved(), reasons=1, reason_labels=labels)


def test_a_dump_without_statistics_is_refused(refused, tmp_path):
    zoo.case("regression").booster.dump_model(tmp_path / "dump.txt")
    flags = "--objective", "reg:squarederror", "--base-score", 0, "--contributions"
    assert "a dump without statistics" in refused("compile", "dump.txt", *flags)


def test_negative_covers_are_refused():
    def negated(covers, tree):
        covers[1] = -1.0

    with pytest.raises(xgb2sql.Xgb2SqlError, match="cover"):
        xgb2sql.to_sql(explained.with_covers(zoo.case("binary").booster, negated), reasons=1)


@pytest.mark.parametrize(("name", "why"), [("baseline", "two outputs"), ("x" * 60, "63 bytes")])
def test_a_contribution_that_cannot_be_named_is_refused(name, why):
    booster = zoo.case("binary").renamed([name, "b", "c", "d"]).booster
    with pytest.raises(xgb2sql.Xgb2SqlError, match=why):
        xgb2sql.to_sql(booster, dialect="postgres", contributions=True, statement="table", name="t")


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_PATH_FEATURES", 2, "tests 3"), ("MAX_SLOTS", 20, "20 steps"), ("MAX_BYTES", 500, "500")],
)
def test_what_is_out_of_reach_is_refused_with_the_figure(monkeypatch, limit, value, message):
    monkeypatch.setattr(terms, limit, value)
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        xgb2sql.to_sql(zoo.case("binary").booster, reasons=1)
