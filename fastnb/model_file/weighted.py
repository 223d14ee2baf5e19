"""The tables of a `WeightedNB` in a file."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastnb.likelihoods.weighted import WeightedTables
from fastnb.model_file.checks import MemberReader, encode_array, pop_field, require
from fastnb.model_file.values import decode_levels, encode_levels
from fastnb.runtime.pairs_abi import MAX_BINS, MAX_COARSE_CODES, MAX_PAIR_COLUMNS
from fastnb.scoring.pairs import LookupColumn, LookupPair, PairLookupTerm

if TYPE_CHECKING:
    from fastnb.model_file.blocks import BlockContext, EncodedBlock

_MAX_SCORE = 1e100  # no sum of scores overflows


def _encode_arrays(arrays: list[np.ndarray], dtype: Any = np.float64) -> bytes:
    return b"".join(encode_array(array, dtype) for array in arrays)


def write_tables(tables: WeightedTables, block: BlockContext) -> EncodedBlock:
    """Each member has the arrays of one column after another, or of one pair after another."""
    columns, pairs = tables.term.columns, tables.term.pairs
    levels = [
        None if own is None else encode_levels(own, f"in column {block.labels[j]!r}, the level")
        for j, own in zip(tables.used, tables.levels, strict=True)
    ]
    return {"levels": levels, "pairs": len(pairs), "unit": tables.unit}, {
        "text": _encode_arrays([tables.text_weights, tables.text_importances]),
        "used": encode_array(tables.used, np.int64),
        "sizes": encode_array([len(column.scores) for column in columns], np.int64),
        "offsets": encode_array(tables.offsets, np.float64),
        "scores": _encode_arrays([column.scores for column in columns]),
        "counts": _encode_arrays([column.counts for column in columns]),
        "cuts": _encode_arrays([column.cuts for column in columns if column.cuts is not None]),
        "coarse_codes": _encode_arrays([column.coarse_codes for column in columns], np.int64),
        "pairs": encode_array([pair[:2] for pair in pairs], np.int64),
        "pair_scores": _encode_arrays([pair.scores for pair in pairs]),
        "pair_frequencies": _encode_arrays([pair.frequencies for pair in pairs]),
    }


def _pop_scores(members: MemberReader, name: str, *shape: int) -> np.ndarray:
    scores = members.pop_array(name, np.float64, *shape)
    require((np.abs(scores) <= _MAX_SCORE).all(), f"{name} has a score out of range")
    return scores


def _read_columns(
    levels: list[np.ndarray | None], members: MemberReader, block: BlockContext
) -> list[LookupColumn]:
    name = block.name
    sizes = members.pop_integers(f"{name}/sizes", len(levels), 2, np.iinfo(np.int32).max)
    n_slots, is_binned = int(sizes.sum()), np.array([own is None for own in levels], bool)
    scores = _pop_scores(members, f"{name}/scores", n_slots, block.shape[0])
    counts = block.pop_stacked_counts(members, sizes)
    coarse_codes = members.pop_integers(f"{name}/coarse_codes", n_slots, 0, MAX_COARSE_CODES)
    cut_counts = np.where(is_binned, sizes - 2, 0)
    all_cuts = members.pop_array(f"{name}/cuts", np.float64, int(cut_counts.sum()))
    columns, start, first_cut = [], 0, 0
    for own_levels, size, n_cuts in zip(levels, sizes.tolist(), cut_counts.tolist(), strict=True):
        slots, cuts = slice(start, start + size), all_cuts[first_cut : first_cut + n_cuts]
        start, first_cut = start + size, first_cut + n_cuts
        require(n_cuts < MAX_BINS, f"{name} has more than {MAX_BINS} bins in a column")
        is_sorted = np.isfinite(cuts).all() and (cuts[:-1] < cuts[1:]).all()
        require(is_sorted, f"the cuts of {name} are out of order")
        require(own_levels is None or len(own_levels) == size - 1, f"{name} has the wrong levels")
        require(counts[slots][:-1].any(axis=1).all(), f"a slot of {name} has no count")
        coarse = coarse_codes[slots]
        require(coarse.max() == coarse[-1], f"the coarse codes of {name} are out of range")
        own_cuts = cuts if own_levels is None else None
        columns.append(LookupColumn(scores[slots], own_cuts, coarse, counts[slots]))
    return columns


def _read_pairs(
    n_pairs: int, columns: list[LookupColumn], members: MemberReader, block: BlockContext
) -> list[LookupPair]:
    name = block.name
    indices = members.pop_integers(f"{name}/pairs", 2 * n_pairs, 0, len(columns) - 1)
    require(len(np.unique(indices)) <= MAX_PAIR_COLUMNS, f"{name} has too many columns in pairs")
    shapes = np.array([c.coarse_codes[-1] + 1 for c in columns], np.int64)[indices].reshape(-1, 2)
    n_cells = int(shapes.prod(axis=1).sum())
    scores = _pop_scores(members, f"{name}/pair_scores", n_cells, block.shape[0])
    frequencies = members.pop_counts(f"{name}/pair_frequencies", n_cells)
    pairs, start = [], 0
    for (first, second), shape in zip(indices.reshape(-1, 2).tolist(), shapes, strict=True):
        cells, start = slice(start, start + shape.prod()), start + shape.prod()
        require(first < second and frequencies[cells].any(), f"a pair of {name} is malformed")
        own_scores = scores[cells].reshape(*shape, -1)
        pairs.append(LookupPair(first, second, own_scores, frequencies[cells].reshape(shape)))
    return pairs


def read_tables(entry: Any, members: MemberReader, block: BlockContext) -> WeightedTables:
    """Read what `write_tables` wrote, checking every index that the kernel will follow."""
    name, (n_classes, width) = block.name, block.shape
    levels = [
        own if own is None else decode_levels(own) for own in pop_field(entry, "levels", list)
    ]
    used = members.pop_integers(f"{name}/used", len(levels), 0, width - 1)
    require((used[:-1] < used[1:]).all(), f"the columns of {name} are out of order")
    columns = _read_columns(levels, members, block)
    pairs = _read_pairs(pop_field(entry, "pairs", int), columns, members, block)
    offsets = _pop_scores(members, f"{name}/offsets", n_classes)
    unit = pop_field(entry, "unit", float)
    require(1e-300 < unit < 1e300, f"the unit of {name} is out of range")
    text = _pop_scores(members, f"{name}/text", 2, len(block.text_columns))
    is_disjoint = not np.isin(used, block.text_columns).any()
    require(is_disjoint and (text >= 0).all(), f"the text columns of {name} are invalid")
    term = PairLookupTerm(columns, pairs)
    return WeightedTables(term, used.copy(), levels, offsets, text[0], text[1], unit)
