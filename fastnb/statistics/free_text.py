"""Recognizing free text among `MixedNB`'s text columns, and converting its levels to tokens.

Token sums follow exactly from level counts. So a column is counted as levels for as long as it is
small, and the decision does not depend on how its rows were split into batches.
"""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnb.inputs.columns import EncodedColumn
from fastnb.inputs.fold_tables import UNSPACED_CHARACTER
from fastnb.inputs.strings import convert_cell, read_strings
from fastnb.inputs.target import Target
from fastnb.inputs.tokenizer import DEFAULT_TOKENIZER
from fastnb.statistics.levels import Frequencies
from fastnb.statistics.tokens import TokenCounts, TokenSums, accumulate_texts

if TYPE_CHECKING:
    from fastnb.statistics.model import ModelStatistics

LEVELS_BLOCK, TOKENS_BLOCK = "categorical.0", "tokens.0"
MAX_TEXT_LEVELS = 1000  # free text with more distinct values is converted permanently

_MIN_DISTINCT_LEVELS = 4  # if every value is distinct
_MIN_REPEATED_LEVELS = 50  # if values repeat, as the subject lines of replies do
_MAX_ROWS_PER_LEVEL = 5
_MIN_WORD_COUNT = 3.0
_SAMPLE_SIZE, _PREFIX_LENGTH = 200, 160
_WORD = re.compile(r"\W*([^\W\d_][^\s\d_@/\\.=:]+)\W*")
_TEXT_LABEL = re.compile("body|comment|descri|headline|message|note|review|subject|text|title")
_PERSON_LABEL = re.compile("address|author|name|street")


def _count_words(text: str) -> float:
    """A word count in which capitalized words, which names consist of, count half."""
    count = 0.0
    for item in text[:_PREFIX_LENGTH].split():
        if unspaced := UNSPACED_CHARACTER.findall(item):
            count += len(unspaced) / (3 if unspaced[0] >= "\u3000" else 8)  # Thai words are longer
        elif match := _WORD.fullmatch(item):
            first = match[1][0]
            count += 1.0 if first.islower() else 0.5 if first.isupper() else 0.7
    return count


def is_free_text(label: Any, column: Frequencies) -> bool:
    """Whether inferred text has mostly distinct values that consist of several words."""
    n_levels = len(column.levels)
    if not column.is_inferred_text or n_levels < _MIN_DISTINCT_LEVELS:
        return False
    n_rows = column.row_counts.sum()
    is_varied = n_levels >= max(_MIN_REPEATED_LEVELS, n_rows / _MAX_ROWS_PER_LEVEL)
    if not (n_levels == n_rows or is_varied or column.has_identifiers()):
        return False
    # A small column is sorted first, so that its sample does not depend on the order of the rows.
    levels = sorted(column.levels, key=str) if n_levels <= MAX_TEXT_LEVELS else column.levels
    sample = levels[:: -(-n_levels // _SAMPLE_SIZE)]
    name, threshold = str(label).lower(), _MIN_WORD_COUNT
    if _PERSON_LABEL.search(name):
        threshold *= 2
    elif _TEXT_LABEL.search(name):
        threshold /= 2
    total = sum(_count_words(level) for level in sample if isinstance(level, str))
    return total >= threshold * len(sample)


def is_large_free_text(label: Any, cells: EncodedColumn, weights: np.ndarray | None) -> bool:
    """Whether a batch's inferred text column can skip being counted as levels."""
    if cells.levels is None or len(cells.levels) <= MAX_TEXT_LEVELS:
        return False
    codes = cells.values if weights is None else cells.values[weights > 0]
    row_counts = np.bincount(codes + 1, minlength=len(cells.levels) + 1)[1:]
    if len(used := np.flatnonzero(row_counts)) <= MAX_TEXT_LEVELS:
        return False
    return is_free_text(label, Frequencies(cells.levels[used], np.empty(0), row_counts[used], True))


def _iter_frequencies(statistics: ModelStatistics) -> Iterator[tuple[int, Frequencies]]:
    if LEVELS_BLOCK in statistics.blocks:
        block: Any = statistics.blocks[LEVELS_BLOCK]
        yield from zip(block.columns.tolist(), block.statistics.frequencies, strict=True)


def find_free_text(statistics: ModelStatistics, min_levels: int = 0) -> set[int]:
    """The columns of free text that are still levels, and have more than `min_levels`."""
    if not statistics.schema.infers_text:
        return set()
    return {
        j
        for j, column in _iter_frequencies(statistics)
        if len(column.levels) > min_levels and is_free_text(statistics.schema.get_label(j), column)
    }


def _tokenize_levels(column: Frequencies) -> TokenSums:
    levels, classes = column.counts.nonzero()
    weights = column.counts[levels, classes]
    target = Target(np.arange(column.counts.shape[1]), classes.astype(np.int32), weights)
    strings = read_strings(column.levels, convert_cell)[levels]
    return accumulate_texts(DEFAULT_TOKENIZER, strings, target, 1)


def convert_free_text(statistics: ModelStatistics, indices: Collection[int]) -> ModelStatistics:
    """The same rows, with these columns moved from the block of levels to that of tokens."""
    if not (indices := set(indices) - statistics.schema.free_text):
        return statistics
    schema = statistics.schema._replace(free_text=statistics.schema.free_text | indices)
    blocks: dict[str, Any] = dict(statistics.blocks)
    sums = {j: _tokenize_levels(c) for j, c in _iter_frequencies(statistics) if j in indices}
    if sums:
        block = blocks.pop(LEVELS_BLOCK)
        if len(kept := np.flatnonzero(~np.isin(block.columns, list(sums)))):
            remaining = block.statistics.select_columns(kept)
            blocks[LEVELS_BLOCK] = block._replace(statistics=remaining, columns=block.columns[kept])
        if tokens := blocks.get(TOKENS_BLOCK):
            sums.update(zip(tokens.columns.tolist(), tokens.statistics.columns, strict=True))
        counts = TokenCounts([sums[j] for j in sorted(sums)])
        blocks[TOKENS_BLOCK] = block._replace(statistics=counts, columns=np.array(sorted(sums)))
    return statistics._replace(schema=schema, blocks=blocks)
