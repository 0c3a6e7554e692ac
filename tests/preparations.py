"""Feature preparation as people write it, in front of a model.

`raw()` is a table and `target()` its label. Each case takes the training rows, and returns either
("function", f), where f makes features of a frame, or ("step", an unfitted transformer). Those in
CASES treat each row by itself. In those in BATCH, a row's features depend on the other rows.
"""

import re
from datetime import datetime

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    LabelEncoder,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

NUMBERS = ["age", "tenure", "num_products", "income", "balance", "amount", "score"]
LABELS = ["plan", "region", "contract", "paperless"]
UNUSED = ["total_charges", "term", "email", "signup_date", "last_seen"]


def raw(n=2000, seed=0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)

    def holes(values, share, fill=np.nan):
        return pd.Series(values).mask(rng.random(n) < share, fill)

    def pick(*options):
        return rng.choice(options, n)

    tenure = holes(rng.integers(1, 73, n), 0.05, 0)
    amount = holes(rng.lognormal(4, 1, n).round(2), 0.05, 100.0).mask(rng.random(n) < 0.03, 0.0)
    first = pick("ana", "Bo", "chen.li", "D_Okafor", "eve+shop", "o'neil", "zoë")
    suffix = holes(rng.integers(1, 9999, n).astype(str), 0.4, "")
    host = pick("example.com", "Example.COM", "mail.example.org", "uni.example.edu", "example.net")
    signup = pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(0, 2192, n), unit="D")
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 366 * 86400, n), unit="s")
    return pd.DataFrame(
        {
            "age": rng.integers(18, 86, n),
            "tenure": tenure,
            "num_products": rng.integers(-1, 6, n),  # -1 stands for unknown
            "income": holes(holes(rng.lognormal(10.7, 0.6, n).round(), 0.02, 0.0), 0.08),
            "balance": holes(holes(rng.normal(2500, 4000, n).round(2), 0.15, 0.0), 0.04),
            "amount": amount,
            "score": holes(rng.normal(660, 80, n).clip(300, 850).round(), 0.06),
            "is_active": rng.random(n) < 0.6,
            "plan": holes(
                pick("Basic", "basic", " Basic", "Plus", "PLUS", "plus ", "Premium", " premium "),
                0.06,
            ),
            "region": holes(pick("North", "South", "East", "West", "North West"), 0.05),
            "contract": pick("Monthly", "Monthly", "Annual", "Two-year"),
            "paperless": pick("Yes", "No"),
            "total_charges": holes((amount * tenure).map("{:.2f}".format), 0.03, "").mask(
                tenure == 0, " "
            ),
            "term": pick("36 months", " 36 months", "60 months", " 60 months", "6 months"),
            "email": holes(first + suffix + "@" + host, 0.04),
            "signup_date": holes(signup.strftime("%Y-%m-%d"), 0.03),
            "last_seen": holes(seen, 0.02, pd.NaT),
        }
    )


def target(frame):
    """0/1 label; a function of the row alone, with the cents of `amount` as noise."""
    z = (
        1.1 * (frame["contract"] == "Monthly")
        - frame["tenure"] / 40
        - 0.6 * frame["is_active"]
        + (660 - frame["score"].fillna(640)) / 110
        + np.log1p(frame["amount"]) / 4
        + 0.5 * (frame["balance"] < 0)
        + 0.4 * (frame["region"] == "South")
        + 0.4 * frame["term"].str.contains("60")
        + 0.3 * (frame["last_seen"].dt.day_of_week >= 5)
        - frame["income"].fillna(40000) / 150000
        + (45 - frame["age"]) / 70
        + 0.4 * frame["plan"].str.contains("basic", case=False, na=False)
        + 2 * (frame["amount"] * 37 % 1 - 0.5)
    )
    return (z > 1.0).astype("int64").rename("target")


def case_label_encoder_loop(train):
    base = train.drop(columns=UNUSED)
    encoders = {
        c: LabelEncoder().fit(base[c].fillna("missing"))
        for c in base.select_dtypes(include=["object", "string"]).columns
    }

    def f(df):
        df = df.drop(columns=UNUSED)
        for name, encoder in encoders.items():
            df[name] = encoder.transform(df[name].fillna("missing"))
        return df

    return "function", f


