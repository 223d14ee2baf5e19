"""The constants and structs that Python shares with the histogram and binning kernels."""

import numpy as np

from fastnb.runtime.memory import Bytes, Floats, Ints, Struct

MAX_KEYS = 1024  # of a column's histogram
HASH_SLOTS = 8 * MAX_KEYS
MAGNITUDE = np.iinfo(np.int64).max  # the bits of a float64 other than its sign
MAX_PATTERN = int(np.finfo(np.float64).max.view(np.int64))

# A window is a directly indexed cache in front of a column's hash table. It has a slot for each
# sign of `WINDOW_KEYS` consecutive magnitudes, then two that are discarded, and one for zero.
WINDOW_KEYS = 1024
MISS_SLOT, ZERO_SLOT = 2 * WINDOW_KEYS, 2 * WINDOW_KEYS + 2
WINDOW_PITCH = 2 * WINDOW_KEYS + 72  # between classes; a power of two would alias in the cache


class HistogramTables(Struct):
    """The hash tables of some columns, each with capacity for one key over the limit."""

    n_classes: int
    capacity: int
    shifts: Ints  # of each column: how many trailing bits are dropped
    sizes: Ints  # of each column: the number of keys
    keys: Ints  # [column, capacity]
    counts: Floats  # [column, capacity, class]
    slots: Bytes  # [column, HASH_SLOTS] of int16: one more than a key's index, or 0
    window_shifts: Ints  # of each column, at most its final shift; 0 if it has no window
    window_tops: Ints  # of each column: the largest shifted magnitude in its window
    windows: Bytes  # [column, class, WINDOW_PITCH] of float64 weights, or of int32 row counts
    coarsen: int  # the callback `coarsen_histogram`


class HistogramArrays(Struct):
    """The histograms of some columns, one after another, with their keys in ascending order."""

    n_classes: int
    shifts: Ints  # of each column
    starts: Ints  # of each column's keys, then their number; the first is 0
    keys: Ints
    counts: Floats  # [key, class]


class BinningWorkspace(Struct):
    """The buffers of `find_bins`. An entry is one of a column's counts that is not 0."""

    first_entries: Ints  # of each key
    keys: Ints  # of each entry, as are the next two
    classes: Ints
    weights: Floats
    terms: Floats  # two for each entry
    class_totals: Floats
    left: Floats  # [key, 3]: the weight, cost and class count of a range, up to each key
    right: Floats  # the same, from each key on
    stops: Ints  # of the pending ranges
