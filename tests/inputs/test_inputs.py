"""The forms in which data arrives, what is refused, and the coding of new rows."""

import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpusel
from gpusel import InputError
from gpusel.inputs.batches import design_in_memory, stacked_design
from gpusel.inputs.design import memory
from gpusel.inputs.prepare import make_design
from tests.in_r import r_frame


def sample(n=40, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.normal(size=n), "b": rng.integers(1, 50, n)})
    data["f"] = rng.permutation(np.resize(["p", "q", "r"], n))
    data["on"], data["w"] = rng.random(n) < 0.5, rng.uniform(1, 2, n)
    data["y"] = 3 * data.a + 0.2 * data.b + 3 * (data.f == "q") + rng.normal(size=n)
    return data.set_axis([f"r{row}" for row in range(n)])


DATA = sample()
X, Y = DATA[["a", "b", "w"]].to_numpy(), DATA.y.to_numpy()
GAPPY = DATA.astype({"on": object})
GAPPY.loc["r1", "a"], GAPPY.loc["r2", "f"], GAPPY.loc["r3", "on"] = np.nan, None, None


def whole(*arguments, **keywords):
    found = gpusel.best_subsets(*arguments, **keywords)
    return found.model(found.table["size"].max())


def lists(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


FRAMES = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "category": lambda d: d.astype({"f": "category"}),
    "decimal": lambda d: d.assign(b=[Decimal(int(b)) for b in d.b]),
    "dict": lists,
    "list of dicts": lambda d: d.to_dict("records"),
    "records": lambda d: d.to_records(index=False),
    "polars": lambda d: pl.DataFrame(lists(d)),
    "polars enum": lambda d: pl.DataFrame(lists(d)).cast({"f": pl.Enum(["p", "q", "r", "s"])}),
    "polars categorical": lambda d: pl.DataFrame(lists(d)).reverse().cast({"f": pl.Categorical}),
    "arrow": lambda d: pa.table(lists(d)),
    "arrow batch": lambda d: pa.record_batch(lists(d)),
    "arrow dictionary": lambda d: pa.table(d.astype({"f": "category"}).reset_index(drop=True)),
}


@pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
def test_every_kind_of_frame_gives_the_same_fit(convert):
    expected, fit = (whole("y ~ .", data, weights="w") for data in (GAPPY, convert(GAPPY)))
    assert (fit.n, fit.n_dropped) == (37, 3)
    pd.testing.assert_series_equal(fit.coef, expected.coef)
    np.testing.assert_allclose(
        np.sort(fit.predict(convert(GAPPY))), np.sort(expected.predict(GAPPY))
    )


def test_every_form_of_call_gives_the_same_fit(tmp_path):
    GAPPY.to_csv(path := tmp_path / "data.csv", index=False)
    x, polars = GAPPY.drop(columns="y"), pl.DataFrame(lists(GAPPY))
    expected = whole("y ~ a + b + f + on", GAPPY, weights=GAPPY.w)
    for fit in [
        whole("y ~ .", data=GAPPY, weights="w"),
        whole("y ~ .", str(path), weights="w"),
        whole(path, "y", weights="w"),
        whole(GAPPY, "y", weights="w"),
        whole(GAPPY, "y ~ .", weights="w"),
        whole(x, GAPPY.y, weights="w"),
        whole(x, GAPPY[["y"]], weights=list(GAPPY.w), exclude="w"),
        whole(polars.drop("y", "w"), polars["y"], weights=polars["w"]),
    ]:
        pd.testing.assert_series_equal(fit.coef, expected.coef)
        assert fit.formula == "y ~ a + b + f + on"


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.ndarray.tolist, np.ma.array, pd.DataFrame, lambda x: x.astype(object)],
)
def test_every_kind_of_array_gives_the_same_fit(convert):
    fit = whole(convert(X), convert(Y))
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(np.c_[np.ones(40), X], Y)[0])
    np.testing.assert_allclose(fit.predict(convert(X)), fit.fitted)


def test_masked_cells_are_missing():
    assert whole(np.ma.masked_greater(X, 45), Y).n == (X[:, 1] <= 45).sum()


def test_arrays_on_a_device_stay_there(backend):
    x = X.copy()
    x[4, 0] = np.nan
    on_device = [backend.asarray(values) for values in (x, Y, DATA.w)]
    options = {"exclude": "x2", "backend": backend}
    design = make_design(*on_device[:2], weights=on_device[2], **options)
    assert type(design.rows.gather().x) is type(on_device[0])
    fit, expected = whole(design), whole(x[:, ::2], Y, weights=DATA.w)
    np.testing.assert_allclose(fit.predict(on_device[0]), expected.predict(x[:, ::2]))
    formula = "y ~ f * a + offset(w)"
    np.testing.assert_allclose(
        whole(formula, GAPPY, backend=backend).predict(GAPPY), whole(formula, GAPPY).predict(GAPPY)
    )


