"""Terms that are linear in the values of a document's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastnb.inputs.strings import Strings
from fastnb.inputs.tokenizer import TokenCounter, Tokenizer
from fastnb.inputs.vocabulary import Vocabulary
from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime import abi
from fastnb.runtime.memory import allocate_aligned, get_address
from fastnb.runtime.text_abi import CLASS_WIDTHS, TokenWeights
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.term import PackedTerm, PackingOptions, ScorerVariant, Term

_MAX_POOLED_LENGTH = 1 << 18  # the buffers of a longer document are released after the call


@dataclass(frozen=True, eq=False)
class TokenTable:
    """The term of one text column.

    Attributes
    ----------
    tokenizer : Tokenizer
    vocabulary : Vocabulary
        In sorted order.
    linear : LinearTerm
        The term of a document's values, with a column for each token.
    alpha : float
        The smoothing that `linear` has.
    offsets : ndarray of shape (n_classes,)
        Added with the offsets of `linear`. A document without a known token gets neither.
    scale : float
        The column's fitted weight in `WeightedNB`, whose terms have no offsets.
    """

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    linear: LinearTerm
    alpha: float
    offsets: np.ndarray
    scale: float = 1.0
    _idle_counters: list[TokenCounter] = field(default_factory=list, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        shared = self.tokenizer, self.vocabulary, self.linear
        return TokenTable, (*shared, self.alpha, self.offsets, self.scale)

    @cached_property
    def weights(self) -> TokenWeights:
        """The struct for the kernels."""
        table, offsets = self.linear.weights, self.offsets
        if self.scale != 1:
            table = table * self.scale
        if self.linear.offsets is not None:
            table, offsets = table - self.linear.offsets, offsets + self.linear.offsets.sum(axis=1)
        padded = allocate_aligned((table.size + CLASS_WIDTHS[-1],))
        padded[: table.size].reshape(table.T.shape)[...], padded[table.size :] = table.T, 0
        width = next((w for w in CLASS_WIDTHS if w >= len(offsets)), CLASS_WIDTHS[-1])
        add_scores = get_callback("add_token_scores", width)
        return TokenWeights(
            add_scores=add_scores, table=padded, offsets=offsets, n_classes=len(offsets)
        )

    def make_counter(self) -> TokenCounter:
        """A counter of this vocabulary's tokens, for one thread."""
        return TokenCounter(self.tokenizer, self.vocabulary, insert=False)

    def build_value_matrix(self, strings: Strings) -> Any:
        """The values of the known tokens of each document, as a CSR array."""
        from scipy.sparse import csr_array  # a process that only predicts need not import it

        counter, values, ids, lengths = self.make_counter(), [], [], [np.zeros(1, np.int64)]
        for start, stop in counter.iter_chunks(strings, 0, len(strings)):
            workspace = counter.workspace
            indptr = workspace.indptr[: stop - start + 1]
            values.append(workspace.values[: indptr[-1]].copy())
            ids.append(workspace.ids[: indptr[-1]].copy())
            lengths.append(np.diff(indptr))
        arrays = np.concatenate(values), np.concatenate(ids), np.concatenate(lengths).cumsum()
        return csr_array(arrays, (len(strings), len(self.vocabulary)))

    def add_scores(self, strings: Strings, out: np.ndarray) -> None:
        """Add each document's term to the contiguous float64 `out`, indexed by [row, class]."""
        try:
            counter = self._idle_counters.pop()
        except IndexError:
            counter = self.make_counter()
        for start, _ in counter.iter_chunks(strings, 0, len(strings)):
            get_kernel("score_tokens")(self.weights, counter.workspace, out[start:])
        if counter.workspace.character_capacity <= _MAX_POOLED_LENGTH:
            self._idle_counters.append(counter)


class _PackedTokens(PackedTerm):
    def get_callbacks(self, options: PackingOptions, variant: ScorerVariant) -> dict[str, int]:
        return {"scorer": get_callback("add_row_scores")}


@dataclass(frozen=True, eq=False)
class TokenTerm(Term):
    """The sum of the terms of some text columns. A scorer has at most one."""

    tables: Sequence[TokenTable]
    value_flags = abi.MISSING

    def pack_tables(self, options: PackingOptions, live: np.ndarray) -> PackedTerm:
        fields = {"table": np.empty(0), "group_width": 0, "n_scores": len(live)}
        return _PackedTokens(None, np.zeros(len(live)), fields)

    def evaluate_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Zeros: a table's numbers hold nothing of its text."""
        return np.zeros((len(values), len(self.tables[0].offsets)))

    def attach_scores(
        self, view: abi.InputView, table: Any, columns: np.ndarray, start: int, stop: int
    ) -> abi.InputView:
        """Return a copy of `view` with the scores of rows `start` to `stop` of a `TextTable`."""
        scores = np.zeros((stop - start, len(self.tables[0].offsets)))
        for token_table, j in zip(self.tables, columns.tolist(), strict=True):
            token_table.add_scores(table.texts[j][start:stop], scores)
        fields = {name: value for name, value in vars(view).items() if name in view.fields}
        address = get_address(scores) - start * scores.strides[0]
        # Only sparse tables use `entry_values`, and they have no text.
        return abi.InputView(**fields, entry_values=address, owner=(view, scores))
