"""``fastnb show``, and the overview of a model that other commands print too."""

from collections.abc import Sequence
from typing import Any

from fastnb.cli.commands.metadata import TrainingMetadata, get_likelihoods, load_model
from fastnb.cli.parsing.columns import ColumnFormat
from fastnb.cli.terminal import format_count, print_result
from fastnb.explanation import summarize
from fastnb.explanation.report import TextTable, format_label
from fastnb.model.model import Model

_MAX_CLASSES_SHOWN = 30


def format_table(rows: Sequence[Sequence[Any]], text_column_count: int = 1) -> str:
    """A header and rows in aligned columns; the first `text_column_count` are left-aligned."""
    cells = [[format_label(cell) if cell != "" else "" for cell in row] for row in rows]
    return TextTable(cells, text_column_count).format_text()


def format_overview(model: Model, metadata: TrainingMetadata) -> str:
    """The row count, the classes, and the format and likelihood of each column."""
    totals = [] if metadata.n_rows is None else [format_count(metadata.n_rows, "row")]
    totals.append(format_count(len(model.classes), "class"))
    counts = [f"{count:,.10g}" for count in model.statistics.class_counts[:_MAX_CLASSES_SHOWN]]
    classes: list[Any] = [(metadata.label or "class", "weight" if metadata.weight else "rows")]
    classes += zip(model.classes, counts, strict=False)
    if len(model.classes) > len(counts):
        classes.append((f"and {len(model.classes) - len(counts):,} more", ""))
    columns, likelihoods = [("column", "read as", "likelihood")], get_likelihoods(model, metadata)
    for name in dict.fromkeys([*metadata.header, *likelihoods]):
        if name in likelihoods:
            column_format = metadata.formats.get(name, ColumnFormat())
            likelihood = likelihoods[name]
            reason = " (nearly all distinct)" * (
                likelihood == "ignore" and bool(column_format.kind)
            )
            matrix = metadata.first_index is not None and f"{model.schema.width:,} sparse columns"
            columns.append((name, matrix or str(column_format), likelihood + reason))
        elif name != metadata.label:
            columns.append(
                (name, *(("weights", "") if name == metadata.weight else ("", "ignore")))
            )
    return "\n\n".join([", ".join(totals), format_table(classes), format_table(columns, 3)])


def run_command(args: Any) -> None:
    """Print a model."""
    model, metadata = load_model(args.model)
    print_result(f"{format_overview(model, metadata)}\n\n{summarize(model)}")
