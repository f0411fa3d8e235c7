from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import t

import howsparse
from howsparse import InfeasibleError, InputError
from howsparse.planning import power_curve
from howsparse.simulation import simulate

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def get_lines_by_label(ax):
    return {line.get_label(): line for line in ax.lines}


def test_pvalues_are_drawn_on_the_given_axes_with_the_bound(bound):
    figure, ax = plt.subplots()
    assert bound.plot(ax=ax) is ax
    assert figure.axes == [ax]
    drawn = get_lines_by_label(ax)
    assert drawn["rejected"].get_xydata().tolist() == [[0, 1e-20], [1, 0.003]]
    assert drawn["not rejected"].get_xydata().tolist() == [[2, 0.41]]
    assert drawn["lower bound = 2"].get_xdata()[0] == 2
    heights = ax.transData.transform(ax.lines[0].get_xydata())[:, 1]
    assert 0.25 < np.diff(heights)[1] / np.ptp(heights) < 0.75
    assert drawn["5% level"].get_ydata()[0] == 0.05


def test_implied_counts_are_shaded_and_not_drawn_as_a_flat_line(bound):
    pvalues = np.r_[1e-9, np.full(5, 1e-4), 0.01, 0.4]
    ax = replace(bound, lower=7, pvalues=pvalues).plot("pvalues")
    assert ax.lines[0].get_xdata().tolist() == [0, 5, 6, 7]
    (span,) = ax.patches
    assert (span.get_x(), span.get_width()) == (0.5, 4)


def test_series_differ_in_more_than_colour(unrejected):
    for ax in unrejected.plot().figure.axes:
        styles = [
            (line.get_marker(), line.get_linestyle(), line.get_markerfacecolor() == "white")
            for line in ax.lines
        ]
        assert len(set(styles)) == len(styles)


def test_scores_and_residuals_show_the_fit(bound):
    np.testing.assert_array_equal(
        get_lines_by_label(bound.plot("scores"))["observed"].get_ydata(), bound.fit.scores
    )
    wild = get_lines_by_label(bound.plot("residuals"))["high leverage"].get_xydata()
    assert wild.tolist() == [[bound.fit.fitted[0], bound.fit.residuals[0]]]
    quantiles, residuals = bound.plot("normal").lines[0].get_data()
    np.testing.assert_array_equal(residuals, np.sort(bound.fit.residuals))
    assert quantiles[0] == pytest.approx(-2.4977, abs=1e-4)


def test_signals_are_marked_at_their_positions_and_heights(bound_with_sets):
    drawn = get_lines_by_label(bound_with_sets.with_positions(np.arange(5) * 2e6).plot("signals"))
    heights = -np.log10(2 * t.sf([5, 6], 500))
    np.testing.assert_allclose(drawn["gene A (2)"].get_data(), [[8, 4], heights], rtol=1e-3)
    assert 700 < drawn["age (1)"].get_ydata()[0] < 800
    assert len(bound_with_sets.plot().figure.axes) == bound_with_sets.to_html().count("<img") == 5


def test_the_legend_shows_names_as_text_or_else_numbers(bound_with_sets):
    leads = [r"$\oops{$", "身長", "_hidden", "a name that is far too long", 7]
    signals = tuple(replace(bound_with_sets.signals[0], features=(lead,)) for lead in leads)
    ax = replace(bound_with_sets, signals=signals).plot("signals")
    ax.figure.canvas.draw()
    shown = [text.get_text().removesuffix(" (1)") for text in ax.get_legend().get_texts()]
    assert shown == [leads[0], "signal 2", "signal 3", "a...long", "column 7"]


def test_chromosomes_are_concatenated_on_the_axis(bound_with_sets):
    ax = bound_with_sets.with_positions([1e6, 0, 9e6, 1e6, 2e6], ["2", "2", "2", "$X", "$X"]).plot(
        "signals"
    )
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "$X"]
    np.testing.assert_allclose(get_lines_by_label(ax)["gene A (2)"].get_xdata(), [11.11, 9])


def test_signals_beyond_the_styles_share_one(bound_with_sets):
    many_sets = replace(
        bound_with_sets, signals=bound_with_sets.signals[:1] * 5 + bound_with_sets.signals
    )
    assert get_lines_by_label(many_sets.plot("signals"))["2 more"].get_xdata().tolist() == [3, 4, 2]


def test_invalid_signal_plots_and_positions_raise(bound, bound_with_sets):
    with pytest.raises(InfeasibleError, match="with a credible set"):
        bound.plot("signals")
    with pytest.raises(InputError, match="each column of X"):
        bound_with_sets.with_positions([1, 2])
    with pytest.raises(InputError, match="must be numbers"):
        bound_with_sets.with_positions(list("abcde"))


def test_only_panels_with_data_are_drawn(bound, zscore_bound):
    no_rows = replace(bound, fit=replace(bound.fit, fitted=None, residuals=None, leverage=None))
    assert [len(r.plot().figure.axes) for r in (bound, no_rows, zscore_bound)] == [4, 2, 1]
    with pytest.raises(InfeasibleError, match=r"no 'residuals' plot.*It has 'pvalues', 'scores'"):
        no_rows.plot("residuals")
    with pytest.raises(InputError, match="kind must be one of"):
        bound.plot("pie")


@pytest.mark.parametrize(
    ("coef", "noise", "k0", "options"),
    [
        ([], 1, 0, {}),
        ([2, 1], 0, 2, {}),
        ([2, 1], 1, 500, {}),
        ([2, 1], 1, 2, {"method": "general"}),
    ],
)
def test_degenerate_results_render(coef, noise, k0, options):
    data = simulate(100, 12, coef=coef)
    signal = data.X @ data.coef
    result = howsparse.sparsity_test(data.X, signal + noise * (data.y - signal), k0, **options)
    ax = result.plot()
    ax.figure.canvas.draw()
    assert f"k0 = {k0}" in get_lines_by_label(ax)
    assert "not rejected" in result.summary()
    assert result.to_dict()["pvalue"] == result.pvalue


def test_a_power_curve_shows_its_points_and_the_papers_rate():
    curve = power_curve([1], [15, 40], k0=0, n_features=9, n_draws=10)
    ax = curve.plot()
    assert ax.lines[0].get_xydata().tolist() == [[p.n_samples, p.power] for p in curve.points]
    assert ax.lines[-1].get_xdata()[0] == curve.rate_n_samples
