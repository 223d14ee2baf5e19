"""LIBSVM (SVMlight) files, parsed by scikit-learn."""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastnb.cli.readers.file import InputFile
from fastnb.cli.readers.source import MAX_COLUMNS, Chunk, TableReader, choose_chunk_size
from fastnb.cli.terminal import InputError

MATRIX_COLUMN = "features"
MAX_MATRIX_WIDTH = 1 << 26


def _parse_lines(lines: list[bytes]) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file  # slow to import

    X, y = load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    if np.isinf(X.data).any():
        raise ValueError("a value is infinite.")
    return X, y


class LibsvmReader(TableReader):
    """A column `label`, and either a column `featureN` for each index N or one sparse matrix."""

    is_typed, default_label = True, "label"

    def __init__(self, file: InputFile, args: Any, required: Collection[str]) -> None:
        super().__init__(file, args)
        # A required feature is a column of zeros if the file never mentions it.
        matches = (re.fullmatch(r"feature(\d{1,10})", name) for name in required)
        self.select_columns({int(match[1]) for match in matches if match})

    def select_columns(self, indices: Collection[int]) -> None:
        """Read each feature in `indices` as a column, and skip the others."""
        self._features, self._matrix_range = np.array(sorted(indices), np.int64), range(0)
        self._set_header(["label", *(f"feature{index}" for index in self._features)])
        self._types = [pa.string(), *[pa.float64()] * len(indices)]

    def select_matrix(self, first_index: int, width: int) -> None:
        """Read `width` features from `first_index` as one CSR matrix, and skip the others."""
        if width > MAX_MATRIX_WIDTH:
            raise InputError(
                f"The files have {width:,} features; the limit is {MAX_MATRIX_WIDTH:,}."
            )
        self._matrix_range = range(first_index, first_index + width)
        self._set_header(["label", MATRIX_COLUMN])
        self._types = []

    def iter_matrices(self) -> Iterator[tuple[Any, np.ndarray, list[int]]]:
        """Each block's CSR matrix, labels and line numbers."""
        for block in self.file.iter_blocks():
            numbered = enumerate(block.data.splitlines(), block.first_line)
            lines = {number: line for number, line in numbered if line.partition(b"#")[0].strip()}
            try:
                X, y = _parse_lines(list(lines.values()))
            except (ValueError, OverflowError) as error:
                raise self._locate_error(list(lines.items()), error) from None
            yield X, y, list(lines)

    def _locate_error(self, lines: list[tuple[int, bytes]], error: Exception) -> InputError:
        """Bisect for the first invalid line, which scikit-learn does not name."""
        while len(lines) > 1:
            middle = len(lines) // 2
            try:
                _parse_lines([line for _, line in lines[:middle]])
                lines = lines[middle:]
            except ValueError, OverflowError:
                lines = lines[:middle]
        return InputError(f"{self.path}, line {lines[0][0]} is not valid LIBSVM: {error}")

    def _build_dense_columns(self, X: Any) -> np.ndarray:
        """The known features of a CSR matrix, by [feature, row]."""
        entries, values = X.tocoo(), np.zeros((len(self._features), X.shape[0]))
        is_known = np.isin(entries.col, self._features)
        columns = self._features.searchsorted(entries.col[is_known])
        values[columns, entries.row[is_known]] = entries.data[is_known]
        return values

    def _build_matrix(self, X: Any, line_numbers: list[int]) -> Any:
        if np.isnan(X.data).any():
            row = X.tocoo().row[np.isnan(X.data)][0]
            raise InputError(
                f"{self.path}, line {line_numbers[row]}: a sparse matrix takes no NaN."
            )
        X.resize(X.shape[0], self._matrix_range.stop)
        return X[:, self._matrix_range.start :]

    def _read_chunks(self, indices: list[int], verbatim: Collection[int]) -> Iterator[Chunk]:
        for X, y, line_numbers in self.iter_matrices():
            size = choose_chunk_size(0 if self._matrix_range else len(self._features))
            for start in range(0, len(y), size):
                rows = slice(start, start + size)
                labels, lines = pa.array(y[rows], from_pandas=True), line_numbers[rows]
                if self._matrix_range:
                    features = [self._build_matrix(X[rows], lines)]
                else:
                    features = list(map(pa.array, self._build_dense_columns(X[rows])))
                columns = dict(enumerate([labels.cast(pa.string()), *features]))
                yield Chunk(columns, len(lines), lambda row, lines=lines: f"line {lines[row]}")  # type: ignore[misc]


class FeatureSummary(NamedTuple):
    """The features of some files."""

    indices: set[int]  # complete if there are fewer than MAX_COLUMNS; has 0 if the files do
    max_index: int
    has_negative_values: bool


def scan_features(readers: Iterable[LibsvmReader]) -> FeatureSummary:
    """Read the files once, since LIBSVM has no header."""
    indices: set[int] = set()
    max_index, has_negative_values = 0, False
    for reader in readers:
        for X, _, _ in reader.iter_matrices():
            found = np.unique(X.indices)
            indices.update(found[: MAX_COLUMNS if len(indices) < MAX_COLUMNS else 1].tolist())
            max_index = max(max_index, int(found.max(initial=0)))
            has_negative_values |= bool((X.data < 0).any())
    if not indices:
        raise InputError(f"{reader.path} has no features.")
    return FeatureSummary(indices, max_index, has_negative_values)


def check_libsvm_reader(reader: TableReader) -> LibsvmReader:
    """Return `reader` if its file can give a sparse matrix."""
    if not isinstance(reader, LibsvmReader):
        raise InputError(f"{reader.path} is not a LIBSVM file, which a sparse model needs.")
    return reader
