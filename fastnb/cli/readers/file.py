"""An input file's bytes: decompressed, and for text, in UTF-8 blocks of whole lines."""

import codecs
import contextlib
import lzma
import os
import re
import stat
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastnb.cli.readers.paths import STANDARD_INPUT, split_suffixes
from fastnb.cli.terminal import InputError, format_list

MAX_ROW_BYTES = 4 << 20
BLOCK_BYTES = 4 << 20
# An archive may expand to the larger of these two.
MAX_EXPANDED_BYTES, MAX_EXPANSION_RATIO = 256 << 20, 300
_ESCAPE = re.compile(rb'\\(?:(\\)|("))')  # a quotation mark is doubled, as in standard CSV
_READ_ERRORS = pa.ArrowException, OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error


class TextBlock(NamedTuple):
    """Whole lines of a file, in valid UTF-8."""

    data: bytes
    first_line: int  # counted from 1
    line_count: int
    is_last: bool

    def iter_lines(self) -> Iterator[str]:
        """The lines, with their line ends."""
        return map(bytes.decode, self.data.splitlines(keepends=True))


def count_line_ends(data: bytes) -> int:
    """The number of LF, CRLF and CR line ends."""
    array = np.frombuffer(data, np.uint8)
    is_lf = array == ord("\n")
    count = np.count_nonzero(is_lf)
    if b"\r" in data:
        is_cr = array == ord("\r")
        count += np.count_nonzero(is_cr) - np.count_nonzero(is_cr[:-1] & is_lf[1:])
    return int(count)


def find_line_end(data: bytes, stop: int | None = None) -> int:
    """The offset after the last line end before `stop`. A final CR may be half of a CRLF."""
    stop = len(data) - data.endswith(b"\r") if stop is None else stop
    after_lf = data.rfind(b"\n", 0, stop) + 1
    return data.rfind(b"\r", after_lf, stop) + 1 or after_lf


