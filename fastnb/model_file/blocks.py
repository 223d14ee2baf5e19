"""Each kind of statistics in a file. Shapes follow from the model, so arrays have no headers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnb.likelihoods.weighted import WeightedTables
from fastnb.model_file.checks import MemberReader, check_counts, encode_array, pop_field, require
from fastnb.model_file.tokens import read_tokens, write_tokens
from fastnb.model_file.values import decode_levels, encode_levels
from fastnb.model_file.weighted import read_tables, write_tables
from fastnb.runtime.abi import WEIGHT
from fastnb.runtime.histogram_abi import MAX_KEYS, MAX_PATTERN
from fastnb.statistics.codes import MAX_CELLS, CodeCounts, compute_offsets, expand_ranges
from fastnb.statistics.histogram_tables import Histogram
from fastnb.statistics.histograms import Histograms
from fastnb.statistics.levels import Frequencies, LevelCounts
from fastnb.statistics.moments import Moments
from fastnb.statistics.sums import Sums
from fastnb.statistics.tokens import TokenCounts

_MAX_SHIFT = 54  # leaves ten bits, which make `MAX_KEYS` keys
_MAX_ROW_COUNT = 1 << 42  # the sum over a column's levels fits in int64
_RELATIVE_TOLERANCE = 1e-6

EncodedBlock = tuple[dict[str, Any], dict[str, bytes]]  # fields of the manifest, and members


class BlockContext(NamedTuple):
    """The shape and constraints of one statistics block, derived from the rest of the model."""

    name: str
    kind: type
    columns: np.ndarray | None
    labels: Sequence[Any]  # of its columns
    class_counts: np.ndarray
    min_categories: Any  # `min_categories`, or 1
    inferred_text: Sequence[bool]  # of each categorical column
    version: int  # of the file format
    text_columns: Sequence[int] = ()  # that the tables of a `WeightedNB` have weights for

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of classes and of columns."""
        return len(self.class_counts), len(self.labels)

    def check_weight(self, weight: np.ndarray) -> None:
        """Reject a `weight`, by [column, class], that exceeds `class_counts`."""
        is_valid = (weight * (1 - _RELATIVE_TOLERANCE) <= self.class_counts).all()
        require(is_valid, f"{self.name} counts more rows than its classes have")

    def pop_stacked_counts(self, members: MemberReader, sizes: np.ndarray) -> np.ndarray:
        """Read the concatenated [slot, class] counts of columns with `sizes` slots."""
        counts = members.pop_counts(f"{self.name}/counts", int(sizes.sum()), self.shape[0])
        self.check_weight(np.add.reduceat(counts, (sizes.cumsum() - sizes)[sizes > 0]))
        return counts


