"""`TextSpec`: the parameters of `TextNB`."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastnb.inputs.schema import Schema
from fastnb.inputs.target import Target, encode_labels, read_weights
from fastnb.inputs.text_table import TextEncoder, TextTable
from fastnb.inputs.tokenizer import Tokenizer, get_tokenizer
from fastnb.likelihoods.base import check_boolean, check_priors, make_parameter_error
from fastnb.likelihoods.tokens import EVENT_MODELS, Tokens
from fastnb.model.class_weight import read_class_weight
from fastnb.model.spec import EncodedRows, ModelSpec
from fastnb.runtime import text_abi as abi
from fastnb.scoring.term import TermBlock
from fastnb.scoring.tokens import TokenTerm
from fastnb.statistics.base import Batch
from fastnb.statistics.model import ModelStatistics

MAX_NGRAM_SIZE = 16
_SEPARATORS = {"word": abi.NON_WORD, "char": abi.NO_SEPARATOR, "char_wb": abi.WHITESPACE}
_WEIGHTINGS = {"log": abi.NORMALIZED_LOG, "count": abi.COUNT}


def _check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise make_parameter_error(name, f"one of {tuple(choices)}", value)
    return value


def _check_alpha(value: Any) -> float | str:
    if isinstance(value, Real) and 0 < float(value) < 1e100:
        return float(value)
    if not isinstance(value, str) or value != "auto":
        raise make_parameter_error("alpha", '"auto" or a float in the range (0, 1e100)', value)
    return value


def _check_ngram_range(value: Any) -> tuple[int, int]:
    sizes = tuple(value) if isinstance(value, tuple | list | np.ndarray) else ()
    is_valid = len(sizes) == 2 and all(isinstance(size, Integral) for size in sizes)
    if not (is_valid and 1 <= sizes[0] <= sizes[1] <= MAX_NGRAM_SIZE):
        expected = f"(min_n, max_n) with 1 <= min_n <= max_n <= {MAX_NGRAM_SIZE}"
        raise make_parameter_error("ngram_range", expected, value)
    return int(sizes[0]), int(sizes[1])


def _check_stop_words(value: Any) -> list[str] | None:
    """A sorted list, so that a model file does not depend on scikit-learn's English one."""
    if isinstance(value, str) and value == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        value = ENGLISH_STOP_WORDS
    if value is None:
        return None
    is_collection = isinstance(value, Collection) and not isinstance(value, str)
    if not (is_collection and all(isinstance(word, str) for word in value)):
        raise make_parameter_error("stop_words", '"english", a list of str or None', value)
    return sorted(set(map(str, value))) or None


def _build_tokenizer(params: Mapping[str, Any]) -> Tokenizer:
    by_word, stop_words = params["analyzer"] == "word", params["stop_words"] or ()
    if stop_words and not by_word:
        raise ValueError(f'stop_words needs analyzer="word", not {params["analyzer"]!r}.')
    is_binary = params["binary"] or params["likelihood"] == "bernoulli"
    return get_tokenizer(
        separator=_SEPARATORS[params["analyzer"]],
        lowercase=params["lowercase"],
        multilingual=by_word,
        min_length=2 if by_word else 1,
        character_ngrams=not by_word,
        ngram_range=params["ngram_range"],
        stop_words=frozenset(map(str.lower, stop_words) if params["lowercase"] else stop_words),
        weighting=abi.PRESENCE if is_binary else _WEIGHTINGS[params["weighting"]],
    )


class TextSpec(ModelSpec):
    """A model of one column of documents."""

    likelihood: Tokens
    accumulation_params = (
        *("likelihood", "weighting", "binary"),
        *("analyzer", "ngram_range", "lowercase", "stop_words"),
    )

    def __init__(self, name: str, params: Mapping[str, Any], options: Any = None) -> None:
        if options:
            raise ValueError(f"{name} has no option {', '.join(options)}.")
        prior = params["class_prior"]
        self.name, self.options = name, None
        self.prior = None if prior is None else check_priors("class_prior", prior)
        self.params = {
            "likelihood": _check_choice("likelihood", params["likelihood"], EVENT_MODELS),
            "alpha": _check_alpha(params["alpha"]),
            "weighting": _check_choice("weighting", params["weighting"], _WEIGHTINGS),
            "analyzer": _check_choice("analyzer", params["analyzer"], _SEPARATORS),
            "ngram_range": _check_ngram_range(params["ngram_range"]),
            "stop_words": _check_stop_words(params["stop_words"]),
            "class_prior": self.prior,
            "class_weight": read_class_weight(params),
        }
        for key in ("binary", "lowercase", "fit_prior"):
            self.params[key] = check_boolean(key, params[key])
        self.likelihood = Tokens(
            tokenizer=_build_tokenizer(self.params),
            event_model=self.params["likelihood"],
            alpha=self.params["alpha"],
        )

    def check_compatibility(self, previous: ModelSpec) -> None:
        if self.likelihood.tokenizer != previous.likelihood.tokenizer:
            changed = [n for n in self.accumulation_params if self.params[n] != previous.params[n]]
            raise ValueError(
                f"{changed[0]!r} has changed since the earlier batches; call fit instead."
            )

    def read_rows(
        self, X: Any, y: Any, weights: Any, schema: Schema | None, n_jobs: int | None
    ) -> EncodedRows:
        classes, codes = encode_labels(y, self.name, n_jobs)
        target, schema = Target(classes, codes, read_weights(weights, len(codes))), Schema(1)
        batch = Batch(TextTable({0: X}, len(codes)), target, n_jobs)
        return EncodedRows(schema, target, [(self.list_blocks(schema)[0], batch, ())])

    def check_shape(self, n_classes: int, schema: Schema) -> None:
        if schema != Schema(1):
            raise ValueError(f"{self.name} has one unnamed column.")
        super().check_shape(n_classes, schema)

    def build_terms(self, statistics: ModelStatistics, n_jobs: int | None) -> list[TermBlock]:
        (block,), counts = super().build_terms(statistics, n_jobs), statistics.class_counts
        (table,), log_prior = block.term.tables, self.compute_log_prior(counts)  # type: ignore[attr-defined]
        # The complement model replaces the prior, but only where a document has a known token.
        intercept = self.likelihood.build_event_model(1.0).compute_intercept(log_prior, counts)
        with np.errstate(invalid="ignore"):
            offsets = np.where(log_prior > -np.inf, intercept - log_prior, 0.0)
        term = TokenTerm([dataclasses.replace(table, offsets=offsets)])
        return [block._replace(term=term, columns=np.zeros(1, np.int64))]

    def build_encoder(self, schema: Schema, blocks: Sequence[TermBlock]) -> TextEncoder:
        return TextEncoder(schema, self.name)
