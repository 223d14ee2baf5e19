"""The flags, sizes and structs that Python and the kernels share."""

import functools
from typing import Any

import numpy as np

from fastnb.runtime.cpu import LANES, REGISTER_BYTES
from fastnb.runtime.memory import Bytes, Floats, Int32s, Ints, Struct

# Value flags: what kernels check in each value, and how they convert it. Infinity never passes.
FINITE = 0
MISSING = 1  # NaN is a missing cell, not an error
NON_NEGATIVE = 2
BINARY = 4  # only 0 and 1
THRESHOLD = 8  # becomes 1 above a threshold, and 0 otherwise
MISSING_IS_ZERO = 16
CODE = 32  # truncated to an integer, which must not be negative
CANONICAL = 64  # duplicate entries of a sparse row must be summed first
NEGATIVE_IS_MISSING = 128  # codes mark a missing cell with -1
BOUNDED = 256  # at most `MAX_MAGNITUDE` in magnitude

MAX_MAGNITUDE = 1e140  # no sum of values this large, or of their products in pairs, overflows
FLOAT32_SHIFT = 32  # the largest b of a square at which float32 still gives five digits

# Status flags, which kernels return.
BAD_VALUE = 1
BAD_INDEX = 2
FRACTIONAL = 4
OVERFLOW = 8  # a code exceeds its column's slots, or float32 cannot decide a result

LABEL, PROBA, LOG_PROBA, JOINT = range(4)  # the outputs of scoring

# How dense rows are scored: a tile with lanes across rows or across classes, or one at a time.
BY_COLUMN, BY_ROW, SINGLE = range(3)

# What a value x adds to a score, with a, b and c the class's parameters for its column.
LINEAR = 0  # a x
LINEAR_OFFSET = 1  # a x + b; skips NaN
SQUARE = 2  # -(a x + b) ** 2
SQUARE_OFFSET = 3  # c - (a x + b) ** 2; skips NaN
PARAMETERS = (1, 2, 2, 3)

# The planes of moments. The mean is kept as a sum of two floats, since data far from zero would
# otherwise lose digits of the variance to its rounding.
WEIGHT, MEAN, RESIDUAL, SQUARES = range(4)

TILE_BYTES = 4 * REGISTER_BYTES  # one class's scores for the rows that are scored together
TILE = TILE_BYTES // 8  # those rows, in float64
PANEL = 32  # columns of a tile that are read together
LINE_ROWS = 128  # rows of a column that are transposed together
STACK_BYTES = 1 << 15  # the largest scoring workspace that needs no allocation
MAX_SPARSE_WIDTH = 32  # classes in a group, for sparse rows

ENTRY_LANES = 2 * LANES
ENTRY_PADDING = 48  # entries that may be read past the last in the workspace
SPARSE_ROWS = 32  # the most that are read at once
MAX_ESTIMATED_ENTRIES = 1024  # of a sparse row whose label is estimated in float32

STRIP_BITS = 5
STRIP_CELLS = 1 << STRIP_BITS  # float64 values in a prefetched strip
LONG_ROW = 8192  # bytes from which the rows of a tile are prefetched in parallel, not in order

# What `read_number_rows` has found. The last includes integers that float64 would round.
HAS_FLOAT, HAS_INT, HAS_BOOL, HAS_NONE, HAS_OTHER = (1 << bit for bit in range(5))

SMALL_LABEL_LIMIT = 1 << 11  # whole labels of a smaller magnitude index a table
MAX_DISTINCT = 1 << 14  # items that `factorize_items` numbers


def get_tile_rows(compute_dtype: Any) -> int:
    """Return how many rows are scored together. Scores are stored by class, a tile apart."""
    return TILE_BYTES // np.dtype(compute_dtype).itemsize


def get_lanes(compute_dtype: Any) -> int:
    """Return how many values a register holds."""
    return REGISTER_BYTES // np.dtype(compute_dtype).itemsize


