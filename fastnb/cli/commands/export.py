"""``fastnb export``."""

import os
from typing import Any

from fastnb import storage
from fastnb.cli.commands.metadata import TrainingMetadata, load_model
from fastnb.cli.terminal import InputError, format_list, print_message
from fastnb.cli.writers import check_output
from fastnb.model_file.atomic import replace_file


def _report_parsing(metadata: TrainingMetadata) -> None:
    """Print what `predict` does to cells and the exported model does not."""
    words = {*metadata.missing, *(w for f in metadata.formats.values() for w in f.missing)}
    if words:
        print_message(f"the exported model needs {format_list(sorted(words))} as missing values.")
    if names := [name for name, column_format in metadata.formats.items() if column_format.unit]:
        print_message(f"the exported model needs {format_list(names)} as numbers with no unit.")


def run_command(args: Any) -> None:
    """Write a model as ONNX or SQL, by the suffix of the output."""
    suffix = os.path.splitext(args.output)[1].lower()
    if suffix not in (".onnx", ".sql"):
        raise InputError(f"{args.output}: the output must end in .onnx or .sql.")
    options = {key: value for key in ("table", "dialect", "keep") if (value := vars(args)[key])}
    if options and suffix != ".sql":
        raise InputError(f"--{next(iter(options))} applies only to an .sql output.")
    check_output(args.output, [args.model])
    metadata, estimator = load_model(args.model)[1], storage.load(args.model)
    try:
        if suffix == ".onnx":
            from fastnb.export.onnx import to_onnx

            data = to_onnx(estimator).SerializeToString()
        else:
            from fastnb.export.sql import to_sql

            data = f"{to_sql(estimator, **{'table': 'data'} | options)}\n".encode()
    except ModuleNotFoundError as error:
        raise InputError(str(error)) from None
    with replace_file(args.output) as file:
        file.write(data)
    _report_parsing(metadata)