def changed(values, place, value):
    values = np.array(values, dtype=float)
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((changed(X, (4, 1), np.inf), Y), {}, "'x2' of X has an infinite value in row 5"),
        ((X, changed(Y, 0, -np.inf)), {}, "y has an infinite value in row 1"),
        (("y ~ .", DATA.assign(a=changed(DATA.a, 2, np.inf))), {}, "'a'.*infinite.*labelled 'r2'"),
        ((X, Y), {"weights": changed(Y * 0, 3, -1)}, "negative weight in row 4"),
        ((X, Y), {"weights": changed(Y * 0, 3, np.inf)}, "weights has an infinite value"),
        ((X, Y), {"weights": np.zeros(40)}, "positive weight"),
        (("y ~ b", DATA), {"weights": "a"}, "'a' has a negative weight"),
        (("y ~ b", DATA), {"weights": "ww"}, "no column 'ww'. Did you mean 'w'"),
        (("y ~ b", DATA), {"offset": "f"}, "'f' should hold numbers"),
        ((X, Y), {"weights": "w"}, "array has no column 'w'"),
        ((X, Y), {"weights": 2.0}, "weights must"),
        ((X, Y[1:]), {}, "y has the length 39, but the predictors have 40"),
        ((X.T, Y), {}, "length 40, but the predictors have 3"),
        ((X, Y), {"offset": Y[1:]}, "offset has the length 39"),
        ((X, X), {}, "3 responses.*gpusel.batch"),
        ((X[:, :, None], Y), {}, "one or two axes"),
        (([[1, 2], [3]], [1, 2]), {}, "differ in length"),
        ((X * 1j, Y), {}, "complex"),
        ((X,), {}, "Say what to explain"),
        (("y ~ .",), {}, "its data"),
        (("y ~ .", X), {}, "must be a data frame"),
        ((X, "y"), {}, "must be a data frame"),
        ((X, Y), {"data": DATA}, "goes with a formula"),
        ((DATA, "z"), {}, "no column 'z'"),
        ((DATA, DATA.y), {}, "'y' is also a column of X"),
        ((DATA[["a", "b"]], DATA.y[::-1]), {}, "in another order"),
        ((DATA[["a", "b"]], DATA.f), {}, "should hold numbers"),
        ((DATA[["a", "a"]], Y), {}, "'a' is a duplicate"),
        (("y ~ .", DATA[["a", "y", "y"]]), {}, "'y' is a duplicate"),
        ((X[:0], Y[:0]), {}, "no rows"),
        (("y ~ .", DATA[:0]), {}, "no rows"),
        (("y ~ .", DATA.assign(b=np.nan)), {}, "cost 40 of the 40 rows.* 40 in 'b'"),
        (("y ~ .", DATA.assign(b=None)), {}, "40 in 'b'"),
        ((X, np.full(40, 0.1)), {}, "constant"),
        ((X[:1], Y[:1]), {}, "constant"),
        (("y ~ .", GAPPY), {"missing": "raise"}, "'a' has a missing value in row 2"),
        (("y ~ f", GAPPY), {"missing": "raise"}, "'f' has a missing value in row 3"),
        ((X, Y), {"missing": "omit"}, "'fill' or 'raise'"),
        ((X, Y), {"intercept": "no"}, "True or False"),
        (("y ~ .", DATA.assign(z=1j)), {}, "'z' holds complex"),
        (("y ~ .", DATA.assign(tags=[[1]] * 40)), {}, "'tags' holds lists"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_explained(arguments, options, message):
    with pytest.raises(InputError, match=message):
        gpusel.best_subsets(*arguments, **options)


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match="'wieghts'"):
        gpusel.best_model(X, Y, wieghts=Y)


def test_columns_that_are_not_used_do_not_matter():
    data = DATA.assign(day=pd.Timestamp(0), empty=np.nan, far=np.inf, tags=[[1]] * 40)
    assert whole("y ~ a", pd.concat([data, data.w], axis=1)).n == 40
    assert whole("y ~ .", data, exclude=["day", "empty", "far", "tags"]).n == 40
    assert whole(changed(X, (0, 1), np.nan), Y, exclude="x2").n == 40


@pytest.mark.parametrize("arguments", [("y ~ 1", DATA), (X[:, :0], Y), (DATA[[]], DATA.y)])
def test_no_candidates_leave_the_mean(arguments):
    fit = gpusel.best_model(*arguments)
    assert (fit.formula, fit.coef["Intercept"]) == ("y ~ 1", pytest.approx(Y.mean()))


