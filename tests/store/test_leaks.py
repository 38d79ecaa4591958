"""No row can be rebuilt from a file that was saved without rows."""

import io
import json
import pickle
import tarfile
import zipfile
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import gpusel
from gpusel import InputError
from gpusel.storable import Storable
from gpusel.store.kinds import KINDS
from gpusel.store.vetting import RULES
from tests.store.test_saving import arrays_in, loaded, saved
from tests.stored import cases
from tests.stored.leaks import (
    AGE,
    ALL,
    KEPT,
    LEVEL,
    PEOPLE,
    REFUSED,
    ROW,
    SALARY,
    SINGLED_OUT_BY,
    WIDE,
)

pytestmark = pytest.mark.filterwarnings("ignore:The (fit|batch) is saved without")
OTHERS = PEOPLE.drop(index=ROW)


@cache
def files_of_the_release():
    with tarfile.open(Path(cases.__file__).with_name("leaks-5a9f962.tar.xz")) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


# The attacks read the file itself, so they do not depend on what `load` is willing to show.


class Sums(NamedTuple):
    n: int
    weight: float
    mean: np.ndarray
    """Of the columns, and then the responses."""
    root: np.ndarray
    """Of their centred cross-products."""

    @property
    def cross_products(self):
        """Of the constant, the columns and the responses, about zero."""
        mean = np.r_[1.0, self.mean]
        return np.pad(self.root.T @ self.root, (1, 0)) + self.weight * np.outer(mean, mean)


def sums_in(content):
    """Those of every Factor that a file holds, alone or in a stack, however it is named."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        objects = json.loads(archive.read("record.json"))["objects"]
    arrays = np.load(io.BytesIO(content))
    found = [entry["fields"] for entry in objects]
    nested = [value for fields in found for value in fields.values() if isinstance(value, dict)]
    found += [dict(zip(*value["dict"], strict=True)) for value in nested if _has_root(value)]

    def read(value):
        return arrays[value["array"]] if "array" in value else np.array(value["scalar"][1])

    for fields in (fields for fields in found if "qty" in fields):
        names = ("n", "sum_weights", "origin", "centre", "root", "qty", "residual")
        stack = [read(fields[name]) for name in names]
        for at in np.ndindex(stack[0].shape):
            n, weight, origin, centre, root, qty, residual = (each[at] for each in stack)
            outside = np.c_[np.zeros((len(residual), root.shape[1])), np.diag(residual**0.5)]
            yield Sums(n, weight, origin + centre, np.r_[np.c_[root, qty], outside])


def _has_root(value):
    return "dict" in value and "root" in value["dict"][0]


def by_combination(sums):
    """If a combination of the columns marks one row, its cross-products are that row."""
    cross = sums.cross_products
    if len(cross) > 9:
        return
    for signs in product([0, 1, -1], repeat=len(cross)):
        products = cross @ signs
        # It is v in that row, so its own square is v times its sum, whatever the row's weight.
        if products @ signs:
            yield products / products[0] if products[0] else products
            yield products / (products @ signs)


def by_spread(sums):
    """Two rows lie on either side of their mean."""
    if sums.n == 2:
        spread = np.linalg.svd(sums.root)
        step = spread.Vh[0] * spread.S[0] / 2**0.5
        yield from (sums.mean + step, sums.mean - step)


def by_completion(sums):
    """Few rows span little, so a person's harmless cells give the age and the salary."""
    known = len(sums.mean) - 2
    if 10 <= known <= 20:
        harmless = WIDE.loc[ROW].to_numpy()[-2 - known : -2]
        shares = np.linalg.lstsq(sums.root[:, :known].T, harmless - sums.mean[:known], rcond=1e-9)
        yield sums.mean + shares[0] @ sums.root


