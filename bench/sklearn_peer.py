"""scikit-learn's MLP and boosted trees, with their defaults, on a public data set."""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, metrics, neural_network
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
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


def make_model(peer: str, classifies: bool, x: Any, seed: int) -> Any:
    if peer == "hist_gb":
        if classifies:
            return ensemble.HistGradientBoostingClassifier(random_state=seed)
        return MultiOutputRegressor(ensemble.HistGradientBoostingRegressor(random_state=seed))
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
    if classifies:
        return make_pipeline(encoder, neural_network.MLPClassifier(random_state=seed))
    network = neural_network.MLPRegressor(random_state=seed)
    return make_pipeline(encoder, TransformedTargetRegressor(network, transformer=StandardScaler()))


def score(data: DataSet, peer: str, seed: int, threads: int = 1) -> dict[str, float]:
    """The metrics on the test rows, and the "seconds" of the fit. `peer` is mlp or hist_gb."""
    table = pd.read_csv(data.file, keep_default_na=False, na_values=[""])
    test = (table.pop("is_test") == "t").to_numpy()
    classifies = data.task == "classification"
    y = table[data.targets[0] if classifies else data.targets].to_numpy()
    x = read_features(table.drop(columns=data.targets))
    model = make_model(peer, classifies, x, seed)
    with threadpool_limits(threads), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the MLP often stops at its default limit of epochs
        started = time.perf_counter()
        model.fit(x[~test], y[~test])
        found = {"seconds": time.perf_counter() - started}
        predicted = model.predict(x[test])
        if not classifies:
            return found | {"rmse": metrics.root_mean_squared_error(y[test], predicted)}
        probabilities = model.predict_proba(x[test])
    found["accuracy"] = float(np.mean(predicted == y[test]))
    found["log_loss"] = metrics.log_loss(y[test], probabilities)
    if probabilities.shape[1] == 2:
        found["roc_auc"] = metrics.roc_auc_score(y[test], probabilities[:, 1])
    return found
