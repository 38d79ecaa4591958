"""Cross-validation and stability of logistic and Poisson searches, against loops of R's glm."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

import gpusel
from gpusel import InputError
from tests.in_r import r_frame

RISKS = "low ~ lwt + race + smoke"

# For one split: each model's size, BIC and training deviance, and then its held-out predictions.
EVERY_MODEL = """function(d, left, terms, family, training, held_out) {
  sets <- expand.grid(rep(list(c(FALSE, TRUE)), length(terms)))
  t(apply(sets, 1, function(set) {
    m <- glm(paste(c(left, terms[set]), collapse = "+"), family, d[training, ], epsilon = 1e-13)
    c(m$rank - 1, BIC(m), deviance(m), predict(m, d[held_out, ], type = "response"))
  }))
}"""


@pytest.fixture(scope="module")
def births():
    return gpusel.example("birthwt").reset_index(drop=True)


def every_model(r, data, left, terms, family, training, held_out):
    from rpy2.robjects import IntVector, StrVector

    rows = [IntVector((np.asarray(each) + 1).tolist()) for each in (training, held_out)]
    return np.array(r(EVERY_MODEL)(r_frame(data), left, StrVector(terms), family, *rows))


def deviance(y, mean, family):
    from scipy.special import kl_div

    return 2 * kl_div(y, mean) + (2 * kl_div(1 - y, 1 - mean) if family == "binomial" else 0)


@pytest.mark.parametrize(
    ("table", "left", "terms", "family", "folds"),
    [
        ("birthwt", "low ~ 1", ["lwt", "race", "smoke"], "binomial", 3),
        ("birthwt", "ftv ~ offset(log(age))", ["lwt", "race"], "poisson", TimeSeriesSplit(2)),
        ("mtcars", "cbind(carb, cyl) ~ 1", ["wt", "qsec"], "binomial", 3),
    ],
)
def test_the_folds_are_those_of_a_loop_of_glm(r, table, left, terms, family, folds):
    data = gpusel.example(table).sample(frac=1, random_state=0).reset_index(drop=True)
    checked = gpusel.cross_validate(" + ".join([left, *terms]), data, family=family, folds=folds)
    trials = data.carb + data.cyl if table == "mtcars" else pd.Series(1, data.index)
    by_size, by_bic, aucs, weights = [], [], [], []
    for fold in range(len(checked.names)):
        rows = checked.folds.index[checked.folds == fold]
        training = data.index.difference(rows) if folds == 3 else range(rows[0])
        models = every_model(r, data, left, terms, family, training, rows)
        best = [np.where(models[:, 0] <= k, models[:, 2], np.inf).argmin() for k in checked.sizes]
        assert_allclose(checked.predictions.loc[rows], models[best, 3:].T, 1e-6)
        y = checked.observed[rows].to_numpy()
        sums = deviance(y, models[:, 3:], family) @ trials[rows]
        by_size.append(sums[best])
        by_bic.append(sums[models[:, 1].argmin()])
        weights.append(trials[rows].sum())
        if left == "low ~ 1":
            aucs.append([roc_auc_score(y, each.round(10)) for each in models[best, 3:]])
    assert_allclose(checked.table.deviance, np.sum(by_size, axis=0) / sum(weights), 1e-6)
    assert_allclose(checked.criteria.deviance["bic"], sum(by_bic) / sum(weights), 1e-6)
    if aucs:
        assert_allclose(checked.table.auc, np.average(aucs, axis=0, weights=weights), 1e-9)
    assert ("auc" in checked.table) == ("auc" in checked.criteria) == (family == "binomial")
    assert checked.model().family == family


def test_folds_are_stratified_and_take_levels_weights_and_gaps(births):
    data = births.assign(low=births.low.map({0: "no", 1: "yes"}), w=(births.index % 7 > 0) * 1.0)
    data.loc[3, "lwt"] = np.nan
    checked = gpusel.cross_validate(RISKS, data, family="quasibinomial", folds=6, weights="w")
    counts = pd.crosstab(checked.folds, checked.observed)
    assert (counts.max() - counts.min() <= 1).all()
    assert list(checked.folds.index) == list(data.index[(data.w > 0) & data.lwt.notna()])
    assert "log-odds that low is 'yes'" in checked.data_notes[0]
    assert "deviance" in checked.plot().get_ylabel()
    assert all(
        "auc" in text for text in (checked.to_latex(), checked.to_html(), checked.to_markdown())
    )
    assert "Held-out" in checked.plot("observed").get_xlabel()


def test_an_unseen_level_gets_the_training_average(births):
    checked = gpusel.cross_validate(RISKS, births, family="binomial", folds="race")
    assert checked.n_unseen == len(births)
    own = births[births.race == "black"]
    training = births.drop(own.index)
    fit = gpusel.fit(RISKS, training, family="binomial")
    shares = training.race.astype(str).value_counts(normalize=True)
    links = sum(
        shares[race] * fit.predict(own.assign(race=race), scale="link") for race in shares.index
    )
    assert_allclose(checked.predictions[3][own.index], 1 / (1 + np.exp(-links)), 1e-6)


def test_a_separated_model_that_is_wrong_has_an_infinite_deviance(births):
    """Without the one fold in which it fails, `rare` always means a low weight."""
    rare = (births.low == 1) & (births.low.cumsum() <= 12)
    rare[births.index[births.low == 0][0]] = True
    data = births.assign(rare=rare * 1)
    checked = gpusel.cross_validate("low ~ rare + lwt", data, family="binomial", folds=4)
    assert list(checked.table.separated) == [0, 1, 1]
    assert list(np.isinf(checked.table.deviance)) == [False, True, True]
    assert checked.size_min == checked.size_1se == 0
    assert "At 2 sizes a model was certain and wrong" in str(checked)
    assert checked.plot() is not None
    with pytest.raises(InputError, match="no held-out deviance is finite"):
        gpusel.cross_validate("low ~ rare", data, family="binomial", folds=4, include="rare")


def test_a_fold_without_events_to_train_on_is_named(births):
    with pytest.raises(InputError, match="rows without fold '0' have no fit"):
        gpusel.cross_validate(RISKS, births, family="binomial", folds=births.low.to_numpy())


@pytest.mark.parametrize("bootstrap", [False, True])
def test_stability_counts_the_winners_of_glm(r, births, bootstrap):
    stable = gpusel.stability(
        RISKS, births, family="binomial", resamples=6, criterion="bic", bootstrap=bootstrap
    )
    terms = ["lwt", "race", "smoke"]
    bics = [every_model(r, births, "low ~ 1", terms, "binomial", rows, [0]) for rows in stable.rows]
    winners = np.array([models[:, 1].argmin() for models in bics])
    assert_allclose(stable.inclusion, [np.mean(winners >> j & 1) for j in range(3)])
    assert "The family is binomial." in str(stable)


def test_they_are_saved(births, tmp_path):
    path = tmp_path / "result.gpusel"
    stable = gpusel.stability(RISKS, births, family="binomial", resamples=3, criterion=2.5)
    stable.save(path)
    assert str(gpusel.load(path)) == str(stable)
    assert "-2 ln L + 2.5 q" in str(stable)
    checked = gpusel.cross_validate(RISKS, births, family="binomial", folds=3)
    with pytest.raises(InputError, match="rows=True"):
        checked.save(path)
    checked.save(path, rows=True)
    assert str(gpusel.load(path)) == str(checked)
    pd.testing.assert_frame_equal(gpusel.load(path).predictions, checked.predictions)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_column_that_folds_could_not_use_is_named(family, tmp_path):
    rng = np.random.default_rng(0)
    step = np.arange(120)
    data = pd.DataFrame({"x": rng.normal(size=120), "y": rng.poisson(5, 120), "same": 1.0})
    data = data.assign(law=1.0 * (step >= 95), tax=1.0 * (step >= 40))
    checked = gpusel.cross_validate("y ~ .", data, family=family, folds=3, forward=True)
    assert checked.constant_in == {"law": 3, "tax": 1}
    assert "'law' in 3 folds, 'tax' in 1 fold." in " ".join(str(checked).split())
    checked.save(tmp_path / "checked.gpusel", rows=True)
    assert gpusel.load(tmp_path / "checked.gpusel").constant_in == checked.constant_in
    assert gpusel.cross_validate("y ~ .", data, family=family).constant_in is None
