"""Exported graphs in ONNX Runtime, or in the reference evaluator where that has no build."""

import datetime as dt
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from sklearn import naive_bayes
from sklearn.exceptions import NotFittedError

from fastnb import GaussianNB, MixedNB, TextNB, to_onnx
from tests.cases import GAUSSIAN
from tests.export.cases import (
    assert_matches_model,
    build_case,
    each_case,
    each_public_table,
    each_table_estimator,
    read_public_table,
)


def run_graph(graph, inputs):
    onnx.checker.check_model(graph, full_check=True)
    if find_spec("onnxruntime"):
        from onnxruntime import InferenceSession

        session = InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    else:
        session = ReferenceEvaluator(graph)
    return session.run(["label", "probabilities"], inputs)


def convert_cell(value):
    if isinstance(value, dt.date):
        return (np.datetime64(value) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return value.total_seconds() if isinstance(value, dt.timedelta) else value


def build_inputs(graph, X):
    inputs = {}
    for spec in graph.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(spec.type.tensor_type.elem_type)
        if isinstance(X, np.ndarray):
            return {spec.name: X.astype(dtype)}
        missing = "" if dtype.kind == "O" else np.nan
        values = X[spec.name.removesuffix("_")]
        inputs[spec.name] = np.array(
            [missing if v is None else convert_cell(v) for v in values], dtype
        )
    return inputs


def assert_graph_matches(model, X, **options):
    graph = to_onnx(model, **options)
    assert_matches_model(model, X, *run_graph(graph, build_inputs(graph, X)), tolerance=1e-5)


@each_case
def test_graph_matches_predict(case):
    assert_graph_matches(*build_case(case))


@each_table_estimator
@each_public_table
def test_public_tables_with_missing_cells(test_data, name, estimator):
    X, y = read_public_table(test_data, name)
    assert_graph_matches(estimator().fit(X, y), X)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_matrix_dtypes(family, dtype):
    X, y = family.draw_data(200, 30, dtype=dtype)
    assert_graph_matches(family.make_fastnb().fit(X, y), X, dtype=dtype)


@pytest.mark.parametrize(("offset", "unit"), [(1e5, 1), (0, 1e-25), (0, 1e25)])
def test_ill_conditioned_float32(offset, unit):
    X, y = GAUSSIAN.draw_data()
    X[y == 1, 1] += offset
    X = ((X + offset) * unit).astype("float32")
    model = GaussianNB(var_smoothing=0).fit(X, y)
    results = run_graph(to_onnx(model, dtype="float32"), {"X": X})
    assert results[1].dtype == np.float32
    assert_matches_model(model, X.astype(float), *results, tolerance=1e-5)


def test_missing_string_may_be_a_level():
    model = MixedNB().fit({"sky": ["", "", "sun"]}, [0, 0, 1])
    with pytest.warns(UserWarning, match="'' is a level of column 'sky'"):
        to_onnx(model)
    results = run_graph(to_onnx(model, missing_string="?"), {"sky": np.array(["", "?"], object)})
    assert_matches_model(model, {"sky": ["", None]}, *results, tolerance=1e-12)


@pytest.mark.parametrize(
    ("model", "X", "options", "message"),
    [
        (MixedNB(), {"a": ["x\0", "y"]}, {}, "Column 'a' cannot be exported"),
        (MixedNB(), {"a": [frozenset("x"), "y"]}, {}, "Column 'a' cannot be exported"),
        (MixedNB({"a": "ignore"}), {"a": [1, 2]}, {}, "uses no column"),
        (MixedNB({"b": "tokens"}), {"a": [1, 2], "b": ["to be", "or not"]}, {}, "'b'.*free text"),
        (TextNB(), ["to be", "or not"], {}, "TextNB.*free text"),
        (MixedNB(), {"a": [1, 2]}, {"dtype": "float32"}, "dtype must be"),
        (GaussianNB(), [[1], [2]], {"dtype": "int8"}, "dtype must be"),
    ],
)
@pytest.mark.filterwarnings("ignore:Every column is ignored")
def test_unsupported_models_raise(model, X, options, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(model.fit(X, [0, 1]), **options)


def test_only_fitted_fastnb_estimators_are_accepted():
    with pytest.raises(NotFittedError):
        to_onnx(GaussianNB())
    with pytest.raises(TypeError, match="fitted fastnb estimator"):
        to_onnx(naive_bayes.GaussianNB().fit([[1], [2]], [0, 1]))
