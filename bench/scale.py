"""Time and peak memory of training, at one and at ten million rows."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from database import gpu_name, print_table, sql, train

ROWS = int(os.environ.get("BPN_SCALE_ROWS", "1000000"))
FEATURES = 54
OPTIONS = {
    "hidden": [64, 64],
    "epochs": 2,
    "batch_size": 512,
    "ensemble": 1,
    "dropout": 0,
    "encoding": "standard",
    "validation": 0,
}
SESSION = "bpn scale"
MEGABYTE = 1 << 20

Gauge = Callable[[], int | None]


def create_tables() -> None:
    """The larger is ten copies of the smaller. Several sessions fill each at once."""
    columns = ", ".join(f"random()::real AS x{c}" for c in range(FEATURES))
    draw = f"""SELECT *, (x0 + x1 * x2)::real AS y
               FROM (SELECT {columns} FROM generate_series(1, {ROWS // 10})) r"""
    sql(f"""CREATE UNLOGGED TABLE scale_1 AS {draw} WITH NO DATA;
            CREATE UNLOGGED TABLE scale_10 (LIKE scale_1)""")
    with ThreadPoolExecutor() as sessions:
        for statement in (f"scale_1 {draw}", "scale_10 TABLE scale_1"):
            list(sessions.map(sql, [f"INSERT INTO {statement}"] * 10))
        list(sessions.map(sql, ["VACUUM ANALYZE scale_1", "VACUUM ANALYZE scale_10"]))


def status_field(pid: object, field: str) -> int | None:
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return None
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{field}:")), None)


def memory_of(pid: object, field: str) -> int | None:
    kilobytes = status_field(pid, field)
    return None if kilobytes is None else kilobytes * 1024


def worker_pid() -> str:
    supervisor = int(sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'bpn worker'"))
    pids = (path.name for path in Path("/proc").glob("[0-9]*"))
    return next(pid for pid in pids if status_field(pid, "PPid") == supervisor)


def backend_gauge() -> Gauge:
    """Anonymous memory only, since the rest is the shared buffers that the scan has touched."""
    pid = ""

    def read() -> int | None:
        nonlocal pid
        pid = pid or sql(f"""SELECT pid FROM pg_stat_activity
            WHERE application_name = '{SESSION}' AND backend_type = 'client backend'""")
        return memory_of(pid, "RssAnon") if pid else None

    return read


def gpu_memory() -> int:
    return int(sql("SELECT memory_used FROM bpn_devices() WHERE device = 'cuda' LIMIT 1"))


def watch(gauge: Gauge, seconds: float, finished: Event) -> str:
    readings = [gauge()]
    while not finished.wait(seconds):
        readings.append(gauge())
    known = [reading for reading in readings if reading is not None]
    return f"{max(known) / MEGABYTE:,.0f}" if known else "-"


def measure(table: str, device: str) -> tuple[dict[str, Any], list[str]]:
    """Returns the summary, and the peaks of the backend, the worker and the GPU."""
    gauges: list[tuple[Gauge, float]] = [
        (backend_gauge(), 0.005),
        (partial(memory_of, worker_pid(), "VmRSS"), 0.005),
        (gpu_memory if device == "cuda" else lambda: None, 0.02),
    ]
    finished = Event()
    with ThreadPoolExecutor(len(gauges)) as watchers:
        peaks = [watchers.submit(watch, *gauge, finished) for gauge in gauges]
        try:
            summary = train(
                "scale",
                f"TABLE {table}",
                OPTIONS | {"device": device},
                settings=f"SET application_name = '{SESSION}'",
            )
        finally:
            finished.set()
    return summary, [peak.result() for peak in peaks]


def reconfigure(change: str) -> None:
    loaded = "SELECT pg_conf_load_time()"
    before = sql(f"LOAD 'bpn'; ALTER SYSTEM {change}; {loaded}")
    sql("SELECT pg_reload_conf()")
    while sql(loaded) == before:
        time.sleep(0.01)


@contextmanager
def gpu_memory_limit(limit: str) -> Iterator[None]:
    reconfigure(f"SET bpn.gpu_memory_limit = '{limit}'")
    try:
        yield
    finally:
        reconfigure("RESET bpn.gpu_memory_limit")


def compare_sizes(label: str, device: str) -> list[list[object]]:
    train("scale", "TABLE scale_1 LIMIT 10000", OPTIONS | {"device": device})
    results = [measure(table, device) for table in ("scale_1", "scale_10")]
    return [
        [
            label,
            f"{summary['rows']:,}",
            "yes" if summary["streamed"] else "no",
            f"{summary['wall']:.2f}",
            f"{summary['timings']['scan']:.2f}",
            f"{summary['wall'] / results[0][0]['wall']:.1f}x",
            *peaks,
        ]
        for summary, peaks in results
    ]


def main() -> None:
    create_tables()
    # A new worker has not started CUDA, whose memory would count against the CPU's.
    sql("""SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
           WHERE backend_type = 'bpn worker'""")
    rows = compare_sizes("cpu", "cpu")
    gpu = gpu_name()
    if gpu:
        rows += compare_sizes("cuda", "cuda")
        with gpu_memory_limit("128MB"):
            rows += compare_sizes("cuda, 128 MB limit", "cuda")
    sql("DROP TABLE scale_1, scale_10; SELECT bpn_drop('scale')")
    print_table(
        f"bpn_train on {FEATURES} real columns, layers {OPTIONS['hidden']}, "
        f"{OPTIONS['epochs']} epochs ({gpu or 'no GPU'}). Memory is the sampled peak; "
        "the GPU's includes the CUDA context.",
        [
            "Device",
            "Rows",
            "Streamed",
            "Seconds",
            "Of which scan",
            "Growth",
            "Backend MB",
            "Worker MB",
            "GPU MB",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