@functools.cache
def choose_group_width(n_scores: int, compute_dtype: Any, is_sparse: bool) -> int:
    """Return how many classes are adjacent in a table.

    A dense group has at most three vectors, so that the totals of four rows stay in registers.
    """
    lanes = get_lanes(compute_dtype)
    if is_sparse and n_scores > 4:
        unit, groups = max(4, LANES), -(-n_scores // MAX_SPARSE_WIDTH)
        return -(-n_scores // (groups * unit)) * unit
    if is_sparse or n_scores <= lanes:
        return max(2, 1 << (n_scores - 1).bit_length())
    is_shorter = -n_scores % (3 * lanes) - -n_scores % (2 * lanes) > n_scores // 16
    return (2 if is_shorter else 3) * lanes


class InputView(Struct):
    """The location of the rows: one strided array, separate columns, or a CSR matrix."""

    reader: int  # the callback `read_dense` or `read_sparse` for the dtype of `data`
    copier: int  # the reader that converts nothing, which a plain copy can replace
    data: Bytes
    row_stride: int
    column_stride: int
    columns: Ints  # separate columns: the address, stride and reader of each
    width: int
    indptr: Bytes
    indices: Bytes
    # The next four are one thread's workspace for the entries of `chunk_rows` sparse rows.
    chunk_rows: int
    entry_columns: Int32s
    entry_values: Floats
    seen: Int32s  # a hash table for finding duplicate entries
    checker: int  # the callback `check_entries`
    # `read_sparse` sets these four for `prefetch_entries`.
    next_indices: Bytes
    next_data: Bytes
    index_size: int
    item_size: int
    owner: Any  # keeps alive the memory of fields that are given as addresses


class AccumulateArguments(Struct):
    """One thread's labels, accumulators and workspace."""

    codes: Bytes  # the class of each row, as int32
    code_stride: int
    weights: Floats  # null for all 1
    n_classes: int
    columns: Ints  # indices into the input's; null for all
    n_columns: int
    threshold: float
    cells: Floats
    pitch: int  # between planes; whole vectors of columns
    class_counts: Floats
    order: Ints  # sparse rows sorted by class; null for their own order
    slot_reader: int  # the callback `read_slots` for an array of codes, or 0
    sorter: int  # the callback `sort_by_class`
    stager: int  # with `staging`, the callback `stage_panel`
    block_rows: int  # sorted by class at a time
    panel: int  # columns converted at a time
    prefetched_bytes: int  # of the next block, for each cell; with 0, each row prefetches itself
    workspace: Ints  # for the sort: n_classes + 2 + 2 * block_rows
    staging: Floats  # for converted rows: (block_rows + LANES) * panel
    strips: Ints  # with `staging`, the output of `list_strips`


class TermArguments(Struct):
    """The tables of some columns that share a term.

    `table` is indexed by [group of classes, column or slot, parameter, class in the group], so
    that one column's parameters for adjacent classes are one vector. The parameters that fill
    the last group are not used.
    """

    scorer: int  # the callback that adds this block's terms to the scores
    table: Bytes
    group_width: int
    group_size: int  # in elements
    n_scores: int  # the classes, or twice as many with `extra_start`
    n_columns: int
    columns: Ints  # indices into the input's; null for all
    value_flags: int
    threshold: float
    centres: Bytes  # subtracted from the values first; may be null
    stager: int  # for `score_rows`: the callback `stage_rows`
    copier: int  # for `score_rows`: the reader of values that it can use in place
    starts: Bytes  # for `score_rows` on tiles: each score before any term, padded to whole groups
    first_slots: Int32s  # lookups: where each column's slots start; its last is for no evidence
    slot_reader: int  # lookups: the callback `read_slots` for an array of codes, or 0
    cuts: Floats  # binned lookups: the upper edge of each slot
    # A second score for each class is summed separately, multiplied by the gain and added. It
    # counts infinite terms, or holds terms so large that they would absorb the others.
    extra_start: Floats
    extra_gain: float
    tile_pitch: int  # bytes between the scores of a band's tiles; 0 for bands of one tile
    is_single: int  # whether rows are scored one at a time
    has_fast_l3: int  # see `cpu.HAS_FAST_L3`


class ScoringPlan(Struct):
    """The callbacks and tables that turn rows into one kind of output."""

    loop: int  # the callback `score_range` or `estimate_labels`
    write_output: int
    copier: int  # for the `InputView` of a small array
    n_classes: int
    base: Floats
    log_prior: Floats
    blocks: Ints
    n_blocks: int
    any_block: TermArguments  # null; gives its type to the addresses in `blocks`
    any_source: InputView
    out_stride: int  # bytes of output a row
    band_rows: int  # rows of the tiles that are scored together, a panel at a time
    tile_pitch: int
    workspace_bytes: int  # for the scores of a band
    # For `estimate_labels`: the float64 plan of one row, and a bound on the error of each score.
    exact_plan: int
    relative_error: float
    absolute_error: float
    owner: Any  # the structs in `blocks`
    terms: Any  # their formulas
    input_dtype: Any  # the dtype that the readers convert to
    span_multiple: Any  # threads share the rows in multiples of this
    result: Any  # the dtype of the output
