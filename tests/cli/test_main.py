"""Errors, messages and exit statuses."""

import os
import subprocess
import sys
import warnings

import pytest

from fastnb.cli import main
from tests.cli.sample import (
    format_csv,
    make_table,
    start_python,
)


def test_control_codes_never_reach_a_terminal(shell, monkeypatch):
    path = shell.write_file("\x1b[2J,label\n\x1b[1m,\x1b]0;x\x07\nb,\x9by\n" + "b,\x9by\n" * 2)
    outputs = [
        shell.fit_file(path),
        shell.run_successfully("show", "m.fnb"),
        shell.run_command("evaluate", "m.fnb", "\x1b.csv"),
    ]
    outputs += [
        shell.run_successfully(command, "m.fnb", path) for command in ("evaluate", "explain")
    ]
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True, raising=False)
    outputs.append(shell.run_successfully("predict", "m.fnb", path, "--proba"))
    for _, out, err in outputs:
        assert "\\x1b" in out + err
        assert not set(out + err) & set("\x1b\x07\x9b")


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("predict m.fnb new.csv -o ./new.csv", "both an input and the output"),
        ("predict m.fnb new.csv -o link.csv", "both an input and the output"),
        ("merge m.fnb m.fnb -o m.fnb", "both an input and the output"),
        ("fit new.csv --label label -o t.csv", "named like a table"),
        ("fit new.csv --label label -o no/m.fnb", "directory does not exist"),
        ("fit new.csv --label label --weight label -o m.fnb", "second role"),
        ("fit new.csv --label label --ignore cty -o m.fnb", "Did you mean 'city'"),
        ("fit new.csv --label label --alpha -1 -o m.fnb", "alpha"),
        ("fit new.csv --label label --column city=gaussian -o m.fnb", "line 2, column 'city'"),
        ("predict m.fnb new.csv -o o.xlsx", "must end in"),
        ("predict new.csv new.csv", "new.csv"),
        ("fit new.csv --label label -o -", "cannot go to standard output"),
    ],
)
def test_invalid_commands(trained, command, expected_text):
    os.symlink("new.csv", "link.csv")
    assert expected_text in trained.get_error(*command.split())


def test_help_imports_no_numeric_library():
    child = start_python("-X", "importtime", "-m", "fastnb", "fit", "--help", stdout=-1, stderr=-1)
    out, imports = child.communicate()
    assert "fastnb fit train.csv --label income -o model.fnb" in out
    assert not any(name in imports for name in ("numba", "numpy", "pyarrow"))


def test_a_closed_pipe_is_no_error(trained):
    path = trained.write_file(format_csv(make_table(20_000)))
    command = "-u", "-m", "fastnb", "predict", "m.fnb", path, "--proba"
    with start_python(*command, stdout=-1, stderr=-1) as child:
        assert child.stdout.readline().startswith('"prediction"')
        child.stdout.close()
        assert child.stderr.read() == ""
    assert child.returncode == 141


def test_without_the_extra(shell, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install '.[cli]'" in shell.get_error("show", "m.fnb")
    ran = []
    for command in ("demo", "warmup"):
        monkeypatch.setattr(f"fastnb.{command}.run", lambda name=command: ran.append(name))
        assert main([command]) == 0
    assert ran == ["demo", "warmup"]


@pytest.mark.filterwarnings("default")
def test_a_warning_is_printed_as_a_message(shell, monkeypatch):
    def warn_user(args):
        warnings.warn("the model is constant", stacklevel=1)

    monkeypatch.setattr("fastnb.cli.commands.show.run_command", warn_user)
    assert shell.run_successfully("show", "m.fnb").err == "fastnb: the model is constant\n"


def test_fit_imports_only_what_it_uses(shell):
    path = shell.write_file(format_csv(make_table()))
    code = """if True:
        import sys
        from fastnb.cli import main
        assert main(["fit", sys.argv[1], "--label", "label", "-o", sys.argv[1] + ".fnb"]) == 0
        unused = {"numba", "sklearn", "scipy.sparse"}
        print(sorted(unused & set(sys.modules)))
    """
    process = start_python("-c", code, path, stdout=subprocess.PIPE)
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    assert output.splitlines()[-1] == "[]"
