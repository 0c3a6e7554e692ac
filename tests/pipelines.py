"""A fitted pipeline of every kind, with raw rows and the pipeline's own answers for them."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cache

import category_encoders as ce
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
import xgboost
from feature_engine import discretisation, encoding, imputation, outliers, selection
from imblearn.pipeline import make_pipeline as make_sampled_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union

import xgb2sql
from tests import zoo
from xgb2sql.sql.syntax.dialect import load_dialect

SKLEARN = tuple(map(int, sklearn.__version__.split(".")[:2]))
NUMBERS, TEXTS = ["income", "debt", "age"], ["job", "home"]
JOBS = ["fixed", "freelance", "l'été", "part time", "{{ x }}"]


def frame(rows, seed, numbers="float64"):
    """`income` and `job` have missing values, `debt` many zeros, and `term` numbers as labels."""
    rng = np.random.default_rng(seed)
    jobs = rng.choice(np.array([*JOBS, np.nan], object), rows, p=[0.4, 0.2, 0.2, 0.1, 0.02, 0.08])
    return pd.DataFrame(
        {
            "income": np.where(
                rng.random(rows) < 0.1, np.nan, rng.lognormal(4, 0.7, rows).round(1)
            ),
            "debt": (rng.exponential(900, rows) * (rng.random(rows) < 0.5)).round(2),
            "age": rng.integers(18, 70, rows).astype(float),
            "term": rng.choice([12, 24, 36, 60], rows),
            "job": pd.Series(jobs, dtype=object),
            "home": pd.Series(rng.choice(["owner", "parents", "rent"], rows), dtype=object),
        }
    ).astype(dict.fromkeys(NUMBERS, numbers))


def signal(data):
    noise = np.random.default_rng(1).normal(0, 0.5, len(data))
    value = 4 - np.log(data.income.fillna(20)) + np.sqrt(data.debt) / 30 - (data.debt == 0) / 2
    value += np.sin(data.age / 8) + (data.term == 36) - (data.job == "fixed") + data.job.isna()
    return (value + (data.home == "rent") / 2 - 0.4 + noise).to_numpy(float)


def columns(numbers="passthrough", texts="drop", term="drop", **settings):
    branches = ("n", numbers, NUMBERS), ("t", texts, TEXTS), ("term", term, ["term"])
    return ColumnTransformer(list(branches), **settings)


def filled(*steps):
    return make_pipeline(SimpleImputer(strategy="median"), *steps)


def one_hot(**settings):
    return pre.OneHotEncoder(**{"handle_unknown": "ignore"} | settings)


def usual():
    return columns(filled(pre.StandardScaler()), one_hot(), "passthrough")


def classifier(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 8, "max_depth": 3, "n_jobs": 1} | settings)


def regressor(**settings):
    return xgboost.XGBRegressor(**{"n_estimators": 8, "max_depth": 3, "n_jobs": 1} | settings)


def before(*steps):
    return make_pipeline(*steps, classifier())


def function(func):
    return pre.FunctionTransformer(func)


def fe_filled(*steps):
    """Most of feature-engine's steps refuse missing values."""
    return before(imputation.MeanMedianImputer(), imputation.CategoricalImputer(), *steps)


def fe_numbers(*steps):
    return fe_filled(selection.DropFeatures(TEXTS), *steps)


def ce_encoded(name, **settings):
    if not hasattr(ce, name):
        pytest.skip(f"{name} needs a later category_encoders")
    return before(getattr(ce, name)(cols=[*TEXTS, "term"], **settings))


