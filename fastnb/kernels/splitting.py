"""Splitting lines of text that all follow one template, and parsing their numbers in one pass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.runtime.memory import Bytes, Floats, Int32s, Ints

_LF, _CR, _SPACE, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _BACKSLASH, _E = b'\n\r "+-.0\\e'
_NULL, _TRUE, _FALSE = (int.from_bytes(word) for word in (b"null", b"true", b"false"))
_LOWERCASE_BIT = 32
_MAX_EXACT_EXPONENT = 22  # 10**22 is the largest power of ten that float64 holds exactly
_POWERS = np.array([float(10**i) for i in range(_MAX_EXACT_EXPONENT + 1)])
_MAX_DIGITS = 18  # for int64
_MAX_EXACT_MANTISSA = 1 << 53


@inline
def _split_float(value: float) -> tuple[float, float]:
    """Veltkamp's split into two halves whose products are exact."""
    scaled = value * 134217729.0
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _scale_mantissa(mantissa: int, exponent: int) -> float:
    """``mantissa * 10**exponent``, correctly rounded, or NaN where that is not certain."""
    if abs(exponent) > _MAX_EXACT_EXPONENT:
        return np.nan
    value, power = float(mantissa), _POWERS[abs(exponent)]
    if mantissa <= _MAX_EXACT_MANTISSA:  # Clinger's fast path: one operation on exact operands
        return value / power if exponent <= 0 else value * power
    if exponent > 0:
        return np.nan
    quotient = value / power
    product, (a, b), (c, d) = quotient * power, _split_float(quotient), _split_float(power)
    product_error = ((a * c - product) + a * d + b * c) + b * d  # Dekker's exact product
    correction = (((value - product) - product_error) + float(mantissa - int(value))) / power
    low, high = quotient + correction * (1 - 1e-9), quotient + correction * (1 + 1e-9)
    return low if low == high else np.nan


@inline
def _read_digits(data: Any, position: int, value: Any) -> tuple[int, int]:
    while np.uint8(data[position] - _ZERO) < 10:
        value = value * 10 + (np.int64(data[position]) - _ZERO)
        position += 1
    return position, value


@inline
def _parse_number(data: Any, start: int) -> tuple[int, float]:
    """The end and the value of a number in JSON's syntax. The end is `start` if there is none."""
    is_negative = data[start] == _MINUS
    first = start + is_negative
    end, mantissa = _read_digits(data, first, 0)
    if end == first or (end > first + 1 and data[first] == _ZERO):
        return start, np.nan
    digit_count, exponent = end - first, 0
    if data[end] == _POINT:
        fraction = end + 1
        end, mantissa = _read_digits(data, fraction, mantissa)
        if end == fraction:
            return start, np.nan
        digit_count, exponent = digit_count + end - fraction, fraction - end
    if data[end] | _LOWERCASE_BIT == _E:
        sign = data[end + 1]
        digits = end + 1 + ((sign == _MINUS) | (sign == _PLUS))
        end, magnitude = _read_digits(data, digits, 0)
        if end == digits or end > digits + 4:
            return start, np.nan
        exponent += -magnitude if sign == _MINUS else magnitude
    while digit_count > _MAX_DIGITS:  # leading zeros do not overflow the mantissa
        if data[first] != _ZERO and data[first] != _POINT:
            return end, np.nan
        digit_count -= data[first] == _ZERO
        first += 1
    return end, _scale_mantissa(mantissa, exponent) * (1.0 - 2.0 * is_negative)


@inline
def _pack_word(data: Any, start: int, end: int) -> int:
    word: Any = 0
    for position in range(start, min(end, start + 7)):
        word = word << 8 | np.int64(data[position])
    return word + (data[start] == 0)


@kernel
def split_rows() -> Callable[..., int]:
    """Split rows of the form ``literal cell literal ... cell literal``, and return whether all fit.

    Column j's literal is ``literals[offsets[j]:offsets[j + 1]]``. Only the final literal has an LF,
    at its end, and `data` ends with one, so no scan passes the end of its line.

    An unquoted cell ends at `separator`. If that is negative, cells are JSON's scalars.

    `bounds` gets each cell's start and end, by column, and `values` its number, or NaN if it is
    empty. `is_numeric` says which columns to parse, and is cleared for those with any other cell.
    """

    def split_rows(
        data: Bytes,
        size: int,
        n_rows: int,
        literals: Bytes,
        offsets: Ints,
        n_columns: int,
        has_quotes: int,
        separator: int,
        is_numeric: Bytes,
        bounds: Int32s,
        values: Floats,
    ) -> int:
        position, is_json = 0, separator < 0
        for row in range(n_rows):
            if position == size:
                return 0
            for column in range(n_columns + 1):
                for i in range(offsets[column], offsets[column + 1]):
                    if data[position] != literals[i]:
                        return 0
                    position += 1
                if column == n_columns:
                    break
                start, value = position, np.nan
                terminator = np.int64(literals[offsets[column + 1]]) if is_json else separator
                if has_quotes and data[start] == _QUOTE:
                    start = end = start + 1
                    while data[end] != _QUOTE:
                        if data[end] < _SPACE or (is_json and data[end] == _BACKSLASH):
                            return 0
                        end += 1
                    position = end + 1
                else:
                    end = start
                    if is_json or is_numeric[column]:
                        while data[end] == _SPACE and terminator != _SPACE:
                            end += 1
                        digits = end
                        end, value = _parse_number(data, digits)
                        end = start if end == digits else end
                    number_end = end
                    while data[end] != terminator and data[end] != _LF and data[end] != _CR:
                        end += 1
                    position = end
                    if end != number_end or end == start:
                        value = np.nan
                        word = _pack_word(data, start, end) if is_json else _TRUE
                        if word == _NULL:
                            end = start
                        elif word != _TRUE and word != _FALSE:
                            return 0
                if value != value and end != start:
                    is_numeric[column] = 0
                index = column * n_rows + row
                bounds[2 * index], bounds[2 * index + 1], values[index] = start, end, value
        return int(position == size)

    return split_rows
