"""Fayyad and Irani's (1993) rule for cutting a number into bins, and the Gaussian alternative."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.elementary import exp, log
from fastnb.kernels.pointers import make_pointer
from fastnb.kernels.simd import fill_lanes, where
from fastnb.runtime.cpu import LANES
from fastnb.runtime.histogram_abi import BinningWorkspace
from fastnb.runtime.memory import Bytes, Floats, Ints

_TIE = 1e-10  # costs this close are equal, so that the order of merging cannot pick the cut
_MAX_FLOAT = np.finfo(np.float64).max
_WEIGHT, _COST, _PRESENT = range(3)  # of some keys: the cost is their weight x entropy


@inline
def _list_entries(workspace: Any, counts: Any, n_keys: int, n_classes: int) -> None:
    keys, classes, weights, n = workspace.keys, workspace.classes, workspace.weights, 0
    for i in range(n_keys):
        workspace.first_entries[i] = n
        for c in range(n_classes):
            keys[n], classes[n], weights[n] = i, c, counts[i * n_classes + c]
            n += counts[i * n_classes + c] > 0.0
    workspace.first_entries[n_keys] = n


@inline
def _accumulate_entropy(
    workspace: Any, n_classes: int, start: int, stop: int, forwards: bool
) -> None:
    """Fill `workspace.left`, or `workspace.right`, for a range of keys."""
    keys = workspace.keys
    classes = workspace.classes
    terms = workspace.terms
    class_totals = workspace.class_totals
    totals, step = (workspace.left, 1) if forwards else (workspace.right, -1)
    count = workspace.first_entries[stop] - workspace.first_entries[start]
    first = workspace.first_entries[start] if forwards else workspace.first_entries[stop] - 1
    weight = present = sum_of_terms = 0.0
    for c in range(n_classes):
        class_totals[c] = 0.0
    for i in range(count):
        e = first + i * step
        before = class_totals[classes[e]]
        present += before == 0.0
        weight += workspace.weights[e]
        terms[2 * i] = class_totals[classes[e]] = before + workspace.weights[e]
        terms[2 * i + 1] = totals[3 * keys[e] + _WEIGHT] = weight
        totals[3 * keys[e] + _PRESENT] = present
    vectors = make_pointer(terms, np.float64, LANES)
    for i in range(0, 2 * count, LANES):
        vectors[i] = vectors[i] * log(where(vectors[i] > 1e-300, vectors[i], 1.0))
    for c in range(n_classes):
        class_totals[c] = 0.0
    for i in range(count):
        e = first + i * step
        sum_of_terms += terms[2 * i] - class_totals[classes[e]]
        class_totals[classes[e]] = terms[2 * i]
        totals[3 * keys[e] + _COST] = terms[2 * i + 1] - sum_of_terms


@inline
def _find_best_cut(workspace: Any, start: int, stop: int) -> int:
    """Return the first key above a range's best cut, or 0 if the MDL criterion rejects it."""
    left, right, parent = workspace.left, workspace.right, workspace.right + 3 * start
    weight, present = parent[_WEIGHT], parent[_PRESENT]
    cut, min_cost = 0, math.inf
    for i in range(start + 1, stop):
        cost = left[3 * (i - 1) + _COST] + right[3 * i + _COST]
        if cost < min_cost - _TIE * weight:
            cut, min_cost = i, cost
    if not cut or present < 2:
        return 0
    change = present * parent[_COST] / weight
    for part in (left + 3 * (cut - 1), right + 3 * cut):
        change -= part[_PRESENT] * part[_COST] / part[_WEIGHT]
    tables = present * math.log(3.0) + math.log1p(-2.0 * 3.0**-present)
    description_length = math.log(max(weight - 1.0, 1.0)) + tables - change + _TIE * weight
    return cut if parent[_COST] - min_cost > description_length else 0


@kernel
def find_bins() -> Callable[..., None]:
    """Mark the first key of each bin, given the [key, class] counts of sorted keys.

    Column j has the keys from ``starts[j]`` to ``starts[j + 1]``: at least one, each with a count.
    """

    def find_bins(
        counts: Floats,
        starts: Ints,
        n_columns: int,
        n_classes: int,
        workspace: BinningWorkspace,
        out: Bytes,
    ) -> None:
        stops = workspace.stops
        for j in range(n_columns):
            start, depth, stops[0] = 0, 0, starts[j + 1] - starts[j]
            _list_entries(workspace, counts + starts[j] * n_classes, stops[0], n_classes)
            # A part shares one end with its parent range, and so the entropies from that end.
            forwards, backwards = True, True
            while depth >= 0:
                for direction in range(not backwards, 1 + forwards):
                    _accumulate_entropy(workspace, n_classes, start, stops[depth], direction == 1)
                cut = _find_best_cut(workspace, start, stops[depth])
                forwards, backwards = cut == 0, cut != 0
                if cut:
                    depth += 1
                    stops[depth] = cut
                else:
                    out[starts[j] + start] = 1
                    start, depth = stops[depth], depth - 1

    return find_bins


@kernel
def sum_gaussian_fits() -> Callable[..., None]:
    """Sum log P(class | value) under Gaussian likelihoods, over the rows of each column.

    `counts` and `starts` are as in `find_bins`, and `values` is padded by a vector. `parameters` is
    by [column, class, 3]: the mean, 1 / (2 x variance), and the log of prior x peak density.
    `workspace` has a vector for each class.
    """

    def sum_gaussian_fits(
        counts: Floats,
        values: Floats,
        starts: Ints,
        n_columns: int,
        n_classes: int,
        parameters: Floats,
        workspace: Floats,
        out: Floats,
    ) -> None:
        joint = make_pointer(workspace, np.float64, LANES)
        for j in range(n_columns):
            own, fit = parameters + 3 * j * n_classes, 0.0
            for first in range(starts[j], starts[j + 1], LANES):
                x = make_pointer(values, np.float64, LANES)[first]
                maximum, total = fill_lanes(x, -math.inf), fill_lanes(x, 0.0)
                for c in range(n_classes):
                    distance = x - own[3 * c]
                    joint[c * LANES] = score = own[3 * c + 2] - distance * distance * own[3 * c + 1]
                    maximum = where(score > maximum, score, maximum)
                for c in range(n_classes):
                    joint[c * LANES] = score = joint[c * LANES] - maximum
                    total += exp(score)
                log_total = log(total)
                for c in range(n_classes):
                    joint[c * LANES] = joint[c * LANES] - log_total
                for lane in range(min(LANES, starts[j + 1] - first)):
                    key_counts, key_fit = counts + (first + lane) * n_classes, 0.0
                    for c in range(n_classes):
                        # The bound keeps 0 x -inf from giving NaN.
                        key_fit += key_counts[c] * max(workspace[c * LANES + lane], -_MAX_FLOAT)
                    fit += key_fit
            out[j] = fit

    return sum_gaussian_fits
