"""Documents as the addresses of their characters, in Python strings or in Arrow buffers."""

import contextlib
import ctypes
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from fastnb.inputs.arrow_stream import open_string_stream
from fastnb.inputs.factorize import is_missing
from fastnb.inputs.frames import open_frame
from fastnb.inputs.matrices import is_instance
from fastnb.kernels.registry import get_kernel
from fastnb.runtime.text_abi import LATIN1, NOT_A_STRING, UTF8, StringApi

MAX_DOCUMENT_LENGTH = 200_000_000  # code units; offsets into the folded text must fit int32
_BATCH_ROWS = 1 << 15
_MAX_SHORT_ROWS = 64  # up to here, Python strings are faster to make than an Arrow stream
_BATCH_LENGTH = 1 << 24  # code units that a batch from an iterator aims to hold in memory
_ROW_OVERHEAD = 32  # the time that a document takes apart from its text, in code units


def _get_function_address(name: str) -> int | None:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value


STRING_API = StringApi(
    string_type=id(str),
    none=id(None),
    get_data=_get_function_address("PyUnicode_DATA"),
    get_length=_get_function_address("PyUnicode_GetLength"),
    get_kind=_get_function_address("PyUnicode_KIND"),
)


@dataclass(frozen=True, eq=False)
class Strings:
    """Rows of (address, length, encoding), and the objects that own that memory.

    A missing document has address and length 0.
    """

    documents: np.ndarray
    owner: Any

    def __len__(self) -> int:
        return len(self.documents)

    def __getitem__(self, rows: Any) -> Strings:
        return Strings(np.ascontiguousarray(self.documents[rows]), self.owner)

    def __reduce__(self) -> NoReturn:
        raise TypeError("The addresses of documents cannot be copied or pickled.")

    @property
    def work(self) -> int:
        """The approximate nanoseconds that counting the words takes."""
        return 2 * (int(self.documents[:, 1].sum()) + _ROW_OVERHEAD * len(self))

    def to_list(self) -> list[str | None]:
        """The documents as Python strings, with None for a missing one."""
        texts: list[str | None] = []
        for address, length, encoding in self.documents.tolist():
            data = ctypes.string_at(address, length * max(encoding, 1))
            if encoding in (UTF8, LATIN1):
                text = data.decode("utf-8" if encoding == UTF8 else "latin-1", "surrogatepass")
            else:  # as UTF-16, adjacent surrogates would join
                points = np.frombuffer(data, f"u{encoding}").astype("<u4")
                text = points.tobytes().decode("utf-32-le", "surrogatepass")
            texts.append(text if address else None)
        return texts

    def split_rows(self, n_parts: int) -> list[tuple[int, int]]:
        """`n_parts` ranges of rows with about equal work; some may be empty."""
        if n_parts == 1:
            return [(0, len(self))]
        ends = np.cumsum(self.documents[:, 1] + _ROW_OVERHEAD)
        bounds = np.searchsorted(ends, np.arange(1, n_parts) * ends[-1] // n_parts, "right")
        return list(pairwise([0, *bounds.tolist(), len(self)]))


def convert_document(value: Any) -> str | None:
    """The exact ``str``, or None, for an object that is neither; other types are refused."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(
            'A document is bytes, not str. Decode it first, as in data.decode("utf-8").'
        )
    if (value is np.ma.masked or not isinstance(value, Iterable)) and is_missing(value):
        return None
    raise TypeError(f"A document must be a str or a missing value, not {type(value).__name__}.")


def convert_cell(value: Any) -> str | None:
    """`convert_document` for a table, in whose text column a reader may have parsed a number."""
    is_number = isinstance(value, Real | np.bool_) and value == value
    return str(value) if is_number else convert_document(value)


def _check_lengths(strings: Strings) -> Strings:
    if (length := strings.documents[:, 1].max(initial=0)) > MAX_DOCUMENT_LENGTH:
        raise ValueError(
            f"A document has length {length:,}; the limit is {MAX_DOCUMENT_LENGTH:,}. Split it."
        )
    return strings


def _describe_objects(items: np.ndarray, convert: Callable[[Any], str | None]) -> Strings:
    """`items` must be a private array: its references keep the strings alive without the GIL."""
    documents, describe = np.empty((len(items), 3), np.int64), get_kernel("describe_strings")
    if describe(STRING_API, items, len(items), documents):
        for row in np.flatnonzero(documents[:, 1] == NOT_A_STRING).tolist():
            text = convert(items[row])
            items[row] = None if text is None else str.__str__(text)
        describe(STRING_API, items, len(items), documents)
    return _check_lengths(Strings(documents, items))


def _iter_objects(texts: Any, convert: Callable[[Any], str | None]) -> Iterator[Strings]:
    if type(texts) is np.ndarray and texts.dtype == object:
        for start in range(0, len(texts), _BATCH_ROWS):
            yield _describe_objects(texts[start : start + _BATCH_ROWS].copy(), convert)
        return
    # An iterator creates its strings, so its batches are limited by their length too.
    is_stored = isinstance(texts, list | tuple)
    iterator, n_rows = iter(texts), _BATCH_ROWS if is_stored else 16
    while batch := list(islice(iterator, n_rows)):
        strings = _describe_objects(np.fromiter(batch, object, len(batch)), convert)
        if not is_stored:
            n_rows = min(_BATCH_ROWS, 4 * n_rows, 2 * _BATCH_LENGTH * n_rows // strings.work + 1)
        yield strings


def _iter_arrow(chunks: Iterable[Any]) -> Iterator[Strings]:
    pending: list[Strings] = []  # small chunks are joined, so that threads have enough work
    n_pending = 0
    for chunk in chunks:
        for start in range(0, len(chunk), _BATCH_ROWS):
            documents = chunk.locate_strings(start, min(start + _BATCH_ROWS, len(chunk)))
            pending.append(_check_lengths(Strings(documents, chunk)))
            n_pending += len(documents)
            if n_pending >= _BATCH_ROWS:
                yield concatenate_strings(pending)
                pending, n_pending = [], 0
    if pending:
        yield concatenate_strings(pending)


def _select_column(texts: Any) -> Any:
    """Unwrap a table of one column, and refuse a value whose iteration gives no documents."""
    if isinstance(texts, str):
        raise TypeError("Expected an iterable of documents, got one str. Pass a list: [text].")
    if isinstance(texts, bytes | bytearray):
        raise TypeError(
            'Expected an iterable of documents, got bytes. Decode them: [data.decode("utf-8")].'
        )
    if isinstance(texts, set | frozenset):
        raise TypeError("Expected a sequence of documents, got a set, which has no order.")
    if hasattr(type(texts), "__dask_graph__"):
        raise TypeError("X is a Dask collection: use fastnb.dask.fit and fastnb.dask.predict.")
    shape: Any = (0, len(texts)) if isinstance(texts, Mapping) else getattr(texts, "shape", (0,))
    if len(shape) == 2 and shape[1] == 1:
        return open_frame(texts).get_column(0)
    if len(shape) != 1 or hasattr(texts, "collect_schema") or not hasattr(texts, "__iter__"):
        raise ValueError(
            f"Expected one column of documents, got {type(texts).__name__}. Select one column of a "
            "table, or use MixedNB."
        )
    return texts


def iter_strings(
    texts: Any, convert: Callable[[Any], str | None] = convert_document
) -> Iterator[Strings]:
    """Non-empty batches of the documents of an iterable, or of a pandas, polars or Arrow column."""
    if isinstance(texts, Strings):
        return iter([texts] if len(texts) else [])
    if type(texts) is list:
        return _iter_objects(texts, convert)
    texts = _select_column(texts)
    if is_instance(texts, "pandas", "Series") or is_instance(texts, "pandas", "Index"):
        if getattr(texts.dtype, "storage", None) != "pyarrow":
            return _iter_objects(texts.to_numpy(object), convert)
        texts = texts.array.__arrow_array__()
        with contextlib.suppress(UnicodeDecodeError):  # the tokenizer names that error
            if len(texts) <= _MAX_SHORT_ROWS:
                return _iter_objects(texts.to_pylist(), convert)
    if is_instance(texts, "pyarrow", "Array"):
        import pyarrow as pa

        texts = pa.chunked_array([texts])
    is_polars = is_instance(texts, "polars", "Series")
    if is_polars and (len(texts) <= _MAX_SHORT_ROWS or texts.dtype.is_object()):
        return _iter_objects(texts.to_list(), convert)
    if hasattr(texts, "__arrow_c_stream__") and (chunks := open_string_stream(texts)) is not None:
        return _iter_arrow(chunks)
    if is_instance(texts, "pyarrow", "ChunkedArray"):
        texts = (text for chunk in texts.chunks for text in chunk.to_pylist())
    return _iter_objects(texts, convert)


def concatenate_strings(parts: Sequence[Strings]) -> Strings:
    """The documents of all the parts, in order."""
    if len(parts) == 1:
        return parts[0]
    empty = np.full((0, 3), LATIN1, np.int64)
    documents = np.concatenate([empty, *(part.documents for part in parts)])
    return Strings(documents, [part.owner for part in parts])


def read_strings(texts: Any, convert: Callable[[Any], str | None] = convert_document) -> Strings:
    """All the batches of `iter_strings` as one."""
    return concatenate_strings(list(iter_strings(texts, convert)))
