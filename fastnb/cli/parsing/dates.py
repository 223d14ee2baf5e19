"""Formatted dates and times."""

import contextlib
import functools
import re
from collections.abc import Iterable
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.parsing.cells import NULL_STRING, reject_cells

ORDERS = ("dmy", "mdy", "ymd")
INSTANT, DURATION = pa.timestamp("us"), pa.duration("us")

_CLOCK = r"(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
_TIME = _CLOCK + r" ?(?P<half>[AaPp][Mm])?"
_ZONE = r"(?: ?(?:Z|UTC|GMT))?(?: ?(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
_TIMESTAMP = rf"^(?P<day>[^:]{{6,32}}?)(?:(?:T|,? +){_TIME}{_ZONE})?$"
_DURATION = rf"^{_TIME}$"
_MONTH_NAME_FORMATS = (
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%Y %b %d",
    "%d %b %y",
    "%b %Y",
    "%B %Y",
)
_MICROSECONDS = {"hour": 3600e6, "minute": 60e6, "second": 1e6}


def _list_formats(text: str, order: str) -> Iterable[str]:
    """The `strptime` formats that a day may have, once its punctuation is spaces."""
    if re.fullmatch(r"\d{4}([-/. ]|年) ?\d\d?([-/. ]|月) ?\d\d?[日.]?", text):
        return ["%Y %m %d"]
    if re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}", text):
        return ["%m %d %Y" if order == "mdy" else "%d %m %Y"]
    if re.fullmatch(r"\d\d?[-/]\d\d?[-/]\d{4}", text):
        return {"dmy": ["%d %m %Y"], "mdy": ["%m %d %Y"]}.get(order, [])
    if re.fullmatch(r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d", text):
        return [" ".join("%" + part for part in order)]
    return (
        _MONTH_NAME_FORMATS
        if re.fullmatch(r"[\d ,./-]*[A-Za-z]{3,9}[ ,./-]+[\d ,./-]*\d\d", text)
        else []
    )


@functools.lru_cache(1 << 16)
def _parse_day(text: str, order: str) -> date | None:
    for date_format in _list_formats(text, order):
        with contextlib.suppress(ValueError):
            return datetime.strptime(
                re.sub("[-/.,年月日 ]+", " ", text).strip(), date_format
            ).date()
    return None


def is_date(cell: str) -> bool:
    """Whether a cell is a date in some order."""
    found = re.match(_TIMESTAMP, cell)
    return found is not None and any(_parse_day(found["day"], order) for order in ORDERS)


def is_duration(cell: str) -> bool:
    """Whether a cell is a time of day or a duration, such as 7:05:30."""
    return re.match(_DURATION, cell) is not None


def _find_best_orders(days: list[str]) -> list[str]:
    """The orders that read the most days. Days with points are day first unless they cannot be."""
    scores = {order: sum(_parse_day(day, order) is not None for day in days) for order in ORDERS}
    best = [order for order in ORDERS if scores[order] == max(scores.values())]
    is_dotted = days and all(re.match(r"\d\d?\. ?\d", day) for day in days)
    return ["dmy"] if is_dotted and "dmy" in best else best


def needs_date_order(cells: pa.Array) -> bool:
    """Whether any cell starts like 01/02/2024."""
    return pc.match_substring_regex(cells.cast(pa.string()), r"^\s*\d\d?[-/.]\d").true_count > 0


def _extract_fields(cells: pa.StringArray, pattern: str) -> dict[str, pa.StringArray]:
    found = pc.extract_regex(cells, pattern)
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def _parse_iso(cells: pa.StringArray) -> pa.TimestampArray | None:
    for dtype in (INSTANT, pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:64].cast(dtype)  # a failing cast is slow, so probe a prefix first
            return cells.cast(dtype).cast(INSTANT)
    return None


def infer_date_order(cells: pa.StringArray) -> str | None:
    """The order of day, month and year, if the cells allow only one."""
    if _parse_iso(cells) is not None:
        return None
    best = _find_best_orders(
        _extract_fields(cells, _TIMESTAMP)["day"].unique().drop_null().to_pylist()
    )
    return best[0] if len(best) == 1 else None


def _compute_microseconds(parts: dict[str, pa.StringArray]) -> np.ndarray:
    """Microseconds since midnight, in UTC where a zone is given."""

    def parse_field(name: str) -> np.ndarray:
        digits = pc.if_else(pc.equal(parts[name], ""), NULL_STRING, parts[name])
        return digits.cast(pa.float64()).fill_null(0).to_numpy()

    def match_field(name: str, text: str) -> np.ndarray:
        return np.asarray(pc.equal(pc.ascii_lower(parts[name]), text).fill_null(False))

    hour = parse_field("hour")
    hours = 12.0 * (match_field("half", "pm") & (hour < 12)) - 12 * (
        match_field("half", "am") & (hour == 12)
    )
    if "sign" in parts:
        hours += (parse_field("zone_hour") + parse_field("zone_minute") / 60) * (
            2 * match_field("sign", "-") - 1
        )
    clock = sum(parse_field(name) * scale for name, scale in _MICROSECONDS.items())
    return np.rint(clock + hours * _MICROSECONDS["hour"]).astype(np.int64)


def parse_dates(cells: pa.StringArray, order: str | None) -> pa.TimestampArray:
    """Trimmed cells as instants. With no `order`, the cells must be unambiguous."""
    if (instants := _parse_iso(cells)) is not None:
        return instants
    parts = _extract_fields(cells, _TIMESTAMP)
    encoded = parts["day"].dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    candidates = [
        [_parse_day(text, each) for text in texts]
        for each in ([order] if order else _find_best_orders(texts))
    ]
    days = pa.array(candidates[0], pa.date32()).take(encoded.indices)
    order_hint = f" in the order {order} (see --date-order)" if order else ""
    reject_cells(
        pc.and_(days.is_null(), cells.is_valid()),
        f"is not a date{order_hint}. If it means missing, pass it to --na.",
    )
    is_ambiguous = pa.array(
        [len(set(values)) > 1 for values in zip(*candidates, strict=True)], pa.bool_()
    )
    reject_cells(
        is_ambiguous.take(encoded.indices),
        "can be read as more than one date. Pass --date-order dmy, mdy or ymd.",
    )
    return pc.add(days.cast(INSTANT), pa.array(_compute_microseconds(parts)).cast(DURATION))


def parse_durations(cells: pa.StringArray) -> pa.DurationArray:
    """Trimmed cells, such as 7:05:30 or 7:05 PM, as durations."""
    parts = _extract_fields(cells, _DURATION)
    reject_cells(
        pc.and_(parts["hour"].is_null(), cells.is_valid()),
        "is not a time such as 7:05:30. If it means missing, pass it to --na.",
    )
    return pa.array(_compute_microseconds(parts), mask=np.asarray(cells.is_null())).cast(DURATION)
