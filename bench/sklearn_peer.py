"""A public data set as pandas has it, and scikit-learn's MLP with its defaults."""

import time
import warnings
from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from datasets import DataSet


def read_features(table: Any) -> Any:
    """Booleans become 0 and 1, dates day numbers, and other text categories."""
    for name in table.select_dtypes(exclude="number"):
        values = table[name].dropna()
        if set(values) <= {"t", "f"}:
            table[name] = (table[name] == "t").astype(float)
        elif values.str.fullmatch(r"\d{4}-\d\d-\d\d").all():
            table[name] = pd.to_datetime(table[name]).map(pd.Timestamp.toordinal)
        else:
            table[name] = table[name].astype("category")
    return table


def read_table(data: DataSet) -> tuple[Any, Any, Any]:
    """The features, the targets, and which rows are for testing."""
    table = pd.read_csv(data.file, keep_default_na=False, na_values=[""])
    test = (table.pop("is_test") == "t").to_numpy()
    return read_features(table.drop(columns=data.targets)), table[data.targets], test


def time_mlp(data: DataSet, threads: int) -> float:
    """The seconds that it takes to fit a classifier."""
    x, targets, test = read_table(data)
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            list(x.select_dtypes("number")),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            list(x.select_dtypes("category")),
        ),
    )
    model = make_pipeline(encoder, MLPClassifier(random_state=0))
    with threadpool_limits(threads), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it often stops at its default limit of epochs
        started = time.perf_counter()
        model.fit(x[~test], targets.iloc[:, 0][~test])
        return time.perf_counter() - started
