"""Imports point one way, and the call path of a fit stays short."""

import ast
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np

from fastnb import GaussianNB

PACKAGE = Path(__file__).parents[1] / "fastnb"
# Lowest first. The other packages and modules are above these, in any order without a cycle.
LAYERS = [
    *("escaping", "runtime", "kernels", "inputs", "statistics", "scoring", "likelihoods"),
    *("weighting", "model", "model_file", "predictor", "explanation", "estimators"),
]


def iter_imports(node, include_functions):
    """Yield the dotted names that `node` imports, outside `if TYPE_CHECKING`."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    elif include_functions or not isinstance(node, ast.FunctionDef):
        for child in ast.iter_child_nodes(node):
            yield from iter_imports(child, include_functions)


def list_imports(include_functions=True):
    """Return (top-level package or module, imported name) for every import below the root."""
    return [
        (path.relative_to(PACKAGE).with_suffix("").parts[0], name)
        for path in PACKAGE.rglob("*.py")
        if path != PACKAGE / "__init__.py"
        for name in iter_imports(ast.parse(path.read_text("utf-8")), include_functions)
    ]


def build_import_graph():
    graph = {}
    for layer, name in list_imports():
        if name.startswith("fastnb.") and name != "fastnb.__version__":
            graph.setdefault(layer, set()).update({name.split(".")[1]} - {layer})
    return graph


def test_each_layer_imports_only_from_lower_layers():
    graph = build_import_graph()
    upward = {layer: graph.get(layer, set()) - {*LAYERS[:i]} for i, layer in enumerate(LAYERS)}
    assert {layer: names for layer, names in upward.items() if names} == {}


def test_there_is_no_import_cycle():
    TopologicalSorter(build_import_graph()).prepare()  # raises CycleError


def test_layers_below_the_estimators_load_without_scikit_learn():
    users = {layer for layer, name in list_imports(False) if name.startswith("sklearn")}
    assert users.intersection(LAYERS) == {"estimators"}


def test_a_warm_gaussian_fit_calls_few_functions():
    X, y = np.random.default_rng(0).normal(size=(1000, 10)), np.arange(1000) % 3
    GaussianNB().fit(X, y)
    functions = set()

    def record_call(frame, event, argument):
        code = frame.f_code
        is_ours = code.co_filename.startswith(str(PACKAGE))
        if event == "call" and is_ours and code.co_name != "<genexpr>":
            functions.add((code.co_filename, code.co_qualname))

    sys.setprofile(record_call)
    try:
        GaussianNB().fit(X, y)
    finally:
        sys.setprofile(None)
    assert 0 < len(functions) <= 48
    assert len({filename for filename, _ in functions}) <= 14
