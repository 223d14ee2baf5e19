"""New files, parsed as a model's training files were."""

import contextlib
import threading
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastnb.cli.commands.metadata import get_column_keys, get_levels, get_likelihoods, load_model
from fastnb.cli.parsing.cells import (
    MissingValues,
    convert_to_text,
    is_string_type,
    mask_values,
    match_words,
    normalize_cells,
)
from fastnb.cli.parsing.columns import ColumnFormat, LevelMatcher
from fastnb.cli.readers.formats import open_reader
from fastnb.cli.readers.header import Header, fold_name
from fastnb.cli.readers.libsvm import MATRIX_COLUMN, check_libsvm_reader
from fastnb.cli.readers.source import TableReader
from fastnb.cli.readers.stream import RowBatch, iter_batches
from fastnb.cli.terminal import InputError, format_count, format_list, print_message, quote_value
from fastnb.inputs.columns import BOOLEANS, TEXT
from fastnb.model.mixed import TOKENS
from fastnb.runtime.abi import PROBA
from fastnb.scoring.decisions import predict_top_k

MAX_BATCH_PROBABILITIES = 1 << 20


class FileScorer:
    """A model file, and the files that it is to score."""

    def __init__(self, args: Any) -> None:
        self.args = args
        model, self.metadata = load_model(args.model)
        self.model = model
        use_defaults = self.metadata.use_default_missing and not args.no_default_na
        self.missing = MissingValues([*self.metadata.missing, *args.na], use_defaults)
        self._keys = get_column_keys(model, self.metadata)
        self._likelihoods = get_likelihoods(model, self.metadata)
        self._is_text_model = model.spec.name == "TextNB"
        if self._is_text_model != bool(args.text):
            raise InputError("A TextNB, and no other model, needs --text to name the documents.")
        if self._is_text_model:
            self._keys, self._likelihoods = {args.text: 0}, {args.text: TOKENS}
            self.metadata = self.metadata._replace(formats={args.text: ColumnFormat(TEXT)})
        self._used = [name for name, choice in self._likelihoods.items() if choice != "ignore"]
        levels = get_levels(model)
        self._matchers = {n: LevelMatcher(values, self.missing) for n, values in levels.items()}
        # A directory such as run=3/ above all training files is no evidence, so it is optional.
        self._optional = [n for n in self.metadata.partition_keys if len(levels.get(n, ())) == 1]
        self._is_mixed = model.schema.kinds is not None
        self._has_names = model.schema.names is not None
        self._unseen_counts: Counter[str] = Counter()
        self._unseen_examples: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def open_files(self, extras: Sequence[str] = ()) -> None:
        """Find the model's columns, and the `extras`, in every file."""
        required = [*self._used, *extras] or list(self._keys)
        readers = [open_reader(path, self.args, required) for path in self.args.files]
        self.files = [(reader, self._find_columns(reader, extras)) for reader in readers]
        self._verbatim = {
            *extras,
            *(n for n in self._used if self.metadata.formats[n].kind == TEXT),
        }

    def _omit_absent_keys(self, names: Iterable[str], header: Header) -> list[str]:
        """`names` without the optional partition keys that `header` lacks."""
        present = set(map(fold_name, header.names))
        return [name for name in names if name not in self._optional or fold_name(name) in present]

    def _build_training_header(self, reader: TableReader) -> Header:
        """A file with no header has the training columns, perhaps without the label and weight."""
        metadata, width = self.metadata, len(reader.header.names)
        all_names = self._omit_absent_keys(metadata.header or self._keys, reader.header)
        if self._is_text_model:
            return reader.header
        if not metadata.header and width > len(all_names) and not self._has_names:
            count = len(all_names)
            print_message(f"{reader.path}: the model's columns are taken to be the first {count}.")
            return reader.header
        for absent in ([], [metadata.label], [metadata.label, metadata.weight]):
            names = [name for name in all_names if name not in absent]
            if len(names) == width:
                if absent:
                    print_message(f"{reader.path} is taken to lack only {format_list(absent)}.")
                return Header(reader.path, names, is_numbered=True)
        raise InputError(
            f"{reader.path} has {format_count(width, 'column')} and no header to match them by; "
            f"the training data had {len(all_names)}."
        )

    def _find_columns(self, reader: TableReader, extras: Sequence[str]) -> dict[str, int]:
        if (first_index := self.metadata.first_index) is not None:
            check_libsvm_reader(reader).select_matrix(first_index, self.model.schema.width)
        header = self._build_training_header(reader) if reader.header.is_numbered else reader.header
        known = [*self.metadata.header, *self._keys]
        indices = header.find_indices(self._omit_absent_keys(self._used, header), known)
        return indices | {n: header.find_index(n, known) for n in extras if n not in indices}

    def iter_batches(self) -> Generator[RowBatch]:
        """The rows of all files, in order."""
        names = self._used if self.metadata.first_index is None else ()
        formats = {name: self.metadata.formats[name] for name in names}
        size = max(1, MAX_BATCH_PROBABILITIES // len(self.model.classes))
        trained = {self.metadata.separator: formats}

        def get_formats(batch: RowBatch) -> dict[str, ColumnFormat]:
            return {name: formats[name] for name in formats if name in batch.indices}

        batches = iter_batches(self.files, self._verbatim, self.missing, get_formats, trained)
        with contextlib.closing(batches):
            for batch in batches:
                yield from (batch.slice_rows(i, size) for i in range(0, batch.chunk.size, size))

    def _parse_non_text(self, batch: RowBatch, name: str) -> pa.Array:
        if not self._is_mixed and is_string_type(batch.get_cells(name).type):
            # A drop-in does not record that a column held booleans, as one-hot columns do.
            first = self.missing.mask_cells(batch.get_cells(name)[:1])
            if match_words(first, ["true", "false"]).true_count:
                batch = batch._replace(formats={name: ColumnFormat(BOOLEANS)})
                return batch.parse_column(name, self.missing).cast(pa.float64())
        values = batch.parse_column(name, self.missing)
        if self._likelihoods[name] == "poisson":
            batch.check_counts(name, values)
        return values

    def _parse_feature(self, batch: RowBatch, name: str) -> pa.Array:
        if name not in batch.formats:
            return pa.nulls(batch.chunk.size)
        if self._likelihoods[name] == TOKENS:
            with batch.add_error_context(name) as cells:
                words = self.missing.get_text_words(batch.reader.is_typed)
                return mask_values(normalize_cells(convert_to_text(cells)), words)
        if name not in self._matchers:
            return self._parse_non_text(batch, name)
        with batch.add_error_context(name) as cells:
            column, unseen = self._matchers[name].match_column(cells)
        if unseen:
            with self._lock:
                self._unseen_counts[name] += unseen.total()
                examples = {*self._unseen_examples.get(name, ()), *unseen}
                self._unseen_examples[name] = sorted(examples)[:3]
        return column

    def parse_features(self, batch: RowBatch) -> Any:
        """A batch as the model's X."""
        if self.metadata.first_index is not None:
            return batch.get_cells(MATRIX_COLUMN)
        columns = {key: self._parse_feature(batch, name) for name, key in self._keys.items()}
        if self._is_text_model:
            return columns[0]
        if self._is_mixed:
            return columns
        if self._has_names:
            return pa.table(columns)
        return np.column_stack([cells.to_numpy(zero_copy_only=False) for cells in columns.values()])

    def score_batch(self, batch: RowBatch, k: int | None = None) -> tuple[np.ndarray, Any]:
        """`predict_proba` of a batch, and `predict_top_k` if `k` is given. Uses one thread."""
        scorer = self.model.scorer
        try:
            table = scorer.reader.encode_table(self.parse_features(batch), 1)
            top = None if k is None else predict_top_k(scorer, table, k, 1)
            return scorer.score_table(table, PROBA, 1), top
        except ValueError as error:
            raise InputError(f"{batch.reader.path}: {error}") from None

    def report_unseen_levels(self) -> None:
        """Print which columns had values that the model could not use."""
        for name in filter(self._unseen_counts.get, self._used):
            cells = format_count(self._unseen_counts[name], "cell")
            print_message(
                f"column {quote_value(name)}: no evidence from {cells} with a value that fit "
                f"never saw, such as {format_list(self._unseen_examples[name])}."
            )
