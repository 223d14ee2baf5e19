"""`MixedSpec`: assigns the columns of a table to likelihoods."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from fastnb.inputs.columns import (
    BOOLEANS,
    NUMBERS,
    NUMERIC_KINDS,
    TEXT,
    EncodedColumn,
    is_categorical,
    is_plain_numeric,
    read_encoded_column,
)
from fastnb.inputs.encoders import FrameEncoder, check_columns, read_columns
from fastnb.inputs.frames import Frame, has_plain_array, open_aligned_frame
from fastnb.inputs.matrices import is_instance
from fastnb.inputs.ordering import read_level_ranks
from fastnb.inputs.schema import Schema, merge_schemas
from fastnb.inputs.target import read_target
from fastnb.inputs.text_table import TextFrameEncoder, build_text_table, read_text_column
from fastnb.likelihoods import LIKELIHOODS
from fastnb.likelihoods.base import (
    ColumnBlock,
    check_non_negative,
    check_priors,
    make_parameter_error,
)
from fastnb.likelihoods.categorical import ColumnCategorical
from fastnb.likelihoods.sample_size import estimate_observation_weight
from fastnb.model.class_weight import read_class_weight
from fastnb.model.identifiers import (
    ROWS_BLOCK,
    discard_identifiers,
    get_row_statistics,
    iter_column_warnings,
)
from fastnb.model.spec import BlockLayout, EncodedRows, ModelSpec
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch
from fastnb.statistics.free_text import convert_free_text, find_free_text, is_large_free_text
from fastnb.statistics.histogram_tables import copy_columns
from fastnb.statistics.histograms import Histograms
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.rows import RowStatistics

IGNORE, TOKENS = "ignore", "tokens"
NUMERIC = "auto", "gaussian", "binned", "categorical"


def _restore_booleans(cells: EncodedColumn) -> EncodedColumn:
    """Convert 0 and 1 back to booleans, which become floats in a column with a NaN."""
    _, codes, levels = cells.convert_to_levels()
    assert levels is not None
    if not set(levels) <= {0, 1}:
        return cells
    return EncodedColumn(BOOLEANS, codes, levels.astype(bool).astype(object))


def _read_priors(priors: Any) -> tuple[np.ndarray, Any]:
    """Validate `priors`. Return them in the order of the classes, and as the parameter to keep."""
    if is_instance(priors, "pandas", "Series") and priors.index.tolist() != [*range(len(priors))]:
        if not priors.index.is_unique:
            raise make_parameter_error("priors", "a Series with one entry for each class", priors)
        priors = priors.to_dict()
    if not isinstance(priors, Mapping):
        return (values := check_priors("priors", priors)), values
    try:
        labels = sorted(priors)
    except TypeError:
        raise make_parameter_error("priors", "indexed by class label", priors) from None
    values = check_priors("priors", [priors[label] for label in labels])
    return values, dict(zip(labels, values.tolist(), strict=True))


def _resolve_free_text(statistics: ModelStatistics) -> ModelStatistics:
    return convert_free_text(statistics, find_free_text(statistics))


class MixedSpec(ModelSpec):
    """The parameters of `MixedNB`. Statistics blocks are named ``likelihood.index``."""

    accumulation_params = ("columns", "numeric")

    def __init__(self, name: str, params: Mapping[str, Any], options: Any = None) -> None:
        columns, numeric, choices = params["columns"], params["numeric"], (*LIKELIHOODS, IGNORE)
        if columns is not None and not isinstance(columns, Mapping):
            raise make_parameter_error("columns", "a dict from columns to likelihoods", columns)
        for column, choice in (columns or {}).items():
            if not isinstance(choice, str) or choice not in choices:
                raise make_parameter_error(f"columns[{column!r}]", f"one of {choices}", choice)
        if not isinstance(numeric, str) or numeric not in NUMERIC:
            raise make_parameter_error("numeric", f"one of {NUMERIC}", numeric)
        if options:
            raise ValueError(f"{name} has no option {', '.join(options)}.")
        self.name, self.options = name, None
        self.params = {"columns": dict(columns) if columns else None, "numeric": numeric}
        for key in ("alpha", "var_smoothing", "ddof"):
            self.params[key] = check_non_negative(key, params[key])
        priors = params["priors"]
        self.prior, self.params["priors"] = (None, None) if priors is None else _read_priors(priors)
        self.params["class_weight"] = read_class_weight(params)

    def check_classes(self, classes: np.ndarray) -> None:
        priors = self.params.get("priors")
        if isinstance(priors, dict) and list(priors) != list(classes):
            raise ValueError(
                f"priors has the labels {list(priors)[:10]}, but the classes are "
                f"{classes[:10].tolist()}."
            )

    def iter_warnings(self, statistics: ModelStatistics, is_complete: bool) -> Iterator[str]:
        return iter_column_warnings(_resolve_free_text(statistics), is_complete)

    def prepare_export(self, statistics: ModelStatistics) -> ModelStatistics:
        return discard_identifiers(_resolve_free_text(statistics))

    def check_compatibility(self, previous: ModelSpec) -> None:
        for name in self.accumulation_params:
            if self.params[name] != previous.params[name]:
                raise ValueError(
                    f"{name!r} has changed since the earlier batches; call fit instead."
                )

    def resolve_columns(self, schema: Schema) -> dict[int, str]:
        """Return the `columns` parameter with column indices as its keys."""
        indices = {name: j for j, name in enumerate(schema.names or ())}
        explicit: dict[int, str] = {}
        for key, choice in (self.params["columns"] or {}).items():
            if key in indices:
                j = indices[key]
            elif isinstance(key, Integral) and -schema.width <= int(key) < schema.width:
                j = int(key) % schema.width
            else:
                raise ValueError(f"`columns` names {key!r}, which is not a column of X.")
            if explicit.setdefault(j, choice) != choice:
                raise ValueError(f"`columns` gives column {schema.get_label(j)!r} two likelihoods.")
        return explicit

    def choose_likelihood(self, explicit: str | None, kind: str | None) -> str:
        """Return a column's `explicit` likelihood, or else the default for its `kind`."""
        if explicit or kind is None:
            return explicit or IGNORE
        return self.params["numeric"] if kind in NUMERIC_KINDS else "categorical"

    def list_blocks(self, schema: Schema) -> list[BlockLayout]:
        explicit, kinds = self.resolve_columns(schema), schema.kinds or ()
        groups: dict[str, list[int]] = defaultdict(list)
        explicit = {j: TOKENS for j in schema.free_text if kinds[j]} | explicit
        defaults = {kind: self.choose_likelihood(None, kind) for kind in set(kinds)}
        choices = list(map(defaults.__getitem__, kinds))
        for j, name in explicit.items() if kinds else ():
            choices[j] = self.choose_likelihood(name, kinds[j])
        for j in schema.discarded:
            choices[j] = IGNORE
        for j, name in enumerate(choices):
            groups[name].append(j)
        groups.pop(IGNORE, None)
        layouts = []
        for name, columns in groups.items():
            options = {}
            if name == "categorical":
                options["inferred_text"] = [kinds[j] == TEXT and j not in explicit for j in columns]
            likelihood = LIKELIHOODS[name].from_params(self.params, **options)
            names = [f"{name}.{i}" for i in range(len(likelihood.statistics_types))]
            layouts.append(BlockLayout(likelihood, np.array(columns, np.int64), names))
        return layouts

    def _read_columns(
        self, frame: Frame, schema: Schema, n_jobs: int | None
    ) -> tuple[dict[int, EncodedColumn], dict[int, Any]]:
        """Return the used columns, and the level ranks of the categorical ones."""
        explicit = self.resolve_columns(schema)
        ranks: dict[int, Any] = {}

        # The other columns need no conversion if they hold plain numbers.
        special = {*explicit, *schema.free_text}
        special.update(j for j, kind in enumerate(schema.kinds or ()) if kind == BOOLEANS)
        keeps_numbers = self.choose_likelihood(None, NUMBERS) != "categorical"
        if keeps_numbers and not (special or schema.discarded) and has_plain_array(frame, schema):
            return dict(enumerate(EncodedColumn(NUMBERS, x) for x in frame.array.T)), ranks  # type: ignore[union-attr]

        def convert_column(j: int, column: Any) -> EncodedColumn:
            if keeps_numbers and j not in special and is_plain_numeric(column):
                return EncodedColumn(NUMBERS, column)
            if j in schema.free_text or explicit.get(j) == TOKENS:
                return read_text_column(column, schema.get_label(j))
            exact = self.choose_likelihood(explicit.get(j), NUMBERS) == "categorical"
            cells = read_encoded_column(column, schema.get_label(j), exact)
            if cells.kind == NUMBERS and schema.kinds and schema.kinds[j] == BOOLEANS:
                cells = _restore_booleans(cells)
            is_inferred = cells.levels is not None and not exact and j not in explicit
            if is_inferred and cells.kind in NUMERIC_KINDS and is_categorical(column):
                cells = cells._replace(kind=TEXT)
            likelihood = LIKELIHOODS.get(self.choose_likelihood(explicit.get(j), cells.kind))
            if likelihood is not None and likelihood.input_type == "levels":
                ranks[j] = read_level_ranks(column, schema.get_label(j))
                return cells.convert_to_levels().merge_equivalent_levels()
            return cells.convert_to_numbers(schema.get_label(j))

        used = [
            j
            for j in range(schema.width)
            if explicit.get(j) != IGNORE and j not in schema.discarded
        ]
        return read_columns(frame, schema, used, convert_column, n_jobs), ranks

    def _convert_large_text(
        self, schema: Schema, cells: dict[int, EncodedColumn], weights: np.ndarray | None
    ) -> set[int]:
        """Replace the levels of large free text in `cells` by documents; return those columns."""
        indices = {
            j
            for j, column in cells.items()
            if column.kind == TEXT and is_large_free_text(schema.get_label(j), column, weights)
        }
        indices -= self.resolve_columns(schema).keys() if indices else set()
        for j in indices:
            _, codes, levels = cells[j]
            assert levels is not None
            strings = read_text_column(
                np.append(levels, np.array(None)), schema.get_label(j)
            ).values
            cells[j] = EncodedColumn(TEXT, strings[codes])
        return indices

    def read_rows(
        self, X: Any, y: Any, weights: Any, schema: Schema | None, n_jobs: int | None
    ) -> EncodedRows:
        frame = open_aligned_frame(X, schema)
        target = read_target(y, weights, frame.shape[0], self.name, n_jobs)
        expected = schema or Schema(frame.shape[1], frame.names)
        frame.check_new_columns(expected)
        cells, ranks = self._read_columns(frame, expected, n_jobs)
        kinds = tuple(cells[j].kind if j in cells else None for j in range(expected.width))
        actual = expected._replace(kinds=kinds, infers_text=True)
        if free_text := self._convert_large_text(actual, cells, target.weights):
            actual = actual._replace(free_text=actual.free_text | free_text)
        if schema is not None:
            merge_schemas(schema, actual)  # raises if a column has changed its kind
        table, batches = build_text_table(frame, actual.width, cells), []
        for layout in self.list_blocks(actual):
            assert layout.columns is not None
            levels: Sequence[Any] = [cells[j].levels for j in layout.columns.tolist()]
            if isinstance(layout.likelihood, ColumnCategorical):
                layout.likelihood.ranks = [ranks.get(j) for j in layout.columns.tolist()]
            batches.append((layout, Batch(table, target, n_jobs, layout.columns), levels))
        return EncodedRows(actual, target, batches)

    def accumulate_rows(self, rows: EncodedRows) -> ModelStatistics:
        statistics, schema = super().accumulate_rows(rows), rows.schema
        explicit = self.resolve_columns(schema)
        columns: dict[Any, np.ndarray | None] = {
            schema.get_label(j): None
            for j, kind in enumerate(schema.kinds or ())
            if kind is None and j not in explicit
        }
        for (likelihood, indices, _), batch, _ in rows.batches:
            if likelihood.input_type == "numbers" and indices is not None and schema.kinds:
                # One row excludes most columns, with no Python call for each.
                row = 0 if rows.target.weights is None else int(rows.target.weights.argmax())
                values = copy_columns(batch.table, indices, slice(row, row + 1))[:, 0]
                columns |= {
                    schema.get_label(j): batch.table.get_column(j)
                    for j in indices[(values == values.round()) | np.isnan(values)].tolist()
                    if schema.kinds[j] == NUMBERS and j not in explicit
                }
        block = StatisticsBlock(RowStatistics.accumulate_columns(rows.target, columns))
        return statistics._replace(blocks=statistics.blocks | {ROWS_BLOCK: block})

    def raise_invalid_values(self, schema: Schema, batch: Batch, value_flags: int) -> NoReturn:
        check_columns(batch.table, schema, value_flags, batch.columns)
        raise ValueError("X has values too large for their variance to fit in float64.")

    def build_terms(self, statistics: ModelStatistics, n_jobs: int | None) -> list[TermBlock]:
        _, _, class_counts, blocks = self.prepare_export(statistics)
        rows, params = get_row_statistics(statistics), self.params
        observation_weight, terms = 1.0, []
        if not rows.is_version_1:
            total_weight = float(class_counts.sum())
            kish_weight = rows.compute_kish_weight(total_weight)
            binned = [block for block, _ in blocks.values() if isinstance(block, Histograms)]
            histograms = [column for block in binned for column in block.count_values(n_jobs)]
            observation_weight = estimate_observation_weight(kish_weight, total_weight, histograms)
            # alpha and ddof are numbers of rows, so they shrink with weights that average under 1.
            params = params | {key: params[key] * min(kish_weight, 1) for key in ("alpha", "ddof")}
        # The order of the terms decides the rounding of their sum.
        for name in sorted(name for name in LIKELIHOODS if f"{name}.0" in blocks):
            likelihood, columns = LIKELIHOODS[name].from_params(params), blocks[f"{name}.0"].columns
            assert columns is not None
            indices = range(len(likelihood.statistics_types))
            block = ColumnBlock(
                [blocks[f"{name}.{i}"].statistics for i in indices], observation_weight, n_jobs
            )
            for term in likelihood.build_terms(block, class_counts):
                selected = columns if term.columns is None else columns[term.columns]
                terms.append(term._replace(columns=np.ascontiguousarray(selected)))
        return terms

    def build_encoder(self, schema: Schema, blocks: Sequence[Any]) -> FrameEncoder:
        used = sorted(j for block in blocks for j in block.columns.tolist())
        levels: dict[int, np.ndarray] = {}
        for block in blocks:
            if block.levels is not None:
                levels.update(zip(block.columns.tolist(), block.levels, strict=True))
        for block in blocks:
            if block.likelihood.input_type == "text":
                return TextFrameEncoder(schema, used, levels, block.columns.tolist())
        return FrameEncoder(schema, used, levels)
