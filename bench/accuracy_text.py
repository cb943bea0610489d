"""Learning from text with no options: the error beside TF-IDF's, and what a model costs."""

import os
from statistics import mean

from accuracy import SEEDS, measure_bpn
from database import efforts, gpu_name, print_table, seconds, sql
from datasets import DataSet, public_sets
from tree_peers import recorded_error

PREDICTED_ROWS = 10_000
WORDS = 20


def seconds_a_text(data: DataSet) -> float:
    """For the model last trained, with its messages strung together and cut anew."""
    sql(f"""CREATE TABLE texts AS
        SELECT string_agg(word, ' ') AS message FROM (
            SELECT word, (row_number() OVER () - 1) / {WORDS} AS n
            FROM generate_series(1, 4), {data.name}, string_to_table(message, ' ') word) w
        GROUP BY n ORDER BY md5(n::text) LIMIT {PREDICTED_ROWS}""")
    count = int(sql("SELECT count(*) FROM texts"))
    query = "SELECT count(bpn_classify('bench', t)) FROM (SELECT true is_test, * FROM texts) t"
    taken = mean(seconds("SET bpn.enable_batch = off", query) for _ in range(3))
    sql("DROP TABLE texts")
    return taken / count


def measure(data: DataSet, effort: str) -> list[str]:
    result = measure_bpn(data, effort)
    peer = recorded_error(data, "tfidf")
    size, read_as = sql("""SELECT length(model), summary->'read_as' FROM bpn_models
        WHERE name = 'bench' AND active""").split("|")
    return [
        data.name,
        effort,
        f"{peer:.4f}",
        f"{result.error:.4f}",
        f"{result.error / peer:.2f}",
        f"{result.seconds:.1f}",
        f"{int(size) / 1e6:.1f}",
        f"{seconds_a_text(data) * 1e6:.0f}" if '"message"' in read_as else "",
    ]


def main() -> None:
    rows = []
    for data in public_sets().values():
        if data.kind == "text":
            data.load()
            rows += [measure(data, effort) for effort in efforts()]
    if rows:
        print_table(
            f"Text, mean of {len(SEEDS)} seeds, with {len(os.sched_getaffinity(0))} cores "
            f"and {gpu_name() or 'no GPU'}",
            ["Set", "Effort", "TF-IDF's error", "bpn's", "Share", "Training, s", "Model, MB"]
            + [f"{WORDS} words, µs"],
            rows,
        )


if __name__ == "__main__":
    main()
