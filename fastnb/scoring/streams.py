"""Scoring a lazy source into an Arrow stream."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from fastnb.inputs.encoders import FrameEncoder
from fastnb.inputs.streams import BATCH_BYTES, BatchSource, open_source, select_features
from fastnb.inputs.text_table import TextEncoder
from fastnb.runtime.abi import LABEL, PROBA
from fastnb.scoring.scorer import Scorer


def _list_feature_names(scorer: Scorer, source: BatchSource, keep: list[str]) -> Sequence[str]:
    """The source column for each model column: by name, or by position if the model has none."""
    schema = scorer.reader.schema
    if schema.names is not None:
        return list(map(str, schema.names))  # Arrow's names are strings
    names = source.list_features(())
    if len(names) != schema.width:
        names = source.list_features(keep)
    schema.check_width(len(names), scorer.reader.estimator_name)
    return names


def score_stream(
    scorer: Scorer, source: Any, keep: str | Sequence[str], proba: bool, n_jobs: int | None
) -> pa.RecordBatchReader:
    """A lazy reader of the columns `keep`, the prediction and, if `proba`, the probabilities."""
    batch_source, encoder = open_source(source), scorer.reader
    keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    names = _list_feature_names(scorer, batch_source, keep)
    used_names = [names[j] for j in encoder.used] if isinstance(encoder, FrameEncoder) else names
    indices = batch_source.find_columns(used_names, "the model")
    indices += batch_source.find_columns(keep, "keep")

    classes = pa.array(scorer.classes)
    fields = [pa.field("prediction", classes.type)]
    if proba:
        fields += [pa.field(f"proba_{label}", pa.float64()) for label in classes.to_pylist()]
    ((name, count),) = Counter(keep + [field.name for field in fields]).most_common(1)
    if count > 1:
        raise ValueError(f"keep has {name!r}, which is also the name of an output column.")
    input_schema, tables = batch_source.read_tables(
        indices, n_jobs, BATCH_BYTES // (8 * len(fields))
    )
    schema = pa.schema([*map(input_schema.field, keep), *fields])

    def score_table(table: pa.Table) -> list[pa.RecordBatch]:
        X = select_features(table, names)
        if isinstance(encoder, TextEncoder):
            X = X.column(0)
        elif encoder.schema.names is not None and isinstance(encoder, FrameEncoder):
            X = dict(zip(encoder.schema.names, X.columns, strict=True))
        encoded = encoder.encode_table(X, n_jobs)
        scores = scorer.score_table(encoded, PROBA if proba else LABEL, n_jobs, labelled=False)
        columns = [*map(table.column, keep), classes.take(scores.argmax(1) if proba else scores)]
        if proba:
            columns += map(pa.array, np.ascontiguousarray(scores.T, np.float64))
        return pa.Table.from_arrays(columns, schema=schema).to_batches()

    def iter_batches() -> Iterator[pa.RecordBatch]:
        with closing(tables):  # a traceback would keep the source's connection busy
            for table in tables:
                yield from score_table(table)

    return pa.RecordBatchReader.from_batches(schema, iter_batches())
