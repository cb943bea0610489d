"""Counts, claims and quantiles, beside LightGBM with the same objective."""

# needs: lightgbm pandas sklearn:scikit-learn

import json
import os
from statistics import mean

from lightgbm import LGBMRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from database import literal, print_table, sql, train
from datasets import DataSet, public_sets
from sklearn_peer import read_table

SEEDS = range(int(os.environ.get("BPN_SEEDS", "3")))
EXPOSURE = "exposure"  # a table with this column holds amounts, and any other counts
POWERS = {"poisson": 1.0, "tweedie": 1.5}
LEVELS = (0.05, 0.95)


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


def bpn_range(data: DataSet, seed: int) -> tuple[float, ...]:
    """The share of test rows between the levels, their pinball loss, and what the mean lost."""
    target = data.targets[0]
    rows, evaluate = data.query(test=True), f"bpn_evaluate('bench', {literal(data.query(True))})"
    errors = []
    for quantiles in (False, True):
        options = {"quantiles": quantiles, "ignore": data.targets[1:], "seed": seed}
        train("bench", data.query(test=False), options, target=target)
        errors.append(float(sql(f"SELECT {evaluate} -> 'rmse'")))
    low, high = (f"bpn_quantile('bench', {level}, t)" for level in LEVELS)
    pinball = " + ".join(
        f"greatest({level} * ({target} - {q}), {1 - level} * ({q} - {target}))"
        for level, q in zip(LEVELS, (low, high), strict=True)
    )
    figures = f"avg(({target} BETWEEN {low} AND {high})::int), avg({pinball}) / 2"
    return *map(float, sql(f"SELECT {figures} FROM ({rows}) t").split("|")), errors[1] / errors[0]


def lightgbm_range(data: DataSet, seed: int) -> tuple[float, float]:
    x, targets, test = read_table(data)
    y = targets.iloc[:, 0]
    ends = [
        LGBMRegressor(objective="quantile", alpha=level, random_state=seed, verbose=-1)
        .fit(x[~test], y[~test])
        .predict(x[test])
        for level in LEVELS
    ]
    losses = (mean_pinball_loss(y[test], q, alpha=a) for q, a in zip(ends, LEVELS, strict=True))
    return float(y[test].between(*ends).mean()), mean(losses)


def measure_range(data: DataSet) -> list[str]:
    data.load()
    ours = [mean(f) for f in zip(*(bpn_range(data, seed) for seed in SEEDS), strict=True)]
    theirs = [mean(f) for f in zip(*(lightgbm_range(data, seed) for seed in SEEDS), strict=True)]
    shares = (f"{ours[1] / theirs[1]:.3f}", f"{ours[2]:.3f}")
    return [data.name, f"{ours[0]:.1%}", f"{theirs[0]:.1%}", *shares]


def main() -> None:
    every = public_sets().values()
    if sets := [data for data in every if (data.kind, data.task) == ("plain", "regression")]:
        print_table(
            f"The range from level {LEVELS[0]} to {LEVELS[1]}, mean of {len(SEEDS)} seeds",
            [
                "Set",
                "bpn covers",
                "LightGBM covers",
                "Pinball loss, as a share of LightGBM's",
                "RMSE, as a share of that without quantiles",
            ],
            [measure_range(data) for data in sets],
        )
    if sets := [data for data in every if data.kind == "counts"]:
        print_table(
            f"Deviance on the test rows, mean of {len(SEEDS)} seeds",
            ["Set", "Loss", "bpn", "LightGBM", "Share"],
            [measure(data) for data in sets],
        )


if __name__ == "__main__":
    main()
