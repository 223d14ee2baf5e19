"""Matching the fields of named tuples with column names."""

from collections.abc import Sequence
from typing import Any


def get_field_names(X: Any) -> tuple[str, ...] | None:
    """The fields of the first row if X is a sequence of named tuples, otherwise None."""
    has_tuples = isinstance(X, list | tuple) and X and isinstance(X[0], tuple)
    return getattr(X[0], "_fields", None) if has_tuples else None


def has_renamed_fields(fields: Sequence[str]) -> bool:
    """Whether `namedtuple` replaced an invalid identifier with a positional name such as `_1`."""
    return any(field.startswith("_") for field in fields)


def is_positional(fields: Sequence[str], names: Sequence[Any]) -> bool:
    """Whether there is one field for each of `names`, and none names a column at another index."""
    if fields == names:
        return True
    return len(fields) == len(names) and set(names).isdisjoint(
        field for field, name in zip(fields, names, strict=True) if field != name
    )


def order_fields(rows: Sequence[Any], names: Sequence[Any]) -> Sequence[Any]:
    """`rows`, with the fields of each named tuple in the order of `names`."""
    indices_by_type = {}
    for row_type in set(map(type, rows)):
        fields = getattr(row_type, "_fields", names)
        if not is_positional(fields, names):
            if absent := [name for name in names if name not in fields]:
                raise ValueError(f"The named tuples in X lack the column {absent[0]!r}.")
            indices_by_type[row_type] = [fields.index(name) for name in names]
    if not indices_by_type:
        return rows
    return [[row[j] for j in indices_by_type.get(type(row), range(len(row)))] for row in rows]