class InputFile:
    """A file or a pipe. A file is open only while it is read, so a command may take thousands."""

    def __init__(self, path: str, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self.suffix, self.compression = split_suffixes(path)
        self.fraction_read, self.has_backslash_escapes = 0.0, False
        self._spool: IO[bytes] | None = None
        if path == STANDARD_INPUT:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("- stands for standard input, but nothing is piped to it.")
            self.path = "standard input"
            self._spool_bytes(iter(lambda: sys.stdin.buffer.read(BLOCK_BYTES), b""))
        elif stat.S_ISFIFO(mode := os.stat(path).st_mode):
            with open(path, "rb") as pipe:
                self._spool_bytes(iter(lambda: pipe.read(BLOCK_BYTES), b""))
        elif not stat.S_ISREG(mode):
            raise InputError(f"{path} is not a regular file.")
        with self.open_raw_file() as file:
            self.size = os.fstat(file.fileno()).st_size
            if self.compression == "zip":
                self.suffix = split_suffixes(self._find_member(zipfile.ZipFile(file)).filename)[0]

    def _spool_bytes(self, pieces: Iterable[bytes]) -> None:
        """Store data that is read more than once in an unnamed file, which no signal can leak."""
        with self.translate_errors(f"copied to {tempfile.gettempdir()}"):
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._spool.close)
            self._spool.writelines(pieces)
            self._spool.flush()
            self.size = self._spool.tell()

    def replace_contents(self, pieces: Iterable[bytes]) -> None:
        """Read `pieces` of UTF-8 text from now on, instead of the file."""
        self._spool_bytes(pieces)
        self.compression, self.encoding = None, "utf-8"

    def read_head(self) -> bytes:
        """The first decompressed bytes."""
        with contextlib.closing(self._iter_bytes(1 << 12)) as pieces:
            return next(pieces)

    def _find_member(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        members = [
            member
            for member in archive.infolist()
            if not (member.is_dir() or os.path.basename(member.filename).startswith("."))
        ]
        if len(members) != 1:
            names = format_list(member.filename for member in members) or "none"
            raise InputError(f"{self.path} must hold exactly one file, but has {names}.")
        if members[0].flag_bits & 1:
            raise InputError(f"{self.path} is encrypted. Extract it first.")
        self._check_expanded_size(members[0].file_size)
        return members[0]

    def _check_expanded_size(self, size: int) -> None:
        if size > max(MAX_EXPANDED_BYTES, MAX_EXPANSION_RATIO * self.size):
            raise InputError(
                f"{self.path} expands past the limit of {MAX_EXPANDED_BYTES >> 20} MiB and "
                f"{MAX_EXPANSION_RATIO} times its size. Extract it first."
            )

    @contextlib.contextmanager
    def translate_errors(self, action: str = "read") -> Iterator[None]:
        """Raise the errors of a reader as `InputError`, with this file's path."""
        try:
            yield
        except UnicodeError as error:
            raise self.make_encoding_error() from error
        except (*_READ_ERRORS, NotImplementedError) as error:
            raise InputError(f"{self.path} cannot be {action}: {error}") from error

    def make_encoding_error(self, line: int | None = None) -> InputError:
        """The error for bytes that are not text in the file's encoding."""
        return InputError(
            f"{self.path}{f', line {line},' if line else ''} is not {self.encoding} text. "
            "Pass --encoding, such as cp1252, gbk or utf-16."
        )

    @contextlib.contextmanager
    def open_raw_file(self) -> Iterator[IO[bytes]]:
        """The file as it is stored."""
        with (
            self.translate_errors(),
            open(os.dup(self._spool.fileno()) if self._spool else self.path, "rb") as file,
        ):
            file.seek(0)
            yield file

    def _iter_bytes(self, size: int) -> Generator[bytes]:
        """The decompressed contents. Only the last item has fewer than `size` bytes."""
        with self.open_raw_file() as file:
            stream: Any = file
            total = 0
            if self.compression == "zip":
                archive = zipfile.ZipFile(file)
                stream = archive.open(self._find_member(archive))
            elif self.compression == "xz":
                stream = lzma.LZMAFile(file)  # noqa: SIM115
            elif self.compression:
                stream = pa.input_stream(file, self.compression)
            while True:
                total += len(data := stream.read(size))
                if self.compression == "xz":  # it does not declare its size at the start
                    self._check_expanded_size(total)
                self.fraction_read = file.tell() / max(self.size, 1)
                yield data
                if len(data) < size:
                    return

    @contextlib.contextmanager
    def open_seekable_file(self) -> Iterator[IO[bytes]]:
        """The decompressed contents, for formats that are not read sequentially."""
        with self.open_raw_file() as file:
            if not self.compression or file.read(4) == b"PAR1":  # as in part-0.parquet.gzip
                file.seek(0)
                yield file
                return
            with tempfile.TemporaryFile() as copy:
                copy.writelines(self._iter_bytes(BLOCK_BYTES))
                copy.seek(0)
                yield copy

    def _iter_utf8(self, size: int) -> Iterator[tuple[bytes, bool]]:
        """The contents in UTF-8 with no byte-order mark, and whether each item is the last."""
        is_utf8 = codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
        decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
        pending = b""
        for index, data in enumerate(self._iter_bytes(size)):
            is_last = len(data) < size
            if not is_utf8:  # undecodable bytes stay invalid, and are reported with their line
                with self.translate_errors():
                    data = decoder.decode(data, is_last).encode(errors="surrogatepass")
            if self.has_backslash_escapes:
                data, end = pending + data, len((pending + data).rstrip(b"" if is_last else b"\\"))
                data, pending = _ESCAPE.sub(rb"\1\2\2", data[:end]), data[end:]
            yield data if index else data.removeprefix(codecs.BOM_UTF8), is_last

    def iter_blocks(
        self, skip_count: int = 0, find_end: Callable[[bytes], int] = find_line_end, size: int = 0
    ) -> Generator[TextBlock]:
        """The text after `skip_count` lines, in blocks of about `size` bytes, cut by `find_end`."""
        data, line = b"", 1
        for new_data, is_last in self._iter_utf8(size or BLOCK_BYTES):
            data += new_data
            if line <= skip_count:
                lines = (data if is_last else data[: find_line_end(data)]).splitlines(True)
                skipped = lines[: skip_count + 1 - line]
                data, line = data[sum(map(len, skipped)) :], line + len(skipped)
            end = len(data) if is_last else find_end(data) if line > skip_count else 0
            block, data = data[:end], data[end:]
            if block:
                self._check_utf8(block, line)
                line_count = count_line_ends(block) + (not block.endswith((b"\n", b"\r")))
                yield TextBlock(block, line, line_count, is_last)
                line += line_count
            if len(data) > MAX_ROW_BYTES:
                raise self.make_row_length_error(line)

    def _check_utf8(self, data: bytes, first_line: int) -> None:
        try:
            data.isascii() or data.decode()
        except UnicodeDecodeError as error:
            line = first_line + count_line_ends(data[: error.start])
            raise self.make_encoding_error(line) from None

    def make_row_length_error(self, line: int) -> InputError:
        """The error for a row of more than `MAX_ROW_BYTES`."""
        return InputError(
            f"{self.path}, line {line}: the row is longer than the limit of {MAX_ROW_BYTES >> 20} "
            "MiB, or has a quotation mark that is never closed (see --no-quotes)."
        )
