"""The tokens of free text."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from fastnb.inputs.tokenizer import DEFAULT_TOKENIZER, Tokenizer
from fastnb.likelihoods.base import BatchStatistics, ColumnBlock, Likelihood
from fastnb.likelihoods.bernoulli import Bernoulli
from fastnb.likelihoods.complement import Complement
from fastnb.likelihoods.divergence import compute_divergence
from fastnb.likelihoods.multinomial import Multinomial
from fastnb.runtime import abi, text_abi
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.term import TermBlock
from fastnb.scoring.tokens import TokenTable, TokenTerm
from fastnb.statistics.base import Batch
from fastnb.statistics.sums import Sums
from fastnb.statistics.tokens import TokenCounts, TokenSums, accumulate_texts

EVENT_MODELS = "multinomial", "complement", "bernoulli"


class Tokens(Likelihood):
    """Each column has its own vocabulary, whose sums one of `EVENT_MODELS` smooths."""

    _: KW_ONLY
    tokenizer: Tokenizer = DEFAULT_TOKENIZER
    event_model: str = "multinomial"
    alpha: float | str = "auto"
    name = "tokens"
    statistics_types = (TokenCounts,)
    input_type = "text"

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        texts = batch.table.texts  # type: ignore[attr-defined]
        columns = [
            accumulate_texts(self.tokenizer, texts[j], batch.target, batch.n_jobs)
            for j in (texts if batch.columns is None else batch.columns.tolist())
        ]
        if batch.target.weights is not None and not all(c.sums.sum() < 1e300 for c in columns):
            raise ValueError("sample_weight is so large that the token counts overflow float64.")
        return BatchStatistics((TokenCounts(columns),))

    def _choose_alpha(self, column: TokenSums, class_counts: np.ndarray) -> float:
        """For "auto", a token's typical value divided by the number of classes."""
        if not isinstance(self.alpha, str):
            return self.alpha
        value = 1.0
        if self.tokenizer.weighting == text_abi.NORMALIZED_LOG and (total := column.sums.sum()):
            value = column.document_counts.sum() / total  # the sum of squares over the sum
        return float(value / max(int(np.count_nonzero(class_counts)), 1))

    def build_event_model(self, alpha: float) -> Likelihood:
        """The likelihood of a matrix of the documents' values."""
        if self.event_model == "bernoulli":
            return Bernoulli(alpha, 0.0)
        return Complement(alpha, False) if self.event_model == "complement" else Multinomial(alpha)

    def _build_table(self, column: TokenSums, class_counts: np.ndarray, scale: float) -> TokenTable:
        column, n_classes = column.sort_tokens(), len(class_counts)
        alpha = scale * self._choose_alpha(column, class_counts)
        linear: Any = LinearTerm(np.zeros((n_classes, 0)), None, abi.FINITE)
        if len(column.sums):
            block = ColumnBlock([Sums(column.sums.T)])
            linear = (
                self.build_event_model(alpha).build_terms(block, column.document_counts)[0].term
            )
        return TokenTable(self.tokenizer, column.vocabulary, linear, alpha, np.zeros(n_classes))

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        scale = min(
            block.observation_weight, 1.0
        )  # alpha shrinks with weights that average under 1
        tables = [self._build_table(c, class_counts, scale) for c in block.statistics[0].columns]
        return [TermBlock(self, TokenTerm(tables))]

    def compute_strengths(self, term: TokenTerm, priors: np.ndarray) -> np.ndarray:
        terms = [compute_divergence(np.exp(table.linear.weights), priors) for table in term.tables]
        return np.column_stack([values.sum(axis=1) for values in terms]) * [
            t.scale for t in term.tables
        ]
