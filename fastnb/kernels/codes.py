"""Counting category codes by class."""

from collections.abc import Callable

import numpy as np

from fastnb.kernels.class_order import get_class_index
from fastnb.kernels.decorators import kernel
from fastnb.kernels.pointers import (
    allocate_stack,
    cast_like,
    make_pointer,
    prefetch_line,
    to_address,
)
from fastnb.kernels.prefetch import PLAN_WORDS, advance_prefetch, plan_prefetch, plan_stream
from fastnb.kernels.simd import has_any_lane, mask_first_lanes
from fastnb.kernels.slots import ROW_GROUP, read_slots_or_values
from fastnb.kernels.tiles import TILE_LINES
from fastnb.kernels.value_checks import convert_checked_codes, convert_valid_codes
from fastnb.runtime.abi import OVERFLOW, PANEL, TILE, AccumulateArguments, InputView
from fastnb.runtime.memory import Floats, Int32s, Ints

_TILE_SIZE = TILE_LINES * TILE


@kernel
def count_codes(value_flags: int) -> Callable[..., int]:
    """Add each row's weight to ``cells[first_slots[column] + code, class]``.

    A column's last slot takes missing cells. At a code with no slot this stops before its panel,
    and leaves the row and column to resume from in `position`, where it also starts.
    """

    def count_codes(
        job: AccumulateArguments, source: InputView, first_slots: Int32s, position: Ints, stop: int
    ) -> int:
        tile = allocate_stack(_TILE_SIZE, np.float64, TILE)
        slot_lines = allocate_stack(_TILE_SIZE, np.int32, TILE)
        slots, weights = make_pointer(slot_lines, np.int32), allocate_stack(TILE, np.float64, TILE)
        n_classes, n_columns, cells = job.n_classes, job.n_columns, job.cells
        status, resume, ahead = 0, position[1], allocate_stack(PLAN_WORDS, np.int64)
        targets, added = allocate_stack(ROW_GROUP, np.int64), allocate_stack(ROW_GROUP, np.float64)
        weights[0] = 1.0
        for row in range(position[0], stop, TILE):
            n_rows = min(TILE, stop - row)
            if to_address(job.weights):
                for r in range(n_rows):
                    make_pointer(weights, np.float64)[r] = job.weights[row + r]
            stream, pace = plan_stream(source, n_columns, row, TILE, TILE // ROW_GROUP * n_columns)
            for first in range(resume, n_columns, PANEL):
                count = min(PANEL, n_columns - first)
                panel = job.columns, first, count, row, n_rows
                is_read, row_step, column_step = read_slots_or_values(
                    job.slot_reader, source, panel, first_slots, n_classes, slots, tile
                )
                if not pace:
                    later = job.columns, n_columns, first, PANEL, row, TILE
                    plan_prefetch(ahead, source, later, TILE // ROW_GROUP)
                for j in range(0 if is_read else count):
                    start = first_slots[first + j]
                    n_codes = first_slots[first + j + 1] - 1 - start
                    code, is_valid = convert_valid_codes(tile[j * TILE], n_codes)
                    if not is_valid:
                        x, code, found = convert_checked_codes(tile[j * TILE], value_flags, n_codes)
                        status |= found
                        if has_any_lane(
                            (x >= n_codes) & (weights[0] > 0.0) & mask_first_lanes(x, n_rows)
                        ):
                            position[0], position[1] = row, first
                            return status | OVERFLOW
                    slot_lines[j * TILE] = (code + start) * n_classes
                for r in range(0, n_rows, ROW_GROUP):
                    if not pace:
                        advance_prefetch(ahead, 1)
                    for i in range(ROW_GROUP):  # a padding row has no weight
                        targets[i] = to_address(
                            cells + get_class_index(job, min(row + r + i, stop - 1))
                        )
                        added[i] = make_pointer(weights, np.float64)[r + i] * (r + i < n_rows)
                    line = slots + r * row_step
                    for _ in range(count):
                        prefetch_line(stream)
                        for i in range(ROW_GROUP):
                            cast_like(targets[i], cells)[line[i * row_step]] += added[i]
                        line, stream = line + column_step, stream + pace
            resume = 0
        position[0], position[1] = stop, 0
        return status

    return count_codes


@kernel
def copy_slots() -> Callable[..., None]:
    """Copy each column's first slots, as many as fit, between tables by [slot, class]."""

    def copy_slots(
        values: Floats, starts: Int32s, out: Floats, out_starts: Int32s, n_columns: int, width: int
    ) -> None:
        for j in range(n_columns):
            size = min(starts[j + 1] - starts[j], out_starts[j + 1] - out_starts[j])
            source, target = values + starts[j] * width, out + out_starts[j] * width
            for i in range(size * width):
                target[i] = source[i]

    return copy_slots


@kernel
def measure_used_codes() -> Callable[..., None]:
    """Lower each of `sizes` to one more than the last code that has a count, or to 1."""

    def measure_used_codes(
        counts: Floats, starts: Int32s, n_columns: int, n_classes: int, sizes: Ints
    ) -> None:
        for j in range(n_columns):
            column, last = counts + starts[j] * n_classes, sizes[j] * n_classes - 1
            while last > 0 and not column[last]:
                last -= 1
            sizes[j] = max(last, 0) // n_classes + 1

    return measure_used_codes
