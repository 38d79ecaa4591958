"""`family=`: the forms of its data, its refusals, and what its results say."""

import subprocess
import sys
from functools import partial
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.metrics import roc_auc_score

import gpusel
from gpusel import InputError
from gpusel.api import families

BIRTHS = gpusel.example("birthwt")
CLAIMS = gpusel.example("insurance")
X = BIRTHS[["age", "lwt", "smoke", "ptl", "ht"]]
LOW = BIRTHS.low
WORDS = LOW.map({0: "normal", 1: "small"})
EXPOSED = "Claims ~ . - Holders + offset(log(Holders))"
SEPARATED = "low ~ lwt + factor(ptl) + race"


def logistic(*given, **keywords):
    return gpusel.best_model(*given, **{"family": "binomial", "criterion": "aic"} | keywords)


def said(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def usual():
    return logistic(X, LOW)


@pytest.fixture(scope="module")
def every():
    """The deviance of each set of X's columns, by statsmodels."""
    sets = [terms for size in range(6) for terms in combinations(X, size)]
    fits = (sm.GLM(LOW, X[list(terms)].assign(one=1), sm.families.Binomial()) for terms in sets)
    table = pd.DataFrame({"terms": sets, "deviance": [model.fit().deviance for model in fits]})
    table["size"] = table.terms.map(len)
    return table.assign(aic=table.deviance + 2 * table["size"] + 2).sort_values("aic")


@pytest.mark.parametrize(
    ("keywords", "is_allowed"),
    [
        ({}, lambda terms: True),
        ({"include": "age", "max_size": 2}, lambda terms: "age" in terms and len(terms) <= 2),
        ({"min_size": 4, "threads": 2}, lambda terms: len(terms) >= 4),
        ({"conflicts": [["lwt", "ht"]]}, lambda terms: not {"lwt", "ht"} <= set(terms)),
        ({"groups": [["age", "ht"]]}, lambda terms: ("age" in terms) == ("ht" in terms)),
        (
            {"max_vif": 1.04},
            lambda t: len(t) < 2 or np.linalg.inv(X[list(t)].corr()).diagonal().max() <= 1.04,
        ),
    ],
)
def test_the_rules_of_a_search_hold(every, keywords, is_allowed):
    expected = every[every.terms.map(is_allowed)].head(3)
    table = logistic(X, LOW, nbest=3, **keywords).selection.table
    assert list(map(set, table.terms)) == list(map(set, expected.terms))
    assert_allclose(table.aic, expected.aic)


@pytest.mark.parametrize("method", ["exact", "forward", "backward", "seqrep"])
def test_each_size_has_its_deviance(every, method):
    found = gpusel.best_subsets(X, LOW, family="binomial", method=method)
    table = found.table
    assert_allclose(table.deviance, every.set_index("terms").deviance[table.terms.tolist()])
    assert found.status == ("optimal" if method == "exact" else "heuristic")
    if method == "exact":
        assert_allclose(table.deviance, every.groupby("size").deviance.min())


def test_a_cluster_does_the_same_search(usual, client):
    import dask.dataframe as dd

    partitions = dd.from_pandas(X.assign(low=WORDS), npartitions=3)
    fit = logistic("low ~ .", partitions, client=client)
    assert_series_equal(fit.coef, usual.coef)
    assert_series_equal(fit.fitted, usual.fitted, check_index_type=False)


def test_a_stopped_search_says_so(data_dir):
    sonar = pd.read_csv(data_dir / "glm" / "sonar.csv")
    with pytest.warns(gpusel.TimeLimitWarning):
        fit = logistic(sonar, sonar.columns[-1], time_limit=0.3)
    assert fit.status == "time_limit"
    assert "not proved" in said(fit)
    assert not fit.selection.table.proved.any()  # even if it separates completely


@pytest.mark.parametrize(
    ("y", "event"),
    [
        (LOW.to_numpy(), 1),
        (LOW == 1, True),
        ((LOW == 1).to_numpy(), True),
        (WORDS, "small"),
        (WORDS.tolist(), "small"),
        (WORDS.to_numpy(str), "small"),
        (WORDS.to_frame(), "small"),
        (pd.Categorical(LOW.map({0: "z", 1: "a"}), ["z", "unused", "a"]), "a"),
        (np.column_stack([LOW, 1 - LOW]), None),
    ],
)
def test_a_response_of_values_has_many_forms(usual, y, event):
    fit = logistic(X, y)
    assert_series_equal(fit.coef, usual.coef)
    assert repr(fit.event) == repr(event)
    assert event is None or f"is {event!r}." in said(fit)


@pytest.mark.parametrize(
    ("left", "column", "event", "keywords"),
    [
        ("y", WORDS, "small", {}),
        ("y", LOW == 1, True, {}),
        ("y", LOW.astype("category"), "1", {}),
        ("y", LOW + 1, "2", {"factors": "y"}),
        ("factor(y)", LOW + 1, "2", {}),
        ("relevel(y, ref = 'z')", LOW.map({0: "z", 1: "a"}), "a", {}),
        ("I(y == 'a')", LOW.map({0: "z", 1: "a"}), True, {}),
        ("cbind(y, 1 - y)", LOW, None, {}),
    ],
)
def test_so_has_one_in_a_formula(usual, left, column, event, keywords):
    data = X.assign(y=column)
    fit = logistic(f"{left} ~ .", data, **keywords)
    assert_series_equal(fit.coef, usual.coef)
    assert repr(fit.event) == repr(event)
    assert_series_equal(gpusel.fit(fit.formula, data, family="binomial").coef, usual.coef)
    assert_series_equal(fit.predict(X), usual.predict(X))


def test_a_missing_level_drops_its_row():
    gapped = WORDS.where(WORDS.index != 3)
    expected = logistic(X.drop(index=3), LOW.drop(index=3))
    for fit in (logistic(X, gapped), logistic(X.assign(low=gapped), "low")):
        assert fit.n_dropped == 1
        assert_series_equal(fit.fitted, expected.fitted)


def test_chunks_are_gathered_up_to_a_limit(usual, monkeypatch):
    def chunks(y):
        return [X.assign(low=y)[start : start + 50] for start in range(0, len(X), 50)]

    for data in (chunks(WORDS), iter(chunks(LOW))):  # the first chunks have only one level
        fit = logistic("low ~ .", data)
        assert_frame_equal(fit.table, usual.table)
        assert_allclose(fit.deviance_residuals, usual.deviance_residuals)
    monkeypatch.setattr(families, "MOST_GATHERED_CELLS", 1000)
    with pytest.raises(InputError, match="at most 1,000 cells"):
        logistic("low ~ .", chunks(LOW))


def test_a_large_input_may_change_after_the_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(270_000, 3))
    y = rng.poisson(np.exp(x[:, 0] / 2))
    fit = gpusel.best_model(x, y, family="poisson")
    expected = sm.GLM(y, sm.add_constant(x[:, 0]), sm.families.Poisson()).fit()
    x[:] = 0
    assert_allclose(fit.table[["estimate", "std_error"]].T, [expected.params, expected.bse], 1e-6)
    with pytest.raises(InputError, match="has changed"):
        fit.selection.at(0)


