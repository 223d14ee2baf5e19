"""Tokenizer options, and the loop that turns documents into chunks of CSR rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fastnb.inputs.fold_tables import N_PAGES, FoldTable, get_fold_table
from fastnb.inputs.strings import Strings
from fastnb.inputs.vocabulary import Vocabulary
from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime import text_abi as abi
from fastnb.runtime import threads

_CHUNK_ROWS = 1 << 12
_CHUNK_ENTRIES = 1 << 15  # a chunk stays in the core's cache until it is consumed
_WORK_PER_NEW_TOKEN, _MAX_INITIAL_TOKENS = 80, 1 << 15
_LOG_TABLE = np.log1p(np.arange(abi.LOG_TABLE_SIZE))


@dataclass(frozen=True)
class Tokenizer:
    """How a document becomes tokens and their values. The caller validates the fields."""

    separator: int = abi.NON_WORD
    lowercase: bool = True
    multilingual: bool = False  # see `FoldTable`
    min_length: int = 1
    character_ngrams: bool = False
    ngram_range: tuple[int, int] = (1, 1)
    stop_words: frozenset[str] = frozenset()
    weighting: int = abi.NO_VALUES

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def fold_table(self) -> FoldTable:
        return get_fold_table(self.separator, self.lowercase, self.multilingual)

    @cached_property
    def options(self) -> abi.TokenizerOptions:
        """The struct for the kernels."""
        fold_callbacks = [
            get_callback("fold_text", unit) for unit in (np.uint8, np.uint16, np.uint32)
        ]
        return abi.TokenizerOptions(
            count=get_callback("count_documents"),
            decode=get_callback("decode_utf8"),
            fold_callbacks=np.array(fold_callbacks, np.int64),
            fold_table=self.fold_table.entries,
            separator=self.separator,
            case_bit=32 * self.lowercase,
            min_length=self.min_length,
            character_ngrams=int(self.character_ngrams),
            min_n=min(self.ngram_range[0], 1 << 32),
            max_n=min(self.ngram_range[1], 1 << 32),
            stop_words=Vocabulary.from_tokens(self.stop_words).table if self.stop_words else None,
            weighting=self.weighting,
            log_table=_LOG_TABLE,
        )

    def estimate_work(self, strings: Strings) -> int:
        """The approximate nanoseconds that counting takes on one core."""
        min_n, max_n = self.ngram_range
        return strings.work * min(max_n - min_n + 1, 16) * (4 if self.character_ngrams else 1)

    def choose_thread_count(self, strings: Strings, n_jobs: int | None) -> int:
        """How many threads to give some documents."""
        return min(threads.choose_thread_count(n_jobs, self.estimate_work(strings)), len(strings))


DEFAULT_TOKENIZER = Tokenizer(multilingual=True, min_length=2, weighting=abi.NORMALIZED_LOG)
get_tokenizer = lru_cache(16)(Tokenizer)  # shares `options` between equal parameters


class TokenCounter:
    """One thread's means to count tokens: a tokenizer, a vocabulary and buffers that grow.

    With `insert`, unknown tokens are added to the vocabulary; otherwise they are dropped.
    """

    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary, insert: bool) -> None:
        self.tokenizer, self.vocabulary, self._insert = tokenizer, vocabulary, int(insert)
        self._buffers: dict[str, Any] = {
            "missing_pages": np.zeros(N_PAGES, np.uint8),
            "indptr": np.empty(_CHUNK_ROWS + 1, np.int64),
        }
        self._allocate_characters(1 << 12)
        self._allocate_entries(_CHUNK_ENTRIES)
        self._allocate_counters()
        self.workspace = abi.TextWorkspace(**self._buffers)

    def _allocate_characters(self, capacity: int) -> None:
        size = abi.MAX_EXPANSION * capacity + 2 * abi.PADDING
        self._buffers |= {name: np.empty(size, np.uint8) for name in ("text", "scratch")}
        self._buffers |= {"edges": np.empty(size // 4, np.int32), "character_capacity": capacity}

    def _allocate_entries(self, capacity: int) -> None:
        self._buffers |= {name: np.empty(capacity, np.int32) for name in ("ids", "counts")}
        self._buffers |= {"values": np.empty(capacity), "entry_capacity": capacity}

    def _allocate_counters(self) -> None:
        self._buffers["counters"] = np.zeros(self.vocabulary.table.token_capacity + 1, np.int32)

    def _reserve_vocabulary(self, work: int) -> None:
        """Skip the first few doublings of an empty vocabulary."""
        n_tokens = min(work // _WORK_PER_NEW_TOKEN, _MAX_INITIAL_TOKENS)
        if n_tokens > self.vocabulary.table.token_capacity:
            self.vocabulary.reserve_capacity(n_tokens, 4 * n_tokens)
            self._allocate_counters()
            self.workspace = abi.TextWorkspace(**self._buffers)

    def _resolve_status(self, status: int, length: int) -> None:
        """Provide what the kernel needs for a document of some length."""
        if status == abi.INVALID_UTF8:
            raise ValueError("A document in an Arrow string column is not valid UTF-8.")
        if status == abi.NEEDS_PAGES:
            for page in np.flatnonzero(self.workspace.missing_pages).tolist():
                self.tokenizer.fold_table.compute_page(page)
            self.workspace.missing_pages.fill(0)
            return
        if status == abi.NEEDS_CHARACTERS:
            self._allocate_characters(max(length, 2 * self.workspace.character_capacity))
        elif status == abi.NEEDS_ENTRIES:
            self._allocate_entries(4 * self.workspace.entry_capacity)
        else:
            self.vocabulary.grow_table()
            self._allocate_counters()
        self.workspace = abi.TextWorkspace(**self._buffers)

    def iter_chunks(self, strings: Strings, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Count a range of documents. Each yielded range of rows is then in `workspace` as CSR."""
        count, options, documents = (
            get_kernel("count_tokens"),
            self.tokenizer.options,
            strings.documents,
        )
        work = self.tokenizer.estimate_work(strings[start:stop])
        if self._insert and not len(self.vocabulary):
            self._reserve_vocabulary(work)
        for row, last in threads.iter_row_ranges(start, stop, work / max(stop - start, 1) or 1):
            while row < last:
                table, size = self.vocabulary.table, min(last - row, _CHUNK_ROWS)
                status = count(options, table, self.workspace, documents[row:], size, self._insert)
                if n_rows := self.workspace.read_field("n_rows"):
                    yield row, row + n_rows
                    row += n_rows
                # A full chunk is not a reason to grow, unless one document filled it.
                if status and not (status == abi.NEEDS_ENTRIES and n_rows):
                    self._resolve_status(status, int(documents[row, 1]))
