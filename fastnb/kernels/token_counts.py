"""Accumulating and scoring the CSR rows in a `TextWorkspace`, with tables by [id, class]."""

from collections.abc import Callable

import numpy as np

from fastnb.kernels.decorators import callback, kernel
from fastnb.kernels.folding import describe_string
from fastnb.kernels.pointers import allocate_stack, invoke_callback, make_pointer, prefetch_line
from fastnb.kernels.simd import fill_lanes, fma
from fastnb.runtime.abi import InputView, TermArguments, get_tile_rows
from fastnb.runtime.cpu import LINE_BYTES
from fastnb.runtime.memory import Bytes, Floats, Int32s, Ints
from fastnb.runtime.text_abi import TextPlan, TextWorkspace, TokenWeights

_PREFETCH_DISTANCE = 16  # entries


@kernel
def accumulate_tokens() -> Callable[..., None]:
    """Add each row's weighted values to `sums`, and its weight to `totals` if it has any."""

    def accumulate_tokens(
        workspace: TextWorkspace,
        labels: Int32s,
        weights: Floats,
        n_classes: int,
        sums: Floats,
        totals: Floats,
    ) -> None:
        indptr, ids, values = workspace.indptr, workspace.ids, workspace.values
        for row in range(workspace.n_rows):
            cells, weight = sums + labels[row], weights[row]
            for entry in range(indptr[row], indptr[row + 1]):
                prefetch_line(cells + ids[entry] * n_classes)
            for entry in range(indptr[row], indptr[row + 1]):
                cells[ids[entry] * n_classes] += weight * values[entry]
            totals[labels[row]] += weight * (indptr[row + 1] > indptr[row])

    return accumulate_tokens


@kernel
def add_token_rows() -> Callable[..., None]:
    """``sums[ids[:, None], classes] += part``, for ascending `classes`."""

    def add_token_rows(
        part: Floats,
        ids: Int32s,
        n_ids: int,
        classes: Ints,
        width: int,
        sums: Floats,
        n_classes: int,
    ) -> None:
        for row in range(n_ids):
            source, target = part + row * width, sums + ids[row] * n_classes
            prefetch_line(sums + ids[min(row + 8, n_ids - 1)] * n_classes)
            if width == n_classes:
                for c in range(width):
                    target[c] += source[c]
            else:
                for c in range(width):
                    target[classes[c]] += source[c]

    return add_token_rows


@callback
def add_token_scores(width: int) -> Callable[..., int]:
    """Add the rows' scores to `out`, indexed by [row, class], `width` classes at a time."""
    line_lanes = LINE_BYTES // 8
    prefetched = width + 1 if width > 4 else 1  # a row of the table is not aligned to a line

    def add_token_scores(weights: TokenWeights, workspace: TextWorkspace, out: Floats) -> int:
        indptr, ids, values = workspace.indptr, workspace.ids, workspace.values
        n_classes, last = weights.n_classes, indptr[workspace.n_rows] - 1
        totals = allocate_stack(width, np.float64)
        for row in range(workspace.n_rows):
            start, stop = indptr[row], indptr[row + 1]
            for c in range(0, n_classes if stop > start else 0, width):
                table = make_pointer(weights.table + c, np.float64, width)
                total = fill_lanes(table, 0.0)
                for entry in range(start, stop):
                    later = table + ids[min(entry + _PREFETCH_DISTANCE, last)] * n_classes
                    for lane in range(0, prefetched, line_lanes):
                        prefetch_line(later + lane)
                    total = fma(table[ids[entry] * n_classes], values[entry], total)
                make_pointer(totals, np.float64, width)[0] = total
                for lane in range(min(width, n_classes - c)):
                    out[row * n_classes + c + lane] += totals[lane] + weights.offsets[c + lane]
        return 0

    return add_token_scores


@kernel
def score_tokens() -> Callable[..., None]:
    """Call `add_token_scores`."""

    def score_tokens(weights: TokenWeights, workspace: TextWorkspace, out: Floats) -> None:
        invoke_callback(weights.add_scores, weights, workspace, out)

    return score_tokens


@callback
def add_row_scores() -> Callable[..., int]:
    """Score a tile from the results of `score_tokens`, which are the view's `entry_values`."""
    tile_rows = get_tile_rows(np.float64)

    def add_row_scores(
        term: TermArguments, source: InputView, row: int, n_rows: int, workspace: Bytes
    ) -> int:
        scores, n_classes = make_pointer(workspace, np.float64), term.n_scores
        tile = 1 if term.is_single else tile_rows
        for r in range(n_rows):
            for c in range(n_classes):
                scores[c * tile + r] += source.entry_values[(row + r) * n_classes + c]
        return 0

    return add_row_scores


@kernel
def score_string() -> Callable[..., int]:
    """Write the plan's output for the Python object at an address, and return ``label[0]``.

    The result is -1 for an object that is not a str, or that needs more than the workspace has.
    """

    def score_string(text: TextPlan, item: int, out: Bytes) -> int:
        document, options, plan = allocate_stack(3, np.int64), text.options, text.plan
        if not describe_string(text.api, item, document):
            return -1
        if invoke_callback(options.count, options, text.vocabulary, text.workspace, document, 1, 0):
            return -1
        for c in range(plan.n_classes):
            text.source.entry_values[c] = 0.0
        invoke_callback(
            text.weights.add_scores, text.weights, text.workspace, text.source.entry_values
        )
        if invoke_callback(plan.loop, plan, text.source, 0, 1, out, text.scores):
            return -1
        return text.label[0]

    return score_string
