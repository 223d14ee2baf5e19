"""`fastnb show` and `fastnb explain`."""

import fastnb
from tests.cli.sample import NEW


def test_explain_and_show(trained):
    model, row = fastnb.load("m.fnb"), {name: cells[6:7] for name, cells in NEW.items()}
    assert (
        trained.run_successfully("explain", "m.fnb", "new.csv", "--row", 7).out
        == f"{model.explain(row)}\n"
    )
    assert "has 80 rows" in trained.get_error("explain", "m.fnb", "new.csv", "--row", 81)
    assert str(model.summary()) in trained.run_successfully("show", "m.fnb").out
