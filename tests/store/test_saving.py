"""save, load, pickle and copy, on results made now."""

import copy
import datetime
import io
import json
import pickle
import pickletools
import zipfile
from dataclasses import replace
from functools import cache, cached_property, partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError
from gpusel.storable import Storable
from gpusel.store.kinds import KINDS
from tests.stored.cases import (
    CARS,
    CASES,
    GAPS,
    SINCE_FORMAT_2,
    SMALL,
    WIDE,
    X,
    Y,
    answers,
    assert_same,
)

pytestmark = pytest.mark.filterwarnings("ignore::gpusel.TimeLimitWarning")
NEED_ROWS = {"fitted", "residuals", "leverage", "press", "folds", "rows", "rules", "path"}
NEED_ROWS |= {"durbin_watson"}
QUICK_CASES = CASES | SINCE_FORMAT_2
del QUICK_CASES["average of draws"]
# Without rows these are refused or lose something, which test_leaks.py is about.
GIVE_ROWS_AWAY = {name for name in CASES if "wide" in name or "lone" in name or "square" in name}
GIVE_ROWS_AWAY -= {"fit of wide data"}
GIVE_ROWS_AWAY |= {"batch by group", "batch by two keys", "batch of responses", "factor"}


def saved(result, rows=False):
    result.save(file := io.BytesIO(), rows)
    return file.getvalue()


def loaded(content):
    return gpusel.load(io.BytesIO(content))


def arrays_in(content):
    with np.load(io.BytesIO(content)) as archive:
        return [archive[name] for name in archive if name != "record.json"]