def test_a_predictor_called_y_keeps_its_name():
    assert whole(DATA[["a", "y"]], DATA.b.to_numpy()).formula == "`(y)` ~ a + y"


@pytest.mark.parametrize("copied", [True, False])
def test_the_callers_data_is_never_changed(monkeypatch, copied):
    expected = whole(X[1:, ::2], Y[1:], weights=X[1:, 2], offset=X[1:, 1])
    if not copied:
        monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 0)
    x, y = changed(X, (0, 0), np.nan), Y.copy()
    x.flags.writeable = y.flags.writeable = False
    fit = whole(x, y, weights=x[:, 2], offset=x[:, 1], exclude="x2")
    np.testing.assert_allclose(fit.residuals, expected.residuals)


def test_a_small_fit_outlives_changes_to_its_data():
    x, data = X.copy(), DATA[["a", "b", "w", "y"]].copy()
    fits = whole(x, Y), whole("y ~ .", data)
    x[:], data.iloc[:, 0] = 0.0, 0.0
    for fit in fits:
        np.testing.assert_allclose(fit.residuals, whole(X, Y).residuals)


def test_rows_in_blocks_are_coded_as_a_whole(monkeypatch):
    data = sample(3000).sort_values("f").reset_index(drop=True)
    data.loc[::7, "a"] = np.nan
    formula = "y ~ f * ns(a, 2) + I(b - mean(b)) + offset(w)"
    expected = whole(formula, data, weights="w")
    monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 0)
    monkeypatch.setattr(memory, "BLOCK_CELLS", 1000)
    monkeypatch.setattr(gpusel.backend.Backend, "block_cells", lambda self: 1000)
    fit = pickle.loads(pickle.dumps(whole(formula, data, weights="w", threads=2)))
    pd.testing.assert_series_equal(fit.residuals, expected.residuals)


TALL = {
    "array": lambda x, y: (x, y),
    "float32": lambda x, y: (x.astype(np.float32), y),
    "gaps": lambda x, y: (np.where(x > 3.5, np.nan, x), y),
    "frame": lambda x, y: (pd.DataFrame(x), y),
    "formula": lambda x, y: ("y ~ . + I(x0^2)", pd.DataFrame(x).add_prefix("x").assign(y=y)),
    "polars": lambda x, y: (pl.DataFrame(x), y),
}


@pytest.mark.parametrize("form", TALL.values(), ids=TALL)
def test_a_tall_x_is_not_copied(monkeypatch, form):
    monkeypatch.setattr(memory, "BLOCK_CELLS", 1 << 16)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 24))
    arguments = form(x, x[:, 0] + rng.normal(size=len(x)))
    gpusel.best_subsets(*form(x[:50], x[:50, 0]), max_size=1)  # imports are not what is measured
    tracemalloc.start()
    try:
        gpusel.best_subsets(*arguments, max_size=1, threads=1)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


def test_new_rows_are_coded_as_the_fit_was(r):
    formula = "log(w) ~ f * poly(a, 2) + ns(b, 3) + on + offset(b / 50)"
    new = sample(9, seed=1).query("f != 'p'").assign(b=lambda d: 2 * d.b)
    predict = r("""function(text, data, new)
        predict(lm(as.formula(text, asNamespace("splines")), data), new)""")
    theirs = predict(formula, r_frame(DATA), r_frame(new))
    fit = whole(formula, DATA)
    backwards = new[["on", "f", "b", "a"]].assign(f=pd.Categorical(new.f, ["z", "r", "q"]))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_series_equal(
            each.predict(backwards), pd.Series(list(theirs), new.index, name="fit"), rtol=1e-10
        )


def test_one_new_row_in_any_form():
    fit = gpusel.best_subsets("y ~ a + factor(b > 20) + f + w", DATA).model(4)
    row = DATA.loc["r5", ["a", "b", "f"]]
    for new in (row, row.to_dict(), [row.to_dict()], DATA[5:6]):
        assert list(fit.predict(new)) == [pytest.approx(fit.fitted["r5"])]
    fit = whole(X, Y)
    for new in (X[5], list(X[5]), dict(zip(["x3", "x2", "x1"], X[5, ::-1], strict=True))):
        assert list(fit.predict(new)) == [pytest.approx(fit.fitted[5])]


def test_new_rows_need_only_the_models_columns():
    for arguments in [("y ~ a + b + w", DATA), (DATA[["a", "b", "w"]], DATA.y)]:
        fit = gpusel.best_subsets(*arguments).model(2)
        for new in (DATA[["b", "a"]], DATA.assign(w=np.nan), DATA.assign(w="text")):
            pd.testing.assert_series_equal(fit.predict(new), fit.fitted.rename("fit"))
        assert fit.predict(DATA[:0]).empty


