"""Arrow columns: dictionaries, chunks, binary types and saved pandas indexes."""

import uuid

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes

import fastnb
from fastnb import CategoricalNB, GaussianNB, MixedNB
from fastnb.inputs.factorize import _concatenate_indices, factorize

Y = [0, 0, 1, 1]


def assert_same_as_list(column, values):
    y, expected_X = np.arange(len(values)) % 2, {"x": values}
    expected = MixedNB(columns={"x": "categorical"}).fit(expected_X, y).predict_proba(expected_X)
    table = pa.table({"x": column})
    model = MixedNB(columns={"x": "categorical"}).fit(table, y)
    assert_allclose(model.predict_proba(table), expected)
    assert_allclose(model.predict_proba(expected_X), expected)


@given(seed=st.integers(0, 10**6), index_type=st.sampled_from(["int8", "uint8", "int64", "uint64"]))
def test_factorize_decodes_any_chunked_dictionary(seed, index_type):
    """Dictionaries differ by chunk and hold nulls, duplicates and unused entries."""
    rng, chunks = np.random.default_rng(seed), []
    for _ in range(rng.integers(1, 6)):
        entries = [None if i % 50 == 0 else f"v{i}" for i in rng.integers(400, size=120)]
        indices = rng.integers(120, size=rng.integers(200))
        indices = pa.array(indices, index_type, mask=rng.random(len(indices)) < 0.1)
        chunk = pa.DictionaryArray.from_arrays(indices, pa.array(entries, pa.string()))
        chunks += [chunk, chunk.slice(len(chunk) // 2)]
    column = pa.chunked_array([*chunks, pa.array(["last"]).cast(chunks[0].type)])
    codes, levels = factorize(column)
    assert len(set(levels)) == len(levels)
    assert [None if code < 0 else levels[code] for code in codes] == column.to_pylist()


def test_shared_dictionary_is_hashed_once():
    column = pa.array([f"v{i}" for i in range(500)]).dictionary_encode()
    codes, dictionaries = _concatenate_indices([column.slice(i, 5) for i in range(0, 500, 5)])
    assert len(dictionaries) == 1
    assert_array_equal(codes, np.arange(500))


@pytest.mark.parametrize("null_encoding", ["mask", "encode"])
@pytest.mark.parametrize("values", [["a", None, "b", "a"], [3, None, 5, 3], [0.5, None, 1.5, 0.5]])
def test_dictionary_null_is_missing(values, null_encoding):
    parts = values[:2], values[2:]
    chunks = [pa.array(part).dictionary_encode(null_encoding) for part in parts]
    assert_same_as_list(pa.chunked_array(chunks), values)


@pytest.mark.parametrize("null_encoding", ["mask", "encode"])
@pytest.mark.parametrize("convert", [lambda table: table, lambda table: table.to_batches()[0]])
def test_drop_in_rejects_dictionary_null(null_encoding, convert):
    column = pa.array([1, 2, 3, None]).dictionary_encode(null_encoding)
    with pytest.raises(ValueError, match="NaN"):
        CategoricalNB().fit(convert(pa.table({"code": column})), Y)
    with pytest.raises(ValueError, match="NaN"):
        CategoricalNB().fit(pd.DataFrame({"code": pd.arrays.ArrowExtensionArray(column)}), Y)
    with pytest.raises(ValueError, match="NaN"):
        CategoricalNB().fit([[0]] * 4, Y, pa.chunked_array([column]))
    with pytest.raises(ValueError, match="NaN"):
        CategoricalNB().fit([[0]] * 4, column)


def test_drop_in_reads_dictionary_values():
    model = GaussianNB().fit(pa.table({"x": pa.array([7, 9, 1, 3]).dictionary_encode()}), Y)
    assert_array_equal(model.theta_, [[8], [2]])


@pytest.mark.parametrize("row_count", [6, 300])
@pytest.mark.parametrize(
    "data_type", [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(16), pa.uuid()]
)
def test_binary_and_uuid_columns_are_levels(data_type, row_count):
    identifiers = [uuid.UUID(int=2**127 + 255), uuid.UUID(int=2**127), None] * (row_count // 3)
    encoded = [identifier and identifier.bytes for identifier in identifiers]
    values = identifiers if data_type == pa.uuid() else encoded
    assert_same_as_list(pa.array(encoded, data_type), values)


@pytest.mark.parametrize("estimator_type", [GaussianNB, MixedNB])
@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow, nw.from_native])
def test_saved_index_is_not_a_feature(estimator_type, convert):
    frame = pd.DataFrame({"x": [1.0, 3, 2, 4]}, index=[10, 12, 91, 90])
    table = convert(pa.Table.from_pandas(frame))
    assert table.shape == (4, 2)
    model = estimator_type().fit(table, Y)
    assert model.feature_names_in_.tolist() == ["x"]
    expected = estimator_type().fit(frame, Y).predict_proba(frame)
    assert_allclose(model.predict_proba(table), expected)
    assert_allclose(model.compile().predict_proba(table), expected)
    assert model.partial_fit(table, Y).class_count_.sum() == 8


def test_model_trained_on_saved_index_still_reads_it():
    table = pa.Table.from_pandas(pd.DataFrame({"x": [1.0, 3, 2, 4]}, index=[10, 12, 91, 90]))
    reference = naive_bayes.GaussianNB().fit(table, Y)
    model = fastnb.from_sklearn(reference)
    assert_allclose(model.predict_proba(table), reference.predict_proba(table), atol=1e-12)


@pytest.mark.parametrize("container", ["string", "large_string", "string_view", "polars", "pandas"])
@pytest.mark.parametrize("n_levels", [1, 40, 2048, 2049])
def test_long_string_columns_factorize_to_their_values(container, n_levels):
    rng = np.random.default_rng(n_levels)
    # Levels share long prefixes, and their lengths cross every boundary of the kernel.
    stems = ["", "é", "a\0", *("x" * length for length in (11, 12, 30, 31, 32, 63, 64, 100))]
    levels = [stems[i % len(stems)] + (str(i) if i >= len(stems) else "") for i in range(n_levels)]
    values = [*levels, *rng.choice(np.array([*levels, None], object), 9000)]
    if container == "polars":
        column = pl.concat([pl.Series(values[:777]), pl.Series(values[777:])], rechunk=False)
    elif container == "pandas":
        column = pd.Series(values, dtype="str")
    else:
        array = pa.array(["unused"] * 3 + values, container)
        column = pa.chunked_array([array[3:10], array[10:10], array[10:]])
    codes, found = factorize(column)
    assert sorted(found) == sorted(levels)
    assert [None if code < 0 else found[code] for code in codes] == values
