"""Terms that are looked up: categories by their code, and numbers by their bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastnb.runtime.abi import LINEAR
from fastnb.scoring.term import (
    PackedTerm,
    PackingOptions,
    Term,
    count_infinities,
    find_uninformative_columns,
    pack_planes,
    split_base,
)
from fastnb.statistics.codes import compute_offsets, resize_slots


@dataclass(frozen=True, eq=False)
class LookupTerm(Term):
    """A log-probability for each slot and class. A value with no slot is no evidence.

    Column j has ``sizes[j]`` slots. Without `cuts`, a value is the code of its slot. With them,
    it is in the first slot whose cut it does not exceed; each column's last cut is infinite.
    """

    log_proba: np.ndarray  # [the slots of one column after another, class]
    sizes: np.ndarray
    value_flags: int
    cuts: np.ndarray | None = None
    # Only summaries read these two.
    counts: np.ndarray | None = None  # the unsmoothed weights behind `log_proba`
    ranks: Sequence[np.ndarray | None] = ()  # of each column's slots; see `Frequencies.ranks`

    @cached_property
    def starts(self) -> np.ndarray:
        """The offset of each column's first slot, then the total slot count."""
        return compute_offsets(self.sizes)

    def pack_tables(self, options: PackingOptions, live: np.ndarray) -> PackedTerm:
        first_slots = compute_offsets(self.sizes + 1)
        entries = resize_slots(self.log_proba, self.starts, first_slots).T
        shared = () if options.joint else find_uninformative_columns(live, entries)
        if len(shared) > len(self.sizes):  # each column's last slot is 0 in every class
            counts = np.diff(np.searchsorted(shared, first_slots))
            entries[:, np.repeat(counts > self.sizes, self.sizes + 1)] = 0
        fields = {"first_slots": first_slots}
        if options.sparse:
            entries = entries if np.isfinite(entries).all() else count_infinities(entries)
            at_zero = entries[:, first_slots[:-1]]
            base, extra = split_base(at_zero.sum(axis=1), len(live), np.inf)
            entries = entries - np.repeat(at_zero, self.sizes + 1, axis=1)
            return PackedTerm(LINEAR, base, pack_planes([entries], options) | fields | extra)
        if self.cuts is not None:
            fields["cuts"] = resize_slots(self.cuts[:, None], self.starts, first_slots)
        return PackedTerm(None, np.zeros(len(live)), pack_planes([entries], options) | fields)

    def find_slots(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the index in `log_proba` of ``values[i]`` in ``columns[i]``, or -1 for none."""
        first, sizes = self.starts[columns].astype(np.int64), self.sizes[columns]
        if self.cuts is None:
            known = (values > -1) & (values < sizes)
            return np.where(known, first + np.where(known, values, 0).astype(np.int64), -1)
        low, high = first, first + sizes - 1
        while (low < high).any():
            middle = (low + high) // 2
            above = values > self.cuts[middle]
            low, high = np.where(above, middle + 1, low), np.where(above, high, middle)
        return np.where(np.isnan(values), -1, low)

    def evaluate_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        slots = self.find_slots(columns, values)
        return np.where(slots[:, None] < 0, 0.0, self.log_proba[slots])

    def evaluate_rows(self, values: np.ndarray, out: np.ndarray) -> None:
        columns = np.arange(values.shape[1])
        slots = self.find_slots(columns, values)
        self.log_proba.take(slots, axis=0, out=out, mode="clip")
        out[slots < 0] = 0
