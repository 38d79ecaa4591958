"""What a time limit leaves of a batch, of cross-validation and of stability."""

from dataclasses import replace

import numpy as np
import pytest

import gpusel
from gpusel.batch import search
from gpusel.subsets.goal import Effort

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 30))
Y = X[:, :3].sum(axis=1) + 2 * RNG.normal(size=120)


def stopped(function, *arguments, **options):
    with pytest.warns(gpusel.TimeLimitWarning):
        found = function(*arguments, time_limit=1e-9, **options)
    assert found.status == "time_limit"
    return found


def forward(x, y):
    return gpusel.best_subsets(x, y, method="forward")


def test_every_subsample_counts():
    found = stopped(gpusel.stability, X, Y, resamples=20, criterion="aic")
    assert (found.n_failed, found.n_proved) == (0, 0)
    chosen = [forward(X[rows], Y[rows]).best("aic").terms for rows in found.rows]
    for name, share in found.inclusion.items():
        assert share == pytest.approx(np.mean([name in terms for terms in chosen]))
    assert "0 of 20 subsamples proved" in " ".join(str(found).split())
    assert gpusel.stability(X, Y, resamples=20, time_limit=1e6).n_proved == 20


def test_every_fold_predicts_at_every_size():
    found = stopped(gpusel.cross_validate, X, Y, folds=3)
    assert found.table["size"].tolist() == list(range(31))
    held = found.folds.to_numpy() == 2
    path = forward(X[~held], Y[~held])
    errors = [np.mean((Y[held] - path.model(size).predict(X[held])) ** 2) for size in range(31)]
    np.testing.assert_allclose(found.errors.loc[2], errors, rtol=1e-9)
    assert "0 of 3 folds proved" in " ".join(str(found).split())
    assert not found.selection.table.proved[1:-1].any()
    assert gpusel.cross_validate(X, Y, folds=3, time_limit=1e6).n_proved == 3


def test_every_problem_of_a_batch_has_every_size(monkeypatch):
    monkeypatch.setattr("gpusel.pieces.LARGE_PIECE", 800)
    responses = Y[:, None] + X[:, :7]
    found = stopped(gpusel.batch.best_subsets, X, responses)
    expected = [forward(X, y).table.rss for y in responses.T]
    np.testing.assert_allclose(found.models.rss, np.concatenate(expected), rtol=1e-9)
    assert set(found.table.status) == {"time_limit"}


def test_a_share_of_the_time_leaves_some_for_the_rest(monkeypatch):
    monkeypatch.setattr(Effort, "elapsed", 2.0)
    limits = [Effort(time_limit=10.0).share(part).time_limit for part in (1 / 8, 1 / 2, 1)]
    assert limits == [4.0, 10.0, 10.0]
    assert Effort(time_limit=1.0).share(1 / 8).is_late
    assert Effort().share(1 / 8).time_limit is None


def test_time_that_later_pieces_leave_goes_to_the_earlier(monkeypatch):
    """The first piece needs 6 of the 10 seconds, and the others need none."""
    now, solve, given = [0.0], search.solve_stack, []

    def first_is_slow(stack, goal, effort, backend):
        given.append(effort.seconds_left)
        if len(given) == 1:
            now[0] = effort.time_limit
        return solve(stack, goal, replace(effort, route="branch_and_bound"), backend)

    monkeypatch.setattr(Effort, "elapsed", property(lambda _: now[0]))
    monkeypatch.setattr("gpusel.pieces.LARGE_PIECE", 1)
    monkeypatch.setattr(search, "solve_stack", first_is_slow)
    found = gpusel.batch.best_subsets(X[:, :8], Y[:, None] + X[:, :5], time_limit=10)
    assert found.status == "optimal"
    assert given == pytest.approx([4, 3, 4, 6, 6, 6])
