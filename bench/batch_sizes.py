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
# The activation, the members, and batches just below and above the fused path's limit. The last
# pair is on one path, and its larger batch leaves much of the GPU idle in the last round of blocks.
NEIGHBOURS = {
    TINY.name: [("tanh", 1, (16_384, 16_400))],
    TABULAR.name: [
        ("relu", 1, (13_500, 13_700)),
        ("relu", 8, (1690, 1720)),
        ("relu", 64, (256, 272)),
        ("relu", 4, (3072, 3392)),
    ],
}


def step_micros(
    workload: Workload, batch: int, members: int = 1, activation: str = "relu"
) -> float:
    steps = min(max(VISITED_ROWS // batch, LEAST_STEPS), MOST_STEPS)
    options = workload.options(
        device="cuda",
        batch_size=batch,
        epochs=-(-steps * batch // ROWS),
        ensemble=members,
        activation=activation,
    )
    task = "classification" if workload.classifies else "regression"
    whole_batches = f"TABLE {workload.name} LIMIT {ROWS // batch * batch}"
    runs = [train("bench", whole_batches, options, task=task) for _ in range(RUNS)]
    return median(float(run["timings"]["train"]) / int(run["steps"]) for run in runs) * 1e6


def main() -> None:
    gpu = gpu_name()
    if not gpu:
        print("Skipped: there is no usable GPU.")
        return
    by_batch, by_members, by_neighbour = [], [], []
    for workload in WORKLOADS:
        workload.load()
        layers = "-".join(map(str, workload.widths))
        steps = {batch: step_micros(workload, batch) for batch in BATCHES}
        by_batch.append([layers, *(f"{s:,.1f} ({s / b * 1e3:.1f})" for b, s in steps.items())])
        by_members.append([layers, *(f"{step_micros(workload, 256, m):,.1f}" for m in MEMBERS)])
        for activation, members, batches in NEIGHBOURS.get(workload.name, []):
            costs = [
                f"{step_micros(workload, b, members, activation) / b * 1e3:.1f} ({b:,})"
                for b in batches
            ]
            by_neighbour.append([f"{members} of {layers}, {activation}", *costs])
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
    print_table(
        "ns a row (and the batch) for batches of nearly the same size",
        ["Networks", "Smaller", "Larger"],
        by_neighbour,
    )


if __name__ == "__main__":
    main()