def _split_by_sizes(values: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    return np.split(values, sizes.cumsum()[:-1])


def encode_errors(statistics: Any) -> dict[str, bytes]:
    """Encode the optional member that holds the rounding errors of `statistics`."""
    errors = statistics.errors
    return {} if errors is None else {"errors": encode_array(errors, np.float64)}


def pop_errors(members: MemberReader, block_name: str, *shape: int) -> np.ndarray | None:
    """Read the member that `encode_errors` wrote, if there is one."""
    name = f"{block_name}/errors"
    return members.pop_counts(name, *shape) if name in members.unread else None


def _write_sums(sums: Sums, block: BlockContext) -> EncodedBlock:
    return {}, {"totals": encode_array(sums.totals, np.float64)} | encode_errors(sums)


def _read_sums(entry: Any, members: MemberReader, block: BlockContext) -> Sums:
    totals = members.pop_counts(f"{block.name}/totals", *block.shape)
    return Sums(totals, pop_errors(members, block.name, len(totals)))


def _write_moments(moments: Moments, block: BlockContext) -> EncodedBlock:
    # Where the weight is 0, the other planes are undefined.
    planes = np.where(moments.weight[:, None], moments.planes, 0)
    return {}, {"planes": encode_array(planes, np.float64)} | encode_errors(moments)


def _read_moments(entry: Any, members: MemberReader, block: BlockContext) -> Moments:
    name, (n_classes, n_columns) = f"{block.name}/planes", block.shape
    planes = members.pop_array(name, np.float64, n_classes, 4, n_columns)
    require(np.isfinite(planes).all(), f"{name} has infinite or missing numbers")
    block.check_weight(check_counts(name, planes[:, WEIGHT]).T)
    return Moments.from_planes(planes, pop_errors(members, block.name, *block.shape))


def _write_codes(codes: CodeCounts, block: BlockContext) -> EncodedBlock:
    # Padded, so that the file is as large as the tables that `min_categories` asks for.
    counts = codes.resize_columns(np.maximum(codes.sizes, block.min_categories)).counts
    return {}, {
        "sizes": encode_array(codes.sizes, np.int64),
        "counts": encode_array(counts, np.float64),
    }


def _read_codes(entry: Any, members: MemberReader, block: BlockContext) -> CodeCounts:
    sizes = members.pop_integers(f"{block.name}/sizes", block.shape[1], 1, MAX_CELLS)
    padded = np.minimum(np.maximum(sizes, block.min_categories), MAX_CELLS + 1)
    counts = block.pop_stacked_counts(members, padded)
    is_padded = (padded != sizes).any()
    used = counts[expand_ranges(sizes, compute_offsets(padded))] if is_padded else counts
    codes, kept = CodeCounts(sizes, used), np.count_nonzero(used) == np.count_nonzero(counts)
    require(kept, f"{block.name} counts codes that its columns do not have")
    return codes


def _write_histograms(keys: Histograms, block: BlockContext) -> EncodedBlock:
    shifts, lists, counts = zip(*keys.histograms, strict=True)
    # A column with no key still gets a bin, so it takes a row of the file.
    zero_row = np.zeros((1, block.shape[0]))
    return {}, {
        "shifts": encode_array(shifts, np.int64),
        "sizes": encode_array(list(map(len, lists)), np.int64),
        "keys": encode_array(np.concatenate(lists), np.int64),
        "counts": encode_array(
            np.concatenate([c if len(c) else zero_row for c in counts]), np.float64
        ),
    }


def _read_histograms(entry: Any, members: MemberReader, block: BlockContext) -> Histograms:
    name, n_columns = block.name, block.shape[1]
    shifts = members.pop_integers(f"{name}/shifts", n_columns, 0, _MAX_SHIFT)
    sizes = members.pop_integers(f"{name}/sizes", n_columns, 0, MAX_KEYS)
    lists = _split_by_sizes(members.pop_array(f"{name}/keys", np.int64, int(sizes.sum())), sizes)
    rows = np.maximum(sizes, 1)
    tables = _split_by_sizes(block.pop_stacked_counts(members, rows), rows)
    histograms = []
    for shift, keys, counts in zip(shifts.tolist(), lists, tables, strict=True):
        largest = MAX_PATTERN >> shift
        require(((~largest <= keys) & (keys <= largest)).all(), f"{name} has a key out of range")
        require((keys[:-1] < keys[1:]).all(), f"the keys of {name} are out of order")
        require(counts.any(axis=1).sum() == len(keys), f"a key of {name} has no count")
        histograms.append(Histogram(shift, keys, counts[: len(keys)]))
    return Histograms(histograms)


def _write_levels(levels: LevelCounts, block: BlockContext) -> EncodedBlock:
    values, counts, row_counts, *_ = zip(*levels.frequencies, strict=True)
    lists = [
        encode_levels(column, f"in column {label!r}, the level")
        for label, column in zip(block.labels, values, strict=True)
    ]
    members = {
        "rows": encode_array(np.concatenate(row_counts), np.int64),
        "counts": encode_array(np.concatenate(counts), np.float64),
    }
    fields: dict[str, Any] = {"levels": lists}
    ranks = [column.ranks for column in levels.frequencies]
    if ordered := [j for j, values in enumerate(ranks) if values is not None]:
        fields["ordered"] = ordered
        members |= {f"ranks.{j}": encode_array(ranks[j], np.int64) for j in ordered}
    return fields, members


def _distribute_rows(n_rows: int, counts: np.ndarray) -> np.ndarray:
    """Estimate each level's rows from version 1's total. This is exact without sample weights."""
    weights = counts.sum(axis=1)
    if not len(weights) or (weights.sum() == n_rows and (weights % 1 == 0).all()):
        return weights.astype(np.int64)
    row_counts = 1 + (weights / weights.sum() * (n_rows - len(weights))).astype(np.int64)
    row_counts[weights.argmax()] += n_rows - row_counts.sum()
    return row_counts


def _read_levels(entry: Any, members: MemberReader, block: BlockContext) -> LevelCounts:
    name, n_columns = block.name, block.shape[1]
    levels = list(map(decode_levels, pop_field(entry, "levels", list)))
    require(len(levels) == n_columns, f"{name} does not have levels for each column")
    sizes = np.array(list(map(len, levels)))
    counts, message = block.pop_stacked_counts(members, sizes), f"a level of {name} has no row"
    require(counts.any(axis=1).all(), message)
    tables = _split_by_sizes(counts, sizes)
    if block.version == 1:
        n_rows = members.pop_integers(f"{name}/rows", n_columns, 0, _MAX_ROW_COUNT)
        require((n_rows >= sizes).all(), message)
        rows = list(map(_distribute_rows, n_rows.tolist(), tables, strict=True))
    else:
        rows = _split_by_sizes(
            members.pop_integers(f"{name}/rows", len(counts), 1, _MAX_ROW_COUNT), sizes
        )
    columns = list(map(Frequencies, levels, tables, rows, block.inferred_text, strict=True))
    for j in pop_field(entry, "ordered", list) if "ordered" in entry else ():
        require(type(j) is int and 0 <= j < n_columns, "'ordered' is out of range")
        ranks = members.pop_integers(f"{name}/ranks.{j}", len(levels[j]), -1, _MAX_ROW_COUNT)
        columns[j] = columns[j]._replace(ranks=ranks)
    return LevelCounts(columns)


class Codec(NamedTuple):
    """The file name, encoder and decoder of one statistics type."""

    name: str
    write: Callable[[Any, BlockContext], EncodedBlock]
    read: Callable[[Any, MemberReader, BlockContext], Any]


CODECS: dict[type, Codec] = {
    CodeCounts: Codec("codes", _write_codes, _read_codes),
    Histograms: Codec("keys", _write_histograms, _read_histograms),
    LevelCounts: Codec("levels", _write_levels, _read_levels),
    Moments: Codec("moments", _write_moments, _read_moments),
    Sums: Codec("sums", _write_sums, _read_sums),
    WeightedTables: Codec("weighted", write_tables, read_tables),
    TokenCounts: Codec("tokens", write_tokens, read_tokens),
}
