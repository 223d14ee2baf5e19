"""The `Predictor` class."""

import os
from functools import partial
from typing import IO, Any, NoReturn

import numpy as np
from numpy import ndarray

from fastnb.inputs.tables import KERNEL_DTYPES
from fastnb.inputs.text_table import TextEncoder
from fastnb.kernels.registry import get_kernel
from fastnb.predictor.rows import RowReader
from fastnb.predictor.text import StringScorer
from fastnb.runtime.abi import LABEL, PROBA
from fastnb.scoring import decisions
from fastnb.scoring.plans import ONE_ROW
from fastnb.scoring.scorer import Scorer

_FLOAT64 = np.dtype(np.float64)


class _RowKernels(dict[np.dtype, Any]):
    """By dtype, the kernel that scores one row with its plan bound, or None if there is none."""

    def __init__(self, scorer: Scorer, output: int) -> None:
        self._scorer, self._output = scorer, output

    def __missing__(self, dtype: np.dtype) -> Any:
        if dtype not in KERNEL_DTYPES:
            return None
        score, plan, reader, result, max_rows = self._scorer.get_fast_path(
            dtype, self._output, ONE_ROW
        )
        if not max_rows:
            return self.setdefault(dtype, None)
        if self._output == LABEL:
            return self.setdefault(dtype, partial(get_kernel("predict_row"), plan, reader))
        return self.setdefault(dtype, (partial(score, plan, reader), np.dtype(result)))


