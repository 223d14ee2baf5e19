"""A drop-in for scikit-learn's ``CountVectorizer``, on the kernels of `fastnb.TextNB`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.feature_extraction import text as sklearn_text

from fastnb.inputs.matrices import is_instance
from fastnb.inputs.strings import Strings, iter_strings
from fastnb.inputs.token_matrix import build_token_matrix
from fastnb.inputs.tokenizer import Tokenizer, get_tokenizer
from fastnb.inputs.vocabulary import Vocabulary
from fastnb.runtime import text_abi as abi

__all__ = ["CountVectorizer"]

# The separator and the least token length of each `token_pattern` that the kernels cover.
_TOKEN_PATTERNS = {
    prefix + pattern: rule
    for rule, patterns in {
        (abi.NON_WORD, 2): (r"\b\w\w+\b", r"\w\w+", r"\b\w{2,}\b", r"\w{2,}"),
        (abi.NON_WORD, 1): (r"\b\w+\b", r"\w+", r"\b\w{1,}\b", r"\w{1,}"),
        (abi.WHITESPACE, 1): (r"\S+", r"[^\s]+"),
    }.items()
    for pattern in patterns
    for prefix in ("", "(?u)")
}
_MAX_SHORT_ROWS, _MAX_SHORT_LENGTH = 8, 500
_ANALYSIS_METHODS = (
    *("decode", "build_preprocessor", "build_tokenizer", "build_analyzer"),
    *("_word_ngrams", "_char_ngrams", "_char_wb_ngrams"),
)


class _ColumnMapping(dict[str, int]):
    """``vocabulary_``: a dict that drops its compiled copy when it is modified."""

    compiled: Vocabulary | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _ColumnMapping, (dict(self),)


def _wrap_mutator(name: str) -> Callable[..., Any]:
    def mutate_mapping(self: _ColumnMapping, *args: Any, **kwargs: Any) -> Any:
        self.compiled = None
        return getattr(dict, name)(self, *args, **kwargs)

    return mutate_mapping


for _name in "__setitem__ __delitem__ __ior__ clear pop popitem setdefault update".split():  # noqa: SIM905
    setattr(_ColumnMapping, _name, _wrap_mutator(_name))


def _compile_mapping(mapping: Mapping[Any, Any]) -> Vocabulary | None:
    """None unless the mapping is from strings to all of ``range(len(mapping))``."""
    columns = np.array(list(mapping.values()))
    if columns.dtype.kind not in "iu" or not all(isinstance(token, str) for token in mapping):
        return None
    order = np.argsort(columns, kind="stable")
    if not np.array_equal(columns[order], np.arange(len(order))):
        return None
    return Vocabulary.from_tokens(np.fromiter(mapping, object, len(mapping))[order])


def _is_short_input(documents: Any) -> bool:
    """Whether scikit-learn's code would finish before the kernels' buffers are set up."""
    if type(documents) is not list or len(documents) > _MAX_SHORT_ROWS:
        return False
    return set(map(type, documents)) == {str} and sum(map(len, documents)) <= _MAX_SHORT_LENGTH


def _convert_arrow_scalars(documents: Any) -> Any:
    """Prepare documents for Python code: iterating over a PyArrow column does not give ``str``."""
    if any(is_instance(documents, "pyarrow", name) for name in ("Array", "ChunkedArray")):
        return (scalar.as_py() for scalar in documents)
    return documents


class CountVectorizer(sklearn_text.CountVectorizer):
    """Convert documents to a matrix of token counts, exactly as scikit-learn does.

    The parameters, attributes and methods are those of
    `sklearn.feature_extraction.text.CountVectorizer`. A callable `tokenizer` or `analyzer`, a
    `token_pattern` that the kernels do not cover, or a subclass that overrides the analysis runs
    scikit-learn's code.

    Examples
    --------
    >>> from fastnb.text import CountVectorizer
    >>> CountVectorizer().fit_transform(["to be or not to be"]).toarray()
    array([[2, 1, 1, 2]])
    """

    # Creating a Python string for each token takes as long as fitting, so it waits for a reader.
    _tokens: Vocabulary | _ColumnMapping

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each token."""
        tokens = self.__dict__.get("_tokens")
        if tokens is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute 'vocabulary_'")
        if isinstance(tokens, Vocabulary):
            mapping = _ColumnMapping(zip(tokens.to_list(), range(len(tokens)), strict=True))
            mapping.compiled, tokens = tokens, mapping
            self._tokens = mapping
        return tokens

    @vocabulary_.setter
    def vocabulary_(self, mapping: Mapping[str, int]) -> None:
        self._tokens = _ColumnMapping(mapping)

    @vocabulary_.deleter
    def vocabulary_(self) -> None:
        del self._tokens

    def __sklearn_is_fitted__(self) -> bool:
        return "_tokens" in self.__dict__

    def _get_compiled_vocabulary(self) -> Vocabulary | None:
        tokens = self.__dict__.get("_tokens")
        if not isinstance(tokens, _ColumnMapping):
            return tokens
        if tokens.compiled is None:
            tokens.compiled = _compile_mapping(tokens)
        return tokens.compiled

    @property
    def _preprocesses_in_python(self) -> bool:
        return self.preprocessor is not None or bool(self.strip_accents)

    def _select_tokenizer(self) -> Tokenizer | None:
        """The kernels' equivalent of the parameters, or None if there is none."""
        base = sklearn_text.CountVectorizer
        for name in _ANALYSIS_METHODS:
            if getattr(getattr(self, name, None), "__func__", None) is not getattr(
                base, name, None
            ):
                return None
        sizes = self.ngram_range
        if not isinstance(sizes, tuple) or not all(isinstance(n, Integral) for n in sizes):
            return None
        if len(sizes) != 2 or not 1 <= sizes[0] <= sizes[1]:
            return None
        stop_words: frozenset[str] = frozenset()
        if self.analyzer in ("char", "char_wb"):
            separator = abi.NO_SEPARATOR if self.analyzer == "char" else abi.WHITESPACE
            min_length = 1
        elif self.analyzer == "word" and self.tokenizer is None:
            if not isinstance(self.token_pattern, str) or self.token_pattern not in _TOKEN_PATTERNS:
                return None
            separator, min_length = _TOKEN_PATTERNS[self.token_pattern]
            if not isinstance(self.stop_words, list | None) and self.stop_words != "english":
                return None
            stop_words = frozenset(w for w in self.get_stop_words() or () if isinstance(w, str))
        else:
            return None
        return get_tokenizer(
            separator=separator,
            lowercase=bool(self.lowercase) and not self._preprocesses_in_python,
            min_length=min_length,
            character_ngrams=self.analyzer != "word",
            ngram_range=(int(sizes[0]), int(sizes[1])),
            stop_words=stop_words,
        )

    def _decode_document(self, document: Any) -> str:
        text = self.decode(document)
        if not isinstance(text, str):
            raise ValueError(f"{text!r} is an invalid document, expected byte or unicode string.")
        return text

    def _iter_batches(self, documents: Iterable[Any]) -> Iterator[Strings]:
        if self.input != "content" or self._preprocesses_in_python:
            documents = map(self.decode, _convert_arrow_scalars(documents))
        if self._preprocesses_in_python:
            documents = map(self.build_preprocessor(), documents)
        elif isinstance(documents, Mapping | Set) or len(getattr(documents, "shape", (0,))) != 1:
            documents = iter(documents)  # scikit-learn iterates over anything
        for strings in iter_strings(documents, self._decode_document):
            if not strings.documents[:, 0].all():
                raise ValueError(
                    "A missing value (None or np.nan) is an invalid document, expected byte or "
                    "unicode string."
                )
            yield strings

    def _count_tokens(
        self, tokenizer: Tokenizer, documents: Iterable[Any], vocabulary: Vocabulary | None
    ) -> tuple[Any, Vocabulary]:
        counts, indices, indptr, vocabulary = build_token_matrix(
            tokenizer, self._iter_batches(documents), vocabulary, None
        )
        if self.binary:
            counts.fill(1)
        if indptr[-1] <= np.iinfo(np.int32).max:
            indptr = indptr.astype(np.int32)
        is_array = sklearn.get_config()["sparse_interface"] == "sparray"
        matrix = (sparse.csr_array if is_array else sparse.csr_matrix)(
            (counts, indices, indptr), shape=(len(indptr) - 1, len(vocabulary)), dtype=self.dtype
        )
        matrix.has_canonical_format = True
        return matrix, vocabulary

    def _select_columns(self, matrix: Any) -> np.ndarray | None:
        """The columns that `min_df`, `max_df` and `max_features` keep, or None for all."""
        n_rows, n_columns = matrix.shape
        low, high = (
            float(limit) * (1 if isinstance(limit, Integral) else n_rows)
            for limit in (self.min_df, self.max_df)
        )
        if high < low:
            raise ValueError("max_df corresponds to < documents than min_df")
        columns = np.arange(n_columns)
        if low > 1 or high < n_rows:
            frequencies = np.bincount(matrix.indices, minlength=n_columns)
            columns = np.flatnonzero((frequencies >= low) & (frequencies <= high))
        if self.max_features is not None and len(columns) > self.max_features:
            # The same unstable sort of the same array as scikit-learn's breaks ties as it does.
            totals = np.asarray(matrix.sum(axis=0)).ravel()[columns]
            columns = np.sort(columns[(-totals).argsort()[: self.max_features]])
        if not len(columns):
            raise ValueError(
                "After pruning, no terms remain. Try a lower min_df or a higher max_df."
            )
        return columns if len(columns) < n_columns else None

    def _check_parameters(self) -> None:
        """Get scikit-learn's errors and warnings about the parameters, by fitting no documents."""
        parameters = {name: getattr(self, name) for name in _PARAMETER_NAMES}
        sklearn_text.CountVectorizer(**parameters | {"vocabulary": ["token"]}).fit_transform([])

    def fit_transform(self, raw_documents: Iterable[Any], y: Any = None) -> Any:
        """Learn the vocabulary and return the document-term matrix.

        Parameters
        ----------
        raw_documents : iterable
            Of str, bytes, file names or files; or a pandas, polars or Arrow column.
        y : None
            Ignored.

        Returns
        -------
        X : sparse matrix of shape (n_samples, n_features)
        """
        if isinstance(raw_documents, str):
            return super().fit_transform(raw_documents)
        if self.vocabulary is not None:
            super().fit_transform([])
            return self.transform(raw_documents)
        tokenizer = self._select_tokenizer()
        if tokenizer is None:
            return super().fit_transform(_convert_arrow_scalars(raw_documents))
        self._check_parameters()
        matrix, vocabulary = self._count_tokens(tokenizer, raw_documents, None)
        if not len(vocabulary):
            raise ValueError("empty vocabulary; perhaps the documents only contain stop words")
        if (columns := self._select_columns(matrix)) is not None:
            matrix, vocabulary = matrix[:, columns], vocabulary.select_tokens(columns)
        self._tokens, self.fixed_vocabulary_ = vocabulary, False
        return matrix

    def transform(self, raw_documents: Iterable[Any]) -> Any:
        """Return the document-term matrix, over the fitted or the given vocabulary.

        Parameters
        ----------
        raw_documents : iterable
            Of str, bytes, file names or files; or a pandas, polars or Arrow column.

        Returns
        -------
        X : sparse matrix of shape (n_samples, n_features)
        """
        if _is_short_input(raw_documents):
            return super().transform(raw_documents)
        if not self.__sklearn_is_fitted__():
            super().transform([])  # adopts the `vocabulary` parameter, or raises NotFittedError
        tokenizer = None if isinstance(raw_documents, str) else self._select_tokenizer()
        if tokenizer is None or not (vocabulary := self._get_compiled_vocabulary()):
            return super().transform(_convert_arrow_scalars(raw_documents))
        return self._count_tokens(tokenizer, raw_documents, vocabulary)[0]


_PARAMETER_NAMES = tuple(sklearn_text.CountVectorizer().get_params())
