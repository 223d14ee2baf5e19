"""Encoders, which convert X to the `Table` of numbers and level codes that a model scores."""

import contextlib
from collections.abc import Callable, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from fastnb.inputs.columns import (
    BOOLEANS,
    NUMBERS,
    TEXT,
    EncodedColumn,
    get_scalar_kind,
    read_encoded_column,
)
from fastnb.inputs.factorize import format_level, has_mixed_types, translate_codes
from fastnb.inputs.frames import Frame, open_aligned_frame
from fastnb.inputs.matrices import get_column_names, read_matrix
from fastnb.inputs.named_tuples import get_field_names
from fastnb.inputs.schema import Schema, get_feature_names
from fastnb.inputs.tables import ArrayTable, ColumnTable, Table, check_values
from fastnb.runtime import threads

MIXED_ESTIMATOR_NAME = "MixedNB"
_WORK_PER_CELL = 2  # low, because each column's setup holds the GIL
_MIN_THREADED_ROWS = 10_000
_BOOLEAN_STRINGS = {"False", "True"}  # Dask converts booleans with missing values to these


def read_columns(
    frame: Frame,
    schema: Schema,
    column_indices: list[int],
    convert: Callable[[int, Any], EncodedColumn],
    n_jobs: int | None,
) -> dict[int, EncodedColumn]:
    """``convert(j, column)`` for each j in `column_indices`, in parallel."""
    frame_indices = frame.find_columns(schema, column_indices, MIXED_ESTIMATOR_NAME)
    columns = list(zip(column_indices, frame.get_columns(frame_indices), strict=True))
    n_rows = frame.shape[0]
    work = n_rows * len(column_indices) * _WORK_PER_CELL * (n_rows >= _MIN_THREADED_ROWS)
    encoded_columns = threads.run_parallel(
        lambda pair: convert(*pair), columns, threads.choose_thread_count(n_jobs, work)
    )
    return dict(zip(column_indices, encoded_columns, strict=True))


def build_table(frame: Frame, width: int, cells: Mapping[int, EncodedColumn]) -> Table:
    """A table of `width` columns, with zeros for the indices that `cells` lacks."""
    if frame.array is not None and all(column.levels is None for column in cells.values()):
        return ArrayTable(frame.array)
    if len(cells) == width:
        return ColumnTable([cells[j].values for j in range(width)])
    zeros = np.broadcast_to(np.uint8(0), frame.shape[0])
    return ColumnTable([cells[j].values if j in cells else zeros for j in range(width)])


class ArrayEncoder:
    """Converts a numeric X to a `Table` with the columns of `schema`."""

    takes_arrays = True  # whether a real array of the right width needs no encoding

    def __init__(self, schema: Schema, estimator_name: str) -> None:
        self.schema, self.estimator_name = schema, estimator_name

    def check_names(self, X: Any) -> None:
        """Reject a frame whose feature names differ from `schema.names`."""
        names = self.schema.names
        if not names or get_field_names(X):  # `encode_table` matches named tuples by name
            return
        if (labels := get_column_names(X, names)) != names and get_feature_names(labels):
            raise ValueError("The feature names should match those that were passed during fit.")

    def encode_table(self, X: Any, n_jobs: int | None) -> Table:
        """Convert X and check its width. Kernels check its values."""
        table = read_matrix(X, self.estimator_name, self.schema.names)
        self.schema.check_width(table.shape[1], self.estimator_name)
        return table

    def check_table(
        self, table: Table, value_flags: int, columns: np.ndarray | None = None
    ) -> None:
        """Raise ValueError for the first value that violates `value_flags`."""
        for values in table.iter_chunks():
            check_values(values, value_flags, self.estimator_name)


