"""Scoring: a whole table beside a plain scan, one row beside ONNX Runtime, and pgbench."""

# needs: numpy onnx onnxruntime
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from database import gpu_name, print_table, sql, train

ROWS = 1_000_000
SAMPLE_ROWS = 50_000  # for what goes a row at a time
REPEATS = 5
PGBENCH_SECONDS = 2
COLUMNS = [f"x{c}" for c in range(1, 55)]
FEATURES = ", ".join(COLUMNS)
MODEL = "scored"
SERIAL = "SET max_parallel_workers_per_gather = 0"


def prepare() -> None:
    values = ", ".join(f"random()::real AS {column}" for column in COLUMNS)
    sql(f"""
        CREATE SCHEMA scoring;
        SELECT setseed(0);
        CREATE UNLOGGED TABLE scoring.whole AS
        SELECT *, floor((x1 + x2 * x3) * 3.5)::real AS y
        FROM (SELECT {values} FROM generate_series(1, {ROWS})) s;
        CREATE UNLOGGED TABLE scoring.sample AS
        SELECT row_number() OVER () AS id, * FROM scoring.whole LIMIT {SAMPLE_ROWS};
        ALTER TABLE scoring.sample ADD PRIMARY KEY (id);
        VACUUM ANALYZE scoring.whole, scoring.sample""")
    network = {"hidden": [256, 256, 256], "activation": "relu", "ensemble": 1}
    options = network | {"encoding": "standard", "epochs": 1, "validation": 0}
    train(MODEL, f"SELECT {FEATURES}, y FROM scoring.sample", options, task="classification")


def seconds(settings: str, query: str, repeats: int = REPEATS) -> float:
    """The median of the times that a client waits, after a first run that is not counted."""
    output = sql(f"{settings};\n\\timing on\n" + f"{query};\n" * (repeats + 1))
    return statistics.median(map(float, re.findall(r"Time: ([\d.]+) ms", output)[1:])) / 1000


def check_batched(settings: str, query: str, device: str) -> None:
    plan = sql(f"{settings}; EXPLAIN (ANALYZE, TIMING OFF) {query}")
    if f"Device: {device}" not in plan or "Rows in Backend: 0" not in plan:
        sys.exit(f"the query did not run on {device}:\n{plan}")


def score_table() -> None:
    devices = ["cuda", "cpu"] if gpu_name() else ["cpu"]
    by_position = f"SELECT sum(bpn_predict('{MODEL}', {FEATURES})) FROM scoring.whole"
    by_row = f"SELECT sum(bpn_predict('{MODEL}', w)) FROM scoring.whole w"
    plain = seconds(SERIAL, f"SELECT sum({' + '.join(COLUMNS)}) FROM scoring.whole")
    results = [("sum(x1 + ... + x54)", plain, "")]

    for device in devices:
        settings = f"{SERIAL}; SET bpn.device = {device}"
        on_gpu = device == "cuda"
        for form, query in (("54 arguments", by_position), ("whole row", by_row))[: 1 + on_gpu]:
            check_batched(settings, query, device)
            taken = seconds(settings, query, REPEATS if on_gpu else 1)
            results.append((f"batched on {device}, {form}", taken, "1.5" if on_gpu else ""))
    for name, batching in (("batched", "on"), ("row by row", "off")):
        settings = f"SET max_parallel_workers_per_gather = 2; SET bpn.enable_batch = {batching}"
        results.append((f"{name}, 2 parallel workers", seconds(settings, by_position, 1), ""))
    print_table(
        f"sum(bpn_predict(...)) over {ROWS:,} rows, 54-256-256-256-7",
        ("Query", "Seconds", "Times the plain sum", "Target"),
        [(name, f"{taken:.3f}", f"{taken / plain:.2f}", target) for name, taken, target in results],
    )


