"""The rows of the grid: each feature's call, its inputs and its peers."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ci.benchmarks import batch, harness, peers
from gpusel.shrinkage.choice import RULES
from tests import synthetic

SEED = 11  # nothing was tuned on it


class InR(NamedTuple):
    package: str
    code: str
    same: bool = True
    """Whether it computes what gpusel does."""
    most_columns: float = np.inf
    """Past this it is far behind another peer, and not worth waiting for."""

    def prepare(self, in_r: Callable[[str], Any], x: Any, y: Any) -> Any:
        if harness.has_r_package(self.package) and in_r("ncol(X)")()[0] <= self.most_columns:
            return in_r(self.code)


class InPython(NamedTuple):
    module: str
    fit: Callable[[np.ndarray, np.ndarray], Any]
    same: bool = False

    def prepare(self, in_r: Any, x: pd.DataFrame, y: np.ndarray) -> Any:
        return find_spec(self.module) and partial(self.fit, x.to_numpy(), y)


class Feature(NamedTuple):
    name: str
    function: str
    keywords: dict[str, Any]
    inputs: list[Callable[[], pd.DataFrame]]
    peers: dict[str, InR | InPython]
    terms: str = "."
    answer: Callable[[Any, Any], Any] = lambda found, x: found.table["rss"]
    in_r: str = "found$table$rss"
    column: str = "rss"
    """Of the command's CSV."""
    options: tuple[str, ...] | None = ()
    """The command's, beyond the keywords; None if there is no command."""
    rtol: float = 1e-7


