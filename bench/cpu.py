"""Training on the CPU: a step beside PyTorch, and Adult beside scikit-learn."""

# needs: numpy pandas sklearn:scikit-learn torch

import os
import time
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from database import print_table, sql, train
from datasets import public_sets
from sklearn_peer import time_mlp
from torch_peer import Trainer
from workloads import TABULAR

WORKLOAD = replace(TABULAR, name="tabular_cpu", rows=65_536, epochs=1)
RUNS = 3
THREADS = (1, 2, 4, 8, 16)
MEMBERS = 4


def use_threads(threads: int | None) -> None:
    sql(
        f"LOAD 'bpn'; ALTER SYSTEM SET bpn.cpu_threads = {threads or 'DEFAULT'};"
        "SELECT pg_reload_conf(), pg_sleep(0.1)"
    )


def time_products(threads: int) -> float:
    """A step's matrix products alone, in NumPy's OpenBLAS."""
    random = np.random.default_rng(0)
    products = []
    for layer, (inputs, units) in enumerate(pairwise(WORKLOAD.widths)):
        x, w, delta = (
            random.standard_normal(shape, dtype=np.float32)
            for shape in ((WORKLOAD.batch, inputs), (units, inputs), (WORKLOAD.batch, units))
        )
        products += [(x, w.T), (delta.T, x), (delta, w)][: 3 if layer else 2]
    outputs = [a @ b for a, b in products]
    with threadpool_limits(threads):
        started = time.perf_counter()
        for _ in range(WORKLOAD.steps):
            for (a, b), output in zip(products, outputs, strict=True):
                np.matmul(a, b, out=output)
        return (time.perf_counter() - started) / WORKLOAD.steps


def time_bpn(members: int = 1) -> float:
    options = WORKLOAD.options(device="cpu", ensemble=members)
    summary = train("bench", f"TABLE {WORKLOAD.name}", options, task="classification")
    return float(summary["timings"]["train"] / summary["steps"])


def compare_steps() -> None:
    WORKLOAD.load()
    trainer = Trainer(WORKLOAD, "eager", "cpu")
    rows = []
    for threads in (n for n in THREADS if n <= len(os.sched_getaffinity(0))):
        use_threads(threads)
        torch.set_num_threads(threads)
        ours = median(time_bpn() for _ in range(RUNS))
        theirs = median(trainer.train().seconds for _ in range(RUNS))
        products = median(time_products(threads) for _ in range(RUNS))
        times = (f"{seconds * 1e6:,.0f} µs" for seconds in (ours, theirs, products))
        ratios = (f"{ratio:.2f}×" for ratio in (theirs / ours, ours / products))
        ensemble = median(time_bpn(MEMBERS) for _ in range(RUNS))
        rows.append([threads, *times, *ratios, f"{ensemble * 1e6:,.0f} µs"])
    print_table(
        "A tabular step on the CPU: " + sql("SELECT name FROM bpn_devices() WHERE device = 'cpu'"),
        ["Threads", "bpn", "PyTorch", "Products alone", "Speed-up", "Over the products"]
        + [f"bpn, {MEMBERS} networks"],
        rows,
    )


def compare_adult() -> None:
    if adult := public_sets().get("adult"):
        adult.load()
        use_threads(2)
        ours = train("bench", adult.query(test=False), {"device": "cpu"})["wall"]
        theirs = min(time_mlp(adult, threads) for threads in (1, 2))
        print(f"\nAdult on two threads: bpn {ours:.1f} s, scikit-learn's MLP {theirs:.1f} s")


if __name__ == "__main__":
    compare_steps()
    compare_adult()
    use_threads(None)
