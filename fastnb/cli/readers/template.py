"""The fast path of text files: a kernel splits blocks whose lines all follow one template."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastnb.cli.readers.file import TextBlock
from fastnb.kernels.registry import get_kernel


class SplitBlock(NamedTuple):
    """The cells of a block, by column."""

    data: bytes
    bounds: np.ndarray  # by [column, row, start or end]
    values: np.ndarray  # by [column, row]
    is_numeric: np.ndarray
    is_json: bool

    def build_column(self, index: int) -> pa.Array:
        """A column as float64 with NaN for empty cells, if it was parsed, and else as strings."""
        if self.is_numeric[index]:
            return pa.array(self.values[index])
        # The bounds are the offsets of an array in which cells alternate with the text between.
        size = self.bounds[index].size - 1
        buffers = pa.py_buffer(self.bounds[index]), pa.py_buffer(self.data)
        is_null = None
        if self.is_json:  # null has empty bounds, like "", but not at a quotation mark
            starts, ends = self.bounds[index].T
            is_null = (starts == ends) & (np.frombuffer(self.data, np.uint8)[starts] != ord('"'))
        rows = pa.array(np.arange(0, size, 2), mask=is_null)
        return pa.StringArray.from_buffers(size, *buffers).take(rows)


def split_block(
    block: TextBlock,
    literals: Sequence[bytes],
    numeric: Collection[int],
    separator: str | None = None,
    has_quotes: bool = True,
) -> SplitBlock | None:
    """Split a block in which `literals` surround the cells of each line, or return None.

    The last literal excludes the line end. The columns in `numeric` are parsed where possible.
    With no `separator`, the cells are JSON's scalars.
    """
    data, row_count, column_count = block.data, block.line_count, len(literals) - 1
    line_end = b"\r\n" if data.endswith(b"\r", 0, max(data.find(b"\n"), 0)) else b"\n"
    data = data if data.endswith(b"\n") else data + line_end
    if row_count * column_count > len(data):  # blank lines must not size the arrays
        return None
    literals = [*literals[:-1], literals[-1] + line_end]
    result = SplitBlock(
        data,
        np.empty((column_count, row_count, 2), np.int32),
        np.empty((column_count, row_count)),
        np.isin(np.arange(column_count), list(numeric)),
        is_json=separator is None,
    )
    is_regular = get_kernel("split_rows")(
        np.frombuffer(data, np.uint8),
        len(data),
        row_count,
        np.frombuffer(b"".join(literals), np.uint8),
        np.cumsum([0, *map(len, literals)], dtype=np.int64),
        column_count,
        int(has_quotes),
        -1 if separator is None else ord(separator),
        result.is_numeric,
        result.bounds,
        result.values,
    )
    return result if is_regular else None
