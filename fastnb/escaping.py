"""Escape characters that a terminal interprets or that break a table's layout."""

import re

# Control codes except tab and newline, surrogates, line separators, and bidirectional controls.
_UNSAFE = "\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069"
_IN_TEXT, _IN_LINE = re.compile(f"[{_UNSAFE}]"), re.compile(f"[{_UNSAFE}\t\n]")


def escape_control_characters(text: str, *, one_line: bool = False) -> str:
    """Backslash-escape control characters; tabs and newlines too, if `one_line`."""
    return (_IN_LINE if one_line else _IN_TEXT).sub(lambda match: ascii(match[0])[1:-1], text)
