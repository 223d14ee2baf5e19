"""`fastnb merge`."""

from tests.cli.sample import NEW, TABLE, assert_close, fit_table


def test_merge_gives_one_fit(trained):
    trained.run_successfully("fit", "new.csv", "--label", "label", "-o", "b.fnb")
    assert trained.run_successfully("merge", "m.fnb", "b.fnb", "-o", "all.fnb").out.startswith(
        "140 rows"
    )
    whole = fit_table({name: TABLE[name] + NEW[name] for name in TABLE})
    output = trained.run_successfully("predict", "all.fnb", "new.csv", "--proba")
    assert_close(output.probabilities, whole.predict_proba(NEW))
    trained.run_successfully("fit", "new.csv", "--label", "label", "--alpha", 2, "-o", "b.fnb")
    assert "'alpha' differs" in trained.get_error("merge", "m.fnb", "b.fnb", "-o", "all.fnb")