class FrameEncoder(ArrayEncoder):
    """Encodes the columns that a model uses, as numbers or as the codes of its levels.

    Parameters
    ----------
    schema : Schema
    used : list of int
        The columns to read.
    levels : dict
        The levels of each categorical column, in code order.
    estimator_name : str
    unseen_code : int
        The negative code of a level that is not in `levels`. A missing cell is -1.
    """

    def __init__(
        self,
        schema: Schema,
        used: list[int],
        levels: Mapping[int, np.ndarray],
        estimator_name: str = MIXED_ESTIMATOR_NAME,
        unseen_code: int = -1,
    ) -> None:
        super().__init__(schema, estimator_name)
        self.unseen_code = unseen_code
        assert schema.kinds is not None
        self.used, self.levels, self.kinds = used, levels, schema.kinds
        self.codes = {j: dict(zip(v, range(len(v)), strict=True)) for j, v in levels.items()}
        self._level_types = {j: set(map(type, v)) for j, v in levels.items()}
        self._level_kinds = {j: set(map(get_scalar_kind, v)) for j, v in self._level_types.items()}
        self._codes_by_text: dict[int, dict[Any, int]] = {}
        self.takes_arrays = not levels and all(self.accepts_kind(j, NUMBERS) for j in used)

    def accepts_kind(self, column: int, kind: str | None) -> bool:
        """Whether values of `kind` are comparable with the training values of `column`."""
        trained = self.kinds[column]
        if kind is None or trained is None or kind == trained:
            return True
        if kind == BOOLEANS and self.codes.get(column, {None: 0}).keys() <= _BOOLEAN_STRINGS:
            return True
        trained_kinds = self._level_kinds.get(column, set()) if trained == TEXT else {trained}
        # A categorical of dates or durations has seconds for its levels.
        comparable = kind in (NUMBERS, BOOLEANS) or (kind != TEXT and trained == TEXT)
        return comparable and bool(trained_kinds & {NUMBERS, BOOLEANS})

    def check_kind(self, column: int, kind: str | None) -> None:
        """Reject a `kind` that `accepts_kind` does not accept."""
        if not self.accepts_kind(column, kind):
            raise ValueError(
                f"Column {self.schema.get_label(column)!r} holds {kind}, but held "
                f"{self.kinds[column]} in training."
            )

    def match_level(self, column: int, level: Any) -> int:
        """The code of a level that was trained as another type (10, "10", b"10"), or -1."""
        if not has_mixed_types(self._level_types[column] | {type(level)}):
            return -1
        codes, text = self.codes[column], format_level(level)
        if column not in self._codes_by_text:
            self._codes_by_text[column] = {format_level(key): code for key, code in codes.items()}
        code = self._codes_by_text[column].get(text, -1)
        if code < 0 and isinstance(level, str | bytes) and NUMBERS in self._level_kinds[column]:
            with contextlib.suppress(ValueError):  # "007" is 7, and "2.50" is 2.5
                return codes.get(int(text) if text.lstrip("+-").isdigit() else float(text), -1)
        return code

    def _encode_column(self, j: int, column: Any) -> EncodedColumn:
        label = self.schema.get_label(j)
        cells = read_encoded_column(column, label, exact=j in self.codes)
        if j not in self.codes:
            cells = cells.convert_to_numbers(label)
            self.check_kind(j, cells.kind)
            return cells
        kind, codes, levels = cells.convert_to_levels()
        assert levels is not None
        if not (self.kinds[j] == BOOLEANS and _BOOLEAN_STRINGS.issuperset(levels)):
            self.check_kind(j, kind)
        mapping = np.fromiter(map(self.codes[j].get, levels, repeat(-1)), np.int32, len(levels))
        unseen = levels[mapping < 0]
        if len(unseen) and has_mixed_types(self._level_types[j].union(map(type, unseen))):
            mapping[mapping < 0] = [self.match_level(j, level) for level in unseen]
        mapping[mapping < 0] = self.unseen_code
        return EncodedColumn(kind, translate_codes(codes, mapping), self.levels[j])

    def check_names(self, X: Any) -> None:
        """Accept any column order, since columns are matched by name."""

    def encode_table(self, X: Any, n_jobs: int | None) -> Table:
        frame = open_aligned_frame(X, self.schema)
        if frame.names is None or self.schema.names is None:
            self.schema.check_width(frame.shape[1], self.estimator_name)
        if frame.array is not None and self.takes_arrays:
            return ArrayTable(frame.array)
        cells = read_columns(frame, self.schema, self.used, self._encode_column, n_jobs)
        return build_table(frame, self.schema.width, cells)

    def check_table(
        self, table: Table, value_flags: int, columns: np.ndarray | None = None
    ) -> None:
        check_columns(table, self.schema, value_flags, columns)


def check_columns(
    table: Table, schema: Schema, value_flags: int, columns: np.ndarray | None
) -> None:
    """Raise a ValueError that names the first column that violates `value_flags`."""
    for j in range(schema.width) if columns is None else columns:
        check_values(
            table.get_column(j),
            value_flags,
            MIXED_ESTIMATOR_NAME,
            f"column {schema.get_label(j)!r}",
        )
