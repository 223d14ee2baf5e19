"""Sums and moments of dense and sparse rows, class by class.

Rows are visited in runs of one class, so a run's totals stay in registers (dense) or its class's
cells stay in cache (sparse). Cells are indexed by [class, plane, column].
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.class_order import get_class_index
from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.pointers import (
    allocate_stack,
    invoke_callback,
    make_pointer,
    offset_pointer,
    to_address,
)
from fastnb.kernels.prefetch import get_strip_address, prefetch_bytes
from fastnb.kernels.simd import (
    convert_lanes,
    count_lanes,
    fill_lanes,
    fma,
    has_any_lane,
    load_lanes,
    where,
)
from fastnb.kernels.sparse_reader import locate_next_entries, prefetch_entries, read_entries
from fastnb.kernels.value_checks import check_values
from fastnb.runtime.abi import (
    BAD_VALUE,
    BINARY,
    BOUNDED,
    MEAN,
    MISSING,
    NON_NEGATIVE,
    RESIDUAL,
    SPARSE_ROWS,
    SQUARES,
    THRESHOLD,
    WEIGHT,
    AccumulateArguments,
    InputView,
)
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Floats, Ints

RUN = 128  # the most rows between updates of the cells; it bounds the error of shifted sums
_MAX_INTEGER = 2**53 - 1
_ROW_AHEAD = 512  # bytes
_TINY = 1e-300  # turns 0 / 0 into 0, and is negligible beside any real weight


@inline
def add_moments(
    cells: Any, pitch: int, fractions: Any, origin: Any, offset: Any, squares: Any
) -> None:
    """Chan's formula: merge rows with mean origin + offset and this squared deviation.

    `fractions` comes from `normalize_weights`, as vectors or as one set of scalars for every lane.
    """
    before, weight, old_fraction, new_fraction = fractions
    before, weight = fill_lanes(cells, before), fill_lanes(cells, weight)
    mean, residual = cells[MEAN * pitch], cells[RESIDUAL * pitch]
    delta = where((before > 0.0) & (weight > 0.0), (origin - mean) + (offset - residual), 0.0)
    # Step from the heavier side, so that a light outlier's rounding is not carried over.
    newer = weight > before
    step = where(newer, fma(-delta, old_fraction, offset), fma(delta, new_fraction, residual))
    mean = where(newer, origin, mean)
    moved = mean + step
    cells[WEIGHT * pitch], cells[MEAN * pitch] = before + weight, moved
    cells[RESIDUAL * pitch] = (mean - moved) + step
    cells[SQUARES * pitch] += fma(delta * before, delta * new_fraction, squares)


@inline
def normalize_weights(before: Any, weight: Any) -> Any:
    """Return the accumulated weight and a new weight, and each one's fraction of their sum."""
    total = before + weight + _TINY
    return before, weight, before / total, weight / total


@inline
def _prefetch_row(job: Any, X: Any, run: Any, i: int, ahead: Any) -> None:
    """Prefetch `step` bytes, or listed cells if staged, for row i; with 0, along that row."""
    start, step, staged = ahead
    later = start + i * step if step else to_address(X) + run[0][i] + _ROW_AHEAD
    size = to_address(X + count_lanes(X)) - to_address(X)
    prefetch_bytes(get_strip_address(job.strips, later) if staged else later, size)


@inline
def _add_sums(
    constants: Any, job: Any, X: Any, count: Any, run: Any, cells: Any, ahead: Any, like: Any
) -> Any:
    """Add `count` columns (a whole vector for None) of one run of rows to their cells.

    The run is summed in the type of `like`. Returns whether a value is invalid.
    """
    value_flags, weighted = constants
    rows, weights, n_rows = run[:3]
    total = lowest = error_lanes = fill_lanes(cells, 0.0)
    # The sum of values that are not negative shows any that are too large, or not finite.
    # float64 is limited by memory, and reads about 20% slower from this shorter loop.
    is_float32, threshold = to_address(X + 1) - to_address(X) < 8, job.threshold
    checks_total = is_float32 and value_flags & ~BOUNDED == NON_NEGATIVE
    for i in range(n_rows):
        x = convert_lanes(load_lanes(offset_pointer(X, rows[i]), count), like)
        _prefetch_row(job, X, run, i, ahead)
        if checks_total:
            lowest = where(lowest < x, lowest, x)
        else:
            x, error_lanes = check_values(x, value_flags, threshold, error_lanes)
        total = fma(x, weights[i], total) if weighted else total + x
    if checks_total:
        _, error_lanes = check_values(
            total, value_flags, 0.0, where(lowest < 0.0, np.nan, lowest * 0.0)
        )
    cells[0] += total
    return has_any_lane(error_lanes != error_lanes)


