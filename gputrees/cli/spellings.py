"""The ways in which text spells numbers, dates and durations. Each gives null for a cell that it cannot read."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from gputrees.cli.engine import connect
from gputrees.cli.options import DateOrder, Decimal
from gputrees.cli.sources import Cells
from gputrees.data.columns import Kind

Spelling = Callable[[Cells], Cells]
Rivals = dict[str, Spelling]  # may read one cell differently; each is named by the option that chooses it

UNIT = r"[$€£¥₹%]"
GAP = r"[ \x{a0}\x{202f}\x{2009}]"
CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M%p", " %I:%M:%S %p"
NAMED_MONTHS = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
WEEKDAY = r"^(Mon|Tues?|Wed(nes)?|Thu(rs)?|Fri|Sat(ur)?|Sun)(day)?,? "
ISO = r"^\d{4}[-/]\d\d?[-/]\d\d?([ T]\d[\d:.]* ?(Z|UTC|[-+][\d:]+)?)?$"
# A pattern that a cell must match, and its formats once its parts are set apart by single spaces.
SURE_DATES = [
    (r"^\d{4}[-/.]\d\d?[-/.]\d\d?( |$)", ["%Y %m %d"]),
    (r"^(\d\d?[-/. ]+[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d\d?)[-/., ]+\d{4}( |$)", NAMED_MONTHS),
    (r"^\d\d?[-/ ][A-Za-z]{3}[-/ ]\d\d( |$)", ["%d %b %y"]),
    (r"^\d\d?\. ?\d\d?\. ?\d{4}( |,|$)", ["%d %m %Y"]),
    (r"^\d\d?[A-Za-z]{3}\d{4}$", ["%d%b%Y"]),
]
LONG_YEAR, SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d{4}( |,|$)", r"^(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.)\d\d( |,|$)"
ORDERED_DATES = {
    DateOrder.DMY: [(LONG_YEAR, ["%d %m %Y"]), (SHORT_YEAR, ["%d %m %y"])],
    DateOrder.MDY: [(LONG_YEAR, ["%m %d %Y"]), (SHORT_YEAR, ["%m %d %y"])],
    DateOrder.YMD: [(SHORT_YEAR, ["%y %m %d"])],
}
DURATION = r"^(\d+ days?|(\d+ days?,? )?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?)$"


def truths(text: Cells) -> Cells:
    return pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))


def numbers(text: Cells, mark: str, group: str) -> Cells:
    with suppress(pa.ArrowInvalid):  # the usual cases, which need no patterns
        if pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))).as_py():
            return text.cast(pa.int64())
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            return text.cast(pa.float64())
        if not pc.any(pc.match_substring(text, ".")).as_py():
            return pc.replace_substring(text, mark, ".").cast(pa.float64())
    return _dressed_numbers(text, mark, group)


def _dressed_numbers(text: Cells, mark: str, group: str) -> Cells:
    """Read thousands separators, accountants' brackets, and a percent sign or one currency sign."""
    text = pc.replace_substring_regex(
        pc.replace_substring(text, "\N{MINUS SIGN}", "-"), rf"^({UNIT}?)\((.*)\)$", r"-\1\2"
    )
    units = pc.struct_field(pc.extract_regex(text, f"(?P<unit>{UNIT})"), "unit").drop_null()
    unit = units[0].as_py() if len(units) else None
    is_percent = pc.ends_with(text, "%")
    if unit:  # a second kind of unit stays, and makes its cell unreadable
        text = pc.replace_substring_regex(text, f"^([-+]?)[{unit}]{GAP}?|{GAP}?[{unit}]$", r"\1")
    separator = f"(?:[{group}'\N{RIGHT SINGLE QUOTATION MARK}]|{GAP})"
    whole = rf"\d+|[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}"
    pattern = rf"(?i)^[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"
    plain = pc.replace_substring_regex(_matching(text, pattern), separator, "")
    values = pc.replace_substring(plain, mark, ".").cast(pa.float64())
    return pc.if_else(is_percent, pc.divide(values, 100.0), values)


def dates(text: Cells, order: DateOrder | None = None) -> Cells:
    """A time with no zone is in UTC."""
    text = pc.replace_substring_regex(text, WEEKDAY, "")
    spaced = r"regexp_replace(cell, '^(\w+)[-/., ]+(\w+)[-/., ]+(\d+),?', '\1 \2 \3')"
    cases = f"WHEN regexp_matches(cell, '{ISO}') THEN try_cast(cell AS TIMESTAMPTZ)::TIMESTAMP"
    patterns = (ORDERED_DATES[order] if order else []) + SURE_DATES
    for pattern, days in patterns:
        formats = [day + clock for day in days for clock in CLOCKS]
        cases += f" WHEN regexp_matches(cell, '{pattern}') THEN try_strptime({spaced}, {formats})"
    possible = "|".join([ISO, *(pattern for pattern, _ in patterns)])
    return _through_sql(text, possible, f"epoch_us(CASE {cases} END)").cast(pa.timestamp("us"))


def durations(text: Cells) -> Cells:
    """A time of day is the time since midnight."""
    return _through_sql(text, DURATION, "epoch_us(try_cast(replace(cell, ',', '') AS INTERVAL))").cast(
        pa.duration("us")
    )


def _matching(text: Cells, pattern: str) -> Cells:
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def _through_sql(text: Cells, pattern: str, expression: str) -> Cells:
    """Work out an integer for each distinct cell that matches the pattern."""
    distinct = _matching(pc.unique(text), pattern).drop_null()
    if not len(distinct):
        return pa.nulls(len(text), pa.int64())
    with connect() as engine:
        engine.register("cells", pa.table({"cell": distinct}))
        values = engine.sql(f"SELECT {expression} FROM cells").to_arrow_table().column(0)
    return values.take(pc.index_in(text, distinct))


TRUTHS: Rivals = {"": truths}
# For each kind, the sets of rivals to try in turn.
SPELLINGS: dict[Kind, list[Rivals]] = {
    Kind.NUMBER: [
        {
            f"--decimal {Decimal.POINT}": partial(numbers, mark=".", group=","),
            f"--decimal {Decimal.COMMA}": partial(numbers, mark=",", group="."),
        },
        TRUTHS,
    ],
    Kind.DATE: [{"": dates}, {f"--dates {order}": partial(dates, order=order) for order in DateOrder}],
    Kind.DURATION: [{"": durations}],
}