# Each gives an unfitted object. Those that work on one column at a time also take float32.
PER_COLUMN = {
    "usual": lambda: before(usual()),
    "passthrough": lambda: before(columns()),
    "sparse": lambda: before(columns(filled(pre.MaxAbsScaler()), one_hot(), sparse_threshold=1)),
    "scaled_when_sparse": lambda: before(
        columns(texts=one_hot(), sparse_threshold=1), SimpleImputer(), pre.MaxAbsScaler()
    ),
    "strict": lambda: before(columns(pre.RobustScaler(), pre.OneHotEncoder(), pre.OneHotEncoder())),
    "min_max": lambda: before(columns(pre.MinMaxScaler(clip=True))),
    "yeo_johnson": lambda: before(columns(pre.PowerTransformer())),
    "box_cox": lambda: before(
        make_column_transformer((pre.PowerTransformer("box-cox"), ["income", "age"]))
    ),
    "quantiles": lambda: before(
        columns(pre.QuantileTransformer(n_quantiles=50, output_distribution="normal"))
    ),
    "bins": lambda: before(columns(filled(pre.KBinsDiscretizer(6, strategy="uniform")))),
    "binarizer": lambda: before(
        columns(filled(pre.StandardScaler(), pre.Binarizer(threshold=0.3)))
    ),
    "logs": lambda: before(
        columns(make_union(function(np.log1p), make_pipeline(function(np.sqrt), SimpleImputer())))
    ),
    "indicators": lambda: before(
        columns(
            make_union(SimpleImputer(add_indicator=True), MissingIndicator()),
            make_pipeline(SimpleImputer(strategy="constant", fill_value="?"), one_hot()),
            SimpleImputer(missing_values=36),
        )
    ),
    "dropped_and_rare": lambda: before(
        columns(texts=one_hot(drop="first", min_frequency=40, handle_unknown="infrequent_if_exist"))
    ),
    "ordinal": lambda: before(
        columns(
            texts=pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
            term=pre.OrdinalEncoder(),
        )
    ),
    "target": lambda: before(columns(texts=pre.TargetEncoder(), term=pre.TargetEncoder())),
    "ce_one_hot": lambda: before(ce.OneHotEncoder(cols=[*TEXTS, "term"], use_cat_names=True)),
    "ce_ordinal": lambda: before(ce.OrdinalEncoder(cols=TEXTS, handle_unknown="error")),
    "ce_target": lambda: before(ce.TargetEncoder(cols=TEXTS), pre.StandardScaler()),
    "ce_count": lambda: before(ce.CountEncoder(cols=TEXTS, min_group_size=50)),
    "ce_woe": lambda: before(ce.WOEEncoder(cols=TEXTS, handle_unknown="return_nan")),
    "selectors": lambda: before(usual(), VarianceThreshold(0.05), SelectKBest(k=5)),
    "remainder": lambda: before(
        make_column_transformer(
            (one_hot(sparse_output=False), make_column_selector(dtype_include=object)),
            remainder=pre.StandardScaler(),
        ).set_output(transform="pandas")
    ),
    "polars": lambda: before(
        columns(pre.StandardScaler(), one_hot(sparse_output=False)).set_output(transform="pandas"),
        pre.MinMaxScaler().set_output(transform="polars"),
    ),
    "weights": lambda: before(
        columns(FeatureUnion([("a", pre.StandardScaler())], transformer_weights={"a": -2}))
    ),
    "sentinel": lambda: make_pipeline(
        columns(SimpleImputer(strategy="constant", fill_value=-999)), classifier(missing=-999)
    ),
    "sampled": lambda: make_sampled_pipeline(usual(), RandomUnderSampler(), classifier()),
}
MIXING = {
    "pca": lambda: before(usual(), PCA(4, whiten=True), pre.MinMaxScaler()),
    "pca_in_a_branch": lambda: before(
        columns(
            filled(function(np.log1p), pre.PowerTransformer(), PCA(2)),
            one_hot(),
            sparse_threshold=1,
        )
    ),
    "pca_without_imputer": lambda: before(
        make_column_transformer((make_pipeline(pre.RobustScaler(), PCA(1)), ["debt", "age"])),
        pre.QuantileTransformer(n_quantiles=30),
    ),
    "svd": lambda: before(
        columns(filled(pre.MaxAbsScaler()), one_hot(), sparse_threshold=1), TruncatedSVD(4)
    ),
    "polynomial": lambda: before(columns(filled(pre.PolynomialFeatures(3), pre.StandardScaler()))),
    "linear": lambda: make_pipeline(
        usual(), xgboost.XGBClassifier(booster="gblinear", updater="coord_descent", n_estimators=5)
    ),
}
TREE = {"regression": False, "scoring": "roc_auc", "cv": 2, "param_grid": {"max_depth": [3]}}
OTHER_LIBRARIES = {
    "ce_backward_difference": lambda: ce_encoded("BackwardDifferenceEncoder"),
    "ce_base_n": lambda: ce_encoded("BaseNEncoder", base=3, handle_missing="return_nan"),
    "ce_binary": lambda: ce_encoded("BinaryEncoder", drop_invariant=True),
    "ce_cat_boost": lambda: ce_encoded("CatBoostEncoder"),
    "ce_count_target": lambda: ce_encoded("CountTargetEncoder"),
    "classes_ce_count_target": lambda: ce_encoded("CountTargetEncoder"),
    "amount_ce_glmm": lambda: make_pipeline(ce.GLMMEncoder(cols=TEXTS), regressor()),
    "ce_gray": lambda: ce_encoded("GrayEncoder"),
    "ce_grouped": lambda: ce_encoded("TargetEncoder", min_group_size=99),
    "ce_helmert": lambda: ce_encoded("HelmertEncoder", handle_unknown="indicator"),
    "ce_james_stein": lambda: ce_encoded("JamesSteinEncoder"),
    "ce_leave_one_out": lambda: ce_encoded("LeaveOneOutEncoder", handle_unknown="error"),
    "ce_m_estimate": lambda: ce_encoded("MEstimateEncoder"),
    "ce_polynomial": lambda: ce_encoded("PolynomialEncoder"),
    "ce_quantile": lambda: ce_encoded("QuantileEncoder"),
    "ce_rank_hot": lambda: ce_encoded("RankHotEncoder"),
    "ce_sum": lambda: ce_encoded("SumEncoder"),
    "ce_summary": lambda: ce_encoded("SummaryEncoder"),
    "fe_imputers": lambda: before(
        imputation.AddMissingIndicator(),
        imputation.EndTailImputer(variables=["income"]),
        imputation.ArbitraryNumberImputer(-1, ["debt"]),
        imputation.CategoricalImputer("frequent"),
        encoding.OrdinalEncoder(),
    ),
    "fe_one_hot": lambda: fe_filled(
        encoding.RareLabelEncoder(0.15, 2), encoding.OneHotEncoder(drop_last=True)
    ),
    "fe_counts_and_means": lambda: fe_filled(
        encoding.CountFrequencyEncoder(variables="job", unseen="encode"),
        encoding.MeanEncoder(variables=["term", "home"], ignore_format=True, unseen="raise"),
    ),
    "fe_woe_and_tree": lambda: fe_filled(
        encoding.WoEEncoder(variables="home"),
        encoding.DecisionTreeEncoder(**TREE),
    ),
    "fe_cappers": lambda: fe_numbers(
        outliers.Winsorizer("quantiles", "both", 0.2, add_indicators=True, variables=NUMBERS[::2]),
        outliers.ArbitraryOutlierCapper({"debt": 700}),
    ),
    "fe_capped_pca": lambda: fe_numbers(outliers.Winsorizer(fold=1), pre.RobustScaler(), PCA(3)),
    "fe_bins": lambda: fe_filled(
        discretisation.EqualFrequencyDiscretiser("income", return_boundaries=True),
        discretisation.EqualWidthDiscretiser("age", return_object=True),
        discretisation.GeometricWidthDiscretiser("debt"),
        encoding.MeanEncoder(),
    ),
    "fe_given_bins": lambda: fe_numbers(
        discretisation.ArbitraryDiscretiser({"age": [18, 30, 50, 70]}, errors="raise"),
        discretisation.ArbitraryDiscretiser({"income": [20, 50, 90]}),
    ),
    "fe_tree_bins": lambda: fe_numbers(
        discretisation.DecisionTreeDiscretiser(NUMBERS[:2], **TREE),
        discretisation.DecisionTreeDiscretiser("age", "bin_number", precision=3, **TREE),
    ),
    "fe_selectors": lambda: fe_filled(
        encoding.OneHotEncoder(),
        selection.DropConstantFeatures(tol=0.85),
        selection.DropCorrelatedFeatures(threshold=0.45),
    ),
}
AROUND = {
    "search": lambda: GridSearchCV(before(usual()), {"xgbclassifier__max_depth": [2, 3]}, cv=2),
    "sigmoid": lambda: CalibratedClassifierCV(before(usual()), cv=2, ensemble=False),
    "sigmoid_folds": lambda: CalibratedClassifierCV(
        make_pipeline(usual(), classifier(n_estimators=30)), cv=2
    ),
    "isotonic_folds": lambda: CalibratedClassifierCV(before(usual()), method="isotonic", cv=3),
    "temperature": lambda: make_pipeline(
        usual(), CalibratedClassifierCV(classifier(), method="temperature", cv=2)
    ),
    "frozen": lambda: CalibratedClassifierCV(
        FrozenEstimator(case("usual").fitted), method="isotonic", cv=2
    ),
    "fixed_threshold": lambda: FixedThresholdClassifier(
        before(usual()), threshold=0.7, pos_label=0
    ),
    "tuned_threshold": lambda: TunedThresholdClassifierCV(AROUND["sigmoid"](), cv=2, scoring="f1"),
    "classes": lambda: before(columns(texts=pre.TargetEncoder())),
    "classes_sigmoid": lambda: CalibratedClassifierCV(before(usual()), cv=2, ensemble=False),
    "classes_isotonic": lambda: CalibratedClassifierCV(before(usual()), method="isotonic", cv=2),
    "classes_temperature": lambda: CalibratedClassifierCV(
        before(usual()), method="temperature", cv=2, ensemble=False
    ),
    "amount": lambda: make_pipeline(usual(), regressor(objective="reg:gamma")),
    "amount_logged": lambda: TransformedTargetRegressor(
        make_pipeline(usual(), regressor()), func=np.log1p, inverse_func=np.expm1
    ),
    "amount_scaled": lambda: make_pipeline(
        usual(), TransformedTargetRegressor(regressor(), transformer=pre.StandardScaler())
    ),
}
KINDS = PER_COLUMN | MIXING | OTHER_LIBRARIES | AROUND


