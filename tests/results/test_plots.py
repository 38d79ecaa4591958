from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gpusel
from gpusel.criteria import NAMES
from gpusel.results.plots.plotting import share_bars

matplotlib.use("agg")


@pytest.fixture(scope="module")
def found():
    return gpusel.best_subsets("Fertility ~ .", gpusel.example("swiss"), nbest=2)


@pytest.fixture
def ax():
    return Figure().subplots()


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("kind", [k for k in (*NAMES, "rss", "r2") if k != "cp"])
def test_a_curve_joins_the_best_of_each_size(found, ax, kind):
    assert found.plot(kind, ax) is ax
    table = found.table.assign(ebicc=found.statistic("ebicc"))
    assert_allclose(lines(ax)["Best of each size"], table.query("rank == 1")[["size", kind]])


def test_an_unfinished_search_shades_what_is_not_ruled_out(found, ax):
    outcome = replace(found.outcome, status="time_limit", lower_bound=found.outcome.models.loss / 2)
    replace(found, outcome=outcome).plot("rss", ax)
    rss = found.table.query("rank == 1").rss.to_numpy()
    edge = np.unique(ax.collections[0].get_paths()[0].vertices[:, 1])
    assert_allclose(edge, np.sort(np.r_[rss, rss[1:] / 2]))
    assert "Best of each size" not in lines(ax)


def test_the_winner_is_marked_and_cp_is_against_q(found, ax):
    drawn = lines(found.plot("cp", ax))
    assert_allclose(drawn["Minimum at q = 5"], [[5, 5.0328]], rtol=1e-6)
    assert_allclose(*drawn["Cp = q"].T)
    assert "Maximum at size 5" in lines(found.plot("adj_r2", Figure().subplots()))


@pytest.mark.parametrize("criterion", [None, "aic"])
def test_the_map_shows_each_models_terms(found, ax, criterion):
    found.plot("terms", ax, criterion=criterion)
    table = found.table if criterion is None else found.table.sort_values(criterion)
    cells, names = np.asarray(ax.collections[0].get_array()), np.array(labels(ax))
    assert [set(names[column > 0]) for column in cells.T] == [set(terms) for terms in table.terms]
    assert set(names[(cells == 2).any(axis=1)]) == set(found.best(criterion).terms)


def test_diagnostics_plot_the_fits_own_numbers(found):
    fit = found.best()
    expected = {
        "residuals": (fit.fitted, fit.residuals),
        "scale_location": (fit.fitted, fit.standardized_residuals.abs() ** 0.5),
        "leverage": (fit.leverage, fit.standardized_residuals),
        "observed": (fit.fitted, gpusel.example("swiss").Fertility),
    }
    for kind, (x, y) in expected.items():
        ax = fit.plot(kind, Figure().subplots())
        (points,) = (line for line in ax.lines if line.get_marker() == "o")
        assert_allclose(points.get_xydata(), np.column_stack([x, y]))
    points = fit.plot("qq", Figure().subplots()).lines[-1].get_xydata()
    assert_allclose(points[:, 1], np.sort(fit.standardized_residuals))
    assert_allclose(points[-1, 0], 2.303040, rtol=1e-6)  # R's qnorm(ppoints(47))[47]


def test_names_are_never_read_as_mathematics():
    from matplotlib import pyplot

    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=[r"$\no^$", "b" * 99])
    ax = gpusel.best_subsets(x, np.sin(x).sum(axis=1)).plot("terms")
    ax.figure.canvas.draw()  # as mathematics, the first name would raise
    pyplot.close(ax.figure)
    assert sorted(map(len, labels(ax))) == [8, 40]


def test_bars_are_sorted_and_say_what_they_leave_out(ax):
    shares = pd.Series(np.linspace(0, 1, 100), [f"x{j}" for j in range(100)])
    share_bars(shares, "Inclusion", ax)
    assert labels(ax)[:2] == ["x99", "x98"]
    assert_allclose([bar.get_width() for bar in ax.patches], shares[::-1][:80])
    assert "80 of 100" in ax.get_xlabel()


def test_an_unknown_plot_lists_the_known(found):
    with pytest.raises(gpusel.InputError, match="'terms'"):
        found.plot("map")
    with pytest.raises(gpusel.InputError, match="'qq'"):
        found.best().plot("map")


@pytest.mark.filterwarnings("error:Glyph")
def test_names_get_a_font_that_has_their_letters(ax):
    letter = "\N{MATHEMATICAL BOLD SCRIPT CAPITAL A}"  # in matplotlib's STIX, and not its default
    data = gpusel.example("hald").rename(columns=lambda name: letter + name)
    for draw in (
        gpusel.best_subsets(data, letter + "y").plot,
        gpusel.best_model(data, letter + "y").plot,
        gpusel.ridge(data, letter + "y").plot,
    ):
        ax.clear()
        draw(*["terms"] * isinstance(draw.__self__, gpusel.Selection), ax=ax)
        labels = [t for t in ax.findobj(matplotlib.text.Text) if letter in t.get_text()]
        assert labels
        assert all(len(label.get_fontfamily()) > 1 for label in labels)
        ax.figure.draw_without_rendering()
