import bz2
import csv
import datetime
import gzip
import io
import lzma
import unicodedata
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

import gputrees
from gputrees.cli import quotes, sources
from gputrees.cli.engine import connect
from gputrees.cli.options import Hints, Task
from gputrees.cli.training import Roles, read_training
from tests.cli.files import CLEAN, HEADER, QUICK, ROWS, dated, european, save, spelled, with_line

FIT = f"fit --target y -o m.gtm {QUICK}"


def zipped(text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("data.csv", text)
    return packed.getvalue()


SEMICOLONS = spelled(delimiter=";", number=european)
SAME = {
    "semicolons.csv": SEMICOLONS,
    "tabs.tsv": spelled(delimiter="\t"),
    "windows.CSV": "\ufeff" + spelled(lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "quoted.csv": with_line(spelled(delimiter=";", number=european, quoting=csv.QUOTE_ALL), 4, " "),
    "blank rows.csv": "\n" + with_line(with_line(CLEAN, 5, ""), 9, "   ") + "\n\n",
    "title.csv": "Sales, by region\n\n" + SEMICOLONS,
    "padded title.csv": "y,,,,,,\n,,,,,,\n" + CLEAN,
    "trailing delimiter.csv": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n", 1),
    "index.csv": spelled([[at, *row] for at, row in enumerate(ROWS)], ["", *HEADER]),
    "spaces.csv": spelled(delimiter="\t").replace("\t", " \t "),
    "thousands.csv": spelled(number="{:,}".format),
    "gaps.csv": spelled(delimiter=";", number=lambda number: european(number).replace(".", "\xa0")),
    "accounts.csv": spelled(number=lambda number: f"${number:,}" if number > 0 else f"(${-number:,})"),
    "from R.csv": spelled(missing="NA").replace("True", "TRUE").replace("False", "FALSE"),
    "question marks.csv": spelled(missing="?"),
    "errors.csv": spelled(missing="#N/A"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "day first.csv": dated("%d/%m/%Y"),
    "month first.csv": dated("%m/%d/%y"),
    "dots.csv": dated("%d.%m.%Y 00:00"),
    "month names.csv": dated("%B %d, %Y"),
    "weekdays.csv": dated("%A, %B %d, %Y"),
    "sas.csv": dated("%d%b%Y"),
    "spaced dots.csv": dated("%d. %m. %Y"),
    "dots, month first.csv": dated("%m.%d.%Y"),
    "excel accounts.csv": spelled(number=lambda number: f"${number:,}" if number > 0 else f"$({-number:,})"),
    "zones.csv": dated("%Y-%m-%dT02:00:00+02:00"),
    "it's [a]*?.csv": CLEAN,
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "a.zip": zipped(CLEAN),
}
EARLY = [[*row[:4], datetime.date(2024, 1 + at % 12, 1 + at % 5), *row[5:]] for at, row in enumerate(ROWS)]
THOUSANDS = [[*row[:2], 1001.0 + 37 * at, *row[3:]] for at, row in enumerate(ROWS)]
# A file, what its refusal says, the options that settle it, and the clean file that it then equals.
SETTLED = {
    "dates": (spelled(EARLY, date="{:%d/%m/%Y}".format), "--dates dmy for 2024-06-01", "--dates dmy", spelled(EARLY)),
    "thousands": (
        spelled(THOUSANDS, delimiter=";", number=lambda number: european(int(number))),
        "'1.001' in row 1 of column 'income' is ambiguous",
        "--decimal comma",
        spelled(THOUSANDS),
    ),
    "stray": (
        spelled([*ROWS, ["7", "unknown", *ROWS[0][2:]]]),
        "'unknown' in row 61 of column 'age'",
        "--na unknown",
        spelled([*ROWS, ["7", None, *ROWS[0][2:]]]),
    ),
    "cp1252": (CLEAN.encode("cp1252"), "--encoding cp1252", "--encoding cp1252", CLEAN),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding utf-16", "--encoding utf-16", CLEAN),
    "line ends": (CLEAN.replace("\n", "\r\n", 3), "line end", "--encoding utf-8", CLEAN),
    "short": (with_line(CLEAN, 3, "007,31"), "Row 3 of data.csv, which starts '007', has 2 cells", "--pad", CLEAN),
}


def fitted(command, content, name="data.csv", options=""):
    result = command(f"{FIT} {options}", save(content, name))
    assert result.status == 0, result.err
    model = gputrees.load("m.gtm")
    del model._file_  # which has --na
    model.save("m.gtm")
    return Path("m.gtm").read_bytes()


def predicted(command, name):
    assert command("predict m.gtm -o out.csv --proba", name).status == 0
    return Path("out.csv").read_text()


def read(text, **hints):
    return read_training(Path(save(text)), Hints(**hints), Roles("y", [], []), None)


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_clean_files_model_and_predictions(command, name):
    save("x,y\n1,2\n", "it's ab.csv")  # that a glob would match
    assert fitted(command, CLEAN) == fitted(command, SAME[name], name)
    assert predicted(command, name) == predicted(command, "data.csv")


@pytest.mark.parametrize("case", SETTLED)
def test_a_doubtful_file_is_refused_with_the_option_that_settles_it(command, case):
    content, cause, options, clean = SETTLED[case]
    refusal = command(FIT, save(content)).refusal()
    assert cause in refusal
    assert options.split()[0] in refusal
    assert fitted(command, content, options=options) == fitted(command, clean)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b,y\n1,2,x\n3,4,z,extra\n5,6,x\n", "Row 2 of data.csv, which starts '3', has 4 cells"),
        ("Export,,Y\na,b,y\n1,2,x\n3,4,z\n", "Two rows at the top"),
        ("x,y\n", "no rows"),
        ("y\n1\n2\n", "no header"),
        ("x,y\n1,\n2,\n", "No row"),
        ("x,z\n1,2\n", "no header with 'y'. The nearest row is 'x', 'z'"),
        ("x,x,y\n1,2,3\n", "2 columns called 'x'"),
        (CLEAN + "7,30,1,234.5,Oslo,2024-01-01,True,\n", "Row 61 of data.csv, which starts '7', has 8 cells"),
        (with_line(spelled(missing="").replace('"', "").replace("Rome,", "Rome"), 3, '7,1,1,"Oslo'), "quote"),
        ("x,y\n" + "1,2\n" * 30_000 + '1,"a\n2,b\n', "Row 30001"),
        ("x,y\n" + "1.5,2\n" * 30_000 + "oops,2\n", "'oops' in row 30001 of column 'x'"),
        ("x,y\n$1,a\n$2,b\n€3,a\n", "'€3' in row 3"),
        ("x,y\n2024-01-01,a\n2024-01-02,b\n2024-02-30,a\n", "'2024-02-30' in row 3"),
        ("x,y\na,1.5\nb,2\nc,3\nd,4\nTotal,10.5\n", "row of totals"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_refused(command, content, cause):
    assert cause in command(FIT, save(content)).refusal()
    assert not Path("m.gtm").exists()


@pytest.mark.parametrize("line", ['"7,1', '7,1,"note', '"7"",1'])
@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
def test_a_quote_left_open_late_in_a_file_loses_no_rows(command, monkeypatch, line, name):
    monkeypatch.setattr(quotes, "BLOCK_CHARACTERS", 1000)
    sound = "x,y\n" + '"1",0\n2,1\n' * 1500
    assert command(FIT, save(sound)).status == 0
    broken = f"{sound}{line}\n" + "3,0\n" * 600
    Path(name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(broken.encode()))
    for words in (FIT, f"{FIT} --pad", "predict m.gtm -o out.csv"):
        assert "quote" in command(words, name).refusal()
    assert f"Line 3002 of {name}" in command("evaluate m.gtm", name).refusal()
    assert not Path("out.csv").exists()


def test_padding_does_not_hide_an_open_quote(command):
    content = "x,y\n" + "1,2\n" * 30_000 + '1,"a\n2,b\n'
    assert "Line 30002 of data.csv has a quote" in command(f"{FIT} --pad", save(content)).refusal()


@pytest.mark.parametrize("last", ['"a,"', '",a"', '"a\n"', '5"', '""', '"a"""'])
def test_odd_quotes_that_are_closed_are_read(command, last):
    assert "all 41 rows" in command(FIT, save("y,x\n" + '0,"b,"\n1,c\n' * 20 + f"1,{last}\n")).err


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12", "13", "007"], ["12", "13", "007"]),
        (["12345678901234567890", "12345678901234567891"], ["12345678901234567890", "12345678901234567891"]),
        (["NA", "US", "None"], ["NA", "US", "None"]),
        (["NA", "Oslo", "None"], [None, "Oslo", "None"]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (['"1,234"', '"1,234,567"'], [1234, 1234567]),
        (['"1,234"', '"0,5"'], [1.234, 0.5]),
        (["50%", "-inf", "1e3"], [0.5, float("-inf"), 1000]),
        (["#1", "'a", "b'"], ["#1", "'a", "b'"]),
        (["10:30", "1 days 00:00:01"], [datetime.timedelta(minutes=630), datetime.timedelta(1, 1)]),
        (["1/13/2024 3:04 PM", "2-Feb-24"], [datetime.datetime(2024, 1, 13, 15, 4), datetime.datetime(2024, 2, 2)]),
    ],
    ids=str,
)
def test_cells_keep_their_meaning(command, cells, values):
    assert read("x,y\n" + "".join(f"{cell},a\n" for cell in cells)).X["x"].to_pylist() == values


def test_a_code_far_down_makes_the_whole_column_text(command):
    assert read("x,y\n" + "7,a\n" * 30_000 + "007,b\n").X["x"].unique().to_pylist() == ["7", "007"]


def test_na_is_a_label_beside_empty_cells_even_if_numbers_use_it(command):
    assert read("n,x,y\nNA,NA,a\n1,,b\n2,US,a\n").X["x"].to_pylist() == ["NA", None, "US"]


@pytest.mark.parametrize("title", ["", "Sales, by region\n\n"])
def test_decimal_commas_in_every_cell_are_not_delimiters(command, title):
    assert read(f"{title}x;y\n1,5;2,5\n2,5;3,5\n").X["x"].to_pylist() == [1.5, 2.5]


def test_a_name_may_hold_a_line_break(command):
    assert read('Report\nx,"mass\n[kg]",y\n1,2,a\n').X.to_pydict() == {"x": [1], "mass\n[kg]": [2]}


def test_another_column_settles_the_decimal_mark(command):
    assert read("x;z;y\n1.234;0,5;a\n2.345;1,25;b\n").X["x"].to_pylist() == [1234, 2345]


def test_a_late_batch_settles_an_early_one(command, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", (8, 8))
    rows = [*EARLY, *ROWS]
    fitted(command, spelled(rows))
    assert predicted(command, save(spelled(rows, date="{:%d/%m/%Y}".format), "b.csv")) == predicted(command, "data.csv")


def test_duckdb_fetches_no_extensions():
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
    assert connect().execute(query).fetchall() == [("false",), ("false",)]


def test_a_marker_matches_a_number_however_it_is_spelled():
    assert read("x,y\n-999.0,1\n2.5,2\n", na=["-999"]).X["x"].to_pylist() == [None, 2.5]


def test_labels_that_are_one_number_stay_apart():
    data = read_training(Path(save("x,y\n1,1.1\n2,1.10\n")), Hints(), Roles("y", [], []), Task.CLASSIFICATION)
    assert data.y.to_pylist() == ["1.1", "1.10"]


def test_after_decimal_commas_a_point_is_not_taken_for_granted(command):
    assert command(f"{FIT} --decimal comma", save("x,y\n1.000,1\n1.200,2\n")).status == 0
    assert "'1.000' in row 1 of column 'x' is ambiguous" in command("predict m.gtm data.csv -o out.csv").refusal()


def test_columns_with_no_names_must_keep_their_places(command):
    assert command(f"fit --no-header --target 1 --drop 4 -o m.gtm {QUICK}", save("1,2,3,4\n0,1,5,6\n")).status == 0
    assert "give that here too" in command("predict m.gtm data.csv -o out.csv").refusal()
    assert "file of 4, but this one has 3" in command("predict m.gtm --no-header -o out.csv", save("2,3,4\n")).refusal()


def test_a_column_that_may_be_unreadable_numbers_is_noted(command):
    result = command(FIT, save("price,y\n" + "".join(f"{at}.50 EUR,{at % 2}\n" for at in range(30))))
    assert "'price' is read as categories, such as '0.50 EUR'" in result.err
