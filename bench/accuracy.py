"""Accuracy with no options, at both efforts, beside CatBoost and LightGBM."""

# wants: catboost lightgbm pandas sklearn:scikit-learn

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from chart import error_chart
from database import efforts, gpu_name, literal, print_table, sql, train
from datasets import DataSet, public_sets
from tree_peers import PEERS, peers_are_installed, recorded_error, run_peer

SEEDS = range(int(os.environ.get("BPN_SEEDS", "3")))
LEAST_TEST_ROWS = 100  # with fewer, a table cannot rank models


@dataclass
class Result:
    error: float
    seconds: float | None = None
    validation: float | None = None


def run_bpn(training: str, test: str, effort: str, seed: int, **given: str) -> dict[str, Any]:
    """The summary, with the metrics of the test rows as "test"."""
    summary = train("bench", training, {"effort": effort, "seed": seed}, **given)
    return summary | {"test": json.loads(sql(f"SELECT bpn_evaluate('bench', {literal(test)})"))}


def measure_bpn(data: DataSet, effort: str) -> Result:
    given = {"target": ",".join(data.targets), "task": data.task}
    runs = [run_bpn(data.query(False), data.query(True), effort, seed, **given) for seed in SEEDS]

    def error(rows: str) -> float:
        value: float = mean(run[rows][data.metric] for run in runs)
        return 1 - value if data.metric == "roc_auc" else value

    return Result(error("test"), mean(run["wall"] for run in runs), error("validation"))


def measure_peer(data: DataSet, peer: str) -> Result:
    if not peers_are_installed():
        return Result(recorded_error(data, peer))
    errors, seconds = zip(*(run_peer(data, peer, seed) for seed in SEEDS), strict=True)
    return Result(mean(errors), mean(seconds))


def measure_sets(sets: list[DataSet]) -> dict[str, dict[str, Result]]:
    results = {}
    for data in sets:
        data.load()
        if int(sql(f"SELECT count(*) FROM ({data.query(True)}) t")) >= LEAST_TEST_ROWS:
            results[data.name] = {peer: measure_peer(data, peer) for peer in PEERS}
            results[data.name] |= {effort: measure_bpn(data, effort) for effort in efforts()}
    return results


def report_errors(results: dict[str, dict[str, Result]]) -> dict[str, list[float]]:
    """Returns each model's test errors, as shares of CatBoost's."""
    catboost = [of_set["catboost"].error for of_set in results.values()]

    def shares(model: str, rows: str) -> list[float]:
        errors = (getattr(of_set[model], rows) for of_set in results.values())
        return [error / peer for error, peer in zip(errors, catboost, strict=True)]

    tested = {model: shares(model, "error") for model in ("lightgbm", *efforts())}
    columns = tested | {
        f"{effort}, validation": shares(effort, "validation") for effort in efforts()
    }
    print_table(
        f"Error as a share of CatBoost's on the test rows, mean of {len(SEEDS)} seeds",
        ["Set", "CatBoost's error", *columns],
        [
            *(
                [name, f"{catboost[r]:,.{0 if catboost[r] > 1000 else 4}f}"]
                + [f"{column[r]:.3f}" for column in columns.values()]
                for r, name in enumerate(results)
            ),
            ["geometric mean", "", *(f"{geometric_mean(c):.3f}" for c in columns.values())],
            ["ahead of CatBoost on", "", *(sum(s < 1 for s in tested[m]) for m in tested)]
            + [""] * len(efforts()),
        ],
    )
    return tested


def draw_errors(names: list[str], tested: dict[str, list[float]]) -> None:
    chart = error_chart(
        "Error as a share of CatBoost's (further left is better)",
        [*names, "all tables"],
        {
            "LightGBM" if model == "lightgbm" else f"bpn, {model}": [*c, geometric_mean(c)]
            for model, c in tested.items()
        },
    )
    (Path(os.environ["BPN_RESULTS"]) / "accuracy.svg").write_text(chart)


def report_times(results: dict[str, dict[str, Result]]) -> None:
    models = [m for m, result in next(iter(results.values())).items() if result.seconds is not None]
    rows = {name: [of_set[m].seconds or 0 for m in models] for name, of_set in results.items()}
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    print_table(
        f"Seconds of training, with {len(os.sched_getaffinity(0))} cores and "
        + (gpu_name() or "no GPU"),
        ["Set", *models],
        [[name, *(f"{seconds:.2f}" for seconds in row)] for name, row in rows.items()],
    )


def compare_small_tables() -> None:
    """y depends on the first three of the columns, and its noise allows an R² of 0.96."""
    gauss = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"
    columns = ", ".join(f"{gauss} AS x{c}" for c in range(1, 201))
    sql(f"""SELECT setseed(0.1);
        CREATE TABLE wide AS SELECT *, 2 * x1 + x2 * x2 + 2 * (x3 > 0)::int + 0.5 * {gauss} AS y
        FROM (SELECT {columns} FROM generate_series(1, 1300) OFFSET 0) q""")

    def r2(columns: str, rows: int, effort: str) -> str:
        query = f"SELECT {columns} FROM wide"
        runs = (run_bpn(f"{query} LIMIT {rows}", f"{query} OFFSET 300", effort, s) for s in SEEDS)
        return f"{mean(run['test']['r2'] for run in runs):.3f}"

    print_table(
        "R² on 1,000 new rows of a made-up table",
        ["Trained on", *efforts()],
        [
            [name, *(r2(columns, rows, effort) for effort in efforts())]
            for name, columns, rows in (
                ("300 rows of 200 columns", "*", 300),
                ("20 rows of the 3 that matter", "x1, x2, x3, y", 20),
            )
        ],
    )
    sql("DROP TABLE wide")


def run_fashion_mnist() -> None:
    load = """. scripts/lib/packages.sh; . scripts/lib/fashion_mnist.sh
        need_fashion_mnist; load_fashion_mnist"""
    subprocess.run(["bash", "-ec", load], check=True)
    for effort in efforts():
        run = run_bpn("TABLE fashion_train", "TABLE fashion_test", effort, 0, task="classification")
        print(f"Fashion-MNIST, {effort}: {run['test']['accuracy']:.2%} in {run['wall']:.1f} s")
    sql("DROP TABLE fashion_train, fashion_test")


def main() -> None:
    if not gpu_name():
        print('Skipped: the effort "thorough", which needs a GPU to finish in good time.')
    if sets := public_sets().values():
        if not peers_are_installed():
            print("CatBoost and LightGBM are not installed, so their errors are from peers.tsv.")
        train("bench", "SELECT i, -i AS y FROM generate_series(1, 100) i")  # starts the worker
        results = measure_sets([data for data in sets if data.kind == "plain"])
        draw_errors(list(results), report_errors(results))
        report_times(results)
        if results := measure_sets([data for data in sets if data.kind == "ids"]):
            report_errors(results)
    compare_small_tables()
    run_fashion_mnist()


if __name__ == "__main__":
    main()