@pytest.mark.parametrize(
    ("y", "keywords", "message"),
    [
        (LOW + 1, {}, "is 2 in the row labelled '130'.*factor"),
        (LOW - 1, {"family": "poisson"}, "cannot be negative"),
        (np.column_stack([LOW, -LOW]), {}, "failures can be negative"),
        (np.column_stack([LOW] * 3), {}, "3 columns"),
        (np.column_stack([LOW] * 2), {"family": "poisson"}, "2 responses"),
        (LOW * 0, {}, "constant"),
        (LOW, {"weights": LOW}, "constant"),
        (LOW * 0 + 3, {"family": "poisson", "offset": X.age}, "constant"),
        (["no"] * len(X), {}, "constant"),
        (BIRTHS.race, {}, "two levels, but 'race' has 3"),
        (WORDS, {"family": "gaussian"}, "family='binomial'"),
        (LOW, {"family": "logistic"}, "one of 'gaussian', 'binomial'"),
        (LOW, {"ar1": 0.5}, "ar1 is for least squares"),
        (LOW, {"covariance": np.eye(len(X))}, "covariance is for least squares"),
        (LOW, {"sigma2": 1.0}, "sigma2 is for least squares"),
        (LOW, {"criterion": "cp"}, "'cp' is for least squares"),
        (LOW, {"backend": "cupy"}, "only on the CPU"),
        (LOW, {"dispersion": 2.0}, "quasibinomial"),
        (LOW, {"family": "gaussian", "dispersion": 2.0}, "sigma2"),
        (LOW, {"family": "quasibinomial", "dispersion": 0}, "positive"),
    ],
)
def test_a_call_without_a_meaning_is_refused(y, keywords, message):
    with pytest.raises(InputError, match=message):
        logistic(X, y, **keywords)


