"""The scoring loop: for each tile of rows, the base, then every block, then the output."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.pointers import (
    allocate_stack,
    cast_like,
    invoke_callback,
    make_pointer,
    offset_pointer,
    to_address,
)
from fastnb.kernels.posterior import write_certain_labels
from fastnb.kernels.simd import count_lanes, fill_lanes, load_lanes, where
from fastnb.runtime.abi import (
    FRACTIONAL,
    OVERFLOW,
    STACK_BYTES,
    InputView,
    ScoringPlan,
    get_tile_rows,
)
from fastnb.runtime.cpu import LANES, LINE_BYTES
from fastnb.runtime.memory import Bytes, Strided

_SOURCE_WORDS = len(InputView.fields)


@inline
def _start_scores(plan: Any, scores: Any) -> None:
    rows, n_classes = count_lanes(scores), plan.n_classes
    if rows == 1:  # whole vectors, as the scorers will read them
        for c in range(0, n_classes, LANES):
            make_pointer(scores, scores, LANES)[c] = load_lanes(
                make_pointer(plan.base, np.float64, LANES) + c, n_classes - c
            )
    for c in range(0 if rows == 1 else n_classes):
        scores[c * rows] = plan.base[c]


@inline
def _add_blocks(plan: Any, source: Any, row: int, n_rows: int, scores: Any) -> int:
    """Compute the scores of a band of tiles, or of one row if `scores` has one lane."""
    rows, n_classes, status = count_lanes(scores), plan.n_classes, 0
    for tile in range(1 if rows == 1 else (n_rows + rows - 1) // rows):
        _start_scores(plan, offset_pointer(scores, tile * plan.tile_pitch))
    for b in range(plan.n_blocks):
        block = cast_like(plan.blocks[b], plan.any_block)
        for c in range(n_classes, block.n_scores):
            scores[c * rows] = block.extra_start[c - n_classes]
        status |= invoke_callback(block.scorer, block, source, row, n_rows, scores)
        for c in range(n_classes, block.n_scores):
            extra = scores[c * rows]
            gained = where(extra != 0.0, extra * block.extra_gain, fill_lanes(extra, 0.0))
            scores[(c - n_classes) * rows] += gained
    return status


@callback
def score_range(compute_dtype: Any, single: bool) -> Callable[..., int]:
    """Score rows `start` to `stop` into `out`, a band or a row at a time."""
    rows = 1 if single else get_tile_rows(compute_dtype)

    def score_range(
        plan: ScoringPlan, source: InputView, start: int, stop: int, out: Bytes, workspace: Bytes
    ) -> int:
        scores, n_classes, status = make_pointer(workspace, compute_dtype, rows), plan.n_classes, 0
        band_stop, tile = start, workspace
        for row in range(start, stop, rows):
            if row == band_stop:
                band_stop, tile = min(row + (1 if single else plan.band_rows), stop), workspace
                status |= _add_blocks(plan, source, row, band_stop - row, scores)
                if status & ~FRACTIONAL:
                    break
            target, n_rows = out + (row - start) * plan.out_stride, min(rows, stop - row)
            status |= invoke_callback(
                plan.write_output, tile, n_classes, plan.log_prior, target, n_rows, stop - row
            )
            tile = tile + plan.tile_pitch
        return status

    return score_range


@callback
def estimate_labels() -> Callable[..., int]:
    """`score_range` for labels: in float32, then in float64 where the error bound is too large.

    No score is positive. Returns `OVERFLOW` if a value is invalid, or many rows are uncertain.
    """
    rows = get_tile_rows(np.float32)

    def estimate_labels(
        plan: ScoringPlan, source: InputView, start: int, stop: int, out: Bytes, workspace: Bytes
    ) -> int:
        scores, n_uncertain = make_pointer(workspace, np.float32, rows), 0
        exact, band_stop, tile = cast_like(plan.exact_plan, plan), start, scores
        gain, margin = 1 + 3 * plan.relative_error, 3 * plan.absolute_error
        for row in range(start, stop, rows):
            if n_uncertain > rows + (row - start) // 8:
                return OVERFLOW
            if row == band_stop:
                band_stop, tile = min(row + plan.band_rows, stop), scores
                if _add_blocks(plan, source, row, band_stop - row, scores):
                    return OVERFLOW
            labels, n_rows = make_pointer(out, np.int64) + (row - start), min(rows, stop - row)
            is_certain = write_certain_labels(tile, plan.n_classes, gain, margin, labels, n_rows)
            tile = offset_pointer(tile, plan.tile_pitch)
            for r in range(row, row if is_certain else row + n_rows):
                if labels[r - row] < 0:  # this overwrites only the scores of the band's first tile
                    n_uncertain += 1
                    target = labels + (r - row)
                    if invoke_callback(exact.loop, exact, source, r, r + 1, target, workspace):
                        return OVERFLOW
        return 0

    return estimate_labels


@kernel
def score_source() -> Callable[..., int]:
    """Run a plan on rows of any source, with `workspace_bytes` and a cache line of workspace."""

    def score_source(
        plan: ScoringPlan, source: InputView, start: int, stop: int, out: Bytes, workspace: Bytes
    ) -> int:
        aligned = workspace + -to_address(workspace) % LINE_BYTES
        return invoke_callback(plan.loop, plan, source, start, stop, out, aligned)

    return score_source


@inline
def score_strided(plan: Any, reader: int, X: Any, n_rows: int, out: Any) -> int:
    """Run a plan whose workspace fits the stack on (address, row stride, column stride)."""
    words = allocate_stack(_SOURCE_WORDS, np.int64)
    workspace = allocate_stack(STACK_BYTES, np.uint8)
    for i in range(_SOURCE_WORDS):
        words[i] = 0
    source = cast_like(words, plan.any_source)
    source.reader, source.copier, source.data = reader, plan.copier, make_pointer(X[0], np.uint8)
    source.row_stride, source.column_stride = X[1], X[2]
    return invoke_callback(plan.loop, plan, source, 0, n_rows, out, workspace)


@kernel
def score_array() -> Callable[..., int]:
    """`score_source` for a small array, with nothing to set up in Python."""

    def score_array(plan: ScoringPlan, reader: int, X: Strided, n_rows: int, out: Bytes) -> int:
        return score_strided(plan, reader, X, n_rows, out)

    return score_array


@inline
def predict_strided(plan: Any, reader: int, x: Any) -> tuple[int, int]:
    """Return the status and the predicted class index of one row."""
    label = allocate_stack(1, np.int64)
    return score_strided(plan, reader, x, 1, label), label[0]


@kernel
def predict_row() -> Callable[..., int]:
    """Return one row's predicted class index, or -1 if the status is not 0."""

    def predict_row(plan: ScoringPlan, reader: int, x: Strided) -> int:
        status, label = predict_strided(plan, reader, x)
        return -1 if status else label

    return predict_row
