import re

from fastnb import demo
from fastnb.cli import main


def test_the_demo_prints_accuracy_times_and_agreement(monkeypatch, capsys):
    monkeypatch.setattr(demo, "N_ROWS", 5_000)
    main(["demo"])
    output = capsys.readouterr().out
    assert re.search(r"^product +6\.858e-05 +0\.05238 ", output, re.MULTILINE)
    assert output.index("色泽") < output.index("43 of 45")
    assert re.search(r"versicolor +versicolor +0\.0000 +0\.9453 +0\.0547", output)
    for call in ("fit", "predict", "predict_proba"):
        assert re.search(rf"^{call} +[\d.]+ ms +[\d.]+ ms +\d+x$", output, re.MULTILINE)
    assert "Labels that agree: 100.0000%" in output
