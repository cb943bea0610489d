"""A step on the GPU as the batch grows, and as the ensemble does."""

# needs: numpy

from dataclasses import replace
from statistics import median

from database import gpu_name, print_table, sql, train
from workloads import TABULAR, TINY, Workload

ROWS = 262_144
# Enough that the first steps, which no graph replays, count for little.
LEAST_STEPS, MOST_STEPS, VISITED_ROWS = 1024, 8192, 1 << 25
RUNS = 3
BATCHES = [256, 1024, 2048, 4096, 8192, 16_384, 65_536]
MEMBERS = [1, 8, 64]
WORKLOADS = [
    replace(TINY, rows=ROWS),
    Workload("narrow", (64, 128, 128, 128, 7), 256, ROWS, 1),
    replace(TABULAR, rows=ROWS),
]


def step_micros(workload: Workload, batch: int, members: int = 1) -> float:
    steps = min(max(VISITED_ROWS // batch, LEAST_STEPS), MOST_STEPS)
    options = workload.options(
        device="cuda", batch_size=batch, epochs=-(-steps * batch // ROWS), ensemble=members
    )
    task = "classification" if workload.classifies else "regression"
    runs = [train("bench", f"TABLE {workload.name}", options, task=task) for _ in range(RUNS)]
    return median(float(run["timings"]["train"]) / int(run["steps"]) for run in runs) * 1e6


def main() -> None:
    gpu = gpu_name()
    if not gpu:
        print("Skipped: there is no usable GPU.")
        return
    by_batch, by_members = [], []
    for workload in WORKLOADS:
        workload.load()
        layers = "-".join(map(str, workload.widths))
        steps = {batch: step_micros(workload, batch) for batch in BATCHES}
        by_batch.append([layers, *(f"{s:,.1f} ({s / b * 1e3:.1f})" for b, s in steps.items())])
        by_members.append([layers, *(f"{step_micros(workload, 256, m):,.1f}" for m in MEMBERS)])
        sql(f"DROP TABLE {workload.name}")
    print_table(
        f"µs a step (and ns a row) by the rows of a batch, on {gpu}",
        ["Layers", *(f"{batch:,}" for batch in BATCHES)],
        by_batch,
    )
    print_table(
        "µs a step of 256 rows, by the members of the ensemble",
        ["Layers", *map(str, MEMBERS)],
        by_members,
    )


if __name__ == "__main__":
    main()