def test_what_is_only_for_least_squares_never_answers(usual):
    with pytest.raises(InputError, match="k is for least squares"):
        gpusel.best_subsets(X, LOW, family="binomial", k=0.1)
    for function in (gpusel.ridge, gpusel.batch.ridge):
        with pytest.raises(TypeError, match="least squares alone"):
            function(X, LOW, family="binomial")
    with pytest.raises(InputError, match="selective is for least squares"):
        usual.selective()
    with pytest.raises(InputError, match="no prediction intervals"):
        usual.predict(X, "prediction")
    with pytest.raises(InputError, match="method='wald'"):
        usual.robust().confint(method="profile")


def test_least_squares_points_to_the_families():
    with pytest.raises(InputError, match=r"two levels 'normal', 'small'.*family='binomial'"):
        gpusel.best_model("low ~ .", X.assign(low=WORDS))
    assert "family='binomial'" in said(gpusel.best_model(X, LOW))
    assert "family='poisson'" in said(gpusel.best_model(X, BIRTHS.ftv))
    assert "family" not in said(gpusel.best_model("lwt ~ age", X))
    assert "family=" not in said(logistic(X, LOW))


def test_least_squares_imports_nothing_of_the_families(tmp_path):
    code = f"""if True:
        import sys, gpusel
        gpusel.best_model("mpg ~ .", gpusel.example("mtcars")).save({str(tmp_path / "fit")!r})
        print([name for name in sys.modules if name.startswith("gpusel") and "glm" in name])
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_table_marks_the_separated_models():
    found = gpusel.best_subsets(
        "low ~ lwt + factor(ptl) + factor(ftv) + race", BIRTHS, family="binomial", nbest=3
    )
    table = found.table
    has_lone_level = [not {"factor(ptl)", "factor(ftv)"}.isdisjoint(terms) for terms in table.terms]
    assert table.separated.tolist() == has_lone_level
    assert "separated terms" in said(found)
    assert "separated" not in said(gpusel.best_subsets(X, LOW, family="binomial"))


def test_a_separated_level_is_infinite_and_named():
    fit = gpusel.fit(SEPARATED, BIRTHS, family="binomial")
    assert fit.separated
    assert fit.table.loc["factor(ptl)3"].fillna(0).tolist() == [-np.inf, 0, 0, 0]
    ratio, lower, upper, _ = fit.ratios().loc["factor(ptl)3"]
    assert ratio == lower == 0
    assert 1 < upper < np.inf
    assert "factor(ptl) = 3 (1 row)" in said(fit.summary())
    with pytest.warns(UserWarning, match="1 new row.*separated"):
        predicted = fit.predict(BIRTHS[BIRTHS.ptl == 3], "confidence")
    assert predicted.to_numpy().tolist() == [[0, 0, 1]]
    with pytest.raises(InputError, match="separated"):
        fit.to_statsmodels()

    others = gpusel.fit(SEPARATED, BIRTHS[BIRTHS.ptl < 3], family="binomial")
    assert_frame_equal(fit.robust("HC3").table.dropna(), others.robust("HC3").table)
    assert_series_equal(fit.cooks_distance.dropna(), others.cooks_distance * others.q / fit.q)


def test_a_level_without_counts_is_separated():
    data = CLAIMS.assign(Claims=CLAIMS.Claims.where(CLAIMS.District != "D4", 0))
    fit = gpusel.fit("Claims ~ District + offset(log(Holders))", data, family="poisson")
    assert fit.coef["DistrictD4"] == -np.inf
    # With no claims, the profile's deviance is all but twice the expected number.
    expected = np.exp(fit.coef["Intercept"]) * data.Holders[data.District == "D4"].sum()
    assert_allclose(2 * expected * fit.ratios().upper["DistrictD4"], 3.8415, rtol=2e-3)


def test_complete_separation_has_no_finite_number():
    data = pd.DataFrame({"x": np.arange(1.0, 13), "y": [0] * 6 + [1] * 6})
    fit = gpusel.fit("y ~ x + I(x %in% c(2, 11))", data, family="binomial")
    assert_allclose(fit.coef, [-np.inf, np.inf, np.nan])
    limits = fit.confint()
    assert 0 < limits.lower["x"] < limits.upper["x"] == np.inf
    assert limits.iloc[2].tolist() == [-np.inf, np.inf]
    assert fit.fitted.tolist() == data.y.tolist()
    assert (fit.auc, fit.deviance) == (1, pytest.approx(0, abs=1e-6))
    assert "completely separated" in said(fit.summary())


def test_overdispersion_is_measured_and_named():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    means = np.exp(1 + x[:, 0] / 2)
    assert not gpusel.best_model(x, rng.poisson(means), family="poisson").cautions
    y = 3 * rng.poisson(means)
    fit = gpusel.fit(x, y, family="poisson")
    ratio = (fit.pearson_residuals**2).sum() / fit.df_residual
    assert f"variance is {ratio:.3g} times" in said(fit.summary())
    assert "family='quasipoisson'" in said(fit)

    given = gpusel.fit(x, y, family="quasipoisson", dispersion=4)
    assert not given.cautions
    assert_allclose(given.table.z, fit.table.z / 2)
    assert "not whole numbers" in said(gpusel.fit(x, y / 7, family="poisson"))


def test_only_a_search_makes_the_auc_optimistic(usual):
    assert "optimistic, and so is the AUC" in said(usual.summary())
    assert "optimistic" not in said(gpusel.fit(X, LOW, family="binomial").summary())


def test_the_auc_counts_trials_and_ties():
    fit = gpusel.fit("low ~ race + smoke", BIRTHS, family="binomial")
    assert fit.auc == pytest.approx(roc_auc_score(LOW, fit.fitted.round(10)))
    cells = BIRTHS.groupby(["race", "smoke"], as_index=False).low.agg(["mean", "size"])
    grouped = gpusel.fit("mean ~ race + smoke", cells, weights="size", family="binomial")
    assert grouped.auc == pytest.approx(fit.auc)


def test_new_rows_bring_their_own_exposure():
    fit = gpusel.best_model(EXPOSED, CLAIMS, family="poisson")
    assert_allclose(fit.predict(CLAIMS.assign(Holders=1)), fit.fitted / CLAIMS.Holders)
    new = CLAIMS[:2].assign(Age=["new", None])
    assert fit.predict(new, "confidence", unseen="nan").isna().all(axis=None)
    by_age = fit.predict(CLAIMS[:4].assign(Holders=new.Holders[0]))
    assert by_age.min() < fit.predict(new, unseen="average")[0] < by_age.max()


def test_a_polynomial_far_from_zero_prints_about_a_round_origin():
    data = BIRTHS.assign(year=2000 + BIRTHS.age)
    fit = gpusel.fit("low ~ year + I(year^2)", data, family="binomial")
    near = gpusel.fit("low ~ age + I(age^2)", data, family="binomial")
    assert_allclose(fit.centred({"year": 2000}).confint(), near.confint(), rtol=1e-5)
    assert "year stands for year - 2020" in said(fit.summary())


def test_models_of_one_family_are_compared(usual):
    given = gpusel.fit(X, LOW, family="binomial")
    assert_allclose(gpusel.compare(usual, given).criteria.loc["aic"], [usual.aic, given.aic])
    with pytest.raises(InputError, match="normal likelihood"):
        gpusel.compare(usual, gpusel.fit(X, LOW)).criteria  # noqa: B018
    assert "odds" in usual.ratios().to_latex()


def test_ratios_say_what_they_compare_and_on_which_rows():
    data = BIRTHS.assign(lwt=BIRTHS.lwt.where(BIRTHS.index > 3))
    fit = logistic("low ~ lwt + relevel(race, 'white') + factor(ftv > 0)", data, min_size=4)
    notes = said(fit.ratios())
    assert "'white') = white" in notes.replace('"', "'")
    assert "185 rows (4 more dropped" in notes
    assert "Chosen by aic" in notes
    assert "AUC" not in notes
    assert "compared with" not in said(gpusel.fit(X, LOW, family="binomial").ratios())


@pytest.mark.parametrize("way", [gpusel.fit, partial(gpusel.average, include="race")])
def test_ratios_name_no_reference_that_has_no_rows(way):
    weights = 1.0 * (BIRTHS.race != "black")
    notes = said(
        way("low ~ race + factor(ht)", BIRTHS, family="binomial", weights=weights).ratios()
    )
    assert "compared with factor(ht) = 0." in notes
    assert "the ratio 1: 'racewhite'" in notes


@pytest.mark.parametrize(
    ("terms", "note"),
    [
        ("lwt + race:lwt", "part of an interaction"),
        ("0 + race + factor(ht)", "are no ratios"),
        ("lwt + age + I(age^2)", "two values of: 'age'."),
        ("poly(lwt, 2) + age", "two values of: 'lwt'."),
    ],
)
def test_ratios_warn_of_rows_that_mean_something_else(terms, note):
    assert note in said(gpusel.fit(f"low ~ {terms}", BIRTHS, family="binomial").ratios())
    assert note not in said(gpusel.fit("low ~ lwt + race", BIRTHS, family="binomial").ratios())


@pytest.mark.parametrize("conditional", [False, True])
def test_an_average_has_ratios(conditional):
    mean = gpusel.average("low ~ smoke + race + age", BIRTHS, family="binomial", criterion="aicc")
    tests = mean.tests(conditional, 0.9)[1:]
    ratios = mean.ratios(0.9, conditional=conditional)
    assert_allclose(np.log(ratios.iloc[:, :3]), tests[["estimate", "lower", "upper"]])
    assert_allclose(ratios.p, tests.p)
    assert "race = black" in said(ratios)


def test_habits_from_r_get_advice(usual):
    with pytest.raises(InputError, match="criterion='aicc' with a quasi family"):
        logistic(X, LOW, criterion="QAICc")
    with pytest.raises(InputError, match=r"add offset\(log\(Holders\)\) to the formula"):
        gpusel.fit("Claims ~ Age", CLAIMS, family="poisson", offset="log(Holders)")
    for fit in usual, gpusel.fit(X, LOW):
        with pytest.raises(InputError, match="no second fit"):
            fit.anova(fit)


def test_a_refusal_to_save_names_the_rare_level(tmp_path):
    fit = gpusel.fit("low ~ lwt + factor(ftv)", BIRTHS[BIRTHS.ftv < 5], family="binomial")
    with pytest.raises(InputError, match=r"the level factor\(ftv\) = 3 sets fewer"):
        fit.save(tmp_path / "fit.gpusel")


def test_the_plots_show_the_fit(usual):
    plt.switch_backend("agg")
    false_positive, true_positive = usual.plot("roc").lines[-1].get_data()
    assert np.trapezoid(true_positive, false_positive) == pytest.approx(usual.auc)
    predicted, observed = usual.plot("calibration").lines[-1].get_data()
    assert len(predicted) == 10
    assert_allclose([predicted.mean(), observed.mean()], LOW.mean(), atol=0.01)
    assert_allclose(usual.plot().lines[1].get_ydata(), usual.pearson_residuals)
    for kind in ("qq", "scale_location", "leverage", "observed"):
        assert usual.plot(kind).lines
    with pytest.raises(InputError, match="no plot 'roc'"):
        gpusel.best_model(EXPOSED, CLAIMS, family="poisson").plot("roc")
    plt.close("all")


@pytest.mark.parametrize("formula", ["low ~ 1", "low ~ 0 + lwt"])
def test_the_smallest_models_have_a_summary(formula):
    fit = logistic(formula, BIRTHS)
    assert_allclose(fit.confint(), fit.confint(method="wald"), rtol=0.03)
    assert fit.coef.index[0] in said(fit.summary())
    assert len(fit.anova()) == fit.size
