"""Results whose sums give one row away: that of the person of age AGE who earns SALARY.

`python tests/stored/leaks.py FILE.tar.xz` saves each without its rows, with the gpusel that it
imports. `leaks-5a9f962.tar.xz` is from a release that did not check, and shows that the attacks in
tests/store/test_leaks.py work.
"""

import io
import sys
import tarfile
from functools import partial

import numpy as np
import pandas as pd

import gpusel

AGE, SALARY, ROW = 43.0, 61234.0, 17

_rng = np.random.default_rng(0)
_is_row = np.arange(60) == ROW
_age = np.where(_is_row, AGE, _rng.uniform(20, 65, 60))
_site = np.tile(["B", "C"], 30)
_sex = np.tile(["f", "f", "m", "m"], 15)
PEOPLE = pd.DataFrame(
    {
        "age": _age,
        "salary": np.where(_is_row, SALARY, 900 * _age + _rng.normal(2e4, 5e3, 60)),
        "bonus": _rng.normal(size=60),
        "w": _rng.uniform(0.5, 2, 60),
        "half": np.repeat(["early", "late"], 30),
        "site": np.where(_is_row, "Rare", _site),
        "first": np.where(_is_row, "A", _site),  # the reference level
        "unit": _site,
        "sex": np.where(_is_row, "m", np.where(_site == "C", "f", _sex)),  # one man in unit C
        "flag": 1.0 * _is_row,
        "moved": np.where(_is_row, "B", _site),  # differs from the unit in one row
        "huge": np.where(_is_row, 1e12, _rng.normal(size=60)),
        "pair": np.where(_is_row | (np.arange(60) == 3), "pair", _site),
    }
)
PEOPLE["claim"] = PEOPLE.flag * SALARY
PEOPLE["gapped"] = PEOPLE.bonus.mask(_is_row)
_NOISE = pd.DataFrame(_rng.normal(size=(60, 20))).add_prefix("z")
WIDE = _NOISE.join(PEOPLE[["age", "salary"]])[10:22]
SQUARE = WIDE.iloc[:, 10:]

SINGLED_OUT_BY = {
    "a level": "salary ~ age + site",
    "a reference level": "salary ~ age + first",
    "a cell": "salary ~ age + unit * sex",
    "a numeric flag": "salary ~ age + flag",
    "two factors' difference": "salary ~ age + unit + moved",
}
LEVEL = SINGLED_OUT_BY["a level"]
ALL = {"criterion": 0}
best = gpusel.best_model

KEPT = {
    **{f"fit with {k}": partial(best, f, PEOPLE, **ALL) for k, f in SINGLED_OUT_BY.items()},
    **{f"fit without {k}": partial(best, f, PEOPLE, max_size=1) for k, f in SINGLED_OUT_BY.items()},
    "fit with weights": partial(best, LEVEL, PEOPLE, weights="w", **ALL),
    "fit with robust errors": lambda: best(LEVEL, PEOPLE, **ALL).robust("HC3"),
    "fit without an intercept": partial(best, "salary ~ 0 + age + first", PEOPLE, **ALL),
    "fit of chunks": partial(best, LEVEL, [PEOPLE[:20], PEOPLE[20:]], **ALL),
    "fit from a batch": lambda: gpusel.batch.best_model(LEVEL, PEOPLE, by="half", **ALL)["early"],
    "fit of wide data": partial(best, "salary ~ .", WIDE, max_size=1),
    "fit with k, without a level": lambda: gpusel.best_subsets(LEVEL, PEOPLE, k=0.1).model(1),
    "fit with a covariance, without a level": partial(
        best, LEVEL, PEOPLE, covariance=np.diag(PEOPLE.w), max_size=1
    ),
    "batch with a level": partial(gpusel.batch.best_model, LEVEL, PEOPLE, by="half"),
    "batch of searches with a level": partial(gpusel.batch.best_subsets, LEVEL, PEOPLE, by="half"),
    "batch of ridges with a level": partial(gpusel.batch.ridge, LEVEL, PEOPLE, by="half"),
    "batch with a pair": partial(gpusel.batch.best_model, "salary ~ age", PEOPLE, by="pair"),
    "batch of ridges with a pair": partial(gpusel.batch.ridge, "salary ~ age", PEOPLE, by="pair"),
}
"""These can be saved without what gives the row away."""

REFUSED = {
    **{
        f"search with {k}": partial(gpusel.best_subsets, f, PEOPLE)
        for k, f in SINGLED_OUT_BY.items()
    },
    "all subsets": partial(gpusel.all_subsets, LEVEL, PEOPLE),
    "average": partial(gpusel.average, LEVEL, PEOPLE),
    "cross-validation": partial(gpusel.cross_validate, LEVEL, PEOPLE),
    "ridge": partial(gpusel.ridge, LEVEL, PEOPLE),
    "ridge of two responses": partial(gpusel.ridge, "cbind(salary, bonus) ~ age + site", PEOPLE),
    "factor": lambda: gpusel.best_subsets(LEVEL, PEOPLE).factor,
    "fit with k and a level": lambda: gpusel.best_subsets(LEVEL, PEOPLE, k=0.1).model(4),
    "fit with a covariance and a level": partial(
        best, LEVEL, PEOPLE, covariance=np.diag(PEOPLE.w), **ALL
    ),
    "fit with an outlier": partial(best, "salary ~ age + huge", PEOPLE, **ALL),
    "fit of a response with one value": partial(best, "claim ~ age", PEOPLE, **ALL),
    "fit of two rows": partial(best, "salary ~ age", PEOPLE[ROW : ROW + 2], **ALL),
    "search of wide data": partial(gpusel.best_subsets, "salary ~ .", WIDE, max_size=2),
    "search of square data": partial(gpusel.best_subsets, "salary ~ .", SQUARE[:-1], max_size=2),
    "ridge of wide data": partial(gpusel.ridge, "salary ~ .", WIDE, k=1),
    "batch whose responses lack different rows": partial(
        gpusel.batch.best_model, "cbind(bonus, gapped) ~ age + salary", PEOPLE
    ),
}
"""These cannot."""

if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        for name, make in (KEPT | REFUSED).items():
            make().save(file := io.BytesIO())
            member = tarfile.TarInfo(name)
            member.size = len(file.getvalue())
            archive.addfile(member, io.BytesIO(file.getvalue()))
