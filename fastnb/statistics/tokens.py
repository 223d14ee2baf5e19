"""The vocabulary of each text column, and the sum of each token's values in each class."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fastnb.inputs.strings import Strings, iter_strings
from fastnb.inputs.target import Target
from fastnb.inputs.tokenizer import TokenCounter, Tokenizer
from fastnb.inputs.vocabulary import MAX_TOKENS, Vocabulary, VocabularyLimitError
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads
from fastnb.statistics.base import (
    MergeInput,
    Statistics,
    UnlearnedRowsError,
    check_remaining_weights,
    group_by_column,
    subtract_counts,
)

MAX_TOKEN_CELLS = 500_000_000  # tokens x classes of one column, at 8 bytes each
_MAX_THREADS = 8  # each has its own table of sums, and they merge serially
_MANY_CLASSES = 256  # above this, tokenizing twice costs little beside the table of sums
_MAX_THREAD_CLASSES = 1024  # threads x classes


class TokenSums(NamedTuple):
    """One column's statistics. Every token has a positive sum in some class."""

    vocabulary: Vocabulary
    sums: np.ndarray  # [id, class]
    document_counts: np.ndarray  # the weight of each class's documents that have a token

    def select_tokens(self, ids: np.ndarray) -> TokenSums:
        """The statistics of some distinct ids, in the given order."""
        vocabulary = self.vocabulary.select_tokens(ids)
        return TokenSums(vocabulary, self.sums.take(ids, axis=0), self.document_counts)

    def sort_tokens(self) -> TokenSums:
        """The same statistics in an order that does not depend on the documents' word order."""
        return self.select_tokens(self.vocabulary.argsort_tokens())

    def drop_empty_tokens(self) -> TokenSums:
        """The statistics without the tokens whose sums are all 0."""
        ids = np.flatnonzero(self.sums.any(axis=1))
        return self if len(ids) == len(self.sums) else self.select_tokens(ids)

    def subtract_sums(self, part: TokenSums, classes: np.ndarray) -> TokenSums:
        """The statistics without `part`, whose classes have the indices `classes`."""
        ids = self.vocabulary.find_ids(part.vocabulary.get_spans())
        if (ids < 0).any():
            raise UnlearnedRowsError
        cells, sums, counts = np.ix_(ids, classes), self.sums.copy(), self.document_counts.copy()
        sums[cells] = subtract_counts(sums[cells], part.sums)
        counts[classes] = subtract_counts(counts[classes], part.document_counts)
        if sums[:, counts == 0].any():
            raise UnlearnedRowsError
        return TokenSums(self.vocabulary, sums, counts).drop_empty_tokens()

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenSums, tuple(self.sort_tokens())  # insertion order would spell out documents


