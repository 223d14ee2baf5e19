"""An exact mapping from tokens to consecutive ids, with no Python object for a token."""

import os
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime import threads
from fastnb.runtime.memory import get_address
from fastnb.runtime.text_abi import PADDING, VocabularyTable

MAX_TOKENS = 1 << 27
_MAX_WORDS = (1 << 31) - 1  # a slot holds the index of a record as int32
_SLOTS_PER_TOKEN = 4
_MAX_SORT_THREADS = 8  # each reads every token
_SORT_SAMPLE_SIZE = 64  # tokens for each thread, from which the ranges are chosen
# Two seeds, then the bytes from which the kernel loads the mask of a token's length.
_SEEDS = np.frombuffer(os.urandom(16) + b"\xff" * 16 + bytes(16), np.int64)


class VocabularyLimitError(ValueError):
    """A vocabulary cannot take another token."""


class Vocabulary:
    """Distinct tokens, numbered in order of insertion.

    Only the thread that creates one may insert into it; any number may then look tokens up.

    Parameters
    ----------
    max_tokens : int
        Inserting more raises `VocabularyLimitError`.
    """

    def __init__(self, max_tokens: int = MAX_TOKENS) -> None:
        self.max_tokens = min(max_tokens, MAX_TOKENS)
        self._allocate_table(256, 1024)

    def __len__(self) -> int:
        return int(self.table.sizes[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary.from_bytes, self.to_bytes()

    def _allocate_table(self, n_tokens: int, n_words: int) -> None:
        n_tokens, n_words = 1 << (n_tokens - 1).bit_length(), min(n_words, _MAX_WORDS)
        records = np.empty(n_words + PADDING // 8, np.int64)
        records[0] = -1
        slots = np.zeros(_SLOTS_PER_TOKEN * n_tokens, np.int32)
        self._set_table(slots, records, np.empty(n_tokens, np.int32), np.array([0, 1]))

    def _set_table(
        self, slots: np.ndarray, records: np.ndarray, starts: np.ndarray, sizes: np.ndarray
    ) -> None:
        self.table = VocabularyTable(
            lookup=get_callback("lookup_spans"),
            slots=slots,
            slot_mask=len(slots) - 1,
            records=records,
            word_capacity=len(records) - PADDING // 8,
            starts=starts,
            token_capacity=min(len(starts), self.max_tokens),
            seeds=_SEEDS,
            sizes=sizes,
        )

    def reserve_capacity(self, n_tokens: int, n_words: int) -> None:
        """Reserve capacity for totals of tokens and of 8-byte words."""
        old, spans = self.table, self.get_spans()
        if min(n_tokens, self.max_tokens) > old.token_capacity:
            self._allocate_table(min(n_tokens, self.max_tokens), max(n_words, old.word_capacity))
            self.find_ids(spans, insert=True)  # `old` keeps the spans alive
        elif n_words > old.word_capacity:
            records = np.empty(min(n_words, _MAX_WORDS) + PADDING // 8, np.int64)
            records[: old.sizes[1]] = old.records[: old.sizes[1]]
            self._set_table(old.slots, records, old.starts, old.sizes)

    def grow_table(self) -> None:
        """Enlarge whichever part made an insertion fail."""
        size, n_words = len(self), self.table.word_capacity
        if size >= self.max_tokens or n_words == _MAX_WORDS:
            raise VocabularyLimitError(
                f"The vocabulary has reached its limit, at {size:,} tokens. Use a narrower "
                "ngram_range, or remove identifiers from the text."
            )
        if size < self.table.token_capacity:
            self.reserve_capacity(size, 4 * n_words)
        else:
            factor = 4 if size < 1 << 15 else 2
            self.reserve_capacity(factor * size, factor * int(self.table.sizes[1]) * 5 // 4)

    def get_spans(self, ids: np.ndarray | None = None) -> np.ndarray:
        """The (address, length) of some or all tokens, valid until the next insertion."""
        records, starts = self.table.records, self.table.starts[: len(self)]
        starts = starts if ids is None else starts[ids]
        spans = np.empty((len(starts), 2), np.int64)
        get_kernel("locate_tokens")(records, starts, len(starts), spans)
        return spans

    def find_ids(self, spans: np.ndarray, insert: bool = False) -> np.ndarray:
        """The id of each span's token; -1 for an unknown one, unless `insert` adds it."""
        ids, done, lookup = np.empty(len(spans), np.int32), 0, get_kernel("lookup_tokens")
        while True:
            done += lookup(self.table, spans[done:], len(spans) - done, ids[done:], int(insert))
            if done == len(spans):
                return ids
            self.grow_table()

    @classmethod
    def from_spans(cls, spans: np.ndarray) -> Self:
        """The vocabulary of some tokens. Repeated ones are inserted once."""
        vocabulary = cls()
        vocabulary.reserve_capacity(len(spans), int(spans[:, 1].sum()) // 8 + 2 * len(spans) + 1)
        vocabulary.find_ids(spans, insert=True)
        return vocabulary

    @classmethod
    def from_bytes(cls, data: bytes, lengths: np.ndarray) -> Self:
        """The inverse of `to_bytes`."""
        sizes = lengths.astype(np.int64) + 1
        if (sizes < 1).any() or (sizes > len(data)).any() or sizes.sum() != len(data):
            raise ValueError("The token lengths do not match the size of the token data.")
        padded = np.frombuffer(data + bytes(PADDING), np.uint8)
        addresses = get_address(padded) + np.cumsum(sizes) - sizes
        return cls.from_spans(np.column_stack([addresses, sizes - 1]))

    @classmethod
    def from_tokens(cls, tokens: Iterable[str]) -> Self:
        """The vocabulary of some strings."""
        encoded = [token.encode("utf-8", "surrogatepass") for token in tokens]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return cls.from_bytes(b"\0".join([*encoded, b""]), lengths)

    def to_bytes(self, ids: np.ndarray | None = None) -> tuple[bytes, np.ndarray]:
        """The UTF-8 of some or all tokens with a NUL after each, and their lengths in bytes."""
        spans = self.get_spans(ids)
        size = int(spans[:, 1].sum()) + len(spans)
        joined = np.empty(size + PADDING, np.uint8)
        get_kernel("join_spans")(spans, len(spans), joined)
        return joined[:size].tobytes(), spans[:, 1].astype(np.int32)

    def to_list(self, ids: np.ndarray | None = None) -> list[str]:
        """Some or all tokens as strings."""
        data, lengths = self.to_bytes(ids)
        if data.count(0) == len(lengths):
            return data.decode("utf-8", "surrogatepass").split("\0")[:-1]
        stops = (np.cumsum(lengths + 1) - 1).tolist()
        return [
            data[stop - length : stop].decode("utf-8", "surrogatepass")
            for stop, length in zip(stops, lengths.tolist(), strict=True)
        ]

    def argsort_tokens(self, n_jobs: int | None = 1) -> np.ndarray:
        """The ids in the order in which Python sorts their tokens."""
        spans, size, bounds = self.get_spans(), len(self), [-1, -1]
        n_threads = min(threads.choose_thread_count(n_jobs, 20 * size), _MAX_SORT_THREADS)
        if n_threads > 1:
            sample = np.linspace(0, size - 1, _SORT_SAMPLE_SIZE * n_threads, dtype=np.int64)
            ordered = sorted(zip(self.to_list(sample), sample.tolist(), strict=True))
            bounds[1:1] = [id_ for _, id_ in ordered[_SORT_SAMPLE_SIZE::_SORT_SAMPLE_SIZE]]

        def sort_range(limits: tuple[int, int]) -> np.ndarray:
            items, scratch, groups = np.empty((3, 2 * size + 6), np.int64)
            count = get_kernel("sort_spans")(spans, size, *limits, items, scratch, groups)
            return items[1 : 2 * count : 2].astype(np.int32)

        return np.concatenate(threads.run_parallel(sort_range, list(pairwise(bounds)), n_threads))

    def select_tokens(self, ids: np.ndarray) -> Vocabulary:
        """A read-only vocabulary of some distinct ids, renumbered in the given order."""
        if len(ids) < len(self):
            return Vocabulary.from_spans(self.get_spans(ids))
        # Keeping the layout keeps frequent tokens, which were inserted early, close together.
        table, result = self.table, Vocabulary()
        starts = table.starts.take(ids)
        records = table.records[: table.sizes[1] + PADDING // 8].copy()
        records.view(np.int32)[1::2][starts] = np.arange(len(ids), dtype=np.int32)
        result._set_table(table.slots, records, starts, table.sizes.copy())
        return result
