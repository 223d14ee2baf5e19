"""The `Term` interface, and the packing of parameters into kernel tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime import abi
from fastnb.runtime.abi import choose_group_width
from fastnb.runtime.memory import allocate_aligned


class PackingOptions(NamedTuple):
    """The input layout and output that a set of tables is packed for."""

    sparse: bool
    real: type  # the type of the arithmetic
    joint: bool  # if not, columns with the same parameters in every class are omitted


class ScorerVariant(NamedTuple):
    """How a scorer reads its input."""

    traversal: int  # from `abi`
    input_dtype: type
    value_flags: int


class PackedTerm(NamedTuple):
    """A term's tables, in the layout that the kernels read."""

    term: int | None  # from `abi`; None for a dense lookup
    base: np.ndarray  # each class's score before any term
    fields: dict[str, Any]  # of `abi.TermArguments`
    is_accurate: bool = True  # False if the parameters need float64, and the tables are float32

    def get_callbacks(self, options: PackingOptions, variant: ScorerVariant) -> dict[str, int]:
        """Return the fields of `abi.TermArguments` whose callbacks score with these tables."""
        width, (traversal, input_dtype, value_flags) = self.fields["group_width"], variant
        if self.term is None:
            return {"scorer": get_callback("score_lookup", width)}
        if options.sparse:
            return {"scorer": get_callback("score_entries", self.term, options.real, width)}
        conversion = input_dtype, options.real, value_flags & ~abi.CANONICAL
        if traversal == abi.BY_COLUMN:
            return {"scorer": get_callback("score_columns", self.term, *conversion)}
        is_single = traversal == abi.SINGLE
        return {
            "scorer": get_callback("score_rows", self.term, options.real, width, is_single),
            "stager": get_callback("stage_rows", *conversion),
            "copier": get_callback("read_dense", options.real, options.real),
        }


class Term:
    """The log-likelihood of some columns, as a sum of one term for each value.

    Attributes
    ----------
    value_flags : int
        The flags of `fastnb.runtime.abi` that values must pass.
    threshold : float
        For `abi.THRESHOLD`.
    """

    value_flags: int
    threshold: float = 0.0
    has_shared_terms = False

    @property
    def binary(self) -> bool:
        """Whether the kernels convert each value to 0 or 1."""
        return bool(self.value_flags & (abi.BINARY | abi.THRESHOLD))

    def pack_tables(self, options: PackingOptions, live: np.ndarray) -> PackedTerm:
        """Tables for the kernels. `live` marks the classes that can be predicted."""
        raise NotImplementedError

    def evaluate_shared_terms(self, values: np.ndarray) -> np.ndarray:
        """With `has_shared_terms`, compute the class-independent part that the tables omit."""
        raise NotImplementedError

    def evaluate_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The log-likelihood of ``values[i]`` in ``columns[i]``, indexed by [i, class]."""
        raise NotImplementedError

    def evaluate_rows(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write `evaluate_values` of whole rows to a contiguous `out` by [row, column, class]."""
        columns = np.tile(np.arange(values.shape[1]), len(values))
        out[:] = self.evaluate_values(columns, values.ravel()).reshape(out.shape)


class TermBlock(NamedTuple):
    """A term, the likelihood that describes it, and the columns that it scores."""

    likelihood: Any
    term: Term
    columns: np.ndarray | None = None  # None for all
    levels: Sequence[np.ndarray] | None = None  # of each column, if the term takes codes


def find_uninformative_columns(live: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
    """Return the indices of the columns whose `parameters` are equal in every `live` class."""
    mask = np.empty(parameters[0].shape[1], bool)
    mask.fill(True)
    for values in parameters:
        if not get_kernel("unmark_varying_columns")(values, live, *values.shape, mask):
            break
    return mask.nonzero()[0]


def allocate_table(
    allocate: Any, shape: tuple[int, ...], n_planes: int, options: PackingOptions
) -> dict[str, Any]:
    """Return the fields of `abi.TermArguments` that describe a new table for [score, column].

    One more column takes the padding of sparse rows.
    """
    n_scores, n_columns = shape
    width = choose_group_width(n_scores, options.real, options.sparse)
    table = allocate((-(-n_scores // width), n_columns + 1, n_planes, width), options.real)
    group_size = (n_columns + 1) * n_planes * width
    return {"table": table, "group_width": width, "group_size": group_size, "n_scores": n_scores}


def pack_planes(planes: Sequence[np.ndarray], options: PackingOptions) -> dict[str, Any]:
    """`allocate_table` for float64 parameters by [score, column]."""
    shape, transpose = planes[0].shape, get_kernel("transpose_groups", options.real)
    fields = allocate_table(allocate_aligned, shape, len(planes), options)
    table, width = fields["table"], fields["group_width"]
    for i, plane in enumerate(planes):
        assert plane.dtype == np.float64
        transpose(plane, *shape, table[:, :, i], width, len(planes) * width)
    return fields


def count_infinities(values: np.ndarray) -> np.ndarray:
    """Stack the finite [class, column] values on the signs of the infinite ones.

    Sums of products with these never compute 0 x infinity, or infinity - infinity.
    """
    infinite = np.isinf(values)
    return np.concatenate([np.where(infinite, 0, values), np.where(infinite, np.sign(values), 0)])


def split_base(base: np.ndarray, n_classes: int, gain: float) -> tuple[np.ndarray, dict[str, Any]]:
    """Split `base` into the initial values of the class scores and of the extra scores."""
    if len(base) == n_classes:
        return base, {}
    return base[:n_classes], {"extra_start": base[n_classes:].copy(), "extra_gain": gain}
