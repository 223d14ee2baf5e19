"""JSON Lines. Each block goes to the fastest parser that is exact: kernel, Arrow or Python."""

import functools
import itertools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from fastnb.cli.readers.file import InputFile, TextBlock
from fastnb.cli.readers.header import fold_name
from fastnb.cli.readers.parallel import map_parallel
from fastnb.cli.readers.source import MAX_COLUMNS, Chunk, TableReader
from fastnb.cli.readers.template import split_block
from fastnb.cli.terminal import InputError, format_count, quote_value

_TYPE_SAMPLE_SIZE = 2_000
_BOOLEAN_WORDS = {True: "true", False: "false"}
_MEMBER = re.compile(rb'( *[{,] *"([^"\\\x00-\x1f]*)" *: *)(?:"[^"\\\n]*"|[-+.\w]+)')
# Numbers become bytes, which keep their spelling and differ from strings.
_decode_json = json.JSONDecoder(
    parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode
).decode


class JsonLinesReader(TableReader):
    """One JSON object on each line."""

    def __init__(self, file: InputFile, args: Any, required: Collection[str]) -> None:
        super().__init__(file, args)
        self._needs_all_keys = args.command == "fit"
        keys: dict[str, Any] = {}
        for block in file.iter_blocks():  # an object may omit its missing values
            records = self._decode_block(block)[1]
            keys |= dict.fromkeys(itertools.chain.from_iterable(records))
            if {*map(fold_name, required)} <= {*map(fold_name, keys)} or len(keys) > MAX_COLUMNS:
                break
        if not keys:
            raise InputError(f"{self.path} is empty.")
        self._keys = list(keys)
        self._set_header(self._keys)
        self._value_types = [self._infer_type(key, records) for key in keys]

    @staticmethod
    def _infer_type(key: str, records: list[dict[str, Any]]) -> pa.DataType | None:
        """The Arrow type of a key's values, or None if they have several JSON types."""
        present = (value for record in records if (value := record.get(key)) is not None)
        if not (values := list(itertools.islice(present, _TYPE_SAMPLE_SIZE))):
            return pa.null()
        types = set(map(type, values))
        if types != {bytes}:
            return pa.string() if types == {str} else pa.bool_() if types == {bool} else None
        if not all(value.lstrip(b"-").isdigit() for value in values):
            return pa.float64()
        return pa.int32() if max(map(len, values)) < 10 else pa.int64()

    def has_native_numbers(self, index: int) -> bool:
        return index not in self.partitions and self._value_types[index] != pa.string()

    def is_string_column(self, index: int) -> bool:
        # A string such as "1,5" is a number if --decimal says how to read it.
        return not self.has_native_numbers(index) and not self.args.decimal

    def _decode_block(self, block: TextBlock) -> tuple[list[int], list[dict[str, Any]]]:
        line_numbers, records = [], []
        for number, line in enumerate(block.iter_lines(), block.first_line):
            if line.isspace():
                continue
            try:
                record = _decode_json(line)
            except ValueError, RecursionError:
                record = None
            if type(record) is not dict:
                raise InputError(
                    f"{self.path}, line {number}: {quote_value(line.strip())} is not a JSON "
                    "object. JSON Lines has one whole object on each line."
                )
            line_numbers.append(number)
            records.append(record)
        return line_numbers, records

    def _build_column(self, key: str, values: list[Any], line_numbers: list[int]) -> pa.Array:
        try:
            return pa.array(values, pa.string())
        except UnicodeEncodeError:  # a lone surrogate, as in a truncated emoji
            escaped = [v.encode(errors="backslashreplace") if type(v) is str else v for v in values]
            return self._build_column(key, escaped, line_numbers)
        except pa.ArrowTypeError:
            for value, number in zip(values, line_numbers, strict=True):
                if isinstance(value, list | dict):
                    raise InputError(
                        f"{self.path}, line {number}: {quote_value(key)} holds a list or an "
                        "object. In fit, pass it to --ignore."
                    ) from None
            return pa.array([_BOOLEAN_WORDS.get(value, value) for value in values], pa.string())

    def _parse_with_python(self, block: TextBlock, indices: list[int]) -> Chunk:
        line_numbers, records = self._decode_block(block)
        known = set(self._keys)
        for number, record in zip(line_numbers, records, strict=True):
            if self._needs_all_keys and not known.issuperset(record):
                raise InputError(
                    f"{self.path}, line {number}: {quote_value(min(record.keys() - known))} is new "
                    f"after {format_count(number - 1, 'line')}. Name it in --column, --text or "
                    "--ignore."
                )
        columns = {}
        with self.file.translate_errors():
            for index in indices:
                values = [record.get(self._keys[index]) for record in records]
                columns[index] = self._build_column(self._keys[index], values, line_numbers)
        return Chunk(columns, len(records), lambda row: f"line {line_numbers[row]}")

    def _parse_with_kernel(self, block: TextBlock, indices: list[int]) -> Chunk | None:
        """Parse a block of flat objects with the same keys in the same order, and no escapes."""
        literals, keys, position = [], [], 0
        while member := _MEMBER.match(block.data, position):
            literals.append(member[1])
            keys.append(member[2].decode())
            position = member.end()
        suffix = re.match(rb" *\} *", block.data[position : position + 100])
        is_object = [literal.lstrip()[:1] for literal in literals] == [
            b"{",
            *[b","] * len(keys[1:]),
        ]
        if not (suffix and is_object and sorted(keys) == sorted(self._keys)):
            return None
        members = {key: member for member, key in enumerate(keys)}
        numeric = [members[self._keys[i]] for i in self.numeric_indices if i < len(keys)]
        if not (cells := split_block(block, [*literals, suffix[0]], numeric)):
            return None
        columns = {index: cells.build_column(members[self._keys[index]]) for index in indices}
        return Chunk(columns, block.line_count, lambda row: f"line {block.first_line + row}")

    def _parse_with_arrow(self, block: TextBlock, types: dict[int, pa.DataType]) -> pa.Table | None:
        schema = pa.schema({self._keys[index]: dtype for index, dtype in types.items()})
        others = "infer" if self._needs_all_keys else "ignore"
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(block.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior=others),
            )
        except pa.ArrowException:
            return None
        has_new_keys = not set(self._keys).issuperset(table.column_names)
        return None if has_new_keys or len(table) != block.line_count else table

    def _parse_block(
        self, block: TextBlock, types: dict[int, pa.DataType | None], verbatim: Collection[int]
    ) -> Chunk:
        if chunk := self._parse_with_kernel(block, list(types)):
            return chunk
        # `fit` infers formats from the spelling of the first block's numbers.
        needs_spelling = self._needs_all_keys and block.first_line == 1
        can_use_arrow = block.data.startswith(b"{") and not needs_spelling
        if not (can_use_arrow and all(types.values())) or (
            (table := self._parse_with_arrow(block, types)) is None
        ):
            return self._parse_with_python(block, list(types))
        columns = {}
        for index, dtype in types.items():
            column = table[self._keys[index]].chunk(0)
            is_text = index in verbatim or dtype in (pa.bool_(), pa.null())
            columns[index] = column.cast(pa.string()) if is_text else column
        return Chunk(columns, len(table), lambda row: f"line {block.first_line + row}")

    def _read_chunks(self, indices: list[int], verbatim: Collection[int]) -> Iterator[Chunk]:
        types = {index: self._value_types[index] for index in indices}
        for index, dtype in types.items():
            if dtype == pa.int32():  # short integers, below which there may be fractions
                types[index] = pa.int64() if index in verbatim else pa.float64()
            elif dtype == pa.float64() and index in verbatim:  # 1.10 would become 1.1
                types[index] = None
        parse = functools.partial(self._parse_block, types=types, verbatim=verbatim)
        with map_parallel(parse, self.file.iter_blocks(), self.args.n_jobs) as chunks:
            yield from (chunk for chunk in chunks if chunk.size)