def rebuilds_the_row(content):
    found = list(sums_in(content))
    assert found, "The attacks have nothing to work on."
    attacks = (by_combination, by_spread, by_completion)
    guesses = [guess for sums in found for attack in attacks for guess in attack(sums)]
    guesses += [sums.mean for sums in found]
    for one, other in combinations(found, 2):  # of rows that differ in one
        difference = one.weight * one.mean - other.weight * other.mean
        guesses += [difference, -difference]
    return any(
        np.isclose(guess, AGE, rtol=1e-6).any() and np.isclose(guess, SALARY, rtol=1e-6).any()
        for guess in guesses
    )


@pytest.mark.parametrize("name", KEPT | REFUSED)
def test_the_attacks_rebuild_the_row_from_the_release_s_file(name):
    content = files_of_the_release()[name]
    assert rebuilds_the_row(content)
    result = loaded(content)
    assert str(result)
    with pytest.raises(InputError, match="rows=True"):  # so the leak is not passed on
        saved(result)


@pytest.mark.parametrize("name", KEPT)
def test_the_row_cannot_be_rebuilt(name):
    content = saved(KEPT[name]())
    assert not rebuilds_the_row(content)
    assert not rebuilds_the_row(saved(loaded(content)))
    assert str(pickle.loads(pickle.dumps(loaded(content)))) == str(loaded(content))


@pytest.mark.parametrize("name", REFUSED)
def test_a_result_that_cannot_hide_the_row_asks_for_its_rows(name, tmp_path):
    result = REFUSED[name]()
    with pytest.raises(InputError, match=r"cannot be saved without its rows.*rows=True"):
        result.save(tmp_path / "result")
    assert not list(tmp_path.iterdir())
    assert type(loaded(saved(result, rows=True))) is type(result)


def test_every_kind_of_result_has_a_rule():
    assert RULES.keys() == {name for name, kind in KINDS.items() if issubclass(kind.cls, Storable)}


def test_the_coefficient_of_a_lone_level_alone_would_give_the_row_away():
    """Only one whole age makes the salary whole. That is why the coefficient is withheld."""

    def guesses(fit):
        ages = np.arange(18.0, 70.0)
        salaries = fit.coef["Intercept"] + fit.coef["age"] * ages + fit.coef["siteRare"]
        whole = abs(salaries - salaries.round()) < 1e-6
        return list(zip(ages[whole], salaries[whole].round(), strict=True))

    name = "fit with a level"
    assert guesses(loaded(files_of_the_release()[name])) == [(AGE, SALARY)]
    assert guesses(loaded(saved(KEPT[name]()))) == []


