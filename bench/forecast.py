"""Forecasts of the public series beside their peers, and the time that many series take."""

# wants: statsforecast
import csv
import importlib.util
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from database import CONNECTIONS, gpu_name, literal, print_table, sql

FOLDER = Path(os.environ.get("BPN_DATA", "../shared/data")).parent / "series"
DAYS = 1095


def read_table(name: str) -> list[dict[str, str]]:
    with (FOLDER / name).open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def judge_bpn(name: str, horizon: int) -> list[float]:
    """WAPE, the share of rows in the range, and the seconds."""
    query = literal(f"SELECT series, day, y FROM {name} WHERE NOT is_test")
    line = sql(f"""
        SELECT sum(abs(forecast - y)) / sum(abs(y)), avg((y BETWEEN low AND high)::int),
               extract(epoch FROM clock_timestamp() - statement_timestamp())
        FROM bpn_forecast({query}, {horizon}, series => 'series') f
        JOIN {name} t ON t.series = f.series->>'series' AND t.day = f.at::date""")
    return [float(figure) for figure in line.split("|")]


def read_series(name: str, test: bool) -> list[list[float]]:
    rows = sql(f"""SELECT string_agg(y::text, ',' ORDER BY day) FROM {name}
                   WHERE is_test = {test} GROUP BY series ORDER BY series""")
    return [[float(y) for y in row] for row in csv.reader(io.StringIO(rows))]


def wape(forecasts: list[list[float]], answers: list[list[float]]) -> float:
    pairs = [p for f, a in zip(forecasts, answers, strict=True) for p in zip(f, a, strict=True)]
    return sum(abs(f - a) for f, a in pairs) / sum(abs(a) for _, a in pairs)


def auto_ets(pasts: list[list[float]], horizon: int, season: int) -> list[list[float]]:
    numpy = importlib.import_module("numpy")
    model = importlib.import_module("statsforecast.models").AutoETS(season_length=season)
    return [list(model.forecast(numpy.array(past), horizon)["mean"]) for past in pasts]


def compare() -> None:
    if not (FOLDER / "sets.tsv").exists():
        print(f"Skipped: the public series are not in {FOLDER} (see docs/forecasting.md).")
        return
    has_ets = importlib.util.find_spec("statsforecast") is not None
    noted = {(row["name"], row["peer"]): float(row["error"]) for row in read_table("peers.tsv")}
    rows = []
    for row in read_table("sets.tsv"):
        name, horizon, season = row["name"], int(row["horizon"]), int(row["season"])
        sql(f"""SET client_min_messages = warning; DROP TABLE IF EXISTS {name};
            {(FOLDER / f"{name}.sql").read_text()}
            \\copy {name} FROM PROGRAM {literal(f"gzip -dc {FOLDER / name}.csv.gz")} CSV HEADER""")
        pasts, answers = read_series(name, False), read_series(name, True)
        repeated = wape([(past[-season:] * horizon)[:horizon] for past in pasts], answers)
        ets = (
            wape(auto_ets(pasts, horizon, season), answers) if has_ets else noted[name, "auto_ets"]
        )
        error, coverage, seconds = judge_bpn(name, horizon)
        errors = [f"{figure:.4f}" for figure in (repeated, ets, error)]
        rows.append([name, len(pasts), horizon, *errors, f"{coverage:.1%}", f"{seconds:.1f}"])
    header = ["Set", "Series", "Horizon", "Last season", "AutoETS", "bpn", "In range", "Seconds"]
    print_table("WAPE on the last horizon, and the share of rows in the 80% range", header, rows)
    if not has_ets:
        print("\nstatsforecast could not be installed, so AutoETS's errors are from peers.tsv.")


def create_many_series(count: int) -> None:
    def insert(first_day: int) -> None:
        sql(f"""INSERT INTO many_series
            SELECT item, date '2022-01-01' + d,
                   round((10 + item % 90) * (1 + 0.3 * sin(d * 2 * pi() / 7 + item)
                         + 0.2 * sin(d * 2 * pi() / 365) + 0.4 * random()))
            FROM generate_series({first_day}, {DAYS}, {CONNECTIONS}) d,
                 generate_series(1, {count}) item""")

    sql("CREATE UNLOGGED TABLE many_series (item int, day date, units float8)")
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(insert, range(1, CONNECTIONS + 1)))
    sql("VACUUM ANALYZE many_series")


def time_many_series(count: int) -> float:
    create_many_series(count)
    rows, seconds = sql("""
        SELECT count(*), extract(epoch FROM clock_timestamp() - statement_timestamp())
        FROM bpn_forecast('TABLE many_series', 28, series => 'item',
                          options => '{"effort": "fast"}')""").split("|")
    sql("DROP TABLE many_series")
    if int(rows) != count * 28:
        raise SystemExit(f"{count} series gave {rows} forecasts")
    return float(seconds)


def main() -> None:
    compare()
    gpu = gpu_name()
    counts = (10_000, 100_000) if gpu else (1_000, 10_000)
    rows = [[f"{n:,}", f"{n * DAYS:,}", f"{time_many_series(n):.1f}"] for n in counts]
    print_table(
        f"28 days ahead of three years, with fast on {gpu or 'the CPU'}",
        ["Series", "Rows", "Seconds"],
        rows,
    )


if __name__ == "__main__":
    main()
