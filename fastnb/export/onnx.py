"""Build the ONNX graph of a model."""

import warnings
from functools import reduce
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

import fastnb
from fastnb.export.formula import Formula, InputColumn, LinearBlock, LookupBlock, QuadraticBlock

_OPSETS = helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 4)
_LOOKUP_GROUP_SIZE = 64
_OUTPUTS = "label", "probabilities"
# The largest squared distance from a class's mean to the column's centre, in units of the
# class's scale, at which expanding the square still gives probabilities to 1e-5.
_MAX_EXPANDED_SHIFT = {np.dtype("float64"): 1e6, np.dtype("float32"): 8.0}


class _GraphBuilder:
    """Collects nodes. A string argument names a tensor; any other becomes an initializer."""

    def __init__(self, input_names: list[str], dtype: np.dtype) -> None:
        self.dtype = dtype  # of the arithmetic
        self.integer_inputs: set[str] = set()  # category codes, which need no cast to `dtype`
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        reserved = set(input_names)
        self._names = (name for i in count() if (name := f"_{i}") not in reserved)

    def add_constant(self, array: np.ndarray) -> str:
        self.initializers.append(numpy_helper.from_array(array, next(self._names)))
        return self.initializers[-1].name

    def _add_operand(self, array: np.ndarray) -> str:
        return self.add_constant(array.astype(self.dtype) if array.dtype.kind == "f" else array)

    def add_node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._add_operand(np.asarray(x)) for x in inputs]
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_cast(self, x: str, dtype: DTypeLike, output: str = "") -> str:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add_node("Cast", x, output=output, to=to)

    def add_sum(self, terms: list[Any]) -> str:
        return reduce(lambda total, term: self.add_node("Add", total, term), terms)


def _score_linear(graph: _GraphBuilder, block: LinearBlock, x: str, has_missing: bool) -> list[Any]:
    x, terms = _add_offsets(graph, x, block.offsets, has_missing)
    if block.threshold is not None:
        x = graph.add_cast(graph.add_node("Greater", x, block.threshold), graph.dtype)
    return [graph.add_node("MatMul", x, block.weights.T), *terms]


def _add_offsets(
    graph: _GraphBuilder, x: str, offsets: np.ndarray, has_missing: bool
) -> tuple[str, list[Any]]:
    """Return x with 0 for missing values, and the sum of the present values' offsets."""
    if not has_missing:
        return x, [offsets.sum(axis=1)]
    is_missing = graph.add_node("IsNaN", x)
    is_present = graph.add_cast(graph.add_node("Not", is_missing), graph.dtype)
    filled = graph.add_node("Where", is_missing, 0.0, x)
    return filled, [graph.add_node("MatMul", is_present, offsets.T)]


