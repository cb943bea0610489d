"""Training on the GPU through SQL, beside PyTorch: a step, and a whole call."""

# needs: numpy torch

import multiprocessing
import os
import sys
import time
from pathlib import Path
from typing import Any

from chart import speedup_chart
from database import gpu_name, print_table, sql, train, with_workers
from datasets import public_sets
from torch_peer import Result, serve
from workloads import IMAGE, ONLINE, TABULAR, TINY, WIDE, Workload

WORKLOADS = [TINY, TABULAR, IMAGE, WIDE, ONLINE]
RUNS = 3
LIKE_LOSS = 0.15
ADAM_BYTES = 22  # a weight: gradient, value and moments read; value, moments and bf16 copy written


class Peer:
    def __init__(self, workload: Workload, mode: str, compiles_adam: bool = False) -> None:
        context = multiprocessing.get_context("spawn")
        self.compiles_adam = compiles_adam
        self.name = f"{mode}, {'compiled' if compiles_adam else 'fused'} optimiser"
        # The wide step draws so much power that the card slows down within a second. It rests
        # about this long between bpn's runs, while the table is read.
        self.rest = 1 if workload is WIDE else 0
        self.pipe, other_end = context.Pipe()
        arguments = (workload, mode, compiles_adam, other_end)
        self.process = context.Process(target=serve, args=arguments, daemon=True)
        self.process.start()
        other_end.close()

    def ask(self, action: str) -> Any:
        time.sleep(self.rest)
        self.pipe.send(action)
        return self.pipe.recv()

    def stop(self) -> None:
        self.pipe.send(None)
        self.process.join()

    def median(self, action: str) -> Result:
        results: list[Result] = [self.ask(action) for _ in range(RUNS)]
        return sorted(results, key=lambda result: result.seconds)[RUNS // 2]


def start_peers(workload: Workload) -> list[Peer]:
    """The eager one comes first."""
    if workload.classic:
        return [Peer(workload, "eager"), Peer(workload, "fp64")]
    return [Peer(workload, "eager")] + [
        Peer(workload, mode, compiles) for mode in ("tf32", "bf16") for compiles in (False, True)
    ]


def run_bpn(workload: Workload, fused: bool = True, **changes: object) -> dict[str, Any]:
    """The summary of the median run, with "step" and the last epoch's "loss"."""
    runs = [
        train(
            "bench",
            f"TABLE {workload.name}",
            workload.options(device="cuda", **changes),
            task="classification" if workload.classifies else "regression",
            settings=f"{with_workers(workload.name)}; SET bpn.enable_fused = {fused}",
        )
        for _ in range(RUNS)
    ]
    summary = sorted(runs, key=lambda run: run["timings"]["train"])[RUNS // 2]
    summary["step"] = summary["timings"]["train"] / summary["steps"]
    summary["wall"] = sorted(run["wall"] for run in runs)[RUNS // 2]
    summary["loss"] = float(
        sql("SELECT train_loss FROM bpn_history('bench') ORDER BY epoch DESC, member LIMIT 1")
    )
    return summary


def micros(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs"


def compare_steps(peers: dict[str, list[Peer]], gpu: str) -> tuple[list[Peer], bool]:
    """Returns TABULAR's best peer with each kind of Adam, and whether all losses were alike."""
    flop_rate, byte_rate, launch = peers[TINY.name][0].ask("ceilings")
    rows, bars, best_peers, alike = [], [], {}, True
    for workload in WORKLOADS:
        eager, *compiled = peers[workload.name]
        eager_step = eager.median("train").seconds
        ranked = sorted(compiled, key=lambda peer: peer.ask("train").seconds)
        peer, best = ranked[0], ranked[0].median("train")
        best_peers[workload.name] = list({p.compiles_adam: p for p in reversed(ranked)}.values())
        work = workload.flops / flop_rate + ADAM_BYTES * workload.weights / byte_rate
        floor = max(work, 2 * launch)
        for run in {r["path"]: r for r in (run_bpn(workload, False), run_bpn(workload))}.values():
            alike &= abs(run["loss"] / best.loss - 1) < LIKE_LOSS
            ratio = best.seconds / run["step"]
            rows.append(
                [
                    workload.name,
                    run["path"],
                    micros(run["step"]),
                    f"{micros(best.seconds)} ({peer.name})",
                    f"{ratio:.2f}×",
                    micros(eager_step),
                    "" if workload.classic else f"{run['step'] / floor:.1f}×",
                    f"{run['loss']:.4f} / {best.loss:.4f}",
                    f"{run['device_bytes'] >> 20} / {best.peak_bytes >> 20}",
                ]
            )
            bars.append((f"{workload.name}, {run['path']}", ratio, f"{micros(run['step'])} a step"))
    print_table(
        f"A step on {gpu} ({flop_rate / 1e12:.0f} TFLOP/s, {byte_rate / 1e12:.2f} TB/s, "
        f"{micros(launch)} a launch)",
        [
            "Workload",
            "Path",
            "bpn",
            "Best PyTorch",
            "Speed-up",
            "Eager",
            "Over floor",
            "Loss, bpn / PyTorch",
            "GPU MB, bpn / PyTorch",
        ],
        rows,
    )
    chart = speedup_chart(f"Training speed against PyTorch at its best, on {gpu}", bars)
    (Path(os.environ["BPN_RESULTS"]) / "training.svg").write_text(chart)
    return best_peers[TABULAR.name], alike


def compare_calls(peers: list[Peer]) -> None:
    def row(name: str, run: dict[str, Any], against: str) -> list[str]:
        phases = ", ".join(
            f"{phase} {run['timings'][phase]:.3f}"
            for phase in ("scan", "fit", "load", "train", "validate")
        )
        return [name, f"{run['wall']:.3f} s", against, phases]

    one = run_bpn(TABULAR)
    outside = {peer.name: peer.median("from_table").seconds for peer in peers}
    eight = run_bpn(TABULAR, ensemble=8)
    single = run_bpn(TABULAR, validation=0.1)
    rates = [0.0002 * 1.5**i for i in range(8)]
    search = run_bpn(TABULAR, validation=0.1, learning_rate=None, search={"learning_rate": rates})
    rows = [
        row("1,000,000 rows, 5 epochs", one, ""),
        *(
            [f"export, and PyTorch in {name}", f"{taken:.2f} s", f"{taken / one['wall']:.1f}×", ""]
            for name, taken in outside.items()
        ),
        row(
            "the same, 8 members",
            eight,
            f"a step takes {eight['step'] / one['step']:.2f}× one member's",
        ),
        row(
            "search of 8 learning rates",
            search,
            f"{search['wall'] / single['wall']:.2f}× one run; "
            f"its training {search['timings']['train'] / single['timings']['train']:.2f}×",
        ),
    ]
    unaided = train("bench", f"TABLE {TABULAR.name}", task="classification")
    effort = unaided["options"]["effort"]
    rows.append(row("1,000,000 rows, no options", unaided, f"effort {effort}"))
    if adult := public_sets().get("adult"):
        adult.load()
        runs = sorted(
            (train("adult", adult.query(test=False)) for _ in range(RUNS)), key=lambda r: r["wall"]
        )
        run = runs[RUNS // 2]
        rows.append(row("Adult, no options", run, f"{run['device']}, {run['path']} path"))
    print_table("A whole call, with a warm worker", ["Job", "Time", "", "Seconds by phase"], rows)


def main() -> None:
    gpu = gpu_name()
    if not gpu:
        print("Skipped: there is no usable GPU.")
        return
    peers = {workload.name: start_peers(workload) for workload in WORKLOADS}
    for workload in WORKLOADS:
        workload.load()
    for group in peers.values():
        for peer in group:
            peer.pipe.recv()
    best, alike = compare_steps(peers, gpu)
    compare_calls(best)
    for group in peers.values():
        for peer in group:
            peer.stop()
    sql(f"DROP TABLE {', '.join(workload.name for workload in WORKLOADS)}")
    if not alike:
        sys.exit(f"A loss differs from PyTorch's by more than {LIKE_LOSS:.0%}.")


if __name__ == "__main__":
    main()