@inline
def _add_integer_sums(
    constants: Any, job: Any, X: Any, count: Any, run: Any, cells: Any, ahead: Any, like: Any
) -> Any:
    """`_add_sums` without weights or conversions. `BOUNDED` here excludes an overflow."""
    value_flags, rows = constants[0], run[0]
    total = bits = convert_lanes(fill_lanes(X, 0), like)
    is_byte = to_address(X + 1) - to_address(X) == 1
    threshold = fill_lanes(total, np.int64(min(job.threshold, 255 if is_byte else _MAX_INTEGER)))
    for i in range(run[2]):
        x = convert_lanes(load_lanes(offset_pointer(X, rows[i]), count), like)
        _prefetch_row(job, X, run, i, ahead)
        total += where(x > threshold, fill_lanes(x, 1), 0) if value_flags & THRESHOLD else x
        bits |= x
    cells[0] += convert_lanes(total, np.float64)
    limit = 1 if value_flags & BINARY else _MAX_INTEGER
    return not value_flags & THRESHOLD and has_any_lane(convert_lanes(bits, np.int64) & ~limit != 0)


@inline
def _add_run_moments(
    constants: Any, job: Any, X: Any, count: Any, run: Any, cells: Any, ahead: Any, like: Any
) -> Any:
    """`_add_sums` for moments."""
    value_flags, weighted = constants
    rows, weights, n_rows, pivot, fractions, inverse = run
    origin = convert_lanes(load_lanes(offset_pointer(X, rows[pivot]), count), like)
    if value_flags & MISSING and has_any_lane(origin != origin):
        best = fill_lanes(origin, -1.0)
        for i in range(n_rows):
            x = convert_lanes(load_lanes(offset_pointer(X, rows[i]), count), like)
            weight = weights[i] if weighted else 1.0
            better = (x == x) & (best < weight)
            origin, best = where(better, x, origin), where(better, weight, best)
        origin = where(origin == origin, origin, 0.0)
    first = second = present = fill_lanes(origin, 0.0)
    for i in range(n_rows):
        x = convert_lanes(load_lanes(offset_pointer(X, rows[i]), count), like)
        _prefetch_row(job, X, run, i, ahead)
        weight, delta = weights[i] if weighted else 1.0, x - origin
        if value_flags & MISSING:
            is_present = x == x
            delta = where(is_present, delta, 0.0)
            present += where(is_present, fill_lanes(x, weight), 0.0)
        first += delta * weight
        second = fma(delta * weight, delta, second)
    start, total = convert_lanes(origin, np.float64), convert_lanes(first, np.float64)
    if value_flags & MISSING:
        weight_present = convert_lanes(present, np.float64)
        offset = total / (weight_present + _TINY)
        own = normalize_weights(cells[WEIGHT * job.pitch], weight_present)
        add_moments(cells, job.pitch, own, start, offset, fma(-total, offset, second))
    else:
        offset = total * inverse
        add_moments(cells, job.pitch, fractions, start, offset, fma(-total, offset, second))
    return has_any_lane(second * 0.0 != 0.0)


