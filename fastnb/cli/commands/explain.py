"""``fastnb explain``."""

import contextlib
from typing import Any

from fastnb.cli.commands.scoring import FileScorer
from fastnb.cli.readers.paths import expand_paths
from fastnb.cli.terminal import InputError, format_count, format_list, print_result
from fastnb.explanation import explain


def run_command(args: Any) -> None:
    """Print the explanation of one row's prediction."""
    if not args.row:
        raise InputError("--row counts from 1, the first row below the header.")
    args.files = expand_paths(args.files)
    scorer, row_count = FileScorer(args), 0
    scorer.open_files()
    with contextlib.closing(scorer.iter_batches()) as batches:
        for batch in batches:
            if row_count + batch.chunk.size >= args.row:
                row = batch.slice_rows(args.row - row_count - 1, 1)
                print_result(str(explain(scorer.model, scorer.parse_features(row), 1)))
                scorer.report_unseen_levels()
                return
            row_count += batch.chunk.size
    files, rows = format_list(args.files), format_count(row_count, "row")
    raise InputError(f"There is no row {args.row:,}: {files} has {rows}.")