def onnx_session() -> Any:
    """The bare network: the peer is spared the scaling and the choice of a class."""
    layers = json.loads(sql(f"SELECT json_agg(w ORDER BY layer) FROM bpn_weights('{MODEL}') w"))
    nodes, constants = [], []
    for n, layer in enumerate(layers):
        for name, key in ((f"w{n}", "weights"), (f"b{n}", "bias")):
            constants.append(numpy_helper.from_array(np.array(layer[key], np.float32), name))
        nodes.append(helper.make_node("Gemm", [f"a{n}", f"w{n}", f"b{n}"], [f"z{n}"], transB=1))
        nodes.append(helper.make_node(layer["activation"].title(), [f"z{n}"], [f"a{n + 1}"]))
    graph = helper.make_graph(
        nodes,
        "tabular",
        [helper.make_tensor_value_info("a0", TensorProto.FLOAT, [1, len(COLUMNS)])],
        [helper.make_tensor_value_info(f"a{len(layers)}", TensorProto.FLOAT, [1, None])],
        constants,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def seconds_a_call(call: Callable[[], object], calls: int = 10_000) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - started) / calls)
    return statistics.median(times)


def score_one_row() -> None:
    session = onnx_session()
    output = session.get_outputs()[0].name
    encoded, expected = json.loads(
        sql(f"""SELECT json_build_array(bpn_activations('{MODEL}', 0, s), bpn_outputs('{MODEL}', s))
                FROM scoring.sample s WHERE id = 1""")
    )
    feed = {"a0": np.array([encoded], np.float32)}
    answer = session.run([output], feed)[0]
    np.testing.assert_allclose(answer[0], expected, atol=1e-5)

    binding = session.io_binding()
    binding.bind_cpu_input("a0", feed["a0"])
    binding.bind_ortvalue_output(output, onnxruntime.OrtValue.ortvalue_from_numpy(answer))
    query = f"SELECT sum(bpn_predict('{MODEL}', {FEATURES})) FROM scoring.sample"
    ours = seconds(f"{SERIAL}; SET bpn.enable_batch = off", query) / SAMPLE_ROWS
    results = [
        ("bpn_predict, with its share of the scan", ours, ""),
        ("ONNX Runtime, run", seconds_a_call(lambda: session.run([output], feed)), "1.5"),
        ("ONNX Runtime, bound", seconds_a_call(lambda: session.run_with_iobinding(binding)), "1.5"),
    ]
    print_table(
        f"One row on one thread, beside ONNX Runtime {onnxruntime.__version__} called from Python",
        ("Call", "µs", "Times bpn's", "Target"),
        [(name, f"{t * 1e6:.2f}", f"{t / ours:.2f}", target) for name, t, target in results],
    )


def pgbench(expression: str, clients: int) -> tuple[str, str]:
    script = (
        f"\\set id random(1, {SAMPLE_ROWS})\n"
        f"SELECT {expression} FROM scoring.sample s WHERE id = :id;\n"
    )
    command = f"pgbench -n -M prepared -f - -T {PGBENCH_SECONDS} -c {clients} -j {clients}"
    report = subprocess.run(
        command.split(), input=script, text=True, capture_output=True, check=True
    ).stdout
    throughput = float(re.findall(r"tps = ([\d.]+)", report)[0])
    return f"{clients / throughput * 1e6:.0f}", f"{throughput:,.0f}"


def serve_requests() -> None:
    expressions = (("without a prediction", "x1"), ("with one", f"bpn_predict('{MODEL}', s)"))
    print_table(
        "pgbench: a prepared look-up of one row by its key",
        ("Query", "Clients", "Mean latency, µs", "Queries a second"),
        [
            (name, clients, *pgbench(expression, clients))
            for clients in sorted({1, max(len(os.sched_getaffinity(0)) // 2, 1)})
            for name, expression in expressions
        ],
    )


def main() -> None:
    prepare()
    score_table()
    score_one_row()
    serve_requests()
    sql("SET client_min_messages = warning; DROP SCHEMA scoring CASCADE")
    sql(f"SELECT bpn_drop('{MODEL}')")


if __name__ == "__main__":
    main()