def case_label_encoder_with_fallback(train):
    encoders = {c: LabelEncoder().fit(train[c].dropna().head(12)) for c in ["plan", "region"]}

    def f(df):
        X = df[["age", "amount", "score", "plan", "region"]].copy()
        for name, le in encoders.items():
            X[name] = X[name].apply(lambda v: le.transform([v])[0] if v in le.classes_ else -1)
        return X.apply(pd.to_numeric)

    return "function", f


def case_mean_fill_encode_scale_slice(train):
    means = train[["income", "score"]].mean()
    contract = LabelEncoder().fit(train["contract"])
    scaled = ["age", "income", "score"]
    scaler = StandardScaler().fit(train[scaled].fillna(means))

    def f(df):
        X = df[NUMBERS + ["contract"]].copy()
        X["income"] = X["income"].fillna(means["income"])
        X["score"] = X["score"].fillna(means["score"])
        X["contract"] = contract.transform(X["contract"])
        X[scaled] = scaler.transform(X[scaled])
        return X

    return "function", f


def case_mode_fill_by_dtype(train):
    base = train.drop(columns=UNUSED)
    text = base.select_dtypes(exclude=["number", "bool"]).columns.tolist()
    modes = base[text].mode().iloc[0]
    medians = base.median(numeric_only=True)
    encoders = {c: LabelEncoder().fit(base[c].fillna(modes[c])) for c in text}

    def f(df):
        df = df.drop(columns=UNUSED)
        df[text] = df[text].fillna(modes)
        for name in df.select_dtypes(include=["float64", "int64"]).columns:
            df[name] = df[name].fillna(medians[name])
        for name in text:
            df[name] = encoders[name].transform(df[name])
        return df

    return "function", f


def case_imputer_and_scaler_on_arrays(train):
    def matrix(df):
        return (
            df.drop(columns=["last_seen", "is_active"])
            .select_dtypes(exclude=["object", "string"])
            .values
        )

    imputer = SimpleImputer(strategy="median").fit(matrix(train))
    scaler = StandardScaler().fit(imputer.transform(matrix(train)))

    def f(df):
        filled = imputer.transform(matrix(df))
        return scaler.transform(filled)

    return "function", f


def case_binary_maps_and_dummies(train):
    keep = ["age", "income", "paperless", "is_active", "region"]
    columns = pd.get_dummies(train[keep], columns=["region"], drop_first=True).columns

    def f(df):
        X = df[keep].copy()
        X["paperless"] = X["paperless"].map({"No": 0, "Yes": 1})
        X["is_active"] = X["is_active"].map({False: 0, True: 1})
        X = pd.get_dummies(X, columns=["region"])
        return X.reindex(columns=columns, fill_value=0)

    return "function", f


def case_dummies_align(train):
    few = [c for c in train.select_dtypes(include=["object", "string"]) if train[c].nunique() <= 8]
    numeric = [c for c in train.columns if train[c].dtype in ("int64", "float64")]
    template = pd.get_dummies(train[numeric + few]).head(0)

    def f(df):
        X = pd.get_dummies(df[numeric + few])
        _, X = template.align(X, join="left", axis=1, fill_value=0)
        return X

    return "function", f


def case_clipped_ratios_dummies_scale(train):
    def build(df):
        df = df[NUMBERS + ["region", "contract"]].copy()
        df["burden"] = df["amount"] * 12 / df["income"].clip(lower=1)
        df["balance_per_product"] = df["balance"] / df["num_products"].clip(lower=1)
        df["tenure_share"] = df["tenure"] / (df["age"] * 12)
        return pd.get_dummies(df, columns=["region", "contract"], prefix=["r", "c"])

    fitted = build(train)
    numeric = NUMBERS + ["burden", "balance_per_product", "tenure_share"]
    scaler = StandardScaler().fit(fitted[numeric])

    def f(df):
        X = build(df).reindex(columns=fitted.columns, fill_value=False)
        X[numeric] = scaler.transform(X[numeric])
        return X

    return "function", f


def case_ordinal_maps_and_term_lambda(train):
    commitment = {"Monthly": 0.5, "Annual": 1, "Two-year": 2}
    tiers = {name: rank for rank, name in enumerate(["Basic", "Plus", "Premium"], start=1)}

    def f(df):
        df = df.copy()
        df["term"] = df["term"].apply(lambda v: 1 if "60" in str(v) else 0)
        df["contract"] = df["contract"].map(commitment)
        df["plan"] = df["plan"].map(tiers).fillna(2)
        for name in ["balance", "income", "not_in_this_extract"]:
            if name in df.columns:
                df[name] = df[name].fillna(0)
        return df.select_dtypes(include=[np.number])

    return "function", f


