"""What each effort costs: the time to train, and to predict one row with its model."""

from database import efforts, gpu_name, literal, print_table, seconds, sql, train
from datasets import DataSet, public_sets

RUNS = 3
PREDICTED_ROWS = 5000
LARGE_ROWS = 1_000_000


def seconds_a_row(table: str) -> float:
    query = f"SELECT count(bpn_classify('cost', t)) FROM (TABLE {table} LIMIT {PREDICTED_ROWS}) t"
    return seconds("SET bpn.enable_batch = off", query) / PREDICTED_ROWS


def measure(label: str, table: str, query: str, runs: int, tried: list[str]) -> list[list[str]]:
    rows = []
    for effort in tried:
        summaries = [
            train("cost", query, {"effort": effort}, task="classification") for _ in range(runs)
        ]
        middle = sorted(summaries, key=lambda summary: summary["wall"])[runs // 2]
        size = int(sql("SELECT length(model) FROM bpn_models WHERE name = 'cost' AND active"))
        phases = ", ".join(f"{k} {s:.2f}" for k, s in middle["timings"].items() if s >= 0.005)
        one_row = f"{seconds_a_row(table) * 1e6:.1f}"
        rows.append([label, effort, f"{middle['wall']:.2f}", phases, f"{size / 1e6:.1f}", one_row])
    return rows


def measure_adult(adult: DataSet) -> list[list[str]]:
    adult.load()
    return measure("Adult", adult.name, adult.query(test=False), RUNS, efforts())


def measure_large() -> list[list[str]]:
    values = ", ".join(f"random()::real AS x{c}" for c in range(1, 55))
    sql(f"""SELECT setseed(0);
        CREATE UNLOGGED TABLE large AS SELECT *, floor((x1 + x2 * x3) * 3.5)::real AS y
        FROM (SELECT {values} FROM generate_series(1, {LARGE_ROWS})) s;
        VACUUM ANALYZE large""")
    rows = measure(f"{LARGE_ROWS:,} rows of 54 numbers", "large", "TABLE large", 1, efforts())
    sql("DROP TABLE large")
    return rows


def measure_ids() -> list[list[str]]:
    sql(f"""SELECT setseed(0);
        CREATE UNLOGGED TABLE ids AS
        SELECT *, hashint4(buyer) / 2e9 + hashint4(-item) / 2e9 + random() > 0.5 AS y
        FROM (SELECT (random() * 20000)::int AS buyer, (random() * 5000)::int AS item
              FROM generate_series(1, {LARGE_ROWS})) s;
        VACUUM ANALYZE ids""")
    rows = measure(f"{LARGE_ROWS:,} rows of 20,000 by 5,000 ids", "ids", "TABLE ids", 1, ["fast"])
    sql("DROP TABLE ids")
    return rows


def measure_texts() -> list[list[str]]:
    """There are 50,000 words of 3 to 8 letters, and the nth comes with a chance of about 1/n."""
    sql(f"""SELECT setseed(0);
        CREATE UNLOGGED TABLE texts AS
        SELECT message, tone + random() > 0.5 AS y
        FROM generate_series(1, {LARGE_ROWS}) i, LATERAL (
            SELECT translate(string_agg(left(to_hex(hashint4(n)), 3 + n % 6), ' '),
                             '0123456789', 'ilmnoprstu') AS message,
                   sum(hashint4(-n) / 8e9::float8) AS tone
            FROM (SELECT (50000 ^ random())::int AS n FROM generate_series(i, i + 19)) drawn) text;
        VACUUM ANALYZE texts""")
    rows = measure(f"{LARGE_ROWS:,} texts of 20 words", "texts", "TABLE texts", 1, ["fast"])
    sql("DROP TABLE texts")
    return rows


def cross_validate(adult: DataSet) -> None:
    query, options = literal(adult.query(test=False)), literal({"effort": "fast"})
    taken = seconds("", f"SELECT bpn_cross_validate({query}, options => {options})")
    print(f"\nFive folds of Adult, fast: {taken:.2f} s")


def main() -> None:
    adult = public_sets().get("adult")
    rows = measure_adult(adult) if adult else []
    if gpu_name():
        rows += measure_large() + measure_ids() + measure_texts()
    print_table(
        f"The cost of each effort ({gpu_name() or 'no GPU'})",
        ["Table", "Effort", "Training, s", "Of which", "Model, MB", "One row, µs"],
        rows,
    )
    if adult:
        cross_validate(adult)


if __name__ == "__main__":
    main()
