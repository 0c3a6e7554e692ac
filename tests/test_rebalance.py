import numpy as np
import pytest

import xgb2sql
from tests import zoo
from tests.zoo import assert_close


def corrected(p, trained, true):
    a, b = p * true / trained, (1 - p) * (1 - true) / (1 - trained)
    return a / (a + b)


@pytest.mark.parametrize(("trained", "true"), [(0.5, 0.055), (0.1, 0.6)])
def test_binary_rates(engine, trained, true):
    case = zoo.case("binary")
    p = corrected(case.predict()[:, 0], trained, true)
    expected = {"probability": p, "predicted_class": p > 0.5, "margin": np.log(p / (1 - p))}
    assert_close(case.score(engine, train_rate=trained, true_rate=true), expected)


@pytest.mark.parametrize("kind", ["multiclass", "softmax"])
def test_class_rates(duck, kind):
    case, trained, true = zoo.case(kind), np.array([0.3, 0.3, 0.4]), np.array([0.9, 0.07, 0.03])
    a = np.column_stack([case.expected()[f"probability_{i}"] for i in range(3)]) * true / trained
    expected = zoo.named("probability", a / a.sum(axis=1, keepdims=True))
    actual = case.score(duck, train_rate=trained, true_rate=true, margin=False)
    assert_close(actual, expected | {"predicted_class": a.argmax(axis=1)})


@pytest.mark.parametrize(
    ("options", "odds_factor"),
    [
        ({"negative_fraction": 0.1}, 0.1),
        ({"undo_class_weight": True}, 1 / 5),
        ({"negative_fraction": 0.1, "undo_class_weight": True}, 0.1 / 5),
        ({"train_rate": 0.5, "true_rate": 0.2, "undo_class_weight": True}, 0.25 / 5),
    ],
)
def test_other_ways_to_state_the_imbalance(duck, options, odds_factor):
    case = zoo.case("weighted")
    p = case.predict()[:, 0]
    expected = p * odds_factor / (p * odds_factor + 1 - p)
    assert_close({"p": case.score(duck, **options)["probability"]}, {"p": expected})
    assert xgb2sql.verify(case.booster, **options)


@pytest.mark.parametrize(
    ("kind", "trained", "true"),
    [
        ("logitraw", 0.5, 0.01),
        ("fraction", 0.5, 1e-6),
        ("long_binary", 0.001, 0.999),
        ("multilabel", [0.5, 0.5], [0.1, 0.2]),
        ("softmax", [0.333, 0.333, 0.333], [0.98, 0.01, 0.01]),
    ],
)
def test_verify_knows_of_rebalancing(kind, trained, true):
    assert xgb2sql.verify(zoo.case(kind).booster, train_rate=trained, true_rate=true)


def test_notes(cli, saved):
    assert cli(saved("binary")).stderr == ""
    assert "--undo-class-weight" in cli(saved("weighted")).stderr
    assert "--threshold" in cli(saved("weighted"), "--undo-class-weight").stderr
    assert cli(saved("weighted"), "--undo-class-weight", "--threshold", 0.1).stderr == ""


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("binary", "--train-rate 0.5", "go together"),
        ("binary", "--true-rate 0.5", "go together"),
        ("binary", "--train-rate 0.5 --true-rate 5.5", "above 0 and below 1"),
        ("binary", "--train-rate 0 --true-rate 0.1", "above 0 and below 1"),
        ("binary", "--train-rate 1 --true-rate 0.1", "above 0 and below 1"),
        ("binary", "--train-rate nan --true-rate 0.1", "above 0 and below 1"),
        ("binary", "--train-rate 0.5,0.5 --true-rate 0.9,0.1", "needs 1"),
        ("binary", "--train-rate 0.5 --true-rate 0.1 --negative-fraction 0.1", "twice"),
        ("binary", "--negative-fraction 10", "at most 1"),
        ("binary", "--undo-class-weight", "no scale_pos_weight"),
        ("multiclass", "--train-rate 0.5 --true-rate 0.1", "needs 3"),
        ("multiclass", "--train-rate 0.3,0.3,0.3 --true-rate 0.8,0.1,0.1", "sums to 0.9"),
        ("multiclass", "--negative-fraction 0.1", "binary models"),
        ("regression", "--train-rate 0.5 --true-rate 0.1", "log-odds"),
        ("hinge", "--negative-fraction 0.1", "log-odds"),
    ],
)
def test_refusals(refused, saved, kind, flags, message):
    assert message in refused(saved(kind), *flags.split())
