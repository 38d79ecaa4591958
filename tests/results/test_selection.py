import dataclasses
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError
from gpusel.criteria import NAMES
from gpusel.inputs.design.terms import Term, Terms
from gpusel.inputs.prepare import make_design
from gpusel.least_squares.problem import make_problem
from gpusel.reduction.reduce import reduce_design
from gpusel.results import tables
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.text.printing import Report, as_changes, frame_table, table_of
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.solve import solve
from tests.searching import engine_of

COLUMNS = "size rank terms q rss rms r2 adj_r2 cp aic aicc bic bicc ebic rss_lower_bound"


@pytest.fixture(scope="module")
def swiss():
    return gpusel.best_subsets("Fertility ~ .", gpusel.example("swiss"), nbest=2)


def words(result):
    return " ".join(str(result).split())


def stopped(found, status):
    """The same models, as if only the sizes up to 2 had been proved."""
    models = found.outcome.models
    bound = models.loss * np.where(models.size > 2, 0.9, 1.0)
    outcome = dataclasses.replace(found.outcome, status=status, lower_bound=bound)
    return dataclasses.replace(found, outcome=outcome)


def test_table_holds_the_known_values_for_swiss(swiss):
    table = swiss.table
    assert list(table) == COLUMNS.split()
    assert table.terms[0] == ()
    assert table.r2[0] == table.adj_r2[0] == 0
    best = table[table["rank"] == 1].set_index("size")
    rss = [4015.235656, 3054.168681, 2422.245257, 2158.069487, 2105.042930]
    np.testing.assert_allclose(best.rss[1:], rss, rtol=1e-9)
    np.testing.assert_allclose(best.cp[1:], [35.204895, 18.486158, 8.178162, 5.0328, 6], atol=1e-6)
    np.testing.assert_allclose(
        best.loc[4, ["rms", "aic", "bic"]].astype(float), [51.382607, 325.240844, 336.34173]
    )
    np.testing.assert_allclose(table.rss_lower_bound, table.rss)


@pytest.mark.parametrize("criterion", NAMES)
def test_best_is_the_extreme_of_its_column(swiss, criterion):
    column = swiss.table.assign(ebicc=swiss.statistic("ebicc"))[criterion]
    row = column.idxmax() if criterion == "adj_r2" else column.idxmin()
    fit = swiss.best(criterion)
    assert fit.terms == swiss.table.terms[row]
    assert getattr(fit, criterion) == pytest.approx(column[row], rel=1e-14)
    assert fit.selection is swiss


def test_best_takes_a_penalty_and_defaults_to_bicc(swiss):
    assert swiss.best().criterion == "bicc"
    assert [swiss.best(c).size for c in (0, 2, 1000)] == [5, 4, 0]


def test_exact_fits_tie_and_the_smallest_wins():
    x = np.random.default_rng(0).normal(size=(20, 4))
    found = gpusel.best_subsets(x, x[:, 1] - x[:, 3])
    assert found.best("aic").terms == ("x2", "x4")
    with pytest.raises(InputError, match="sigma2"):
        found.best("cp")


def test_model_by_size_and_rank(swiss):
    table = swiss.table.set_index(["size", "rank"])
    assert swiss.model(2, rank=2).terms == table.terms[2, 2]
    assert "Rank 2 of size 2" in words(swiss.model(2, 2))
    with pytest.raises(InputError, match=r"no model of size 9.*0, 1, 2, 3, 4, 5"):
        swiss.model(9)
    with pytest.raises(InputError, match="nbest"):
        swiss.model(2, rank=3)
    with pytest.raises(InputError, match="size must be a whole number"):
        swiss.model(1.5)


def test_a_search_by_one_criterion_knows_no_other_winner():
    found = gpusel.best_model("mpg ~ .", gpusel.example("mtcars"), criterion="rms").selection
    assert found.best().terms == found.best("adj_r2").terms == found.table.terms[0]
    with pytest.raises(InputError, match=r"by 'rms'.*'aic'"):
        found.best("aic")


def test_a_criterion_that_is_infinite_everywhere_is_an_error_but_prints():
    found = gpusel.best_subsets(np.array([[1.0], [2], [4]]), np.array([1.0, 3, 2]))
    with pytest.raises(InputError, match="'bicc' is not finite"):
        found.best()
    assert "not finite" in words(found)


def test_results_cannot_be_changed(swiss):
    before, table = swiss.table.copy(), swiss.table
    table.iloc[:, 4] = 0.0
    table.loc[0, "size"] = 7
    table.columns.name = "changed"
    pd.testing.assert_frame_equal(swiss.table, before)

    fit = swiss.model(3)
    for name in ("coef", "table", "vcov", "fitted", "residuals", "leverage"):
        before, given = getattr(fit, name).copy(), getattr(fit, name)
        given.iloc[:] = 0.0
        assert getattr(fit, name).equals(before)
    for result, name in ((swiss, "status"), (fit, "rss"), (fit, "press")):
        with pytest.raises(AttributeError):
            setattr(result, name, 0)


def test_results_pickle(swiss):
    fit = swiss.best()
    copy = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(copy.selection.table, swiss.table)
    pd.testing.assert_series_equal(copy.residuals, fit.residuals)
    new = gpusel.example("swiss").head()
    pd.testing.assert_series_equal(copy.predict(new), fit.predict(new))


