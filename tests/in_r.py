"""Frames as R has them."""

import pandas as pd


def r_frame(frame):
    """Text and categories become factors, and whole numbers stay integers."""
    from rpy2 import robjects as ro

    def vector(column):
        if column.dtype.kind in "bif":
            kind = {"b": ro.BoolVector, "i": ro.IntVector, "f": ro.FloatVector}[column.dtype.kind]
            return kind(column.tolist())
        labels = pd.Categorical(column)
        levels = ro.StrVector(labels.categories.tolist())
        make = ro.r("function(i, levels) factor(c(NA, levels)[i + 2], levels)")
        return make(ro.IntVector(labels.codes.tolist()), levels)

    columns = ro.r["list"](*(vector(frame[name]) for name in frame))
    make = ro.r("function(columns, names) list2DF(setNames(columns, names))")
    return make(columns, ro.StrVector(list(frame.columns)))
