"""The interface of a file format's reader."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from fastnb.cli.readers.file import InputFile
from fastnb.cli.readers.header import Header, fold_name
from fastnb.cli.readers.paths import parse_partitions
from fastnb.cli.terminal import InputError, print_message

MAX_COLUMNS = 20_000
_CELLS_PER_CHUNK = 1 << 21


def choose_chunk_size(column_count: int) -> int:
    """The number of rows in a chunk, for formats that are not split by bytes."""
    return min(1 << 16, max(1 << 10, _CELLS_PER_CHUNK // (column_count + 1)))


class Chunk(NamedTuple):
    """Consecutive rows of a file, before their cells are parsed."""

    columns: dict[int, Any]  # by index in the file: Arrow arrays, or LIBSVM's CSR matrix
    size: int
    locate_row: Callable[[int], str]  # such as "line 7", for messages


class TableReader:
    """One file as a table. The ``key=value`` directories in its path are further text columns."""

    is_typed = False  # whether the format declares which columns are text
    reports_numeric_strings = True  # whether `fit` points out text that looks like numbers
    separator: str | None = None
    default_label: str | None = None  # if the format identifies the label column
    header: Header

    def __init__(self, file: InputFile, args: Any) -> None:
        self.file, self.path, self.args = file, file.path, args
        self.partitions: dict[int, str | None] = {}
        # The columns whose plain numbers a reader of text may return as float64.
        self.numeric_indices: frozenset[int] = frozenset()
        self._messages: set[str] = set()
        self._types: Sequence[pa.DataType] = ()

    def _set_header(self, names: Sequence[str], is_numbered: bool = False) -> None:
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"{self.path} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}."
            )
        stored = set(map(fold_name, names))
        partitions = parse_partitions(self.path)
        keys = [key for key in partitions if fold_name(key) not in stored]
        self.partitions = {index: partitions[key] for index, key in enumerate(keys, len(names))}
        self.header = Header(self.path, [*names, *keys], is_numbered)

    def _print_message(self, text: str) -> None:
        """Print a message about the file, but not again in a second pass."""
        if text not in self._messages:
            self._messages.add(text)
            print_message(f"{self.path}: {text}")

    @property
    def assumes_point(self) -> bool:
        """Whether 1.234 has a decimal point if nothing says otherwise."""
        return self.separator in (",", " ", None)

    def get_type(self, index: int) -> pa.DataType:
        """The type that a verbatim column has in `iter_chunks`."""
        return self._types[index] if index < len(self._types) else pa.string()

    def has_native_numbers(self, index: int) -> bool:
        """Whether the format itself spells a column's numbers, and so with a decimal point."""
        return False

    def is_string_column(self, index: int) -> bool:
        """Whether the file says that a column holds strings, even if they look like numbers."""
        return self.is_typed

    def _read_chunks(self, indices: list[int], verbatim: Collection[int]) -> Iterator[Chunk]:
        raise NotImplementedError

    def iter_chunks(self, indices: Collection[int], verbatim: Collection[int]) -> Generator[Chunk]:
        """The rows in order, with the columns at `indices`.

        Numbers keep their spelling in the `verbatim` columns, and may be parsed in the others.
        """
        for chunk in self._read_chunks(sorted({*indices} - {*self.partitions}), verbatim):
            for index, value in self.partitions.items():
                chunk.columns[index] = pa.repeat(pa.scalar(value, pa.string()), chunk.size)
            yield chunk
