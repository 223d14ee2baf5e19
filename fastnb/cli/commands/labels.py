"""The label column: its values as they are spelled, and checks that they are classes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.parsing.cells import MissingValues, parse_text, reject_cells
from fastnb.cli.parsing.inference import MAX_FEW_VALUES
from fastnb.cli.parsing.numbers import find_unit
from fastnb.cli.readers.header import fold_name
from fastnb.cli.readers.stream import RowBatch
from fastnb.cli.terminal import InputError, format_count, format_list, quote_value

MAX_CLASSES = 10_000


def read_labels(batch: RowBatch, name: str, missing: MissingValues) -> pa.DictionaryArray:
    """Labels as text. They are null only under --drop-unlabelled."""
    with batch.add_error_context(name) as cells:
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        labels = parse_text(cells, missing.get_text_words(batch.reader.is_typed))
        if labels.dictionary.null_count or labels.null_count:
            labels = labels.dictionary_decode().dictionary_encode()
        if labels.null_count and not batch.reader.args.drop_unlabelled:
            reject_cells(
                labels.is_null(),
                "is a missing label. Pass --drop-unlabelled to leave such rows out, or "
                "--no-default-na if a word such as NA is a class.",
            )
        return labels


def normalize_spelling(value: Any) -> str:
    """A value without its letter case, a final full stop and a final ``.0``."""
    return re.sub(r"(?<=\d)[.,]0+$|(?<=[^.])\.$", "", fold_name(str(value)))


def find_similar_values(values: Iterable[Any]) -> list[Any]:
    """The first group of values that look like spellings of one another, if there is one."""
    groups = defaultdict(list)
    for value in values:
        groups[normalize_spelling(value)].append(value)
    return next((group for group in groups.values() if len(group) > 1), [])


class LabelValidator:
    """The labels seen so far, which must look like classes unless `is_declared` by --text."""

    def __init__(self, name: str, is_declared: bool) -> None:
        self._name, self._is_declared = quote_value(name), is_declared
        self._labels: set[str] = set()
        self._fractions: list[str] = []

    def _make_error(self, path: str, problem: str, can_declare: bool = True) -> InputError:
        hint = f" If they are classes, pass --text {self._name}." if can_declare else ""
        return InputError(
            f"{path}: the label column {self._name} has {problem}. A classifier needs a column of "
            f"classes, not of prices, measurements or identifiers: check --label.{hint}"
        )

    def add_labels(self, path: str, labels: pa.DictionaryArray) -> None:
        """Check the labels of one batch."""
        new = [label for label in labels.dictionary.to_pylist() if label not in self._labels]
        self._labels.update(new)
        if len(self._labels) > MAX_CLASSES:
            problem = f"more than {MAX_CLASSES:,} values, the limit, such as {format_list(new[:3])}"
            raise self._make_error(path, problem, can_declare=False)
        self._fractions += [
            v for v in new if re.search(r"[.,]\d*[1-9]", v) and find_unit(v) is not None
        ]
        if len(self._fractions) > MAX_FEW_VALUES and not self._is_declared:
            problem = f"many numbers, such as {format_list(self._fractions[:3])}"
            raise self._make_error(path, problem)

    def check_repetition(self, path: str, row_count: int) -> None:
        """Reject labels that seldom repeat, once all are seen."""
        if len(self._labels) > max(MAX_FEW_VALUES, row_count / 2) and not self._is_declared:
            problem = f"{len(self._labels):,} values in {format_count(row_count, 'row')}"
            raise self._make_error(path, problem)
