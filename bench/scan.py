"""Reading a table for training, beside a sum of its columns and an export."""

# needs: numpy

import os
import statistics
import time

from database import CONNECTIONS, print_table, seconds, sql, train, with_workers
from workloads import TABULAR

RUNS = 3
CATEGORIES = 10
WORDS = 20
PATHS = 5
LEAST_TRAINING = TABULAR.options(hidden=[], epochs=1, batch_size=8192, device="cpu")


def compare(label: str, table: str, terms: list[str], **changes: object) -> list[list[object]]:
    rows: list[list[object]] = []
    for workers in (0, 2, 4, CONNECTIONS):
        if workers > len(os.sched_getaffinity(0)):
            break
        settings = with_workers(table, workers)
        scan = statistics.median(
            train("scan", f"TABLE {table}", LEAST_TRAINING | changes, settings=settings)["timings"][
                "scan"
            ]
            for _ in range(RUNS)
        )
        plain = seconds(settings, f"SELECT sum({' + '.join(terms)}) FROM {table}")
        rows.append([label, workers, f"{scan:.3f}", f"{plain:.3f}", f"{scan / plain:.2f}×"])
    return rows


def compare_made(
    label: str, select: str, terms: list[str], **changes: object
) -> list[list[object]]:
    sql(
        f"CREATE UNLOGGED TABLE made AS SELECT {select}, y FROM {TABULAR.name}; VACUUM ANALYZE made"
    )
    rows = compare(label, "made", [*terms, "y"], **changes)
    sql("DROP TABLE made")
    return rows


def time_export() -> float:
    started = time.perf_counter()
    TABULAR.export()
    return time.perf_counter() - started


def main() -> None:
    numbers = [f"x{c}" for c in range(1, TABULAR.widths[0] + 1)]
    labels = ", ".join(f"'kind ' || round({x} * 5) AS {x}" for x in numbers[:CATEGORIES])
    words = " || ' w' || ".join(f"abs(round({x} * 900))" for x in numbers[:WORDS])
    document = ", ".join(f"'{x}', {x}" for x in numbers[:PATHS])
    TABULAR.load()
    print_table(
        f"Reading {TABULAR.rows:,} rows",
        ["Columns", "Parallel workers", "bpn, s", "A sum of them, s", "bpn over the sum"],
        compare(f"{len(numbers) + 1} numbers", TABULAR.name, [*numbers, "y"])
        + compare_made(
            f"{CATEGORIES} categories",
            labels,
            [f"octet_length({x})" for x in numbers[:CATEGORIES]],
        )
        + compare_made(
            f"a text of {WORDS} words", f"'w' || {words} AS t", ["length(t)"], encoding="auto"
        )
        + compare_made(
            f"a document of {PATHS} numbers",
            f"jsonb_build_object({document}) AS d",
            [f"(d->'{x}')::float8" for x in numbers[:PATHS]],
        ),
    )
    export = statistics.median(time_export() for _ in range(RUNS))
    print(f"\nExporting the numbers to NumPy on {CONNECTIONS} connections: {export:.2f} s")
    sql(f"DROP TABLE {TABULAR.name}; SELECT bpn_drop('scan')")


if __name__ == "__main__":
    main()
