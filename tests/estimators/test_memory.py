"""Beyond the model, the labels and the result, a call needs a few blocks for each thread."""

import numpy as np
import pytest
import scipy.sparse as sp

from tests.cases import BERNOULLI, COMPLEMENT, LAYOUTS, MULTINOMIAL, SPARSE, draw_documents
from tests.memory import measure_peak_memory

N_JOBS = 2  # blocks are per thread, so the bounds hold for a known number of them
BLOCK_BYTES = N_JOBS * 4 * 2**20


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        ("C", "float64"),
        ("C", "float32"),
        ("C", "int64"),
        ("C", "uint8"),
        ("C", "float16"),
        ("C", ">f8"),
        ("fortran", "float64"),
        ("strided-columns", "float64"),
        ("unaligned", "float64"),
        ("memory-map", "float64"),
        ("csr", "float64"),
        ("csr", "float32"),
        ("csr-int64", "int64"),
    ],
)
def test_no_call_copies_its_input(family, layout, dtype):
    X, y = family.draw_data(500, 200, dtype=dtype)
    # Stacking CSR blocks is much faster than converting the tiled array.
    stack = sp.vstack if layout in SPARSE else np.vstack
    block = sp.csr_array(X) if layout in SPARSE else X
    X, y = LAYOUTS[layout](stack([block] * 110)), np.tile(y, 110)
    model = family.make_fastnb(n_jobs=N_JOBS)
    max_bytes = BLOCK_BYTES + 4 * y.nbytes
    assert max_bytes < len(y) * 200  # not even one byte for each cell
    assert measure_peak_memory(lambda: model.fit(X, y)) < max_bytes
    assert measure_peak_memory(lambda: model.predict(X)) < max_bytes
    assert measure_peak_memory(lambda: model.predict_proba(X)) < max_bytes


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_only_the_result_scales_with_rows_times_classes(family, layout):
    X, y = family.draw_data(20_000, 4, 100)
    X, result_bytes = LAYOUTS[layout](X), 20_000 * 100 * 8
    model = family.make_fastnb(n_jobs=N_JOBS)
    max_bytes = BLOCK_BYTES + 4 * y.nbytes
    assert measure_peak_memory(lambda: model.fit(X, y)) < max_bytes
    assert measure_peak_memory(lambda: model.predict(X)) < max_bytes
    assert measure_peak_memory(lambda: model.score(X, y)) < max_bytes
    assert measure_peak_memory(lambda: model.predict_proba(X)) < result_bytes + max_bytes
    assert measure_peak_memory(lambda: model.predict_log_proba(X)) < result_bytes + max_bytes


def test_a_small_fit_with_many_classes_is_small(family):
    X, y = np.ones((2000, 4)), np.arange(2000) % 500
    assert measure_peak_memory(lambda: family.make_fastnb().fit(X, y)) < 1e6


@pytest.mark.parametrize("layout", ["csr", "csr-repeated", "csc", "coo"])
def test_sparse_input_is_never_made_dense(family, layout):
    y = np.arange(20_000) % 2
    X = LAYOUTS[layout](draw_documents(np.random.default_rng(0), y, 5_000, 3))
    model = family.make_fastnb(n_jobs=N_JOBS)
    assert measure_peak_memory(lambda: model.fit(X, y).predict_proba(X)) < 20_000 * 5_000 / 5


@pytest.mark.parametrize("layout", ["coo", "coo-by-column"])
def test_sorted_coo_is_not_copied(layout):
    X, y = MULTINOMIAL.draw_data(5_000, 400)
    X = LAYOUTS[layout](X)
    assert (
        measure_peak_memory(lambda: MULTINOMIAL.make_fastnb(n_jobs=N_JOBS).fit(X, y))
        < X.data.nbytes
    )


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_single_row_memory_is_far_below_the_model_size(family, layout):
    X, y = family.draw_data(800, 1000, 400, dtype="bool")
    model, row = family.make_fastnb().fit(X, y), LAYOUTS[layout](X[:1].astype(float))
    table_bytes = 400 * 1000 * 8
    assert measure_peak_memory(lambda: model.predict_proba(row)) < table_bytes / 10
    assert measure_peak_memory(lambda: model.partial_fit(row, y[:1])) < table_bytes / 4


@pytest.mark.parametrize("family", [MULTINOMIAL, COMPLEMENT, BERNOULLI], ids=repr)
def test_sparse_batch_memory_is_far_below_the_vocabulary_size(family):
    y = np.arange(40) % 4
    X = draw_documents(np.random.default_rng(0), y, 500_000, 20)
    model = family.make_fastnb().fit(X, y)
    assert measure_peak_memory(lambda: model.partial_fit(X, y)) < 500_000
