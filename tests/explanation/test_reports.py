"""The text and HTML of explanations and summaries, and their documented examples."""

import datetime as dt
import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats

from fastnb import CategoricalNB, GaussianNB, MixedNB, MultinomialNB
from fastnb.datasets import load_watermelon
from fastnb.explanation.formatting import format_exp, format_value


def find_cells(report, start):
    """Return the cells of the first line that begins with `start`."""
    found = next(line for line in str(report).splitlines() if line.startswith(start))
    return re.split(r" {2,}", found)


@pytest.fixture(scope="module")
def watermelon():
    X, y = load_watermelon()
    return MixedNB(numeric="gaussian", alpha=0, var_smoothing=0, ddof=1).fit(X, y), X, y


def test_columns_align_with_wide_characters(watermelon):
    model, X, _ = watermelon
    first = model.explain(X)[0]
    assert find_cells(first, "纹理") == ["纹理", "清晰", "0.2222", "0.875", "+1.371"]
    assert find_cells(first, "product")[:3] == ["product", "6.858e-05", "0.05238"]
    table = str(first).split("\n\n")[1].splitlines()[:-1]
    assert len({len(row.encode("gbk")) for row in table}) == 1  # GBK has a byte for each cell


def test_markup_and_control_characters_are_escaped():
    markup = "<b>$a$ & \x1b[2J\n\u202e</b>"
    model = MixedNB().fit({markup: [markup, "b"]}, [markup, "other"])
    for shown in (model.explain({markup: [markup, markup + "!"]}), model.summary()):
        page = ElementTree.fromstring(shown._repr_html_())
        assert page.find(".//b") is None
        assert r"<b>$a$ & \x1b[2J\n\u202e</b>" in [cell.text for cell in page.iter("td")]
        assert str(shown).replace("\n", "").isprintable()


def test_values_are_shown_as_they_were_given():
    days = [dt.date(2024, 1, 1 + i) for i in range(20)]
    X = {"sky": ["sun", "rain"] * 10, "day": days, "heat": np.arange(20.0), "ok": [True] * 20}
    X["id"] = [f"row {i}" for i in range(20)]
    model = MixedNB({"heat": "binned", "day": "gaussian"}).fit(X, np.arange(20) >= 10)
    new = {
        "sky": ["snow", None],
        "day": days[2:4],
        "heat": [12.5, None],
        "ok": np.array([True, False]),
    }
    first, second = model.explain(new)
    assert find_cells(first, "sky")[1:] == ["snow (unseen)", "-", "-", "-"]
    assert find_cells(first, "day")[1] == "2024-01-03"
    assert re.fullmatch(r"12\.5 \(> 9\.5\d*\)", find_cells(first, "heat")[1])
    shown = [find_cells(second, name)[1] for name in ("sky", "heat", "ok")]
    assert shown == ["missing", "missing", "False (unseen)"]
    assert str(first).endswith("Ignored: id.")
    assert find_cells(model.summary(), "mean")[1:] == ["2024-01-05 12:00:00", "2024-01-15 12:00:00"]
    assert (
        find_cells(CategoricalNB().fit([[0.0], [1]], [0, 1]).explain([[7.0]]), "x0")[1]
        == "7 (unseen)"
    )


def test_a_wide_row_shows_its_strongest_evidence_and_the_rest(family):
    X, y = family.draw_data(n_features=200)
    model = family.make_fastnb().fit(X, y)
    runner_up, winner = np.sort(model.predict_joint_log_proba(X[:1]))[0, -2:]
    for row in (X[:1], sp.csr_array(X[:1])):
        text = str(model.explain(row))
        steps, total = re.split(r"\n-+\n", text)[1], find_cells(text, "sum")
        assert len(re.findall(r"^x\d+ ", steps, re.MULTILINE)) == 25
        assert "other features" in steps
        log_ratios = [float(step.split()[-1]) for step in steps.splitlines()]
        assert sum(log_ratios) == pytest.approx(winner - runner_up, abs=0.0005 * len(log_ratios))
        assert total[1:3] == [f"{winner:.3f}", f"{runner_up:.3f}"]


