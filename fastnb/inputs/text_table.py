"""Tables with columns of documents."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from fastnb.inputs.columns import TEXT, EncodedColumn
from fastnb.inputs.encoders import ArrayEncoder, FrameEncoder, build_table, read_columns
from fastnb.inputs.frames import Frame, open_frame
from fastnb.inputs.schema import Schema
from fastnb.inputs.strings import Strings, convert_cell, read_strings
from fastnb.inputs.tables import Table
from fastnb.runtime.abi import InputView


class TextTable(Table):
    """Documents by column index, beside a table of the other columns if there are any.

    For scoring, each of `texts` is a `Strings`. For fitting, it is any input of `iter_strings`.
    """

    def __init__(self, texts: Mapping[int, Any], n_rows: int, others: Table | None = None) -> None:
        self.texts, self.others = texts, others
        self.shape = (n_rows, 1) if others is None else others.shape
        self.dtype, self.arrays = np.dtype(np.float64), () if others is None else others.arrays
        self.cells_per_row = 0 if others is None else others.cells_per_row

    @property
    def work_per_row(self) -> float:  # type: ignore[override]
        work = sum(strings.work for strings in self.texts.values()) / max(self.shape[0], 1)
        return work + (1 if self.others is None else self.others.work_per_row)

    def make_view(self, start: int, stop: int, compute_dtype: type = np.float64) -> InputView:
        if self.others is None:
            return InputView()
        return self.others.make_view(start, stop, compute_dtype)

    def iter_chunks(self) -> Iterator[np.ndarray]:
        return iter(()) if self.others is None else self.others.iter_chunks()

    def select_rows(self, indices: Any) -> TextTable:
        texts = {j: strings[indices] for j, strings in self.texts.items()}
        others = None if self.others is None else self.others.select_rows(indices)
        return TextTable(texts, len(next(iter(texts.values()))), others)

    def get_column(self, index: int) -> np.ndarray:
        return np.zeros(self.shape[0]) if self.others is None else self.others.get_column(index)


def read_text_column(column: Any, label: Any) -> EncodedColumn:
    """Read a frame's column as documents: the result's `values` are `Strings`."""
    try:
        strings: Any = read_strings(column, convert_cell)
    except TypeError as error:
        raise TypeError(f"Column {label!r} must hold text. {error}") from None
    return EncodedColumn(TEXT if strings.documents[:, 0].any() else None, strings)


def build_text_table(frame: Frame, width: int, cells: Mapping[int, EncodedColumn]) -> Table:
    """`build_table` for columns of which some may come from `read_text_column`."""
    texts = {j: column.values for j, column in cells.items() if isinstance(column.values, Strings)}
    others = build_table(frame, width, {j: cells[j] for j in cells if j not in texts})
    return TextTable(texts, frame.shape[0], others) if texts else others


class TextFrameEncoder(FrameEncoder):
    """A `FrameEncoder` that reads the columns in `text_columns` as documents."""

    def __init__(
        self,
        schema: Schema,
        used: list[int],
        levels: Mapping[int, np.ndarray],
        text_columns: Collection[int],
        **options: Any,
    ) -> None:
        super().__init__(schema, used, levels, **options)
        self.text_columns, self.takes_arrays = text_columns, False

    def _encode_column(self, j: int, column: Any) -> EncodedColumn:
        if j in self.text_columns:
            return read_text_column(column, self.schema.get_label(j))
        return super()._encode_column(j, column)

    def encode_table(self, X: Any, n_jobs: int | None) -> Table:
        frame = open_frame(X)
        cells = read_columns(frame, self.schema, self.used, self._encode_column, n_jobs)
        return build_text_table(frame, self.schema.width, cells)


class TextEncoder(ArrayEncoder):
    """Reads the documents of `TextNB`."""

    takes_arrays = False

    def check_names(self, X: Any) -> None:
        """Accept a series of any name."""

    def encode_table(self, X: Any, n_jobs: int | None) -> TextTable:
        strings = read_strings(X)
        if not len(strings):
            raise ValueError("Found 0 documents while a minimum of 1 is required.")
        return TextTable({0: strings}, len(strings))