class Predictor:
    """A fitted model's finalized tables: immutable, thread-safe, and fast on a single row.

    Get one from an estimator's `compile`, or from `load`. It gives the estimator's answers.
    Pass it to an ``@njit`` function to call `predict_index`, `predict_one` and
    ``predict_proba_one(x, out)`` there.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    columns_ : tuple or None
        The names of the columns, if the model has them.

    Examples
    --------
    >>> from fastnb import GaussianNB
    >>> predictor = GaussianNB().fit([[0.0], [1.0], [2.0], [3.0]], list("aabb")).compile()
    >>> predictor.predict_one([2.2])
    'b'
    """

    classes_: np.ndarray
    n_features_in_: int
    columns_: tuple[Any, ...] | None
    _scorer: Scorer
    _n_jobs: int | None
    _rows: RowReader
    _strings: StringScorer | None  # for a `TextNB`
    _labels: list[Any]
    _array_width: int  # -1 if arrays need encoding
    _label_kernels: _RowKernels
    _proba_kernels: _RowKernels
    _predict_float64: Any

    def __init__(self, scorer: Scorer, n_jobs: int | None = None) -> None:
        classes = scorer.classes.view()
        classes.flags.writeable = False
        label_kernels, proba_kernels = _RowKernels(scorer, LABEL), _RowKernels(scorer, PROBA)
        attributes = {
            "classes_": classes,
            "n_features_in_": scorer.width,
            "columns_": scorer.reader.schema.names,
            "_scorer": scorer,
            "_n_jobs": n_jobs,
            "_rows": RowReader(scorer.reader),
            "_strings": StringScorer(scorer) if isinstance(scorer.reader, TextEncoder) else None,
            "_labels": list(classes) if classes.dtype.kind in "mM" else classes.tolist(),
            "_array_width": scorer.width if scorer.reader.takes_arrays else -1,
            "_label_kernels": label_kernels,
            "_proba_kernels": proba_kernels,
            "_predict_float64": label_kernels[_FLOAT64],
        }
        for name, value in attributes.items():  # touching `__dict__` would slow attribute lookups
            object.__setattr__(self, name, value)
        proba_kernels[_FLOAT64]  # loads the kernel before the first request

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this when compiled code gets a predictor; nothing else imports Numba."""
        if "_handle" not in self.__dict__:
            from fastnb.predictor.numba_extension import PredictorType, build_handle

            dtype = self.classes_.dtype
            self.__dict__.setdefault(
                "_type", PredictorType(dtype if dtype in KERNEL_DTYPES else None)
            )
            self.__dict__.setdefault("_handle", build_handle(self._scorer))
        return self.__dict__["_type"]

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("A Predictor cannot be changed.")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._scorer, self._n_jobs)

    def __repr__(self) -> str:
        shape = f"{self.n_features_in_} features, {len(self.classes_)} classes"
        return f"<Predictor of {self._scorer.reader.estimator_name}: {shape}>"

    @classmethod
    def load(cls, path: str | os.PathLike[str] | IO[bytes]) -> Predictor:
        """Open a model file as a predictor, without importing scikit-learn or pandas.

        Parameters
        ----------
        path : str, path-like or binary file object
            A file written by `fastnb.save`.

        Returns
        -------
        Predictor
        """
        from fastnb.model_file import read_model

        model, n_jobs, _ = read_model(path)
        return cls(model.scorer, n_jobs)

    def predict_index(self, x: Any) -> int:
        """The position in `classes_` of one row's most probable class.

        Parameters
        ----------
        x : 1-D array, sequence, dict by column name, sparse row, or a str for `TextNB`

        Returns
        -------
        int
        """
        row = x
        if type(x) is not ndarray or x.ndim != 1 or len(x) != self._array_width:
            if self._strings is not None:
                return self._strings.predict_index(x)
            row, _ = self._rows.read_row(x)
        if row is not None:
            dtype = row.dtype  # comparing identity is faster than hashing a dtype
            predict = self._predict_float64 if dtype is _FLOAT64 else self._label_kernels[dtype]
            if predict and (index := predict(row)) >= 0:
                return index
        table = self._encode_table(self._rows.read_row(x)[1])
        return int(self._scorer.score_table(table, LABEL, 1, labelled=False)[0])

    def predict_one(self, x: Any, costs: Any = None) -> Any:
        """The most probable class of one row.

        Parameters
        ----------
        x : 1-D array, sequence, dict by column name, sparse row, or a str for `TextNB`
        costs : array-like of shape (n_classes, n_classes), optional
            The cost of each prediction (column) for each true class (row). If given, the result
            is the class with the least expected cost.

        Returns
        -------
        label
            As a Python scalar.
        """
        if costs is None:
            return self._labels[self.predict_index(x)]
        matrix = decisions.check_costs(costs, self.classes_)
        return self._labels[int(decisions.choose_least_cost(self.predict_proba_one(x), matrix))]

    def predict_proba_one(self, x: Any, out: np.ndarray | None = None) -> np.ndarray:
        """The probability of each class for one row.

        Parameters
        ----------
        x : 1-D array, sequence, dict by column name, sparse row, or a str for `TextNB`
        out : ndarray of shape (n_classes,), optional
            Where to write the result.

        Returns
        -------
        ndarray of shape (n_classes,)
        """
        row = x
        if type(x) is not ndarray or x.ndim != 1 or len(x) != self._array_width:
            if self._strings is not None:
                proba = self._strings.predict_proba(x)
                return proba if out is None else _write_output(proba, out)
            row, _ = self._rows.read_row(x)
        if row is not None and (kernel := self._proba_kernels[row.dtype]):
            score, result_dtype = kernel
            proba = np.empty(len(self._labels), result_dtype)
            if not score(row, 1, proba):
                return proba if out is None else _write_output(proba, out)
        proba = self._scorer.score_table(self._encode_table(self._rows.read_row(x)[1]), PROBA, 1)[0]
        return proba if out is None else _write_output(proba, out)

    def predict(self, X: Any, out: np.ndarray | None = None, *, costs: Any = None) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : anything that the estimator takes
        out : ndarray of shape (n_samples,), optional
            Where to write the result. After an error, its contents are undefined.
        costs : array-like of shape (n_classes, n_classes), optional
            The cost of each prediction (column) for each true class (row). If given, the result
            is the class with the least expected cost.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if costs is None:
            return self._score_batch(X, LABEL, out)
        labels = decisions.predict_least_cost(
            self._scorer, self._encode_table(X), costs, self._n_jobs
        )
        return labels if out is None else _write_output(labels, out)

    def predict_top_k(self, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The `k` most probable classes of each row, without a matrix of rows x classes.

        Parameters
        ----------
        X : anything that the estimator takes
        k : int
            From 1 to the number of classes.

        Returns
        -------
        labels, probabilities : ndarray of shape (n_samples, k)
            In order of falling probability. An exact tie goes to the first class.
        """
        return decisions.predict_top_k(self._scorer, self._encode_table(X), k, self._n_jobs)

    def predict_proba(self, X: Any, out: np.ndarray | None = None) -> np.ndarray:
        """The probability of each class for each row.

        Parameters
        ----------
        X : anything that the estimator takes
        out : ndarray of shape (n_samples, n_classes), optional
            Where to write the result. After an error, its contents are undefined.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._score_batch(X, PROBA, out)

    def _encode_table(self, X: Any) -> Any:
        self._scorer.reader.check_names(X)
        return self._scorer.reader.encode_table(X, self._n_jobs)

    def _score_batch(self, X: Any, output: int, out: np.ndarray | None) -> np.ndarray:
        if out is None and type(X) is np.ndarray:
            return self._scorer.score(X, output, self._n_jobs)
        table = self._encode_table(X)
        if out is None:
            return self._scorer.score_table(table, output, self._n_jobs)
        shape = (table.shape[0], len(self._labels))[: 1 if output == LABEL else 2]
        dtype = self._scorer.get_result_dtype(table, output)
        _check_output(out, shape, dtype)
        if table.shares_memory(out):
            raise ValueError("out must not share memory with X.")
        if out.dtype == dtype and out.flags.c_contiguous:
            return self._scorer.score_table(table, output, self._n_jobs, out)
        return _write_output(self._scorer.score_table(table, output, self._n_jobs), out)


def _check_output(out: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if not (isinstance(out, np.ndarray) and out.shape == shape and out.flags.writeable):
        raise ValueError(f"out must be a writable array of shape {shape}.")
    # NumPy also counts int64 to float64, and numbers to text, as safe.
    if out.dtype.kind not in (dtype.kind, "O") or not np.can_cast(dtype, out.dtype):
        raise ValueError(f"out must have the dtype {dtype} or a wider one, not {out.dtype}.")


def _write_output(result: np.ndarray, out: np.ndarray) -> np.ndarray:
    _check_output(out, result.shape, result.dtype)
    out[...] = result
    return out
