"""The order of an ordered categorical's levels."""

from typing import Any

import numpy as np

from fastnb.inputs.columns import read_encoded_column
from fastnb.inputs.matrices import is_instance


def _get_ordered_categories(column: Any) -> Any:
    dtype: Any = getattr(column, "dtype", None)
    if is_instance(dtype, "pandas", "CategoricalDtype"):
        return dtype.categories if dtype.ordered else None
    if is_instance(dtype, "polars", "Enum"):
        return dtype.categories
    if is_instance(dtype, "pandas", "ArrowDtype"):
        column = getattr(column, "array", column).__arrow_array__()
    arrow_type: Any = getattr(column, "type", None)
    if not (is_instance(arrow_type, "pyarrow", "DictionaryType") and arrow_type.ordered):
        return None
    return (column.combine_chunks() if hasattr(column, "chunks") else column).dictionary


def read_level_ranks(column: Any, label: Any) -> dict[Any, int] | None:
    """Return the rank of each level of an ordered categorical, or None for any other column."""
    categories = None if isinstance(column, np.ndarray) else _get_ordered_categories(column)
    if categories is None:
        return None
    _, codes, levels = read_encoded_column(categories, label, exact=True).convert_to_levels()
    assert levels is not None
    return {levels[code]: rank for rank, code in enumerate(codes.tolist()) if code >= 0}
