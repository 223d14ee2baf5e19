"""``fastnb merge``."""

from typing import Any

from fastnb import merging, storage
from fastnb.cli.commands.metadata import TrainingMetadata, load_model, save_model
from fastnb.cli.commands.show import format_overview
from fastnb.cli.parsing.columns import ColumnFormat
from fastnb.cli.readers.header import fold_name
from fastnb.cli.terminal import InputError, print_result, quote_value
from fastnb.cli.writers import check_model_output


def _merge_metadata(
    first: TrainingMetadata, other: TrainingMetadata, path: str
) -> TrainingMetadata:
    if first.label and other.label and fold_name(first.label) != fold_name(other.label):
        labels = f"{quote_value(other.label)}, not {quote_value(first.label)}"
        raise InputError(f"{path} predicts {labels}.")
    if first.first_index != other.first_index:
        raise InputError(f"{path} numbers its LIBSVM features differently from the first model.")
    formats = dict(first.formats)
    for name in formats.keys() & other.formats.keys():
        left, right = formats[name], other.formats[name]
        if left.unit and right.unit and left.unit != right.unit:
            raise InputError(f"{path} has {quote_value(name)} in {right.unit}, not in {left.unit}.")
        style = left.style if left.style == right.style else None
        missing = tuple(sorted({*left.missing, *right.missing}))
        formats[name] = ColumnFormat(
            left.kind or right.kind, left.unit or right.unit, style, missing
        )
    row_counts = first.n_rows, other.n_rows
    return first._replace(
        label=first.label or other.label,
        header=first.header or other.header,
        missing=sorted({*first.missing, *other.missing}),
        n_rows=None if None in row_counts else sum(filter(None, row_counts)),
        formats=formats,
    )


def run_command(args: Any) -> None:
    """Merge models, and save the result."""
    check_model_output(args.output, args.models)
    metadata, estimator = load_model(args.models[0])[1], storage.load(args.models[0])
    for path in args.models[1:]:
        metadata = _merge_metadata(metadata, load_model(path)[1], path)
        try:
            estimator = merging.merge([estimator, storage.load(path)])
        except ValueError as error:
            raise InputError(f"{path} does not merge with {args.models[0]}. {error}") from None
    model = estimator._get_model()
    overview = format_overview(model, metadata)
    save_model(model, metadata, args.output)
    print_result(overview)
