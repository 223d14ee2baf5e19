"""Choosing the kernels and tables for one kind of input and output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnb.inputs.tables import ArrayTable, ColumnTable, CsrTable, Table
from fastnb.kernels.registry import get_callback
from fastnb.runtime import abi
from fastnb.runtime.abi import (
    BY_COLUMN,
    BY_ROW,
    JOINT,
    LABEL,
    SINGLE,
    TILE,
    TILE_BYTES,
    ScoringPlan,
    TermArguments,
    get_lanes,
    get_tile_rows,
)
from fastnb.runtime.cpu import HAS_FAST_L3, LANES
from fastnb.scoring.csc import ScoreTotals
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.quadratic import QuadraticTerm
from fastnb.scoring.term import PackedTerm, PackingOptions, ScorerVariant, TermBlock

ONE_ROW, FEW_ROWS, ROW_MAJOR, COLUMN_MAJOR, OTHER_LAYOUT = range(5)
# The arithmetic: float32 if the input's and the result's dtype allow it; never; or for estimates.
NATIVE, FLOAT64, ESTIMATE = range(3)

_FLOAT32_ROUNDING = 2.0**-24
_MIN_ESTIMATED_PRODUCTS = 1 << 22  # fewer do not repay the second table
_MAX_STREAMS = 256  # columns whose prefetched rows stay in the L2 cache; more are scored in bands
_MAX_BAND_BYTES = 1 << 17  # of scores, which stay in the L2 cache
_MIN_TABLE_USES = 128  # of each column, on average
_MIN_ESTIMATED_TABLE = 1 << 17  # values; sparse rows gain from float32 only by the cache


def get_array_layout(values: np.ndarray) -> int:
    """Classify an array of several rows by how they are best traversed."""
    if len(values) < TILE:
        return FEW_ROWS
    return ROW_MAJOR if values.strides[1] == values.itemsize < values.strides[0] else OTHER_LAYOUT


def get_layout(table: Table) -> int:
    """`get_array_layout` for any table."""
    if table.shape[0] == 1:
        return ONE_ROW
    layout, is_by_column = OTHER_LAYOUT, isinstance(table, ColumnTable)
    if isinstance(table, ArrayTable):
        layout = get_array_layout(table.values)
        is_by_column = layout == OTHER_LAYOUT and table.values.strides[0] == table.dtype.itemsize
    return COLUMN_MAJOR if is_by_column and table.shape[1] > _MAX_STREAMS else layout


def _is_faster_by_row(tables: PackedTerm, table: Table, compute_dtype: type) -> bool:
    """Compare rough cycles a row: one scorer pads the classes, and the other transposes X."""
    assert tables.term is not None
    n_scores, width = tables.fields["n_scores"], tables.fields["group_width"]
    lanes, cycles = get_lanes(compute_dtype), abi.PARAMETERS[tables.term] / 2
    n_vectors, n_columns = -(-n_scores // width) * -(-width // lanes), table.shape[1]
    item_size = np.dtype(compute_dtype).itemsize
    is_converted = table.dtype.kind != "f" or table.dtype.itemsize < item_size
    conversion = is_converted * item_size / 32  # transposing includes it
    by_row = n_columns * (max(n_vectors * cycles, 2.8 / LANES) + conversion) + 3 * n_vectors + 2
    return by_row < n_columns * (n_scores * cycles * 1.1 + 3) / lanes


def _pad_starts(base: np.ndarray, fields: dict[str, Any], n_padded: int) -> np.ndarray:
    starts = np.zeros(n_padded, fields["table"].dtype)
    starts[: len(base)], starts[len(base) : fields["n_scores"]] = base, fields.get("extra_start", 0)
    return starts


def _choose_band(packed: list[PackedTerm], n_classes: int, n_scores: int) -> tuple[int, int]:
    """Return the bytes between the scores of a band's tiles, and the number of tiles."""
    # The scorers of subclasses, and extra scores, take one tile at a time.
    if any(type(t) is not PackedTerm or t.fields["n_scores"] > n_classes for t in packed):
        return 0, 1
    tile_pitch = (n_scores + 1) * TILE_BYTES
    return tile_pitch, min(abi.PANEL, -(-_MAX_BAND_BYTES // tile_pitch))


class PlanBuilder:
    """Builds and caches the plans of a model. Thread-safe. See `Scorer` for the parameters."""

    def __init__(
        self,
        log_prior: np.ndarray,
        base: np.ndarray,
        blocks: Sequence[TermBlock],
        width: int,
        keeps_float32: bool,
    ) -> None:
        self.log_prior, self.base, self.blocks = log_prior, base, blocks
        self.width, self.keeps_float32, self._live = width, keeps_float32, base > -np.inf
        # Only the drop-ins' one block of complete columns has every kind of scorer.
        term = blocks[0].term if len(blocks) == 1 and blocks[0].columns is None else None
        self._is_quadratic = isinstance(term, QuadraticTerm)
        self._is_simple = self._is_quadratic or isinstance(term, LinearTerm)
        self._tables: dict[PackingOptions, list[PackedTerm]] = {}
        self._plans: dict[tuple[Any, ...], ScoringPlan] = {}

    def get_plan(
        self, table: Table, output: int, layout: int, precision: int = NATIVE
    ) -> ScoringPlan:
        """Return the kernels and tables for one kind of input and output."""
        key = table.dtype, type(table), output, layout, precision
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plans.setdefault(key, self._build_plan(table, output, layout, precision))
        return plan

    def should_estimate(self, table: Table, layout: int) -> bool:
        """Whether float32 estimates are the fastest way to the labels of a table."""
        n_classes, n_cells = len(self.base), table.shape[0] * table.cells_per_row
        if not self._is_simple or n_cells * n_classes < _MIN_ESTIMATED_PRODUCTS:
            return False
        is_quadratic = self._is_quadratic
        if isinstance(table, CsrTable):
            is_slow = not is_quadratic and n_classes > 2
            is_slow &= self.width * n_classes >= _MIN_ESTIMATED_TABLE
        else:
            # Narrowing takes a pass. Padding the classes of a row makes float64 slow sooner.
            is_padded = (is_quadratic or self.blocks[0].term.binary) and layout == ROW_MAJOR
            is_slow = n_classes * (1 + is_quadratic) > (2 if is_padded else 3) * LANES
            is_slow &= not self._keeps_float32(table)
        return is_slow and n_cells >= _MIN_TABLE_USES * self.width

    def _keeps_float32(self, table: Table) -> bool:
        return self.keeps_float32 and table.dtype.kind == "f" and table.dtype.itemsize <= 4

    def _get_tables(self, options: PackingOptions) -> list[PackedTerm]:
        if options not in self._tables:
            packed = [block.term.pack_tables(options, self._live) for block in self.blocks]
            self._tables.setdefault(options, packed)
        return self._tables[options]

    def _build_plan(self, table: Table, output: int, layout: int, precision: int) -> ScoringPlan:
        is_float32, n_classes = self._keeps_float32(table), len(self.base)
        sparse, is_estimate = isinstance(table, CsrTable | ScoreTotals), precision == ESTIMATE
        uses_float32 = is_estimate or (is_float32 and precision == NATIVE and not sparse)
        compute_dtype = np.float32 if uses_float32 else np.float64
        options = PackingOptions(sparse, compute_dtype, output == JOINT)
        packed = self._get_tables(options)
        if uses_float32 and not all(tables.is_accurate for tables in packed):
            return self.get_plan(table, output, layout, FLOAT64)
        single, traversal = layout == ONE_ROW, BY_COLUMN
        if single:
            traversal = SINGLE
        elif self._is_simple and layout in (FEW_ROWS, ROW_MAJOR):
            is_by_row = layout == FEW_ROWS or _is_faster_by_row(packed[0], table, compute_dtype)
            traversal = BY_ROW if is_by_row else BY_COLUMN
        input_dtype = np.float64 if is_estimate else compute_dtype
        base, arguments = sum((tables.base for tables in packed), self.base), []
        padded_counts = (len(t.fields["table"]) * t.fields["group_width"] for t in packed)
        n_scores = max([n_classes, *padded_counts])
        if uses_float32 and output != JOINT:
            base = base - base.max()  # only differences matter, and they keep more digits
        is_banded = layout == COLUMN_MAJOR and bool(packed)
        tile_pitch, n_tiles = _choose_band(packed, n_classes, n_scores) if is_banded else (0, 1)
        for (_, term, columns, _), tables in zip(self.blocks, packed, strict=True):
            value_flags, fields = term.value_flags, tables.fields
            if is_estimate and tables.term == abi.LINEAR and not term.binary:
                value_flags |= abi.NON_NEGATIVE  # the error bound needs terms of one sign
            variant = ScorerVariant(traversal, input_dtype, value_flags)
            arguments.append(
                TermArguments(
                    n_columns=self.width if columns is None else len(columns),
                    columns=columns,
                    value_flags=value_flags,
                    threshold=table.cast_threshold(term.threshold),
                    starts=_pad_starts(base, fields, n_scores) if traversal == BY_ROW else None,
                    slot_reader=table.get_slot_reader() if value_flags & abi.CODE else 0,
                    tile_pitch=tile_pitch,
                    is_single=single,
                    has_fast_l3=HAS_FAST_L3,
                    **fields,
                    **{"scorer": get_callback("score_totals")}
                    if isinstance(table, ScoreTotals)
                    else tables.get_callbacks(options, variant),
                )
            )
        result = np.int64 if output == LABEL else np.float32 if is_float32 else np.float64
        n_lines = 2 * n_scores + get_lanes(compute_dtype) if traversal == BY_ROW else n_scores
        return ScoringPlan(
            **self._list_estimate_fields(table)
            if is_estimate
            else {
                "loop": get_callback("score_range", compute_dtype, single),
                "write_output": get_callback("write_output", compute_dtype, result, output, single),
            },
            copier=get_callback("read_dense", input_dtype, input_dtype)
            if table.dtype == input_dtype and not sparse
            else 0,
            n_classes=n_classes,
            base=base,
            log_prior=self.log_prior,
            blocks=np.array(arguments, np.int64),
            n_blocks=len(arguments),
            out_stride=(4 if result is np.float32 else 8) * (1 if output == LABEL else n_classes),
            band_rows=n_tiles * get_tile_rows(compute_dtype),
            tile_pitch=tile_pitch,
            workspace_bytes=-(-n_scores // 8) * 64
            if single
            else n_tiles * (n_lines + 1) * TILE_BYTES,
            owner=arguments,
            terms=[tables.term for tables in packed],
            input_dtype=input_dtype,
            span_multiple=1
            if single
            else 4
            if layout == FEW_ROWS
            else get_tile_rows(compute_dtype),
            result=result,
        )

    def _list_estimate_fields(self, table: Table) -> dict[str, Any]:
        """Bound the error of a float32 score, which is a sum of terms that are not positive.

        Each addition errs by a rounding of the score, and a product by two more. A square errs
        by 36 roundings of itself, from its short scale, and by 4 |b (a x + b)|, which is at most
        32 of itself and ``b ** 2 / 8``.
        """
        n_additions = abi.PANEL + self.width // abi.PANEL + 2
        if isinstance(table, CsrTable):
            n_additions = abi.MAX_ESTIMATED_ENTRIES + 2
        squared_shifts = self.width * abi.FLOAT32_SHIFT**2 if self._is_quadratic else 0
        return {
            "loop": get_callback("estimate_labels"),
            "exact_plan": self.get_plan(table, LABEL, ONE_ROW, FLOAT64),
            "relative_error": _FLOAT32_ROUNDING * (n_additions + (70 if self._is_quadratic else 2)),
            "absolute_error": _FLOAT32_ROUNDING * (squared_shifts / 8 + self.width + 1),
        }
