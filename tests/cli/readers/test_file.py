"""Pipes, archives and encodings."""

import gzip
import io
import lzma
import os
import sys
import threading

import pytest

from tests.cli.sample import CLEAN, NEW, assert_close, format_csv, make_zip, start_python


@pytest.mark.parametrize("bad_row", ["", "Paris,oops,1,2024-01-01,True,no\n"])
def test_standard_input(trained, monkeypatch, bad_row):
    os.mkdir("spool")
    monkeypatch.setenv("TMPDIR", os.path.abspath("spool"))
    pipes = {"stdin": -1, "stdout": -1, "stderr": -1, "encoding": "utf-8"}
    child = start_python("-m", "fastnb", "predict", "m.fnb", "-", **pipes)
    out, err = child.communicate(format_csv(NEW) + bad_row, timeout=120)
    if bad_row:
        assert "standard input, line 82, column 'amount'" in err
    else:
        assert out == trained.run_successfully("predict", "m.fnb", "new.csv").out
    assert not os.listdir("spool")


def test_a_named_pipe_is_read_by_its_suffix(trained):
    os.mkfifo("pipe.csv.gz")
    compressed = gzip.compress(format_csv(NEW).encode())
    threading.Thread(
        target=trained.write_file, args=(compressed, "pipe.csv.gz"), daemon=True
    ).start()
    assert_close(trained.predict_proba("pipe.csv.gz"), trained.predict_proba("new.csv"))


def test_an_early_error_in_a_large_recoded_file_ends_the_process(shell):
    path = shell.write_file("a,label\n1,x\n1,x,x\n" + "1,x\n" * 10_000_000)
    flags = "--label", "label", "-o", "m.fnb", "--encoding", "gbk"
    child = start_python("-m", "fastnb", "fit", path, *flags, stderr=-1)
    try:
        assert "line 3" in child.communicate(timeout=120)[1]
    finally:
        child.kill()
    assert child.returncode == 1


def test_gbk(shell):
    path = shell.write_file("色泽,label\n青绿,好瓜\n浅白,坏瓜\n".encode("gbk"))
    shell.fit_file(path, "--encoding", "gbk")
    rows = shell.run_successfully("predict", "m.fnb", path, "--encoding", "gbk").rows
    assert rows == [{"prediction": "好瓜"}, {"prediction": "坏瓜"}]


@pytest.mark.parametrize("name", ["t.csv.xz", "t.zip"])
def test_an_archive_that_expands_past_the_limit_is_rejected(shell, monkeypatch, name):
    monkeypatch.setattr("fastnb.cli.readers.file.MAX_EXPANDED_BYTES", 1 << 20)
    text = b"n,label\n" + b"1,x\n" * 500_000
    content = make_zip({"t.csv": text}) if name == "t.zip" else lzma.compress(text, preset=1)
    assert "expands past the limit" in shell.get_fit_error(shell.write_file(content, name))


@pytest.mark.parametrize(
    "content", [make_zip({"a.csv": CLEAN, "b.csv": CLEAN}), b"not a zip"], ids=len
)
def test_a_zip_must_hold_one_file(shell, content):
    assert "t.zip" in shell.get_fit_error(shell.write_file(content, "t.zip"))


def test_the_copy_of_a_pipe_has_no_name(shell, monkeypatch):
    names = []

    class Pipe(io.BytesIO):
        def read(self, size=-1):
            names.extend(os.listdir())
            return super().read(size)

    monkeypatch.setattr("tempfile.tempdir", os.getcwd())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(CLEAN.encode())))
    assert shell.fit_file("-").out.startswith("60 rows")
    assert not names