def test_single_class_and_empty_class(family):
    X, _ = family.draw_data(n_rows=4)
    one_class = family.make_fastnb().fit(X, [5] * 4)
    assert find_cells(one_class.explain(X), "posterior") == ["posterior", "1"]
    assert one_class.summary().top_features() == {5: []}
    with_empty_class = family.make_fastnb().partial_fit(X, [0, 1, 0, 1], classes=[0, 1, 2])
    assert with_empty_class.summary().top_features()[2] == []
    assert "nan" not in f"{with_empty_class.explain(X)}{with_empty_class.summary()}"


@pytest.mark.filterwarnings("ignore:Every column is ignored")
def test_a_model_that_uses_no_column():
    model = MixedNB({"a": "ignore"}).fit({"a": [1, 2, 3, 4]}, [0, 1, 1, 1])
    assert find_cells(model.explain({"a": [1]}), "product")[1:3] == ["0.25", "0.75"]
    assert "Ignored: a." in str(model.summary())


def test_numbers_beyond_the_range_of_floats():
    assert format_exp(np.log(2.5) - 4000 * np.log(10)) == "2.500e-4000"
    assert format_exp(np.log(9.99999) + 400 * np.log(10)) == "1.000e+401"
    assert [format_exp(-np.inf), format_exp(-1e300)] == ["0", "exp(-1e+300)"]
    assert format_value(1_700_000_001.0, "numbers") == "1700000001"
    assert format_value(-3600.0, "durations") == "-1:00:00"
    assert format_value(1e18, "dates") == "1e+18 s"


def test_the_summary_has_the_frequencies_and_moments(watermelon):
    model, X, y = watermelon
    summary, good = model.summary(), np.array(y) == "好瓜"
    assert_allclose(summary.priors, [9 / 17, 8 / 17])
    for table in summary.tables():
        cells = np.array(X[table.name])[good]
        if table.likelihood == "gaussian":
            assert_allclose(table.values[:, 1], [cells.mean(), cells.std(ddof=1)])
        else:
            assert table.rows == sorted(set(X[table.name]))
            assert_allclose(table.values[:, 1], [np.mean(cells == row) for row in table.rows])
    truncated = summary.table("纹理", max_levels=1)
    assert truncated.rows == ["清晰", "2 more"]
    assert_allclose(truncated.values, [[2 / 9, 7 / 8], [7 / 9, 1 / 8]])
    clear = summary.table("纹理").values
    strength = stats.entropy(clear[:, 1], clear @ summary.priors)
    assert summary.top_features(1)["好瓜"] == [("纹理", "清晰", pytest.approx(strength))]
    with pytest.raises(ValueError, match="not the name or index"):
        summary.table("weight")


def test_the_summary_ranks_the_discriminative_feature_first(family):
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = rng.poisson(0.5, (300, 40)).astype(float)
    X[np.arange(300), 10 * y + 5] += 3
    summary = family.make_fastnb().fit(X, y).summary().with_names([f"w{j}" for j in range(40)])
    assert [top[0].name for top in summary.top_features().values()] == ["w5", "w15", "w25"]
    assert [table.name for table in summary.tables(3)] == ["w5", "w15", "w25"]
    assert "25 most informative of 40" in str(summary)


def test_strength_is_on_one_scale_for_all_likelihoods():
    y = np.arange(400) % 2
    x = np.random.default_rng(0).poisson(np.where(y, 200, 20))
    columns = dict(enumerate(["gaussian", "poisson", "binned"]))
    summary = MixedNB(columns, alpha=0).fit(np.stack([x] * 3, axis=1), y).summary()
    assert_allclose(summary.strengths, np.log(2), rtol=0.01)  # each column determines the class


def test_bad_names_and_limits_are_refused():
    X, y = [[1.0, 2], [3, 1]], [0, 1]
    with pytest.raises(ValueError, match="one name for each of the 2"):
        MultinomialNB().fit(X, y).explain(X).with_names(["a"])
    for unordered in ({"b": 1, "a": 0}, {"b": 1, "a": 0}.keys(), {"a", "b"}):
        with pytest.raises(ValueError, match="order of the columns"):
            MultinomialNB().fit(X, y).summary().with_names(unordered)
    with pytest.raises(ValueError, match="max_features must be a positive integer"):
        GaussianNB().fit(X, y).summary().report(max_features=-1)


def test_the_documented_examples_print_what_the_page_shows(tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    page = (Path(__file__).parents[2] / "docs/explanations.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert capsys.readouterr().out == "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