def case_target_encoding_maps(train):
    y = target(train)
    overall, tables = y.mean(), {}
    for name in LABELS:
        groups = y.groupby(train[name])
        tables[name] = (groups.sum() + 20 * overall) / (groups.size() + 20)

    def f(df):
        X = df[NUMBERS].copy()
        X["total_charges"] = pd.to_numeric(df["total_charges"], errors="coerce").fillna(0)
        for name, table in tables.items():
            X[name] = df[name].map(table).fillna(overall)
        return X

    return "function", f


def case_bins_and_flag_count(train):
    typical = pd.to_numeric(train["total_charges"], errors="coerce").median()

    def f(df):
        X = df[NUMBERS].copy()
        X["total_charges"] = pd.to_numeric(df["total_charges"], errors="coerce")
        X["total_charges"] = X["total_charges"].fillna(typical)
        X["stage"] = pd.cut(
            X["tenure"], bins=[0, 6, 18, 40, 72], labels=["trial", "early", "settled", "veteran"]
        )
        X["spend"] = pd.cut(X["amount"], bins=[0, 25, 100, 400], labels=["small", "usual", "large"])
        X["rolling_contract"] = (df["contract"] == "Monthly").astype(int)
        X["ties"] = (
            (df["paperless"] == "Yes").astype(int)
            + (df["contract"] != "Monthly").astype(int)
            + (df["region"] != "South").astype(int)
            + df["is_active"].astype(int)
        )
        return X

    return "function", f


def case_recency_and_rates(train):
    as_of = train["last_seen"].max()

    def f(df):
        X = pd.DataFrame(index=df.index)
        joined = pd.to_datetime(df["signup_date"])
        X["idle_days"] = (as_of - df["last_seen"]).dt.days
        X["member_days"] = (df["last_seen"] - joined).dt.days
        X["idle_share"] = X["idle_days"] / (X["member_days"] + 1)
        X["paid"] = pd.to_numeric(df["total_charges"], errors="coerce")
        X["paid_per_month"] = X["paid"] / df["tenure"].replace(0, 1)
        return X.fillna(0)

    return "function", f


def case_calendar_and_np_where(train):
    def f(df):
        X = df[["amount", "tenure"]].copy()
        when = pd.to_datetime(df["signup_date"].fillna("2020-01-01"))
        X["yr"], X["mo"], X["dom"] = when.dt.year, when.dt.month, when.dt.day
        X["iso_week"] = when.dt.isocalendar().week.astype(int)
        X["doy"] = when.dt.dayofyear
        X["closes_month"] = when.dt.is_month_end
        X["opens_quarter"] = when.dt.is_quarter_start
        for area in ["North", "South", "East", "West"]:
            X["in_" + area.lower()] = np.where(df["region"] == area, 1, 0)
        return X.astype(float).values

    return "function", f


def case_regex_in_apply(train):
    def months(text):
        found = re.search(r"(\d+)\s*month", text)
        return found.group(1) if found else "0"

    def f(df):
        X = df[["age", "amount", "contract"]].copy()
        X["months"] = df["term"].apply(months).astype(int)
        X["commitment"] = X["months"] * X["amount"]
        X["signup_month"] = pd.to_datetime(df["signup_date"], format="%Y-%m-%d").dt.month
        X["contract"] = (
            X["contract"].replace({"Monthly": 0, "Annual": 1, "Two-year": 2}).astype(int)
        )
        del X["amount"]
        return X

    return "function", f


def case_native_categories(train):
    dtypes = {c: pd.CategoricalDtype(sorted(train[c].fillna("Not given").unique())) for c in LABELS}

    def f(df):
        df = df.drop(columns=UNUSED)
        df["plan"] = df["plan"].fillna("Not given")
        df["region"] = df["region"].fillna("Not given")
        df["amount_by_age"] = df.amount / df.age
        df["active_products"] = df.is_active * df.num_products
        return df.astype(dtypes)

    return "function", f


