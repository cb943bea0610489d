#!/usr/bin/env python3
"""Checks that includes point one way: between the source folders, and between their files."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

BACKEND = ["model", "protocol", "pg"]

# Each folder, and the others that its files may include.
ROOMS: dict[str, list[str]] = {
    "model": [],
    "protocol": ["model"],
    "onnx": ["model"],
    "engine": ["model"],
    "cuda": ["model", "engine"],
    "worker": ["model", "protocol", "engine"],
    "worker/forecast": ["model", "protocol", "engine", "worker"],
    "pg": ["model", "protocol"],
    "pg/types": BACKEND,
    "pg/link": BACKEND,
    "pg/store": [*BACKEND, "pg/types"],
    "pg/scan": [*BACKEND, "pg/types"],
    "pg/predict": [*BACKEND, "pg/types", "pg/store"],
    "pg/batch": [*BACKEND, "pg/types", "pg/store", "pg/predict", "pg/link"],
    "pg/inspect": [*BACKEND, "onnx", "pg/types", "pg/store", "pg/predict", "pg/link", "pg/scan"],
    "pg/report": [*BACKEND, "pg/types", "pg/store", "pg/scan", "pg/inspect"],
    "pg/train": [*BACKEND, "pg/types", "pg/store", "pg/link", "pg/scan", "pg/inspect"],
    "pg/forecast": [*BACKEND, "pg/types", "pg/link", "pg/scan", "pg/train"],
}
# It starts every room, and nothing includes it.
ENTRY_POINT = Path("pg/init.c")


def read_includes(top: Path) -> dict[Path, list[Path]]:
    """Each source's includes of other sources, all named as from src/."""
    sources = {path.relative_to(top / "src"): path for path in (top / "src").rglob("*.[ch]")}
    sources |= {path.relative_to(top): path for path in (top / "cuda").rglob("*.cu*")}
    del sources[Path("pg/conda/xlocale.h")]  # it stands in for a system header
    includes = {}
    for name, path in sources.items():
        written = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
        places = [place for text in written for place in (Path(text), name.parent / text)]
        includes[name] = [place for place in places if place in sources]
    return includes


def module(name: Path) -> str:
    """A source file and its header count as one."""
    return str(name.parent / name.name.split(".")[0])


def find_faults(includes: dict[Path, list[Path]]) -> list[str]:
    faults = []
    modules: dict[str, set[str]] = {}
    for name, headers in includes.items():
        room = str(name.parent)
        if room not in ROOMS:
            faults.append(f"{name}: its folder is not listed in ROOMS")
            continue
        for header in headers:
            if str(header.parent) not in [room, *ROOMS[room]] and name != ENTRY_POINT:
                faults.append(f"{name}: {room} may not include {header}")
            if module(header) != module(name):
                modules.setdefault(module(name), set()).add(module(header))
    for graph in (ROOMS, modules):
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as circle:
            faults.append("a circle of includes: " + " <- ".join(circle.args[1]))
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(read_includes(Path(__file__).resolve().parent.parent))) or None)