def _compute_centres(block: QuadraticBlock, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's centre, and whether its square can be expanded in `dtype`."""
    totals = block.scales.sum(axis=0)
    limits = np.finfo(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        centres = (block.means * block.scales).sum(axis=0) / np.where(totals, totals, 1)
        centres = centres.astype(dtype).astype(np.float64)
        shifts = ((block.means - centres) * block.scales) ** 2
    in_range = (totals == 0) | ((totals > limits.tiny**0.25) & (totals < limits.max**0.25))
    return centres, in_range & (shifts <= _MAX_EXPANDED_SHIFT[dtype]).all(axis=0)


def _score_quadratic(
    graph: _GraphBuilder, block: QuadraticBlock, x: str, has_missing: bool
) -> list[Any]:
    """Use two matrix products for the columns where they cause no cancellation."""
    add = graph.add_node
    centres, is_expanded = _compute_centres(block, graph.dtype)
    centres = np.where(is_expanded, centres, 0)
    scales, means = block.scales * is_expanded, block.means - centres
    offsets = block.offsets - (means * scales) ** 2
    centred, terms = _add_offsets(graph, add("Sub", x, centres), offsets, has_missing)
    if not is_expanded.all():
        indices = (~is_expanded).nonzero()[0]
        rows = add("Unsqueeze", add("Gather", x, indices, axis=1), [1])
        z = add("Mul", add("Sub", rows, block.means[:, indices]), block.scales[:, indices])
        if has_missing:
            z = add("Where", add("IsNaN", z), 0.0, z)
        terms.append(add("Neg", add("ReduceSumSquare", z, [2], keepdims=0)))
    if not scales.any(axis=0).all():  # unused columns must not overflow
        centred = add("Mul", centred, scales.any(axis=0) * 1.0)
    squares = add("MatMul", add("Mul", centred, centred), -(scales**2).T)
    return [squares, add("MatMul", centred, (2 * means * scales * scales).T), *terms]


def _search_cuts(graph: _GraphBuilder, x: str, cuts: list[np.ndarray]) -> str:
    """Count the cuts below each value, by a binary search over all columns at once."""
    add, sizes = graph.add_node, np.array([len(own) for own in cuts])
    values = graph.add_constant(np.concatenate([np.append(own, np.inf) for own in cuts]))
    ends = np.cumsum(sizes + 1) - 1
    index = starts = graph.add_constant(ends - sizes)
    for bit in reversed(range(max(int(sizes.max()).bit_length(), 1))):
        probe = add("Min", add("Add", index, 2**bit - 1), ends)
        is_above = add("Greater", x, add("Gather", values, probe))
        index = add("Where", is_above, add("Add", probe, 1), index)
    return add("Sub", index, starts)


def _sum_table_rows(graph: _GraphBuilder, tables: list[np.ndarray], slots: str) -> str:
    """Sum ``tables[j][slots[:, j]]``, in groups of columns to bound the temporaries."""
    add, sums = graph.add_node, []
    for start in range(0, len(tables), _LOOKUP_GROUP_SIZE):
        group = tables[start : start + _LOOKUP_GROUP_SIZE]
        bounds = [start], [start + len(group)], [1]
        indices = slots if len(group) == len(tables) else add("Slice", slots, *bounds)
        indices = add("Reshape", add("Add", indices, np.cumsum([0, *map(len, group[:-1])])), [-1])
        # In ONNX Runtime this operator is twice as fast as Gather.
        rows = add("ArrayFeatureExtractor", np.concatenate(group).T, indices, domain="ai.onnx.ml")
        rows = add("Reshape", rows, [group[0].shape[1], -1, len(group)])
        sums.append(add("ReduceSum", rows, [2], keepdims=0))
    return add("Transpose", graph.add_sum(sums))


def _score_lookup(graph: _GraphBuilder, block: LookupBlock, x: str, has_missing: bool) -> list[Any]:
    add, unseen = graph.add_node, np.array([len(table) - 2 for table in block.tables])
    is_coded = np.array([cuts is None for cuts in block.cuts])
    if is_coded.any():
        codes = add("Where", add("IsNaN", x), 0.0, x) if has_missing else x
        codes = add("Min", codes, unseen if x in graph.integer_inputs else unseen * 1.0)
        slots = add("Clip", graph.add_cast(codes, np.int64), 0)
    if not is_coded.all():
        bins = _search_cuts(graph, x, [np.empty(0) if c is None else c for c in block.cuts])
        slots = add("Where", is_coded, slots, bins) if is_coded.any() else bins
    if has_missing:
        slots = add("Where", add("IsNaN", x), unseen + 1, slots)
    terms = [_sum_table_rows(graph, block.tables, slots)]
    if block.pairs:
        cells = []
        for side in (0, 1):
            strides = [1 if side else pair.table.shape[1] for pair in block.pairs]
            maps = [p.codes[side] * n for p, n in zip(block.pairs, strides, strict=True)]
            own = add("Gather", slots, [pair.indices[side] for pair in block.pairs], axis=1)
            own = add("Add", own, np.cumsum([0, *map(len, maps[:-1])]))
            cells.append(add("Gather", np.concatenate(maps), own))
        tables = [pair.table.reshape(-1, pair.table.shape[2]) for pair in block.pairs]
        terms.append(_sum_table_rows(graph, tables, graph.add_sum(cells)))
    return terms


_SCORERS: dict[type, Any] = {
    LinearBlock: _score_linear,
    QuadraticBlock: _score_quadratic,
    LookupBlock: _score_lookup,
}


def _choose_input_dtype(column: InputColumn) -> np.dtype:
    """Return float64 unless the levels are strings, or integers that it would round."""
    if column.has_string_levels:
        return np.dtype(object)
    if not column.has_large_integer_levels:
        return np.dtype(np.float64)
    if np.array(column.levels).dtype != np.int64:
        raise ValueError(f"Column {column.name!r} cannot be exported: its levels exceed int64.")
    return np.dtype(np.int64)


def _encode_column(graph: _GraphBuilder, column: InputColumn, x: str, missing_string: str) -> str:
    """Return a column of numbers or level indices, with NaN for missing values."""
    if column.levels is not None:
        dtype, n_levels = _choose_input_dtype(column), len(column.levels)
        levels: list[Any] = list(column.levels)
        if column.has_string_levels and missing_string in levels:
            warnings.warn(
                f"missing_string={missing_string!r} is a level of column {column.name!r}, and is "
                "scored as that level. Pass another missing_string.",
                stacklevel=3,
            )
        elif column.has_string_levels:
            levels.append(missing_string)
        keys = (
            {"keys_strings": levels}
            if column.has_string_levels
            else {"keys_tensor": numpy_helper.from_array(np.array(levels, dtype))}
        )
        options: dict[str, Any] = {"values_int64s": range(len(levels)), "default_int64": -1, **keys}
        codes = graph.add_node("LabelEncoder", x, domain="ai.onnx.ml", **options)
        codes = graph.add_node("Gather", np.r_[:n_levels, np.nan, n_levels], codes)
        if dtype == np.float64:
            codes = graph.add_node("Where", graph.add_node("IsNaN", x), np.nan, codes)
        x = codes
    return graph.add_node("Unsqueeze", x, [1])


def _sum_scores(graph: _GraphBuilder, formula: Formula, terms: list[list[Any]]) -> str:
    """Sum the blocks' terms and the intercept, and resolve infinite scores as `predict` does."""
    add, n_classes = graph.add_node, len(formula.classes)
    intercept, finite, signs = formula.intercept, [], []
    for block, own in zip(formula.blocks, terms, strict=True):
        if block.n_scores > n_classes:
            total = graph.add_sum(own)
            finite.append(add("Slice", total, [0], [n_classes], [1]))
            signs.append(add("Slice", total, [n_classes], [block.n_scores], [1]))
        else:
            finite += [term for term in own if isinstance(term, str)]
            intercept = intercept + sum(term for term in own if not isinstance(term, str))
    scores = graph.add_sum([*finite, intercept])
    if not signs:
        return scores
    sign = graph.add_sum(signs)
    scores = add("Where", add("Less", sign, 0.0), -np.inf, scores)
    top = add("ReduceMax", scores, [1])
    scores = add("Where", add("Greater", top, -np.inf), scores, formula.log_prior)
    certain = add("Where", add("Greater", sign, 0.0), 0.0, -np.inf)
    return add("Where", add("Greater", add("ReduceMax", sign, [1]), 0.0), certain, scores)


def _convert_labels(classes: np.ndarray) -> np.ndarray:
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind in "iu" and labels.max() <= np.iinfo(np.int64).max:
        return labels.astype(np.int64)
    if labels.dtype.kind in "bu":
        return labels
    return labels.astype(np.float64) if labels.dtype.kind == "f" else labels.astype(str).astype("O")


def _describe_tensor(name: str, dtype: np.dtype, *shape: int) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, element_type, ["n_rows", *shape])


def _choose_input_names(formula: Formula) -> list[str]:
    """Return the column names, with underscores appended to any that is empty or taken."""
    taken = {"", *_OUTPUTS}
    names = []
    for column in formula.inputs.values():
        name = column.name
        while name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return names


def to_onnx(
    model: Any, *, dtype: DTypeLike = "float64", missing_string: str = ""
) -> onnx.ModelProto:
    """Export a fitted estimator as an ONNX model with the outputs label and probabilities.

    Parameters
    ----------
    model : fitted fastnb estimator
        A drop-in gets one input, the matrix ``X``. `MixedNB` and `WeightedNB` get one
        1-D input per column that they use: strings for text, and otherwise float64, with
        dates and durations in seconds and NaN for a missing value.
    dtype : {"float64", "float32", "int64"}, default="float64"
        The element type of ``X``. With float32, the probabilities are float32 too.
    missing_string : str, default=""
        The value that marks a missing cell in a string input.

    Returns
    -------
    onnx.ModelProto

    Raises
    ------
    ValueError
        If a column cannot be exported, such as one of free text.

    Examples
    --------
    >>> import fastnb
    >>> model = fastnb.MixedNB().fit({"sky": ["sun", "rain"], "heat": [30, 12]}, ["dry", "wet"])
    >>> [value.name for value in fastnb.to_onnx(model).graph.input]
    ['sky', 'heat']
    """
    formula, dtype = Formula(model), np.dtype(dtype)
    choices = ["float64", "float32", "int64"] if formula.takes_matrix else ["float64"]
    if dtype.name not in choices:
        raise ValueError(f"dtype must be one of {choices} for {formula.name}, not {dtype.name!r}.")
    if not formula.inputs:
        raise ValueError("The model uses no column, so its ONNX graph would have no input.")
    result_dtype = np.dtype(np.float32 if dtype == np.float32 else np.float64)
    quadratics = [block for block in formula.blocks if isinstance(block, QuadraticBlock)]
    is_stable = all(_compute_centres(block, result_dtype)[1].all() for block in quadratics)
    names = ["X"] if formula.takes_matrix else _choose_input_names(formula)
    graph = _GraphBuilder(names, result_dtype if is_stable else np.dtype(np.float64))

    if formula.takes_matrix:
        inputs = [_describe_tensor("X", dtype, len(formula.inputs))]
        if dtype == np.int64 and isinstance(formula.blocks[0], LookupBlock):
            graph.integer_inputs.add("X")
        matrices = [
            "X"
            if dtype == graph.dtype or graph.integer_inputs
            else graph.add_cast("X", graph.dtype)
        ]
    else:
        inputs, columns = [], {}
        for name, (j, column) in zip(names, formula.inputs.items(), strict=True):
            inputs.append(_describe_tensor(name, _choose_input_dtype(column)))
            columns[j] = _encode_column(graph, column, name, missing_string)
        matrices = [
            graph.add_node("Concat", *(columns[j] for j in block.columns), axis=1)
            for block in formula.blocks
        ]
    terms = [
        _SCORERS[type(block)](graph, block, x, not formula.takes_matrix)
        for block, x in zip(formula.blocks, matrices, strict=True)
    ]
    scores, labels = _sum_scores(graph, formula, terms), _convert_labels(formula.classes)
    best = graph.add_node("ArgMax", scores, axis=1, keepdims=0)
    graph.add_node("Gather", graph.add_constant(labels), best, output="label")
    graph.add_cast(graph.add_node("Softmax", scores, axis=1), result_dtype, "probabilities")
    outputs = [
        _describe_tensor("label", labels.dtype),
        _describe_tensor("probabilities", result_dtype, len(labels)),
    ]
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, formula.name, inputs, outputs, graph.initializers),
        opset_imports=_OPSETS,
        producer_name="fastnb",
        producer_version=fastnb.__version__,
    )
