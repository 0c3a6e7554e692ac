"""The steps of category_encoders. Each takes a whole frame, and encodes some of its columns."""

from collections.abc import Iterable, Mapping
from typing import Any

from xgb2sql.preparation.steps.step import Declarations, Step, UnsupportedError, encoding, refused


def _step(fitted: Any, labels: Mapping[Any, Iterable[Any]], outputs: Mapping[Any, Any]) -> Step:
    """`labels` has those of each encoded column, and `outputs` the column behind each new name."""
    for setting in "composite_cols", "hierarchy":
        if getattr(fitted, setting, None) is not None and len(getattr(fitted, setting)):
            raise UnsupportedError(f"its {setting} is set")
    if callable(fitted.handle_unknown) or callable(fitted.handle_missing):
        raise UnsupportedError("it calls a function of yours for unknown or missing labels")
    inputs = {name: column for column, name in enumerate(fitted.feature_names_in_)}
    groups = getattr(fitted, "min_group_lumping_", {})
    known = {inputs[name]: _ungrouped(own, groups.get(name, {})) for name, own in labels.items()}
    return encoding([inputs[outputs.get(name, name)] for name in fitted.feature_names_out_], known)


def _ungrouped(labels: Iterable[Any], groups: Mapping[Any, Any]) -> list[Any]:
    """With min_group_size, rare labels get their group's name before the encoder sees them.

    That name is a text, so only a column of text can itself hold it.
    """
    holds_text = any(isinstance(rare, str) for rare in groups)
    names = set() if holds_text else set(groups.values())
    return [*groups, *(label for label in labels if label not in names)]


def _labels(ordinal: Any) -> dict[Any, Iterable[Any]]:
    return {each["col"]: each["mapping"].keys() for each in ordinal.mapping or ()}


def ordinal(fitted: Any) -> Step:
    return _step(fitted, _labels(fitted), {})


def one_output(fitted: Any) -> Step:
    return _step(fitted, _labels(fitted.ordinal_encoder), {})


def several_outputs(fitted: Any) -> Step:
    outputs = {name: each["col"] for each in fitted.mapping for name in each["mapping"]}
    return _step(fitted, _labels(fitted.ordinal_encoder), outputs)


def target_sums(fitted: Any) -> Step:
    return _step(fitted, {name: sums.index for name, sums in fitted.mapping.items()}, {})


def count_target(fitted: Any) -> Step:
    """With more than two classes, it makes a column for each class."""
    tables = fitted.mapping.items()
    outputs = {name: column for column, table in tables for name in getattr(table, "columns", ())}
    return _step(fitted, _labels(fitted.ordinal_encoder), outputs)


def summary(fitted: Any) -> Step:
    outputs = {
        fitted._get_col_name(name, q): name for name in fitted.cols for q in fitted.quantiles
    }
    return _step(fitted, _labels(fitted.encoder_list[0].ordinal_encoder), outputs)


STEPS: Declarations = {
    "OrdinalEncoder": ordinal,
    "CountEncoder": one_output,
    "GLMMEncoder": one_output,
    "JamesSteinEncoder": one_output,
    "MEstimateEncoder": one_output,
    "QuantileEncoder": one_output,
    "TargetEncoder": one_output,
    "WOEEncoder": one_output,
    "OneHotEncoder": several_outputs,
    "RankHotEncoder": several_outputs,
    "BaseNEncoder": several_outputs,  # also Binary and Gray
    "BaseContrastEncoder": several_outputs,  # BackwardDifference, Helmert, Polynomial and Sum
    "CatBoostEncoder": target_sums,
    "LeaveOneOutEncoder": target_sums,
    "CountTargetEncoder": count_target,
    "SummaryEncoder": summary,
    "HashingEncoder": refused("it hashes labels, so no list of them gives its results"),
    "MultiHotEncoder": refused("it splits texts, so no list of labels gives its results"),
}