def numbers_in(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        numbers = []
        json.loads(archive.read("record.json"), parse_float=lambda x: numbers.append(float(x)))
    return [np.array(numbers), *(a for a in arrays_in(content) if a.dtype.kind in "fiub")]


@pytest.mark.parametrize(
    "make",
    [
        *(lambda data, f=f: gpusel.best_model(f, data, **ALL) for f in SINGLED_OUT_BY.values()),
        lambda data: gpusel.best_model("salary ~ age * site", data, min_size=4),
        lambda data: gpusel.best_model(LEVEL, data, weights="w", **ALL).robust("HC3"),
        lambda data: gpusel.best_model(
            "salary ~ age + site + scale(w * age)", data, include=["age", "site"], max_size=3
        ),
        lambda data: gpusel.batch.best_subsets(LEVEL, data, by="half"),
        lambda data: gpusel.batch.best_model("salary ~ poly(age, 1)", data, by="pair"),
        lambda data: gpusel.batch.ridge("salary ~ scale(age)", data, by="pair"),
        lambda data: gpusel.batch.ridge("salary ~ age", data, by="site"),
    ],
)
def test_no_number_in_the_file_depends_on_the_row(make):
    """Then no attack can find it, however clever."""
    changed = PEOPLE.copy()
    changed.loc[ROW, ["age", "salary"]] = 51.0, 98765.0
    one, other = (numbers_in(saved(make(data))) for data in (PEOPLE, changed))
    for a, b in zip(one, other, strict=True):
        np.testing.assert_allclose(abs(1.0 * a), abs(1.0 * b), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("name", [name for name in KEPT if " without a " in name or "wide" in name])
def test_a_fit_loses_nothing_of_its_own_to_a_term_that_was_not_chosen(name, recwarn):
    fit = KEPT[name]()
    again, new = loaded(saved(fit)), WIDE if "wide" in name else PEOPLE
    assert not recwarn.list
    assert_frame_equal(again.table, fit.table)
    assert_series_equal(again.predict(new), fit.predict(new))
    assert again.notes[:-1] == fit.notes
    if fit.k == 0:
        assert_frame_equal(again.predict(new, "confidence"), fit.predict(new, "confidence"))
        for statistic in ("r2", "aic", "ebic", "sigma", "durbin_watson"):
            assert getattr(again, statistic) == pytest.approx(getattr(fit, statistic))
    search = again.selection
    for ask in (again.selective, search.best, search.average, search.plot, lambda: search.table):
        with pytest.raises(InputError, match="rows=True"):
            ask()


def test_cp_is_kept_unless_it_is_the_row_s_own_residual():
    fit = KEPT["fit without a level"]()
    assert loaded(saved(fit)).cp == pytest.approx(fit.cp)
    assert np.isnan(loaded(saved(KEPT["fit without a numeric flag"]())).cp)


FAR = PEOPLE.assign(year=PEOPLE.age + 4e4)


@pytest.mark.parametrize(
    ("formula", "withheld"),
    [
        (LEVEL, ["siteRare"]),
        ("salary ~ site", ["siteRare"]),
        ("salary ~ age + first", ["Intercept", "firstB", "firstC"]),
        ("salary ~ 0 + age + first", ["firstA"]),
        ("salary ~ age + unit * sex", ["unitC:sexm"]),
        ("salary ~ age + unit + moved", ["unitC", "movedC"]),
        ("salary ~ age * site + offset(bonus)", ["siteRare"]),
        ("salary ~ ns(age, 3) + flag", ["flag"]),
        ("salary ~ year + I(year^2) + site", ["siteRare"]),
    ],
)
@pytest.mark.parametrize("errors", [None, {"kind": "HC3"}, {"cluster": np.arange(60) // 5}])
def test_a_fit_keeps_all_that_the_other_rows_determine(formula, withheld, errors, backend):
    fit = gpusel.best_model(formula, FAR, weights="w", backend=backend, **ALL)
    fit = fit if errors is None else fit.robust(**errors)
    with pytest.warns(UserWarning, match=f"1 row of leverage 1.*{withheld[-1]}.*rows=True"):
        again = loaded(saved(fit))

    expected = fit.table.assign(vif=np.nan)
    expected.loc[withheld] = np.nan
    assert_frame_equal(again.table, expected, rtol=1e-6)
    others = FAR.drop(index=ROW)
    assert_frame_equal(again.predict(others, "prediction"), fit.predict(others, "prediction"))
    for name in ("n", "size", "rss", "sigma", "aic", "cp", "df_t", "durbin_watson", "formula"):
        assert getattr(again, name) == pytest.approx(getattr(fit, name))
    assert np.isnan([again.r2, again.adj_r2]).all()
    assert again.notes[:-2] == fit.notes
    assert "rows=True" in again.summary()

    with pytest.raises(InputError, match=r"labelled '17'.*rows=True.*unseen='nan'"):
        again.predict(FAR)
    with pytest.warns(UserWarning, match="1 new row"):
        assert np.flatnonzero(again.predict(FAR, unseen="nan").isna()).tolist() == [ROW]


def test_a_withheld_level_gets_the_average_as_if_it_had_never_been_seen():
    again = loaded(saved(gpusel.best_model(LEVEL, PEOPLE, **ALL)))
    expected = gpusel.best_model(LEVEL, OTHERS, **ALL).predict(PEOPLE, unseen="average")
    assert_series_equal(again.predict(PEOPLE, unseen="average"), expected)


@pytest.mark.parametrize("term", ["poly(age, 2)", "scale(age)", "I(age / mean(age))", "centred"])
def test_a_total_over_all_the_rows_would_show_the_one_that_is_left_out(term):
    data = PEOPLE.assign(centred=PEOPLE.bonus - PEOPLE.bonus.mean())
    with pytest.raises(InputError, match=r"centred or scaled.*rows=True"):
        saved(gpusel.best_model(f"salary ~ {term} + site", data, **ALL))
    if term == "centred":
        with pytest.raises(InputError, match=r"centred on all the rows.*rows=True"):
            saved(gpusel.batch.ridge("salary ~ centred", data, by="site"))


@pytest.mark.parametrize("name", [name for name in KEPT if name.startswith("batch")])
def test_a_batch_keeps_its_other_problems(name):
    batch, lost = KEPT[name](), "pair" if "pair" in name else "early"
    again = loaded(saved(batch))
    assert_frame_equal(again.table.drop(lost), batch.table.drop(lost), check_dtype=False)
    assert_frame_equal(again.coef.drop(lost), batch.coef.drop(lost))
    assert again.coef.loc[lost].isna().all()
    assert again.failed.index.tolist() == [lost]
    with pytest.raises(InputError, match="rows=True" if lost not in batch.failed else "no fit"):
        again[lost]
    for key in batch.keys() - {lost}:
        assert_frame_equal(again[key].table, batch[key].table)


def test_with_correlated_errors_a_row_counts_as_it_came_and_as_it_was_whitened():
    assert saved(gpusel.best_model("salary ~ age", PEOPLE, ar1=0.5, **ALL))
    tight = np.diag(np.where(PEOPLE.index == ROW, 1e-9, 1.0))
    with pytest.raises(InputError, match="leverage"):
        saved(gpusel.best_model("salary ~ age", PEOPLE, covariance=tight, **ALL))
    with pytest.raises(InputError, match="leverage"):
        saved(gpusel.best_model(LEVEL, PEOPLE, ar1=0.5, **ALL))


def test_resampling_keeps_no_errors_of_single_rows():
    stable = loaded(saved(gpusel.stability(LEVEL, PEOPLE, resamples=5)))
    assert np.isnan(stable.winners.loss).all()
    with pytest.raises(InputError, match=r"two folds.*rows=True"):
        saved(gpusel.cross_validate("salary ~ age", PEOPLE, folds=PEOPLE.pair == "pair"))


@pytest.mark.parametrize(
    "name", ["fit of changed arrays", "fit of a file that is gone", "ridge of a spent iterator"]
)
def test_a_result_whose_rows_are_gone_cannot_be_checked(name):
    with pytest.raises(InputError, match=r"gives none away.*A pickle keeps"):
        saved(cases.WITH_SETTINGS[name][0]())


def test_nor_can_a_batch_whose_rows_were_edited(monkeypatch):
    monkeypatch.setattr("gpusel.inputs.design.memory.MOST_COPIED_CELLS", 0)
    x = np.array(PEOPLE[["age", "flag"]])
    batch = gpusel.batch.best_model(x, np.array(PEOPLE[["salary", "bonus"]]))
    x[ROW, 1] = 0.0
    with pytest.raises(InputError, match="has changed"):
        saved(batch)


def test_the_check_runs_on_dask_partitions():
    frames = pytest.importorskip("dask.dataframe")
    fit = gpusel.best_model(LEVEL, frames.from_pandas(PEOPLE, npartitions=3), **ALL)
    assert not rebuilds_the_row(saved(fit))
    assert_series_equal(loaded(saved(fit)).predict(OTHERS), fit.predict(OTHERS))


def test_a_model_of_no_terms_can_be_trimmed():
    fit = gpusel.best_model("bonus ~ site", PEOPLE, max_size=0)
    assert_frame_equal(loaded(saved(fit)).table, fit.table)
    expected = fit.predict(PEOPLE, "prediction")
    assert_frame_equal(loaded(saved(fit)).predict(PEOPLE, "prediction"), expected)
