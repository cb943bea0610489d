"""The workloads in PyTorch: eager, and compiled with the whole step in a CUDA graph."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import nn

from workloads import Workload

EAGER_STEPS = 200


@dataclass
class Result:
    seconds: float
    loss: float  # the mean over the last epoch
    peak_bytes: int = 0


class Trainer:
    """`mode` is "eager", or the precision to compile in: "tf32", "bf16" or "fp64"."""

    def __init__(
        self, workload: Workload, mode: str, device: str = "cuda", compiles_adam: bool = False
    ) -> None:
        torch.manual_seed(0)
        torch.backends.cuda.matmul.allow_tf32 = mode != "eager"
        self.workload, self.mode, self.device = workload, mode, device
        dtype = torch.float64 if workload.classic else torch.float32
        layers: list[Any] = []
        for inputs, units in pairwise(workload.widths):
            layers += [nn.Linear(inputs, units), nn.Sigmoid() if workload.classic else nn.ReLU()]
        self.model = nn.Sequential(*(layers if workload.classic else layers[:-1])).to(device, dtype)
        if workload.classic:
            for layer in layers[::2]:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        self.start = [p.detach().clone() for p in self.model.parameters()]
        rate, parameters = workload.learning_rate, self.model.parameters()
        fast = mode != "eager" or device == "cpu"
        self.optimizer: Any
        if workload.classic:
            self.optimizer = torch.optim.SGD(parameters, rate, fused=fast or None)
        elif compiles_adam:
            self.optimizer = torch.optim.Adam(
                parameters, torch.tensor(rate, device=device), foreach=True, capturable=True
            )
            self.optimizer.step = torch.compile(self.optimizer.step)
        else:
            self.optimizer = torch.optim.Adam(
                parameters, rate, fused=fast or None, capturable=mode != "eager"
            )

        self.x = torch.empty((workload.rows, workload.widths[0]), dtype=dtype, device=device)
        self.y = torch.empty(
            workload.rows, dtype=torch.long if workload.classifies else dtype, device=device
        )
        self.set_rows(*workload.data())
        self.index = torch.arange(workload.batch, device=device)
        self.loss_sum = torch.zeros((), dtype=dtype, device=device)
        self.loss: Callable[[Any], Any] = self.batch_loss
        self.step: Callable[[], None] = self.plain_step
        if mode != "eager":
            self.capture()

    def set_rows(self, x: Any, y: Any) -> None:
        self.x.copy_(torch.from_numpy(x))
        self.y.copy_(torch.from_numpy(y))
        if not self.workload.classic:
            for values in [self.x] if self.workload.classifies else [self.x, self.y]:
                values.sub_(values.mean(0)).div_(values.std(0))

    def batch_loss(self, index: Any) -> Any:
        with torch.autocast(self.device, torch.bfloat16, self.mode == "bf16", cache_enabled=False):
            output = self.model(self.x[index])
        if self.workload.classifies:
            return nn.functional.cross_entropy(output.float(), self.y[index])
        return nn.functional.mse_loss(output[:, 0].to(self.y.dtype), self.y[index]) / 2

    def plain_step(self) -> None:
        self.optimizer.zero_grad(set_to_none=True)
        loss = self.loss(self.index)
        loss.backward()
        self.optimizer.step()
        self.loss_sum += loss.detach()

    def capture(self) -> None:
        self.loss = torch.compile(self.batch_loss, fullgraph=True)
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.plain_step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.plain_step()
        self.step = graph.replay

    def reset(self) -> None:
        with torch.no_grad():
            for parameter, start in zip(self.model.parameters(), self.start, strict=True):
                parameter.copy_(start)
            for state in self.optimizer.state.values():
                for value in state.values():
                    value.zero_()

    def train(self, most_steps: int | None = None) -> Result:
        """The time is that of a step. A last batch that would be short is left out."""
        workload = self.workload
        batches = min(workload.rows // workload.batch, most_steps or workload.rows)
        epochs = 1 if most_steps else workload.epochs
        shuffle = torch.arange if workload.classic else torch.randperm
        self.reset()
        self.loss_sum.item()
        started = time.perf_counter()
        for _ in range(epochs):
            self.loss_sum.zero_()
            order = shuffle(workload.rows, device=self.device)
            for batch in range(batches):
                self.index.copy_(order[batch * workload.batch : (batch + 1) * workload.batch])
                self.step()
        loss = self.loss_sum.item() / batches
        seconds = (time.perf_counter() - started) / (epochs * batches)
        return Result(
            seconds, loss, torch.cuda.max_memory_allocated() if self.device == "cuda" else 0
        )

    def from_table(self) -> Result:
        """The time is that of the whole way: binary COPY, NumPy, upload, training."""
        started = time.perf_counter()
        rows = self.workload.export()
        self.set_rows(rows[:, :-1], rows[:, -1])
        loss = self.train().loss
        return Result(time.perf_counter() - started, loss)


def time_on_gpu(work: Callable[[], object], repeats: int) -> float:
    work()
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / repeats


def ceilings() -> tuple[float, float, float]:
    """The card's bf16 FLOP/s, its memory's bytes a second, and the seconds of an empty launch."""
    a = torch.randn((8192, 8192), dtype=torch.bfloat16, device="cuda")
    source = torch.randn(1 << 28, device="cuda")
    copy, one, graph = (
        torch.empty_like(source),
        torch.zeros(1, device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    with torch.cuda.graph(graph):
        for _ in range(1000):
            one.zero_()
    return (
        2 * 8192**3 / time_on_gpu(lambda: a @ a, 10),
        8 * source.numel() / time_on_gpu(lambda: copy.copy_(source), 10),
        time_on_gpu(graph.replay, 10) / 1000,
    )


def serve(workload: Workload, mode: str, compiles_adam: bool, pipe: Connection) -> None:
    """Compiles in a process of its own, beside the others, and then runs only when asked."""
    torch.set_num_threads(2)
    trainer = Trainer(workload, mode, compiles_adam=compiles_adam)
    trainer.train(10)
    actions: dict[str, Callable[[], object]] = {
        "train": lambda: trainer.train(EAGER_STEPS if mode == "eager" else None),
        "from_table": trainer.from_table,
        "ceilings": ceilings,
    }
    pipe.send("ready")
    while action := pipe.recv():
        pipe.send(actions[action]())
