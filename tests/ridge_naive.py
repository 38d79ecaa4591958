"""Ridge regression the slow and obvious way, as an oracle."""

import numpy as np


def problem(seed, n=30, p=5, noise=1.0, collinear=0.3):
    """Correlated columns in mixed units, away from the origin."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 1)) + collinear * rng.standard_normal((n, p))
    y = 3 + x @ rng.standard_normal(p) + noise * rng.standard_normal(n)
    return (x + rng.standard_normal(p)) * 10 ** rng.uniform(-1, 1, p), y


def spread_out(seed, n, p):
    """Eigenvalues and coefficients of many sizes, which give curves with several minima."""
    rng = np.random.default_rng(seed)
    r = min(n, p)
    u = rng.standard_normal((n, r))
    v = np.linalg.qr(rng.standard_normal((p, r)))[0]
    x = (u * 10 ** rng.uniform(-3, 0, r)) @ v.T
    return x, u @ (rng.standard_normal(r) * (rng.random(r) < 0.4)) + rng.standard_normal(n)


def _weights(x, weights):
    return np.ones(len(x)) if weights is None else np.asarray(weights, dtype=float)


def centred(values, weights=None, intercept=True):
    """The weighted rows, less their mean, and that mean."""
    weights = _weights(values, weights)
    mean = np.average(values, axis=0, weights=weights) * intercept
    return ((values - mean).T * np.sqrt(weights)).T, mean


def scales(x, weights=None, intercept=True, scale=True):
    return (
        np.linalg.norm(centred(x, weights, intercept)[0], axis=0) if scale else np.ones(x.shape[1])
    )


def solve(x, y, k, weights=None, intercept=True, scale=True, lengths=None):
    """The intercept and the slopes, by least squares with the rows √k I added."""
    lengths = scales(x, weights, intercept, scale) if lengths is None else lengths
    (z, x_mean), (t, y_mean) = centred(x, weights, intercept), centred(y, weights, intercept)
    p = x.shape[1]
    stacked = np.vstack([z / lengths, np.sqrt(k) * np.eye(p)])
    slopes = np.linalg.lstsq(stacked, np.append(t, np.zeros(p)), rcond=1e-13)[0] / lengths
    return y_mean - x_mean @ slopes, slopes


def held_out_error(x, y, k, groups, weights=None, intercept=True, scale=True, lengths=None):
    """The weighted squared error of each group of rows, when the others are refitted."""
    weights, total = _weights(x, weights), 0.0
    for group in np.unique(groups):
        out = groups == group
        level, slopes = solve(x[~out], y[~out], k, weights[~out], intercept, scale, lengths)
        total += weights[out] @ (y[out] - level - x[out] @ slopes) ** 2
    return total


def press(x, y, k, weights=None, intercept=True, scale=True):
    """n refits that centre anew, but keep the full data's scales."""
    lengths = scales(x, weights, intercept, scale)
    return held_out_error(x, y, k, np.arange(len(y)), weights, intercept, scale, lengths)


def curves(x, y, k):
    """GCV, leave-one-out and REML over an array of k, from the matrices I - H."""
    n = len(y)
    contrasts = np.linalg.svd(np.ones((n, 1)))[0][:, 1:]
    u, d, _ = np.linalg.svd(contrasts.T @ (x / scales(x)))
    u, values = contrasts @ u, np.pad(d * d, (0, n - 1 - len(d)))
    lost = k[:, None] / (values + k[:, None])
    maker = (u * lost[:, None, :]) @ u.T
    residual, slack = maker @ y, np.diagonal(maker, axis1=1, axis2=2)
    return {
        "gcv": n * (residual**2).sum(axis=1) / slack.sum(axis=1) ** 2,
        "loocv": ((residual / slack) ** 2).sum(axis=1),
        "reml": np.exp(np.log(residual @ y) - np.log(lost).mean(axis=1)),
    }


def local_minima(values):
    """Their positions, the ends included. Steps at the level of rounding are ignored."""
    steps = np.diff(values)
    real = np.flatnonzero(np.abs(steps) > 1e-11 * np.abs(values[1:]))
    falling = np.r_[True, steps[real] < 0, False]
    return np.r_[real, len(values) - 1][falling[:-1] & ~falling[1:]]
