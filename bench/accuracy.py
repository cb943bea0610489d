"""Accuracy with no options, beside scikit-learn's MLP and boosted trees."""

# needs: numpy pandas sklearn:scikit-learn

import json
import subprocess
from concurrent.futures import ProcessPoolExecutor
from statistics import mean
from typing import Any

from database import literal, print_table, sql, train
from datasets import DataSet, public_sets
from sklearn_peer import score

SEEDS = (0, 1, 2)
PEERS = ("hist_gb", "mlp")


def run_bpn(training: str, test: str, seed: int, **arguments: str) -> dict[str, Any]:
    summary = train("bench", training, {"seed": seed} if seed else {}, **arguments)
    found: dict[str, Any] = json.loads(sql(f"SELECT bpn_evaluate('bench', {literal(test)})"))
    return found | {"seconds": summary["wall"], "device": summary["device"]}


def figure(runs: list[dict[str, Any]], metric: str) -> str:
    if metric not in runs[0]:
        return ""
    value = mean(run[metric] for run in runs)
    return f"{value:,.0f}" if value > 1000 else f"{value:.2f}" if value > 10 else f"{value:.4f}"


def compare_tables(sets: list[DataSet]) -> None:
    with ProcessPoolExecutor() as pool:
        futures = {
            (s.name, p): [pool.submit(score, s, p, seed) for seed in SEEDS]
            for s in sets
            for p in PEERS
        }
    rows = []
    for data in sets:
        data.load()
        ours = [
            run_bpn(data.query(False), data.query(True), seed, target=",".join(data.targets))
            for seed in SEEDS
        ]
        runs = [ours, *([future.result() for future in futures[data.name, peer]] for peer in PEERS)]
        rows.append(
            [
                data.name,
                data.metric,
                *(figure(each, data.metric) for each in runs),
                *(figure(each, "log_loss") for each in runs[:2]),
                f"{mean(run['seconds'] for run in ours):.2f} s, {ours[0]['device']}",
            ]
        )
    print_table(
        f"Test rows, mean of {len(SEEDS)} seeds",
        ["Set", "Metric", "bpn", *PEERS, "Log loss, bpn", "Log loss, hist_gb", "bpn's time"],
        rows,
    )


def run_fashion_mnist() -> None:
    load = """. scripts/lib/packages.sh; . scripts/lib/fashion_mnist.sh
        need_fashion_mnist; load_fashion_mnist"""
    subprocess.run(["bash", "-ec", load], check=True)
    run = run_bpn("TABLE fashion_train", "TABLE fashion_test", 0, task="classification")
    print(f"\nFashion-MNIST: {run['accuracy']:.2%} in {run['seconds']:.1f} s, {run['device']}")
    sql("DROP TABLE fashion_train, fashion_test")


if __name__ == "__main__":
    if found_sets := public_sets():
        compare_tables(list(found_sets.values()))
    run_fashion_mnist()
