"""The keywords that public functions share, each as `Annotated[type, default, description]`.

A function takes a group as `**keywords: Unpack[Group]`, which editors and type checkers expand.
`docstrings.documented` shows the group in `help()`, and `with_defaults` reads it in a call. So a
new keyword is one entry here, and the code that uses it.
"""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from gpusel.errors import listed


class DataKeywords(TypedDict, total=False):
    """These go to `make_design`."""

    data: Annotated[Any, None, "A formula's data, if it is not given in place of y."]
    weights: Annotated[Any, None, "As in R's `lm`: a value for each row, or a column's name."]
    offset: Annotated[Any, None, "A known part of the response, given as `weights` are."]
    covariance: Annotated[
        Any,
        None,
        "The errors' covariance up to a scale, for generalised least squares: a dense or sparse "
        "matrix, its diagonal or a file, with a row for each of the data's. Not in batches or "
        "resampling.",
    ]
    ar1: Annotated[
        float | str | None,
        None,
        'Or the correlation of neighbouring rows\' errors, which is a number or "estimate". '
        "Not in batches or resampling.",
    ]
    time: Annotated[
        Any,
        None,
        "For `ar1`, the dates or numbers that order the rows, as a column's name or as values. A "
        "gap counts as distance. By default the rows are in order, and equally spaced.",
    ]
    series: Annotated[
        Any, None, "For `ar1`, labels such as a panel's firms, whose errors are independent."
    ]
    intercept: Annotated[bool, True, "Whether every model has an intercept."]
    missing: Annotated[
        str,
        "auto",
        '"drop" leaves out each incomplete row, and so does "auto", unless the candidates\' gaps '
        'would cost over half of the rows. "fill" puts in the median, or a level "(missing)", in '
        'new rows too. "raise" refuses any gap.',
    ]
    factors: Annotated[Any, None, "The names of columns that hold codes, taken as written."]
    exclude: Annotated[Any, None, "The names of terms that are not offered."]
    backend: Annotated[Any, None, '"numpy" or "cupy"; by default, where the arrays live.']
    threads: Annotated[int | None, None, "How many cores to use; by default all that are allowed."]
    client: Annotated[Any, None, "A Dask client, whose workers share the work."]


class TermKeywords(DataKeywords, total=False):
    """The keywords that tie terms together. They go to `make_design` too."""

    include: Annotated[Any, None, "The names of terms that every model holds."]
    groups: Annotated[Any, None, "Lists of terms that enter together, or a dict that names them."]
    hierarchy: Annotated[bool, True, "Whether an interaction or power needs the terms within it."]


class VetoKeywords(TermKeywords, total=False):
    """The keywords that rule out sets of terms. They go to `make_design` too."""

    conflicts: Annotated[Any, None, "Lists of terms, of which a model holds at most one each."]
    max_vif: Annotated[
        float | None,
        None,
        "No model has a larger variance inflation factor. A term of several columns has its "
        "generalised VIF.",
    ]


class LimitKeywords(VetoKeywords, total=False):
    """The keywords of every function that chooses subsets."""

    min_size: Annotated[int, 0, "The fewest coefficients in a model, without the intercept."]
    max_size: Annotated[int | None, None, "The most. Data with more columns than rows needs it."]
    time_limit: Annotated[
        float | None, None, "Seconds for the whole call, after which it warns and returns its best."
    ]
    progress: Annotated[
        bool | None,
        None,
        "Whether to show a bar; by default on a terminal and in a notebook. False also silences "
        "the lines that long work writes to standard error.",
    ]


class EnumerationKeywords(LimitKeywords, total=False):
    sigma2: Annotated[
        float | None, None, "The error variance in Cp; by default that of the model of all terms."
    ]


class ToleranceKeywords(LimitKeywords, total=False):
    tolerance: Annotated[float, 0.0, "Stop once no model can be better by this share of the RSS."]


class SearchKeywords(ToleranceKeywords, EnumerationKeywords, total=False):
    pass


class FamilyKeywords(TypedDict, total=False):
    family: Annotated[
        str,
        "gaussian",
        '"gaussian" for least squares, "binomial" for a logistic model, "poisson" for counts, or '
        '"quasibinomial" and "quasipoisson", whose variance is multiplied by a dispersion.',
    ]
    dispersion: Annotated[
        float | None,
        None,
        "That of a quasi family. By default the criteria take Pearson's estimate from the model of "
        "all terms, and a fit's standard errors take its own.",
    ]


class FamilyDataKeywords(FamilyKeywords, DataKeywords, total=False):
    pass


class FamilyTermKeywords(FamilyKeywords, TermKeywords, total=False):
    pass


class FamilyLimitKeywords(FamilyKeywords, LimitKeywords, total=False):
    pass


