"""From the parameters of a model to the tables of `TermArguments`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.elementary import log_non_negative
from fastnb.kernels.pointers import allocate_stack, make_pointer
from fastnb.kernels.simd import (
    convert_lanes,
    copy_transposed,
    fill_lanes,
    has_any_lane,
    load_lanes,
    mask_first_lanes,
    sqrt,
    sum_lanes,
    where,
)
from fastnb.runtime.abi import FLOAT32_SHIFT
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Bytes, Floats, Strided

_WIDE = 2 * LANES
_PLANES_SIZE = 3 * _WIDE
_LOG_TAU = math.log(math.tau)


@inline
def _get_cell(values: Any, c: int, j: int) -> float:
    return make_pointer(values[0] + c * values[1] + j * values[2], np.float64)[0]


@kernel
def unmark_varying_columns() -> Callable[..., int]:
    """Clear the mask of each column that differs between live classes, and count the others."""

    def unmark_varying_columns(
        values: Strided, live: Bytes, n_classes: int, n_columns: int, mask: Bytes
    ) -> int:
        first = n_marked = 0
        while first < n_classes - 1 and not live[first]:
            first += 1
        for j in range(n_columns):
            c, is_marked = first + 1, mask[j] != 0
            while is_marked and c < n_classes:
                is_marked = not live[c] or _get_cell(values, c, j) == _get_cell(values, first, j)
                c += 1
            mask[j] = is_marked
            n_marked += is_marked
        return n_marked

    return unmark_varying_columns


@kernel
def transpose_groups(compute_dtype: Any) -> Callable[..., None]:
    """``out[c // width, j, c % width] = values[c, j]``, with `pitch` between the columns of `out`.

    `out` gets one more column, of zeros. The last class is repeated to fill its group.
    """

    def transpose_groups(
        values: Strided, n_classes: int, n_columns: int, workspace: Bytes, width: int, pitch: int
    ) -> None:
        out = make_pointer(workspace, compute_dtype)
        is_vectorized = values[2] == 8 and width % LANES == 0
        whole = n_columns - n_columns % LANES if is_vectorized else 0
        for first in range(0, n_classes, width):
            group = out + first // width * (n_columns + 1) * pitch
            for j in range(0, whole, LANES):
                for within in range(0, width, LANES):
                    c = min(first + within, n_classes - 1)
                    lines = make_pointer(values[0] + c * values[1], np.float64, LANES) + j
                    target = make_pointer(group + (j * pitch + within), compute_dtype, LANES)
                    copy_transposed(lines, values[1], n_classes - c, None, target, pitch)
            for j in range(whole, n_columns):
                for lane in range(width):
                    group[j * pitch + lane] = _get_cell(values, min(first + lane, n_classes - 1), j)
            for lane in range(width):
                group[n_columns * pitch + lane] = 0.0

    return transpose_groups


@kernel
def pack_gaussians(compute_dtype: Any) -> Callable[..., int]:
    """Fill a table of zeros, so that ((x - centre) scale + shift) ** 2 is half the squared number
    of deviations. A third plane, if there is one, gets the log of the peak density.

    Omits the scale and shift of classes that are not live, and without `is_joint` the columns that
    are equal in all others. Adds the peaks of each class to `peaks`. Returns 1 if any centre is
    not 0, or else 0. Returns 2, with the table unfinished, if it is float32 and needs float64.
    """
    is_float32 = compute_dtype is np.float32
    # Scales lose bits by Veltkamp's split, so that products with round means keep ties exact.
    splitter = 2.0 ** (33 if is_float32 else 9) + 1
    max_offset = 4.0 if is_float32 else 32.0  # deviations from 0 that need no centre

    def pack_gaussians(
        means: Floats,
        variances: Floats,
        live: Bytes,
        n_classes: int,
        n_columns: int,
        is_joint: int,
        width: int,
        n_planes: int,
        table: Bytes,
        centres: Bytes,
        peaks: Floats,
    ) -> int:
        planes, pitch, flags = allocate_stack(_PLANES_SIZE, np.float64, _WIDE), n_planes * width, 0
        for j in range(0, n_columns, _WIDE):
            count, mean_row = n_columns - j, make_pointer(means + j, np.float64, _WIDE)
            variance_row = make_pointer(variances + j, np.float64, _WIDE)
            low_mean = low_variance = fill_lanes(planes, np.inf)
            high_mean = high_variance = -low_mean
            for c in range(n_classes):
                if live[c]:
                    mean = load_lanes(mean_row + c * n_columns, count)
                    variance = load_lanes(variance_row + c * n_columns, count)
                    low_mean = where(mean < low_mean, mean, low_mean)
                    high_mean = where(mean > high_mean, mean, high_mean)
                    low_variance = where(variance < low_variance, variance, low_variance)
                    high_variance = where(variance > high_variance, variance, high_variance)
            is_inside = mask_first_lanes(planes, count)
            is_used = (low_mean != high_mean) | (low_variance != high_variance)
            is_used = is_inside if is_joint else is_used & is_inside
            # Measured from their nearest point to zero, no mean loses a digit.
            centre = where(low_mean > 0.0, low_mean, where(high_mean < 0.0, high_mean, 0.0))
            centre = where(centre * centre > max_offset**2 * low_variance, centre, 0.0)
            is_extreme = (centre * centre > 1e60) | (low_variance < 1e-50) | (high_variance > 1e50)
            make_pointer(centres, compute_dtype, _WIDE)[j] = centre
            centre = convert_lanes(convert_lanes(centre, compute_dtype), np.float64)
            flags |= has_any_lane(centre != 0.0)
            group, lane = make_pointer(table, compute_dtype) + j * pitch, 0
            for c in range(n_classes):
                variance = where(is_inside, load_lanes(variance_row + c * n_columns, count), 1.0)
                exact = where(is_used, 0.5**0.5 * live[c] / sqrt(variance), 0.0)
                planes[0] = scale = exact * splitter - (exact * splitter - exact)
                shift = (centre - load_lanes(mean_row + c * n_columns, count)) * scale
                planes[_WIDE] = shift
                is_extreme |= shift * shift > FLOAT32_SHIFT**2
                peak = where(is_used, (log_non_negative(variance) + _LOG_TAU) * -0.5, 0.0)
                planes[2 * _WIDE] = peak
                peaks[c] += sum_lanes(peak)
                for plane in range(n_planes):
                    for i in range(min(_WIDE, count)):
                        value = make_pointer(planes, np.float64)[plane * _WIDE + i]
                        group[i * pitch + plane * width + lane] = value
                lane += 1
                if lane == width:
                    group, lane = group + (n_columns + 1) * pitch, 0
            if is_float32 and has_any_lane(is_extreme & is_inside):
                return 2
        return flags

    return pack_gaussians
