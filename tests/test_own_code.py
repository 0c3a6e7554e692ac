"""The SQL gives what the user's own code and model give, however that code is written."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

import xgb2sql
from tests import idioms, preparations, zoo
from tests.conftest import on
from tests.preparations import LABELS, NUMBERS
from tests.traced import TRAIN, Traced, Y, behind, classifier, example, new_rows
from xgb2sql.sql.syntax.dialect import NAMES

# case_str_accessors would need the e-mail addresses, as test_own_code_refusals.py shows.
EXAMPLES = [
    *sorted(set(preparations.CASES) - {"case_str_accessors"}),
    "batch_drop_first_then_reindex",
]


@pytest.mark.thorough
@pytest.mark.parametrize("name", EXAMPLES)
def test_whole_preparations(engine, name):
    example(name).check(engine, new_rows())


@pytest.mark.thorough
@pytest.mark.parametrize("name", EXAMPLES)
def test_verify_calls_the_real_code(name):
    for result in example(name).predictor.verify(), example(name).predictor.verify(data=TRAIN):
        assert result, str(result)
        assert "xgb2sql makes" not in str(result)


@pytest.mark.thorough
@pytest.mark.parametrize("name", idioms.IDIOMS)
def test_each_idiom(duck, name):
    case = behind(idioms.preparing(name))
    case.check(duck, new_rows())
    assert (result := case.predictor.verify()), str(result)


@pytest.mark.thorough
@pytest.mark.parametrize("group", idioms.GROUPS)
def test_the_idioms_on_every_engine(engine, group):
    idioms.together(group).check(engine, new_rows())


@pytest.mark.thorough
@pytest.mark.parametrize("dialect", NAMES)
def test_verify_reads_back_the_functions_of_each_dialect(dialect):
    assert (result := idioms.varied().predictor.verify(dialect=dialect)), str(result)


def burden(df):
    return df.assign(burden=df.amount / df.income.clip(lower=1))[["age", "burden", "score"]]


def test_the_sql_has_the_names_of_the_code():
    sql = behind(burden).predictor.sql(dialect="postgres")
    assert "amount / " in sql and " AS burden" in sql and "burden_value <" in sql


@pytest.mark.parametrize("form", ["booster", "file", "pipeline"])
def test_any_form_of_model_can_follow(duck, form, tmp_path):
    case = behind(burden)
    model = case.model.get_booster()
    if form == "file":
        case.model.save_model(model := tmp_path / "model.json")
    elif form == "pipeline":
        model = make_pipeline(SimpleImputer(), pre.StandardScaler(), classifier())
        case = Traced(model.fit(burden(TRAIN), Y), burden)
    predictor = xgb2sql.compile(model, prepare=burden, data=TRAIN)
    case.check(duck, new_rows(), predictor)
    assert predictor.verify() and predictor.verify(data=new_rows())


class Clipped(pre.StandardScaler):
    def transform(self, X):
        return super().transform(X).clip(-1, 1)


def numbers(*steps):
    return ColumnTransformer([("n", make_pipeline(*steps), NUMBERS)])


PIPELINES = {
    "first": lambda: [pre.FunctionTransformer(burden)],
    "last": lambda: [numbers(SimpleImputer()), pre.FunctionTransformer(lambda X: X[:, :4] ** 2)],
    "inside": lambda: [numbers(pre.FunctionTransformer(np.square), pre.RobustScaler())],
    "subclass": lambda: [numbers(Clipped())],
    "union": lambda: [make_union(pre.FunctionTransformer(burden), numbers(SimpleImputer()))],
    "before ranks": lambda: [
        pre.FunctionTransformer(burden),
        pre.QuantileTransformer(n_quantiles=50),
    ],
}


@pytest.mark.parametrize("place", PIPELINES)
def test_code_at_any_place_of_a_pipeline(duck, place):
    case = Traced(make_pipeline(*PIPELINES[place](), classifier()).fit(TRAIN, Y))
    case.check(duck, new_rows())
    assert case.predictor.verify()


def test_each_fold_of_a_calibrated_pipeline_is_traced(duck):
    pipeline = make_pipeline(preparations.FillAndCap(), classifier())
    model = CalibratedClassifierCV(pipeline, cv=2).fit(TRAIN[NUMBERS], Y)
    case = Traced(model, train=TRAIN[NUMBERS])
    case.check(duck, new_rows()[NUMBERS])
    assert case.predictor.verify()


def by_label_encoders():
    encoders = {name: pre.LabelEncoder().fit(TRAIN[name].fillna("?")) for name in LABELS}

    def prepare(df):
        X = df[NUMBERS + LABELS].fillna(dict.fromkeys(LABELS, "?"))
        X["plan"] = encoders["plan"].transform(X["plan"])
        for name in LABELS[1:]:
            known = X[name].isin(encoders[name].classes_)
            X[name] = encoders[name].transform(np.where(known, X[name], encoders[name].classes_[0]))
        return X

    return prepare


def by_sparse_blocks():
    encoder = pre.OneHotEncoder(handle_unknown="ignore").fit(TRAIN[LABELS])

    def prepare(df):
        blocks = sparse.csr_matrix(df[NUMBERS].fillna(0).values), encoder.transform(df[LABELS])
        return sparse.hstack(blocks).tocsr()

    return prepare


def by_a_projection():
    projection, bins = PCA(3).fit(TRAIN[NUMBERS].fillna(0)), pre.KBinsDiscretizer(encode="ordinal")
    bins.fit(TRAIN[["age"]])
    return lambda df: np.c_[
        projection.transform(df[NUMBERS].fillna(0)), bins.transform(df[["age"]])
    ]


def by_records():
    def records(df):
        return df[[*NUMBERS, "contract", "paperless"]].fillna(0).to_dict(orient="records")

    vectorizer = DictVectorizer().fit(records(TRAIN))
    return lambda df: vectorizer.transform(records(df))


def by_type():
    def prepare(df):
        df = df[NUMBERS + LABELS].copy()
        for name in df:
            if not pd.api.types.is_numeric_dtype(df[name]):
                df[name] = df[name].astype(TRAIN[name].astype("category").dtype)
        return df

    return prepare


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "made", [by_label_encoders, by_sparse_blocks, by_a_projection, by_records, by_type]
)
def test_fitted_objects_called_by_hand(duck, made):
    case = behind(made())
    case.check(duck, new_rows())
    assert case.predictor.verify()


@pytest.mark.parametrize("drop_first", [False, True])
def test_get_dummies_means_the_columns_that_the_model_names(duck, drop_first):
    def prepare(df):
        return pd.get_dummies(df[["age", "region", "contract"]], drop_first=drop_first)

    case, rows = behind(prepare), new_rows()
    # These rows lack a label, so the function by itself would give too few columns for them.
    predictor = xgb2sql.compile(case.model, prepare=prepare, data=TRAIN[TRAIN.region != "West"])
    case.check(duck, rows, predictor)
    assert predictor.verify()


DUMMIES = {
    "pandas' own function": pd.get_dummies,
    "with a setting": partial(pd.get_dummies, drop_first=True),
    "of filled labels": lambda df: pd.get_dummies(df.fillna({"region": "Unknown"})),
    "of one label": lambda df: pd.get_dummies(
        df.assign(region=df.region.where(df.region == "Yonder", "Here")), drop_first=True
    ),
    "of numbers": lambda df: pd.get_dummies(df, columns=["region", "num_products"]),
    "of a made label": lambda df: pd.get_dummies(df.assign(old=np.where(df.age > 150, "y", "n"))),
}


@pytest.mark.thorough
@pytest.mark.parametrize("after", ["passthrough", pre.StandardScaler()])
@pytest.mark.parametrize("name", DUMMIES)
def test_a_row_that_makes_a_new_dummy_gets_null_where_the_pipeline_raises(duck, name, after):
    train = TRAIN[["age", "region", "num_products"]].dropna()
    steps = pre.FunctionTransformer(DUMMIES[name]), after, classifier()
    case = Traced(make_pipeline(*steps).fit(train, Y[train.index]), train=train)
    changes = [{}, {"region": "Yonder"}, {"region": np.nan}, {"num_products": 99}, {"age": 200}]

    # Each row comes after those of training, so that the batch lacks no dummy.
    rows, expected = pd.concat([train[:1].assign(**change) for change in changes]), []
    for row in range(len(rows)):
        try:
            expected.append(case.model.predict_proba(pd.concat([train, rows[row:][:1]]))[-1, 1])
        except ValueError:
            expected.append(np.nan)
    assert 0 < np.isnan(expected).sum() < 3
    np.testing.assert_allclose(case.scores(duck, rows), expected, 0, zoo.TOLERANCE)
    assert (result := case.predictor.verify()), str(result)
    assert case.model[0].func is DUMMIES[name]


def test_a_new_dummy_matters_only_in_the_column_that_is_not_reindexed(duck):
    regions = sorted(TRAIN.region.dropna().unique())

    def prepare(df):
        known = pd.get_dummies(df.region).reindex(columns=regions, fill_value=0)
        return np.hstack([known, pd.get_dummies(df[["age", "contract"]])]).astype(float)

    case = behind(prepare)
    case.check(duck, TRAIN.assign(region="Overseas"))
    assert np.isnan(case.scores(duck, TRAIN.assign(contract="Weekly"))).all()


@on("duck", "sqlite", "postgres")
def test_a_row_that_the_code_drops_or_raises_on_gets_null(engine):
    def prepare(df):
        df = df.dropna(subset="income")
        return df.drop(df[~(df.amount > 0)].index)[["age", "income", "amount"]].astype(
            {"income": int}
        )

    rows = new_rows().copy()
    rows.loc[30, ["income", "amount"]] = (np.inf if engine.dialect != "sqlite" else np.nan), 5
    behind(prepare).check(engine, rows)
    assert np.isnan(behind(prepare).expected(rows)[[0, 3, 4, 5, 30]]).all()


def test_an_unseen_label_is_scored_only_where_its_treatment_is_known(duck):
    rows = new_rows().assign(region="Overseas")
    behind(lambda df: df[["age"]].assign(x=df.region.map({"North": 1, "East": 2}))).check(
        duck, rows
    )

    case = behind(lambda df: df[["age"]].assign(x=df.region.map(len, na_action="ignore")))
    assert np.isnan(case.scores(duck, rows)).all()
    assert "such as an unseen label" in " ".join(case.predictor.sql().replace("-- ", "").split())


@pytest.mark.thorough
def test_numbers_as_labels_are_learned_from_all_rows(duck):
    rows = pd.DataFrame({"year": np.arange(25_000) // 5_000, "x": np.arange(25_000) % 7})

    def prepare(df):
        return df.assign(year=df.year.astype(str).map({"0": 3, "1": 5, "4": 9}))

    case = Traced(classifier().fit(prepare(rows), rows.year + rows.x > 5), prepare, rows)
    case.check(duck, rows[::99])


def test_a_bound_transform_method_can_prepare(duck):
    scaler = pre.StandardScaler().fit(TRAIN[NUMBERS])
    behind(scaler.transform, TRAIN[NUMBERS]).check(duck, new_rows()[NUMBERS])


def test_a_number_that_only_pandas_can_read_gets_no_score(engine):
    case = behind(idioms.preparing("number in a text"))
    rows = new_rows()[:5].assign(total_charges=["40\r", "\t40", "40\n", "40", "—"])
    scores, expected = case.scores(engine, rows), case.expected(rows)
    expected[:3] = np.nan
    np.testing.assert_allclose(scores, expected, 0, zoo.TOLERANCE)


def test_a_label_that_only_the_code_names_is_known(duck):
    case = behind(lambda df: df[["age"]].assign(x=df.region.replace("N", "North") == "North"))
    case.check(duck, new_rows().assign(region=np.resize(["N", "South", "Overseas"], 200)))


@pytest.mark.parametrize("unit", ["date", "ns", "microseconds"])
def test_columns_of_dates_and_of_exact_times(engine, unit):
    def stored(rows):
        times = rows.last_seen + pd.Timedelta(microseconds=250_001 * (unit == "microseconds"))
        return rows.assign(last_seen=times.dt.date if unit == "date" else times.dt.as_unit("ns"))

    def prepare(df):
        times = pd.to_datetime(df.last_seen)
        since = (times - pd.Timestamp("2024-06-01")).dt.total_seconds()
        return pd.DataFrame({"day": times.dt.day, "since": since, "part": since % 7 < 0.2})

    behind(prepare, stored(TRAIN)).check(engine, stored(new_rows()))


def test_no_row_can_stop_the_query(engine):
    def prepare(df):
        x, y = df.balance, df.amount
        made = [x / y, x // y, x % y, np.log(x), np.sqrt(x), x**y, np.exp(x), np.tan(x), 1 / x]
        made += [pd.to_numeric(df.total_charges, errors="coerce")]
        made += [pd.to_datetime(df.signup_date, format="%Y-%m-%d", errors="coerce").dt.day]
        return pd.concat(made, axis=1, keys=range(len(made))).clip(-1e30, 1e30).add_prefix("c")

    values = [0.0, -1.0, 0.5, -0.5, 1e6, -1e6, 1e-9, np.nan]
    rows = new_rows()[:64].assign(
        balance=np.repeat(values, 8),
        amount=np.tile(values, 8),
        total_charges=np.resize(["", "1e99", "1.2.3", "-", "12abc", "0x10", "١٢"], 64),
        signup_date=np.resize(["2023-02-30", "2023-13-01", "", "today?", "2023-01-31"], 64),
    )
    case = behind(prepare)
    scores = case.scores(engine, rows)
    np.testing.assert_allclose(scores, case.expected(rows), 0, zoo.TOLERANCE)


@on("mysql")
def test_a_long_chain_of_steps_runs_in_mysql_or_is_refused(engine):
    def chain(length):
        def prepare(df):
            X = df[["age"]].assign(x=df.amount)
            for number in range(length):
                X[f"x{number}"] = X.iloc[:, -1] + 1
            return X.iloc[:, [0, -1]]

        return behind(prepare)

    chain(49).check(engine, new_rows())
    with pytest.raises(xgb2sql.Xgb2SqlError, match=r"51 steps.*MySQL allows 50"):
        chain(50).predictor.sql(dialect="mysql")