def edited(content, change, compression=zipfile.ZIP_STORED):
    """`change` edits the record and the other members, in place."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    record = json.loads(members["record.json"])
    change(record, members)
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in (members | {"record.json": json.dumps(record)}).items():
            archive.writestr(name, data)
    return file.getvalue()


@cache
def small_file():
    return saved(gpusel.best_model(SMALL, CARS))


def _without(said, names):
    if not isinstance(said, dict) or "labels" in said:
        return said
    return {name: _without(value, names) for name, value in said.items() if name not in names}


@pytest.mark.parametrize("name", QUICK_CASES)
def test_every_result_comes_back(name):
    make, new = QUICK_CASES[name]
    result = make()
    content, whole = pickle.dumps(result), saved(result, rows=True)
    bare = None if name in GIVE_ROWS_AWAY else saved(result)
    before, text = answers(result, new), str(result)
    if "chunks" in name:  # a stream deals ridge's folds chunk by chunk
        before.pop("rules", None)
    for again in (pickle.loads(content), loaded(whole)):
        assert type(again) is type(result)
        assert_same(answers(again, new), before)
        assert str(again) == text
    if bare is not None:
        again = loaded(saved(loaded(bare)))
        assert_same(answers(again, new), _without(before, NEED_ROWS))
        assert str(again)
        assert getattr(again, "summary", again.__repr__)()

    words = {word for _, word, _ in pickletools.genops(content) if isinstance(word, str)}
    assert {word for word in words if word.startswith("gpusel.")} == {"gpusel.store"}
    assert b"gpusel." not in whole


def test_every_result_type_and_every_kind_has_its_class():
    classes = {kind.cls for kind in KINDS.values()}
    for name in gpusel.__all__:
        value = getattr(gpusel, name)
        if isinstance(value, type) and issubclass(value, Storable):
            assert classes & {value, *value.__subclasses__()}
    for kind in KINDS.values():
        for word in kind.cached.split():
            assert isinstance(getattr(kind.cls, word.rpartition("=")[2]), cached_property)


def test_an_attribute_that_the_format_lacks_is_not_lost_in_silence():
    fit = gpusel.best_model(X, Y)
    vars(fit)["novelty"] = 1
    with pytest.raises(TypeError, match=r"kinds.py does not list .*novelty"):
        pickle.dumps(fit)


def test_a_file_opens_after_a_field_is_added_or_retired(monkeypatch):
    def change(record, _):
        (goal,) = (entry["fields"] for entry in record["objects"] if entry["kind"] == "goal")
        goal["keep"] = goal.pop("nbest") + 1
        del goal["tolerance"]

    def finish(values):
        values["nbest"] = values["keep"]

    content = edited(small_file(), change)
    monkeypatch.setitem(KINDS, "goal", replace(KINDS["goal"], retired="keep", finish=finish))
    goal = loaded(content).selection.goal
    assert (goal.nbest, goal.tolerance, hasattr(goal, "keep")) == (2, 0.0, False)


def test_coefficients_keep_the_digits_that_the_rows_gave_them():
    data = gpusel.example("longley")
    fit = gpusel.best_model(data, data.columns[-1], criterion=0)
    assert loaded(saved(fit)).coef.equals(fit.coef)


def test_copies_and_pickles_keep_what_is_shared():
    found = gpusel.best_subsets(SMALL, CARS)
    fits = [found.model(1), found.model(2)]
    for first, second in (pickle.loads(pickle.dumps(fits)), copy.deepcopy(fits)):
        assert first.selection is second.selection is not found
        assert first.residuals.equals(fits[0].residuals)
    assert copy.copy(fits[0]).selection is found


@pytest.mark.parametrize("rows", [False, True])
def test_a_result_of_the_device_loads_on_the_cpu(backend, rows):
    for call in (partial(gpusel.best_model, max_size=2), gpusel.ridge):
        can_be_wide = rows or call is not gpusel.ridge
        for x, y in [(X, Y), (WIDE, Y[:8])] if can_be_wide else [(X, Y)]:
            result = call(backend.asarray(x), backend.asarray(y), backend=backend)
            np.testing.assert_allclose(loaded(saved(result, rows)).predict(x), result.fitted)
    batch = gpusel.batch.ridge(SMALL, CARS, by="vs", backend=backend)
    np.testing.assert_allclose(loaded(saved(batch, rows))[1].coef, batch[1].coef)


def test_large_inputs_and_streams_keep_their_rows_when_asked(tmp_path, monkeypatch):
    expected = gpusel.best_model(SMALL, GAPS).residuals
    GAPS.to_csv(path := tmp_path / "cars.csv")
    streamed = gpusel.best_model(SMALL, gpusel.read_chunks(path))
    content = saved(streamed, rows=True)
    assert str(tmp_path).encode() not in content + saved(streamed)
    with monkeypatch.context() as patch:
        patch.setattr(import_module("gpusel.store.sharing"), "MOST_STREAMED_CELLS", 10)
        with pytest.raises(InputError, match="at most 10 cells"):
            saved(streamed, rows=True)
    path.unlink()
    with pytest.raises(InputError, match="changed or gone"):
        saved(streamed, rows=True)
    monkeypatch.setattr("gpusel.inputs.design.memory.MOST_COPIED_CELLS", 0)
    for file in (content, saved(gpusel.best_model(SMALL, GAPS), rows=True)):
        pd.testing.assert_series_equal(loaded(file).residuals, expected)


@pytest.mark.parametrize(
    "make",
    [
        gpusel.best_model,
        gpusel.ridge,
        gpusel.cross_validate,
        lambda *given: gpusel.cross_validate(*given, folds=211),
        lambda *given: gpusel.stability(*given, resamples=5),
        lambda *given: gpusel.all_subsets(*given, press=True).average(),
        lambda *given: gpusel.batch.best_model(*given, by="g"),
        lambda *given: gpusel.batch.ridge(*given, by="g"),
        lambda formula, data: gpusel.ridge(formula, [data[:1], data[1:]]),
    ],
)
def test_a_file_holds_nothing_of_single_rows(make):
    values = np.random.default_rng(0).normal(size=(211, 3))
    data = pd.DataFrame(values, [f"patient {i}" for i in range(211)], ["a", "b", "y"])
    data["g"] = ["alone", *["u", "v"] * 105]
    result = make("y ~ a + b", data)
    answers(result)
    content = saved(result)
    assert b"patient" not in content
    for array in arrays_in(content):
        assert max(array.shape, default=0) < 100
        assert array.dtype.kind != "f" or not np.isin(array, values).any()


@pytest.mark.parametrize(
    ("call", "x"),
    [
        (
            partial(gpusel.best_model, max_size=2, min_size=2),
            np.tile(WIDE, (2, 2))[:12] + X[:12, :1],
        ),
        (partial(gpusel.ridge, k=0.5), np.c_[np.zeros(12), X[:12, :2], X[:12, 0]]),
        (gpusel.best_subsets, np.c_[np.zeros(12), X[:12, :2], X[:12, 0]]),
    ],
    ids=["wide fit", "dependent ridge", "dependent search"],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_file_is_the_same_for_other_rows_with_the_same_sums(call, x, intercept):
    """A rotation that keeps the constant changes every cell, but no mean or cross-product."""
    rng, ones = np.random.default_rng(0), np.ones((12, 1))
    first, second = (np.linalg.qr(np.c_[ones, rng.normal(size=(12, 11))])[0] for _ in range(2))
    one, other = (
        arrays_in(saved(call(turn @ x, turn @ Y[:12], intercept=intercept)))
        for turn in (np.eye(12), first @ second.T)
    )
    for a, b in zip(one, other, strict=True):
        if a.dtype.kind == "f":
            np.testing.assert_allclose(abs(a), abs(b), atol=1e-8)


def test_a_constant_column_leaves_no_row_in_the_file():
    """Householder's QR does not touch the row of a column of zeros."""
    fit = gpusel.ridge(np.c_[np.zeros(32), X], Y, k=1, intercept=False)
    for array in arrays_in(saved(fit)):
        assert not np.isclose(abs(array).reshape(-1, 1), [*X[0], Y[0]], rtol=1e-12).any()