class TokenAccumulator:
    """Mutable `TokenSums` that belong to one thread."""

    def __init__(self, n_classes: int) -> None:
        self._vocabulary, self._n_classes = Vocabulary(MAX_TOKEN_CELLS // n_classes), n_classes
        self._sums, self._document_counts = np.zeros((0, n_classes)), np.zeros(n_classes)
        self._counter: TokenCounter | None = None
        self._n_written = 0  # rows of `_sums`

    def _reserve_rows(self, n_rows: int) -> None:
        if n_rows > len(self._sums):
            # Pages of zeros take no memory until they are written, so growth can be generous.
            capacity = max(n_rows, min(4 * n_rows, self._vocabulary.max_tokens))
            old, self._sums = self._sums, np.zeros((capacity, self._n_classes))
            self._sums[: self._n_written] = old[: self._n_written]
        self._n_written = n_rows

    def add_documents(
        self, tokenizer: Tokenizer, strings: Strings, labels: np.ndarray, weights: np.ndarray
    ) -> None:
        """Add documents with contiguous int32 class indices and positive float64 weights."""
        self._counter = counter = self._counter or TokenCounter(tokenizer, self._vocabulary, True)
        if self._n_classes > _MANY_CLASSES:  # reach the limit before gigabytes have been written
            deque(counter.iter_chunks(strings, 0, len(strings)), 0)
        for start, _ in counter.iter_chunks(strings, 0, len(strings)):
            self._reserve_rows(len(self._vocabulary))
            get_kernel("accumulate_tokens")(
                counter.workspace,
                labels[start:],
                weights[start:],
                self._n_classes,
                self._sums,
                self._document_counts,
            )

    def add_sums(self, part: TokenSums, classes: np.ndarray) -> None:
        """Add statistics whose classes have the ascending indices `classes`."""
        self._counter = None  # its counters do not follow the vocabulary's growth
        ids = self._vocabulary.find_ids(part.vocabulary.get_spans(), insert=True)
        self._reserve_rows(len(self._vocabulary))
        classes, sums = np.ascontiguousarray(classes, np.int64), np.ascontiguousarray(part.sums)
        get_kernel("add_token_rows")(
            sums, ids, len(ids), classes, len(classes), self._sums, self._n_classes
        )
        self._document_counts[classes] += part.document_counts

    def get_sums(self) -> TokenSums:
        """The statistics so far, which share this accumulator's memory."""
        sums = self._sums[: len(self._vocabulary)]
        return TokenSums(self._vocabulary, sums, self._document_counts)


def _make_limit_error(n_classes: int) -> ValueError:
    return VocabularyLimitError(
        f"The vocabulary is too large for {n_classes:,} classes: tokens x classes may not exceed "
        f"{MAX_TOKEN_CELLS:,}, nor tokens {MAX_TOKENS:,}. Use a narrower ngram_range or fewer "
        "classes, or remove identifiers from the text."
    )


def merge_sums(parts: Iterable[tuple[TokenSums, np.ndarray]], n_classes: int) -> TokenSums:
    """The sum of one column's statistics, each with the indices of its classes."""
    accumulator = TokenAccumulator(n_classes)
    try:
        for part, classes in parts:
            accumulator.add_sums(part, classes)
    except VocabularyLimitError:
        raise _make_limit_error(n_classes) from None
    return accumulator.get_sums()


def _add_batch(
    accumulators: list[TokenAccumulator],
    tokenizer: Tokenizer,
    strings: Strings,
    target: Target,
    n_jobs: int | None,
) -> None:
    labels, weights, n_classes = target.codes, target.weights, len(target.classes)
    if weights is None:
        weights = np.ones(len(strings))
    elif not weights.all():  # a row of weight 0 must not add to the vocabulary
        kept = np.flatnonzero(weights)
        strings, labels, weights = strings[kept], labels[kept], weights[kept]
    limit = min(_MAX_THREADS, _MAX_THREAD_CLASSES // n_classes)
    n_threads = max(1, min(tokenizer.choose_thread_count(strings, n_jobs), limit))
    accumulators += [TokenAccumulator(n_classes) for _ in range(len(accumulators), n_threads)]
    labels, ranges = np.ascontiguousarray(labels), strings.split_rows(n_threads)

    def add_range(index: int) -> None:
        rows = slice(*ranges[index])
        accumulators[index].add_documents(tokenizer, strings[rows], labels[rows], weights[rows])

    threads.run_parallel(add_range, range(n_threads), n_threads)


def accumulate_texts(
    tokenizer: Tokenizer, texts: Any, target: Target, n_jobs: int | None
) -> TokenSums:
    """The statistics of any input of `iter_strings`, which is read a batch at a time."""
    classes, codes, weights = target
    accumulators, start = [TokenAccumulator(len(classes))], 0
    try:
        for strings in iter_strings(texts):
            rows, start = slice(start, start + len(strings)), start + len(strings)
            if start > len(codes):
                break
            part = Target(classes, codes[rows], None if weights is None else weights[rows])
            _add_batch(accumulators, tokenizer, strings, part, n_jobs)
        if start != len(codes):
            count = (
                len(texts) if hasattr(texts, "__len__") else f"{start}{'+' * (start > len(codes))}"
            )
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"[{count}, {len(codes)}]"
            )
        while len(accumulators) > 1:
            accumulators[0].add_sums(accumulators.pop().get_sums(), np.arange(len(classes)))
    except VocabularyLimitError:
        raise _make_limit_error(len(classes)) from None
    return accumulators[0].get_sums()


@dataclass(frozen=True, eq=False)
class TokenCounts(Statistics):
    """The `TokenSums` of each column."""

    columns: Sequence[TokenSums]

    @property
    def size(self) -> int:
        return sum(column.sums.size + 8 * len(column.sums) + 2048 for column in self.columns)

    def compute_limit_fraction(self, n_classes: int) -> float:
        n_tokens = max(len(column.sums) for column in self.columns)
        return n_tokens / min(MAX_TOKEN_CELLS // n_classes, MAX_TOKENS)

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        groups = group_by_column(parts, n_columns, lambda counts: counts.columns)
        return cls([merge_sums(group, n_classes) for group in groups])

    def select_columns(self, indices: np.ndarray) -> Self:
        return type(self)([self.columns[index] for index in indices])

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        columns = list(self.columns)
        indices = range(len(columns)) if part.columns is None else part.columns
        for index, removed in zip(indices, part.statistics.columns, strict=True):
            columns[index] = columns[index].subtract_sums(removed, part.classes)
        check_remaining_weights(np.array([c.document_counts for c in columns]), class_counts)
        return type(self)(columns)

    def scale_weights(self, factor: float | np.ndarray) -> Self:
        scaled = [TokenSums(v, sums * factor, counts * factor) for v, sums, counts in self.columns]
        return type(self)([column.drop_empty_tokens() for column in scaled])

    def select_classes(self, mask: np.ndarray) -> Self:
        kept = [TokenSums(v, sums.compress(mask, axis=1), n[mask]) for v, sums, n in self.columns]
        return type(self)([column.drop_empty_tokens() for column in kept])
