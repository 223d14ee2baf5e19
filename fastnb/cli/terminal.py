"""Errors, messages and results. Users' text never reaches a terminal as control codes."""

import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from fastnb.escaping import escape_control_characters

_MAX_QUOTE_LENGTH = 60
# The library's messages name Python's parameters.
_FLAG_EQUIVALENTS = {
    r'Map it to "ignore".*': "Pass it to --ignore.",
    r"Convert it to numbers, with NaN for missing values, or pass": "For numbers, pass its words "
    "to --na. To keep it as text, pass",
    r"columns=\{(['\"])(.*?)\1: '(\w+)'\}": r"--column \1\2=\3\1",
    r"See likelihoods_, and name the columns to use in `columns`": "See --column",
    r"If sample_weight holds": "If --weight holds",
}


class InputError(Exception):
    """An error in the files or flags, with a message for the user."""


class CellError(Exception):
    """An invalid cell. The caller that knows its file and column raises an `InputError`."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def quote_value(value: Any) -> str:
    """A cell or a name as a message shows it."""
    text = str(value)
    return repr(text if len(text) <= _MAX_QUOTE_LENGTH else text[:_MAX_QUOTE_LENGTH] + "...")


def format_list(values: Iterable[Any], limit: int = 8) -> str:
    """The first `limit` values, quoted, and the number of the others."""
    items = list(values)
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(quote_value, items[:limit])) + rest


def format_count(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def translate_message(message: object) -> str:
    """An error or a warning of the library, with flags in place of parameters."""
    text = str(message)
    for pattern, replacement in _FLAG_EQUIVALENTS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _write_line(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")


def print_result(text: str) -> None:
    """Print to standard output."""
    _write_line(escape_control_characters(text), sys.stdout)


def print_message(text: str) -> None:
    """Print one line to standard error, over the progress bar if there may be one."""
    if sys.stderr.isatty():
        sys.stderr.write("\r\x1b[K")
    _write_line("fastnb: " + escape_control_characters(text, one_line=True), sys.stderr)