class FamilyEnumerationKeywords(FamilyKeywords, EnumerationKeywords, total=False):
    pass


class FamilyToleranceKeywords(FamilyKeywords, ToleranceKeywords, total=False):
    pass


class FamilySearchKeywords(FamilyKeywords, SearchKeywords, total=False):
    pass


class RidgeKeywords(DataKeywords, total=False):
    k: Annotated[
        float | str,
        "auto",
        'The penalty, or its rule: "hoerl_kennard", "hoerl_kennard_improved", "hkb", '
        '"lawless_wang", "double_h", "mcdonald_galarneau", "vif", "trace", "l_curve", "gcv", '
        '"loocv", "reml", "reml_smooth" or "kfold". "auto" takes whichever of "gcv", "reml" and '
        '"reml_smooth" is safe for the data.',
    ]
    include: Annotated[Any, None, "The names of terms that are not penalised."]
    scale: Annotated[bool, True, "Penalise the columns at unit length, or if False, as they are."]
    grid: Annotated[Any, None, "The values of k in a fit's `path`."]
    vif_limit: Annotated[float, 10.0, 'The largest VIF that the rule "vif" allows.']
    A: Annotated[
        Any, None, 'The rule "double_h" is h1 s² / (β\'Aβ + h2 s²). A is the identity by default.'
    ]
    h1: Annotated[float | None, None, 'In "double_h"; by default the rank.']
    h2: Annotated[float, 1.0, 'In "double_h".']
    folds: Annotated[
        Any,
        10,
        'The number of folds in the rule "kfold". Outside a batch, it may also be the name of a '
        "column or a label for each row, to keep rows together that belong together.",
    ]
    seed: Annotated[int, 0, "Decides the random draws."]


class FileKeywords(TypedDict, total=False):
    """These go to `TableFile`."""

    sep: Annotated[str | None, None, 'One character, "tab" or "space"; by default it is detected.']
    decimal: Annotated[
        str | None, None, '"." or ","; by default it is detected. The other separates thousands.'
    ]
    encoding: Annotated[str | None, None, "That of text that is not UTF-8."]
    skip: Annotated[int | None, None, "The lines above the header; by default, any title."]
    header: Annotated[
        bool | None,
        None,
        "False for a file without one, whose columns are then V1, V2, ... True takes the first "
        "row for names even if it looks like data.",
    ]
    names: Annotated[Any, None, "The columns' names; the file has no header, unless header=True."]
    sheet: Annotated[
        str | int | None, None, "A worksheet's name, or its number from 1, if several hold a table."
    ]
    na_values: Annotated[
        Any, None, 'More cells that mean missing, in every column, such as [":", -99].'
    ]
    date_format: Annotated[
        str | None, None, 'How dates are written, in strptime\'s codes, such as "%d/%m/%Y".'
    ]
    value_labels: Annotated[
        bool, True, "False reads the codes of a Stata or SPSS file, and not their labels."
    ]


_ELSEWHERE = {
    ("cross_validate", "criterion"): "Its result's `criteria` has the error of every criterion.",
    ("best_subsets", "criterion"): "It serves every criterion, so ask its result for "
    "best(criterion). best_model(criterion=) searches by one alone, which is faster.",
    ("best_subsets", "within"): "That belongs to best_model.",
    ("best_model", "method"): "Its search is always exact. For a stepwise one, use "
    "best_subsets(method=), and then its best().",
}
"""Advice for a keyword that belongs to a related function."""


def with_defaults(function: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Every keyword of a documented function's group, as given or else at its default.

    `keywords` has those that the caller gave. One that is not in the group raises a TypeError, with
    advice on what may have been meant.
    """
    defaults = function.keyword_defaults
    unknown = sorted(keywords.keys() - defaults)
    if unknown:
        advice = _advice_on_unknown(function, unknown)
        raise TypeError(f"{function.__name__} takes no keyword {listed(unknown)}. {advice}")
    return {**defaults, **keywords}


def _advice_on_unknown(function: Any, unknown: list[str]) -> str:
    """Say where keywords belong that this function does not take, or what may have been meant."""
    from difflib import get_close_matches

    first = unknown[0]
    if (function.__name__, first) in _ELSEWHERE:
        return _ELSEWHERE[function.__name__, first]
    if not FamilyKeywords.__annotations__.keys().isdisjoint(unknown):
        return "It is for least squares alone. The searches and fit take a family."
    if first in FileKeywords.__annotations__:
        return "Give that to gpusel.read_table, and pass the frame in place of the path."
    close = get_close_matches(first, function.__signature__.parameters, 1)
    return f"Did you mean {close[0]!r}?" if close else "help() lists those that it takes."


def for_design(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a call's keywords that `make_design` takes."""
    return {name: given[name] for name in VetoKeywords.__annotations__ if name in given}
