"""The networks whose training is timed, and their made-up rows."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from database import CONNECTIONS, PSQL, sql

Floats: TypeAlias = NDArray[np.float32]
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_TRAILER = b"\xff\xff"
FLOAT4_OID = 700


@dataclass(frozen=True)
class Workload:
    name: str
    widths: tuple[int, ...]
    batch: int
    rows: int
    epochs: int
    learning_rate: float = 0.001
    classic: bool = False  # sigmoids, squared error, SGD and fp64, instead of ReLU and Adam
    columns: bool = False  # a column for each input, instead of one array

    @property
    def classifies(self) -> bool:
        return self.widths[-1] > 1

    @property
    def steps(self) -> int:
        return self.epochs * -(-self.rows // self.batch)

    @property
    def weights(self) -> int:
        return sum(inputs * units for inputs, units in pairwise(self.widths))

    @property
    def flops(self) -> int:
        """Of a step: forward, weight gradients, and deltas for all layers but the first."""
        return 2 * self.batch * (3 * self.weights - self.widths[0] * self.widths[1])

    def data(self) -> tuple[Floats, Floats]:
        """Inputs, and a target that is a noisy function of a few of them."""
        random = np.random.default_rng(0)
        x = random.standard_normal((self.rows, self.widths[0]), dtype=np.float32)
        scores = np.tanh(x[:, :16] @ random.standard_normal((16, 32)) / 2)
        scores = scores @ random.standard_normal((32, self.widths[-1])) / 4
        scores += 0.5 * random.standard_normal(scores.shape)
        y = scores.argmax(axis=1) if self.classifies else scores[:, 0]
        return x, (1 / (1 + np.exp(-y)) if self.classic else y).astype(np.float32)

    def options(self, **changes: object) -> dict[str, Any]:
        shared = {
            "hidden": self.widths[1:-1],
            "batch_size": self.batch,
            "epochs": self.epochs,
            "learning_rate": self.learning_rate,
        }
        if self.classic:
            return shared | {"preset": "classic", "target_loss": 0} | changes
        plain = {
            "dropout": 0,
            "weight_decay": 0,
            "beta2": 0.999,
            "schedule": "constant",
            "patience": 0,
        }
        return shared | plain | {"encoding": "standard", "validation": 0, "ensemble": 1} | changes

    def load(self) -> None:
        """Creates the table of this name, by binary COPY."""
        x, y = self.data()
        inputs = x.shape[1]
        if self.columns:
            columns, header = ", ".join(f"x{i + 1} real" for i in range(inputs)), []
        else:
            columns, header = "x real[]", [20 + 8 * inputs, 1, 0, FLOAT4_OID, inputs, 1]
        rows = np.empty(self.rows, copy_layout(inputs + 1, len(header)))
        rows["count"] = inputs + 1 if self.columns else 2
        rows["array"] = header
        rows["cells"]["size"] = 4
        rows["cells"]["value"] = np.column_stack([x, y])
        sql(f"""DROP TABLE IF EXISTS {self.name};
            CREATE UNLOGGED TABLE {self.name} ({columns}, y real);
            {"" if self.columns else f"ALTER TABLE {self.name} ALTER x SET STORAGE PLAIN"}""")
        subprocess.run(
            [
                *PSQL,
                "-c",
                f"COPY {self.name} FROM STDIN (FORMAT binary)",
                "-c",
                f"VACUUM ANALYZE {self.name}",
            ],
            input=COPY_HEADER + rows.tobytes() + COPY_TRAILER,
            check=True,
        )

    def export(self) -> Floats:
        """Reads a table of columns back by binary COPY, a range of blocks on each connection."""
        blocks = int(sql(f"SELECT relpages FROM pg_class WHERE oid = '{self.name}'::regclass"))
        ends = [blocks * c // CONNECTIONS for c in range(CONNECTIONS + 1)]

        def read(first: int, end: int) -> Any:
            copy = f"""COPY (SELECT * FROM {self.name}
                WHERE ctid >= '({first},0)' AND ctid < '({end},0)') TO STDOUT (FORMAT binary)"""
            command = [*PSQL, "-c", "SET max_parallel_workers_per_gather = 0", "-c", copy]
            data = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
            body = memoryview(data)[len(COPY_HEADER) : -len(COPY_TRAILER)]
            return np.frombuffer(body, copy_layout(self.widths[0] + 1))["cells"]["value"]

        with ThreadPoolExecutor(CONNECTIONS) as threads:
            parts = list(threads.map(read, ends, ends[1:]))
            rows: Floats = np.empty((self.rows, self.widths[0] + 1), np.float32)
            places = np.split(rows, np.cumsum([len(part) for part in parts[:-1]]))
            list(threads.map(np.copyto, places, parts))
        return rows


def copy_layout(cells: int, array_header: int = 0) -> Any:
    """A row of `real` values in binary COPY."""
    cell = np.dtype([("size", ">i4"), ("value", ">f4")])
    return np.dtype(
        [("count", ">i2"), ("array", ">i4", (array_header,)), ("cells", cell, (cells,))]
    )


TINY = Workload("tiny", (16, 64, 64, 1), 256, 262_144, 10)
TABULAR = Workload("tabular", (54, 256, 256, 256, 7), 256, 1_000_000, 5, columns=True)
IMAGE = Workload("image", (784, 512, 256, 10), 256, 131_072, 4, learning_rate=0.0001)
WIDE = Workload("wide", (1024, 4096, 4096, 4096, 16), 8192, 131_072, 6, learning_rate=0.00003)
ONLINE = Workload("online", (16, 64, 64, 1), 1, 16_384, 2, learning_rate=0.5, classic=True)