def test_a_new_row_with_a_missing_cell_is_predicted_as_missing():
    fit = whole("y ~ f * ns(a, 2) + log(b)", DATA)
    predicted = fit.predict(GAPPY)
    assert list(predicted.index[predicted.isna()]) == ["r1", "r2"]
    np.testing.assert_allclose(predicted.dropna(), fit.fitted.drop(["r1", "r2"]))
    assert fit.predict(GAPPY[1:3]).isna().all()


def test_levels_are_matched_by_name_whatever_their_type():
    data = DATA.assign(b=DATA.b % 3)
    for fit in (whole("y ~ factor(b)", data), whole("y ~ b", data.astype({"b": "category"}))):
        for dtype in (int, float, str):
            np.testing.assert_allclose(fit.predict(data.astype({"b": dtype})), fit.fitted)


@pytest.mark.parametrize(
    ("arguments", "new", "message"),
    [
        (("y ~ f", DATA), DATA.assign(f="s"), "f has the level 's' in row 1.*'p', 'q', 'r'"),
        (("y ~ a + b", DATA), DATA[["a"]], "no column 'b'"),
        (("y ~ a + f", DATA), DATA[["a"]], "no column 'f'"),
        (("y ~ a", DATA), DATA.assign(a="big"), "'a' should hold numbers"),
        (("y ~ a", DATA), DATA.assign(a=np.inf), "infinite"),
        (("y ~ log(b)", DATA), DATA.assign(b=0), "log.b. is infinite"),
        (("y ~ a + b", DATA), X, "must be a data frame"),
        ((DATA[["a", "b"]], Y), DATA[["w", "y"]], "no column 'a'"),
        ((X, Y), X[:, :2], "has 2 columns, but the fit had 3"),
        ((X, Y), changed(X, 0, np.inf), "infinite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_new_rows_are_explained(arguments, new, message):
    with pytest.raises(InputError, match=message):
        whole(*arguments).predict(new)


def test_the_offset_of_new_rows():
    named, given = whole("y ~ a", DATA, offset="w"), whole("y ~ a", DATA, offset=DATA.w)
    for predicted in (
        named.predict(DATA),
        named.predict(DATA[["a"]], offset=DATA.w),
        given.predict(DATA, offset="w"),
        given.predict(DATA, offset=0) + DATA.w,
    ):
        np.testing.assert_allclose(predicted, named.fitted)
    with pytest.raises(InputError, match="pass offset="):
        given.predict(DATA)


def test_responses_may_keep_their_own_gaps():
    data = GAPPY.assign(y=changed(Y, 5, np.nan), w=changed(DATA.w, 6, np.nan))
    options = {"many": True, "keep_missing_responses": True}
    for arguments in [("cbind(y, log(w)) ~ a", data), (data[["a"]], data[["y", "w"]])]:
        rows = make_design(*arguments, **options).rows
        assert rows.n_dropped == 1
        assert np.argwhere(np.isnan(rows.gather().y)).tolist() == [[4, 0], [5, 1]]


def test_labels_can_be_matched_with_the_rows_that_are_kept():
    design, labels = design_in_memory("y ~ .", GAPPY, "by", "f")
    assert design.terms.column_names == ("a", "b", "onTRUE", "w")
    kept = GAPPY.dropna(subset=["a", "on"])
    pd.testing.assert_index_equal(labels[design.rows.positions()], pd.Index(kept.f))
    labels = design_in_memory("y ~ a + on", GAPPY, "by", ["b", "w"])[1]
    assert labels.equals(pd.MultiIndex.from_frame(GAPPY[["b", "w"]]))
    design, labels = design_in_memory(changed(X, 1, np.nan), Y, "folds", range(40))
    assert list(labels[design.rows.positions()]) == [0, *range(2, 40)]
    with pytest.raises(InputError, match="folds has the length 39"):
        design_in_memory(X, Y, "folds", np.arange(39))


def test_a_stack_is_one_problem_after_another(backend):
    x, y = backend.asarray(X.reshape(4, 10, 3)), backend.asarray(Y.reshape(4, 10))
    block = stacked_design(x, y, weights=np.arange(10), backend=backend).rows.gather()
    np.testing.assert_array_equal(backend.to_host(block.x), X)
    np.testing.assert_array_equal(backend.to_host(block.weights), np.tile(np.arange(10), 4))
    with pytest.raises(InputError, match=r"y must have the shape \(4, 10\)"):
        stacked_design(x, y.T, backend=backend)
