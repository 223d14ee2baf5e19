"""Compute the contribution of every value, in cache-sized blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.explanation.explanation import Explanation, InputValues
from fastnb.explanation.features import FeatureMetadata, get_feature_metadata
from fastnb.explanation.sparse import ImplicitZeros, SparseContributions
from fastnb.explanation.tokens import TextColumnValues, get_matrix_model
from fastnb.inputs.columns import TEXT, EncodedColumn, read_encoded_column
from fastnb.inputs.frames import open_frame
from fastnb.inputs.tables import ArrayTable, CsrTable, Table
from fastnb.inputs.text_table import TextTable
from fastnb.model.model import Model
from fastnb.runtime import threads
from fastnb.runtime.abi import LOG_PROBA
from fastnb.scoring.term import Term

_BLOCK_SIZE = 1 << 16
_WORK_PER_VALUE = 5


def _binarize_values(term: Term, table: Table, values: np.ndarray) -> np.ndarray:
    """Apply a binary term's threshold in the table's dtype, as the kernels do.

    Thresholds are not negative, and are 0 in other terms.
    """
    threshold = table.cast_threshold(term.threshold)
    return values if threshold == term.threshold else np.where(values > threshold, np.inf, 0.0)


def _run_blocks(
    fill_block: Callable[[slice], None], count: int, item_size: int, n_jobs: int | None
) -> None:
    step = max(1, _BLOCK_SIZE // item_size)
    blocks = [slice(start, start + step) for start in range(0, count, step)]
    threads.run_parallel(
        fill_block, blocks, threads.choose_thread_count(n_jobs, count * item_size * _WORK_PER_VALUE)
    )


def _explain_dense(
    features: FeatureMetadata, table: Table, n_classes: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the contributions and a float64 copy of the values."""
    n_rows, n_columns = table.shape
    if isinstance(table, ArrayTable):
        values = np.array(table.values, np.float64)
    else:
        values = np.array([table.get_column(j) for j in range(n_columns)], np.float64).T
    is_complete = sum(len(block.columns) for block in features.blocks) == n_columns
    contributions = (np.empty if is_complete else np.zeros)((n_rows, n_columns, n_classes))

    @np.errstate(over="ignore")
    def fill_block(rows: slice) -> None:
        for _, term, columns, _ in features.blocks:
            if len(columns) == n_columns and (np.diff(columns) > 0).all():
                term.evaluate_rows(_binarize_values(term, table, values[rows]), contributions[rows])
                continue
            block = _binarize_values(term, table, values[rows].take(columns, axis=1))
            term.evaluate_rows(block, scores := np.empty((*block.shape, n_classes)))
            contributions[rows, columns] = scores

    row_size = -(-n_columns * n_classes // max(len(features.blocks), 1))
    _run_blocks(fill_block, n_rows, row_size, n_jobs)
    return contributions, values


def _explain_sparse(
    term: Term, table: CsrTable, n_classes: int, n_jobs: int | None
) -> tuple[SparseContributions, np.ndarray]:
    """Return the contributions of the stored values, and those values with duplicates summed."""
    blocks = [block for _, block in table.iter_canonical_blocks()]
    values = np.concatenate([block.data for block in blocks])
    indices = np.concatenate([block.indices for block in blocks])
    indptr = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]).cumsum()
    del blocks
    data = np.empty((len(values), n_classes))

    @np.errstate(over="ignore")
    def fill_block(entries: slice) -> None:
        block = _binarize_values(term, table, values[entries])
        data[entries] = term.evaluate_values(indices[entries], block)

    _run_blocks(fill_block, len(values), n_classes, n_jobs)
    return SparseContributions(data, indices, indptr, (*table.shape, n_classes)), values


def _read_unencoded_columns(
    model: Model, features: FeatureMetadata, X: Any, table: Table
) -> dict[int, EncodedColumn]:
    """Return the original values of each categorical column with a missing or unseen level."""
    columns = [j for j in features.levels if table.get_column(j).min() < 0]
    if not columns:
        return {}
    frame, originals = open_frame(X), {}
    indices = frame.find_columns(model.schema, columns, features.estimator_name)
    for j, index in zip(columns, indices, strict=True):
        cells = read_encoded_column(
            frame.get_column(index), model.schema.get_label(j), exact=True
        ).convert_to_levels()
        originals[j] = cells._replace(values=cells.values.copy())
    return originals


def _explain_documents(
    model: Model, matrix_model: Model, X: Any, n_jobs: int | None
) -> Explanation:
    """Explain a `TextNB` as the model of its documents' matrix, with a feature for each token."""
    scorer: Any = model.scorer
    table = scorer.reader.encode_table(X, n_jobs)
    matrix = scorer.blocks[0].term.tables[0].build_value_matrix(table.texts[0])
    result = explain(matrix_model, matrix, n_jobs)
    result.log_proba = scorer.score_table(table, LOG_PROBA, n_jobs)
    # Unlike a row of zeros, a document without a known token gets exactly the prior.
    is_empty = np.diff(matrix.indptr) == 0
    if is_empty.any() and matrix_model.spec.name != "MultinomialNB":
        absent = result._inputs.absent
        with np.errstate(invalid="ignore"):
            difference = np.where(np.isinf(result._prior), 0.0, scorer.log_prior - result._prior)
        absent = np.where(is_empty[:, None], difference, 0.0 if absent is None else absent)
        result._inputs = result._inputs._replace(absent=absent)
    return result


def explain(model: Model, X: Any, n_jobs: int | None) -> Explanation:
    """Compute the contribution of each value in X to each class's score."""
    if matrix_model := get_matrix_model(model):
        return _explain_documents(model, matrix_model, X, n_jobs)
    scorer, features = model.scorer, get_feature_metadata(model)
    table, n_classes = scorer.reader.encode_table(X, n_jobs), len(scorer.classes)
    log_proba = scorer.score_table(table, LOG_PROBA, n_jobs)  # validates X as `predict` does
    absent = None
    contributions: np.ndarray | SparseContributions
    if isinstance(table, CsrTable):
        ((_, term, _, _),) = features.blocks
        contributions, values = _explain_sparse(term, table, n_classes, n_jobs)
        if "explanation.zeros" not in model.derived:
            model.derived["explanation.zeros"] = ImplicitZeros(term, table.shape[1])
        if (zeros := model.derived["explanation.zeros"]).has_terms:
            absent = zeros.sum_terms(contributions.indptr, contributions.indices)
    else:
        contributions, values = _explain_dense(features, table, n_classes, n_jobs)
    originals = _read_unencoded_columns(model, features, X, table)
    for j, strings in table.texts.items() if isinstance(table, TextTable) else ():
        term, index, _ = features.locate_column(j)
        documents: Any = TextColumnValues(term.tables[index], strings)
        contributions[:, j] = documents.compute_contributions()  # type: ignore[index]
        originals[j] = EncodedColumn(TEXT, np.arange(len(strings)), documents)
    inputs = InputValues(values, absent, originals)
    return Explanation(
        scorer.classes.copy(), features, scorer.base.copy(), contributions, log_proba, inputs
    )