def case_cleanup_then_column_transformer(train):
    def clean(df):
        df = df.copy()
        df["total_charges"] = pd.to_numeric(df["total_charges"], errors="coerce")
        df["born"] = (datetime.now().year - df["age"]).astype(int)
        df["holdings"] = df["num_products"] + df["is_active"] + 2
        df["amount_per_holding"] = df["amount"] / df["holdings"]
        return df

    prep = ColumnTransformer(
        [
            (
                "n",
                SimpleImputer(strategy="median"),
                ["total_charges", "born", "amount_per_holding", "score"],
            ),
            (
                "c",
                make_pipeline(
                    SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
                ),
                ["region", "contract"],
            ),
        ],
        sparse_threshold=0,
    ).fit(clean(train))

    def f(df):
        return prep.transform(clean(df))

    return "function", f


def case_rename_cast_minmax(train):
    def tidy(df):
        df = df.drop(columns=["email", "last_seen", "signup_date"]).rename(
            columns={"amount": "Bill Amount"}
        )
        df.columns = [c.lower().replace(" ", "_") for c in df.columns]
        df["total_charges"] = df["total_charges"].replace({" ": np.nan, "": np.nan}).astype(float)
        df["income"] = df["income"].fillna(0).astype("int64")
        df["is_active"] = df["is_active"].astype(int)
        return df.select_dtypes(include="number")

    scaler = MinMaxScaler().fit(tidy(train))

    def f(df):
        X = tidy(df)
        return pd.DataFrame(scaler.transform(X), columns=X.columns)

    return "function", f


def case_str_accessors(train):
    def f(df):
        X = df[["age", "amount"]].copy()
        X["tier"] = df["plan"].str.strip().str.lower().map({"basic": 0, "plus": 1, "premium": 2})
        X["months"] = df["term"].str.extract(r"(\d+)", expand=False).astype(float)
        X["years"] = df["term"].str.replace(" months", "").astype(int) / 12
        X["dot_com"] = (
            df["email"]
            .fillna("")
            .str.lower()
            .str.split("@")
            .str[-1]
            .isin(["example.com"])
            .astype(int)
        )
        X["has_digit"] = df["email"].str.contains(r"\d", na=False).astype(int)
        X["email_length"] = df["email"].str.len()
        return X

    return "function", f


def case_merge_small_table(train):
    lookup = train.groupby("region", as_index=False).agg(
        region_income=("income", "mean"), region_size=("age", "size")
    )

    def f(df):
        df = df.merge(lookup, on="region", how="left")
        df["relative_income"] = df["income"] / df["region_income"]
        df["region_size"] = df["region_size"].fillna(0)
        return df[NUMBERS + ["relative_income", "region_size"]]

    return "function", f


