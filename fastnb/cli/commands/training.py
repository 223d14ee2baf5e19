"""Labelled files as training batches."""

import contextlib
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.commands.features import FeatureParser
from fastnb.cli.commands.labels import LabelValidator, read_labels
from fastnb.cli.commands.metadata import TrainingMetadata
from fastnb.cli.parsing.cells import MissingValues, reject_cells
from fastnb.cli.parsing.columns import ColumnFormat
from fastnb.cli.readers.formats import open_reader
from fastnb.cli.readers.libsvm import (
    MATRIX_COLUMN,
    LibsvmReader,
    check_libsvm_reader,
    scan_features,
)
from fastnb.cli.readers.parallel import map_parallel
from fastnb.cli.readers.source import MAX_COLUMNS, TableReader
from fastnb.cli.readers.stream import RowBatch, iter_batches
from fastnb.cli.terminal import InputError, format_count, format_list, print_message, quote_value
from fastnb.inputs.columns import NUMBERS, TEXT
from fastnb.model.mixed import TOKENS

MATRIX_MODELS = ("multinomial", "complement", "bernoulli")
_MAX_DEFAULT_TABLE_FEATURES = 2_000  # a table costs rows x features, however sparse the file is

type TrainingBatch = tuple[Any, pa.Array, np.ndarray | None]  # X is a record batch or a CSR matrix


def take_rows(batch: TrainingBatch, rows: np.ndarray) -> TrainingBatch:
    """The rows of `batch` at the indices `rows`."""
    X, y, weights = batch
    X = X.take(rows) if isinstance(X, pa.RecordBatch) else X[rows]
    return X, y.take(rows), None if weights is None else weights[rows]


