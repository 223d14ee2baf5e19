"""Format numbers, dates and probabilities as short text."""

import datetime as dt
import math

from fastnb.inputs.columns import BOOLEANS, DATES, DURATIONS

_EPOCH = dt.datetime(1970, 1, 1)
_LOG_RANGE = 700  # within which exp neither overflows nor loses digits


def format_number(value: float, digits: int = 4) -> str:
    """Format to `digits` significant digits, keeping the whole integer part below 1e15."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.1f}".removesuffix(".0")
    return f"{value + 0.0:.{digits}g}"


def format_log(value: float, sign: str = "") -> str:
    """Format a log-probability or log-odds; NaN gives an empty string."""
    if math.isnan(value):
        return ""
    return f"{value + 0.0:{sign}.3f}" if abs(value) < 1e9 else f"{value:{sign}.3e}"


def format_exp(log: float) -> str:
    """Format ``exp(log)`` to four digits, even where it would overflow or underflow."""
    if abs(log) < _LOG_RANGE or not math.isfinite(log):
        return f"{math.exp(log):.4g}"
    if abs(log) > 1e9:
        return f"exp({log:.4g})"
    exponent, fraction = divmod(log / math.log(10), 1)
    mantissa, carry = f"{10**fraction:.3e}".split("e")
    return f"{mantissa}e{int(exponent) + int(carry):+d}"


def format_value(value: float, kind: str | None, digits: int = 6) -> str:
    """Format a value of a column of type `kind`. Dates and durations are in seconds."""
    if kind == BOOLEANS and value in (0, 1):
        return str(bool(value))
    try:
        if kind == DATES:
            timestamp = _EPOCH + dt.timedelta(seconds=round(value))
            return str(timestamp).removesuffix(" 00:00:00")
        if kind == DURATIONS and abs(value) >= 60:
            return "-" * (value < 0) + str(dt.timedelta(seconds=round(abs(value))))
    except OverflowError:  # outside the range of datetime
        pass
    return format_number(value, digits) + " s" * (kind in (DATES, DURATIONS))
