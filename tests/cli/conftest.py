import csv
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from fastnb.cli import main
from tests.cli.sample import CLEAN, NEW, TABLE, fit_table, format_csv


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def probabilities(self):
        return np.array(
            [[float(row[k]) for k in row if k.startswith("proba_")] for row in self.rows]
        )


class Shell:
    """Runs the command line in this process, in its own directory."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run_command(self, *arguments):
        status = main(list(map(str, arguments)))
        return CommandResult(status, *self.capsys.readouterr())

    def run_successfully(self, *arguments):
        output = self.run_command(*arguments)
        assert output.status == 0, output.err
        return output

    def get_error(self, *arguments):
        """The one error message of a command that leaves the directory unchanged."""
        before = self._read_files()
        status, _, err = self.run_command(*arguments)
        assert status == 1
        assert err.count("fastnb: error: ") == 1
        assert self._read_files() == before
        return err.splitlines()[-1]

    def fit_file(self, path, *flags):
        return self.run_successfully("fit", path, "--label", "label", "-o", "m.fnb", *flags)

    def get_fit_error(self, path, *flags):
        return self.get_error("fit", path, "--label", "label", "-o", "m.fnb", *flags)

    def predict_proba(self, path, *flags):
        return self.run_successfully("predict", "m.fnb", path, "--proba", *flags).probabilities

    @staticmethod
    def write_file(content, name="t.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    @staticmethod
    def _read_files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


@pytest.fixture
def small_chunks(monkeypatch):
    """Chunks of 4 kB, so that a small file has rows far below the first chunk."""
    monkeypatch.setattr("fastnb.cli.readers.file.BLOCK_BYTES", 4096)


@pytest.fixture
def trained(shell):
    shell.fit_file(shell.write_file(CLEAN))
    shell.write_file(format_csv(NEW), "new.csv")
    return shell


@pytest.fixture(scope="session")
def expected():
    return fit_table(TABLE).predict_proba(TABLE)