@pytest.mark.parametrize("column", [np.zeros(32), X[:, 0] + X[:, 1]], ids=["constant", "sum"])
def test_robust_errors_come_back_though_the_candidates_are_dependent(column):
    fit = gpusel.best_model(np.c_[X, column], Y, criterion="aic").robust("HC3")
    again = loaded(saved(fit))
    pd.testing.assert_frame_equal(again.vcov, fit.vcov)


def test_what_needs_the_rows_says_so():
    fit, shrunk = loaded(small_file()), loaded(saved(gpusel.ridge(SMALL, CARS)))
    one_by_one = gpusel.cross_validate(SMALL, CARS, folds=32)
    checked = loaded(saved(one_by_one))
    pd.testing.assert_frame_equal(checked.table, one_by_one.table)
    stable = loaded(saved(gpusel.stability(SMALL, CARS, resamples=3)))
    batch = loaded(saved(gpusel.batch.best_model(SMALL, CARS, by="vs")))
    for ask in (
        *(fit.predict, fit.plot, shrunk.predict, batch[0].predict),
        lambda: fit.press,
        lambda: shrunk.residuals,
        lambda: checked.folds,
        lambda: checked.errors,
        lambda: stable.rows,
        lambda: saved(fit, rows=True),
        lambda: saved(batch, rows=True),
    ):
        with pytest.raises(InputError, match=r"saved without them.*rows=True"):
            ask()


@pytest.mark.parametrize(
    "keys",
    [
        pd.Categorical(["b", "a"], ["c", "b", "a"], ordered=True),
        pd.cut([1, 5], 2),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.date_range("2020-01-01", periods=2, tz="Europe/Paris"),
        pd.date_range("2020-01-01", periods=2, tz=datetime.timezone(datetime.timedelta(hours=2))),
        pd.to_timedelta([1, 2], "h"),
        pd.Index([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]),
        pd.array([3, 4], "Int64"),
        pd.Index([True, False]),
        pd.Index(["ü", 2.5]),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", None]),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_labels_keep_their_type(keys):
    index = (keys if isinstance(keys, pd.Index) else pd.Index(keys)).repeat(16)
    fit = gpusel.best_model(SMALL, CARS.set_axis(index))
    pd.testing.assert_index_equal(loaded(saved(fit, rows=True)).fitted.index, index)


def test_a_file_is_replaced_only_by_a_whole_one(tmp_path, monkeypatch):
    fit, path = gpusel.best_model(SMALL, CARS), tmp_path / "model.gpusel"
    fit.save(path)
    monkeypatch.setattr(np.lib.format, "write_array", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gpusel.ridge(SMALL, CARS).save(str(path))
    assert gpusel.load(str(path)).coef.equals(fit.coef)
    assert list(tmp_path.iterdir()) == [path]


def test_damage_is_reported_or_harmless():
    content, refused = small_file(), 0
    expected = loaded(content).predict(CARS)
    for at in range(0, len(content), 37):
        with pytest.raises(InputError, match="damaged or cut short"):
            loaded(content[:at])
        try:
            fit = loaded(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        except InputError:
            refused += 1
        else:  # a part of the zip that says nothing, such as a date
            assert fit.predict(CARS).equals(expected)
    assert refused > 100


def _pickled_array(record, members):
    np.save(file := io.BytesIO(), np.array([print], object))
    members[next(name for name in members if name.endswith(".npy"))] = file.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record, _: record.update(format=3), "later gpusel: it has format 3"),
        (lambda record, _: record["objects"][0].update(kind="os:system"), "later gpusel"),
        (lambda record, _: record["objects"][-1]["fields"].update(__class__=1), "later gpusel"),
        (lambda record, _: record["objects"][-1]["fields"].pop("row"), "damaged"),
        (lambda record, _: record["objects"][0].update(kind="source", fields={}), "cannot hold"),
        (lambda record, _: record.update(objects=record["objects"][:1]), "holds no result"),
        (_pickled_array, "damaged"),
        (lambda _, members: members.update({"big.npy": bytes(1 << 27)}), "unpack to 134 MB"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        loaded(edited(small_file(), change, zipfile.ZIP_DEFLATED))


def test_other_things_are_not_taken_for_a_file(tmp_path):
    assert loaded(edited(small_file(), lambda *_: None, zipfile.ZIP_DEFLATED)).n == 32
    with pytest.raises(InputError, match=r"opens with pickle\.load"):
        loaded(pickle.dumps(gpusel.best_model(X, Y)))
    with pytest.raises(InputError, match=r"Cannot read .*No such file"):
        gpusel.load(tmp_path / "none.gpusel")
    with pytest.raises(InputError, match="path or an open file"):
        gpusel.load(3)
