"""The feature columns of training files: inferring their formats, and parsing them."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.parsing import inference
from fastnb.cli.parsing.cells import MissingValues, parse_text, trim_cells
from fastnb.cli.parsing.columns import ColumnFormat, get_kind
from fastnb.cli.readers.stream import RowBatch
from fastnb.cli.terminal import InputError, print_message, quote_value
from fastnb.inputs.columns import BOOLEANS, NUMBERS, TEXT

# As a number, such a cell would lose a zero, its last digits or its unit.
_NOT_A_PLAIN_NUMBER = r"^(0\d|\d{16})|[^-+\d.,]"
_MAX_REJECTED_CHUNKS = 8  # sampled for each column in one pass


def _is_valid_revision(old: ColumnFormat, new: ColumnFormat) -> bool:
    """Whether later cells may change a format. Dates and units leave no doubt about the kind."""
    if old.kind == new.kind:
        return old.unit == new.unit and set(old.missing) < set(new.missing)
    return old.kind in (TEXT, BOOLEANS) or (old.kind, old.unit, new.kind) == (NUMBERS, "", TEXT)


class FeatureParser:
    """Infers each format that `formats` lacks from the column's first cells."""

    def __init__(
        self,
        formats: dict[str, ColumnFormat],
        likelihoods: Mapping[str, str],
        missing: MissingValues,
    ) -> None:
        self.formats, self.likelihoods, self._missing = formats, likelihoods, missing
        self.na_code_columns: set[str] = set()
        self.has_rejected_cells = False  # in a column whose format `revise_formats` may change
        self._samples: dict[str, list[pa.StringArray]] = {}  # the cells behind each inference
        # Inferences that the later cells must not contradict.
        self._integer_columns: set[str] = set()
        self._few_level_columns: set[str] = set()

    def _infer_text_format(self, batch: RowBatch, name: str) -> ColumnFormat:
        """The format of a column whose cells are strings."""
        reader, index, choice = batch.reader, batch.indices[name], self.likelihoods.get(name)
        is_measured = choice not in (None, "categorical")
        if index in reader.partitions and not is_measured:
            return ColumnFormat(TEXT)
        with batch.add_error_context(name) as column:
            cells = self._missing.mask_cells(column)
        messages: list[str] = []
        inferred = inference.infer_format(cells, name, messages.append)
        is_unitless = inferred.kind == NUMBERS and not inferred.unit
        if is_measured:
            if inferred.kind == TEXT:
                return ColumnFormat(BOOLEANS if choice == "bernoulli" else NUMBERS)
        elif reader.is_typed or (is_unitless and reader.is_string_column(index)):
            if inferred.kind == NUMBERS and not choice and reader.reports_numeric_strings:
                print_message(
                    f"{reader.path} stores {quote_value(name)} as text, so it is read as text. "
                    f"For numbers, pass --column {quote_value(name + '=binned')}."
                )
            return ColumnFormat(TEXT)
        elif choice:
            is_lossy = pc.match_substring_regex(cells, _NOT_A_PLAIN_NUMBER).true_count or messages
            if inferred.kind == NUMBERS and is_lossy:
                return ColumnFormat(TEXT)
        elif is_unitless and inference.has_only_digits(cells):
            self._integer_columns.add(name)
        elif inferred.kind == TEXT and len(cells.unique()) <= inference.MAX_FEW_VALUES + 1:
            self._few_level_columns.add(name)
        if not choice and inferred.kind:
            self._samples[name] = [cells]
        for message in messages:
            print_message(f"{reader.path}: column {quote_value(name)} {message}")
        return inferred

    def _infer_format(self, batch: RowBatch, name: str) -> ColumnFormat:
        cells = batch.get_cells(name)
        kind = get_kind(cells.type)
        if kind is None and cells.null_count < len(cells):
            raise InputError(
                f"{batch.reader.path}: column {quote_value(name)} is of type {cells.type}, which "
                "has no likelihood. Pass it to --ignore."
            )
        if kind == TEXT:
            return self._infer_text_format(batch, name)
        is_code = name not in self.likelihoods and inference.are_integer_codes(cells, name)
        return ColumnFormat(TEXT if is_code else kind)

    def update_formats(self, batch: RowBatch) -> Mapping[str, ColumnFormat]:
        """The formats, including those of the columns whose first values are in `batch`."""
        unknown = [name for name, column_format in self.formats.items() if not column_format.kind]
        self.formats |= {name: self._infer_format(batch, name) for name in unknown}
        return self.formats

    def parse_feature(self, batch: RowBatch, name: str) -> pa.Array:
        """A column in its format."""
        try:
            return self._parse_cells(batch, name)
        except InputError:
            self.has_rejected_cells |= name in self._samples
            raise

    def _parse_cells(self, batch: RowBatch, name: str) -> pa.Array:
        hint = f" To read the column as categories, pass --text {quote_value(name)}."
        with batch.add_error_context(name, hint) as cells:
            is_untyped = cells.type == pa.string() and not batch.reader.is_typed
            if batch.formats[name].kind == TEXT:
                text = parse_text(cells, self._missing.get_text_words(not is_untyped))
                if name in self._few_level_columns:
                    inference.check_late_numbers(text)
                may_lose_na = is_untyped and text.dictionary.null_count
                if may_lose_na and inference.has_na_code(trim_cells(cells.unique())):
                    self.na_code_columns.add(name)
                return text
            if is_untyped and name in self._integer_columns:
                inference.check_zero_padding(cells)
        values = batch.parse_column(name, self._missing, hint)
        if self.likelihoods.get(name) in ("poisson", "multinomial"):
            batch.check_counts(name, values)
        return values

    def _sample_rejected_chunks(self, batches: Iterable[RowBatch]) -> Collection[str]:
        """Add the chunks that do not parse to the samples, and return their columns."""
        counts: Counter[str] = Counter()
        with contextlib.suppress(InputError):  # the caller has an error for an earlier line
            for batch in batches:
                for name, sample in self._samples.items():
                    try:
                        self._parse_cells(batch, name)
                    except InputError:
                        counts[name] += 1
                        with batch.add_error_context(name) as column:
                            cells = self._missing.mask_cells(column)
                        is_new = not any(map(cells.equals, sample))  # or a typo would recur
                        if is_new and counts[name] <= _MAX_REJECTED_CHUNKS:
                            sample.append(cells)
        return counts

    def revise_formats(self, batches: Iterable[RowBatch]) -> bool:
        """Infer formats again, with the cells that they reject. Return whether any changed."""
        self.has_rejected_cells = is_revised = False
        for name in self._sample_rejected_chunks(batches):
            messages: list[str] = []
            cells = pa.concat_arrays(self._samples[name])
            revised = inference.infer_format(cells, name, messages.append)
            if _is_valid_revision(self.formats[name], revised):
                self.formats[name], is_revised = revised, True
                self._few_level_columns.discard(name)
                if revised.kind == TEXT:  # final, which bounds the number of passes
                    del self._samples[name]
                for message in messages or [f"is read as {revised}, because of its later cells."]:
                    print_message(f"column {quote_value(name)} {message}")
            else:
                del self._samples[name]
        return is_revised
