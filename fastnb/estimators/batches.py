"""The estimator methods that take a stream of batches or a lazy source."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from fastnb.inputs.matrices import is_instance
from fastnb.inputs.schema import Schema
from fastnb.model.mixed import IGNORE, MixedSpec
from fastnb.model.model import Model
from fastnb.model.spec import ModelSpec
from fastnb.model.text import TextSpec

if TYPE_CHECKING:
    import pyarrow as pa


class BatchMixin:
    """`fit_batches` and `predict_batches`, for `BaseNB`."""

    n_jobs: int | None
    _build_spec: Callable[..., ModelSpec]
    _get_model: Callable[..., Model]
    _replace_model: Callable[..., Any]

    def fit_batches(self, source: Any, label: str | None = None, weight: str | None = None) -> Self:
        """Learn from a stream of batches, discarding any earlier rows.

        Classes are collected from the batches. Memory does not grow with the number of rows.

        Parameters
        ----------
        source : lazy source, or iterable of (X, y) or (X, y, sample_weight)
            A lazy source is a polars LazyFrame, a DuckDB relation, a PyArrow dataset, or an
            object with ``__arrow_c_stream__``. Batches with no rows are skipped.
        label : str, optional
            The label column of a lazy source, for which it is required.
        weight : str, optional
            The sample weight column of a lazy source. All other columns are features.

        Returns
        -------
        self
        """
        spec = self._build_spec()
        if label is None:
            if weight is not None:
                raise ValueError("weight requires label. In a tuple, pass (X, y, sample_weight).")
            if _is_table_source(source):
                raise ValueError(
                    f"A {type(source).__name__} needs label=, the label column's name."
                )
            model = Model.fit_batches(spec, _normalize_batches(source), self.n_jobs)
        else:
            from fastnb.inputs.streams import iter_labelled_batches

            find_ignored = partial(_find_ignored_columns, spec)
            batches = iter_labelled_batches(source, label, weight, find_ignored, self.n_jobs)
            with closing(batches):  # a traceback would keep the source's connection busy
                rows = map(_select_documents, batches) if isinstance(spec, TextSpec) else batches
                model = Model.fit_batches(spec, rows, self.n_jobs)
        return self._replace_model(model)

    def predict_batches(
        self, source: Any, keep: str | Sequence[str] = (), proba: bool = False
    ) -> pa.RecordBatchReader:
        """Predict the rows of a lazy source, batch by batch, as the result is read.

        Parameters
        ----------
        source : polars LazyFrame, DuckDB relation, PyArrow dataset or Arrow stream
            Only the columns that the model uses and those in `keep` are read.
        keep : str or sequence of str, optional
            Columns of `source` to copy to the result.
        proba : bool, default=False
            Whether to add the column ``proba_CLASS`` for each class.

        Returns
        -------
        pyarrow.RecordBatchReader
            The columns `keep`, ``prediction`` and the probabilities, in the source's row order.
            Later changes to the estimator do not affect it.
        """
        from fastnb.scoring.streams import score_stream

        return score_stream(self._get_model().scorer, source, keep, proba, self.n_jobs)


def _is_table_source(source: Any) -> bool:
    is_dataset = is_instance(source, "pyarrow.dataset", "Dataset")
    return is_dataset or hasattr(source, "__arrow_c_stream__") or hasattr(source, "collect_schema")


def _find_ignored_columns(spec: ModelSpec, names: list[str]) -> set[int]:
    spec = getattr(spec, "counting", spec)  # the spec with which `WeightedNB` reads rows
    if not isinstance(spec, MixedSpec):
        return set()
    likelihoods = spec.resolve_columns(Schema(len(names), tuple(names)))
    return {index for index, likelihood in likelihoods.items() if likelihood == IGNORE}


def _select_documents(batch: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    X, y, weights = batch
    if X.num_columns != 1:
        raise ValueError(
            f"TextNB takes one column of documents, but the source has {X.column_names}. Select "
            "that column and the label, or use MixedNB."
        )
    return X.column(0), y, weights


def _normalize_batches(batches: Iterable[Any]) -> Iterator[tuple[Any, Any, Any]]:
    """The non-empty `batches` as (X, y, weights). No reference to a yielded batch is kept."""

    def pad_batch(batch: Any) -> tuple[Any, ...]:
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise ValueError("Each batch must be a tuple (X, y) or (X, y, sample_weight).")
        return (*batch, None)[:3]

    def has_rows(batch: tuple[Any, ...]) -> bool:
        X, y, _ = batch
        if not hasattr(y, "__len__") or len(y):
            return True
        columns = X.values() if isinstance(X, Mapping) and not hasattr(X, "shape") else [X]
        return any(part.shape[0] if hasattr(part, "shape") else len(part) for part in columns)

    return filter(has_rows, map(pad_batch, batches))
