"""The demo's Python step."""

import contextlib
import csv
import sqlite3


def csv_files(*tables: str) -> dict[str, int]:
    counts = {}
    with contextlib.closing(sqlite3.connect("warehouse.db")) as warehouse, warehouse:
        for table in tables:
            with open(f"{table}.csv", newline="") as file:
                header, *rows = csv.reader(file)
            warehouse.executemany(f"insert into {table} values ({', '.join('?' * len(header))})", rows)
            counts[table] = len(rows)
            print(f"{len(rows)} rows into {table}")
    return counts