@dataclass
class Case:
    fitted: object
    rows: pd.DataFrame
    options: dict = field(default_factory=dict)

    def __post_init__(self):
        self.predictor = xgb2sql.compile(self.fitted, data=self.rows, **self.options)

    @property
    def table(self):
        rows = self.rows.reset_index(drop=True).reset_index(names="id")
        return pa.table({name: pa.array(rows[name], from_pandas=True) for name in rows})

    def within(self, engine):
        """Without the rows that the engine cannot store."""
        if load_dialect(engine.dialect).has_infinity:
            return self
        infinite = np.isinf(self.rows.select_dtypes("floating")).any(axis=1)
        return replace(self, rows=self.rows[~infinite])

    def expected(self):
        """Every output column, by name. A row on which the pipeline raises is all None."""
        if not hasattr(self, "_expected"):
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                answers = self._answers(self.rows)
            names = next(filter(None, answers))
            self._expected = {name: [row.get(name) for row in answers] for name in names}
        return self._expected

    def _answers(self, rows):
        try:
            chosen = self.fitted.predict(rows.copy())
        except ValueError:
            half = len(rows) // 2
            return self._answers(rows[:half]) + self._answers(rows[half:]) if half else [{}]
        if not hasattr(self.fitted, "classes_"):
            return [{"prediction": value} for value in chosen]
        shares = self.fitted.predict_proba(rows.copy())
        found = zoo.named("probability", shares[:, 1:] if shares.shape[1] == 2 else shares)
        return pd.DataFrame(found | {"predicted_class": chosen}).to_dict("records")

    def score(self, engine, **options):
        engine.load("features", self.table)
        return zoo.by_id(
            engine.run(self.predictor.sql(dialect=engine.dialect, keep="id", **options))
        )

    @property
    def tolerance(self):
        """An isotonic calibrator multiplies the float32 rounding of a probability by its slope."""
        slopes = [
            (np.diff(ramp.y_thresholds_) / np.diff(ramp.X_thresholds_)).max()
            for fold in getattr(self.fitted, "calibrated_classifiers_", ())
            for ramp in fold.calibrators
            if hasattr(ramp, "X_thresholds_")
        ]
        return zoo.TOLERANCE + 2**-23 * max(slopes, default=0)

    def check(self, scores):
        expected, tolerance = self.expected(), self.tolerance
        unscored = [value is None for value in next(iter(expected.values()))]
        for name in expected:
            assert [value is None for value in scores[name]] == unscored
        zoo.assert_close(
            *({k: [x or 0 for x in v] for k, v in side.items()} for side in (scores, expected)),
            tolerance,
        )


def target(kind, data):
    y = signal(data)
    if kind.startswith("amount"):
        return np.exp(y / 2) * 100
    return np.digitize(y, [-0.5, 0.8]) if kind.startswith("classes") else (y > 0).astype(int)


def hard_rows(data):
    """The training rows, which lie on the thresholds, and some that training never saw."""
    changes = [("job", "astronaut"), ("home", "Rent"), ("home", np.nan), ("term", 13)]
    changes += [(name, x) for name in NUMBERS for x in (np.nan, 0, -0.5, -1, -7, 1e9, np.inf)]
    odd = data[: len(changes)].copy()
    for row, (name, value) in enumerate(changes):
        odd.loc[row, name] = value
    return pd.concat([data, odd], ignore_index=True)


@cache
def case(kind, numbers="float64"):
    if "temperature" in kind and SKLEARN < (1, 8):
        pytest.skip("temperature scaling needs scikit-learn 1.8")
    data = frame(400, seed=0, numbers=numbers)
    np.random.seed(0)  # for the steps that draw at random
    with warnings.catch_warnings(action="ignore"):
        fitted = KINDS[kind]().fit(data, target(kind, data))
    return Case(fitted, hard_rows(data))
