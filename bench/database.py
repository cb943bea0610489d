"""The benchmark's server, reached through psql so that no driver is needed."""

import json
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

PSQL = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1"]
CONNECTIONS = 8  # of an export, and as many parallel workers for bpn


def sql(statements: str) -> str:
    """Runs statements in one session, and returns what they print."""
    done = subprocess.run(PSQL, input=statements, text=True, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{statements[:300]}\n{done.stderr}")
    return done.stdout.strip()


def literal(value: object) -> str:
    """An SQL literal: of a string, of None, or of anything else as JSON."""
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else json.dumps(value)
    return "'" + text.replace("'", "''") + "'"


def train(
    model: str,
    query: str,
    options: dict[str, Any] | None = None,
    *,
    target: str | None = None,
    task: str | None = None,
    settings: str = "",
) -> dict[str, Any]:
    """Returns the full summary, with the time that the client waited as "wall"."""
    arguments = ", ".join(map(literal, (model, query, target, task, options or {})))
    summary: dict[str, Any] = json.loads(
        sql(f"""{settings};
            SELECT extract(epoch FROM clock_timestamp()) AS started \\gset
            SELECT bpn_train({arguments}) \\gset
            SELECT summary || jsonb_build_object(
                'wall', extract(epoch FROM statement_timestamp()) - :started)
            FROM bpn_models WHERE name = {literal(model)} AND active""")
    )
    return summary


def seconds(settings: str, query: str, repeats: int = 3, between: str = "") -> float:
    """The median of the times that a client waits, after a first run that is not counted."""
    run = f"\\timing on\n{query};\n\\timing off\n{between};\n"
    output = sql(f"{settings};\n" + run * (repeats + 1))
    return statistics.median(map(float, re.findall(r"Time: ([\d.]+) ms", output)[1:])) / 1000


def with_workers(table: str, workers: int = CONNECTIONS) -> str:
    """Statements after which that many parallel workers read the table, whatever its size."""
    return f"""ALTER TABLE {table} SET (parallel_workers = {workers});
        SET max_parallel_workers_per_gather = {workers}"""


def gpu_name() -> str | None:
    return sql("SELECT name FROM bpn_devices() WHERE device = 'cuda' AND usable LIMIT 1") or None


def efforts() -> list[str]:
    """On a CPU, thorough would take hours."""
    return ["fast", "thorough"] if gpu_name() else ["fast"]


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, which reads well in a terminal and can go into the manual as it is."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(len(row[c]) for row in cells) for c in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        print("| " + " | ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)) + " |")
    sys.stdout.flush()
