"""Counts and claims with a log link, beside LightGBM with the same objective."""

# needs: lightgbm pandas sklearn:scikit-learn

import json
import os
from statistics import mean

from lightgbm import LGBMRegressor
from sklearn.metrics import mean_tweedie_deviance

from database import literal, print_table, sql, train
from datasets import DataSet, public_sets
from sklearn_peer import read_table

SEEDS = range(int(os.environ.get("BPN_SEEDS", "3")))
EXPOSURE = "exposure"  # a table with this column holds amounts, and any other counts
POWERS = {"poisson": 1.0, "tweedie": 1.5}


def bpn_deviance(data: DataSet, loss: str, seed: int) -> float:
    exposure = EXPOSURE if loss == "tweedie" else None
    options = {"loss": loss, "exposure_column": exposure, "seed": seed}
    train("bench", data.query(test=False), options, target=data.targets[0])
    metrics = sql(f"SELECT bpn_evaluate('bench', {literal(data.query(test=True))})")
    return float(json.loads(metrics)["deviance"])


def lightgbm_deviance(data: DataSet, loss: str, seed: int) -> float:
    """It learns the rate, weighted so that its loss is the amount's deviance."""
    x, targets, test = read_table(data)
    y = targets.iloc[:, 0]
    exposure = x.pop(EXPOSURE) if EXPOSURE in x else y * 0 + 1
    learned, judged = ~test & (exposure > 0), test & (exposure > 0)
    model = LGBMRegressor(objective=loss, random_state=seed, verbose=-1).fit(
        x[learned], (y / exposure)[learned], sample_weight=exposure[learned] ** (2 - POWERS[loss])
    )
    predicted = model.predict(x[judged]) * exposure[judged]
    return float(mean_tweedie_deviance(y[judged], predicted, power=POWERS[loss]))


def measure(data: DataSet) -> list[str]:
    data.load()
    loss = "tweedie" if EXPOSURE in read_table(data)[0] else "poisson"
    ours = mean(bpn_deviance(data, loss, seed) for seed in SEEDS)
    theirs = mean(lightgbm_deviance(data, loss, seed) for seed in SEEDS)
    return [data.name, loss, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.3f}"]


def main() -> None:
    if sets := [data for data in public_sets().values() if data.kind == "counts"]:
        print_table(
            f"Deviance on the test rows, mean of {len(SEEDS)} seeds",
            ["Set", "Loss", "bpn", "LightGBM", "Share"],
            [measure(data) for data in sets],
        )


if __name__ == "__main__":
    main()
