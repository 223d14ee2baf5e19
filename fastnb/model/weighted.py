"""`WeightedSpec`: accumulates counts and a row sample, then replaces both by fitted tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from fastnb.inputs.encoders import FrameEncoder
from fastnb.inputs.factorize import factorize
from fastnb.inputs.schema import Schema
from fastnb.inputs.tables import ArrayTable, ColumnTable
from fastnb.inputs.text_table import TextFrameEncoder, TextTable
from fastnb.likelihoods.base import ColumnBlock, make_parameter_error
from fastnb.likelihoods.tokens import Tokens
from fastnb.likelihoods.weighted import Weighted, WeightedTables, build_token_table
from fastnb.model.class_weight import compute_class_factors, read_class_weight
from fastnb.model.identifiers import get_row_statistics
from fastnb.model.mixed import IGNORE, TOKENS, MixedSpec
from fastnb.model.spec import BlockLayout, EncodedRows, ModelSpec
from fastnb.runtime.pairs_abi import UNSEEN_CODE
from fastnb.scoring.scorer import Scorer
from fastnb.scoring.term import TermBlock
from fastnb.scoring.tokens import TokenTerm
from fastnb.statistics.base import Batch
from fastnb.statistics.free_text import TOKENS_BLOCK
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.sample import RowSample, check_class_count

TABLES_BLOCK, _SAMPLE_BLOCK = "weighted.0", "sample"
COLUMN_CHOICES = "auto", "binned", "categorical", TOKENS, IGNORE  # "auto" is the same as "binned"


def _convert_documents_to_levels(table: TextTable, levels: dict[int, Any]) -> ColumnTable:
    """Make each document a level, so that it is hashed as in batches that count it as one."""
    columns = [table.get_column(j) for j in range(table.shape[1])]
    for j, strings in table.texts.items():
        columns[j], levels[j] = factorize(np.array(strings.to_list(), object))
    return ColumnTable(columns)


class _CountingSpec(MixedSpec):
    """The statistics of a `MixedNB` with binned numbers, and a sample of the rows."""

    def accumulate_rows(self, rows: EncodedRows, n_jobs: int | None = None) -> ModelStatistics:
        check_class_count(len(rows.target.classes))
        statistics = super().accumulate_rows(rows)
        table: Any = ArrayTable(np.broadcast_to(0, (len(rows.target.codes), rows.schema.width)))
        levels: dict[int, Any] = {}
        for _, batch, block_levels in rows.batches:
            table, block_columns = batch.table, np.asarray(batch.columns).tolist()
            levels.update(zip(block_columns, block_levels, strict=True))
        if isinstance(table, TextTable):
            table = _convert_documents_to_levels(table, levels)
        columns = np.array(sorted(levels), np.int64)
        sample = RowSample.draw_rows(
            Batch(table, rows.target, n_jobs, columns),
            [levels[j] for j in columns],
            [rows.schema.get_label(j) for j in columns],
        )
        block = StatisticsBlock(sample, columns)
        return statistics._replace(blocks=statistics.blocks | {_SAMPLE_BLOCK: block})


def _build_text_block(tables: WeightedTables, statistics: ModelStatistics) -> TermBlock:
    counts: Any = statistics.blocks[TOKENS_BLOCK].statistics
    term = TokenTerm(
        [
            replace(build_token_table(column, tables.unit), scale=float(weight))
            for column, weight in zip(counts.columns, tables.text_weights, strict=True)
        ]
    )
    return TermBlock(Tokens(), term, statistics.blocks[TOKENS_BLOCK].columns)


class WeightedSpec(ModelSpec):
    """The parameters of `WeightedNB`."""

    accumulation_params = ("columns",)
    merge_error = (
        "its weights are fitted to a sample of all the rows, which a fitted model does not keep. "
        "Pass all the rows to fit, fit_batches or fastnb.dask.fit"
    )

    def __init__(self, name: str, params: Mapping[str, Any], options: Any = None) -> None:
        columns, max_pairs = params["columns"], params["max_pairs"]
        for column, choice in columns.items() if isinstance(columns, Mapping) else ():
            if not isinstance(choice, str) or choice not in COLUMN_CHOICES:
                raise make_parameter_error(
                    f"columns[{column!r}]", f"one of {COLUMN_CHOICES}", choice
                )
        if isinstance(max_pairs, bool) or not isinstance(max_pairs, Integral) or max_pairs < 0:
            raise make_parameter_error("max_pairs", "a non-negative integer", max_pairs)
        self.name, self.options, self.prior = name, None, None
        self.params = {"columns": None, "max_pairs": int(max_pairs)}
        self.params["class_weight"] = read_class_weight(params)
        if isinstance(columns, Mapping):
            self.params["columns"] = dict(columns) or None
            columns = {key: "binned" if own == "auto" else own for key, own in columns.items()}
        smoothing = {"alpha": 1, "var_smoothing": 0, "ddof": 0, "priors": None}  # never applied
        self.counting = _CountingSpec(
            name, {"columns": columns, "numeric": "binned", **smoothing}, options
        )

    def list_blocks(self, schema: Schema) -> list[BlockLayout]:
        """Return the layout of a fitted model: tables that may use any column, and token counts."""
        tokens = [own for own in self.counting.list_blocks(schema) if TOKENS_BLOCK in own.names]
        likelihood = Weighted(np.asarray(tokens[0].columns).tolist() if tokens else ())
        return [BlockLayout(likelihood, np.arange(schema.width), [TABLES_BLOCK]), *tokens]

    def check_shape(self, n_classes: int, schema: Schema) -> None:
        check_class_count(n_classes)
        self.counting.resolve_columns(schema)

    def accumulate_statistics(
        self, X: Any, y: Any, weights: Any, schema: Schema | None, n_jobs: int | None
    ) -> ModelStatistics:
        rows = self.counting.read_rows(X, y, weights, schema, n_jobs)
        return self.counting.accumulate_rows(rows, n_jobs)

    def iter_warnings(self, statistics: ModelStatistics, is_complete: bool) -> Iterator[str]:
        if _SAMPLE_BLOCK in statistics.blocks:
            yield from self.counting.iter_warnings(statistics, is_complete)

    def complete_statistics(
        self, statistics: ModelStatistics, n_jobs: int | None
    ) -> ModelStatistics:
        if _SAMPLE_BLOCK not in statistics.blocks:
            return statistics
        # A process that only predicts need not import the training code.
        from fastnb.weighting.training import fit_tables

        counts = dict(statistics.blocks)
        sample = counts.pop(_SAMPLE_BLOCK)
        statistics = self.counting.prepare_export(statistics._replace(blocks=counts))
        kish_weight = get_row_statistics(statistics).compute_kish_weight(
            statistics.class_counts.sum()
        )
        tables = fit_tables(statistics, sample, kish_weight, self.params["max_pairs"], n_jobs)
        blocks = {TABLES_BLOCK: StatisticsBlock(tables, np.arange(statistics.schema.width))}
        if TOKENS_BLOCK in statistics.blocks:
            blocks[TOKENS_BLOCK] = statistics.blocks[TOKENS_BLOCK]
        return statistics._replace(blocks=blocks)

    def apply_class_weight(self, statistics: ModelStatistics) -> ModelStatistics:
        """Change only the prior: a calibrated posterior is proportional to it."""
        factors = compute_class_factors(self.params["class_weight"], statistics)
        return statistics._replace(class_counts=statistics.class_counts * factors)

    def build_scorer(self, statistics: ModelStatistics, n_jobs: int | None) -> Scorer:
        tables: Any = statistics.blocks[TABLES_BLOCK].statistics
        blocks = Weighted().build_terms(ColumnBlock([tables]), statistics.class_counts)
        used = tables.used.tolist()
        levels = {j: own for j, own in zip(used, tables.levels, strict=True) if own is not None}
        options: Any = {"estimator_name": self.name, "unseen_code": UNSEEN_CODE}
        encoder = FrameEncoder(statistics.schema, used, levels, **options)
        if TOKENS_BLOCK in statistics.blocks:
            blocks.append(_build_text_block(tables, statistics))
            texts = np.asarray(blocks[-1].columns).tolist()
            encoder = TextFrameEncoder(
                encoder.schema, sorted(used + texts), levels, texts, **options
            )
        log_prior = self.compute_log_prior(statistics.class_counts)
        return Scorer(statistics.classes, log_prior, log_prior + tables.offsets, blocks, encoder)