class TrainingData:
    """The labelled files of a command line. The first file gives the columns."""

    def __init__(self, args: Any) -> None:
        self.args, self._missing = args, MissingValues(args.na, not args.no_default_na)
        flagged = [args.label, *args.ignore, *args.text, *dict(args.column), args.weight]
        self._first = open_reader(args.files[0], args, list(filter(None, flagged)))
        self.first_index: int | None = None  # of the sparse matrix, if the features are one
        self.model_name, others = args.model or "mixed", None
        if isinstance(self._first, LibsvmReader):
            others = self._select_libsvm_features(self._first)
        elif self.model_name in MATRIX_MODELS:
            raise InputError(f"--model {self.model_name} takes only LIBSVM files.")
        self._assign_roles()
        self._required = [*self.features, self.label, *filter(None, [self._weight])]
        others = others or [open_reader(path, args, self._required) for path in args.files[1:]]
        self._files = [(reader, self._find_columns(reader)) for reader in (self._first, *others)]
        formats = {n: ColumnFormat(TEXT if n in self._text else None) for n in self.features}
        formats |= {n: ColumnFormat(TEXT) for n, c in self.likelihoods.items() if c == TOKENS}
        formats |= {self._weight: ColumnFormat(NUMBERS)} if self._weight else {}
        is_table = self.first_index is None
        self._parser = FeatureParser(formats if is_table else {}, self.likelihoods, self._missing)
        self._styles: dict[str, str] = {}
        self.current_path, self.row_count, self.unlabelled_count = "", 0, 0

        # Labels keep their type only where every file gives them the same one.
        types = {reader.get_type(indices[self.label]) for reader, indices in self._files}
        dtype = types.pop()
        keeps_type = not types and pa.types.is_primitive(dtype) and not pa.types.is_temporal(dtype)
        self.label_type = dtype if keeps_type else pa.string()

    def _select_libsvm_features(self, first: LibsvmReader) -> list[TableReader]:
        """Choose the model and the features from all files, and return the later files' readers."""
        args = self.args
        others = [open_reader(path, args, ["label"]) for path in args.files[1:]]
        readers = [reader for reader in (first, *others) if isinstance(reader, LibsvmReader)]
        summary = scan_features(readers)
        if not args.model and len(summary.indices) > _MAX_DEFAULT_TABLE_FEATURES:
            self.model_name = "bernoulli" if summary.has_negative_values else "multinomial"
            print_message(
                f"the files have over {_MAX_DEFAULT_TABLE_FEATURES:,} features, so they are read "
                f"as a sparse matrix, with --model {self.model_name}."
            )
        if self.model_name in MATRIX_MODELS:
            if args.ignore or args.text or args.column or args.weight:
                raise InputError("--ignore, --text, --column and --weight need --model mixed.")
            self.first_index = int(0 not in summary.indices)
        elif len(summary.indices) >= MAX_COLUMNS:
            raise InputError(
                f"--model {self.model_name} takes fewer than {MAX_COLUMNS:,} features. Pass "
                "--model multinomial, complement or bernoulli."
            )
        for reader in readers:
            if self.first_index is None:
                reader.select_columns(summary.indices)
            else:
                reader.select_matrix(self.first_index, summary.max_index + 1 - self.first_index)
        return others

    def _assign_roles(self) -> None:
        args, header = self.args, self._first.header

        def resolve_name(name: str) -> str:
            return header.names[header.find_index(name, header.names)]

        if not (label := args.label or self._first.default_label):
            raise InputError(f"{self._first.path} needs --label, to name the column of classes.")
        self.label = header.names[header.find_index(label)]
        self._weight = args.weight and header.names[header.find_index(args.weight)]
        self._text = set(map(resolve_name, args.text))
        choices = {resolve_name(name): choice for name, choice in args.column}
        roles = {self.label, self._weight}
        ignored = {header.names[index] for index in header.unnamed} - {
            *roles,
            *self._text,
            *choices,
        }
        ignored |= {name for name, choice in choices.items() if choice == "ignore"}
        ignored |= set(map(resolve_name, args.ignore))
        self.likelihoods = {name: choice for name, choice in choices.items() if name not in ignored}
        if self.label == self._weight or roles & {*ignored, *self.likelihoods}:
            raise InputError("The label and the weight cannot have a second role.")
        self.features = [name for name in header.names if name not in ignored and name not in roles]
        if not self.features:
            raise InputError(f"{self._first.path} has no column to learn from. See --sep.")

    def _find_columns(self, reader: TableReader) -> dict[str, int]:
        header, first = reader.header, self._first.header
        if header.is_numbered and len(header.names) != len(first.names):
            raise InputError(
                f"{reader.path} has {format_count(len(header.names), 'column')}, "
                f"and {first.path} has {len(first.names)}."
            )
        if self.first_index is not None:
            check_libsvm_reader(reader)
        indices = header.find_indices(self._required, first.names)
        used = {*indices.values(), *header.unnamed}
        unused = {name for index, name in enumerate(header.names) if index not in used}
        if extra := sorted(unused - set(first.names)):
            print_message(
                f"{reader.path}: left out {format_list(extra)}, which {first.path} lacks."
            )
        return indices

    def _parse_batch(self, batch: RowBatch) -> tuple[RowBatch, TrainingBatch]:
        labels = read_labels(batch, self.label, self._missing)
        if self.label in labels.dictionary.to_pylist() and self.label not in self._text:
            with batch.add_error_context(self.label):
                reject_cells(
                    pc.equal(labels.dictionary_decode(), self.label),
                    "is the column's name. Remove a repeated header, pass --no-header if there "
                    f"is none, or --text {quote_value(self.label)} if it is a class.",
                )
        if self.first_index is None:
            X = pa.record_batch({n: self._parser.parse_feature(batch, n) for n in self.features})
        else:
            X = batch.get_cells(MATRIX_COLUMN)
        weights = None
        if self._weight:
            column = batch.parse_column(self._weight, self._missing).cast(pa.float64(), safe=False)
            weights = column.to_numpy(zero_copy_only=False)
            with batch.add_error_context(self._weight):
                is_invalid = np.asarray(labels.is_valid()) & ~(weights >= 0)
                reject_cells(is_invalid, "is not a weight of 0 or more.")
        rows = X, labels, weights
        return batch, take_rows(
            rows, np.flatnonzero(labels.is_valid())
        ) if labels.null_count else rows

    def _iter_validated(
        self, parsed: Iterator[tuple[RowBatch, TrainingBatch]]
    ) -> Iterator[TrainingBatch]:
        validator = LabelValidator(self.label, self.label in self._text)
        self.row_count = self.unlabelled_count = 0
        for batch, (X, labels, weights) in parsed:
            if batch.reader is self._first:
                self._styles = {name: f.style for name, f in batch.formats.items() if f.style}
            self.current_path = batch.reader.path
            validator.add_labels(self.current_path, labels)
            self.row_count += len(labels)
            self.unlabelled_count += batch.chunk.size - len(labels)
            if self.label_type != pa.string():
                labels = labels.dictionary.cast(self.label_type).take(labels.indices)
            if len(labels):
                yield X, labels, weights
        if not self.row_count:
            raise InputError(f"{format_list(self.args.files)}: there are no labelled rows.")
        validator.check_repetition(self.current_path, self.row_count)

    def _iter_row_batches(self) -> Generator[RowBatch]:
        parser = self._parser
        verbatim = {self.label, *(n for n, f in parser.formats.items() if f.kind == TEXT)}
        verbatim |= {name for name, choice in self.likelihoods.items() if choice == "categorical"}
        return iter_batches(self._files, verbatim, self._missing, parser.update_formats, {})

    @contextlib.contextmanager
    def open_batches(self) -> Iterator[Iterator[TrainingBatch]]:
        """One pass over the files, as the batches of `fit_batches`."""
        with map_parallel(self._parse_batch, self._iter_row_batches(), self.args.n_jobs) as parsed:
            yield self._iter_validated(parsed)

    def revise_formats(self) -> bool:
        """After a failed pass, infer formats from all rows. Return whether to try again."""
        if not self._parser.has_rejected_cells:
            return False
        with contextlib.closing(self._iter_row_batches()) as batches:
            return self._parser.revise_formats(batches)

    def report_omissions(self) -> None:
        """Print which rows and cells were left out."""
        if self.unlabelled_count:
            print_message(f"left out {format_count(self.unlabelled_count, 'row')} with no label.")
        if self._missing.use_defaults and "NA" not in self._missing.explicit:
            for name in sorted(self._parser.na_code_columns):
                print_message(
                    f"column {quote_value(name)} has 'NA' among similar codes, read as missing. "
                    "If it is a value, pass --no-default-na."
                )

    def build_metadata(self) -> TrainingMetadata:
        """What later commands need to read other files in the same way."""
        formats = {
            name: column_format._replace(style=self._styles.get(name))
            for name, column_format in self._parser.formats.items()
            if name != self._weight
        }
        return TrainingMetadata(
            label=self.label,
            weight=self._weight,
            header=self._first.header.names,
            separator=self._first.separator,
            missing=self._missing.explicit,
            use_default_missing=self._missing.use_defaults,
            n_rows=self.row_count,
            formats=formats,
            partition_keys=[self._first.header.names[index] for index in self._first.partitions],
            first_index=self.first_index,
        )
