"""CatBoost and LightGBM, with their defaults, on a public data set."""

import csv
import time
from importlib.util import find_spec
from statistics import mean
from typing import Any

from datasets import FOLDER, DataSet

PEERS = ("catboost", "lightgbm")


def peers_are_installed() -> bool:
    return all(map(find_spec, (*PEERS, "pandas", "sklearn")))


def recorded_error(data: DataSet, peer: str) -> float:
    with (FOLDER / "peers.tsv").open() as file:
        return next(
            float(row["error"])
            for row in csv.DictReader(file, delimiter="\t")
            if (row["name"], row["peer"]) == (data.name, peer)
        )


def make_model(peer: str, classifies: bool, x: Any, seed: int) -> Any:
    if peer == "lightgbm":
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if classifies else LGBMRegressor)(random_state=seed, verbose=-1)

    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostClassifier if classifies else CatBoostRegressor)(
        cat_features=list(x.select_dtypes("category")),
        random_seed=seed,
        verbose=False,
        allow_writing_files=False,
    )


def run_peer(data: DataSet, peer: str, seed: int) -> tuple[float, float]:
    """The error on the test rows, and the seconds of fitting. Each target gets its own model."""
    from sklearn import metrics

    from sklearn_peer import read_table

    x, targets, test = read_table(data)
    if data.kind == "ids":  # unlike bpn, the peers are told that the integers are codes
        x = x.astype(dict.fromkeys(x.select_dtypes("integer"), "category"))
    if peer == "catboost":  # it takes no missing categories
        for name in x.select_dtypes("category"):
            x[name] = x[name].cat.add_categories("").fillna("")
    errors, seconds = [], 0.0
    for _, y in targets.items():
        model = make_model(peer, data.task == "classification", x, seed)
        started = time.perf_counter()
        model.fit(x[~test], y[~test])
        seconds += time.perf_counter() - started
        if data.metric == "rmse":
            errors.append(metrics.root_mean_squared_error(y[test], model.predict(x[test])))
        elif data.metric == "roc_auc":
            errors.append(1 - metrics.roc_auc_score(y[test], model.predict_proba(x[test])[:, 1]))
        else:
            errors.append(metrics.log_loss(y[test], model.predict_proba(x[test])))
    return mean(errors), seconds
