"""Render tables as aligned text and as HTML."""

import html
from collections.abc import Callable, Sequence
from itertools import starmap
from numbers import Integral
from typing import Any, NamedTuple

import wcwidth

from fastnb.escaping import escape_control_characters


def format_label(value: Any, max_length: int = 60) -> str:
    """Format a name or value as one line of at most `max_length` characters, then escape it."""
    text = str(value)
    if len(text) > max_length:  # long names often differ only at the end
        tail = max_length // 4
        text = f"{text[: max_length - tail - 3]}...{text[-tail:]}"
    return escape_control_characters(text, one_line=True) or '""'


def check_limit(name: str, limit: Any) -> None:
    """Raise ValueError unless the parameter `name` is None or a positive integer."""
    if limit is not None and not (isinstance(limit, Integral) and int(limit) > 0):
        raise ValueError(f"{name} must be a positive integer or None, not {limit!r}.")


class TextTable(NamedTuple):
    """A table whose first row is its header."""

    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # left-aligned; the remaining columns are right-aligned
    n_totals: int = 0  # footer rows, printed below a separator

    def format_text(self) -> str:
        """Format the table in aligned columns."""
        widths = [max(map(wcwidth.width, column)) for column in zip(*self.rows, strict=True)]

        def pad_cell(column: int, cell: str) -> str:
            justify = wcwidth.ljust if column < self.text_columns else wcwidth.rjust
            return justify(cell, widths[column])

        lines = ["  ".join(starmap(pad_cell, enumerate(row))).rstrip() for row in self.rows]
        separator = "-" * (sum(widths) + 2 * len(widths) - 2)
        if self.n_totals:
            lines.insert(-self.n_totals, separator)
        return "\n".join([lines[0], separator, *lines[1:]])

    def format_html(self) -> str:
        """Format the table as HTML, with every cell escaped."""

        def format_section(name: str, tag: str, rows: Sequence[Sequence[str]]) -> str:
            lines = (
                "".join(
                    f'<{tag} style="text-align:{"left" if i < self.text_columns else "right"}">'
                    f"{html.escape(cell)}</{tag}>"
                    for i, cell in enumerate(row)
                )
                for row in rows
            )
            return f"<{name}>{''.join(f'<tr>{line}</tr>' for line in lines)}</{name}>"

        end = len(self.rows) - self.n_totals
        head = format_section("thead", "th", self.rows[:1])
        body = format_section("tbody", "td", self.rows[1:end])
        foot = format_section("tfoot", "th", self.rows[end:]) if self.n_totals else ""
        return f"<table>{head}{body}{foot}</table>"


class Report:
    """Paragraphs and tables. Print it, or show it in a notebook."""

    def __init__(self, blocks: Sequence[str | TextTable]) -> None:
        self.blocks = blocks

    def __repr__(self) -> str:
        return "\n\n".join(b if isinstance(b, str) else b.format_text() for b in self.blocks)

    def to_html(self) -> str:
        """The report as a fragment of HTML, with all text escaped."""
        parts = (
            f"<p>{html.escape(b)}</p>" if isinstance(b, str) else b.format_html()
            for b in self.blocks
        )
        # Without these classes, notebooks typeset text between two dollar signs as math.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    _repr_html_ = to_html


class ReportMixin:
    """Uses the result of `report()` as the text and HTML representation."""

    report: Callable[..., Report]

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report().to_html()
