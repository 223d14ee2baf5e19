"""The sweep runs from end to end."""

import sys

import pytest

from benchmarks import sweep, timing
from benchmarks.workloads import SUITES


@pytest.fixture
def run_sweep(monkeypatch, capsys):
    def run_with_arguments(*arguments):
        common = ["--seed", "1", "--max-cells", "1e4", "--budget", "0"]
        monkeypatch.setattr(sys, "argv", ["sweep", *common, *arguments])
        monkeypatch.setattr(timing, "COOLDOWN_SECONDS", 0)
        sweep.main()
        return capsys.readouterr().out

    return run_with_arguments


@pytest.mark.parametrize("suite", SUITES)
def test_every_suite_is_compared_with_sklearn(run_sweep, suite):
    output = run_sweep("--suites", suite, "--shapes", "2")
    assert "Seed 1," in output
    assert f"## {suite}: speedup over scikit-learn" in output
    assert "was not timed" not in output


def test_the_time_limit_ends_the_sweep(run_sweep):
    assert "after 1 of 50 shapes" in run_sweep(
        "--suites", "drop-ins", "--shapes", "50", "--minutes", "0"
    )


def test_shapes_depend_only_on_the_seed():
    def describe_text_shapes(suites, seed):
        workloads = sweep.list_workloads(suites, 20, seed, 1e6)
        return [workload.description for suite, _, workload in workloads if suite == "text"]

    assert describe_text_shapes(SUITES, 5) == describe_text_shapes(["text"], 5)
    assert describe_text_shapes(SUITES, 5) != describe_text_shapes(SUITES, 6)