@pytest.mark.parametrize("status", ["time_limit", "interrupted", "tolerance", "heuristic"])
def test_an_unfinished_search_shows_its_gaps_and_claims_nothing(swiss, status):
    found = stopped(swiss, status)
    table = found.table
    np.testing.assert_allclose(table.gap, np.where(table["size"] > 2, 0.1, 0))
    assert list(table.proved) == list(table["size"] <= 2)
    for result in (found, found.best(), found.best(1000), found.model(3).summary()):
        assert "optimal" not in words(result)
    assert ("proved optimal" in words(found.model(2))) == (status != "heuristic")
    assert ("heuristic" in words(found)) == (status == "heuristic")


def search_until(nodes, criterion=None, p=40, n=100):
    """A real search of pure noise, stopped at a repeatable point."""
    rng = np.random.default_rng(3)
    design = make_design(rng.normal(size=(n, p)), rng.normal(size=n))
    goal, factor = Goal(criterion=criterion), reduce_design(design)
    problem = make_problem(factor, design.terms)
    outcome = solve(engine_of(problem), goal, Effort(node_limit=nodes))
    return LinearSelection(design, factor, problem, goal, outcome)


def test_a_stopped_search_marks_as_proved_only_what_is_optimal():
    found, best = search_until(300), search_until(None).table
    table = found.table
    assert found.status == "time_limit"
    assert 1 < table.proved.sum() < len(table)
    assert (table.rss_lower_bound <= best.rss * (1 + 1e-12)).all()
    assert table.terms[table.proved].equals(best.terms[table.proved])
    assert f"Proved sizes: {table.proved.sum()} of 41" in words(found)
    worst = table.loc[table.gap.idxmax()]
    assert f"{100 * worst.gap:.3g}% no" in words(found)
    assert f"lower bound is {100 * worst.gap:.3g}%" in words(found.model(worst["size"]))


def test_the_empty_model_is_no_proved_winner_of_a_stopped_search():
    found = search_until(1, "bic", p=58, n=150)
    assert (found.status, found.best().terms) == ("time_limit", ())
    assert not found.table.proved[0]
    assert found.table.rss_lower_bound[0] < found.table.rss[0]
    assert "optimal" not in words(found.best())


def test_long_lists_of_terms_print_as_changes():
    long = [f"quite a long name {j}" for j in range(6)]
    models = [("a",), ("a", "b"), tuple(long[:5]), tuple(long[1:])]
    change = f"as above + {long[5]} - {long[0]}"
    assert as_changes(models) == ["a", "a, b", ", ".join(long[:5]), change]


def test_a_penalised_search_shows_no_criteria():
    found = gpusel.best_subsets("Fertility ~ .", gpusel.example("swiss"), k=0.1)
    assert list(found.table) == ["size", "rank", "terms", "q", "rss", "rss_lower_bound"]
    assert "k = 0.1" in words(found)
    with pytest.raises(InputError, match="k > 0"):
        found.best("bic")


def test_aliased_terms_and_dropped_rows_are_named():
    data = gpusel.example("swiss").assign(twice=lambda d: 2 * d.Agriculture, flat=3.0)
    data.iloc[:2, 1] = np.nan
    found = gpusel.best_subsets("Fertility ~ .", data)
    assert (found.aliased, found.n, found.n_dropped) == (("twice", "flat"), 45, 2)
    assert "'twice', 'flat'" in words(found)
    assert "45 rows (2 more dropped" in words(found)
    assert "45 rows (2 more dropped" in words(found.best().summary())


def test_names_stay_text_in_html_and_in_a_terminal():
    names = ["<b>a</b>", "a & $b$", "two\nlines\t"]
    x = np.random.default_rng(0).normal(size=(30, 3))
    found = gpusel.best_subsets(pd.DataFrame(x, columns=names), x.sum(axis=1) + np.sin(x[:, 0]))
    for result in (found, found.model(3), found.model(3).summary()):
        parser, tags, text = HTMLParser(), set(), []
        parser.handle_starttag = lambda tag, _, tags=tags: tags.add(tag)
        parser.handle_data = text.append
        parser.feed(result._repr_html_())
        assert tags == {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
        assert "<b>a</b>" in "".join(text)
        assert r"two\nlines\t" in repr(result)


def test_printing_fits_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "72")
    found = gpusel.best_subsets("mpg ~ .", gpusel.example("mtcars"), nbest=10)
    lines = repr(found).splitlines()
    assert max(map(len, lines)) <= 72
    assert len(lines) < len(found.table)
    assert f"all {len(found.table)} models" in words(found)


def test_columns_line_up_and_small_numbers_keep_their_digits():
    text = Report.of([table_of({"name": ["温度", "abcd"], "value": [1234.5678, 0.0123456]})])
    assert text.splitlines()[1:] == ["温度  1234.56780", "abcd     0.01235"]
    assert frame_table(pd.DataFrame({"a": [1e150, 1e-150]})).cells[1] == ["1e+150", "1e-150"]


def test_names_of_many_models_are_those_of_few():
    items = [Term((f"t{j}",), (j,)) for j in range(19)]
    items[0], items[9] = Term((), (0,)), Term(("u", "v"), (9,))
    terms = Terms(tuple(items), ())
    members = np.random.default_rng(0).random((3000, 19)) < 0.3
    expected = [terms.names(np.flatnonzero(row)) for row in members]
    assert tables.term_names(terms, members).tolist() == expected
    assert tables.term_names(terms, members[:5]).tolist() == expected[:5]
