"""Scoring: statements beside their plain twins, two CPU threads, single rows, and pgbench."""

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

from database import efforts, gpu_name, print_table, seconds, sql, train
from datasets import public_sets

ROWS = 1_000_000
UPDATED_ROWS = 200_000
SAMPLE_ROWS = 20_000  # for what the CPU does
REPEATS = 3
PGBENCH_SECONDS = 1
COLUMNS = [f"x{c}" for c in range(1, 55)]
FEATURES = ", ".join(COLUMNS)
DEFAULT = "scored_default"  # trained with no options
MODEL = "scored"  # one network of a known shape
SERIAL = "SET max_parallel_workers_per_gather = 0"
ROW_BY_ROW = f"{SERIAL}; SET bpn.enable_batch = off"


def prepare() -> None:
    values = ", ".join(f"random()::real AS {column}" for column in COLUMNS)
    sql(f"""
        CREATE SCHEMA scoring;
        SELECT setseed(0);
        CREATE UNLOGGED TABLE scoring.whole AS
        SELECT *, floor((x1 + x2 * x3) * 3.5)::real AS y
        FROM (SELECT {values} FROM generate_series(1, {ROWS if gpu_name() else UPDATED_ROWS})) s;
        CREATE TABLE scoring.updated AS
        SELECT *, 0::float8 AS score FROM scoring.whole LIMIT {UPDATED_ROWS};
        CREATE UNLOGGED TABLE scoring.sample AS
        SELECT row_number() OVER () AS id, * FROM scoring.whole LIMIT {SAMPLE_ROWS};
        ALTER TABLE scoring.sample ADD PRIMARY KEY (id);
        VACUUM ANALYZE scoring.whole, scoring.updated, scoring.sample""")
    network = {"hidden": [256, 256, 256], "activation": "relu", "ensemble": 1}
    options = network | {"encoding": "standard", "epochs": 1, "validation": 0}
    train(MODEL, f"SELECT {FEATURES}, y FROM scoring.sample", options, task="classification")
    source = "whole" if gpu_name() else "sample"
    train(DEFAULT, f"SELECT {FEATURES}, y FROM scoring.{source}", task="classification")


def describe(model: str) -> str:
    members, layers, weights = json.loads(
        sql(f"""SELECT json_build_array(count(DISTINCT member), count(*), sum(cardinality(weights)))
                FROM bpn_weights('{model}')""")
    )
    return f"{members} x {layers // members} layers, {weights:,} weights"


def check_batched(settings: str, query: str, device: str) -> None:
    plan = sql(f"{settings}; BEGIN; EXPLAIN (ANALYZE, TIMING OFF) {query}; ROLLBACK")
    if f"Device: {device}" not in plan or "Rows in Backend: 0" not in plan:
        sys.exit(f"the query did not run on {device}:\n{plan}")


def score_statements() -> None:
    """Nothing chooses the device here but the default of bpn.device."""
    device = "cuda" if gpu_name() else "cpu"
    call = f"bpn_predict('{DEFAULT}', w)"
    results = []

    def measure(name: str, query: str, base: float | None = None) -> float:
        if "bpn_" in query:
            check_batched(SERIAL, query, device)
        tidy = "VACUUM scoring.updated" if query.startswith("UPDATE") else ""
        taken = seconds(SERIAL, query, between=tidy)
        results.append((name, f"{taken:.3f}", f"{taken / (base or taken):.2f}"))
        return taken

    def total(expression: str) -> str:
        return f"SELECT sum({expression}) FROM scoring.whole w"

    def update(expression: str) -> str:
        return f"UPDATE scoring.updated w SET score = {expression}"

    plain = measure("sum(x1 + ... + x54)", total(" + ".join(COLUMNS)))
    arguments = f"bpn_predict('{DEFAULT}', {FEATURES})"
    measure("a sum of predictions, of 54 arguments", total(arguments), plain)
    summed = measure("a sum of predictions, of the whole row", total(call), plain)
    where = f"SELECT count(*) FROM scoring.whole w WHERE {call} > 3"
    measure("WHERE a prediction, beside that sum", where, summed)
    plain = measure(f"UPDATE of {UPDATED_ROWS:,} rows", update("x1"))
    measure("the same with a prediction", update(call), plain)
    rows = int(sql("SELECT count(*) FROM scoring.whole"))
    print_table(
        f"Over {rows:,} rows on {device}, with the model that no options give: {describe(DEFAULT)}",
        ("Statement", "Seconds", "Ratio"),
        results,
    )


def set_cpu_threads(value: str) -> None:
    sql(f"""LOAD 'bpn';
        ALTER SYSTEM SET bpn.cpu_threads = {value};
        SELECT pg_reload_conf(), pg_sleep(0.1)""")


def score_on_two_threads() -> None:
    settings = f"{SERIAL}; SET bpn.device = cpu"
    results = []

    set_cpu_threads("2")
    for name, model in (("no options", DEFAULT), ("54-256-256-256-7", MODEL)):
        query = f"SELECT sum(bpn_predict('{model}', s)) FROM scoring.sample s"
        check_batched(settings, query, "cpu")
        batched = seconds(settings, query, 1) / SAMPLE_ROWS * 1e6
        single = seconds(ROW_BY_ROW, query, 1) / SAMPLE_ROWS * 1e6
        results.append((name, f"{batched:.2f}", f"{single:.2f}", f"{single / batched:.2f}"))
    set_cpu_threads("DEFAULT")
    print_table(
        "Batched on two CPU threads",
        ("Model", "µs a row", "Row by row, µs", "Speed-up"),
        results,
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


def seconds_a_call(call: Callable[[], object], calls: int = 5_000) -> float:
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
    ours = seconds(ROW_BY_ROW, query) / SAMPLE_ROWS
    results = [
        ("bpn_predict, with its share of the scan", ours),
        ("ONNX Runtime, run", seconds_a_call(lambda: session.run([output], feed))),
        ("ONNX Runtime, bound", seconds_a_call(lambda: session.run_with_iobinding(binding))),
    ]
    print_table(
        f"One row on one thread, beside ONNX Runtime {onnxruntime.__version__} called from Python",
        ("Call", "µs", "Times bpn's"),
        [(name, f"{t * 1e6:.2f}", f"{t / ours:.2f}") for name, t in results],
    )


def score_adult() -> None:
    if not (adult := public_sets().get("adult")):
        return
    results = []

    adult.load()
    rows = int(sql("SELECT count(*) FROM adult"))
    for effort in efforts():
        train("adult", adult.query(test=False), {"effort": effort})
        taken = seconds(ROW_BY_ROW, "SELECT count(bpn_classify('adult', a)) FROM adult a")
        results.append((effort, describe("adult"), f"{taken / rows * 1e6:.2f}"))
    print_table("One row of Adult, with its share of the scan", ("Effort", "Model", "µs"), results)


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
    score_statements()
    score_on_two_threads()
    score_one_row()
    score_adult()
    serve_requests()
    sql("SET client_min_messages = warning; DROP SCHEMA scoring CASCADE")
    sql(f"SELECT bpn_drop('{MODEL}'), bpn_drop('{DEFAULT}')")


if __name__ == "__main__":
    main()
