"""A model's summary, as text and as HTML."""

import textwrap
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from rich.cells import cell_len

TEXT_WIDTH = 100
BAR_CHARACTERS, BAR_PIXELS = 20, 160
CELL = 'style="text-align:left;vertical-align:top;white-space:pre-wrap;padding:2px 12px 2px 0"'


class Share(NamedTuple):
    name: str
    kind: str
    share: float | None


@dataclass(frozen=True, repr=False)
class Description:
    """What `describe` returns. Print it, or show it in a notebook.

    Attributes
    ----------
    title : str
    facts : dict of str to str
    tables : dict of str to list of (name, kind, share)
    """

    title: str
    facts: dict[str, str]
    tables: dict[str, list[Share]]

    def __repr__(self) -> str:
        lines, indent = [*_wrapped(self.title, "", 4), ""], max(map(len, self.facts)) + 2
        for label, fact in self.facts.items():
            lines += _wrapped(fact, label.ljust(indent), indent)
        for heading, rows in self.tables.items():
            lines += ["", heading, *_text_rows(rows)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        facts = "".join(_html_row(escape(label), escape(fact)) for label, fact in self.facts.items())
        parts = [f"<p><code>{escape(self.title)}</code></p><table>{facts}</table>"]
        for heading, rows in self.tables.items():
            parts.append(f"<p><b>{escape(heading)}</b></p><table>{''.join(_html_rows(rows))}</table>")
        # Without these classes, a notebook sets the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _wrapped(text: str, first: str, indent: int) -> list[str]:
    return textwrap.wrap(text, TEXT_WIDTH, initial_indent=first, subsequent_indent=" " * indent, break_on_hyphens=False)


def _bars(rows: list[Share], longest: int) -> list[tuple[str, int]]:
    """Return each row's percentage, and the length of its bar."""
    largest = max(row.share or 0.0 for row in rows) or 1.0
    return [
        ("", 0) if row.share is None else (f"{row.share:.1%}", round(longest * row.share / largest)) for row in rows
    ]


def _text_rows(rows: list[Share]) -> list[str]:
    names, kinds = (max(cell_len(row[at]) for row in rows) for at in (0, 1))  # type: ignore[arg-type]
    return [
        f"  {name}{' ' * (names - cell_len(name))}  {kind.ljust(kinds)}  {percent:>6}  {'#' * bar}".rstrip()
        for (name, kind, _), (percent, bar) in zip(rows, _bars(rows, BAR_CHARACTERS), strict=True)
    ]


def _html_row(heading: str, *cells: str) -> str:
    return f"<tr><th {CELL}>{heading}</th>{''.join(f'<td {CELL}>{cell}</td>' for cell in cells)}</tr>"


def _html_rows(rows: list[Share]) -> list[str]:
    return [
        _html_row(escape(name), escape(kind), percent, f'<div style="background:#4c78a8;width:{bar}px">&nbsp;</div>')
        for (name, kind, _), (percent, bar) in zip(rows, _bars(rows, BAR_PIXELS), strict=True)
    ]
