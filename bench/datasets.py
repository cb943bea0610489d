"""Loads the public data sets into the benchmark's server."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path

from database import literal, sql

FOLDER = Path(os.environ.get("BPN_DATA", "../shared/data"))


@dataclass(frozen=True)
class DataSet:
    name: str
    task: str
    targets: list[str]
    metric: str
    kind: str

    @property
    def file(self) -> Path:
        return FOLDER / f"{self.name}.csv.gz"

    def load(self) -> None:
        sql(f"""SET client_min_messages = warning; DROP TABLE IF EXISTS {self.name};
            {(FOLDER / f"{self.name}.sql").read_text()}
            \\copy {self.name} FROM PROGRAM {literal(f"gzip -dc {self.file}")} CSV HEADER""")

    def query(self, test: bool) -> str:
        return f"SELECT * FROM {self.name} WHERE {'' if test else 'NOT'} is_test"


def public_sets() -> dict[str, DataSet]:
    """Empty if they are not there."""
    if not (FOLDER / "sets.tsv").exists():
        print(f"Skipped: the public data sets are not in {FOLDER} (see docs/accuracy.md).")
        return {}
    with (FOLDER / "sets.tsv").open() as file:
        return {
            row["name"]: DataSet(
                row["name"], row["task"], row["targets"].split(","), row["metric"], row["kind"]
            )
            for row in csv.DictReader(file, delimiter="\t")
        }
