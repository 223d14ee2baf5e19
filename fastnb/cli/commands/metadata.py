"""Model files, and the metadata that the commands store in them.

The commands use `Model` and not the estimators, whose import of scikit-learn takes a second.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastnb.cli.parsing.columns import ColumnFormat
from fastnb.cli.readers.header import make_default_name
from fastnb.cli.readers.libsvm import MATRIX_COLUMN
from fastnb.cli.terminal import InputError
from fastnb.inputs.columns import KINDS, NUMBERS, TEXT
from fastnb.model.mixed import IGNORE, TOKENS
from fastnb.model.model import Model
from fastnb.model_file import Contents, read_model, write_model

_NOTES_KEY = "command_line"
_FILE_KEYS = {"formats": "readings", "use_default_missing": "usual_missing"}  # others are the same
_STYLES = (None, ".", ",", "dmy", "mdy", "ymd")


class TrainingMetadata(NamedTuple):
    """How the training files were read.

    A model saved from Python has only `formats`, the format of each column.
    """

    label: str | None = None
    weight: str | None = None
    header: Sequence[str] = ()
    separator: str | None = None
    missing: Sequence[str] = ()
    use_default_missing: bool = True
    n_rows: int | None = None
    formats: Mapping[str, ColumnFormat] = MappingProxyType({})
    partition_keys: Sequence[str] = ()
    first_index: int | None = None  # of the matrix, if LIBSVM files were read as one


def get_column_keys(model: Model, metadata: TrainingMetadata | None = None) -> dict[str, Any]:
    """The model's name or index of each column, by the name that a file gives it."""
    schema = model.schema
    if metadata and metadata.first_index is not None:
        return {MATRIX_COLUMN: 0}
    if schema.names is None:
        return {make_default_name(index): index for index in range(schema.width)}
    return {str(name): name for name in schema.names}


def get_classes(model: Model) -> pa.Array:
    """A model's classes; as text if they are integers that no Arrow type holds."""
    classes = model.classes.tolist()
    try:
        return pa.array(classes, pa.uint64() if model.classes.dtype == "uint64" else None)
    except OverflowError:
        return pa.array(map(str, classes))


def compute_priors(model: Model) -> np.ndarray:
    """The prior probability of each class."""
    return model.spec.compute_prior(model.statistics.class_counts)


def get_levels(model: Model) -> dict[str, Any]:
    """The levels of each text column that the model uses."""
    if (kinds := model.schema.kinds) is None:
        return {}
    names = list(get_column_keys(model))
    levels = getattr(model.scorer.reader, "levels", {})
    return {
        names[j]: values for j, values in levels.items() if kinds[j] == TEXT and values is not None
    }


def get_likelihoods(model: Model, metadata: TrainingMetadata) -> dict[str, str]:
    """Each column's likelihood; for a drop-in estimator, that is the estimator's name."""
    names = list(get_column_keys(model, metadata))
    if model.schema.kinds is None:
        return dict.fromkeys(names, TOKENS if model.spec.name == "TextNB" else model.spec.name)
    blocks: Any = model.scorer.blocks
    used = {j: block.likelihood.name for block in blocks for j in block.columns}
    if model.spec.name == "WeightedNB":  # one block has all its columns but free text
        levels = model.scorer.reader.levels  # type: ignore[attr-defined]
        used |= {j: "categorical" if j in levels else "binned" for j in used if used[j] != TOKENS}
    return {name: used.get(j, IGNORE) for j, name in enumerate(names)}


def save_model(model: Model, metadata: TrainingMetadata, path: str) -> None:
    """Write a model with its metadata."""
    fields = metadata._asdict()
    fields |= {key: list(fields[key]) for key in ("header", "missing", "partition_keys")}
    fields["formats"] = {
        name: column_format._asdict() | {"missing": [*column_format.missing]}
        for name, column_format in metadata.formats.items()
    }
    fields = {_FILE_KEYS.get(name, name): value for name, value in fields.items()}
    write_model(Contents(model, None, {_NOTES_KEY: fields}), path)


def _parse_metadata(fields: Any) -> TrainingMetadata:
    names = {key: name for name, key in _FILE_KEYS.items()}
    fields = {names.get(key, key): value for key, value in fields.items()}
    metadata, formats = TrainingMetadata(**fields), {}
    texts = [metadata.label or "", *metadata.header, *metadata.missing, *metadata.partition_keys]
    for name, values in fields.get("formats", {}).items():
        kind, unit, style, missing = ColumnFormat(**values)
        if kind not in (None, *KINDS) or style not in _STYLES:
            raise TypeError
        formats[name] = ColumnFormat(kind, unit, style, tuple(missing))
        texts += [unit, *missing]
    if not all(isinstance(t, str) for t in texts) or not isinstance(metadata.n_rows, int | None):
        raise TypeError
    if metadata.first_index not in (None, 0, 1):
        raise TypeError
    return metadata._replace(formats=formats)


def load_model(path: str) -> tuple[Model, TrainingMetadata]:
    """A model, and metadata with a format for each of its columns."""
    try:
        model, _, notes = read_model(path)
    except ValueError as error:
        raise InputError(str(error) if path in str(error) else f"{path}: {error}") from None
    try:
        metadata = _parse_metadata((notes or {}).get(_NOTES_KEY, {}))
    except TypeError, AttributeError:
        raise InputError(f"{path}: its notes on the training files are not understood.") from None
    names = get_column_keys(model, metadata)
    kinds = model.schema.kinds or [TEXT if model.spec.name == "TextNB" else NUMBERS] * len(names)
    formats = {
        name: metadata.formats.get(name, ColumnFormat())._replace(kind=kind)
        for name, kind in zip(names, kinds, strict=True)
    }
    return model, metadata._replace(formats=formats)