class AccountFeatures(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        out = X.copy()
        out["paid"] = pd.to_numeric(out["total_charges"], errors="coerce")
        out.loc[out["tenure"] < 1, "paid"] = 0.0
        out["run_rate"] = np.where(
            out["tenure"] >= 1, out["paid"] / out["tenure"].replace(0, 1), out["amount"]
        )
        out["locked_in"] = out["contract"].isin(["Annual", "Two-year"]).astype(int)
        out["top_tier"] = out["plan"].str.contains("prem", case=False, na=False).astype(int)
        out["life_stage"] = pd.cut(
            out["age"], [0, 29, 44, 64, np.inf], labels=["a", "b", "c", "d"]
        ).astype(str)
        return out


def case_step_engineer_then_columns(train):
    numeric = NUMBERS + ["paid", "run_rate", "locked_in", "top_tier"]
    columns = ColumnTransformer(
        [
            ("n", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric),
            (
                "c",
                OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                ["life_stage", "contract"],
            ),
        ]
    )
    return "step", Pipeline([("derive", AccountFeatures()), ("columns", columns)])


class Ratios(BaseEstimator, TransformerMixin):
    def __init__(self, pairs=(), floor=600):
        self.pairs = pairs
        self.floor = floor

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        out = X[NUMBERS].apply(pd.to_numeric, errors="coerce")
        for top, bottom in self.pairs:
            out[f"{top}_over_{bottom}"] = out[top] / out[bottom]
        out["weak_score"] = (out["score"] <= self.floor).astype(float).where(out["score"].notna())
        out["rolling"] = X["contract"].eq("Monthly").astype(int)
        return out.replace([np.inf, -np.inf], np.nan)


def case_step_stateless_ratios(train):
    return "step", Ratios(
        pairs=[("amount", "income"), ("balance", "tenure"), ("income", "num_products")]
    )


class FillAndCap(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        self.median_ = X.median()
        low, high = X.quantile(0.25), X.quantile(0.75)
        self.limits_ = {
            c: (low[c] - 1.5 * (high[c] - low[c]), high[c] + 1.5 * (high[c] - low[c])) for c in X
        }
        return self

    def transform(self, X):
        X = X.fillna(self.median_)
        for name, (low, high) in self.limits_.items():
            X[name] = X[name].clip(low, high)
        return X


def case_step_learned_caps(train):
    return "step", ColumnTransformer(
        [
            (
                "money",
                make_pipeline(FillAndCap(), StandardScaler()),
                ["income", "balance", "amount"],
            ),
            (
                "text",
                OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
                ["contract", "region"],
            ),
            ("rest", "passthrough", ["age", "tenure"]),
        ]
    )


class RememberedDummies(BaseEstimator, TransformerMixin):
    def _widen(self, X):
        X = X[NUMBERS + ["plan", "region"]].assign(
            plan=lambda d: d["plan"].str.strip().str.title(),
            bill_per_month=lambda d: d["amount"] / d["tenure"].clip(lower=1),
        )
        return pd.get_dummies(X, columns=["plan", "region"], dummy_na=True, dtype=float)

    def fit(self, X, y=None):
        self.columns_ = self._widen(X).columns
        return self

    def transform(self, X):
        return self._widen(X).reindex(columns=self.columns_, fill_value=0.0)


def case_step_remembered_dummies(train):
    return "step", RememberedDummies()


class AppendColumnsByPosition(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        tenure, income, amount = X[:, 1], X[:, 3], X[:, 5]
        return np.c_[X, amount / (income + 1e-6), amount * tenure, np.maximum(X[:, 4], 0)]


def case_step_numpy_positions(train):
    numeric = make_pipeline(
        SimpleImputer(strategy="median"), AppendColumnsByPosition(), StandardScaler()
    )
    return "step", ColumnTransformer(
        [
            ("n", numeric, make_column_selector(dtype_include="number")),
            (
                "c",
                OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                ["contract", "paperless"],
            ),
        ]
    )


def batch_fillna_median(train):
    def f(df):
        X = df[NUMBERS].copy()
        X["total_charges"] = pd.to_numeric(df["total_charges"], errors="coerce")
        X["total_charges"] = X["total_charges"].fillna(X["total_charges"].median())
        X["cover"] = X["balance"] / (X["amount"] + 1)
        return X.fillna(X.median(numeric_only=True))

    return "function", f


def batch_drop_first_then_reindex(train):
    """The columns are fixed, yet drop_first removes whichever label sorts first in this batch."""
    keep = NUMBERS + ["region", "contract"]
    columns = pd.get_dummies(train[keep], drop_first=True).columns

    def f(df):
        X = pd.get_dummies(df[keep], drop_first=True)
        return X.reindex(columns=columns, fill_value=0)

    return "function", f


def batch_rescaled_on_scored_rows(train):
    def f(df):
        X = df[NUMBERS].fillna(0)
        X["income"] = (X["income"] - X["income"].mean()) / X["income"].std()
        X[["amount", "balance"]] = StandardScaler().fit_transform(X[["amount", "balance"]])
        return X

    return "function", f


def batch_lag_and_rolling(train):
    def f(df):
        ordered = df.sort_values("last_seen")
        bills = ordered.groupby("contract")["amount"]
        ordered["previous"] = bills.shift(1)
        ordered["recent_mean"] = bills.transform(
            lambda s: s.shift().rolling(5, min_periods=1).mean()
        )
        ordered["weekday"] = ordered["last_seen"].dt.dayofweek
        return ordered.loc[df.index, ["amount", "previous", "recent_mean", "weekday"]]

    return "function", f


def batch_drops_rows(train):
    """Surviving rows keep their values, but fewer rows come back: align the target by index."""

    def f(df):
        df = df.dropna(subset=["income", "score"])
        df = df[(df["amount"] > 0) & (df["age"] <= 80)]
        df = df.drop_duplicates(subset="email")
        return df[NUMBERS].assign(burden=df["amount"] / (df["income"] + 1))

    return "function", f


CASES = {name: fn for name, fn in list(globals().items()) if name.startswith("case_")}
BATCH = {name: fn for name, fn in list(globals().items()) if name.startswith("batch_")}
