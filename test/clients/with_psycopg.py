"""Uses bpn through psycopg 3, on the server that the environment names. Prints what it saw."""

import json
import threading
import time
from datetime import date

import psycopg
from psycopg.types.json import Jsonb

SMALL = {"hidden": [8], "epochs": 5, "ensemble": 1}
ENDLESS = {"hidden": [8], "epochs": 1000000, "patience": 0}
ROW = {"spend": 12.5, "plan": "it's", "joined": "2024-02-03", "usage": [1, 2]}


def value(connection, sql, *parameters, **options):
    return connection.execute(sql, parameters, **options).fetchone()[0]


def sqlstate(connection, sql, *parameters):
    try:
        connection.execute(sql, parameters)
    except psycopg.Error as error:
        return error.sqlstate
    return None


def cancel_once_training(connection):
    with psycopg.connect(autocommit=True) as watcher:
        while not value(watcher, "SELECT count(*) FROM bpn_jobs WHERE phase = 'training'"):
            time.sleep(0.05)
    connection.cancel()


with psycopg.connect(autocommit=True) as db:
    train = "SELECT bpn_train(%s, %s, options => %s)"
    by_object = "SELECT bpn_probability(%s, %s, %s)"
    by_position = "SELECT bpn_probability(%s, %s, %s, %s::text, %s, %s)"
    values = (12.5, "it's", date(2024, 2, 3), [1.0, 2.0])
    seen = {"device": value(db, train, "m", "TABLE customers", Jsonb(SMALL))["device"]}
    model = value(db, "SELECT model FROM bpn_models", binary=True)
    seen["answers"] = {
        "jsonb": value(db, by_object, "m", "true", Jsonb(ROW)),
        "values": value(db, by_position, "m", "true", *values),
        "prepared": [value(db, by_position, "m", "true", *values, prepare=True) for _ in range(9)][
            8
        ],
        "binary": value(db, by_position, "m", "true", *values, binary=True),
        "twin": value(db, by_object, model, "true", Jsonb(ROW)),
        "probabilities": value(db, "SELECT bpn_probabilities('m', %s)", Jsonb(ROW))["true"],
    }
    seen["missing"] = value(db, by_object, "m", "true", Jsonb(ROW | {"spend": None}))
    seen["absent key"] = sqlstate(db, by_object, "m", "true", Jsonb({"spend": 1}))
    canceller = threading.Thread(target=cancel_once_training, args=(db,), daemon=True)
    canceller.start()
    seen["cancel"] = sqlstate(db, train, "m", "TABLE customers", Jsonb(ENDLESS))
    # Until the request ends the server may signal again, which would cancel the next statement.
    canceller.join(timeout=60)
    seen["next version"] = value(db, train, "m", "TABLE customers", Jsonb(SMALL))["version"]
    print(json.dumps(seen))
