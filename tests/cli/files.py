"""One small table, and the ways in which people save it."""

import csv
import datetime
import io
from pathlib import Path

import numpy as np

HEADER = ["zip", "age", "income", "city", "joined", "member", "y"]
QUICK = "--set n_estimators=4 --holdout 0"


def make_rows(count=60):
    random = np.random.default_rng(0)
    rows = []
    for at in range(count):
        code, income = str(random.choice(["007", "010", "7"])), round(float(random.normal(2000, 3000)), 2)
        joined = datetime.date(2023, 1, 1) + datetime.timedelta(int(random.integers(600)))
        city = str(random.choice(["São Paulo", "Rome, IT", "Oslo"]))
        y = "yes" if (code == "007") + (income > 2500) + (joined.year > 2023) >= 2 else "no"
        rows.append(
            [code, None if at % 9 == 4 else 20 + at % 37, income, city if at % 7 else None, joined, at % 3 == 0, y]
        )
    return rows


ROWS = make_rows()


def spelled(rows=ROWS, header=HEADER, *, number=str, date=str, missing="", **dialect):
    spellings = {float: number, datetime.date: date, type(None): lambda _: missing}
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n"} | dialect)
    writer.writerows([header, *([spellings.get(type(cell), str)(cell) for cell in row] for row in rows)])
    return text.getvalue()


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def dated(form):
    return spelled(date=lambda date: date.strftime(form))


def with_line(text, at, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:at], line + "\n", *lines[at:]])


def save(content, name="data.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


CLEAN = spelled()
