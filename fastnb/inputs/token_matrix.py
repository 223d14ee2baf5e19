"""The document-term matrix of some documents, with sorted indices."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastnb.inputs.strings import Strings
from fastnb.inputs.tokenizer import TokenCounter, Tokenizer
from fastnb.inputs.vocabulary import Vocabulary
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads


class _Chunk(NamedTuple):
    """Consecutive CSR rows, whose ids are those of one counter's vocabulary."""

    counter_index: int
    indptr: np.ndarray
    ids: np.ndarray
    counts: np.ndarray


class TokenMatrix(NamedTuple):
    """CSR arrays of counts, and the tokens of the columns."""

    counts: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    vocabulary: Vocabulary


def _count_batch(counters: list[TokenCounter], strings: Strings, n_threads: int) -> list[_Chunk]:
    ranges = strings.split_rows(n_threads)

    def count_range(index: int) -> list[_Chunk]:
        counter, chunks = counters[index], []
        for start, stop in counter.iter_chunks(strings, *ranges[index]):
            workspace = counter.workspace
            indptr = workspace.indptr[: stop - start + 1].copy()
            ids, counts = workspace.ids[: indptr[-1]], workspace.counts[: indptr[-1]]
            chunks.append(_Chunk(index, indptr, ids.copy(), counts.copy()))
        return chunks

    parts = threads.run_parallel(count_range, range(n_threads), n_threads)
    return [chunk for chunks in parts for chunk in chunks]


def _merge_vocabularies(
    counters: list[TokenCounter], n_jobs: int | None
) -> tuple[Vocabulary, list[np.ndarray]]:
    """The sorted union, and the column of each id of each counter."""
    merged = counters[0].vocabulary if counters else Vocabulary()
    first_size = len(merged)
    ids = [merged.find_ids(counter.vocabulary.get_spans(), True) for counter in counters[1:]]
    order = merged.argsort_tokens(n_jobs)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return merged.select_tokens(order), [ranks[:first_size], *map(ranks.take, ids)]


def build_token_matrix(
    tokenizer: Tokenizer,
    batches: Iterable[Strings],
    vocabulary: Vocabulary | None,
    n_jobs: int | None,
) -> TokenMatrix:
    """Count the tokens of a vocabulary, or for None all tokens, in columns of sorted order."""
    counters: list[TokenCounter] = []
    chunks: list[_Chunk] = []
    for strings in batches:
        n_threads = tokenizer.choose_thread_count(strings, n_jobs)
        while len(counters) < n_threads:
            own = Vocabulary() if vocabulary is None else vocabulary
            counters.append(TokenCounter(tokenizer, own, insert=vocabulary is None))
        chunks += _count_batch(counters, strings, n_threads)
    columns: list[np.ndarray] | None = None
    if vocabulary is None:
        vocabulary, columns = _merge_vocabularies(counters, n_jobs)
    offsets = np.cumsum([0, *(len(chunk.ids) for chunk in chunks)])
    indptr = np.concatenate([[0], *(c.indptr[1:] + offsets[i] for i, c in enumerate(chunks))])
    counts, indices = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int32)
    column_bits = max(len(vocabulary).bit_length(), 1)

    def sort_chunks(bounds: tuple[int, int]) -> None:
        scratch = np.empty(3 * np.diff(offsets[bounds[0] : bounds[1] + 1]).max(), np.int64)
        for index in range(*bounds):
            chunk, start = chunks[index], offsets[index]
            ids = chunk.ids if columns is None else columns[chunk.counter_index].take(chunk.ids)
            get_kernel("sort_rows")(
                chunk.indptr,
                len(chunk.indptr) - 1,
                ids,
                chunk.counts,
                column_bits,
                scratch,
                indices[start:],
                counts[start:],
            )

    work = 8 * int(offsets[-1])
    n_threads = threads.choose_thread_count(n_jobs, work)
    n_parts = n_threads * (1 + work // (4 * threads.WORK_PER_STEP))
    if chunks:
        threads.run_parallel(sort_chunks, threads.split_range(len(chunks), n_parts), n_threads)
    return TokenMatrix(counts, indices, indptr, vocabulary)