@kernel
def accumulate_dense(
    moments: bool, value_flags: int, weighted: bool, input_dtype: Any
) -> Callable[..., int]:
    """Add rows to sums or moments.

    Contiguous rows of `input_dtype` are read in place; with None, rows are converted first.
    """
    staged, element = input_dtype is None, input_dtype or np.float64
    item_size, planes = np.dtype(element).itemsize, 4 if moments else 1
    run_dtype: Any = np.float64
    add_run, n_wide, n_narrow = _add_sums, 4 * LANES, LANES
    if element is np.uint8:  # a run of bytes sums exactly in these shorter types
        run_dtype, n_wide, n_narrow = np.float32 if moments else np.int16, 8 * LANES, 8
    if moments:
        add_run = _add_run_moments
    elif np.dtype(element).kind != "f":
        add_run, run_dtype = _add_integer_sums, np.int16 if element is np.uint8 else np.int64

    def accumulate_dense(job: AccumulateArguments, source: InputView, start: int, stop: int) -> int:
        constants, like = (value_flags, weighted), make_pointer(0, run_dtype)
        ends = job.workspace
        order = ends + (job.n_classes + 1)
        weights = make_pointer(order + (job.block_rows + 1), np.float64)
        n_columns, is_invalid = job.n_columns, False
        stride = 8 * job.panel if staged else source.row_stride
        for row in range(start, stop, job.block_rows):
            n_rows = min(job.block_rows, stop - row)
            invoke_callback(job.sorter, job, row, n_rows, order, ends, 1 if weighted else stride)
            for i in range(n_rows if weighted else 0):
                weights[i], order[i] = job.weights[row + order[i]], order[i] * stride
            # The arithmetic on this block hides the latency of the next, prefetched in order.
            ahead = to_address(source.data) + (row + n_rows) * source.row_stride
            cell_bytes = job.prefetched_bytes
            for first in range(0, n_columns, job.panel):
                count = min(job.panel, n_columns - first)
                data = source.data + (row * stride + first * item_size)
                if staged:
                    invoke_callback(job.stager, job, source, first, count, row, n_rows)
                    data, ahead, cell_bytes = make_pointer(job.staging, np.uint8), 0, 1
                wide, narrow = (
                    make_pointer(data, element, n_wide),
                    make_pointer(data, element, n_narrow),
                )
                at = c = 0
                while at < n_rows:
                    while ends[c] <= at:
                        c += 1
                    n = min(RUN, ends[c] - at)
                    pivot, run_weight = 0, float(n)
                    if weighted:
                        run_weight = 0.0
                        for i in range(n):
                            run_weight += weights[at + i]
                            if weights[at + i] > weights[at + pivot]:
                                pivot = i
                    if first == 0:
                        job.class_counts[c] += run_weight
                    cells = job.cells + (c * planes * job.pitch + first)
                    fractions = normalize_weights(cells[0], run_weight)
                    inverse = 1.0 / (run_weight + _TINY)
                    run = order + at, weights + at, n, pivot, fractions, inverse
                    j = 0
                    while j + n_wide <= count:
                        target, step = (
                            make_pointer(cells + j, np.float64, n_wide),
                            n_wide * cell_bytes,
                        )
                        is_invalid |= add_run(
                            constants, job, wide + j, None, run, target, (ahead, step, staged), like
                        )
                        j, ahead = j + n_wide, ahead + n * step
                    while j < count:
                        part, left = make_pointer(cells + j, np.float64, n_narrow), count - j
                        step = min(left, n_narrow) * cell_bytes
                        is_invalid |= add_run(
                            constants, job, narrow + j, left, run, part, (ahead, step, staged), like
                        )
                        j, ahead = j + n_narrow, ahead + n * step
                    at += n
            if is_invalid:
                return BAD_VALUE
        return 0

    return accumulate_dense


@inline
def add_entry(moments: bool, cell: Any, pitch: int, value: float, weight: float) -> None:
    """Add one value to its cell."""
    if moments:
        lane = make_pointer(cell, np.float64, 1)
        zero = fill_lanes(lane, 0.0)
        add_moments(
            lane,
            pitch,
            normalize_weights(lane[0], zero + weight),
            fill_lanes(lane, value),
            zero,
            zero,
        )
    else:
        cell[0] += weight * value


@kernel
def accumulate_sparse(moments: bool) -> Callable[..., int]:
    """Add the stored entries of some rows to their classes' cells.

    They are ``job.order[start:stop]``, all of class c, with that class's `cells`; or, for a null
    `order`, rows `start` to `stop`, with the cells of all classes.
    """
    planes = 4 if moments else 1

    def accumulate_sparse(
        job: AccumulateArguments,
        source: InputView,
        value_flags: int,
        start: int,
        stop: int,
        cells: Floats,
        c: int,
    ) -> int:
        ends, order, step = allocate_stack(SPARSE_ROWS, np.int64), job.order, source.chunk_rows
        columns, values, pitch, own = source.entry_columns, source.entry_values, job.pitch, cells
        for first in range(start, stop, step):
            count, checks = min(step, stop - first), (value_flags, job.threshold)
            status = read_entries(source, order, first, count, ends, checks)
            if status:
                return status
            e, ahead = 0, locate_next_entries(source)
            for i in range(count):
                row = order[first + i] if to_address(order) else first + i
                if not to_address(order):
                    c = get_class_index(job, row)
                    own = cells + c * planes * pitch
                weight, end = job.weights[row] if to_address(job.weights) else 1.0, ends[i]
                job.class_counts[c] += weight
                while e < end:
                    prefetch_entries(ahead, e, False)
                    add_entry(moments, own + columns[e], pitch, values[e], weight)
                    e += 1
        return 0

    return accumulate_sparse


@kernel
def merge_moments() -> Callable[..., None]:
    """Add the moments of class i of a part to those of class ``classes[i]`` of a total."""

    def merge_moments(
        total: Floats, part: Floats, classes: Ints, n_classes: int, pitch: int
    ) -> None:
        for i in range(n_classes):
            for j in range(0, pitch, LANES):
                cells = make_pointer(total + (classes[i] * 4 * pitch + j), np.float64, LANES)
                new = make_pointer(part + (i * 4 * pitch + j), np.float64, LANES)
                mean, residual = new[MEAN * pitch], new[RESIDUAL * pitch]
                fractions = normalize_weights(cells[WEIGHT * pitch], new[WEIGHT * pitch])
                add_moments(cells, pitch, fractions, mean, residual, new[SQUARES * pitch])

    return merge_moments
