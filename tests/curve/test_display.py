"""The curve as text, data, a plot and a report."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from howsparse import sparsity_curve


@pytest.fixture(scope="module")
def curve():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((400, 12)), columns=["<b>", *"abcdefghijk"])
    return sparsity_curve(X, X["<b>"] - X["a"] + rng.standard_normal(400))


def test_the_text_leads_with_the_count_and_rounds_the_band_outwards(curve):
    text = str(curve)
    assert text.startswith(str(curve.needed(0.01)))
    assert "At least 2 of the 12" in text
    rows = re.findall(r"^ +(\d+) +([\d.]+)% +[\d.]+% +([\d.]+)%$", curve.summary(), re.M)
    k, low, high = np.array(rows, float).T
    assert k.tolist() == list(range(13))
    assert ((low <= 100 * curve.low) & (100 * curve.low < low + 0.1)).all()
    assert ((high >= 100 * curve.high) & (100 * curve.high > high - 0.1)).all()


def test_a_witness_that_is_not_linear_is_mentioned(curve):
    bent = replace(curve, bound=replace(curve.bound, nonlinear_terms=("a curve in a",)))
    assert "not linear (a curve in a)" in str(bent)
    assert "not linear" not in str(curve)


def test_json_holds_the_band_and_the_bound(curve):
    content = json.loads(curve.to_json())
    assert content == curve.to_dict()
    assert (content["kind"], content["format_version"]) == ("SparsityCurve", 1)
    assert content["high"] == curve.high.tolist()
    assert content["bound"] == curve.bound.to_dict()
    assert {"tolerance": 0.1, "fewest": 2, "most": 2} in content["needed"]


@pytest.mark.parametrize("backend", ["polars", "pandas"])
def test_the_frame_has_a_row_for_each_count(curve, backend):
    frame = curve.to_frame(backend=backend)
    assert list(frame.columns) == ["k", "low", "estimate", "high"]
    assert list(frame["low"]) == curve.low.tolist()


@pytest.mark.parametrize("length", [1, 13])
def test_the_plot_draws_the_estimate_and_the_tolerance(curve, length):
    ends = {name: getattr(curve, name)[:length] for name in ("low", "estimate", "high")}
    ax = replace(curve, **ends).plot(tolerance=0.05, ax=Figure().subplots())
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(lines["estimate"], ends["estimate"])
    assert lines["5% left"][0] == 0.05


def test_the_report_leads_with_the_curve_and_keeps_names_as_text(curve, tmp_path):
    curve.save_report(tmp_path / "curve.html", read=["table.csv"])
    page = (tmp_path / "curve.html").read_text("utf-8")
    captions = re.findall(r"<figcaption>(.*?)</figcaption>", page)
    assert "could still explain" in captions[0]
    assert "p-value of" in captions[1]
    assert "table.csv" in page
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
