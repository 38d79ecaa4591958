"""`make_design`: every entry point's input, as a Design."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import Backend, choose_backend
from gpusel.inputs.arrays import as_array, check_length, numbered
from gpusel.inputs.choices import read_choices
from gpusel.inputs.design import Design, Encoded
from gpusel.inputs.memory import Scan
from gpusel.inputs.rows import Block
from gpusel.inputs.screening import Screen
from gpusel.inputs.table import OFFSET, WEIGHTS, Argument, Table
from gpusel.inputs.terms import Terms


@dataclass(frozen=True)
class _Coding:
    terms: Terms
    names: tuple
    response: str
    backend: Backend

    def encode(self, new, terms, offset=None):
        chosen = [self.terms.column_names[j] for j in self.terms.columns(terms)]
        if not isinstance(new, pd.DataFrame):
            new = pd.DataFrame(new, columns=self.names)
        return Encoded(self.backend.asarray(new[chosen]), offset, new.index)

    def formula(self, terms):
        return f"{self.response} ~ {' + '.join(self.terms.names(terms)) or 1}"


def _code(backend, table):
    x, y, *_ = table.columns.values()
    rest = [table.columns.get(key) for key in (WEIGHTS, OFFSET)]
    return Block(*[None if a is None else backend.asarray(a) for a in (x, y, *rest)])


def make_design(
    x: Any,
    y: Any = None,
    *,
    data=None,
    weights=None,
    offset=None,
    intercept=True,
    missing="drop",
    include=None,
    exclude=None,
    groups=None,
    hierarchy=True,
    all_levels=False,
    many=False,
    backend=None,
    threads=None,
    client=None,
) -> Design:
    """Arrays and numeric frames."""
    if isinstance(x, Design):
        return x
    backend = choose_backend(backend, x, y)
    if isinstance(x, str):
        frame = y if data is None else data
        y, right = (side.strip() for side in x.split("~"))
        x = frame if right == "." else frame[[*(name.strip() for name in right.split("+")), y]]
    response = y if isinstance(y, str) else "y"
    if isinstance(y, str):
        x, y = x.drop(columns=y), x[y]
    names, index = (tuple(x.columns), x.index) if isinstance(x, pd.DataFrame) else (None, None)
    x, y = (as_array(n, a, backend) for n, a in (("x", x), ("y", y)))
    x, y = x.reshape(len(x), -1), y.reshape(len(y), -1)
    check_length("y", y, len(x))
    names = names or numbered("x", x.shape[1])
    responses = (response,) if y.shape[1] == 1 else numbered("y", y.shape[1])
    choices = read_choices(names, include, exclude, groups)
    used = [j for j, name in enumerate(names) if name not in choices.exclude]
    terms = choices.arrange(Terms.singles([names[j] for j in used]))
    columns = {Argument("x", terms.column_names): x[:, np.array(used)], Argument("y", responses): y}
    for key, values in ((WEIGHTS, weights), (OFFSET, offset)):
        if values is not None:
            columns[key] = as_array(key.name, values, backend)
    screen = Screen(missing, None if weights is None else WEIGHTS, (), backend)
    scan = Scan(Table(columns, range(len(x)), index), screen, threads)
    rows = scan.rows(partial(_code, backend), len(used) + len(responses))
    coding = _Coding(terms, names, response, backend)
    return Design(terms, rows, coding, responses, intercept, backend)
