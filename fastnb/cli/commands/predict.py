"""``fastnb predict``."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from fastnb.cli.commands.metadata import get_classes
from fastnb.cli.commands.scoring import FileScorer
from fastnb.cli.parsing.cells import convert_to_text, trim_cells
from fastnb.cli.readers.header import fold_name
from fastnb.cli.readers.libsvm import MATRIX_COLUMN
from fastnb.cli.readers.parallel import map_parallel
from fastnb.cli.readers.paths import expand_paths
from fastnb.cli.readers.stream import RowBatch
from fastnb.cli.terminal import InputError, quote_value
from fastnb.cli.writers import check_output, open_writer
from fastnb.inputs.target import find_class_indices
from fastnb.scoring.decisions import check_costs, choose_least_cost


def _build_kept_field(scorer: FileScorer, name: str) -> pa.Field:
    """A column of --keep has its own type if all files agree on it."""
    if scorer.metadata.first_index is not None and fold_name(name) == MATRIX_COLUMN:
        raise InputError(f"--keep {quote_value(name)} is a sparse matrix, and not a column.")
    types = {reader.get_type(indices[name]) for reader, indices in scorer.files}
    return pa.field(name, types.pop() if len(types) == 1 else pa.string())


def _read_kept_column(batch: RowBatch, field: pa.Field) -> pa.Array:
    with batch.add_error_context(field.name) as cells:
        if batch.reader.separator is not None:
            return trim_cells(cells)
        return convert_to_text(cells) if field.type == pa.string() else cells.cast(field.type)


def run_command(args: Any) -> None:
    """Write one row for each row of the files."""
    path, args.files = None if args.output == "-" else args.output, expand_paths(args.files)
    check_output(path, [args.model, *args.files])
    scorer = FileScorer(args)
    scorer.open_files(args.keep)
    classes = get_classes(scorer.model)
    kept = [_build_kept_field(scorer, name) for name in dict.fromkeys(args.keep)]
    fields = [("prediction", classes.type)]
    if args.top_k is not None and not 1 <= args.top_k <= len(classes):
        raise InputError(f"--top-k must be from 1 to {len(classes):,}, the number of classes.")
    for rank in range(1, 1 + (args.top_k or 0)):
        fields += [(f"top{rank}_class", classes.type), (f"top{rank}_proba", pa.float64())]
    costs = None if args.costs is None else check_costs(args.costs, scorer.model.classes)
    if args.proba:
        fields += [(f"proba_{label}", pa.float64()) for label in classes.to_pylist()]
    schema = pa.schema(kept + fields)
    ((name, count),) = Counter(schema.names).most_common(1)
    if count > 1:
        raise InputError(f"--keep {quote_value(name)} is also a column that predict writes.")

    with open_writer(path, schema) as writer:

        def score_batch(batch: RowBatch) -> Any:
            probabilities, top = scorer.score_batch(batch, args.top_k)
            columns = [_read_kept_column(batch, field) for field in kept]
            if costs is None:
                columns.append(classes.take(probabilities.argmax(axis=1)))
            else:
                columns.append(classes.take(choose_least_cost(probabilities, costs)))
            for rank in range(args.top_k or 0):
                indices = find_class_indices(scorer.model.classes, top[0][:, rank])
                columns += [classes.take(indices), pa.array(top[1][:, rank], pa.float64())]
            if args.proba:
                columns += map(pa.array, np.ascontiguousarray(probabilities.T, np.float64))
            return writer.encode_batch(pa.record_batch(columns, schema=schema))

        with map_parallel(score_batch, scorer.iter_batches(), args.n_jobs) as results:
            for encoded in results:
                writer.write_batch(encoded)
    scorer.report_unseen_levels()