def _frame(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    responses = pd.DataFrame({"y": y}) if y.ndim == 1 else pd.DataFrame(y).add_prefix("y")
    return pd.concat([pd.DataFrame(x).add_prefix("x"), responses], axis=1)


def _made(kind: str, n: int, p: int) -> Callable[[], pd.DataFrame]:
    return lambda: _frame(*synthetic.make(kind, p, SEED, n))


def _real(name: str) -> list[Callable[[], pd.DataFrame]]:
    if (data := harness.data_set(name)) is None:
        return []
    return [lambda: _frame(data.iloc[:, :-1].to_numpy(float), data.iloc[:, -1].to_numpy(float))]


def _with_factors(n: int, p: int, factors: int) -> pd.DataFrame:
    data, rng = _made("half", n, p)(), np.random.default_rng(SEED)
    data = data.assign(**{f"f{j}": rng.choice(list("abcde"), n) for j in range(factors)})
    return data.assign(y=data.y + (data.f0 == "b"))


def _with_responses(count: int) -> pd.DataFrame:
    x, y = synthetic.make("ar", 15, SEED, 200)
    return _frame(x, y[:, None] + 3 * np.random.default_rng(SEED).standard_normal((200, count)))


def _subsets(nbest: int = 1, same: bool = True) -> dict[str, InR | InPython]:
    found = f"lmSubsets(X, y, nbest = {nbest})"
    leaps = f"leaps::regsubsets(X, y, nbest = {nbest}, nvmax = ncol(X), really.big = TRUE)"
    return {
        "lmSubsets": InR("lmSubsets", f"library(lmSubsets); na.omit({found}$submodel$RSS)", same),
        "leaps": InR("leaps", f"summary({leaps})$rss", same, most_columns=30),
    }


def _abess(x: np.ndarray, y: np.ndarray) -> Any:
    from abess import LinearRegression

    return LinearRegression(ic_type="bic").fit(x, y).coef_


def _ridge_cv(x: np.ndarray, y: np.ndarray) -> Any:
    from sklearn.linear_model import RidgeCV

    return RidgeCV(alphas=len(x) * batch.GRID).fit(x, y).coef_


_SMALL, _TALL = _made("half", 50, 8), _made("half", 100_000, 30)
_FIT = {"answer": lambda fit, x: fit.coef, "in_r": "coef(found)", "column": "estimate"}
_SELECT = "library(lmSubsets); coef(lmSelect(X, y, penalty = 'BIC'))"
_EVERY = "summary(leaps::regsubsets(X, y, nbest = 1716, nvmax = ncol(X), really.big = TRUE))"
_AVERAGE = f"""
    found <- {_EVERY}
    weight <- exp((min(found$bic) - found$bic) / 2)
    colSums(found$which[, -1] * weight) / sum(weight)
"""
_MASS = "coef(MASS::lm.ridge(y ~ X, lambda = nrow(X) * 10^seq(-6, 3, length.out = 100)))[1, ]"
_RIDGE_PEERS: dict[str, InR | InPython] = {
    "MASS": InR("MASS", _MASS, False),
    "glmnet": InR("glmnet", "glmnet::glmnet(X, y, alpha = 0)$lambda", False),
    "RidgeCV": InPython("sklearn", _ridge_cv),
}
_SAME_JOB: dict[str, dict[str, InR | InPython]] = {
    "loocv": {"RidgeCV": _RIDGE_PEERS["RidgeCV"]},
    "kfold": {"cv.glmnet": InR("glmnet", "glmnet::cv.glmnet(X, y, alpha = 0)$cvm", False)},
}
_PREDICT = "predict(lm(formula, data), data, interval = 'prediction')[, 'upr']"

FEATURES = [
    Feature(
        "every size",
        "best_subsets",
        {},
        [_SMALL, _made("ar", 500, 45), _TALL, *_real("fls")],
        _subsets(),
    ),
    Feature(
        "BIC only",
        "best_model",
        {"criterion": "bic"},
        [_SMALL, _made("ar", 500, 60), _TALL],
        {"lmSelect": InR("lmSubsets", _SELECT), "abess, a guess": InPython("abess", _abess)},
        **_FIT,
    ),
    Feature(
        "nbest = 10", "best_subsets", {"nbest": 10}, [_SMALL, _made("ar", 500, 42)], _subsets(10)
    ),
    Feature(
        "factors (peer: dummies)",
        "best_subsets",
        {},
        [partial(_with_factors, 60, 4, 1), partial(_with_factors, 1000, 30, 5)],
        _subsets(same=False),
    ),
    Feature(
        "hierarchy (peer: none)",
        "best_subsets",
        {},
        [_made("half", 60, 4), _made("half", 1000, 9)],
        _subsets(same=False),
        terms=".^2",
    ),
    Feature(
        "p > n, up to size 3",
        "best_subsets",
        {"max_size": 3},
        [_made("sparse", 20, 30), _made("sparse", 80, 300)],
        {"leaps": InR("leaps", peers.QUIET_LEAPS.format(size=3))},
    ),
    Feature(
        "collinear",
        "best_subsets",
        {},
        [lambda p=p: _frame(*synthetic.nearly_dependent(p, p // 8, 1e-6, SEED)) for p in (12, 50)],
        {"lmSubsets": _subsets()["lmSubsets"]},  # leaps gives wrong subsets here
        rtol=1e-6,
    ),
    Feature(
        "enumeration",
        "all_subsets",
        {},
        [_SMALL, _made("half", 200, 13)],
        {"leaps": InR("leaps", f"{_EVERY}$rss")},
    ),
    Feature(
        "averaging",
        "all_subsets",
        {},
        [_SMALL, _made("half", 200, 13)],
        {"leaps, then weights": InR("leaps", _AVERAGE)},
        answer=lambda every, x: every.average("bic").inclusion,
        in_r="average(found, 'bic')$inclusion",
        column="inclusion",
        options=("--average=bic",),
    ),
    Feature(
        "batch",
        "batch.best_model",
        {"criterion": "bic", "min_size": 1},
        [partial(_with_responses, count) for count in (10, 500)],
        {"loop of leaps": InR("leaps", f"Y <- y; {batch.EACH_RESPONSE}")},
    ),
    Feature(
        "cross-validation",
        "cross_validate",
        {"seed": 1},
        [_SMALL, _made("ar", 500, 28)],
        {"loop of leaps": InR("leaps", f"fold <- seq_along(y) %% 10; {batch.EACH_FOLD}", False)},
        answer=lambda found, x: found.table["mse"],
        in_r="found$table$mse",
        column="mse",
    ),
    Feature(
        "stability",
        "stability",
        {"seed": 1, "resamples": 100},
        [_SMALL, _made("ar", 500, 22)],
        {"loop of leaps": InR("leaps", batch.DRAWN + batch.EACH_SUBSAMPLE, False)},
        answer=lambda found, x: found.inclusion,
        in_r="found$inclusion",
        column="inclusion",
    ),
    *(
        Feature(
            f"ridge {rule}",
            "ridge",
            # Without a seed R draws the folds anew at each call, so its answer would differ.
            {"k": rule, "seed": 1} if rule == "kfold" else {"k": rule},
            [_SMALL, _TALL],
            _SAME_JOB.get(rule, _RIDGE_PEERS),
            **_FIT,
        )
        for rule in RULES
    ),
    Feature(
        "fit and predict",
        "best_model",
        {"min_size": 8},
        [_SMALL, _made("half", 200_000, 8)],
        {"lm": InR("stats", _PREDICT)},
        answer=lambda fit, x: fit.predict(x, interval="prediction")["upper"],
        in_r="predict(found, x, interval = 'prediction')[, 'upr']",
        options=None,
    ),
]
